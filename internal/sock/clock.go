package sock

import (
	"fmt"
	"os"
	"time"
)

var errNotReading = fmt.Errorf("the peer has stopped reading: %w", os.ErrDeadlineExceeded)

// clock times the waits of a Conn, under its lock. The timer is lazy: a wait only notes when it began, and a timer
// that fires too early sets itself again. A busy connection so touches its timer once a timeout, not once a call.
type clock struct {
	timeout time.Duration // 0: none; negative: no wait is allowed
	total   bool          // timeout runs from the first wait, and progress does not renew it
	writes  bool          // only writes are timed
	since   time.Duration // when the timeout began to run; 0 if it has not
	heard   time.Duration // when the poller last found something to read
	armed   time.Duration // when the timer fires; 0 if it is not set
	unsent  int           // bytes that the kernel held for the peer when the timeout last ran out, with no progress since
	timer   *time.Timer
}

// SetTimeout limits silence: a wait fails once nothing has moved in either direction for d. Zero is no limit.
func (c *Conn) SetTimeout(d time.Duration) { c.setClock(d, false) }

// SetBudget replaces the timeout by a limit on all further waits together, counted from the first.
func (c *Conn) SetBudget(d time.Duration) { c.setClock(d, true) }

// SetWriteTimeout is for a connection that many streams share, whose reader always waits. Only a write times out, when the
// peer has taken nothing for d, and that ends the connection. No other timeout can be set afterwards.
func (c *Conn) SetWriteTimeout(d time.Duration) {
	c.SetTimeout(d)
	c.mu.Lock()
	c.clock.writes = true
	c.mu.Unlock()
}

// Expire times out blocked and future waits at once, until SetTimeout or SetBudget is called.
func (c *Conn) Expire() {
	c.mu.Lock()
	c.clock.timeout = -1
	w := c.expire()
	c.mu.Unlock()
	wake(w)
}

func (c *Conn) setClock(d time.Duration, total bool) {
	c.mu.Lock()
	c.resetClock(d, total)
	c.mu.Unlock()
}

func (c *Conn) resetClock(d time.Duration, total bool) {
	k := &c.clock
	k.timeout, k.total, k.since = d, total, 0
	c.in.expired, c.out.expired = false, false
	if c.blocked() {
		c.startClock(0)
	}
}

func (c *Conn) blocked() bool {
	return c.out.waiting || !c.clock.writes && (c.in.waiting || c.parked != nil)
}

// startClock notes that a wait begins, and reports whether any time is left for it. now is Now, or 0 to have it read.
func (c *Conn) startClock(now time.Duration) bool {
	k := &c.clock
	if k.timeout <= 0 {
		return k.timeout == 0
	}
	if now == 0 {
		now = c.Lately()
	}
	if !k.total || k.since == 0 {
		k.since, k.unsent = now, 0
	}
	due := k.since + k.timeout
	if due > now && (k.armed == 0 || due < k.armed) {
		c.arm(due, Now()) // the caller's reading may be old
	}
	return due > now
}

func (c *Conn) arm(due, now time.Duration) {
	c.clock.armed = due
	if c.clock.timer == nil {
		c.clock.timer = time.AfterFunc(due-now, c.tick)
	} else {
		c.clock.timer.Reset(due - now)
	}
}

func (c *Conn) tick() {
	var w Waker
	c.mu.Lock()
	k := &c.clock
	k.armed = 0
	if c.blocked() && k.timeout > 0 {
		now := Now()
		if k.since+k.timeout <= now && !k.total && c.draining() {
			k.since = now
		}
		if due := k.since + k.timeout; due > now {
			c.arm(due, now)
		} else {
			w = c.expire()
		}
	}
	c.mu.Unlock()
	wake(w)
}

// draining reports whether the peer may still be taking what was written. The kernel holds megabytes and reports
// room only when a third of them have gone, so a slow and steady reader would otherwise look silent.
func (c *Conn) draining() bool {
	before := c.clock.unsent
	c.clock.unsent = unsent(c.fd)
	return c.clock.unsent > 0 && c.clock.unsent != before
}

// expire ends the waits under way, and returns the Waker that the caller has to wake.
func (c *Conn) expire() Waker {
	if c.clock.writes && c.err == nil {
		c.err = errNotReading
	}
	c.in.expired = c.in.expired || c.in.waiting || c.parked != nil
	c.out.expired = c.out.expired || c.out.waiting
	c.held.late = c.held.late || c.held.stuck && c.out.waiting
	c.signal(&c.in)
	c.signal(&c.out)
	return c.takeParked()
}

func (k *clock) progress() {
	if !k.total && !k.writes {
		k.since, k.unsent = Now(), 0
	}
}

func (k *clock) stop() {
	if k.timer != nil {
		k.timer.Stop()
	}
}
