package sock

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// A poller that finds several sockets ready at once has their work done as a batch: first the reads, then whatever their
// goroutines do, then the writes. Each kind of code so stays in the processor's caches, and a peer is woken once for many
// writes. A batch never waits for more work, and it ends as soon as a processor has nothing else to do.
const (
	// minBatch is the fewest events that are worth a batch.
	minBatch = 2
	// maxHeld is the most writes that are held together, which bounds the wait of the first.
	maxHeld = 32
	// maxHeldSize is the largest write that is held. A larger one gains less than its copy costs.
	maxHeldSize = 2 << 10
)

// batch is a poller's current batch.
type batch struct {
	began atomic.Int64 // Now when it began, or 0 while there is none

	mu   sync.Mutex // taken after a Conn's
	held *bundle    // nil if no write is held

	slots [64]slot
	next  int // the first slot that this batch has not tried; it belongs to the poller
}

// bundle is some held writes.
type bundle struct {
	conns [maxHeld]*Conn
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
	b.mu.Lock()
	held := b.held
	b.held = nil
	b.began.Store(0)
	b.mu.Unlock()
	held.send()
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

// send pushes each write and gives the bundle up. h may be nil.
func (h *bundle) send() {
	if h == nil {
		return
	}
	for i, c := range h.conns[:h.count] {
		c.mu.Lock()
		c.push()
		c.mu.Unlock()
		h.conns[i] = nil
	}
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
