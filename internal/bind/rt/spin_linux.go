package rt

import (
	"runtime"
	"sync/atomic"
	"syscall"
	"time"
)

// Spinning makes a call twenty times faster while each end has a core to itself, and only steals time when it has not.
// So both ends spin only while few channels are busy, and each stops trying when its spins come to nothing.
const (
	spinLimit  = 100 * time.Microsecond
	maxMisses  = 4                    // in a row, before most spins are left out
	retryEvery = 64                   // calls, after that
	window     = 4 * time.Millisecond // in which channels count as busy at once
)

// crowd counts the channels that are busy.
type crowd struct {
	began time.Time
	seats uint64
	// The number of the present window in the high bits, and the channels seen in it in the low 20.
	count atomic.Uint64
	// The last window that had more channels than seats.
	full atomic.Uint64
	// The channels that are not yet closed.
	open atomic.Int64
}

func (c *crowd) init() {
	c.began, c.seats = time.Now().Add(-8*window), uint64(min(runtime.NumCPU(), runtime.GOMAXPROCS(0))/2)
}

// seat is one channel's part in a crowd.
type seat struct {
	crowd  *crowd
	window uint64
	misses uint
}

// attend counts the channel as busy, and reports whether there is room to spin.
func (s *seat) attend() bool {
	c := s.crowd
	now := uint64(time.Since(c.began) / window)
	for s.window != now {
		old := c.count.Load()
		count := max(old, now<<20) + 1
		if c.count.CompareAndSwap(old, count) {
			if s.window = now; count&(1<<20-1) > c.seats {
				c.full.Store(now)
			}
		}
	}
	return now > c.full.Load()+4
}

func (s *seat) worthIt() bool { return s.misses < maxMisses || s.misses%retryEvery == 0 }

// spin reports whether ready came true soon.
func (s *seat) spin(ready func() bool) bool {
	if s.worthIt() {
		for began := time.Now(); time.Since(began) < spinLimit; {
			for range 2000 {
				if ready() {
					s.misses = 0
					return true
				}
			}
			_, _, _ = syscall.RawSyscall(syscall.SYS_SCHED_YIELD, 0, 0, 0) // the host may be waiting for this very core
		}
	}
	s.misses++
	return false
}
