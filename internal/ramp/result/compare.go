package result

import (
	"errors"
	"fmt"
	"math"
	"slices"
)

// The verdicts on a figure.
const (
	Same    = "within noise"
	Better  = "better"
	Worse   = "WORSE"
	Unknown = "unclear"
)

// Change is one figure of one target in two runs.
type Change struct {
	Target, Figure string
	Old, New       string
	Verdict        string
}

// Regressed reports whether any figure is worse.
func Regressed(changes []Change) bool {
	return slices.ContainsFunc(changes, func(c Change) bool { return c.Verdict == Worse })
}

// figure is one that is compared load by load. Less is better.
type figure struct {
	name    string
	ofWhole func(*Figures) float64
	ofSlice func(*Slice) float64
	// floor is a difference too small to matter, in milliseconds. It is what scheduling alone makes on a busy machine.
	floor float64
}

var figures = []figure{
	{"p50", func(f *Figures) float64 { return f.P50Ms }, func(s *Slice) float64 { return s.P50Ms }, 0.5},
	{"p99", func(f *Figures) float64 { return f.P99Ms }, func(s *Slice) float64 { return s.P99Ms }, 2},
	{"CPU a request", func(f *Figures) float64 { return f.CPUMs }, func(s *Slice) float64 { return 1000 * s.CPUCores / max(s.Throughput, 1) }, 0.002},
}

// Compare holds each target of before against the same in after. A difference counts if the runs' ranges are further apart than
// tolerance, a ratio. It is an error if the runs cannot be compared, since a check must not pass for that reason.
func Compare(before, after *Result, tolerance float64) ([]Change, error) {
	a, b := &before.Settings, &after.Settings
	switch {
	case before.Interrupted || after.Interrupted:
		return nil, errors.New("a run that was interrupted cannot be compared")
	case a.P99Ms != b.P99Ms || a.FailureRatio != b.FailureRatio:
		return nil, fmt.Errorf("the runs have different limits: %s, then %s", a.Limits(), b.Limits())
	case (a.Mode == Concurrency) != (b.Mode == Concurrency):
		return nil, errors.New("a run with --concurrency can be compared only with another")
	}
	pairs, err := Pair(before, after)
	if err != nil {
		return nil, err
	}
	var changes []Change
	for i, old := range before.Targets {
		found := compareTarget(a, old, pairs[i], tolerance)
		if len(found) == 1 && found[0].Verdict == Unknown {
			return nil, fmt.Errorf("%s: the runs show neither its limit nor any load in common that it could take", old.Name)
		}
		for _, c := range found {
			c.Target = pairs[i].Name
			changes = append(changes, c)
		}
	}
	return changes, nil
}

// Pair returns the target of after for each of before: the one of the same name, or else URL. If none has either, as when
// ports are picked afresh, they are paired in order.
func Pair(before, after *Result) ([]*Target, error) {
	pairs := make([]*Target, len(before.Targets))
	for _, key := range []func(*Target) string{func(t *Target) string { return t.Name }, func(t *Target) string { return t.URL }} {
		for i, old := range before.Targets {
			if j := slices.IndexFunc(after.Targets, func(t *Target) bool { return key(t) == key(old) && !slices.Contains(pairs, t) }); j >= 0 && pairs[i] == nil {
				pairs[i] = after.Targets[j]
			}
		}
	}
	if len(pairs) == len(after.Targets) && !slices.ContainsFunc(pairs, func(t *Target) bool { return t != nil }) {
		return after.Targets, nil
	}
	if i := slices.Index(pairs, nil); i >= 0 {
		return nil, fmt.Errorf("the new run has no target %s; give the same --name in both", before.Targets[i].Name)
	}
	return pairs, nil
}

func compareTarget(s *Settings, before, after *Target, tolerance float64) []Change {
	changes := []Change{{Figure: "capacity", Old: before.Claim() + "/s", New: after.Claim() + "/s", Verdict: Same}}
	switch {
	case fellShort(s, after, before, tolerance):
		changes[0].Verdict = Worse
	case fellShort(s, before, after, tolerance):
		changes[0].Verdict = Better
	case before.AtLeast || after.AtLeast || before.Capacity == 0 || after.Capacity == 0,
		apart(before, after, tolerance) || apart(after, before, tolerance): // but the steps are too coarse to tell
		changes[0].Verdict = Unknown
	}
	// Past the old limit, figures swing too widely to mean anything.
	var common [][2]*Step
	for _, old := range before.Whole() {
		if now := after.At(old.Load()); now != nil && old.Met && old.Generator == "" && now.Generator == "" {
			common = append(common, [2]*Step{old, now})
		}
	}
	if len(common) == 0 {
		return changes
	}
	// Past the new limit they only repeat what the capacity says.
	within := slices.DeleteFunc(slices.Clone(common), func(pair [2]*Step) bool { return pair[1].P99Ms > s.P99Ms })
	if len(within) == 0 || changes[0].Verdict != Worse {
		within = common
	}
	for _, f := range figures {
		if c, ok := f.compare(within, tolerance); ok {
			changes = append(changes, c)
		}
	}
	return append(changes, compareFailures(s, common))
}

