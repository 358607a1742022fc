package testrig

import (
	"fmt"
	"testing"
	"time"
)

const (
	// hiccup is the oversleeping from which the machine may be to blame for a timing.
	hiccup = 50 * time.Millisecond
	// maxAttempts bounds the wait for a steady machine.
	maxAttempts = 12
)

// attempt holds back what Errorf is told.
type attempt struct {
	testing.TB
	faults []string
}

func (a *attempt) Errorf(format string, args ...any) {
	a.faults = append(a.faults, fmt.Sprintf(format, args...))
}

// Steadily runs a test whose subject is real time. If it calls Errorf, and the machine was seen to hold this process up
// meanwhile, it is run again. It passes only if one whole attempt does.
func Steadily(t testing.TB, test func(t testing.TB)) {
	t.Helper()
	for n := 1; ; n++ {
		a := &attempt{TB: t}
		pause := longestPause(func() { test(a) })
		if len(a.faults) == 0 || pause < hiccup || n == maxAttempts {
			for _, fault := range a.faults {
				t.Errorf("%s (attempt %d, with a longest pause of %v)", fault, n, pause)
			}
			return
		}
		t.Logf("attempt %d was spoilt by a pause of %v: %q", n, pause, a.faults)
	}
}

func longestPause(during func()) time.Duration {
	stop, found := make(chan struct{}), make(chan time.Duration, 1)
	go func() {
		var longest time.Duration
		for last, more := time.Now(), true; more; last = time.Now() {
			select {
			case <-time.After(hiccup / 10):
			case <-stop:
				more = false
			}
			longest = max(longest, time.Since(last))
		}
		found <- longest
	}()
	func() {
		defer close(stop) // Fatal does not return
		during()
	}()
	return <-found
}
