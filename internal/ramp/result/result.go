// Package result is result.json: what a ramp measured, and all that is worked out from it but the page.
package result

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Version is that of the format.
const Version = 1

// File is the name of the result in its folder.
const File = "result.json"

// maxFile bounds a result that is read.
const maxFile = 256 << 20

// Result is one run of `graft ramp`. Rates are requests a second.
type Result struct {
	Version int       `json:"version"`
	Began   time.Time `json:"began"`
	// Interrupted means that not every step was run.
	Interrupted bool      `json:"interrupted"`
	Settings    Settings  `json:"settings"`
	Live        *Live     `json:"live,omitempty"`
	Targets     []*Target `json:"targets"`
}

// The modes.
const (
	Rates       = "rates"
	Search      = "search"
	Concurrency = "concurrency"
)

// Settings are what the figures depend on. They hold no header and no body, which may be secret.
type Settings struct {
	Mode           string  `json:"mode"`
	P99Ms          float64 `json:"p99_ms"`
	FailureRatio   float64 `json:"failure_ratio"`
	StepSeconds    float64 `json:"step_seconds"`
	WarmupSeconds  float64 `json:"warmup_seconds"`
	TimeoutSeconds float64 `json:"timeout_seconds"`
	Repeats        int     `json:"repeats"`
	Connections    int     `json:"connections"`
	Protocol       string  `json:"protocol"`
	Requests       string  `json:"requests"`
}

// Live is a gateway's own traffic. P99Ms is estimated from the buckets of its histogram.
type Live struct {
	At        time.Time `json:"at"`
	Seconds   float64   `json:"seconds"`
	Migration string    `json:"migration,omitempty"`
	Rate      float64   `json:"rate"`
	P99Ms     float64   `json:"p99_ms"`
}

// Target is one URL.
type Target struct {
	Name string `json:"name"`
	URL  string `json:"url"`
	// Capacity is the highest rate that was run and met the limits, or 0.
	Capacity int `json:"capacity"`
	// AtLeast means that the target's own limit was not reached.
	AtLeast bool `json:"at_least"`
	// CapacityRange is the lowest and the highest capacity of a repeat taken alone.
	CapacityRange [2]int `json:"capacity_range"`
	// CPUMs is for a request, at capacity.
	CPUMs float64 `json:"cpu_ms_per_request,omitempty"`
	// Steps are in order of load.
	Steps []*Step `json:"steps"`
}

// Step is one load, with its repeats pooled.
type Step struct {
	// Rate is what was asked for. In a closed loop it is what was answered.
	Rate        int `json:"rate"`
	Concurrency int `json:"concurrency,omitempty"`
	Figures
	// Partial means that the run was interrupted in the step's first repeat. It then counts for nothing.
	Partial bool `json:"partial,omitempty"`
	// Generator says why the generator, and not the target, was the limit; "" if it was not.
	Generator string           `json:"generator_limit,omitempty"`
	Causes    map[string]int64 `json:"failures,omitempty"`
	Repeats   []*Repeat        `json:"repeats"`
}

// Repeat is one unbroken stretch of a step.
type Repeat struct {
	// BeganSeconds counts from the start of the run.
	BeganSeconds float64 `json:"began_seconds"`
	Figures
	Slices []Slice `json:"slices"`
}

// Figures describe a set of requests. Latencies count from the scheduled send, and service times from the real one.
type Figures struct {
	P50Ms  float64 `json:"p50_ms"`
	P90Ms  float64 `json:"p90_ms"`
	P99Ms  float64 `json:"p99_ms"`
	P999Ms float64 `json:"p999_ms"`
	MaxMs  float64 `json:"max_ms"`
	MeanMs float64 `json:"mean_ms"`

	ServiceP50Ms  float64 `json:"service_p50_ms"`
	ServiceP99Ms  float64 `json:"service_p99_ms"`
	ServiceMeanMs float64 `json:"service_mean_ms"`

	Requests int64 `json:"requests"`
	// Failed is the sum of the next four.
	Failed   int64 `json:"failed"`
	Unsent   int64 `json:"unsent"`
	TimedOut int64 `json:"timed_out"`
	Broken   int64 `json:"broken"`
	Wrong    int64 `json:"wrong"`
	Resent   int64 `json:"resent"`
	// Throughput is of right replies.
	Throughput float64 `json:"throughput"`
	// BytesPerSecond is of their bodies.
	BytesPerSecond float64 `json:"bytes_per_second"`
	Met            bool    `json:"met"`

	// Of the watched process tree, if there is one.
	CPUMs       float64 `json:"cpu_ms_per_request,omitempty"`
	CPUMsPerMB  float64 `json:"cpu_ms_per_mb,omitempty"`
	CPUCores    float64 `json:"cpu_cores,omitempty"`
	MemoryBytes int64   `json:"memory_bytes,omitempty"`
	Processes   int     `json:"processes,omitempty"`

	// Of the generator.
	LagP99Ms       float64 `json:"generator_lag_p99_ms"`
	GeneratorCores float64 `json:"generator_cpu_cores"`
}

