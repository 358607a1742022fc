package result

import (
	"encoding/csv"
	"io"
	"strconv"
	"strings"
)

// WriteCSV writes a row for each step of each target.
func (r *Result) WriteCSV(w io.Writer) error {
	rows := [][]string{strings.Fields(`name url rate concurrency met throughput requests failed unsent timed_out broken wrong
		p50_ms p90_ms p99_ms p999_ms max_ms mean_ms service_p50_ms service_p99_ms cpu_ms_per_request cpu_cores memory_bytes generator_limit
		bytes_per_second cpu_ms_per_mb`)}
	for _, t := range r.Targets {
		for _, s := range t.Whole() {
			row := []string{cell(t.Name), cell(t.URL), strconv.Itoa(s.Rate), ifAny(float64(s.Concurrency)), strconv.FormatBool(s.Met)}
			for _, v := range []float64{
				s.Throughput, float64(s.Requests), float64(s.Failed), float64(s.Unsent), float64(s.TimedOut), float64(s.Broken), float64(s.Wrong),
				s.P50Ms, s.P90Ms, s.P99Ms, s.P999Ms, s.MaxMs, s.MeanMs, s.ServiceP50Ms, s.ServiceP99Ms,
			} {
				row = append(row, strconv.FormatFloat(v, 'f', -1, 64))
			}
			rows = append(rows, append(row, ifAny(s.CPUMs), ifAny(s.CPUCores), ifAny(float64(s.MemoryBytes)), cell(s.Generator),
				strconv.FormatFloat(s.BytesPerSecond, 'f', -1, 64), ifAny(s.CPUMsPerMB)))
		}
	}
	return csv.NewWriter(w).WriteAll(rows)
}

// ifAny leaves empty what was not measured.
func ifAny(v float64) string {
	if v == 0 {
		return ""
	}
	return strconv.FormatFloat(v, 'f', -1, 64)
}

// cell keeps a spreadsheet from running text as a formula.
func cell(text string) string {
	if text != "" && strings.ContainsRune("=+-@\t\r", rune(text[0])) {
		return "'" + text
	}
	return text
}
