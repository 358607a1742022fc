//go:build linux

package main

import (
	"fmt"
	"slices"
	"strings"
)

const megabyte = 1e6

// A sample is what one turn measured. A work leaves the fields that it does not measure zero.
type sample struct {
	Requests    int64   `json:"requests"`
	Failed      int64   `json:"failed"`
	Seconds     float64 `json:"seconds,omitempty"`
	CPUSeconds  float64 `json:"cpu_seconds,omitempty"`
	P99Millis   float64 `json:"p99_ms,omitempty"`
	PeakRSS     int64   `json:"peak_rss_bytes"`
	IdleRSS     int64   `json:"idle_rss_bytes,omitempty"`
	Eligible    int64   `json:"eligible,omitempty"`
	Compared    int64   `json:"compared,omitempty"`
	Logged      int64   `json:"logged,omitempty"`
	Scrapes     int     `json:"scrapes,omitempty"`
	Refreshed   int64   `json:"refreshed,omitempty"`
	LoadSeconds float64 `json:"load_seconds,omitempty"`
}

func (s sample) cpuMicros() float64 { return 1e6 * s.CPUSeconds / float64(s.Requests) }

// A column is one figure of a sample, and the way to show all rounds of it in one cell.
type column struct {
	heading string
	value   func(sample) float64
	cell    func([]float64) string
}

var (
	cpuColumn    = column{"CPU µs a request", sample.cpuMicros, withRange("%.1f")}
	rateColumn   = column{"Requests/s", func(s sample) float64 { return float64(s.Requests) / s.Seconds }, show("%.0f", median)}
	p99Column    = column{"p99 ms", func(s sample) float64 { return s.P99Millis }, show("%.1f", median)}
	rssColumn    = column{"Idle RSS MB", func(s sample) float64 { return float64(s.IdleRSS) / megabyte }, withRange("%.1f")}
	peakColumn   = column{"Peak RSS MB", func(s sample) float64 { return float64(s.PeakRSS) / megabyte }, show("%.1f", slices.Max)}
	failedColumn = column{"Failed", func(s sample) float64 { return float64(s.Failed) }, show("%.0f", sum)}

	// Well under 100%, the load's core is the limit and the rate says little about the proxy.
	coreColumn = column{"Core busy", func(s sample) float64 { return 100 * s.CPUSeconds / s.Seconds }, show("%.0f%%", median)}

	comparedColumn = column{"Compared of eligible", comparedPercent, percentIfAny}
	loggedColumn   = column{"Logged", loggedPercent, percentIfAny}
)

func percentIfAny(values []float64) string {
	if sum(values) == 0 {
		return "-"
	}
	return withRange("%.1f%%")(values)
}

// loggedPercent stops at 100: graft also logs the few requests that wrk abandons when its time is up.
func loggedPercent(s sample) float64 {
	return 100 * float64(min(s.Logged, s.Requests)) / float64(s.Requests)
}

func comparedPercent(s sample) float64 {
	return 100 * float64(s.Compared) / float64(max(s.Eligible, 1))
}

// progress describes one turn on one line.
func progress(columns []column, s sample) string {
	var parts []string
	for _, c := range columns {
		parts = append(parts, c.heading+" "+c.cell([]float64{c.value(s)}))
	}
	return strings.Join(parts, ", ")
}

func show(format string, reduce func([]float64) float64) func([]float64) string {
	return func(values []float64) string { return fmt.Sprintf(format, reduce(values)) }
}

// withRange shows the median, then the least and greatest if there are several.
func withRange(format string) func([]float64) string { return showWithRange(format, median) }

func showWithRange(format string, reduce func([]float64) float64) func([]float64) string {
	return func(values []float64) string {
		if len(values) == 1 {
			return fmt.Sprintf(format, values[0])
		}
		return fmt.Sprintf(format+" ("+format+"-"+format+")", reduce(values), slices.Min(values), slices.Max(values))
	}
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func mean(values []float64) float64 { return sum(values) / float64(len(values)) }

func sum(values []float64) (total float64) {
	for _, v := range values {
		total += v
	}
	return total
}
