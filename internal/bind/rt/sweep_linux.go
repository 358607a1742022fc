package rt

import (
	"runtime"
	"slices"
	"sync"
	"time"
)

const (
	// With more channels, bells are rung in batches anyway. At 100 a sweep measured a tenth faster, and at 500 a third slower.
	maxSwept    = 160
	sweepLinger = 50 * time.Microsecond  // with no request, before the sweep ends
	maxParked   = 100 * time.Millisecond // before one channel goes back to its bell
)

// sweeper looks at the channels of a throng in turn. A bell wakes a thread, which costs a busy machine more than the call does.
// The sweeper gives way to the hosts but never sleeps, so they need not ring.
type sweeper struct {
	mu       sync.Mutex
	arrivals []*parked
	running  bool
}

type parked struct {
	ready func() bool
	since time.Time
	woken chan bool
}

// park reports whether ready came true while the sweep lasted.
func (s *sweeper) park(p *parked, ready func() bool) bool {
	if p.woken == nil {
		p.woken = make(chan bool, 1)
	}
	p.ready, p.since = ready, time.Now()
	s.mu.Lock()
	if s.arrivals = append(s.arrivals, p); !s.running {
		s.running = true
		go s.sweep()
	}
	s.mu.Unlock()
	return <-p.woken
}

func (s *sweeper) sweep() {
	var all []*parked
	for found, over := time.Now(), false; !over; {
		now := time.Now()
		s.mu.Lock()
		all, s.arrivals = append(all, s.arrivals...), s.arrivals[:0]
		requested := slices.ContainsFunc(all, func(p *parked) bool { return p.ready() })
		over = !requested && now.Sub(found) > sweepLinger
		s.running = !over
		s.mu.Unlock()
		all = slices.DeleteFunc(all, func(p *parked) bool {
			ready := p.ready()
			leaves := ready || over || now.Sub(p.since) > maxParked
			if leaves {
				p.woken <- ready
			}
			return leaves
		})
		if runtime.Gosched(); requested {
			found = time.Now()
		} else {
			yield()
		}
	}
}
