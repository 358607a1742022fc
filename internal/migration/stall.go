package migration

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A Go side that takes calls and hangs ends none of them, so no outcome tells of it. It is plainly down if it has
// answered nothing at all while several callers wait for what legacy has answered in a fraction of the time.

const (
	// StallAfter is how long Go is silent before a call is held against legacy.
	StallAfter = 250 * time.Millisecond
	// stallFor is the least by which a wait must exceed twice legacy's time. With that, a stall that both sides share
	// never counts, however long it is.
	stallFor = 700 * time.Millisecond
	// maxStalls is how many waiting calls are remembered.
	maxStalls = 64
)

// Stall is a call that waits for Go.
type Stall struct {
	Key   uint32
	Began time.Time
	// Heard is Migration.Heard from before the call.
	Heard uint64
	// Ask, unless legacy's time is known, sends it the same call. It is called at most once, and only when enough
	// callers wait, so that one slow call costs legacy nothing. It must not block.
	Ask func()

	ended  atomic.Pointer[time.Time]
	legacy atomic.Pointer[time.Duration]
}

// Legacy says how long legacy took to answer the same call.
func (s *Stall) Legacy(took time.Duration) { s.legacy.Store(&took) }

// End says that the call waits no more.
func (s *Stall) End() { s.ended.Store(new(time.Now())) }

type stalls struct {
	heard atomic.Uint64
	mu    sync.Mutex
	list  []*Stall
}

// Hear notes that an answer of Go's has begun.
func (m *Migration) Hear() { m.stalls.heard.Add(1) }

// Heard returns a number that changes with each Hear.
func (m *Migration) Heard() uint64 { return m.stalls.heard.Load() }

// Stalled tells the guard of a stall.
func (m *Migration) Stalled(s *Stall) {
	all := &m.stalls
	all.mu.Lock()
	defer all.mu.Unlock()
	known := slices.ContainsFunc(all.list, func(other *Stall) bool {
		return other.Key == s.Key && other.Heard == s.Heard && other.ended.Load() == nil
	})
	if !known && len(all.list) < maxStalls {
		all.list = append(all.list, s)
	}
}

// hung returns an alarm if enough keys have waited in vain, in calls that began since a time.
func (all *stalls) hung(at, since time.Time, slow time.Duration, keys int) *alarm {
	all.mu.Lock()
	defer all.mu.Unlock()
	overdue := func(s *Stall, at time.Time) bool {
		legacy := s.legacy.Load()
		return legacy != nil && at.Sub(s.Began) > max(stallFor, slow)+2**legacy
	}
	all.list = slices.DeleteFunc(all.list, func(s *Stall) bool {
		ended := s.ended.Load()
		return s.Heard != all.heard.Load() || s.Began.Before(since) || ended != nil && (!overdue(s, *ended) || at.Sub(*ended) > time.Minute)
	})
	var waited []uint32
	for _, s := range all.list {
		if s.Ask != nil && len(all.list) >= keys {
			s.Ask()
			s.Ask = nil
		}
		if overdue(s, at) && !slices.Contains(waited, s.Key) {
			waited = append(waited, s.Key)
		}
	}
	if len(waited) < keys {
		return nil
	}
	all.list = nil
	return &alarm{reason: fmt.Sprintf("Go hangs: it has answered nothing for over %s, while legacy answered the same calls", max(stallFor, slow))}
}
