package admin

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"graft/internal/body"
	"graft/internal/compare"
	"graft/internal/migration"
)

// Diffs is a migration's mismatches by cause. Those that still count come first, the commonest at the top.
type Diffs struct {
	Migration string `json:"migration"`
	// Total counts the groups and Causes those that are open, including any left out of Groups.
	Total  int `json:"total"`
	Causes int `json:"causes"`
	// New are, in a preview, the causes that the samples show under the other rules and that have no group.
	New []compare.Difference `json:"new,omitempty"`
	// Rules are those in force. Their counts began at RulesSince, when the configuration was loaded.
	Rules      []Rule    `json:"rules,omitempty"`
	RulesSince time.Time `json:"rules_since,omitzero"`
	// Suggestions are rules for the noise.
	Suggestions []Suggestion `json:"suggestions,omitempty"`
	// Go is the address of the first Go server.
	Go     string  `json:"go,omitempty"`
	Groups []Group `json:"groups"`
}

// Rule is a compare rule in force.
type Rule struct {
	compare.Rule
	// Applied counts the comparisons in which it let something agree that otherwise would not have.
	Applied int64 `json:"applied"`
}

// newDiffs returns a report with no groups yet.
func (m subject) newDiffs() *Diffs {
	d := &Diffs{Migration: m.Name()}
	applied, since := m.settings.Compiled.Applied()
	for i, count := range applied {
		d.Rules, d.RulesSince = append(d.Rules, Rule{m.settings.Compare[i], count}), since
	}
	if to := m.settings.To; to != nil && len(to.Servers) > 0 {
		d.Go = to.Servers[0].String()
	}
	return d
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
	// Unexcused counts the times since the acceptance that it was seen on an endpoint outside that.
	Unexcused int64 `json:"unexcused,omitempty"`
	// Noise counts the times that it was noise, which Count leaves out. OnlyNoise means that it is now nothing else.
	Noise     int64 `json:"noise,omitempty"`
	OnlyNoise bool  `json:"only_noise,omitempty"`
	// Folded means that a "*" in Path stands for any key, and not only for those that look like ids.
	Folded bool `json:"folded,omitempty"`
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
func (g *Group) Open() bool {
	return (g.Accepted == nil || g.Unexcused > 0) && g.Covered != CoveredAll && !g.OnlyNoise
}

// Sample is one mismatch.
type Sample struct {
	body.Sample
	Endpoint string    `json:"endpoint"`
	At       time.Time `json:"at"`
	// Call is a function with the start of its arguments. It has no Curl, which repeats a request against the Go side.
	Call string `json:"call,omitempty"`
	Curl string `json:"curl,omitempty"`
	// Writes means that the request may have an effect, so that it is not replayed.
	Writes bool `json:"writes,omitempty"`
}

func (m subject) describe(g *migration.Group) Group {
	return Group{
		ID: g.ID, Path: g.Path, Kind: g.Kind, Count: g.Count, First: g.First, Last: g.Last, Accepted: g.Accepted, Samples: []Sample{},
		Unexcused: g.Unexcused, Folded: g.Merged != nil, Noise: g.Noise, OnlyNoise: m.settings.NoiseCalls > 0 && g.OnlyNoise(),
		Endpoints: slices.SortedFunc(maps.Keys(g.Endpoints), func(a, b string) int {
			return cmp.Or(cmp.Compare(g.Endpoints[b], g.Endpoints[a]), cmp.Compare(a, b))
		}),
	}
}

// diffs reports the first groups as they stand under the given rules, each with one sample that lacks its bodies.
// Samples are compared again in a preview, and wherever the rules have changed since a cause was last seen. Only one
// group's samples are in memory at a time.
func (m subject) diffs(r *http.Request, rules *compare.Rules, preview bool) (*Diffs, error) {
	top, err := strconv.Atoi(cmp.Or(r.URL.Query().Get("top"), "0"))
	if err != nil || top < 0 {
		return nil, &Error{http.StatusBadRequest, "top is a number of groups"}
	}
	defer func() { _ = m.Save() }() // as for the status
	if id := r.URL.Query().Get("group"); id != "" {
		return m.oneGroup(id, rules, preview)
	}
	groups := m.Groups()
	d := m.newDiffs()
	d.Total, d.Groups, d.Suggestions = len(groups), make([]Group, len(groups)), m.suggest(groups)
	stored := make(map[string]*migration.Group, len(groups))
	for i := range groups {
		d.Groups[i], stored[groups[i].ID] = m.describe(&groups[i]), &groups[i]
	}
	for i := range groups {
		if preview || groups[i].Rules != rules.Fingerprint() {
			g, err := m.withSamples(&groups[i])
			if err != nil {
				return nil, err
			}
			if found := g.recompare(rules); preview {
				d.noteNew(found)
			}
			d.Groups[i].Covered = g.Covered
		}
		if d.Groups[i].Open() {
			d.Causes++
		}
	}
	closed := map[bool]int{false: 1}
	slices.SortStableFunc(d.Groups, func(a, b Group) int { return closed[a.Open()] - closed[b.Open()] })
	d.Groups = d.Groups[:min(cmp.Or(top, d.Total), d.Total)]
	for i := range d.Groups {
		g, err := m.withSamples(stored[d.Groups[i].ID])
		if err != nil {
			return nil, err
		}
		if len(g.Samples) > 0 {
			s := g.Samples[max(0, slices.IndexFunc(g.Samples, func(s Sample) bool { return !g.Accepted.Excuses(s.Endpoint) }))]
			s.Differences = slices.Clone(slices.DeleteFunc(s.Differences, func(d compare.Difference) bool { return !g.Is(d) }))
			s.DropBodies()
			d.Groups[i].Samples = append(d.Groups[i].Samples, s)
		}
	}
	return d, nil
}

func (d *Diffs) noteNew(differences []compare.Difference) {
	for _, found := range differences {
		noted := slices.ContainsFunc(d.New, func(n compare.Difference) bool { return n.Path == found.Path && n.Kind == found.Kind })
		if !noted && !slices.ContainsFunc(d.Groups, func(g Group) bool { return g.Is(found) }) {
			d.New = append(d.New, found)
		}
	}
}

// oneGroup reports a group alone, with all its samples in full.
func (m subject) oneGroup(id string, rules *compare.Rules, preview bool) (*Diffs, error) {
	stored, ok := m.Group(id)
	if !ok {
		return nil, &Error{http.StatusNotFound, fmt.Sprintf("%q is not in `graft diffs %s`", id, m.Name())}
	}
	g, err := m.withSamples(&stored)
	if preview || stored.Rules != rules.Fingerprint() {
		g.recompare(rules)
	}
	d := m.newDiffs()
	d.Total, d.Groups = 1, []Group{g}
	if g.Open() {
		d.Causes = 1
	}
	return d, err
}

func (m subject) withSamples(stored *migration.Group) (Group, error) {
	g := m.describe(stored)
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
		if s.Function != nil {
			s.Call = DescribeCall(&s.Sample)
		} else {
			s.Curl, s.Writes = m.curl(&s.Sample), m.writes(&s.Sample, s.Endpoint)
		}
		g.Samples = append(g.Samples, s)
	}
	return g, nil
}

func (m subject) curl(s *body.Sample) string {
	if m.settings.To == nil || len(m.settings.To.Servers) == 0 {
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
		case slices.ContainsFunc(differences, g.Is), g.Kind == compare.KindLost:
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
func (g *Group) Is(d compare.Difference) bool {
	return d.Kind == g.Kind && (d.Path == g.Path || g.Folded && compare.Covers(g.Path, d.Path))
}
