package migration

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"graft/internal/stage"
	"graft/internal/store"
)

// The verdicts.
const (
	Promote   = "promote"
	RollBack  = "roll_back"
	NotEnough = "not_enough_evidence"
)

// Judgement is the guard's word on a migration. Its JSON form is public.
type Judgement struct {
	Verdict string `json:"verdict"`
	Reason  string `json:"reason"`
	// Next is the step that a promotion leads to, if there is one.
	Next *stage.Stage `json:"next,omitempty"`
	Auto bool         `json:"auto"`
	// Against means that the evidence so far is past a limit, or that a moving write is unchecked.
	Against bool  `json:"against"`
	Needs   Needs `json:"needs"`
	// Parts has each part once for each build that is serving.
	Parts []PartEvidence `json:"parts"`
}

// Needs is the evidence that a promotion still needs, if all further calls go well.
type Needs struct {
	Calls   int64 `json:"calls"`
	Keys    int   `json:"keys"`
	Seconds int64 `json:"seconds"`
}

// PartEvidence is what is known of one route or function in one build.
type PartEvidence struct {
	Name       string `json:"name"`
	Build      string `json:"build,omitempty"`
	Keys       int    `json:"keys"`
	Mismatches Rate   `json:"mismatches"`
	Errors     Rate   `json:"errors"`
	// Noise counts the comparisons with noise and no mismatch. The bound on mismatches takes them for such.
	Noise     int64    `json:"noise"`
	Slow      Rate     `json:"slow"`
	Unchecked []string `json:"unchecked,omitempty"`
	Needs     Needs    `json:"needs"`
	// Reason is why it cannot be promoted, or "".
	Reason string `json:"reason"`

	against bool
}

// Rate is how often a fault was seen, in the calls that count. Bound and Limit are from 0 to 1.
type Rate struct {
	Count int64   `json:"count"`
	Of    int64   `json:"of"`
	Bound float64 `json:"bound"`
	Limit float64 `json:"limit"`
}

// Judge returns the verdict on all outcomes so far, those of replicas too.
func (m *Migration) Judge() Judgement {
	j, _ := m.judge(now())
	return j
}

func (m *Migration) judge(at time.Time) (Judgement, *Period) {
	m.watch(at)
	m.guard.mu.Lock()
	g, parts := m.guard.Guard, m.guard.parts
	m.guard.mu.Unlock()
	p := m.Period()
	b := p.copyBook()
	for _, peer := range m.peersIn(p) {
		b.add(peer.Book, 1)
	}
	return g.judge(p.State, slices.Concat(parts, m.functionParts(p, g.Waived)), b, at), p
}

func (g *Guard) judge(st store.State, parts []Part, b book, at time.Time) Judgement {
	j := Judgement{Verdict: NotEnough, Auto: g.Auto, Parts: []PartEvidence{}}
	if i := slices.IndexFunc(g.Steps, func(s stage.Stage) bool { return s > st.Stage }); i >= 0 {
		j.Next = &g.Steps[i]
	}
	weighed, began := g.weighServing(parts, b, st.Stage)
	if j.Parts = append(j.Parts, weighed...); len(b) == 0 {
		began = at
	} else if began.Before(st.Since) {
		began = st.Since
	}
	wait := max(0, g.Dwell-at.Sub(began))
	j.Needs.Seconds = int64(math.Ceil(wait.Seconds()))

	var open []*PartEvidence
	for i := range j.Parts {
		if e := &j.Parts[i]; e.Reason != "" {
			open = append(open, e)
			j.Needs.Calls, j.Needs.Keys, j.Against = j.Needs.Calls+e.Needs.Calls, max(j.Needs.Keys, e.Needs.Keys), j.Against || e.against
		}
	}
	switch {
	case st.Held:
		j.Verdict, j.Reason = RollBack, st.Reason
	case !st.Stage.Compares():
		j.Reason, j.Needs = "nothing is compared at "+st.Stage.String(), Needs{}
	case open != nil:
		j.Reason = firstReason(open)
	case len(b) == 0 || len(j.Parts) == 0:
		j.Reason = "no call has reached Go at this stage"
	case wait > 0:
		j.Reason = fmt.Sprintf("within the limits so far, with %s of the dwell to go", time.Duration(j.Needs.Seconds)*time.Second)
	default:
		j.Verdict, j.Reason = Promote, summary(j.Parts, st.Stage)
	}
	return j
}

