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

// readyAfter is how many comparisons an endpoint needs to be called ready. With no mismatch in so many, its rate of
// mismatches is below 3% at 95% confidence.
const readyAfter = 100

// Status is the stage and evidence of migrations.
type Status struct {
	Migrations []Migration `json:"migrations"`
}

// Migration is the stage and evidence of one migration.
type Migration struct {
	Name   string      `json:"name"`
	Stage  stage.Stage `json:"stage"`
	Held   bool        `json:"held"`
	Reason string      `json:"reason"`
	Since  time.Time   `json:"since"`
	migration.Evidence
	// Causes is how many causes that are not accepted have been seen at this stage.
	Causes    int        `json:"causes"`
	Endpoints []Endpoint `json:"endpoints"`
	// YAML is the configuration that moves the ready endpoints, if any are not moving already.
	YAML string `json:"yaml,omitempty"`
}

// Endpoint is the evidence for one method and path.
type Endpoint struct {
	Method     string `json:"method"`
	Host       string `json:"host,omitempty"`
	Path       string `json:"path"`
	Requests   int64  `json:"requests"`
	Compared   int64  `json:"compared"`
	Mismatched int64  `json:"mismatched"`
	// Failed counts the calls that Go gave no answer to.
	Failed int64 `json:"failed"`
	Writes bool  `json:"writes"`
	// Groups are the ids of the causes seen here that are not accepted.
	Groups []string `json:"groups"`
	Ready  bool     `json:"ready"`
}

// Needs returns how many more comparisons the endpoint needs before it can be ready.
func (e *Endpoint) Needs() int64 { return max(0, readyAfter-e.Compared) }

// Failing reports whether Go gave no answer to more than one call in a hundred.
func (e *Endpoint) Failing() bool { return e.Failed*100 > e.Compared+e.Failed }

// routable reports whether a route can be written for just this endpoint.
func (e *Endpoint) routable() bool {
	return e.Path != migration.Other && e.Method != route.OtherMethod && !strings.HasSuffix(e.Path, "/"+route.Rest)
}

func status(subjects []subject) Status {
	s := Status{Migrations: []Migration{}}
	for _, m := range subjects {
		s.Migrations = append(s.Migrations, m.status())
		// What a person has seen should survive a crash. A failing store is logged by the Set, and must not hide the status.
		_ = m.Save()
	}
	return s
}

func (m subject) status() Migration {
	period := m.Period()
	evidence, counted := period.Evidence()
	s := Migration{
		Name: m.Name(), Stage: period.Stage, Held: period.Held, Reason: period.Reason, Since: period.Since,
		Evidence: evidence, Endpoints: []Endpoint{},
	}
	accepted, causes := map[string]bool{}, map[string]bool{}
	for _, g := range m.Groups() {
		accepted[g.ID] = g.Accepted != nil
	}
	for name, parts := range refold(counted) {
		var e Endpoint
		if e.Method, e.Host, e.Path = route.SplitName(name); e.Path == "" {
			e.Path = name
		}
		e.Groups = []string{}
		for _, part := range parts {
			e.Requests, e.Compared, e.Mismatched = e.Requests+part.Requests, e.Compared+part.Compared, e.Mismatched+part.Mismatched
			e.Failed, e.Writes = e.Failed+part.Failed, e.Writes || part.Writes
			for _, id := range part.Groups {
				if !accepted[id] && !slices.Contains(e.Groups, id) {
					e.Groups, causes[id] = append(e.Groups, id), true
				}
			}
		}
		e.Ready = e.routable() && e.Needs() == 0 && len(e.Groups) == 0 && !e.Failing()
		s.Endpoints = append(s.Endpoints, e)
	}
	slices.SortFunc(s.Endpoints, func(a, b Endpoint) int {
		return cmp.Or(cmp.Compare(b.Requests, a.Requests), cmp.Compare(a.Host, b.Host), cmp.Compare(a.Path, b.Path), cmp.Compare(a.Method, b.Method))
	})
	s.Causes = len(causes)
	if s.Stage <= stage.Shadow {
		s.YAML = propose(m.config, m.settings, s.Endpoints)
	}
	return s
}

// refold gathers the endpoints that have turned out to be one.
func refold(counted map[string]*migration.Endpoint) map[string][]*migration.Endpoint {
	requests := make(map[string]int64, len(counted))
	for name, e := range counted {
		requests[name] = e.Requests
	}
	gathered := map[string][]*migration.Endpoint{}
	for old, name := range route.Refold(requests) {
		gathered[name] = append(gathered[name], counted[old])
	}
	return gathered
}
