package admin

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"graft/internal/body"
	"graft/internal/compare"
	"graft/internal/migration"
)

// Replay is the request to rerun the samples of a group against the Go side.
type Replay struct {
	Group string `json:"group"`
	body.Supplied
}

// Replayed is the outcome of a replay.
type Replayed struct {
	Migration string  `json:"migration"`
	Samples   []Rerun `json:"samples"`
}

// Rerun is what became of one sample.
type Rerun struct {
	Group string `json:"group"`
	// Call is the sample's call, such as "GET /prices/7", or a function with its arguments.
	Call    string  `json:"call"`
	Outcome Outcome `json:"outcome"`
	// Reason says why it was skipped or failed.
	Reason string `json:"reason,omitempty"`
	// Differences are those that are not accepted.
	Differences []compare.Difference `json:"differences,omitempty"`
	// Missing names the parts of the call that were redacted and not supplied.
	Missing []string `json:"missing,omitempty"`
}

// Outcome is how today's Go side answered a sample.
type Outcome string

// The outcomes.
const (
	OutcomeSame    Outcome = "same"
	OutcomeDiffers Outcome = "differs"
	OutcomeFailed  Outcome = "failed"  // Go gave no answer
	OutcomeSkipped Outcome = "skipped" // it was not sent, or cannot be judged
)

// rerunner runs one kind of sample again.
type rerunner interface {
	// rerun compares today's answer with legacy's stored one. Unless it could not, it returns OutcomeSame with all the
	// differences, or OutcomeSkipped with them if their absence would prove nothing about the cause.
	rerun(ctx context.Context, stored []byte, slot migration.Slot, cause compare.Difference) (Rerun, error)
	close()
}

func (s *Server) replay(r *http.Request, m subject) (any, error) {
	var request Replay
	if err := decode(r, &request); err != nil {
		return nil, err
	}
	g, ok := m.Group(request.Group)
	if !ok {
		return nil, &Error{http.StatusNotFound, fmt.Sprintf("%q is not in `graft diffs %s`", request.Group, m.Name())}
	}
	runner := &eitherRerunner{subject: m, given: request.Supplied, gateway: s.gateway}
	defer runner.close()
	return m.replay(r.Context(), &g, runner)
}

func (m subject) replay(ctx context.Context, g *migration.Group, runner rerunner) (*Replayed, error) {
	texts, err := m.Samples(g)
	if err != nil {
		return nil, err
	}
	groups, result := m.Groups(), &Replayed{Migration: m.Name(), Samples: []Rerun{}}
	for i, text := range texts {
		slot := g.Slots[i]
		if text == nil || g.Accepted.Excuses(slot.Endpoint) {
			continue
		}
		run, err := runner.rerun(ctx, text, slot, compare.Difference{Path: g.Path, Kind: g.Kind})
		if err != nil {
			return nil, fmt.Errorf("a stored sample of group %s: %w", g.ID, err)
		}
		run.Group, run.Differences = g.ID, slices.DeleteFunc(run.Differences, func(d compare.Difference) bool {
			return slices.ContainsFunc(groups, func(g migration.Group) bool {
				return g.Accepted.Excuses(slot.Endpoint) && (&Group{Path: g.Path, Kind: g.Kind, Folded: g.Merged != nil}).Is(d)
			})
		})
		if len(run.Differences) > 0 {
			run.Outcome, run.Reason = OutcomeDiffers, ""
		}
		result.Samples = append(result.Samples, run)
	}
	return result, nil
}
