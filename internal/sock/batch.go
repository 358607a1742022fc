package sock

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// A poller that finds several sockets ready at once has their work done as a batch: first the reads, then whatever their
// goroutines do, then the writes. Each kind of code so stays in the processor's caches, and a peer is woken once for many
// writes. A batch never waits for more work, and it ends as soon as a processor has nothing else to do.
const (
	// minBatch is the fewest events that are worth a batch.
	minBatch = 2
	// maxCalls is the most reads that are made together.
	maxCalls = 64
	// maxHeld is the most writes that are held together.
	maxHeld = 32
	// maxHeldSize is the largest write that is held. A larger one gains less than its copy costs.
	maxHeldSize = 2 << 10
)

// batch is a poller's current batch.
type batch struct {
	began atomic.Int64 // Now when it began, or 0 while there is none

	mu   sync.Mutex // taken after a Conn's
	held *bundle    // nil if no write is held

	uring *uring

	// These belong to the poller.
	slots [maxCalls]slot
	next  int // the first slot that this batch has not tried
	reads [maxCalls]call
}

// call is a read or a write that is made together with others, and its result. Its Conn is locked meanwhile. Whoever has one
// Conn locked only tries for the next, so that no two can wait for each other.
type call struct {
	conn  *Conn
	fd    int
	bytes []byte // not empty, and not on a stack
	write bool
	n     int
	errno unix.Errno
}

func (b *batch) make(calls []call) {
	for i := b.uring.make(calls); i < len(calls); i++ {
		if c := &calls[i]; c.write {
			c.n, c.errno = send(c.fd, c.bytes, sendFlags(false))
		} else {
			c.n, c.errno = receive(c.fd, c.bytes, 0)
		}
	}
}

// bundle is some held writes.
type bundle struct {
	conns [maxHeld]*Conn
	calls [maxHeld]call
	count int
	size  int
	bytes [maxHeld * maxHeldSize]byte
}

var bundles = sync.Pool{New: func() any { return new(bundle) }}

func (b *batch) begin(now time.Duration) {
	b.began.Store(int64(now))
	b.next = 0
}

// finish lets the goroutines that the batch woke run, and sends what they wrote.
func (b *batch) finish() {
	runtime.Gosched()
	b.began.Store(0)
	b.flush()
}

func (b *batch) flush() {
	b.mu.Lock()
	held := b.held
	b.held = nil
	b.mu.Unlock()
	b.send(held)
}

// Flush sends the writes that are held. A goroutine that has run out of work calls it, since the poller's turn may come
// only after that of some long computation.
func Flush() {
	for i := range pollers {
		if p := pollers[i].Load(); p != nil && p.batch.now() != 0 {
			p.batch.flush()
		}
	}
}

// now returns a recent reading of Now at less cost, or 0 if there is none.
func (b *batch) now() time.Duration { return time.Duration(b.began.Load()) }

// add returns a copy of c's write, or nil if the batch is over. The caller has to send the bundle if it is full.
func (b *batch) add(c *Conn, p []byte) (kept []byte, full *bundle) {
	b.mu.Lock()
	if b.now() != 0 {
		if b.held == nil {
			b.held = bundles.Get().(*bundle)
		}
		h := b.held
		kept = append(h.bytes[h.size:h.size], p...)
		h.conns[h.count], h.count, h.size = c, h.count+1, h.size+len(p)
		if h.count == maxHeld {
			full, b.held = h, nil
		}
	}
	b.mu.Unlock()
	return kept, full
}

// send pushes each write of a bundle, and gives the bundle up. h may be nil.
func (b *batch) send(h *bundle) {
	if h == nil {
		return
	}
	calls, busy := h.calls[:0], h.conns[:0]
	for _, c := range h.conns[:h.count] {
		switch {
		case !c.mu.TryLock():
			busy = append(busy, c)
		case c.held.bytes == nil:
			c.mu.Unlock()
		default:
			calls = append(calls, call{conn: c, fd: c.fd, bytes: c.held.bytes, write: true})
		}
	}
	b.make(calls)
	for i := range calls {
		c := calls[i].conn
		if c.pushed(calls[i].n, calls[i].errno) {
			c.push()
		}
		c.mu.Unlock()
	}
	for _, c := range busy {
		c.mu.Lock()
		c.push()
		c.mu.Unlock()
	}
	clear(calls)
	clear(h.conns[:h.count])
	h.count, h.size = 0, 0
	bundles.Put(h)
}

// slot has room for what the poller reads ahead from one Conn.
type slot struct {
	taken atomic.Bool
	bytes [aheadSize]byte
}

// takeSlot returns a free slot, or nil.
func (b *batch) takeSlot() *slot {
	for b.next < len(b.slots) {
		s := &b.slots[b.next]
		if b.next++; !s.taken.Load() {
			s.taken.Store(true)
			return s
		}
	}
	return nil
}
