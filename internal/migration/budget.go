package migration

import (
	"sync"
	"time"
)

// Budget names a kind of call to legacy that no comparison needs.
type Budget int

// The budgets.
const (
	NoiseCalls Budget = iota
	StallCalls
	budgets
)

// budget is a token bucket that holds two seconds' worth.
type budget struct {
	mu sync.Mutex
	// full is when it will be.
	full time.Time
}

// Allow reports whether a call fits a budget of so many a second, and if so takes it from that.
func (m *Migration) Allow(kind Budget, rate int) bool {
	b, at := &m.budgets[kind], time.Now()
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.full.Before(at) {
		b.full = at
	}
	if rate <= 0 || b.full.Sub(at) >= 2*time.Second {
		return false
	}
	b.full = b.full.Add(time.Second / time.Duration(rate))
	return true
}
