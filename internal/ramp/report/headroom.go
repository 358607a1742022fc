package report

import (
	"fmt"
	"math"
	"slices"

	"graft/internal/ramp/result"
)

// The histograms along the headroom plot's axes: their bins, and their greatest depth in pixels.
const (
	throughputBins, latencyBins = 48, 28
	histogramDepth              = 40
)

// headroom is Adrian Cockcroft's plot: response time against throughput for each short interval, with a histogram of the
// intervals along each axis.
func (p *page) headroom() *chart {
	c := &chart{Title: "Response time against throughput", Width: 1120, Height: 480}
	samples := make([][]point, len(p.Series))
	var xs, ys, peaks extent
	for i, s := range p.Series {
		var own extent
		for _, step := range s.Steps {
			own.add(step.Throughput)
			ys.add(step.P99Ms)
			for _, r := range step.Repeats {
				for _, slice := range r.Slices {
					if slice.Requests > 0 {
						samples[i] = append(samples[i], point{slice.Throughput, slice.P99Ms})
						xs.add(slice.Throughput)
						ys.add(slice.P99Ms)
					}
				}
			}
		}
		xs.add(own.low, own.high)
		peaks.add(own.high)
	}
	if ys.add(2 * p.Settings.P99Ms); liveRate(p.Result) > 0 {
		xs.add(p.Live.Rate)
		ys.add(p.Live.P99Ms)
	}
	x, caption := linear(xs.high*1.06, 10), "requests answered a second"
	if peaks.high > 15*peaks.low { // the smallest target would be squeezed against the edge
		x, caption = logarithmic(xs.low, xs.high), caption+" (logarithmic)"
	}
	c.frame(margins{histogramDepth + 12, histogramDepth + 14, 44, 64}, x, logarithmic(ys.low, ys.high), result.Number, result.Millis)
	c.label("caption middle", caption, (c.x.start+c.x.end)/2, c.Height-4)
	c.label("caption end", "p99", c.x.start-7, c.y.end-6)

	limit := c.y.at(p.Settings.P99Ms)
	c.draw("over", box(point{c.x.start, c.y.end}, point{c.x.end, limit}), "")
	c.line("limit", point{c.x.start, limit}, point{c.x.end, limit})
	c.label("limit", "too slow: over "+result.Millis(p.Settings.P99Ms), c.x.start+8, limit-7)
	c.ink(point{c.x.end, limit}, point{c.x.start, limit}, point{c.x.start, limit - 12}, point{c.x.start + 160, limit - 12})

	p.histograms(c, samples)
	for i, s := range p.Series {
		var dots []byte
		for _, sample := range samples[i] {
			dots = append(dots, circle(c.at(sample.x, sample.y), 2)...)
		}
		c.draw("dots "+s.Class, string(dots), "")
	}
	if liveRate(p.Result) > 0 {
		at := c.at(p.Live.Rate, p.Live.P99Ms)
		c.line("live", point{at.x, c.y.start}, point{at.x, c.y.end})
		c.draw("live-mark", diamond(at, 7), "live traffic: p99 about "+result.Millis(p.Live.P99Ms))
		c.ink(point{at.x, c.y.start}, point{at.x, c.y.end})
	}
	for _, s := range p.Series {
		p.curve(c, s)
	}
	if liveRate(p.Result) > 0 {
		c.name("live-text", "live traffic: "+result.Number(p.Live.Rate)+"/s", point{c.x.at(p.Live.Rate), c.y.end})
	}
	for _, s := range p.Series {
		if s.Best != nil {
			c.name("name "+s.Class, shorten(s.Label)+": "+s.Claim()+"/s", c.at(s.Best.Throughput, s.Best.P99Ms))
		}
	}
	return c
}