// firstReason names what time will not mend before what it will.
func firstReason(open []*PartEvidence) string {
	rank := func(e *PartEvidence) float64 { return oneIf(e.Unchecked != nil) + oneIf(e.against) }
	e := slices.MaxFunc(open, func(a, b *PartEvidence) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.Needs.Calls, b.Needs.Calls))
	})
	reason := e.Name
	if e.Build != "" {
		reason += " in build " + e.Build
	}
	if reason += " " + e.Reason; len(open) > 1 {
		reason += fmt.Sprintf(" (and %d more not ready)", len(open)-1)
	}
	return reason
}

func summary(parts []PartEvidence, at stage.Stage) string {
	var mismatches, errors float64
	var n int64
	for _, e := range parts {
		if n += e.Mismatches.Of; e.Mismatches.Of > 0 {
			mismatches = max(mismatches, e.Mismatches.Bound)
		}
		if e.Errors.Of > 0 {
			errors = max(errors, e.Errors.Bound)
		}
	}
	return fmt.Sprintf("%d comparisons at %s put mismatches below %s and errors below %s, at 99%% confidence", n, at, percent(mismatches), percent(errors))
}

func (g *Guard) weighBuild(build string, pages map[string]page, parts []Part, at stage.Stage) (weighed []PartEvidence) {
	for _, part := range parts {
		e := g.weigh(part, pages[part.Name], at)
		e.Build = build
		weighed = append(weighed, e)
	}
	return weighed
}

func (g *Guard) weigh(part Part, p page, at stage.Stage) PartEvidence {
	e := PartEvidence{Name: part.Name, Unchecked: part.Unchecked}
	// A write reaches Go only once Go answers someone, and is timed only against what legacy has shown.
	wanted := [faults]bool{part.Compared, part.Compared || at > 0, part.Compared}
	capped, noise := false, 0.0
	for i, rate := range [faults]*Rate{&e.Mismatches, &e.Errors, &e.Slow} {
		f := fault(i)
		limit := g.limit(f)
		w := p.weigh(f, limit, g.Keys)
		*rate = Rate{int64(math.Round(w.bad)), int64(w.n), upperBound(w.bad+w.noise, w.n), limit}
		e.Noise += int64(math.Round(w.noise))
		e.Keys = max(e.Keys, w.keys)
		if !wanted[f] {
			continue
		}
		if w.noise > limit*w.n {
			noise = w.noise / w.n
		}
		more := needed(limit, w.bad+w.noise, w.n)
		e.Needs.Calls, e.Needs.Keys = max(e.Needs.Calls, more), max(e.Needs.Keys, g.Keys-w.keys)
		capped = capped || more > 0 && w.capped
		if w.withRepeats > limit && !e.against {
			e.against = true
			e.Reason = fmt.Sprintf("%s in %s of calls so far, and the limit is %s",
				[faults]string{"has mismatches", "fails on Go", "is slow on Go"}[f], percent(w.withRepeats), percent(limit))
		}
	}
	switch {
	case part.Unchecked != nil && part.function:
		e.against = true
		e.Reason = fmt.Sprintf("writes, and nothing reads that back: `functions: {%s: {read_back: waived}}` in the migration accepts that", part.Name)
	case part.Unchecked != nil:
		e.against = true
		e.Reason = fmt.Sprintf("moves writes that nothing reads back (%s): give the route a `read_back`, or `read_back: waived`", strings.Join(part.Unchecked, ", "))
	case noise > 0 && e.Mismatches.Count <= e.Noise:
		e.Reason = strings.TrimPrefix(e.Reason+"; it ", "; it ") +
			fmt.Sprintf("has noise in %s of calls, which is no agreement until a rule from `graft diffs --suggest` covers it", percent(noise))
	case e.against:
	case e.Needs.Calls > 0 || e.Needs.Keys > 0:
		e.Reason = e.Needs.describe(part.Compared, capped)
	}
	return e
}

func (n Needs) describe(compared, capped bool) string {
	more := func(n int64, noun string) string {
		if n == 1 {
			return "1 more " + noun
		}
		return fmt.Sprintf("%d more %ss", n, noun)
	}
	var wants []string
	if n.Calls > 0 && compared {
		wants = append(wants, more(n.Calls, "equal comparison"))
	} else if n.Calls > 0 {
		wants = append(wants, more(n.Calls, "good call"))
	}
	if n.Keys > 0 {
		wants = append(wants, more(int64(n.Keys), "key"))
	} else if capped {
		wants[0] += ", not from its busiest keys"
	}
	return "needs " + strings.Join(wants, " and ")
}
