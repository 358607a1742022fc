package admin

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"graft/internal/migration"
	"graft/internal/route"
	"graft/internal/stage"
)

// readyAfter is how many comparisons with a status below 400 an endpoint needs to be called ready. With no mismatch in so
// many, its rate of mismatches is below 3% at 95% confidence.
const readyAfter = 100

// Status is the stage and evidence of migrations.
type Status struct {
	Migrations []Migration `json:"migrations"`
	// StoreError is why the replicas cannot be reached, if they cannot.
	StoreError string `json:"store_error,omitempty"`
	// DatafileError is why the flags' datafile is not the current one, if it is not.
	DatafileError string `json:"datafile_error,omitempty"`
}

// Migration is the stage and evidence of one migration.
type Migration struct {
	Name   string      `json:"name"`
	Stage  stage.Stage `json:"stage"`
	Held   bool        `json:"held"`
	Reason string      `json:"reason"`
	Since  time.Time   `json:"since"`
	// Flag is the flag that narrows its shares, and FlagError is why that can pick nobody.
	Flag      string `json:"flag,omitempty"`
	FlagError string `json:"flag_error,omitempty"`
	migration.Evidence
	Guard migration.Judgement `json:"guard"`
	// Causes is how many causes that are not accepted have been seen at this stage.
	Causes    int        `json:"causes"`
	Endpoints []Endpoint `json:"endpoints"`
	Functions []Function `json:"functions"`
	// YAML is the configuration that moves the ready endpoints, if any are not moving already.
	YAML string `json:"yaml,omitempty"`
	// WholeFile means that YAML is all of a graft.yaml, rather than lines to add to it.
	WholeFile bool `json:"whole_file,omitempty"`
}

// Endpoint is the evidence for one method and path.
type Endpoint struct {
	Method     string `json:"method"`
	Host       string `json:"host,omitempty"`
	Path       string `json:"path"`
	Requests   int64  `json:"requests"`
	Compared   int64  `json:"compared"`
	Mismatched int64  `json:"mismatched"`
	// Noise counts the comparisons that found noise and no mismatch.
	Noise int64 `json:"noise"`
	// Succeeded counts the comparisons in which both statuses were below 400.
	Succeeded int64 `json:"succeeded"`
	// NeedsIDs is on how many further paths it has to succeed, if graft took one of its segments for an id.
	NeedsIDs int                      `json:"needs_ids"`
	Skipped  map[migration.Skip]int64 `json:"skipped"`
	// Failed counts the calls that Go gave no whole answer to.
	Failed int64 `json:"failed"`
	Writes bool  `json:"writes"`
	// Groups and Accepted are the ids of the causes seen here that are not accepted, and that are.
	Groups   []string `json:"groups"`
	Accepted []string `json:"accepted"`
	// Noisy are those of the causes that are noise here, which Groups leaves out.
	Noisy []string `json:"noisy,omitempty"`
	Ready bool     `json:"ready"`
}

// Needs returns how many more comparisons the endpoint needs before it can be ready.
func (e *Endpoint) Needs() int64 { return max(0, readyAfter-e.Succeeded) }

// Failing reports whether Go gave no answer to more than one call in a hundred.
func (e *Endpoint) Failing() bool { return e.Failed*100 > e.Compared+e.Failed }

// Incomparable reports whether more than one call in a hundred was of a kind that cannot be compared.
func (e *Endpoint) Incomparable() bool {
	n := e.Skipped[migration.SkipTooLarge] + e.Skipped[migration.SkipStream]
	return n*100 > e.Compared+n
}

// routable reports whether a route can be written for just this endpoint.
func (e *Endpoint) routable() bool {
	return e.Path != migration.Other && e.Method != route.OtherMethod && !strings.HasSuffix(e.Path, "/"+route.Rest)
}

func (s *Server) status(subjects ...subject) Status {
	all := Status{Migrations: []Migration{}}
	if err := s.gateway.Findings().CutOff(); err != nil {
		all.StoreError = err.Error()
	}
	if _, err := s.gateway.Flags(); err != nil {
		all.DatafileError = err.Error()
	}
	for _, m := range subjects {
		one := m.status()
		one.FlagError = s.flagError(m)
		s.countWatchers(&one)
		if one.Stage <= stage.Shadow && !one.Held && len(one.Functions) == 0 { // routes move together with functions
			one.YAML = m.propose(one.Endpoints)
		}
		one.WholeFile = one.YAML != "" && m.config.File == ""
		all.Migrations = append(all.Migrations, one)
		// What a person has seen should survive a crash. A failing store is logged by the Set, and must not hide the status.
		_ = m.Save()
	}
	return all
}

