package report

import (
	"fmt"
	"math"
	"strings"
)

// chart is an SVG drawing. All that is drawn is a path or a label, so that the template alone writes markup.
type chart struct {
	Title, Note   string
	Width, Height float64
	Paths         []path
	Labels        []label

	x, y  axis
	inked []point
}

type path struct{ Class, D, Tip string }

type label struct {
	Class, Text string
	X, Y        float64
}

type point struct{ x, y float64 }

// axis maps the values from low to high onto the pixels from start to end.
type axis struct {
	low, high, start, end float64
	log                   bool
	ticks                 []float64
}

// linear makes an axis from zero, with about the given number of round ticks.
func linear(high float64, ticks int) axis {
	if high <= 0 || high > 1e15 {
		high = 1
	}
	unit := math.Pow(10, math.Floor(math.Log10(high/float64(ticks))))
	step := 10 * unit
	for _, factor := range []float64{5, 2, 1} {
		if high/(factor*unit) <= float64(ticks) {
			step = factor * unit
		}
	}
	a := axis{high: high}
	for i := 0.0; i*step <= high*1.0001 && len(a.ticks) <= ticks; i++ {
		a.ticks = append(a.ticks, i*step)
	}
	return a
}

// logarithmic makes an axis with ticks at the powers of ten, and between them if those are few.
func logarithmic(low, high float64) axis {
	high = min(max(high, 0.01), 1e15)
	low = max(min(low, high/4), 0.001)
	a := axis{low: low / 1.3, high: high * 1.3, log: true}
	factors := []float64{1}
	if high/low < 300 {
		factors = []float64{1, 2, 5}
	}
	for power := math.Floor(math.Log10(a.low)); power <= math.Log10(a.high); power++ {
		for _, factor := range factors {
			if v := factor * math.Pow(10, power); v >= a.low && v <= a.high {
				a.ticks = append(a.ticks, v)
			}
		}
	}
	return a
}

// share returns how far along the axis a value is, from 0 to 1.
func (a *axis) share(v float64) float64 {
	v = min(max(v, a.low), a.high)
	if a.log {
		return math.Log(v/a.low) / math.Log(a.high/a.low)
	}
	return (v - a.low) / (a.high - a.low)
}

func (a *axis) at(v float64) float64 { return a.start + a.share(v)*(a.end-a.start) }

// extent is the range of some values above zero.
type extent struct{ low, high float64 }

func (e *extent) add(values ...float64) {
	for _, v := range values {
		if v > 0 && (e.low == 0 || v < e.low) {
			e.low = v
		}
		e.high = max(e.high, v)
	}
}

// margins are the pixels around a chart's plot.
type margins struct{ top, right, bottom, left float64 }

// frame places the axes, and draws their grid and their labels.
func (c *chart) frame(m margins, x, y axis, xText, yText func(float64) string) {
	x.start, x.end, y.start, y.end = m.left, c.Width-m.right, c.Height-m.bottom, m.top
	c.x, c.y = x, y
	for _, v := range x.ticks {
		c.line("grid", point{x.at(v), y.start}, point{x.at(v), y.end})
		c.label("tick middle", xText(v), x.at(v), y.start+17)
	}
	for _, v := range y.ticks {
		c.line("grid", point{x.start, y.at(v)}, point{x.end, y.at(v)})
		c.label("tick end", yText(v), x.start-7, y.at(v)+4)
	}
	c.line("axis", point{x.start, y.end}, point{x.start, y.start}, point{x.end, y.start})
}

// at returns the pixel of a pair of values.
func (c *chart) at(x, y float64) point { return point{c.x.at(x), c.y.at(y)} }

func (c *chart) label(class, text string, x, y float64) {
	c.Labels = append(c.Labels, label{class, text, math.Round(x), math.Round(y)})
}

func (c *chart) draw(class, d, tip string) {
	if d != "" {
		c.Paths = append(c.Paths, path{class, d, tip})
	}
}

func (c *chart) line(class string, points ...point) { c.draw(class, through(points), "") }

func through(points []point) string {
	var b strings.Builder
	for i, p := range points {
		fmt.Fprintf(&b, "%c%.1f %.1f", "ML"[min(i, 1)], p.x, p.y)
	}
	return b.String()
}

func circle(p point, r float64) string {
	return fmt.Sprintf("M%.1f %.1fa%g %[3]g 0 1 0 %g 0a%[3]g %[3]g 0 1 0 %[5]g 0", p.x-r, p.y, r, 2*r, -2*r)
}

func box(a, b point) string { return through([]point{a, {b.x, a.y}, b, {a.x, b.y}}) + "z" }

func diamond(p point, r float64) string {
	return through([]point{{p.x - r, p.y}, {p.x, p.y - r}, {p.x + r, p.y}, {p.x, p.y + r}}) + "z"
}

// spread is a figure over the repeats, at one place on the x axis.
type spread struct{ x, low, middle, high float64 }

// band draws a line through the middles, over the area between the lows and the highs.
func (c *chart) band(class string, spreads []spread) {
	middles, outline := make([]point, len(spreads)), make([]point, 2*len(spreads))
	wide := false
	for i, s := range spreads {
		middles[i], outline[i], outline[len(outline)-1-i] = c.at(s.x, s.middle), c.at(s.x, s.high), c.at(s.x, s.low)
		wide = wide || s.low != s.high
	}
	if wide {
		c.line("band "+class, outline...)
	}
	c.line("line "+class, middles...)
}