// curve joins a target's steps, and marks the one of its capacity.
func (p *page) curve(c *chart, s *series) {
	steps := s.Whole()
	var points []point
	for _, step := range steps {
		points = append(points, c.at(step.Throughput, step.P99Ms))
	}
	c.line("line "+s.Class, points...)
	c.ink(points...)
	for i, step := range steps {
		class, radius := "step ", 3.5
		tip := fmt.Sprintf("%s at %s: p99 %s, %s failed", s.Label, step.Label(), result.Millis(step.P99Ms), result.Percent(step.FailureRatio()))
		switch {
		case step == s.Best:
			radius = 7
			for range 10 {
				c.ink(point{points[i].x, points[i].y - 4}, point{points[i].x, points[i].y + 8})
			}
		case !step.Met:
			class = "step missed "
		}
		c.draw(class+s.Class, circle(points[i], radius), tip)
	}
}

// name puts a label at the corner of a point where it covers least of the lines and labels already there.
func (c *chart) name(class, text string, at point) {
	const letter, line, gap = 7.6, 16, 10 // pixels
	width := letter * float64(len([]rune(text)))
	best, least := at, math.Inf(1)
	for try := range 24 {
		corner := point{at.x - gap - width, at.y - gap - line*float64(try/4)}
		if try%2 == 1 {
			corner.x = at.x + gap
		}
		if try%4 > 1 {
			corner.y = 2*at.y - corner.y + gap
		}
		cost := 12 * float64(try/4)
		if corner.x < c.x.start+4 || corner.x+width > c.x.end || corner.y < c.y.end+line || corner.y > c.y.start-4 {
			cost += 1e6
		}
		for _, p := range c.inked {
			if p.x > corner.x-4 && p.x < corner.x+width+4 && p.y > corner.y-line && p.y < corner.y+4 {
				cost++
			}
		}
		if cost < least {
			best, least = corner, cost
		}
	}
	c.label(class, text, best.x, best.y)
	for range 10 { // to cover a label is far worse than to cross a line
		c.ink(point{best.x, best.y + 1}, point{best.x + width, best.y + 1}, point{best.x + width, best.y - 12}, point{best.x, best.y - 12})
	}
}

// ink notes where a line runs, every few pixels, for name to avoid.
func (c *chart) ink(points ...point) {
	for i := 1; i < len(points); i++ {
		a, b := points[i-1], points[i]
		n := math.Ceil(math.Hypot(b.x-a.x, b.y-a.y) / 4)
		for k := 0.0; k < n; k++ {
			c.inked = append(c.inked, point{a.x + (b.x-a.x)*k/n, a.y + (b.y-a.y)*k/n})
		}
	}
}

func shorten(name string) string {
	if runes := []rune(name); len(runes) > 32 {
		return string(runes[:12]) + "…" + string(runes[len(runes)-19:])
	}
	return name
}

// histograms draws, above the plot and to its right, how many of the samples fall at each throughput and each response time.
func (p *page) histograms(c *chart, samples [][]point) {
	p.histogram(c, samples, throughputBins, func(s point) float64 { return c.x.share(s.x) }, func(along, out float64) point {
		return point{c.x.start + along*(c.x.end-c.x.start), c.y.end - 5 - out}
	})
	p.histogram(c, samples, latencyBins, func(s point) float64 { return c.y.share(s.y) }, func(along, out float64) point {
		return point{c.x.end + 5 + out, c.y.start + along*(c.y.end-c.y.start)}
	})
}

// histogram stacks the targets' counts. share gives a sample's place along the axis, and place the pixel of such a share at a
// distance from the plot.
func (p *page) histogram(c *chart, samples [][]point, bins int, share func(point) float64, place func(along, out float64) point) {
	counts, totals := make([][]float64, len(samples)), make([]float64, bins)
	for i := range samples {
		counts[i] = make([]float64, bins)
		for _, s := range samples[i] {
			bin := min(int(share(s)*float64(bins)), bins-1)
			counts[i][bin]++
			totals[bin]++
		}
	}
	scale, stacked := histogramDepth/max(slices.Max(totals), 1), make([]float64, bins)
	for i, s := range p.Series {
		d := ""
		for bin, n := range counts[i] {
			if n > 0 {
				d += box(place((float64(bin)+0.06)/float64(bins), stacked[bin]*scale), place((float64(bin)+0.94)/float64(bins), (stacked[bin]+n)*scale))
				stacked[bin] += n
			}
		}
		c.draw("bars "+s.Class, d, "")
	}
}
