package gateway_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"graft/internal/migration"
	"graft/internal/stage"
	"graft/internal/store"
	"graft/internal/testrig"
)

// callUntil sends requests of many users until a condition holds.
func (r *rig) callUntil(what, method string, done func() bool) {
	r.t.Helper()
	user := 0
	eventually(r.t, what, func() bool {
		user++
		r.do(method, "/", "", "User", fmt.Sprint(user))
		return done()
	})
}

func (r *rig) held() bool { return r.migration().Period().Held }

func (r *rig) trail() string {
	changes, err := r.migration().Trail()
	must(r.t, err)
	var steps []string
	for _, c := range changes {
		steps = append(steps, fmt.Sprint(c.By, ":", c.Stage))
	}
	return strings.Join(steps, " ")
}

func TestGuardPromotesAndThenRollsBack(t *testing.T) {
	t.Parallel()
	var broken atomic.Bool
	port := testrig.Serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("X-Build", "v1")
		_, _ = io.WriteString(w, map[bool]string{false: "right", true: "wrong"}[broken.Load()])
	})
	var tries atomic.Int64
	posted := make(chan store.Change, 10)
	hook := testrig.Serve(t, func(w http.ResponseWriter, req *http.Request) {
		var c store.Change
		if tries.Add(1) == 1 || json.NewDecoder(req.Body).Decode(&c) != nil {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		posted <- c
	})
	r := start(t, "webhook: "+hook+moving+"{to: port, key: header:User, auto: true, steps: [shadow, 50%%, 100%%], "+
		"guard: {mismatches: 5%%, errors: 5%%, dwell: 0s, slow: 1m, build: X-Build}}", says(t, "right"), port, "")
	r.callUntil("Go answers all", "GET", func() bool { return r.migration().Period().Stage == stage.Buckets })
	r.callUntil("the build has evidence", "GET", func() bool { return r.migration().Judge().Parts[0].Build == "v1" })
	broken.Store(true)
	r.callUntil("it is held", "GET", r.held)
	equal(t, "answer", r.get("/"), "right")

	eventually(t, "the webhook has all", func() bool { return len(posted) == 3 })
	equal(t, "trail", r.trail(), "guard:50% guard:100% guard:shadow")
	<-posted
	<-posted
	rollback := <-posted
	samples, err := r.migration().Attached(&rollback)
	if err != nil || !rollback.Held || !strings.Contains(rollback.Reason, "mismatches") || len(samples) != 1 || !strings.Contains(string(samples[0].JSON), "wrong") {
		t.Errorf("%+v has %d samples (%v)", rollback, len(samples), err)
	}
	var answered int64
	for _, p := range r.migration().Series() {
		answered += min(p.Go.Answered, p.Legacy.Calls)
	}
	equal(t, "the series has both sides", answered > 0, true)
}

func TestGuardRollsBackWithoutAuto(t *testing.T) {
	t.Parallel()
	failing := testrig.Serve(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) })
	slow := testrig.Serve(t, func(http.ResponseWriter, *http.Request) { time.Sleep(40 * time.Millisecond) })
	for _, c := range []struct{ port, method, stage, guard, reason string }{
		{dead(t), "GET", "50%", "", "Go"}, {dead(t), "GET", "done", "", "Go"}, {failing, "GET", "100%", "", "failed"},
		{failing, "POST", "100%", "", "failed"}, {slow, "GET", "100%", "slow: 5ms", "longer than legacy"},
	} {
		t.Run(c.method+c.stage+c.reason, func(t *testing.T) {
			t.Parallel()
			r := start(t, moving+"{to: port, key: header:User, start: %s, guard: {%s}}", says(t, ""), c.port, "methods: [GET, POST]", c.stage, c.guard)
			r.callUntil("it is held", c.method, r.held)
			if p := r.migration().Period(); p.Stage != stage.Shadow || !strings.Contains(p.Reason, c.reason) {
				t.Errorf("%+v", p.State)
			}
		})
	}
}

