package migration

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"graft/internal/stage"
)

// MaxFunctions is how many functions a migration can have.
const MaxFunctions = 500

// Declare makes an endpoint a function, which no configuration names. It is a part of the migration for as long as this
// evidence lasts, so a restart cannot promote past a function whose workers have yet to call in.
func (t *tally) Declare(name string, writes bool) error {
	t.lock()
	defer t.mu.Unlock()
	e := t.endpoints[name]
	if e == nil {
		if len(t.endpoints) >= MaxFunctions && len(functionsIn(t.endpoints)) >= MaxFunctions {
			return fmt.Errorf("a migration can have %d functions", MaxFunctions)
		}
		e = new(Endpoint)
		t.endpoints[name] = e
	}
	e.Function, e.Writes = true, writes
	return nil
}

// Functions returns the functions that have been declared, and whether each writes.
func (t *tally) Functions() map[string]bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return functionsIn(t.endpoints)
}

func functionsIn(endpoints map[string]*Endpoint) map[string]bool {
	writes := map[string]bool{}
	for name, e := range endpoints {
		if e.Function {
			writes[name] = e.Writes
		}
	}
	return writes
}

// Unwatched counts calls of which nothing is known but the side that answered. With a reason, they were eligible.
func (t *tally) Unwatched(endpoint []byte, calls int64, side stage.Side, reason Skip) {
	t.lock()
	defer t.mu.Unlock()
	e := t.endpoint(endpoint)
	e.Requests += calls
	t.meters[side].answered += calls
	if side == stage.GoSide {
		t.evidence.Answered.Go += calls
	} else {
		t.evidence.Answered.Legacy += calls
	}
	if reason != "" {
		if e.Skipped == nil {
			e.Skipped = map[Skip]int64{}
		}
		t.evidence.Eligible += calls
		t.evidence.Skipped[reason] += calls
		e.Skipped[reason] += calls
	}
}

// Timed notes how long the sides that worked took over a call to an endpoint.
func (t *tally) Timed(endpoint []byte, sides *[2]Attempt) {
	t.lock()
	defer t.mu.Unlock()
	e := t.endpoint(endpoint)
	for side, a := range sides {
		if a.Result == Worked {
			e.Times[side].count(a.Took)
		}
	}
}

// functionParts returns the functions that m or a replica has had in a period.
func (m *Migration) functionParts(p *Period, waived []string) (parts []Part) {
	writes := p.Functions()
	for _, peer := range m.peersIn(p) {
		for name, theirs := range functionsIn(peer.Endpoints) {
			writes[name] = writes[name] || theirs
		}
	}
	for _, name := range slices.Sorted(maps.Keys(writes)) {
		part := Part{Name: name, Compared: !writes[name], function: true}
		if writes[name] && !slices.Contains(waived, name) {
			part.Unchecked = []string{name}
		}
		parts = append(parts, part)
	}
	return parts
}

// weighServing weighs each part in the builds that serve its program, and returns when the youngest of those began. The
// routes are one program. Functions are another, or several, and builds that share a function are of the same one.
func (g *Guard) weighServing(parts []Part, b book, at stage.Stage) (weighed []PartEvidence, began time.Time) {
	routes := maps.Clone(b)
	var programs []*program
	for _, part := range parts {
		if !part.function {
			continue
		}
		own := &program{[]Part{part}, book{}}
		for name, one := range b {
			if one.Parts[part.Name] != nil {
				own.builds[name] = one
				delete(routes, name)
			}
		}
		programs = append(slices.DeleteFunc(programs, own.absorb), own)
	}
	routeParts := slices.DeleteFunc(slices.Clone(parts), func(p Part) bool { return p.function })
	for _, p := range append([]*program{{routeParts, routes}}, programs...) {
		if len(p.builds) == 0 {
			weighed = append(weighed, g.weighBuild("", nil, p.parts, at)...)
		}
		for _, name := range p.builds.serving() {
			weighed = append(weighed, g.weighBuild(name, b[name].Parts, p.parts, at)...)
			if b[name].First.After(began) {
				began = b[name].First
			}
		}
	}
	return weighed, began
}

// program is parts that are built together.
type program struct {
	parts  []Part
	builds book
}

// absorb takes in another program if they share a build, and reports whether it did.
func (p *program) absorb(other *program) bool {
	for name := range other.builds {
		if p.builds[name] != nil {
			p.parts = append(other.parts, p.parts...)
			maps.Copy(p.builds, other.builds)
			return true
		}
	}
	return false
}
