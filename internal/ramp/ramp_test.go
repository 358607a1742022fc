package ramp

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"graft/internal/ramp/load"
	"graft/internal/ramp/result"
	"graft/internal/testrig"
)

func TestTargetsTakeTurnsInAnOrderThatRotates(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	var order []byte
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		if order = append(order, r.URL.Path[1]); r.URL.Path == "/b" {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	saved := 0
	p := Plan{Loads: []int{20, 40}, Step: 50 * time.Millisecond, Warmup: 150 * time.Millisecond, Repeats: 2, Save: func(*result.Result) error {
		saved++
		return nil
	}}
	r := run(t, plan(t, p, load.Options{}, url+"/a", url+"/b"))
	mu.Lock()
	defer mu.Unlock()
	if want := "aaabbb" + "ab" + "ba" + "bbaa" + "aabb"; string(order) != want || saved != 2 || r.Interrupted {
		t.Errorf("the order was %s, want %s; saved %d times", order, want, saved)
	}
	a, b := r.Targets[0], r.Targets[1]
	if a.Claim() != "at least 40" || len(a.Steps) != 2 || a.Steps[1].Requests != 4 || len(a.Steps[1].Repeats) != 2 {
		t.Errorf("a: %+v", a)
	}
	if ending := r.Settings.Ending(b); b.Claim() != "0" || b.Steps[1].Wrong != 4 || ending != "Even at 20/s, 100% failed (status 503)." {
		t.Errorf("b: %s. %s", b.Claim(), ending)
	}
}

func TestAnInterruptedRunKeepsWhatItHas(t *testing.T) {
	t.Parallel()
	testrig.Steadily(t, func(t testing.TB) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		var seen atomic.Int32
		url := serve(t, func(http.ResponseWriter, *http.Request) {
			if seen.Add(1) == 30 {
				cancel()
			}
		})
		r, err := Run(ctx, plan(t, Plan{Loads: []int{10, 50, 100}}, load.Options{Connections: 1}, url))
		if !errors.Is(err, context.Canceled) || r == nil || !r.Interrupted {
			t.Fatalf("got %+v, %v", r, err)
		}
		target := r.Targets[0]
		if last := target.Steps[len(target.Steps)-1]; target.Claim() != "at least 10" || !last.Partial || last.Rate != 50 || last.Requests < 19 || last.Failed > 0 {
			t.Errorf("%s, and the last step is %+v", target.Claim(), last)
		}
	})
}

func TestTheSearchClosesInOnAnyCapacity(t *testing.T) {
	limits := &result.Settings{P99Ms: 50}
	for _, capacity := range []int{0, 1, 7, 10, 11, 333, 640, 12_345, 999_999, MaxRate, 2 * MaxRate} {
		for _, spoilt := range []int{0, 20} { // a rate whose step has one pause in it
			var s search
			var rates []int
			for rate := s.next(); rate > 0; rate = s.next() {
				if slices.Contains(rates, rate) || len(rates) > 30 || rate > max(2*capacity, firstRate) {
					t.Fatalf("capacity %d: %d after %v", capacity, rate, rates)
				}
				rates = append(rates, rate)
				step := &result.Step{Rate: rate, Figures: result.Figures{Requests: 100, Met: rate <= capacity && (rate != spoilt || capacity < 40)}}
				if rate > capacity {
					step.P90Ms = 500
				}
				s.learn(step, limits)
			}
			if want := min(capacity, MaxRate); s.met > want || float64(s.met) < float64(want)/(1+precision) {
				t.Errorf("capacity %d: found %d by %v", capacity, s.met, rates)
			}
		}
	}
}

