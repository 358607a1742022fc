package sock

import (
	"bytes"
	"time"

	"golang.org/x/sys/unix"
)

// heldLinger is for how long a closed Conn waits for a silent peer to make room for a held write.
const heldLinger = 30 * time.Second

// held is a write that has been reported as done and has not reached the kernel. It is treated as the kernel treats its own
// buffer: it goes before any later write or shutdown, it outlasts Close, and if it fails, the next write does.
type held struct {
	bytes []byte // nil if there is none
	stuck bool   // the socket had no room, so bytes is a copy of the rest, which counts among the fd's users
	shut  bool   // the sending side is to be shut after it
}

// SetHolding says whether the writing goroutine's small writes may be held until the end of a batch. They may not at first.
// Such a write cannot tell that the peer had already gone.
func (c *Conn) SetHolding(on bool) { c.holding = on }

// mayHold is a quick test before hold.
func (c *Conn) mayHold(p []byte) bool {
	return c.holding && !c.more && len(p) <= maxHeldSize && c.poller.batch.now() != 0
}

// hold reports whether p, which is not empty, has been left to the batch.
func (c *Conn) hold(p []byte) (ok bool) {
	var full *bundle
	c.mu.Lock()
	if c.held.bytes == nil && c.out.ready && c.err == nil && !c.marked && !c.in.waiting {
		c.held.bytes, full = c.poller.batch.add(c, p)
		ok = c.held.bytes != nil
	}
	c.mu.Unlock()
	full.send()
	return ok
}

// push sends as much of a held write as the socket takes, and leaves none of it in its bundle. c.mu is held.
func (c *Conn) push() {
	h := &c.held
	if h.bytes == nil {
		return
	}
	for len(h.bytes) > 0 {
		n, errno := send(c.fd, h.bytes, sendFlags(false))
		switch h.bytes = h.bytes[n:]; errno {
		case 0, unix.EINTR:
		case unix.EAGAIN:
			if c.out.ready = false; !h.stuck {
				h.bytes, h.stuck = bytes.Clone(h.bytes), true
				c.users++
			}
			return
		default:
			h.bytes, h.shut = nil, true // nothing may follow a gap
			c.marked = true             // and no further write is held, so the next one reports it
		}
	}
	c.endHeld()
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
		c.leave()
	}
}
