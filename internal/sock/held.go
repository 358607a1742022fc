package sock

import (
	"bytes"
	"time"

	"golang.org/x/sys/unix"
)

// held is a write that has been reported as done and has not reached the kernel. It is treated as the kernel treats its own
// buffer: it goes before any later write or shutdown, and if it fails, the next write does.
type held struct {
	bytes []byte // nil if there is none
	stuck bool   // the socket had no room, so bytes is a copy of the rest
	shut  bool   // the sending side is to be shut after it
	late  bool   // a write has timed out behind it
}

// SetHolding says whether the writing goroutine's small writes may be held until the end of a batch. They may not at first.
// Such a write cannot tell that the peer had already gone.
func (c *Conn) SetHolding(on bool) { c.holding = on }

// Lost reports whether a held write has failed.
func (c *Conn) Lost() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.lost
}

// Settle waits until no write is held, or the peer has taken nothing for the timeout. The writing goroutine calls it before Close.
// A peer that has already let a write time out is not waited for again.
func (c *Conn) Settle(timeout time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.push(); c.held.stuck && !c.held.late {
		c.resetClock(timeout, false)
		_ = c.wait(&c.out)
	}
}

// mayHold is a quick test before hold.
func (c *Conn) mayHold(p []byte) bool {
	return c.holding && !c.more && len(p) <= maxHeldSize && c.poller.batch.now() != 0
}

// hold reports whether p, which is not empty, has been left to the batch.
func (c *Conn) hold(p []byte) (ok bool) {
	var full *bundle
	c.mu.Lock()
	if c.held.bytes == nil && c.out.ready && c.err == nil && !c.marked && !c.lost && !c.in.waiting {
		c.held.bytes, full = c.poller.batch.add(c, p)
		ok = c.held.bytes != nil
	}
	c.mu.Unlock()
	c.poller.batch.send(full)
	return ok
}

// push sends as much of a held write as the socket takes, and leaves none of it in its bundle. c.mu is held.
func (c *Conn) push() {
	for more := c.held.bytes != nil; more; {
		more = c.pushed(send(c.fd, c.held.bytes, sendFlags(false)))
	}
}

// pushed takes the result of sending a held write, and reports whether the rest is to be tried now.
func (c *Conn) pushed(n int, errno unix.Errno) (more bool) {
	h := &c.held
	switch h.bytes = h.bytes[n:]; {
	case len(h.bytes) == 0:
		c.endHeld()
	case errno == 0 || errno == unix.EINTR:
		return true
	case errno != unix.EAGAIN:
		h.shut, c.lost = true, true // nothing may follow a gap
		c.endHeld()
	case !h.stuck:
		h.bytes, h.stuck, c.out.ready = bytes.Clone(h.bytes), true, false
	}
	return false
}

// endHeld forgets a held write, sent or not. c.mu is held.
func (c *Conn) endHeld() {
	h := c.held
	if c.held = (held{}); h.shut {
		_ = unix.Shutdown(c.fd, unix.SHUT_WR)
	}
	if h.stuck {
		c.out.ready = true
		c.signal(&c.out)
	}
}
