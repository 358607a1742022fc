package migration

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"graft/internal/compare"
)

// Acceptance records that a difference is known and is no mismatch. It never changes.
type Acceptance struct {
	Why string    `json:"why"`
	At  time.Time `json:"at"`
	// Limited means that it holds only on Endpoints, because the cause names no field and so stands for any fault in a
	// whole answer.
	Limited   bool     `json:"limited,omitempty"`
	Endpoints []string `json:"endpoints,omitempty"`
}

// Excuses reports whether the acceptance, which may be nil, holds on an endpoint.
func (a *Acceptance) Excuses(endpoint string) bool {
	if a == nil {
		return false
	}
	_, listed := slices.BinarySearch(a.Endpoints, endpoint)
	return listed || !a.Limited
}

// ErrNoGroup is a group id that cannot be used.
var ErrNoGroup = errors.New("no such group")

// Accept records that a group's difference is known, so that it makes no pair a mismatch from now on, and returns the
// group. An empty why withdraws that.
func (m *Migration) Accept(id, why string) (Group, error) {
	if id == overflowID {
		return Group{}, fmt.Errorf("%w to accept: %s stands for causes that were not told apart", ErrNoGroup, id)
	}
	m.saving.Lock()
	defer m.saving.Unlock()
	before, ok := m.Group(id)
	var acceptance *Acceptance
	if ok && why != "" {
		acceptance = &Acceptance{Why: why, At: now(), Limited: !compare.NamesField(before.Path)}
		if acceptance.Limited {
			acceptance.Endpoints = m.seenOn(&before)
		}
	}
	after, ok := m.setAcceptance(id, acceptance, 0)
	if !ok {
		return after, fmt.Errorf("%w: %q is not in `graft diffs %s`", ErrNoGroup, id, m.name)
	}
	if err := m.saveFindings(); err != nil {
		m.setAcceptance(id, before.Accepted, before.Unexcused)
		return before, err
	}
	return after, nil
}

// seenOn returns, sorted, the endpoints known to have had a group's cause. The period knows more of them than the group.
func (m *Migration) seenOn(g *Group) []string {
	names := slices.Collect(maps.Keys(g.Endpoints))
	if g.Accepted != nil {
		names = append(names, g.Accepted.Endpoints...)
	}
	_, endpoints := m.Period().Evidence()
	for name, e := range endpoints {
		if slices.ContainsFunc(e.Groups, func(id string) bool { return id == g.ID || slices.Contains(g.Merged, id) }) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == Other })
}

func (m *Migration) setAcceptance(id string, a *Acceptance, unexcused int64) (after Group, ok bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	g := m.groups.byID(id)
	if g == nil {
		return after, false
	}
	g.Accepted, g.Unexcused, g.dirty = a, unexcused, true
	return g.clone(), true
}
