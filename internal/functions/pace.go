package functions

import (
	"runtime"
	"time"
)

const (
	// leastCost is what any read, line or connection is taken to cost. It also keeps functions from filling the guard's
	// inbox, which they share with routes.
	leastCost = 10 * time.Microsecond
	// Rests are saved up until they are worth a timer.
	leastRest = 2 * time.Millisecond
	mostRest  = time.Second
)

// turn lets one watcher at a time be served, in order, and all of them together use a quarter of the processors, and at
// most one. A watcher that sends more waits, and counts the calls that it then has no room for.
type turn struct {
	taken chan struct{}
	stop  <-chan struct{}

	began, ended time.Time
	owed         time.Duration
}

func (t *turn) init(stop <-chan struct{}) { t.taken, t.stop = make(chan struct{}, 1), stop }

func (t *turn) take() {
	t.taken <- struct{}{}
	t.began = time.Now()
	t.owed = max(0, t.owed-t.began.Sub(t.ended))
}

// give ends a turn in which so many things were done.
func (t *turn) give(things int) {
	took, processors := time.Since(t.began), time.Duration(min(runtime.GOMAXPROCS(0), 4))
	t.owed = min(t.owed+max(took*4/processors, time.Duration(things)*leastCost)-took, mostRest)
	if t.owed >= leastRest {
		select {
		case <-time.After(t.owed):
		case <-t.stop:
		}
		t.owed = 0
	}
	t.ended = time.Now()
	<-t.taken
}