// Slice is one of the equal parts of a repeat. Throughput and CPUCores are of that time, and the rest of the requests due in it.
type Slice struct {
	Requests   int64   `json:"requests"`
	Failed     int64   `json:"failed"`
	Throughput float64 `json:"throughput"`
	P50Ms      float64 `json:"p50_ms"`
	P99Ms      float64 `json:"p99_ms"`
	P999Ms     float64 `json:"p999_ms"`
	CPUCores   float64 `json:"cpu_cores,omitempty"`
}

// FailureRatio returns the share of the requests that failed.
func (f *Figures) FailureRatio() float64 { return float64(f.Failed) / float64(max(f.Requests, 1)) }

// Meets reports whether f is within the limits.
func (s *Settings) Meets(f *Figures) bool {
	return f.Requests > f.Failed && f.P99Ms <= s.P99Ms && f.FailureRatio() <= s.FailureRatio
}

// Load is what was set for the step: its concurrency if it has one, or else its rate.
func (s *Step) Load() int { return cmp.Or(s.Concurrency, s.Rate) }

// Whole returns the steps that count.
func (t *Target) Whole() []*Step {
	return slices.DeleteFunc(slices.Clone(t.Steps), func(s *Step) bool { return s.Partial })
}

// At returns the whole step with the given load, or nil.
func (t *Target) At(load int) *Step {
	for _, s := range t.Steps {
		if s.Load() == load && !s.Partial {
			return s
		}
	}
	return nil
}

// Bracket returns the step of the capacity, and the first beyond it that missed the limits. Either may be nil.
func (t *Target) Bracket() (best, beyond *Step) {
	for _, s := range t.Whole() {
		switch {
		case s.Met && (best == nil || s.Rate > best.Rate):
			best, beyond = s, nil
		case !s.Met && beyond == nil:
			beyond = s
		}
	}
	return best, beyond
}

// Ceiling is a rate that the target is known not to take, or infinity.
func (t *Target) Ceiling() float64 {
	switch _, beyond := t.Bracket(); {
	case beyond == nil || beyond.Generator != "" || t.AtLeast:
		return math.Inf(1)
	case beyond.Concurrency > 0:
		return float64(t.Capacity + 1)
	case beyond.Failed == 0 && beyond.fellBehind():
		return beyond.Throughput
	default:
		return float64(beyond.Rate)
	}
}

// fellBehind reports whether a queue grew all through the step.
func (s *Step) fellBehind() bool {
	parts := s.Repeats[0].Slices
	return s.Concurrency == 0 && s.Throughput < 0.97*float64(s.Rate) && len(parts) > 1 &&
		slices.IsSortedFunc(parts, func(a, b Slice) int { return cmp.Compare(a.P50Ms, b.P50Ms) }) && parts[len(parts)-1].P50Ms > 2*parts[0].P50Ms
}

// Conclude orders the steps, and works out the target's own figures from them.
func (t *Target) Conclude() {
	slices.SortStableFunc(t.Steps, func(a, b *Step) int { return a.Load() - b.Load() })
	best, beyond := t.Bracket()
	t.Capacity, t.AtLeast, t.CPUMs = 0, false, 0
	if best != nil {
		t.Capacity, t.CPUMs = best.Rate, best.CPUMs
		t.AtLeast = beyond == nil || beyond.Generator != "" || best.Generator != ""
	}
	capacities := []int{t.Capacity}
	for _, s := range t.Whole() {
		for i, r := range s.Repeats {
			if len(capacities) < i+2 {
				capacities = append(capacities, 0)
			}
			if rate := s.Rate; r.Met {
				if s.Concurrency > 0 {
					rate = int(r.Throughput + 0.5)
				}
				capacities[i+1] = max(capacities[i+1], rate)
			}
		}
	}
	t.CapacityRange = [2]int{slices.Min(capacities), slices.Max(capacities)}
}

// Path returns the file of a result that is named by its file or its folder.
func Path(path string) string {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return filepath.Join(path, File)
	}
	return path
}

// Read loads a result from its file or its folder.
func Read(path string) (*Result, error) {
	f, err := os.Open(Path(path))
	if err != nil {
		return nil, err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, maxFile+1))
	if err != nil {
		return nil, err
	}
	r, err := Parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.Name(), err)
	}
	return r, nil
}

// Parse decodes a result, and checks all that its readers rely on.
func Parse(text []byte) (*Result, error) {
	if len(text) > maxFile {
		return nil, errors.New("larger than 256 MB")
	}
	r := new(Result)
	err := json.Unmarshal([]byte(strings.TrimPrefix(string(text), "\ufeff")), r)
	switch {
	case r.Version > Version:
		return nil, fmt.Errorf("its format is version %d, and this graft reads version %d", r.Version, Version)
	case err != nil:
		return nil, fmt.Errorf("not a result of `graft ramp`: %w", err)
	case r.Version != Version || len(r.Targets) == 0 || r.Settings.P99Ms <= 0 || r.Settings.StepSeconds <= 0:
		return nil, errors.New("not a result of `graft ramp`: it lacks a version, settings or targets")
	}
	for _, t := range r.Targets {
		if t == nil || slices.ContainsFunc(t.Steps, func(s *Step) bool { return s == nil || len(s.Repeats) == 0 || slices.Contains(s.Repeats, nil) }) {
			return nil, errors.New("a target, a step or its repeats are missing")
		}
	}
	return r, nil
}

// Encode writes the result as JSON.
func (r *Result) Encode(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", " ")
	return encoder.Encode(r)
}
