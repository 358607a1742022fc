package gateway

import (
	"net/http"

	"graft/internal/migration"
	"graft/internal/stage"
)

// sift returns which of a pair's differences are noise, and whether legacy should be asked again.
func (c *comparing) sift(p *pair) (noise []bool, try bool) {
	if len(p.differences) == 0 || p.moving.config.NoiseCalls == 0 {
		return nil, false
	}
	known, try := p.moving.Noise(p.endpoint, p.differences)
	if known != nil {
		comparer := <-c.comparers
		defer func() { c.comparers <- comparer }()
		noise = comparer.Within(&p.Pair, p.differences, known, p.moving.config.Compiled, p.plan.Redactor)
	}
	return noise, try
}

// askAgain sends a pair that has been counted to legacy once more, if the budget allows. So no comparison waits for that.
func (p *pair) askAgain() (handed bool) {
	if !p.moving.Allow(migration.NoiseCalls, p.moving.config.NoiseCalls) {
		return false
	}
	p.job, p.Mark = trying, p.moving.config.Mark
	return p.laneTo(stage.LegacySide).add(p)
}

// consult makes a call to legacy that counts toward nothing: a try for noise, or the probe of a stall.
func (e *extraCaller) consult(p *pair) {
	timeout := p.moving.config.Timeout
	if e.late(p) != "" {
		return
	}
	// The slot is kept for as long as the worker is, as in outwait.
	skip, err := e.fetch(p, &p.again, max(timeout, p.route.Timeout))
	switch {
	case skip != "" || err != nil || p.again.Head.Status >= http.StatusInternalServerError:
	case p.job == probing:
		p.stall.Legacy(e.took)
	default:
		comparer := <-e.comparing.comparers
		defer func() { e.comparing.comparers <- comparer }()
		noise, _ := comparer.Noise(&p.Pair, &p.again, p.moving.config.Compiled, p.plan.Redactor) // nil explains nothing
		p.moving.Tried(string(p.endpoint), p.Route, p.differences, noise)
	}
}