func (m subject) status() Migration {
	judgement := m.Judge()
	period := m.Period()
	evidence, counted := m.Totals(period)
	s := Migration{
		Name: m.Name(), Stage: period.Stage, Held: period.Held, Reason: period.Reason, Since: period.Since,
		Flag: m.settings.Flag, Evidence: evidence, Guard: judgement, Endpoints: []Endpoint{},
	}
	groups, causes := map[string]*migration.Group{}, map[string]bool{}
	for _, g := range m.Groups() {
		groups[g.ID] = &g
		for _, id := range g.Merged {
			groups[id] = &g
		}
		// An endpoint remembers only its first causes.
		if g.Accepted == nil && g.Rules == m.settings.Rules && g.Last.After(period.Since) && !g.OnlyNoise() {
			causes[g.ID] = true
		}
	}
	s.Functions = takeFunctions(counted, groups, causes)
	for name, parts := range refold(counted) {
		e := Endpoint{Skipped: map[migration.Skip]int64{}, Groups: []string{}, Accepted: []string{}, NeedsIDs: migration.MaxSubjects}
		if e.Method, e.Host, e.Path = route.SplitName(name); e.Path == "" {
			e.Path = name
		}
		for _, part := range parts {
			e.add(part, counted[part], groups)
		}
		firstID := m.firstFoundID(&e)
		if firstID < 0 {
			e.NeedsIDs = 0
		}
		// A route that starts with an id would take every path of its length, seen or not.
		e.Ready = e.routable() && firstID != 0 && e.Needs() == 0 && e.NeedsIDs == 0 && len(e.Groups)+len(e.Noisy) == 0 && !e.Failing() && !e.Incomparable()
		for _, id := range e.Groups {
			causes[id] = true
		}
		s.Endpoints = append(s.Endpoints, e)
	}
	slices.SortFunc(s.Endpoints, func(a, b Endpoint) int {
		return cmp.Or(cmp.Compare(b.Requests, a.Requests), cmp.Compare(a.Host, b.Host), cmp.Compare(a.Path, b.Path), cmp.Compare(a.Method, b.Method))
	})
	s.Causes = len(causes)
	return s
}

// add takes in what was counted under one name.
func (e *Endpoint) add(name string, part *migration.Endpoint, groups map[string]*migration.Group) {
	e.Requests, e.Compared, e.Mismatched = e.Requests+part.Requests, e.Compared+part.Compared, e.Mismatched+part.Mismatched
	e.Succeeded, e.NeedsIDs = e.Succeeded+part.Succeeded, max(0, e.NeedsIDs-part.Subjects)
	e.Noise += part.Noise
	e.Failed, e.Writes = e.Failed+part.Failed, e.Writes || part.Writes
	for reason, n := range part.Skipped {
		e.Skipped[reason] += n
	}
	for _, id := range part.Groups {
		list := &e.Groups
		if g := groups[id]; g != nil {
			if id = g.ID; g.Accepted.Excuses(name) {
				list = &e.Accepted
			} else if g.IsNoise(name) {
				list = &e.Noisy
			}
		}
		if !slices.Contains(*list, id) {
			*list = append(*list, id)
		}
	}
}

// firstFoundID returns the position of the first segment that graft took for an id without a route saying so, or -1.
func (m subject) firstFoundID(e *Endpoint) int {
	declared := 0
	if r := m.routeOf(e.Host, e.Method, e.Path); r != nil {
		declared = r.Path.Len()
	}
	for i, segment := range segments(e.Path) {
		if i >= declared && segment == route.AnyID {
			return i
		}
	}
	return -1
}

// refold gathers the names of the endpoints that have turned out to be one.
func refold(counted map[string]*migration.Endpoint) map[string][]string {
	requests := make(map[string]int64, len(counted))
	for name, e := range counted {
		requests[name] = e.Requests
	}
	gathered := map[string][]string{}
	for old, name := range route.Refold(requests) {
		gathered[name] = append(gathered[name], old)
	}
	return gathered
}
