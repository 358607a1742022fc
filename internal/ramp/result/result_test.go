package result

import (
	"bytes"
	"encoding/csv"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
)

// server is a model: latency grows as the load nears its capacity, and every figure has noise.
type server struct {
	ms, cpu, capacity, failing float64
	rates                      []int
}

var usual = server{ms: 5, cpu: 1, capacity: 750}

func (m server) run(random *rand.Rand, repeats int) *Result {
	r := &Result{Version: Version, Settings: Settings{Mode: Rates, P99Ms: 100, FailureRatio: 0.001, StepSeconds: 5, Repeats: repeats}}
	t := &Target{Name: "shop", URL: "http://shop/"}
	noisy := func(v float64) float64 { return v * (1 + 0.04*random.NormFloat64()) }
	if m.rates == nil {
		m.rates = []int{100, 200, 300, 400, 500, 600, 700, 800, 900}
	}
	for _, rate := range m.rates {
		step := &Step{Rate: rate}
		ms := m.ms * (1 + float64(rate)/m.capacity)
		if float64(rate) > m.capacity {
			ms = 1000
		}
		for range repeats {
			f := Figures{P50Ms: noisy(ms), P99Ms: noisy(3 * ms), CPUMs: noisy(m.cpu), Requests: int64(5 * rate), Throughput: float64(rate)}
			f.Failed = int64(m.failing * float64(f.Requests))
			f.Met = r.Settings.Meets(&f)
			repeat := &Repeat{Figures: f}
			for range 10 {
				repeat.Slices = append(repeat.Slices, Slice{
					Requests: 1, Throughput: f.Throughput, P50Ms: noisy(f.P50Ms), P99Ms: noisy(f.P99Ms), CPUCores: noisy(f.CPUMs * f.Throughput / 1000),
				})
			}
			step.Figures, step.Repeats = f, append(step.Repeats, repeat)
		}
		t.Steps = append(t.Steps, step)
	}
	t.Conclude()
	r.Targets = []*Target{t}
	return r
}

func TestOnlyAChangeBeyondTheNoiseIsARegression(t *testing.T) {
	for name, c := range map[string]struct {
		now   server
		worse string
	}{
		"the same":            {usual, ""},
		"5% slower":           {server{ms: 5.25, cpu: 1.05, capacity: 750}, ""},
		"faster":              {server{ms: 2, cpu: 0.5, capacity: 2000}, ""},
		"a shorter ramp":      {server{ms: 5, cpu: 1, capacity: 750, rates: []int{100, 200}}, ""},
		"coarser steps":       {server{ms: 5, cpu: 1, capacity: 750, rates: []int{100, 300, 500, 900}}, ""},
		"twice as slow":       {server{ms: 10, cpu: 1, capacity: 750}, "p50 p99"},
		"more CPU":            {server{ms: 5, cpu: 1.5, capacity: 750}, "CPU"},
		"less capacity":       {server{ms: 4.5, cpu: 1, capacity: 550}, "capacity"},
		"1% of requests fail": {server{ms: 5, cpu: 1, capacity: 750, failing: 0.01}, "capacity failed"},
	} {
		random := rand.New(rand.NewPCG(1, 2))
		for trial := range 100 {
			repeats := 1 + trial%3
			changes, err := Compare(usual.run(random, repeats), c.now.run(random, repeats), 0.1)
			var worse []string
			for _, change := range changes {
				if change.Verdict == Worse {
					worse = append(worse, strings.Fields(change.Figure)[0])
				}
			}
			if err != nil || strings.Join(worse, " ") != c.worse || Regressed(changes) != (c.worse != "") {
				t.Fatalf("%s, %d repeats: %v, %v", name, repeats, changes, err)
			}
		}
	}
}

func TestAGeneratorsLimitIsNoRegression(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	now := server{ms: 4.5, cpu: 1, capacity: 550}.run(random, 1)
	for _, step := range now.Targets[0].Steps[5:] {
		step.Generator = "it used all the CPU that it has"
	}
	now.Targets[0].Conclude()
	if changes, err := Compare(usual.run(random, 1), now, 0.1); err != nil || Regressed(changes) || changes[0].New != "at least 500/s" {
		t.Errorf("got %v, %v", changes, err)
	}
}

