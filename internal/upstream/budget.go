package upstream

import (
	"cmp"
	"time"

	"graft/internal/sock"
	"graft/internal/stage"
)

// DefaultRetryBudget is 20%.
const DefaultRetryBudget = 2000

const (
	// spareRetries a second are allowed beside the budget, so that a quiet service has some.
	spareRetries = 10
	// maxSavedRetries bounds what a calm time can save up for a bad one.
	maxSavedRetries = 1000
)

// budget limits the requests that are sent again after a server may have seen them, so that retries cannot multiply the
// load on servers that are failing under it. It is guarded by its pool's lock.
type budget struct {
	saved  int // in ten-thousandths of a retry
	second time.Duration
	spare  int // used in that second
}

func (b *budget) earn(share int) {
	b.saved = min(b.saved+cmp.Or(share, DefaultRetryBudget), maxSavedRetries*stage.Buckets)
}

// mayRetry spends one retry, if there is one.
func (p *Pool) mayRetry() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	b := &p.budget
	if second := sock.Now().Truncate(time.Second); b.second != second {
		b.second, b.spare = second, 0
	}
	switch {
	case b.spare < spareRetries:
		b.spare++
	case b.saved >= stage.Buckets:
		b.saved -= stage.Buckets
	default:
		return false
	}
	return true
}
