package admin

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"graft/internal/compare"
	"graft/internal/config"
	"graft/internal/migration"
	"graft/internal/stage"
)

// maxNote bounds the reason for a rollback or an acceptance.
const maxNote = 2000

// Move is the request to set a stage.
type Move struct {
	Stage string `json:"stage"`
}

// Rollback is the request to roll back.
type Rollback struct {
	Why string `json:"why,omitempty"`
}

// Accept is the request to accept a group.
type Accept struct {
	Why string `json:"why"`
}

// Preview is the request to see the stored samples under other rules.
type Preview struct {
	// Rules replace those in force, unless Add is set.
	Rules []compare.Rule `json:"rules"`
	Add   bool           `json:"add,omitempty"`
}

// Changes is the outcome of a move or a rollback.
type Changes struct {
	Migrations []Change `json:"migrations"`
	Warnings   []string `json:"warnings,omitempty"`
}

// Change is what became of one migration.
type Change struct {
	Name  string      `json:"name"`
	From  stage.Stage `json:"from"`
	Stage stage.Stage `json:"stage"`
	Held  bool        `json:"held"`
}

type handler func(*http.Request) (any, error)

// subject is a migration with the configuration that it is under.
type subject struct {
	*migration.Migration
	settings *config.Migration
	config   *config.Config
}

func (s *Server) routes() map[string]handler {
	const one = "/api/migrations/{name}"
	return map[string]handler{
		"GET /api/migrations":                     func(*http.Request) (any, error) { return s.status(s.all()...), nil },
		"GET " + RoutesPath:                       s.traffic,
		"DELETE " + RoutesPath:                    s.clearTraffic,
		"POST /api/rollback":                      func(r *http.Request) (any, error) { return s.rollback(r, s.all()...) },
		"GET " + one:                              s.about(func(_ *http.Request, m subject) (any, error) { return s.status(m), nil }),
		"GET " + one + "/history":                 s.about(history),
		"GET " + one + "/history/{id}":            s.about(history),
		"GET " + one + "/series":                  s.about(series),
		"POST " + one + "/move":                   s.about(s.move),
		"POST " + one + "/rollback":               s.about(func(r *http.Request, m subject) (any, error) { return s.rollback(r, m) }),
		"GET " + one + "/diffs":                   s.about(func(r *http.Request, m subject) (any, error) { return m.diffs(r, m.settings.Compiled, false) }),
		"DELETE " + one + "/diffs":                s.about(func(_ *http.Request, m subject) (any, error) { return struct{}{}, m.Clear() }),
		"POST " + one + "/replay":                 s.about(s.replay),
		"POST " + one + "/preview":                s.about(preview),
		"POST " + one + "/diffs/{group}/accept":   s.about(accept),
		"DELETE " + one + "/diffs/{group}/accept": s.about(func(r *http.Request, m subject) (any, error) { return m.accept(r, "") }),
	}
}

func (s *Server) all() []subject {
	c, migrations := s.gateway.Migrations()
	subjects := make([]subject, len(migrations))
	for i, m := range migrations {
		subjects[i] = subject{m, c.Migrations[i], c}
	}
	return subjects
}

// about returns a handler of the migration that a request's path names.
func (s *Server) about(handle func(*http.Request, subject) (any, error)) handler {
	return func(r *http.Request) (any, error) {
		c, migrations := s.gateway.Migrations()
		settings, err := c.Migration(r.PathValue("name"))
		if err != nil {
			return nil, &Error{http.StatusNotFound, err.Error()}
		}
		return handle(r, subject{migrations[settings.Index], settings, c})
	}
}

func (s *Server) move(r *http.Request, m subject) (any, error) {
	var request Move
	if err := decode(r, &request); err != nil {
		return nil, err
	}
	to, err := stage.Parse(request.Stage)
	if err != nil {
		return nil, &Error{http.StatusBadRequest, err.Error()}
	}
	before := m.status()
	if err := m.Move(to); err != nil {
		return nil, err
	}
	s.log.Info("moved", "migration", m.Name(), "from", before.Stage, "to", to)
	warnings := slices.Concat(before.against(to), s.flagWarnings(m, to), s.tellFunctions())
	if to == stage.Done {
		warnings = append(warnings, m.unmoved(before.Endpoints)...)
		if n := before.Skipped[migration.SkipDeclined]; n > 0 {
			warnings = append(warnings, fmt.Sprintf("Go declined %d calls at %s, and legacy goes on answering such: see `graft routes`", n, before.Stage))
		}
	}
	return Changes{[]Change{{Name: m.Name(), From: before.Stage, Stage: to}}, warnings}, nil
}

