package sock

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// eventBatch is how many events one system call fetches; it fits a processor's run queue.
const eventBatch = 256

// event is what the kernel said of one socket.
type event struct {
	conn               *Conn
	readable, writable bool
	marked             bool // see Conn.marked
	broken             bool
	answered           bool // by a read ahead
}

// poller passes the kernel's edge-triggered events on to connections. It lives as long as the process.
type poller struct {
	fd int

	mu    sync.Mutex // serialises changes to conns
	conns atomic.Pointer[table]
	batch batch
}

// table holds Conns by descriptor, so it is at most about twice as long as the limit on open files.
type table []atomic.Pointer[Conn]

var (
	serials atomic.Uint32

	pollersMu sync.Mutex
	pollers   = make([]atomic.Pointer[poller], (runtime.GOMAXPROCS(0)+3)/4) // one keeps up with four cores
)

func pollerOf(fd int) *poller { return pollers[fd%len(pollers)].Load() }

// startPoller returns the poller of fd, starting it on first use.
func startPoller(fd int) (*poller, error) {
	if p := pollerOf(fd); p != nil {
		return p, nil
	}
	pollersMu.Lock()
	defer pollersMu.Unlock()
	if p := pollerOf(fd); p != nil {
		return p, nil
	}
	p := new(poller)
	p.conns.Store(new(table))
	if err := p.start(); err != nil {
		return nil, err
	}
	p.batch.uring = newUring() // last, so that no failure leaves it open
	pollers[fd%len(pollers)].Store(p)
	return p, nil
}

// adopt makes a Conn of a non-blocking socket, which it closes on failure.
func adopt(fd int, writable bool) (*Conn, error) {
	p, err := startPoller(fd)
	if err != nil {
		_ = unix.Close(fd)
		return nil, err
	}
	c := p.add(fd, writable)
	if err := p.watch(c); err != nil {
		_ = c.Close()
		return nil, err
	}
	return c, nil
}

func (p *poller) add(fd int, writable bool) *Conn {
	c := &Conn{fd: fd, poller: p, serial: serials.Add(1), out: direction{ready: writable}}
	c.woken.L = &c.mu
	p.set(fd, c)
	return c
}

// deliver passes events on to their Conns, as a batch if they are enough for one, and clears them.
func (p *poller) deliver(events []event, now time.Duration) {
	batched := len(events) >= minBatch
	if batched {
		p.batch.begin(now)
		p.batch.readAhead(events)
	}
	for i := range events {
		events[i].conn.notify(events[i], now)
	}
	if clear(events); batched {
		p.batch.finish()
	}
}

func (p *poller) remove(c *Conn) { p.set(c.fd, nil) }

func (p *poller) set(fd int, c *Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	conns := *p.conns.Load()
	if fd >= len(conns) {
		grown := make(table, 2*fd+64)
		for i := range conns {
			grown[i].Store(conns[i].Load())
		}
		conns = grown
		p.conns.Store(&grown)
	}
	conns[fd].Store(c)
}

// find returns the Conn that has a descriptor, or nil.
func (p *poller) find(fd int) *Conn { return (*p.conns.Load())[fd].Load() }
