package migration

import (
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"graft/internal/stage"
	"graft/internal/store"
)

// Guard is the limits that a migration is held to, and the steps that it takes within them.
type Guard struct {
	// Mismatches and Errors are the highest rates that are borne, above 0 and up to 1.
	Mismatches, Errors float64
	// Slow is how much longer than legacy Go may take, in all but slowLimit of calls.
	Slow time.Duration
	// Dwell is how long evidence is gathered at a stage, at the least.
	Dwell time.Duration
	// Keys is how many callers the evidence for each part must come from.
	Keys int
	// Steps rise. With Auto, the guard takes them.
	Steps []stage.Stage
	Auto  bool
	// Waived are the functions whose writes may be promoted with nothing reading them back.
	Waived []string
}

// slowLimit is the highest rate of slow calls that is borne.
const slowLimit = 0.05

// DefaultGuard returns the settings of a migration that names none.
func DefaultGuard() Guard {
	return Guard{
		Mismatches: 0.001, Errors: 0.01, Slow: 250 * time.Millisecond, Dwell: 10 * time.Minute, Keys: 20,
		Steps: []stage.Stage{stage.Shadow, 500, 2500, stage.Buckets},
	}
}

func (g *Guard) limit(f fault) float64 { return [faults]float64{g.Mismatches, g.Errors, slowLimit}[f] }

// Part is a route or a function of a migration. Each needs evidence of its own for a promotion.
type Part struct {
	Name string
	// Compared means that it has calls whose answers can be compared.
	Compared bool
	// Unchecked names its moving writes that nothing reads back, unless that is waived. Any of them blocks promotion.
	Unchecked []string

	function bool
}

const (
	// maxCauses is how many causes are attached to a rollback.
	maxCauses = 5
	// maxRepeats is how many faulty calls are remembered, to know their repeats.
	maxRepeats = 1 << 14
)

// guard judges a migration's outcomes, off the callers' path.
type guard struct {
	mu sync.Mutex // taken after Migration.saving, and before Migration.mu
	Guard
	parts  []Part
	series series
	spare  []Outcome

	// These last from one move by a person to the next, whatever is promoted or deployed between.
	epoch   int64
	armed   bool // Go answers someone
	whole   detector
	watched map[string]*watched
	outage  outage

	// These last as long as the evidence.
	tally   *tally
	faulted map[faultyCall]struct{}
	build   string // that answered last
}

type watched struct {
	detector
	baseline
}

type faultyCall struct {
	fault fault
	key   uint32
	call  uint64
}

// alarm is why the guard rolls back.
type alarm struct {
	reason string
	groups []string
}

func (g *guard) configure(settings *Settings) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.Guard, g.parts = settings.Guard, settings.Parts; g.Keys == 0 {
		g.Guard = DefaultGuard()
	}
}

