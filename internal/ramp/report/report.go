// Package report draws a result as one HTML file, with no script and nothing to fetch.
package report

import (
	"bytes"
	_ "embed" // for the page
	"encoding/base64"
	"errors"
	"fmt"
	"html/template"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"graft/internal/ramp/result"
)

// The files of a report, beside result.File.
const (
	PageFile       = "report.html"
	CSVFile        = "steps.csv"
	ComparisonFile = "comparison.html"
)

// Colours is how many targets can be told apart.
const Colours = 8

var (
	//go:embed page.html
	pageText string
	//go:embed page.css
	pageStyle string

	pageTemplate = template.Must(template.New("page").Funcs(template.FuncMap{
		"number": result.Number[float64], "count": result.Number[int64], "whole": result.Number[int], "millis": result.Millis,
		"percent": result.Percent, "style": func() template.CSS { return template.CSS(pageStyle) },
		"size":      size,
		"megabytes": func(bytes int64) string { return result.Number(float64(bytes)/1e6) + " MB" },
	}).Parse(pageText))
)

// page is what the template is given.
type page struct {
	*result.Result
	Headline string
	Changes  []result.Change
	Series   []*series
	HasCPU   bool
	// LiveShare is where live traffic falls on the capacities' bars, in percent.
	LiveShare float64
	CSV       template.URL

	Headroom, Percentiles *chart
	OverTime              []*chart
}

// series is a target as it is shown.
type series struct {
	*result.Target
	Label string
	// Class gives its colour, and dashes if it is of the old run in a comparison.
	Class    string
	Share    float64 // the length of its bar, in percent
	Headroom string
	Short    bool // of live traffic
	Best     *result.Step
	Ending   string
	Cautions []string

	stepSeconds float64
}

func newSeries(r *result.Result, t *result.Target, index int) *series {
	s := &series{
		Target: t, Label: t.Name, Class: fmt.Sprint("c", index%Colours), stepSeconds: r.Settings.StepSeconds,
		Ending: r.Settings.Ending(t), Cautions: r.Settings.Cautions(t),
	}
	s.Best, _ = t.Bracket()
	return s
}

// Save writes a result into dir, with its page and its CSV.
func Save(dir string, r *result.Result) error {
	return errors.Join(replace(dir, result.File, r.Encode), replace(dir, CSVFile, r.WriteCSV), replace(dir, PageFile, func(w io.Writer) error { return Write(w, r) }))
}

// SaveResult writes only result.json, and removes the page and the CSV of the result that it replaces.
func SaveResult(dir string, r *result.Result) error {
	if err := replace(dir, result.File, r.Encode); err != nil {
		return err
	}
	_, _ = os.Remove(filepath.Join(dir, PageFile)), os.Remove(filepath.Join(dir, CSVFile)) // most often there are none
	return nil
}

// Write writes the page of a result.
func Write(w io.Writer, r *result.Result) error {
	p := &page{Result: r}
	for i, t := range r.Targets {
		p.Series = append(p.Series, newSeries(r, t, i))
	}
	p.Headline = Headline(r)
	return p.write(w)
}

// SaveComparison writes into dir a page with two runs overlaid, under the changes that Compare found.
func SaveComparison(dir string, before, after *result.Result, changes []result.Change) error {
	pairs, err := result.Pair(before, after)
	if err != nil {
		return err
	}
	both := *after
	both.Targets = nil
	p := &page{Result: &both, Changes: changes, Headline: Verdict(changes)}
	for i, t := range before.Targets {
		old, now := newSeries(before, t, i), newSeries(after, pairs[i], i)
		old.Label, old.Class, now.Label = now.Name+", old", old.Class+" old", now.Name+", new"
		for _, s := range []*series{old, now} {
			named := *s.Target
			named.Name = s.Label
			p.Series, both.Targets = append(p.Series, s), append(both.Targets, &named)
		}
	}
	return replace(dir, ComparisonFile, p.write)
}

