package admin

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"graft/internal/body"
	"graft/internal/compare"
	"graft/internal/migration"
)

// Diffs is a migration's mismatches by cause. Those that still count come first, the commonest at the top.
type Diffs struct {
	Migration string  `json:"migration"`
	Groups    []Group `json:"groups"`
	// New are, in a preview, the causes that the samples show under the other rules and that have no group.
	New []compare.Difference `json:"new,omitempty"`
}

// Group is the mismatches that share a cause.
type Group struct {
	ID    string    `json:"id"`
	Path  string    `json:"path"`
	Kind  string    `json:"kind"`
	Count int64     `json:"count"`
	First time.Time `json:"first"`
	Last  time.Time `json:"last"`
	// Endpoints are where it was seen, the commonest first.
	Endpoints []string              `json:"endpoints"`
	Accepted  *migration.Acceptance `json:"accepted,omitempty"`
	// Covered says how many of the samples are free of this cause under rules other than those that found it.
	Covered Coverage `json:"covered,omitempty"`
	Samples []Sample `json:"samples"`
}

// Coverage is what changed rules make of a group's samples.
type Coverage string

// The coverages.
const (
	CoveredAll     Coverage = "all"
	CoveredSome    Coverage = "some"
	CoveredNone    Coverage = "none"
	CoveredUnknown Coverage = "unknown" // the samples were too large to keep
)

// Open reports whether the group's cause still makes a mismatch.
func (g *Group) Open() bool { return g.Accepted == nil && g.Covered != CoveredAll }

// Sample is one mismatch.
type Sample struct {
	body.Sample
	Endpoint string    `json:"endpoint"`
	At       time.Time `json:"at"`
	// Curl repeats the request against the Go side.
	Curl string `json:"curl"`
}

func describe(g *migration.Group) Group {
	return Group{
		ID: g.ID, Path: g.Path, Kind: g.Kind, Count: g.Count, First: g.First, Last: g.Last, Accepted: g.Accepted, Samples: []Sample{},
		Endpoints: slices.SortedFunc(maps.Keys(g.Endpoints), func(a, b string) int {
			return cmp.Or(cmp.Compare(g.Endpoints[b], g.Endpoints[a]), cmp.Compare(a, b))
		}),
	}
}

// diffs reports the groups as they stand under the given rules. Samples are compared again in a preview, and wherever
// the rules have changed since a cause was last seen.
func (m subject) diffs(rules *compare.Rules, preview bool) (*Diffs, error) {
	groups := m.Groups()
	d := &Diffs{Migration: m.Name(), Groups: []Group{}}
	known := map[[2]string]bool{}
	for i := range groups {
		known[[2]string{groups[i].Path, groups[i].Kind}] = true
	}
	for i := range groups {
		g, err := m.withSamples(&groups[i])
		if err != nil {
			return nil, err
		}
		if preview || groups[i].Rules != rules.Fingerprint() {
			for _, found := range g.recompare(rules) {
				if cause := [2]string{found.Path, found.Kind}; preview && !known[cause] {
					d.New, known[cause] = append(d.New, found), true
				}
			}
		}
		d.Groups = append(d.Groups, g)
	}
	closed := map[bool]int{false: 1}
	slices.SortStableFunc(d.Groups, func(a, b Group) int { return closed[a.Open()] - closed[b.Open()] })
	_ = m.Save() // as for the status
	return d, nil
}

func (m subject) withSamples(stored *migration.Group) (Group, error) {
	g := describe(stored)
	texts, err := m.Samples(stored)
	if err != nil {
		return g, err
	}
	for i, text := range texts {
		if text == nil {
			continue
		}
		s := Sample{Endpoint: stored.Slots[i].Endpoint, At: stored.Slots[i].At}
		if err := json.Unmarshal(text, &s.Sample); err != nil {
			return g, fmt.Errorf("a stored sample of group %s: %w", g.ID, err)
		}
		s.Curl = m.curl(&s.Sample)
		g.Samples = append(g.Samples, s)
	}
	return g, nil
}

func (m subject) curl(s *body.Sample) string {
	if m.settings.To == nil {
		return s.Curl("http://localhost")
	}
	server := m.settings.To.Servers[0]
	if server.Path == "" {
		return s.Curl(server.String())
	}
	return s.Curl("http://localhost") + " --unix-socket '" + strings.ReplaceAll(server.Path, "'", `'\''`) + "'"
}

// recompare sets g.Covered, and returns all the differences that its samples have under the rules.
func (g *Group) recompare(rules *compare.Rules) (all []compare.Difference) {
	gone, left := 0, 0
	for i := range g.Samples {
		differences, ok := g.Samples[i].Recompare(rules)
		switch {
		case !ok:
		case slices.ContainsFunc(differences, g.Is):
			left++
		default:
			gone++
		}
		all = append(all, differences...)
	}
	switch {
	case gone == 0 && left == 0, g.Path == migration.Other:
		g.Covered = CoveredUnknown
	case left == 0:
		g.Covered = CoveredAll
	case gone == 0:
		g.Covered = CoveredNone
	default:
		g.Covered = CoveredSome
	}
	return all
}

// Is reports whether a difference has the group's cause.
func (g *Group) Is(d compare.Difference) bool { return d.Path == g.Path && d.Kind == g.Kind }
