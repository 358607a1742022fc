package admin

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"graft/internal/body"
	"graft/internal/compare"
	"graft/internal/functions"
	"graft/internal/gateway"
	"graft/internal/migration"
)

// eitherRerunner takes the samples of a group, which may be of requests and of functions' calls.
type eitherRerunner struct {
	subject
	given    body.Supplied
	gateway  *gateway.Gateway
	requests rerunner // nil until one is needed
	comparer body.Comparer
}

func (r *eitherRerunner) close() {
	if r.requests != nil {
		r.requests.close()
	}
}

func (r *eitherRerunner) rerun(ctx context.Context, stored []byte, slot migration.Slot, cause compare.Difference) (run Rerun, err error) {
	var s body.Sample
	if err := json.Unmarshal(stored, &s); err != nil {
		return run, err
	}
	if s.Function != nil {
		return r.call(ctx, &s, slot, cause), nil
	}
	if r.requests == nil {
		if r.requests, err = r.newRequestRerunner(r.gateway, r.given); err != nil {
			return run, err
		}
	}
	return r.requests.rerun(ctx, stored, slot, cause)
}

// call has a watcher run Go's function on a sample's arguments.
func (r *eitherRerunner) call(ctx context.Context, s *body.Sample, slot migration.Slot, cause compare.Difference) Rerun {
	run := Rerun{Call: DescribeCall(s), Outcome: OutcomeSkipped}
	switch {
	case s.Shortened || s.Body.Dropped:
		run.Reason = "the arguments were too large to keep"
	case s.Function.Go == body.Unfit || s.Body.Text == "":
		run.Reason = "the arguments did not fit Go's types, and so could not be kept: only a new call can tell"
	case s.Function.Legacy == body.Unfit:
		run.Reason = "legacy's result did not fit Go's type, and so could not be kept: only a new call can tell"
	}
	if run.Reason != "" {
		return run
	}
	arguments, missing := s.Arguments(r.given)
	if missing {
		run.Missing = []string{"the arguments"}
	}
	ctx, cancel := context.WithTimeout(ctx, min(r.settings.Timeout, maxRerun))
	defer cancel()
	answer, err := r.gateway.Functions().Rerun(ctx, r.Name(), s.Function, arguments)
	if err != nil {
		if run.Reason = err.Error(); !errors.Is(err, functions.ErrWrites) {
			run.Outcome = OutcomeFailed
		}
		return run
	}
	differences, err := r.comparer.ReplayCall(s, answer, r.given, time.Since(slot.At), r.settings.Compiled, r.config.Redactor)
	switch {
	case err != nil:
		run.Reason = err.Error()
	case answer.Ending == body.Failure:
		run.Outcome, run.Reason = OutcomeFailed, differences[0].Go
	case answer.Ending == body.Unfit && missing:
		run.Reason = "a placeholder does not fit Go's type: --value supplies what was redacted"
	case len(differences) == 0 && s.Hides(cause, r.settings.Compiled):
		run.Reason = "legacy's value was redacted or too large to keep"
	default:
		run.Outcome, run.Differences = OutcomeSame, differences
	}
	return run
}

// shownArguments is how much of a call's arguments one line has.
const shownArguments = 200

// DescribeCall returns a sample's call in a line, such as `GET /prices/7` or `pricing.Total({"cents":-7})`.
func DescribeCall(s *body.Sample) string {
	if s.Function == nil {
		return s.Method + " " + string(s.Target)
	}
	arguments := []rune(s.Body.Text)
	if len(arguments) > shownArguments || len(arguments) == 0 {
		arguments = append(arguments[:min(len(arguments), shownArguments)], '…')
	}
	return s.Function.Name + "(" + string(arguments) + ")"
}
