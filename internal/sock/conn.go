// Package sock is the gateway's socket I/O: blocking calls for goroutines, over a poller of its own.
//
// It stands in for net.Conn because knowing each socket's readiness pays in four ways that net.Conn cannot offer:
// no read is made that can only fail with EAGAIN; an idle connection needs neither a goroutine nor a buffer; a
// pooled connection that its server closed is noticed at once; and a timeout costs no timer update for each call.
// Under load it also makes the small reads and writes of many connections together (batch.go).
package sock

import (
	"net"
	"net/netip"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Waker is told of an event on a connection. It is called on the poller's goroutine and must not block.
type Waker interface{ Wake() }

// Flusher writes to a Conn the bytes that it has been holding back.
type Flusher interface{ Flush() error }

// Conn is a stream socket. One goroutine may read while another writes; all other methods are safe at any time.
type Conn struct {
	// What every request touches comes first, to take few cache lines.
	fd     int
	poller *poller
	tls    *secure // nil in clear text
	serial uint32  // tells this Conn from an earlier one with the same fd

	// These two belong to the writing goroutine.
	more    bool // another write follows this one at once
	holding bool // see SetHolding

	mu      sync.Mutex
	in, out direction
	closed  bool // Close was called
	// marked means that the end of the stream or urgent data is queued. A read stops short at either, so a short
	// read no longer proves that the socket is drained.
	marked  bool
	broken  bool
	lost    bool  // a held write failed
	brief   bool  // the last read was a small one
	users   int32 // system calls under way; the fd is closed only at zero, or it could be reused beneath one
	err     error // why every further call fails
	parked  Waker
	ahead   ahead
	held    held
	clock   clock
	onBreak Waker
	woken   sync.Cond // on mu, for both directions

	peer netip.AddrPort
}

// direction is the state of reading or of writing.
type direction struct {
	ready   bool // a system call may make progress
	waiting bool // a goroutine is blocked until signal
	expired bool // the wait ended by timeout
}

func (c *Conn) signal(d *direction) {
	if d.waiting {
		d.waiting = false
		c.woken.Broadcast()
	}
}

// Peer returns the address of the other end of an accepted TCP connection, and the zero value for any other.
func (c *Conn) Peer() netip.AddrPort { return c.peer }

// Lately is Now, but during a batch it is when that began, which costs less to learn.
func (c *Conn) Lately() time.Duration {
	if began := c.poller.batch.now(); began != 0 {
		return began
	}
	return Now()
}

// Quiet reports whether the peer has neither sent anything nor closed. The poller can lag behind the kernel;
// certain spends a system call to rule that out.
func (c *Conn) Quiet(certain bool) bool {
	c.mu.Lock()
	c.in.ready = c.in.ready || certain
	idle, heard := !c.in.ready && !c.in.expired && c.err == nil, c.ahead.slot != nil
	c.mu.Unlock()
	if c.tls != nil {
		return idle && !c.tls.pending || c.tls.quiet()
	}
	if idle || heard {
		return idle
	}
	if ok, err := c.begin(&c.in, false); !ok {
		return err == nil
	}
	var probe [1]byte
	_, errno := receive(c.fd, probe[:], unix.MSG_PEEK)
	c.end(&c.in, errno, false)
	return errno == unix.EAGAIN
}

// Park stands in for a goroutine blocked in WaitRead: w is woken once, when that call would have returned. If it
// would return now, Park does nothing and reports false. After a timeout, the next read reports it.
func (c *Conn) Park(w Waker) bool {
	c.mu.Lock()
	parked := c.park(w, 0)
	c.mu.Unlock()
	return parked
}

// ParkAfterRead is SetTimeout and then Park, for a connection that has just been read to its end. The timeout runs from when
// its last bytes were noticed, which saves a reading of the clock.
func (c *Conn) ParkAfterRead(w Waker, d time.Duration) bool {
	c.mu.Lock()
	c.resetClock(d, false)
	parked := c.park(w, c.clock.heard)
	c.mu.Unlock()
	return parked
}

// ParkFor is SetTimeout and then Park. A caller that has just read Now passes it, which saves a reading; any other passes 0.
func (c *Conn) ParkFor(w Waker, d, now time.Duration) bool {
	c.mu.Lock()
	c.resetClock(d, false)
	parked := c.park(w, now)
	c.mu.Unlock()
	return parked
}

func (c *Conn) park(w Waker, now time.Duration) bool {
	if c.in.ready || c.err != nil || c.tls != nil && c.tls.pending || !c.startClock(now) {
		return false
	}
	c.parked = w
	return true
}

// Unpark undoes Park. It reports false if the Waker has been woken, or is about to be.
func (c *Conn) Unpark() bool {
	c.mu.Lock()
	w := c.takeParked()
	c.mu.Unlock()
	return w != nil
}

// OnBreak has w woken when the connection is reset, unless that has happened already, which it reports. A peer that only
// shuts its sending side is not broken.
func (c *Conn) OnBreak(w Waker) (broken bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.onBreak = w
	return c.broken
}

// Parked returns for how long c has been parked with a timeout, or 0 if it is not, or still holds a write.
func (c *Conn) Parked() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.parked == nil || c.held.bytes != nil {
		return 0
	}
	return Now() - c.clock.since + 1
}

// Interrupt makes blocked and future calls fail with err. The owner still has to Close.
func (c *Conn) Interrupt(err error) {
	c.mu.Lock()
	if c.err == nil {
		c.err = err
	}
	c.signal(&c.in)
	c.signal(&c.out)
	w := c.takeParked()
	c.mu.Unlock()
	wake(w)
}

