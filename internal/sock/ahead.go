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

// readAhead reads from the Conns that are waited for, and marks their events.
func (b *batch) readAhead(events []event) {
	calls := b.reads[:0]
	for i := range events {
		e, c := &events[i], events[i].conn
		if !e.readable || !c.mu.TryLock() {
			continue
		}
		// While its reader waits, no other read can be under way.
		if c.ahead.slot == nil && c.brief && (c.in.waiting || c.parked != nil) {
			c.ahead.slot = b.takeSlot()
			e.answered = c.ahead.slot != nil
		}
		if e.answered {
			calls = append(calls, call{conn: c, fd: c.fd, bytes: c.ahead.slot.bytes[:]})
		} else {
			c.mu.Unlock()
		}
	}
	b.make(calls)
	for i := range calls {
		c, n, errno := calls[i].conn, calls[i].n, calls[i].errno
		a := &c.ahead
		a.bytes, a.errno, a.more, c.in.ready = a.slot.bytes[:n], errno, n == 0 || n == aheadSize, true
		if c.brief = n < aheadSize; errno == unix.EAGAIN || errno == unix.EINTR {
			a.drop()
		}
		c.mu.Unlock()
		calls[i].conn = nil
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
