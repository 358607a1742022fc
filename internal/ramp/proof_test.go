package ramp

import (
	"bytes"
	"cmp"
	"encoding/json"
	"flag"
	"math"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"graft/internal/ramp/load"
	"graft/internal/ramp/result"
	"graft/internal/testrig"
)

// The servers here sleep, and keep their own record, so that only a pause of the machine can change what is expected of them.

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "8") // they only sleep
	m.Run()
}

func serve(t testing.TB, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// plan fills in what a test has left out.
func plan(t testing.TB, p Plan, options load.Options, urls ...string) *Plan {
	t.Helper()
	p.Repeats, p.Step, p.P99, p.FailureRatio = cmp.Or(p.Repeats, 1), cmp.Or(p.Step, time.Second), cmp.Or(p.P99, time.Minute), 0.001
	options.Timeout, options.Connections = cmp.Or(options.Timeout, time.Minute), cmp.Or(options.Connections, 1000)
	for _, text := range urls {
		u, err := ParseURL(text)
		if err != nil {
			t.Fatal(err)
		}
		target, _ := (&Requests{Method: "GET"}).Target(u, options)
		p.Targets = append(p.Targets, target)
	}
	return &p
}

func run(t testing.TB, p *Plan) *result.Result {
	t.Helper()
	r, err := Run(t.Context(), p)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

// record is how long a server took over each request, in milliseconds.
type record struct {
	mu    sync.Mutex
	times []float64
}

func (r *record) since(began time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.times = append(r.times, millis(time.Since(began)))
}

// take returns the times in order, and forgets them.
func (r *record) take() (times []float64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	times, r.times = r.times, nil
	slices.Sort(times)
	return times
}

func percentile(sorted []float64, p float64) float64 {
	return sorted[int(math.Ceil(p/100*float64(len(sorted))))-1]
}

// limited serves exactly rate requests a second, and queues the rest.
func limited(rate int) http.HandlerFunc {
	var mu sync.Mutex
	var free time.Time
	return func(http.ResponseWriter, *http.Request) {
		mu.Lock()
		if now := time.Now(); free.Before(now) {
			free = now
		}
		free = free.Add(time.Second / time.Duration(rate))
		done := free
		mu.Unlock()
		time.Sleep(time.Until(done))
	}
}

func near(got, want, by float64) bool { return math.Abs(got-want) <= by }

func TestAKnownCapacityIsFound(t *testing.T) {
	t.Parallel()
	testrig.Steadily(t, func(t testing.TB) {
		// At 120 a second, the last of a second's requests waits for 120/50 - 1 = 1.4 s.
		target := run(t, plan(t, Plan{Loads: []int{20, 45, 120}, P99: 700 * time.Millisecond}, load.Options{}, serve(t, limited(50)))).Targets[0]
		over := target.Steps[2]
		if target.Capacity != 45 || target.AtLeast || over.Met || over.Generator != "" {
			t.Errorf("capacity %s; the last step is %+v", target.Claim(), over)
		}
		if !near(over.Throughput, 50, 8) || over.P99Ms < 1380 || over.P99Ms > 1900 || over.Requests != 120 || over.Failed != 0 {
			t.Errorf("overloaded, want 50 a second and a p99 of 1.4 s: %+v", over.Figures)
		}
	})
}

func TestTheSearchFindsAKnownCapacity(t *testing.T) {
	t.Parallel()
	testrig.Steadily(t, func(t testing.TB) {
		// Within the limit, a step of 0.5 s can leave a queue of 0.5 s: so 30 a second, from a server that takes 15.
		r := run(t, plan(t, Plan{Step: 500 * time.Millisecond, P99: 500 * time.Millisecond}, load.Options{}, serve(t, limited(15))))
		if target := r.Targets[0]; target.Capacity < 20 || target.Capacity > 30 || r.Settings.Mode != result.Search {
			t.Errorf("capacity %s, in %d steps", target.Claim(), len(target.Steps))
		}
	})
}

func TestAKnownStallCannotHide(t *testing.T) {
	t.Parallel()
	testrig.Steadily(t, func(t testing.TB) {
		var seen record
		var once sync.Once
		url := serve(t, func(http.ResponseWriter, *http.Request) {
			defer seen.since(time.Now())
			once.Do(func() { time.Sleep(time.Second) })
		})
		// On one connection, only one request feels the stall. But a hundred came due during it, a hundredth of a second apart.
		step := run(t, plan(t, Plan{Loads: []int{100}, Step: 3 * time.Second, P99: 500 * time.Millisecond}, load.Options{Connections: 1}, url)).Targets[0].Steps[0]
		times := seen.take()
		stall := percentile(times, 100)
		for name, c := range map[string][2]float64{"slowest": {step.MaxMs, stall}, "p99": {step.P99Ms, stall - 30}, "p90": {step.P90Ms, stall - 300}} {
			if got, want := c[0], c[1]; got < want-5 || got > want+400 {
				t.Errorf("%s is %v ms, want %v", name, got, want)
			}
		}
		if step.Met || step.ServiceP99Ms > stall/2 || int(step.Requests-step.Failed) != len(times) || step.Requests != 300 {
			t.Errorf("the server saw %d: %+v", len(times), step.Figures)
		}
		if parts := step.Repeats[0].Slices; parts[0].P99Ms < stall*0.98 || parts[len(parts)-1].P50Ms > stall/2 {
			t.Errorf("the stall is not at the start: %+v", parts)
		}
	})
}

func TestASteadyRateAgreesWithVegetaAndTheServer(t *testing.T) {
	t.Parallel()
	testrig.Steadily(t, func(t testing.TB) {
		var seen record
		var mu sync.Mutex
		var count int
		url := serve(t, func(http.ResponseWriter, *http.Request) {
			defer seen.since(time.Now())
			mu.Lock()
			count++
			slow := count%20 == 0
			mu.Unlock()
			time.Sleep(map[bool]time.Duration{false: 300 * time.Millisecond, true: 1200 * time.Millisecond}[slow])
		})
		ours := run(t, plan(t, Plan{Loads: []int{100}, Step: 2 * time.Second}, load.Options{}, url)).Targets[0].Steps[0]
		times := seen.take()

		attack := exec.Command("vegeta", "attack", "-rate", "100", "-duration", "2s")
		attack.Stdin = strings.NewReader("GET " + url)
		results, err := attack.Output()
		if err != nil {
			t.Fatalf("%v; run scripts/need.sh vegeta", err)
		}
		report := exec.Command("vegeta", "report", "-type", "json")
		report.Stdin = bytes.NewReader(results)
		text, err := report.Output()
		var theirs struct {
			Requests  float64
			Latencies map[string]time.Duration
		}
		if err := cmp.Or(err, json.Unmarshal(text, &theirs)); err != nil {
			t.Fatal(err)
		}
		theirTimes := seen.take()

		if ours.Requests != 200 || len(times) != 200 || ours.Failed != 0 || !near(theirs.Requests, 200, 30) {
			t.Errorf("%d requests and %d failed; the server saw %d, and vegeta sent %v", ours.Requests, ours.Failed, len(times), theirs.Requests)
		}
		for name, c := range map[string][2]float64{"50th": {50, ours.P50Ms}, "99th": {99, ours.P99Ms}} {
			got, server, vegeta := c[1], percentile(times, c[0]), millis(theirs.Latencies[name])
			t.Logf("%s percentile: graft %.1f ms, the server %.1f; vegeta %.1f, the server %.1f", name, got, server, vegeta, percentile(theirTimes, c[0]))
			// The server overslept by different amounts in the two runs, which is no disagreement.
			if got < server*0.999 || got > server*1.2 || !near(got-server, vegeta-percentile(theirTimes, c[0]), 0.2*server) {
				t.Errorf("the %s percentiles disagree", name)
			}
		}
	})
}

func TestTooFewConnectionsAreTheGeneratorsLimit(t *testing.T) {
	t.Parallel()
	testrig.Steadily(t, func(t testing.TB) {
		url := serve(t, func(http.ResponseWriter, *http.Request) { time.Sleep(100 * time.Millisecond) })
		r := run(t, plan(t, Plan{Loads: []int{5, 100}, P99: 700 * time.Millisecond}, load.Options{Connections: 2}, url))
		target := r.Targets[0]
		if target.Claim() != "at least 5" || !strings.Contains(r.Settings.Ending(target), "raise --connections from 2") || target.Steps[1].Unsent < 50 {
			t.Errorf("%s. %s %+v", target.Claim(), r.Settings.Ending(target), target.Steps[1].Figures)
		}
	})
}

func TestAQueueIsNotChargedToTheNextStep(t *testing.T) {
	t.Parallel()
	testrig.Steadily(t, func(t testing.TB) {
		// One server is behind both. The first step leaves it three seconds of work, which is several timeouts.
		url := serve(t, limited(20))
		r := run(t, plan(t, Plan{Loads: []int{600}, Step: 100 * time.Millisecond}, load.Options{Timeout: 500 * time.Millisecond}, url, url))
		for _, target := range r.Targets {
			if step := target.Steps[0]; step.TimedOut == 0 || step.Requests-step.Failed < 5 {
				t.Errorf("want the first replies of each step in time, and not the last: %+v", step.Figures)
			}
		}
	})
}

func TestARequestThatCanStillBeInTimeIsSent(t *testing.T) {
	t.Parallel()
	url := serve(t, func(http.ResponseWriter, *http.Request) { time.Sleep(1200 * time.Millisecond) })
	r := run(t, plan(t, Plan{Loads: []int{20}, Step: 100 * time.Millisecond}, load.Options{Connections: 1}, url))
	if step := r.Targets[0].Steps[0]; !step.Met || step.Requests != 2 {
		t.Errorf("got %+v", step.Figures)
	}
}