func TestGuardHoldsStillWhenBothSidesFail(t *testing.T) {
	t.Parallel()
	failing := testrig.Serve(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) })
	r := start(t, moving+"{to: port, key: header:User, start: 50%%, auto: true, guard: {dwell: 0s, errors: 5%%, mismatches: 5%%}}", failing, failing, "")
	for user := range 200 {
		r.do("GET", "/", "", "User", fmt.Sprint(user))
	}
	r.settle()
	if j := r.migration().Judge(); j.Verdict != migration.NotEnough || !strings.Contains(j.Reason, "fails on Go in 100%") {
		t.Errorf("%+v", j)
	}
}

func TestThreeReplicas(t *testing.T) {
	t.Parallel()
	redis, same := testrig.StartRedis(t), says(t, "same")
	replica := func() *rig {
		return start(t, "store: "+redis.URL()+moving+"{to: port, key: header:User, auto: true, steps: [shadow, 5%%, 25%%], "+
			"guard: {mismatches: 5%%, errors: 5%%, dwell: 0s, slow: 1m}}", same, same, "")
	}
	all := []*rig{replica(), replica(), replica()}
	a, b, c := all[0], all[1], all[2]
	agree := func(want string) {
		t.Helper()
		eventually(t, "all are at "+want, func() bool {
			return !slices.ContainsFunc(all, func(r *rig) bool {
				p := r.migration().Period()
				return fmt.Sprint(p.Stage, " ", p.Held) != want || !p.Same(a.migration().Period().State) || r.Findings().CutOff() != nil
			})
		})
	}
	call := func(r *rig, from, to int) {
		for user := from; user < to; user++ {
			r.get("/", "User", fmt.Sprint(user))
		}
		r.settle()
	}
	outage := func() {
		redis.Kill()
		eventually(t, "all are cut off", func() bool {
			return !slices.ContainsFunc(all, func(r *rig) bool { return r.Findings().CutOff() == nil })
		})
	}

	// No one replica has evidence enough, and the step is taken once.
	agree("shadow false")
	call(a, 0, 40)
	call(b, 40, 80)
	eventually(t, "evidence is shared", func() bool {
		e, _ := c.migration().Totals(c.migration().Period())
		return e.Compared == 80
	})
	call(c, 80, 120)
	agree("5% false")
	made := 0
	eventually(t, "the step is in each trail", func() bool { return a.trail()+b.trail()+c.trail() == strings.Repeat("guard:5%", 3) })
	for _, r := range all {
		if changes, _ := r.migration().Trail(); !changes[0].Elsewhere {
			made++
		}
	}
	equal(t, "replicas that took the step", made, 1)

	// Without Redis they serve and roll back, and nothing rises. Redis comes back empty, and the rollback wins.
	outage()
	call(a, 0, 120)
	equal(t, "verdict", a.migration().Judge().Verdict, migration.Promote)
	equal(t, "a move is refused", a.migration().Move(stage.Done) != nil, true)
	equal(t, "stage", a.migration().Period().Stage, 500)
	must(t, migration.Rollback([]*migration.Migration{b.migration()}, "in the dark"))
	redis.Restart()
	agree("shadow true")
	equal(t, "reason", c.migration().Period().Reason, "in the dark")
	eventually(t, "the rollback follows the one step", func() bool { return a.trail() == "guard:5% person:shadow" })

	// A hold outlives Redis's data, and binds a new replica from its first request.
	outage()
	redis.Restart()
	agree("shadow true")
	all = append(all, replica())
	equal(t, "the new replica is held", all[3].held(), true)
	eventually(t, "a move is made", func() bool { return c.migration().Move(2500) == nil })
	agree("25% false")
	must(t, migration.Rollback([]*migration.Migration{a.migration()}, ""))
	agree("shadow true")
}
