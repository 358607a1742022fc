package admin

import (
	"cmp"
	"slices"

	"graft/internal/migration"
	"graft/internal/stage"
)

// Function is the evidence for one function that is being cut over.
type Function struct {
	Name string `json:"name"`
	// Watchers is how many families of workers that have it are connected to this gateway.
	Watchers   int                      `json:"watchers"`
	Writes     bool                     `json:"writes"`
	Calls      int64                    `json:"calls"`
	Compared   int64                    `json:"compared"`
	Mismatched int64                    `json:"mismatched"`
	Skipped    map[migration.Skip]int64 `json:"skipped"`
	// Failed counts the calls in which Go panicked, crashed or hung.
	Failed int64 `json:"failed"`
	// Groups and Accepted are as in Endpoint.
	Groups   []string `json:"groups"`
	Accepted []string `json:"accepted"`
	// Go's time includes the crossing from the caller's language.
	Legacy Timing `json:"legacy"`
	Go     Timing `json:"go"`
}

// Timing is how long one side took, to within 5%, over the calls that were timed.
type Timing struct {
	Calls int64 `json:"calls"`
	P50   int64 `json:"p50_ns"`
	P99   int64 `json:"p99_ns"`
}

func timing(t migration.Times) Timing {
	return Timing{t.Calls(), t.Quantile(0.5).Nanoseconds(), t.Quantile(0.99).Nanoseconds()}
}

// takeFunctions removes the functions from what was counted, returns them, the busiest first, and notes their open causes.
func takeFunctions(counted map[string]*migration.Endpoint, groups map[string]*migration.Group, causes map[string]bool) []Function {
	functions := []Function{}
	for name, part := range counted {
		if !part.Function {
			continue
		}
		delete(counted, name)
		e := Endpoint{Skipped: map[migration.Skip]int64{}, Groups: []string{}, Accepted: []string{}}
		e.add(name, part, groups)
		for _, id := range e.Groups {
			causes[id] = true
		}
		functions = append(functions, Function{
			Name: name, Writes: e.Writes, Calls: e.Requests, Compared: e.Compared, Mismatched: e.Mismatched, Skipped: e.Skipped,
			Failed: e.Failed, Groups: e.Groups, Accepted: e.Accepted,
			Legacy: timing(part.Times[stage.LegacySide]), Go: timing(part.Times[stage.GoSide]),
		})
	}
	slices.SortFunc(functions, func(a, b Function) int { return cmp.Or(cmp.Compare(b.Calls, a.Calls), cmp.Compare(a.Name, b.Name)) })
	return functions
}

func (s *Server) countWatchers(m *Migration) {
	for i := range m.Functions {
		m.Functions[i].Watchers = s.gateway.Functions().Watchers(m.Name, m.Functions[i].Name)
	}
}

// tellFunctions returns once workers have a stage that was just changed, or with a warning.
func (s *Server) tellFunctions() []string {
	if err := s.gateway.Functions().Publish(); err != nil {
		return []string{"functions may not have been told, and then stay at the stage that they have: " + err.Error()}
	}
	return nil
}