// Closing tells the writing goroutine's Conn that CloseWrite or Close comes straight after the next writes, so that their last
// packet can carry the close too.
func (c *Conn) Closing() { c.more = true }

// CloseWrite shuts the sending side.
func (c *Conn) CloseWrite() {
	if c.tls != nil {
		_ = c.tls.CloseWrite()
	}
	c.control(func(int) {
		if c.held.shut = true; c.held.bytes == nil {
			c.endHeld()
		} else {
			c.push()
		}
	})
}

// Reset closes so that the peer sees an error instead of the end of the stream. Unsent data is dropped.
func (c *Conn) Reset() {
	c.control(func(int) { c.abandon() })
	_ = c.Close()
}

// abandon has the close reset the connection. c.mu is held.
func (c *Conn) abandon() {
	_ = unix.SetsockoptLinger(c.fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
	c.held.shut = false
	c.push()
	c.held = held{}
}

// Close ends the connection and unblocks its users. A parked Waker is not woken. It can be called more than once.
// If a held write finds no room, the peer gets a reset: see Settle.
func (c *Conn) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil
	}
	if c.push(); c.held.stuck {
		c.abandon()
	}
	c.closed, c.parked, c.onBreak = true, nil, nil
	if c.err == nil {
		c.err = net.ErrClosed
	}
	c.signal(&c.in)
	c.signal(&c.out)
	if c.ahead.drop(); c.users == 0 {
		c.release()
	}
	return nil
}

// Local returns this end's address as a Host field would give it.
func (c *Conn) Local() string {
	host := "localhost"
	c.control(func(fd int) {
		if sa, err := unix.Getsockname(fd); err == nil && addrPort(sa).IsValid() {
			host = addrPort(sa).String()
		}
	})
	return host
}

func (c *Conn) release() {
	c.clock.stop()
	c.poller.remove(c)
	closeSocket(c.fd)
}

// leave ends one use of the fd. c.mu is held.
func (c *Conn) leave() {
	if c.users--; c.closed && c.users == 0 {
		c.release()
	}
}

// control runs a quick system call on the fd, unless it is closed.
func (c *Conn) control(call func(fd int)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.closed {
		call(c.fd)
	}
}

// wait blocks until d is ready. c.mu is held on entry and on return.
func (c *Conn) wait(d *direction) error {
	for {
		if err := c.pending(d); err != nil || d.ready {
			return err
		}
		if timed := d == &c.out || !c.clock.writes; timed && !c.startClock(0) {
			return os.ErrDeadlineExceeded
		}
		for d.waiting = true; d.waiting; {
			c.woken.Wait()
		}
	}
}

// pending returns the error that the next call in direction d has to report, if any.
func (c *Conn) pending(d *direction) error {
	if c.err != nil {
		return c.err
	}
	expired := d.expired && !d.ready
	d.expired = false
	if expired {
		return os.ErrDeadlineExceeded
	}
	return nil
}

// begin claims the fd for one system call, to be followed by end. Readiness is cleared before the call and not
// after it, so that an event that arrives in between is kept.
func (c *Conn) begin(d *direction, block bool) (ok bool, err error) {
	c.mu.Lock()
	if d == &c.out {
		c.push()
	}
	if block {
		err = c.wait(d)
	} else {
		err = c.pending(d)
	}
	if ok = err == nil && d.ready; ok {
		d.ready = false
		c.users++
	}
	c.mu.Unlock()
	return ok, err
}

func (c *Conn) end(d *direction, errno unix.Errno, drained bool) {
	c.mu.Lock()
	c.ended(d, errno, drained)
	c.mu.Unlock()
}

func (c *Conn) ended(d *direction, errno unix.Errno, drained bool) {
	if errno != unix.EAGAIN && (errno != 0 || !drained || c.marked) {
		d.ready = true
	}
	if errno == 0 && (c.in.waiting || c.out.waiting) {
		c.clock.progress()
	}
	c.leave()
}

// notify records an event from the poller.
func (c *Conn) notify(e event, now time.Duration) {
	var parked, broken Waker
	c.mu.Lock()
	c.marked = c.marked || e.marked
	if e.readable {
		c.in.ready, c.clock.heard, c.ahead.more = true, now, c.ahead.more || !e.answered
		c.signal(&c.in)
		parked = c.takeParked()
	}
	if e.writable && c.held.stuck {
		c.push()
	} else if e.writable {
		c.out.ready = true
		c.signal(&c.out)
	}
	if e.broken || c.lost { // the write that failed took the error that the event would have had
		broken, c.onBreak, c.broken = c.onBreak, nil, true
	}
	c.mu.Unlock()
	wake(parked)
	wake(broken)
}

func (c *Conn) takeParked() (w Waker) {
	w, c.parked = c.parked, nil
	return w
}

func wake(w Waker) {
	if w != nil {
		w.Wake()
	}
}

// failure turns the result of a system call into an error; one that only has to be repeated is none.
func failure(call string, errno unix.Errno) error {
	if errno == 0 || errno == unix.EAGAIN || errno == unix.EINTR {
		return nil
	}
	return os.NewSyscallError(call, errno)
}

var epoch = time.Now()

// Now returns the time on a monotonic clock that is cheaper to read than time.Now. It is never zero.
func Now() time.Duration { return time.Since(epoch) + 1 }
