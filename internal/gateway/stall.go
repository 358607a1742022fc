package gateway

import (
	"time"

	"graft/internal/message"
	"graft/internal/migration"
	"graft/internal/stage"
)

// stallCalls is how many stalled calls a second are also sent to legacy.
const stallCalls = 10

// stallWatch tells the guard of a call to Go that has no answer while Go gives no other. Only a call that is to be
// compared is watched, since only that may go to legacy too.
type stallWatch struct {
	timer *time.Timer
	fired chan struct{}
	armed bool
	heard uint64
	// caller is the exchange that waits, or nil if an extra call does.
	caller *exchange
	stall  *migration.Stall
}

// watch starts before the call. Neither p nor x.request may change until unwatch.
func (p *pair) watch(x *exchange) {
	w := &p.stalling
	if p.period.Stage <= 0 || x != nil && x.request.Length != 0 {
		return
	}
	w.armed, w.heard, w.caller = true, p.moving.Heard(), x
	if w.timer != nil {
		w.timer.Reset(migration.StallAfter)
		return
	}
	w.fired = make(chan struct{}, 1)
	w.timer = time.AfterFunc(migration.StallAfter, func() {
		p.stalled()
		w.fired <- struct{}{}
	})
}

func (p *pair) unwatch() {
	w := &p.stalling
	if w.armed && !w.timer.Stop() {
		if <-w.fired; w.stall != nil {
			w.stall.End()
		}
	}
	w.armed, w.caller, w.stall = false, nil, nil
}

func (p *pair) stalled() {
	w, m := &p.stalling, p.moving
	if m.Heard() != w.heard {
		return
	}
	w.stall = &migration.Stall{Began: time.Now().Add(-migration.StallAfter), Heard: w.heard}
	x := w.caller
	if x == nil {
		if legacy := p.judged.Sides[stage.LegacySide]; legacy.Result == migration.Worked {
			w.stall.Key = p.judged.Key
			w.stall.Legacy(legacy.Took)
			m.Stalled(w.stall)
		}
		return
	}
	c, plan, route, stall, request := p.comparing, p.plan, p.route, w.stall, new(message.Request)
	request.CopyFrom(&x.request)
	stall.Key, stall.Ask = x.judged.Key, func() {
		if !m.Allow(migration.StallCalls, stallCalls) {
			return
		}
		probe := c.newPair()
		probe.plan, probe.route, probe.moving, probe.job, probe.stall = plan, route, m, probing, stall
		probe.Request, probe.RequestBody, probe.trailer, probe.Mark = *request, nil, nil, m.config.Mark
		if !probe.charge() || !probe.laneTo(stage.LegacySide).add(probe) {
			probe.release()
		}
	}
	m.Stalled(stall)
}