// watch judges the outcomes that have come, and rolls back if they call for it. It waits for no store.
func (m *Migration) watch(at time.Time) (rolledBack bool) {
	g := &m.guard
	g.mu.Lock()
	defer g.mu.Unlock()
	p := m.Period()
	g.follow(p)
	inbox, meters := p.take(g.spare)
	g.spare = inbox
	g.series.add(at, p.Stage, &meters)

	var raised *alarm
	p.booking.Lock()
	for i := range inbox {
		if a := g.judge(&inbox[i], p.book, at); raised == nil {
			raised = a
		}
	}
	p.booking.Unlock()
	if len(inbox) > 0 {
		p.setDirty(true)
	}
	if raised == nil && g.outage.plain(at, min(alarmKeys, g.Keys)) {
		raised = &alarm{fmt.Sprintf("Go is down: it failed %d calls in a row", g.outage.failed), slices.Clone(g.whole.groups)}
	}
	if raised == nil {
		raised = m.stalls.hung(at, p.Since, g.Slow, min(alarmKeys, g.Keys))
	}
	if raised == nil || !g.armed {
		return false
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.Period() != p { // a person has had the last word
		return false
	}
	state := RolledBack(p.State, raised.reason)
	state.By = store.ByGuard
	m.period.Store(p.changed(state))
	m.unstored, m.causes, m.elsewhere = true, raised.groups, false
	return true
}

// follow forgets what does not carry over into a period.
func (g *guard) follow(p *Period) {
	if armed := p.Stage > 0; g.watched == nil || g.epoch != p.Epoch || g.armed != armed {
		g.epoch, g.armed, g.whole, g.outage = p.Epoch, armed, detector{}, outage{}
		if g.watched == nil {
			g.watched = map[string]*watched{}
		}
		for _, w := range g.watched {
			w.detector = detector{}
		}
	}
	if g.tally != p.tally {
		g.tally, g.faulted = p.tally, map[faultyCall]struct{}{}
	}
}

// judge enters an outcome in the book, and bets on it.
func (g *guard) judge(o *Outcome, b book, at time.Time) (raised *alarm) {
	w := g.part(o)
	legacy, port := o.Sides[stage.LegacySide], o.Sides[stage.GoSide]
	// A failure may come without the build's name, and must not escape it by that.
	if name := o.build[:o.buildSize]; port.news() && !o.Function && (len(name) > 0 || !port.failed()) && string(name) != g.build {
		g.build = string(name)
	}
	build := g.build
	if (port.Told || o.Function) && string(o.build[:o.buildSize]) != build {
		build = string(o.build[:o.buildSize])
	}
	for _, d := range [...]*detector{&w.detector, &g.whole} {
		for _, id := range o.groups {
			if o.mismatched && !slices.Contains(d.groups, id) {
				d.groups = append(d.groups[max(0, len(d.groups)+1-maxCauses):], id)
			}
		}
	}
	// enter takes whether Go had a fault, and by how much it did worse than legacy.
	enter := func(f fault, bad bool, by float64) {
		s := step{o.Key, bad && g.repeated(faultyCall{f, o.Key, o.Call}), min(alarmKeys, g.Keys)}
		if port.Result != Unknown {
			c := &b.build(build, at).counts(o.Part, o.Key)[f]
			if s.repeat && c[faulty] > 0 {
				c[repeats]++
			} else {
				c[calls], c[faulty] = c[calls]+1, c[faulty]+int64(oneIf(bad))
				c[noisy] += int64(oneIf(f == mismatchFault && o.noisy))
			}
		}
		for _, d := range [...]*detector{&w.detector, &g.whole} {
			var bet *cusum
			if f == mismatchFault {
				bet = d.mismatch(bad, g.Mismatches, s)
			} else {
				bet = d.excess(f, by, g.limit(f), s)
			}
			if bet != nil && raised == nil {
				raised = g.alarm(f, bet, d, o.Part)
			}
		}
	}

	switch {
	case port.news() && legacy.Result != Unknown:
		enter(errorFault, port.failed(), oneIf(port.failed())-oneIf(legacy.failed()))
	case port.news():
		enter(errorFault, port.failed(), oneIf(port.failed())-w.failing[stage.LegacySide])
	case o.Abandoned:
		enter(errorFault, false, w.failing[stage.GoSide]-1)
	}
	switch {
	case port.Result != Worked:
	case legacy.Result == Worked:
		slow := port.Took-legacy.Took > g.Slow
		enter(slowFault, slow, oneIf(slow)-oneIf(legacy.Took-port.Took > g.Slow))
		if o.agreed || o.mismatched || o.noisy {
			enter(mismatchFault, o.mismatched, 0)
		}
	case port.news() && !o.Continued && w.timed == timedEnough:
		slow := float64(port.Took-g.Slow) > w.took
		enter(slowFault, slow, oneIf(slow)-w.slow)
	}
	w.update(o, g.Slow)
	g.outage.update(o, at)
	return raised
}

func (g *guard) part(o *Outcome) *watched {
	if g.watched[o.Part] == nil && len(g.watched) >= len(g.parts)+maxParts {
		o.Part = Other
	}
	if g.watched[o.Part] == nil {
		g.watched[o.Part] = new(watched)
	}
	return g.watched[o.Part]
}

func (g *guard) repeated(c faultyCall) bool {
	_, seen := g.faulted[c]
	if !seen && len(g.faulted) >= maxRepeats {
		clear(g.faulted)
	}
	g.faulted[c] = struct{}{}
	return seen
}

func (g *guard) alarm(f fault, bet *cusum, d *detector, part string) *alarm {
	what := [faults]string{
		"comparisons were mismatches", "calls failed on Go beyond legacy's failures",
		fmt.Sprintf("calls took Go over %s longer than legacy", g.Slow),
	}[f]
	a := &alarm{reason: fmt.Sprintf("%d of the last %d %s, and the limit is %s", bet.bad, bet.n, what, percent(g.limit(f)))}
	if d != &g.whole {
		a.reason = "on " + part + ", " + a.reason
	}
	if f != slowFault {
		a.groups = slices.Clone(d.groups)
	}
	return a
}

func percent(rate float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(100*rate, 'g', 3, 64), 64)
	return strconv.FormatFloat(rounded, 'f', -1, 64) + "%"
}