func TestRunsThatCannotBeComparedDoNotPass(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for want, change := range map[string]func(*Result){
		"interrupted":        func(r *Result) { r.Interrupted = true },
		"different limits":   func(r *Result) { r.Settings.P99Ms++ },
		"--concurrency":      func(r *Result) { r.Settings.Mode = Concurrency },
		"has no target shop": func(r *Result) { r.Targets = []*Target{{Name: "a"}, {Name: "b"}} },
		"any load in common": func(r *Result) { *r = *server{ms: 5, cpu: 1, capacity: 750, rates: []int{5}}.run(random, 1) },
	} {
		now := usual.run(random, 1)
		change(now)
		if _, err := Compare(usual.run(random, 1), now, 0.1); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestTargetsArePairedByNameThenURLThenOrder(t *testing.T) {
	before := &Result{Targets: []*Target{{Name: "a", URL: "1"}, {Name: "b", URL: "2"}}}
	for _, c := range []struct {
		targets []*Target
		first   int
	}{
		{[]*Target{{Name: "b", URL: "1"}, {Name: "a", URL: "2"}}, 1},
		{[]*Target{{Name: "x", URL: "2"}, {Name: "y", URL: "1"}}, 1},
		{[]*Target{{Name: "x", URL: "3"}, {Name: "y", URL: "4"}}, 0},
	} {
		if pairs, err := Pair(before, &Result{Targets: c.targets}); err != nil || pairs[0] != c.targets[c.first] || pairs[1] != c.targets[1-c.first] {
			t.Errorf("%v: got %v, %v", c, pairs, err)
		}
	}
}

func TestCapacityIsTheHighestRateThatMetTheLimits(t *testing.T) {
	r := usual.run(rand.New(rand.NewPCG(1, 2)), 2)
	target := r.Targets[0]
	target.Steps[1].Met, target.Steps[1].P99Ms = false, 250
	target.Steps[6].Repeats[0].Met = false
	slices.Reverse(target.Steps)
	target.Conclude()
	want := []string{"A lower load missed too: at 200/s, p99 was 250 ms.", "Repeats gave 600 to 700."}
	if got := r.Settings.Cautions(target); target.Claim() != "700" || target.Ceiling() != 800 || !slices.Equal(got, want) {
		t.Errorf("%s, %q", target.Claim(), got)
	}
}

func TestAResultSurvivesItsFile(t *testing.T) {
	r := usual.run(rand.New(rand.NewPCG(1, 2)), 2)
	var text bytes.Buffer
	if err := r.Encode(&text); err != nil {
		t.Fatal(err)
	}
	if back, err := Parse(text.Bytes()); err != nil || !reflect.DeepEqual(back, r) {
		t.Errorf("got %+v, %v", back, err)
	}
	for text, want := range map[string]string{`{"version": 2, "targets": 1}`: "version 2", `{}`: "lacks a version", `<html>`: "not a result"} {
		if _, err := Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestTheCSVKeepsTextAsText(t *testing.T) {
	r := usual.run(rand.New(rand.NewPCG(1, 2)), 1)
	r.Targets[0].Name, r.Targets[0].Steps[0].P99Ms = `=1+1,"x"`, 1234.5
	var text bytes.Buffer
	if err := r.WriteCSV(&text); err != nil {
		t.Fatal(err)
	}
	rows, err := csv.NewReader(&text).ReadAll()
	if err != nil || len(rows) != 10 || rows[1][0] != `'=1+1,"x"` || rows[1][slices.Index(rows[0], "p99_ms")] != "1234.5" {
		t.Errorf("got %q, %v", rows, err)
	}
}

func TestFiguresAreWrittenForPeople(t *testing.T) {
	got := []string{Number(1234567), Number(99.96), Number(0.30000000000000004), Millis(0.0421), Millis(12.34), Millis(2500), Percent(0.001)}
	if want := []string{"1,234,567", "100", "0.3", "42.1 µs", "12.3 ms", "2.5 s", "0.1%"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
