package sock

import "golang.org/x/sys/unix"

// aheadSize is the most that is read ahead. A peer whose last message was as large is left to its reader.
const aheadSize = 2 << 10

// ahead is the result of a read that the poller made for a Conn, in a batch. The Conn's next reads return it.
type ahead struct {
	slot  *slot // nil if there is none
	bytes []byte
	errno unix.Errno
	more  bool // the socket may have more
}

// readAhead is called, with c.mu held, for an event that says that c is readable.
func (c *Conn) readAhead() {
	a, b := &c.ahead, &c.poller.batch
	if a.slot != nil {
		a.more = true
		return
	}
	// While its reader waits, no other read can be under way.
	if !c.brief || !c.in.waiting && c.parked == nil || b.now() == 0 {
		return
	}
	if a.slot = b.takeSlot(); a.slot != nil {
		n, errno := receive(c.fd, a.slot.bytes[:], 0)
		a.bytes, a.errno, a.more = a.slot.bytes[:n], errno, n == 0 || n == aheadSize
		if c.brief = n < aheadSize; errno == unix.EAGAIN || errno == unix.EINTR {
			a.drop()
		}
	}
}

// takeAhead stands in for a read. c.mu is held.
func (c *Conn) takeAhead(p []byte) (int, unix.Errno) {
	a := &c.ahead
	n := copy(p, a.bytes)
	if a.bytes = a.bytes[n:]; len(a.bytes) == 0 {
		c.in.ready = a.more || c.marked
		a.drop()
	}
	return n, a.errno
}

func (a *ahead) drop() {
	if a.slot != nil {
		a.slot.taken.Store(false)
		a.slot = nil
	}
}
