package result

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
)

// Number writes a figure for a person: to three digits, or whole and with commas from 100 up.
func Number[N int | int64 | float64](n N) string {
	v := float64(n)
	if math.Abs(v) < 100 {
		rounded, _ := strconv.ParseFloat(strconv.FormatFloat(v, 'g', 3, 64), 64)
		return strconv.FormatFloat(rounded, 'f', -1, 64)
	}
	text := strconv.FormatFloat(v, 'f', 0, 64)
	for i := len(text) - 3; i > 0 && text[i-1] != '-'; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

// Millis writes a time in the unit that suits it.
func Millis(ms float64) string {
	switch {
	case ms >= 1000:
		return Number(ms/1000) + " s"
	case ms < 1 && ms > 0:
		return Number(ms*1000) + " µs"
	}
	return Number(ms) + " ms"
}

// Percent writes a ratio.
func Percent(ratio float64) string { return Number(100*ratio) + "%" }

// Limits describes the limits.
func (s *Settings) Limits() string {
	return fmt.Sprintf("p99 within %s and at most %s failed", Millis(s.P99Ms), Percent(s.FailureRatio))
}

// Label names the step's load.
func (s *Step) Label() string {
	if s.Concurrency > 0 {
		return Number(s.Concurrency) + " at a time"
	}
	return Number(s.Rate) + "/s"
}

// Miss says how a step missed the limits, or returns "".
func (s *Settings) Miss(step *Step) string {
	var reasons []string
	if step.P99Ms > s.P99Ms {
		reasons = append(reasons, "p99 was "+Millis(step.P99Ms))
	}
	if step.FailureRatio() > s.FailureRatio || step.Failed == step.Requests {
		reason := Percent(step.FailureRatio()) + " failed"
		if causes := step.Commonest(); len(causes) > 0 {
			reason += " (" + strings.Join(causes[:min(len(causes), 2)], ", ") + ")"
		}
		reasons = append(reasons, reason)
	}
	return strings.Join(reasons, " and ")
}

// Commonest returns the causes of the step's failures, the commonest first.
func (s *Step) Commonest() []string {
	return slices.SortedFunc(maps.Keys(s.Causes), func(a, b string) int { return cmp.Or(cmp.Compare(s.Causes[b], s.Causes[a]), cmp.Compare(a, b)) })
}

// Claim is the capacity in words, such as "at least 2,000".
func (t *Target) Claim() string {
	if t.AtLeast {
		return "at least " + Number(t.Capacity)
	}
	return Number(t.Capacity)
}

// Ending says what stopped the capacity from being higher.
func (s *Settings) Ending(t *Target) string {
	switch best, beyond := t.Bracket(); {
	case best == nil && beyond == nil:
		return "No step was finished."
	case best != nil && best.Generator != "":
		return fmt.Sprintf("The generator was the limit, at %s: %s.", best.Label(), best.Generator)
	case beyond == nil:
		return "The limit was never reached."
	case beyond.Generator != "":
		return fmt.Sprintf("The generator was the limit, at %s: %s.", beyond.Label(), beyond.Generator)
	case best == nil:
		return fmt.Sprintf("Even at %s, %s.", beyond.Label(), s.Miss(beyond))
	default:
		return fmt.Sprintf("At %s, %s.", beyond.Label(), s.Miss(beyond))
	}
}

// Cautions are what a reader of the target's capacity should also know.
func (s *Settings) Cautions(t *Target) (cautions []string) {
	best, _ := t.Bracket()
	var lower []*Step
	var resent, requests int64
	for _, step := range t.Whole() {
		if best != nil && !step.Met && step.Generator == "" && step.Load() < best.Load() {
			lower = append(lower, step)
		}
		resent, requests = resent+step.Resent, requests+step.Requests
	}
	if len(lower) > 0 {
		cautions = append(cautions, fmt.Sprintf("A lower load missed too: at %s, %s.", lower[0].Label(), s.Miss(lower[0])))
	}
	if best != nil && best.fellBehind() {
		cautions = append(cautions, fmt.Sprintf("At %s it answered only %s/s, so a longer step would miss.", best.Label(), Number(best.Throughput)))
	}
	if t.CapacityRange[0] != t.CapacityRange[1] {
		cautions = append(cautions, fmt.Sprintf("Repeats gave %s to %s.", Number(t.CapacityRange[0]), Number(t.CapacityRange[1])))
	}
	if float64(resent) > s.FailureRatio*float64(requests) {
		cautions = append(cautions, fmt.Sprintf("It closed a connection on %s of the requests, which were sent again.", Percent(float64(resent)/float64(requests))))
	}
	return cautions
}