func TestWhoWasTheLimit(t *testing.T) {
	limits := &result.Settings{P99Ms: 50, FailureRatio: 0.001, Connections: 100}
	allCores := float64(runtime.GOMAXPROCS(0))
	for name, c := range map[string]struct {
		step   result.Step
		queued int64
		cost   cost
		want   string
	}{
		"a slow target":               {step: result.Step{Figures: result.Figures{P99Ms: 900, ServiceP99Ms: 900, LagP99Ms: 30}}},
		"a queue in a fast target":    {step: result.Step{Figures: result.Figures{P99Ms: 900, ServiceP99Ms: 20}}, queued: 500},
		"a near miss":                 {step: result.Step{Figures: result.Figures{P99Ms: 51, LagP99Ms: 1}}},
		"wrong replies":               {step: result.Step{Figures: result.Figures{Wrong: 50, GeneratorCores: allCores}}},
		"busy, but on time":           {step: result.Step{Figures: result.Figures{Met: true, GeneratorCores: allCores}}},
		"others have taken the cores": {step: result.Step{Figures: result.Figures{P99Ms: 900}}, cost: cost{generator: 10, coresBusy: 100}},
		"a pause":                     {step: result.Step{Figures: result.Figures{P99Ms: 300, LagP99Ms: 290}}, want: "290 ms behind"},
		"no CPU":                      {step: result.Step{Figures: result.Figures{P99Ms: 900, GeneratorCores: allCores}}, want: "all the CPU"},
		"no CPU in a closed loop":     {step: result.Step{Concurrency: 8, Figures: result.Figures{Met: true, GeneratorCores: allCores}}, want: "all the CPU"},
		"shared cores":                {step: result.Step{Figures: result.Figures{P99Ms: 900}}, cost: cost{generator: 50, coresBusy: 100}, want: "50% with its own"},
		"no files":                    {step: result.Step{Causes: map[string]int64{load.CauseFiles: 9}}, want: "out of open files"},
		"a stall took the files":      {step: result.Step{Causes: map[string]int64{load.CauseFiles: 9}, Figures: result.Figures{ServiceP99Ms: 900}}},
		"no ports":                    {step: result.Step{Causes: map[string]int64{load.CausePorts: 9}}, want: "out of local ports"},
	} {
		c.step.Rate, c.step.Requests = 1000, 1000
		if got := generatorLimit(&c.step, c.queued, c.cost, 1, limits); !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestLiveTrafficIsWhatCameBetweenTwoReadings(t *testing.T) {
	t.Parallel()
	var readings atomic.Int64
	url := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		n := readings.Add(1)
		fmt.Fprint(w, "graft_client_connections 1\ngraft_migration_held{migration=\"a\"} 0\n# TYPE graft_request_duration_seconds histogram\n")
		for migration, counts := range map[string][3]int64{"a": {98 * n, 100 * n, 100 * n}, "": {9000 + 300*n, 9000 + 300*n, 9000 + 300*n}} {
			for i, bound := range []string{"0.01", "0.02", "+Inf"} {
				fmt.Fprintf(w, "graft_request_duration_seconds_bucket{migration=%q,le=%q} %d\n", migration, bound, counts[i])
			}
		}
	})
	for migration, want := range map[string][2]float64{"a": {100, 15}, "": {400, 9.95}} {
		live, err := Gateway{strings.TrimPrefix(url, "http://"), migration}.Watch(t.Context(), 50*time.Millisecond)
		if err != nil || !near(live.Rate*live.Seconds, want[0], 0.1) || !near(live.P99Ms, want[1], 0.01) {
			t.Errorf("%q: got %+v, %v; want requests and p99 of %v", migration, live, err, want)
		}
	}
	if _, err := (Gateway{url, "b"}).Watch(t.Context(), 0); err == nil || !strings.Contains(err.Error(), `no migration "b"`) {
		t.Errorf("got %v", err)
	}
}

func TestAURLKeepsItsBytesAndHidesItsPassword(t *testing.T) {
	u, err := ParseURL("http://ann:sesame@[::1]:8/a%2Fb/%zz/é x?q=1;2#part")
	if err != nil {
		t.Fatal(err)
	}
	target, _ := (&Requests{Method: "GET"}).Target(u, load.Options{})
	if got := target.Options.Requests[0].Target; got != "/a%2Fb/%zz/%C3%A9%20x?q=1;2" || strings.Contains(target.Name+target.URL, "sesame") {
		t.Errorf("%s is sent as %s", target.URL, got)
	}
	if got := target.Options.Extra[0]; got.Value != "Basic YW5uOnNlc2FtZQ==" {
		t.Errorf("got %v", got)
	}
	for _, bad := range []string{"127.0.0.1:80", "ftp://a/", "http://", "http://ann:sesame@a b/", "/path"} {
		if _, err := ParseURL(bad); err == nil || strings.Contains(err.Error(), "sesame") {
			t.Errorf("%s: %v", bad, err)
		}
	}
}