func apart(low, high *Target, tolerance float64) bool {
	return float64(low.CapacityRange[1]) < float64(high.CapacityRange[0])*(1-tolerance)
}

// fellShort reports whether low clearly missed the limits, in every repeat, at a load that high took in every repeat.
func fellShort(s *Settings, low, high *Target, tolerance float64) bool {
	best, beyond := low.Bracket()
	top, _ := high.Bracket()
	if top == nil || !apart(low, high, tolerance) {
		return false
	}
	if top.Concurrency > 0 && best != nil {
		// A closed loop finds its rate by itself, so no step has to miss.
		same := low.At(top.Concurrency)
		return same != nil && same.Generator == "" && best.Generator == ""
	}
	if beyond == nil || beyond.Generator != "" || beyond.Load() > top.Load() {
		return false
	}
	return slices.ContainsFunc(low.Whole(), func(step *Step) bool {
		return step.Load() >= beyond.Load() && step.Load() <= top.Load() && step.Generator == "" &&
			(step.P99Ms > s.P99Ms*(1+tolerance) || clearlyFails(s, &step.Figures))
	})
}

// clearlyFails reports whether there are more failures than the limit allows, by three standard deviations of chance.
func clearlyFails(s *Settings, f *Figures) bool {
	allowed := s.FailureRatio * float64(f.Requests)
	return float64(f.Failed) > allowed+3*math.Sqrt(allowed)+1 || f.Failed == f.Requests
}

// compare gives a verdict only if it holds at most of the loads, so that many loads do not make a chance one likely.
func (f figure) compare(common [][2]*Step, tolerance float64) (Change, bool) {
	verdicts := map[string][][2]*Step{}
	for _, pair := range common {
		if f.ofWhole(&pair[0].Figures) == 0 || f.ofWhole(&pair[1].Figures) == 0 {
			return Change{}, false
		}
		oldLow, oldHigh := f.noise(pair[0])
		newLow, newHigh := f.noise(pair[1])
		switch {
		case newLow > oldHigh*(1+tolerance)+f.floor:
			verdicts[Worse] = append(verdicts[Worse], pair)
		case oldLow > newHigh*(1+tolerance)+f.floor:
			verdicts[Better] = append(verdicts[Better], pair)
		default:
			verdicts[Same] = append(verdicts[Same], pair)
		}
	}
	verdict, shown := Unknown, common
	for v, pairs := range verdicts {
		if 2*len(pairs) > len(common) {
			verdict, shown = v, pairs
		}
	}
	pair := shown[len(shown)/2]
	return Change{
		Figure: f.name + " at " + pair[0].Label(), Verdict: verdict,
		Old: Millis(f.ofWhole(&pair[0].Figures)), New: Millis(f.ofWhole(&pair[1].Figures)),
	}, true
}

// noise returns the range of a figure over the step's repeats. Fewer than three say little, so then the middle half of their
// slices is taken in too.
func (f figure) noise(s *Step) (low, high float64) {
	var values, parts []float64
	for _, r := range s.Repeats {
		values = append(values, f.ofWhole(&r.Figures))
		for i := range r.Slices {
			if r.Slices[i].Requests > 0 {
				parts = append(parts, f.ofSlice(&r.Slices[i]))
			}
		}
	}
	if slices.Sort(parts); len(values) < 3 && len(parts) > 0 {
		values = append(values, parts[len(parts)/4], parts[len(parts)-1-len(parts)/4])
	}
	return slices.Min(values), slices.Max(values)
}

// compareFailures pools the loads at which the old run met the limits.
func compareFailures(s *Settings, common [][2]*Step) Change {
	var sums [2]Figures
	for _, pair := range common {
		for i, step := range pair {
			sums[i].Requests += step.Requests
			sums[i].Failed += step.Failed
		}
	}
	c := Change{Figure: "failed", Old: Percent(sums[0].FailureRatio()), New: Percent(sums[1].FailureRatio()), Verdict: Same}
	// Failures at a load that some repeat of the new run could take are the noise of its capacity.
	steady := slices.ContainsFunc(common, func(pair [2]*Step) bool {
		return !slices.ContainsFunc(pair[1].Repeats, func(r *Repeat) bool { return r.FailureRatio() <= s.FailureRatio })
	})
	if steady && clearlyFails(s, &sums[1]) {
		c.Verdict = Worse
	}
	return c
}