// unmoved returns a warning if writes have been seen that no stage gives to Go.
func (m subject) unmoved(endpoints []Endpoint) []string {
	const shown = 3
	var names []string
	for _, e := range endpoints {
		if r := m.routeOf(e.Host, e.Method, e.Path); e.Writes && r != nil && r.Migration == m.settings && !r.Lists([]byte(e.Method)) {
			names = append(names, e.Method+" "+e.Host+e.Path)
		}
	}
	if names == nil {
		return nil
	}
	list := strings.Join(names[:min(shown, len(names))], ", ")
	if len(names) > shown {
		list += fmt.Sprintf(" and %d more", len(names)-shown)
	}
	return []string{"writes stay on legacy until a route lists their method in `methods`: " + list}
}

// against returns what the evidence says against a move that gives Go more callers.
func (m *Migration) against(to stage.Stage) (warnings []string) {
	if to <= m.Stage || to <= 0 {
		return nil
	}
	if m.Held {
		warnings = append(warnings, "it was held: "+m.Reason)
	}
	var failed int64
	for _, e := range m.Endpoints {
		failed += e.Failed
	}
	if m.Causes > 0 {
		warnings = append(warnings, fmt.Sprintf("%d of %d comparisons at %s were mismatches: see `graft diffs %s`",
			m.Mismatched, m.Compared, m.Stage, m.Name))
	}
	if g := m.Guard; g.Against && !m.Held {
		warnings = append(warnings, "the evidence is against it: "+g.Reason)
	} else if g.Verdict == migration.NotEnough {
		warnings = append(warnings, "there is not enough evidence: "+g.Reason)
	}
	if failed > 0 {
		warnings = append(warnings, fmt.Sprintf("Go gave no answer to %d calls at %s", failed, m.Stage))
	}
	return warnings
}

func (s *Server) rollback(r *http.Request, subjects ...subject) (any, error) {
	var request Rollback
	if err := decode(r, &request); err != nil {
		return nil, err
	}
	changes, migrations := Changes{Migrations: []Change{}}, make([]*migration.Migration, len(subjects))
	for i, m := range subjects {
		migrations[i] = m.Migration
		changes.Migrations = append(changes.Migrations, Change{Name: m.Name(), From: m.Period().Stage, Held: true})
	}
	if err := migration.Rollback(migrations, clip(request.Why)); err != nil {
		changes.Warnings = []string{err.Error()}
	}
	changes.Warnings = append(changes.Warnings, s.tellFunctions()...)
	if err := s.gateway.Findings().CutOff(); err != nil {
		changes.Warnings = append(changes.Warnings, unshared(err))
	}
	for i, m := range migrations {
		change := &changes.Migrations[i]
		change.Stage = m.Period().Stage
		s.log.Warn("rolled back", "migration", m.Name(), "from", change.From, "to", change.Stage)
	}
	return changes, nil
}

func unshared(cause error) string {
	return fmt.Sprintf("the other replicas have not been told, so roll back on each of them too: %v", cause)
}

// clip shortens the reason for a rollback, which is never refused.
func clip(note string) string {
	return strings.ToValidUTF8(note[:min(len(note), maxNote)], "")
}

func accept(r *http.Request, m subject) (any, error) {
	var request Accept
	if err := decode(r, &request); err != nil {
		return nil, err
	}
	if strings.TrimSpace(request.Why) == "" || len(request.Why) > maxNote {
		return nil, &Error{http.StatusBadRequest, fmt.Sprintf("say why the difference is acceptable, in up to %d bytes", maxNote)}
	}
	return m.accept(r, request.Why)
}

func (m subject) accept(r *http.Request, why string) (any, error) {
	g, err := m.Accept(r.PathValue("group"), why)
	if errors.Is(err, migration.ErrNoGroup) {
		return nil, &Error{http.StatusNotFound, err.Error()}
	} else if err != nil {
		return nil, err
	}
	return m.describe(&g), nil
}

func preview(r *http.Request, m subject) (any, error) {
	var request Preview
	if err := decode(r, &request); err != nil {
		return nil, err
	}
	if request.Add {
		request.Rules = slices.Concat(m.settings.Compare, request.Rules)
	}
	rules, err := compare.Compile(request.Rules)
	if err != nil {
		return nil, &Error{http.StatusBadRequest, err.Error()}
	}
	return m.diffs(r, rules, true)
}
