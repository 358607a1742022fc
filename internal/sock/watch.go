package sock

import (
	"sync"
	"time"
)

// Watch times the silence of something that is no Conn, such as an HTTP/2 stream, by the same rule: while anyone waits,
// it runs out when nothing has moved in either direction for its timeout.
type Watch struct {
	mu      sync.Mutex
	timeout time.Duration
	waiters int
	since   time.Duration
	timer   *time.Timer
	armed   bool
	expire  func()
}

// Start sets the timeout, and what to do each time that it runs out. expire is called with the Watch locked, so never after
// Stop has returned.
func (w *Watch) Start(timeout time.Duration, expire func()) { w.timeout, w.expire = timeout, expire }

// SetTimeout changes the timeout.
func (w *Watch) SetTimeout(timeout time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.timeout = timeout; w.armed {
		w.arm(timeout)
	}
}

// Begin notes that a wait begins, and must be followed by End.
func (w *Watch) Begin() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.waiters, w.since = w.waiters+1, Now(); !w.armed && w.expire != nil {
		w.arm(w.timeout)
	}
}

// End notes that a wait has ended, which is progress.
func (w *Watch) End() {
	w.mu.Lock()
	w.waiters, w.since = w.waiters-1, Now()
	w.mu.Unlock()
}

// Renew notes progress.
func (w *Watch) Renew() {
	w.mu.Lock()
	w.since = Now()
	w.mu.Unlock()
}

// Stop ends the watch.
func (w *Watch) Stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.expire = nil; w.armed {
		w.armed = false
		w.timer.Stop()
	}
}

func (w *Watch) arm(d time.Duration) {
	if w.armed = true; w.timer == nil {
		w.timer = time.AfterFunc(d, w.tick)
	} else {
		w.timer.Reset(d)
	}
}

func (w *Watch) tick() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.armed = false; w.waiters == 0 || w.expire == nil {
		return
	}
	left := w.since + w.timeout - Now()
	if left <= 0 {
		w.expire()
		left = w.timeout
	}
	w.arm(left)
}