func (p *page) write(w io.Writer) error {
	var csv bytes.Buffer
	if err := p.WriteCSV(&csv); err != nil {
		return err
	}
	p.CSV = template.URL("data:text/csv;base64," + base64.StdEncoding.EncodeToString(csv.Bytes()))
	widest := max(liveRate(p.Result), 1)
	for _, s := range p.Series {
		widest = max(widest, float64(s.Capacity))
		p.HasCPU = p.HasCPU || slices.ContainsFunc(s.Steps, func(step *result.Step) bool { return step.Processes > 0 })
	}
	p.LiveShare = 100 * liveRate(p.Result) / widest
	for _, s := range p.Series {
		s.Share, s.Headroom, s.Short = 100*float64(s.Capacity)/widest, Headroom(p.Result, s.Target), float64(s.Capacity) < liveRate(p.Result)
	}
	p.Headroom, p.Percentiles, p.OverTime = p.headroom(), p.percentiles(), p.overTime()
	return pageTemplate.Execute(w, p)
}

func liveRate(r *result.Result) float64 {
	if r.Live == nil {
		return 0
	}
	return r.Live.Rate
}

// Headroom is a target's capacity as a multiple of live traffic, or "" if there is none.
func Headroom(r *result.Result, t *result.Target) string {
	if liveRate(r) == 0 {
		return ""
	}
	// Rounded down, so that a target just short of the traffic never reads 1.
	times := result.Number(float64(int(10*float64(t.Capacity)/r.Live.Rate))/10) + "×"
	if t.AtLeast {
		return "≥ " + times
	}
	return times
}

// Headline is the answer in one sentence.
func Headline(r *result.Result) string {
	if liveRate(r) > 0 {
		return liveHeadline(r)
	}
	best := slices.MaxFunc(r.Targets, func(a, b *result.Target) int { return a.Capacity - b.Capacity })
	switch {
	case best.Capacity == 0 && slices.ContainsFunc(r.Targets, func(t *result.Target) bool { return math.IsInf(t.Ceiling(), 1) }):
		return "This run does not show a capacity." // no step was finished, or the generator failed the first
	case best.Capacity == 0:
		return "No load was within the limits."
	case len(r.Targets) == 1:
		return fmt.Sprintf("%s can take %s requests a second.", best.Name, best.Claim())
	}
	var leaders []string
	open := false // another target's limit was not reached, so it may take more
	for _, t := range r.Targets {
		if t.Claim() == best.Claim() {
			leaders = append(leaders, t.Name)
		} else {
			open = open || t.AtLeast
		}
	}
	switch {
	case len(leaders) > 1:
		return fmt.Sprintf("%s can each take %s requests a second.", list(leaders), best.Claim())
	case open:
		return fmt.Sprintf("%s can take %s requests a second.", best.Name, best.Claim())
	}
	return fmt.Sprintf("%s can take the most: %s requests a second.", best.Name, best.Claim())
}

func liveHeadline(r *result.Result) string {
	var can, cannot, unknown, parts []string
	for _, t := range r.Targets {
		switch {
		case float64(t.Capacity) >= r.Live.Rate:
			can = append(can, t.Name)
		case t.Ceiling() <= r.Live.Rate:
			cannot = append(cannot, t.Name)
		default:
			unknown = append(unknown, t.Name)
		}
	}
	for i, names := range [][]string{can, cannot, unknown} {
		if len(names) > 0 {
			parts = append(parts, fmt.Sprintf([]string{"%s can take it", "%s cannot take it", "these steps do not show whether %s can take it"}[i], list(names)))
		}
	}
	return "Live traffic is " + result.Number(r.Live.Rate) + " requests a second: " + strings.Join(parts, "; ") + "."
}

// Verdict is the outcome of a comparison in one sentence.
func Verdict(changes []result.Change) string {
	var worse []string
	for _, c := range changes {
		if c.Verdict == result.Worse && !slices.Contains(worse, c.Target) {
			worse = append(worse, c.Target)
		}
	}
	if len(worse) == 0 {
		return "Nothing got worse beyond the noise."
	}
	return list(worse) + " got worse."
}

func list(names []string) string {
	last := len(names) - 1
	if last == 0 {
		return names[0]
	}
	return strings.Join(names[:last], ", ") + " and " + names[last]
}

// replace writes a file whole or not at all.
func replace(dir, name string, write func(io.Writer) error) error {
	var content bytes.Buffer
	if err := write(&content); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	draft := filepath.Join(dir, "."+name+".new")
	if err := os.WriteFile(draft, content.Bytes(), 0o644); err != nil {
		_ = os.Remove(draft)
		return err
	}
	return os.Rename(draft, filepath.Join(dir, name))
}

// size writes some bytes in the unit that suits them.
func size(bytes float64) string {
	if bytes < 1e6 {
		return result.Number(bytes/1e3) + " KB"
	}
	return result.Number(bytes/1e6) + " MB"
}
