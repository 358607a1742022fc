//go:build linux

package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"
)

// A report is one run of the benchmark. It keeps every sample, so that its
// figures can be worked out again.
type report struct {
	Started  time.Time `json:"started"`
	Hardware string    `json:"hardware"`
	Versions []string  `json:"versions"`
	Profiled bool      `json:"profiled"`
	Results  []result  `json:"results"`
}

// A result is one work's part of a report.
type result struct {
	Work        string    `json:"work"`
	Seconds     int       `json:"seconds,omitempty"`
	Interleaved bool      `json:"interleaved"`
	Rounds      []round   `json:"rounds"`
	Verdicts    []verdict `json:"verdicts"`
}

func newReport(ctx context.Context, opts options) *report {
	// A description that cannot be read is left blank: it changes no figure.
	cpuinfo, _ := os.ReadFile("/proc/cpuinfo")
	meminfo, _ := os.ReadFile("/proc/meminfo")
	kernel, _ := os.ReadFile("/proc/sys/kernel/osrelease")
	version := func(pattern string, args ...string) string {
		out, _ := exec.CommandContext(ctx, args[0], args[1:]...).CombinedOutput() // wrk -v exits 1.
		return cmp.Or(regexp.MustCompile(pattern).FindString(string(out)), "unknown")
	}
	const number = `\d+\.\d+\.\d+`
	return &report{
		Started: time.Now(),
		Hardware: fmt.Sprintf("%s, %d CPUs, %.0f GiB, Linux %s",
			cmp.Or(procField(string(cpuinfo), "model name"), runtime.GOARCH), runtime.NumCPU(),
			float64(procBytes(string(meminfo), "MemTotal"))/(1<<30), strings.TrimSpace(string(kernel))),
		Versions: []string{
			"graft " + version(`^[0-9a-f]{7,}(-dirty)?`, "git", "describe", "--always", "--dirty", "--exclude=*"),
			"Go " + strings.TrimPrefix(runtime.Version(), "go"),
			"nginx " + version(number, "nginx", "-v"),
			"HAProxy " + version(number, "haproxy", "-v"),
			"wrk " + version(number, "wrk", "-v"),
			"h2load " + version(number, "h2load", "--version"),
			"nats-server " + version(number, "nats-server", "-v"),
		},
		Profiled: opts.perf,
	}
}

func (r *report) path(dir string) string {
	return filepath.Join(dir, r.Started.Format("2006-01-02-150405")+".json")
}

func (r *report) save(dir string) error {
	data, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(r.path(dir), append(data, '\n'), 0o644)
}

func (r *report) printHeading(out io.Writer) {
	fmt.Fprintf(out, "%s.\n%s.\n", r.Hardware, strings.Join(r.Versions, ", "))
	fmt.Fprintln(out, "The proxy has one core; the load and the origin share another.")
	fmt.Fprintln(out, "Figures are medians (least-greatest), but peaks are the greatest and failures the total.")
	if r.Profiled {
		fmt.Fprintln(out, "graft ran under perf, which adds to its CPU.")
	}
	fmt.Fprintln(out)
}

func newResult(w work, rounds []round) result {
	res := result{Work: w.name, Seconds: w.seconds, Interleaved: w.alone == nil, Rounds: rounds}
	for _, t := range w.targets {
		if v, ok := t.judge(rounds); ok {
			res.Verdicts = append(res.Verdicts, v)
		}
	}
	return res
}

func (r result) missed() bool {
	return slices.ContainsFunc(r.Verdicts, func(v verdict) bool { return !v.Met })
}

// method says how the result was measured.
func (r result) method() string {
	text := fmt.Sprintf("Rounds: %d", len(r.Rounds))
	if r.Seconds > 0 {
		text += fmt.Sprintf(", of %d s a contender", r.Seconds)
	}
	if r.Interleaved {
		text += fmt.Sprintf(", interleaved in slices of %d ms", slice.Milliseconds())
	}
	scrapes := 0
	for _, samples := range r.Rounds {
		for _, s := range samples {
			scrapes += s.Scrapes
		}
	}
	return fmt.Sprintf("%s. Scrapes of graft's metrics: %d.", text, scrapes)
}

// print writes the result as Markdown.
func (r result) print(out io.Writer, w work) {
	fmt.Fprintf(out, "\n### %s\n\n", w.title)
	fmt.Fprintf(out, "%s\n\n", r.method())

	headings := []string{"Proxy"}
	for _, col := range w.columns {
		headings = append(headings, col.heading)
	}
	rows := [][]string{headings}
	for _, c := range w.contenders {
		row := []string{c.name}
		for _, col := range w.columns {
			var values []float64
			for _, samples := range r.Rounds {
				values = append(values, col.value(samples[c.name]))
			}
			row = append(row, col.cell(values))
		}
		rows = append(rows, row)
	}
	printTable(out, rows)

	if len(r.Verdicts) == 0 {
		return
	}
	rows = [][]string{{"Target", "At most", "Measured", "Result"}}
	for _, v := range r.Verdicts {
		limit, outcome := fmt.Sprint(v.Limit), "MISSED"
		if v.Aside {
			limit, outcome = "-", "-"
		} else if v.Met {
			outcome = "met"
		}
		rows = append(rows, []string{v.Target, limit, v.cell, outcome})
	}
	printTable(out, rows)
}

// printTable writes a Markdown table whose columns also line up in a terminal.
// The first row is the headings.
func printTable(out io.Writer, rows [][]string) {
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], len([]rune(cell)))
		}
	}
	for n, row := range rows {
		fmt.Fprintf(out, "| %-*s |", widths[0], row[0])
		for i, cell := range row[1:] {
			fmt.Fprintf(out, " %*s |", widths[i+1], cell)
		}
		if n == 0 {
			fmt.Fprintf(out, "\n|%s|", strings.Repeat("-", widths[0]+2))
			for _, width := range widths[1:] {
				fmt.Fprintf(out, "%s:|", strings.Repeat("-", width+1))
			}
		}
		fmt.Fprintln(out)
	}
	fmt.Fprintln(out)
}
