package report

import (
	"cmp"
	"slices"

	"graft/internal/ramp/result"
)

const smallWidth, smallHeight = 360, 210

var smallMargins = margins{8, 14, 24, 56}

func spreadOf(x float64, values []float64) spread {
	slices.Sort(values)
	return spread{x, values[0], (values[(len(values)-1)/2] + values[len(values)/2]) / 2, values[len(values)-1]}
}

// overTime has a chart for each figure. Targets took turns, so each is drawn on a clock that runs only during its own steps.
func (p *page) overTime() []*chart {
	charts := []*chart{
		p.timeline("Requests answered a second", result.Number, 0, func(s *result.Slice) float64 { return s.Throughput }),
		p.timeline("Failed", result.Percent, 0, func(s *result.Slice) float64 { return float64(s.Failed) / float64(s.Requests) }),
		p.timeline("CPU, in cores", result.Number, 0, func(s *result.Slice) float64 { return s.CPUCores }),
		p.timeline("Median response time", result.Millis, p.Settings.P99Ms, func(s *result.Slice) float64 { return s.P50Ms }),
		p.timeline("p99", result.Millis, p.Settings.P99Ms, func(s *result.Slice) float64 { return s.P99Ms }),
		p.timeline("p99.9", result.Millis, p.Settings.P99Ms, func(s *result.Slice) float64 { return s.P999Ms }),
	}
	if cpu := charts[2]; !p.HasCPU {
		cpu.Paths, cpu.Labels = nil, nil
		cpu.label("caption middle", "Not measured: give --pid.", cpu.Width/2, cpu.Height/2)
	}
	return charts
}

// timeline draws one figure. With a limit it is a response time, on a logarithmic axis.
func (p *page) timeline(title string, text func(float64) string, limit float64, figure func(*result.Slice) float64) *chart {
	lines := make([][]spread, len(p.Series))
	var xs, ys extent
	for i, s := range p.Series {
		lines[i] = s.timeline(figure)
		xs.add(float64(len(s.Steps)) * s.stepSeconds)
		for _, at := range lines[i] {
			ys.add(at.low, at.high)
		}
	}
	c := &chart{Title: title, Width: smallWidth, Height: smallHeight}
	y := linear(cmp.Or(ys.high*1.05, 0.01), 5)
	if limit > 0 {
		ys.add(limit)
		y = logarithmic(ys.low, ys.high)
	}
	c.frame(smallMargins, linear(xs.high, 6), y, func(v float64) string { return result.Number(v) + " s" }, text)
	if limit > 0 {
		c.line("limit", c.at(0, limit), c.at(xs.high, limit))
	}
	for i, s := range p.Series {
		c.band(s.Class, lines[i])
	}
	return c
}

// timeline returns a figure slice by slice, with the steps in the order in which they were run.
func (s *series) timeline(figure func(*result.Slice) float64) (line []spread) {
	steps := slices.SortedStableFunc(slices.Values(s.Steps), func(a, b *result.Step) int {
		return cmp.Compare(a.Repeats[0].BeganSeconds, b.Repeats[0].BeganSeconds)
	})
	parts := 0 // of a whole step
	for n, step := range steps {
		parts = max(parts, len(step.Repeats[0].Slices))
		for i := range parts {
			var values []float64
			for _, r := range step.Repeats {
				if i < len(r.Slices) && r.Slices[i].Requests > 0 {
					values = append(values, figure(&r.Slices[i]))
				}
			}
			if len(values) > 0 {
				line = append(line, spreadOf((float64(n)+(float64(i)+0.5)/float64(parts))*s.stepSeconds, values))
			}
		}
	}
	return line
}

// percentiles compares the targets' tails at the highest load that all of them could take, or else each at its capacity.
func (p *page) percentiles() *chart {
	c := &chart{Title: "Percentiles", Note: "Each target at its capacity.", Width: 1120, Height: 230}
	common := 0
	for _, step := range p.Series[0].Whole() {
		if !slices.ContainsFunc(p.Series, func(s *series) bool { return s.At(step.Load()) == nil || !s.At(step.Load()).Met }) {
			common, c.Note = step.Load(), "At "+step.Label()+", the highest load within the limits for every target."
		}
	}
	if len(p.Series) == 1 && common > 0 {
		c.Note = "At " + p.Series[0].At(common).Label() + "."
	}
	names := []string{"median", "p90", "p99", "p99.9", "slowest"}
	lines := make([][]spread, len(p.Series))
	var ys extent
	for i, s := range p.Series {
		step := cmp.Or(s.At(common), s.Best)
		if step == nil && len(s.Steps) > 0 {
			step, c.Note = s.Steps[0], "Each target at its capacity, or at the lowest load if it has none."
		}
		for n := 0; n < len(names) && step != nil; n++ {
			var values []float64
			for _, r := range step.Repeats {
				values = append(values, []float64{r.P50Ms, r.P90Ms, r.P99Ms, r.P999Ms, r.MaxMs}[n])
			}
			ys.add(values...)
			lines[i] = append(lines[i], spreadOf(float64(n), values))
		}
	}
	x := axis{low: -0.15, high: 4.15, ticks: []float64{0, 1, 2, 3, 4}}
	c.frame(margins{8, 54, 24, 64}, x, logarithmic(ys.low, ys.high), func(v float64) string { return names[int(v)] }, result.Millis)
	for i, s := range p.Series {
		c.band(s.Class, lines[i])
		for n, at := range lines[i] {
			c.draw("step "+s.Class, circle(c.at(at.x, at.middle), 3.5), s.Label+", "+names[n]+": "+result.Millis(at.middle))
		}
	}
	return c
}
