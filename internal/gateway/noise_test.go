package gateway_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"graft/internal/migration"
	"graft/internal/testrig"
)

const quickGuard = "key: header:User, guard: {mismatches: 5%%, errors: 5%%, dwell: 0s, slow: 1m, keys: 5}"

// varying returns a server whose JSON has a new number in it each time.
func varying(t *testing.T, format func() string) string {
	var calls atomic.Int64
	return testrig.Serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, format(), calls.Add(1))
	})
}

const (
	legacyID = `{"n": 1, "id": "aaaaaaaa-0000-4000-8000-%012d"}`
	portID   = `{"n": 1, "id": "bbbbbbbb-0000-4000-8000-%012d"}`
)

func always(text string) func() string { return func() string { return text } }

func (r *rig) callUsers(method string, users int) migration.Evidence {
	r.t.Helper()
	for user := range users {
		r.do(method, "/", "", "User", fmt.Sprint(user))
	}
	return r.settle()
}

func TestNoiseNeitherPromotesNorRollsBack(t *testing.T) {
	t.Parallel()
	var answer atomic.Value
	answer.Store(portID)
	legacy := varying(t, always(legacyID))
	port := varying(t, func() string { return answer.Load().(string) })
	r := start(t, moving+"{to: port, "+quickGuard+"}", legacy, port, "")
	r.callUntil("there is noise", "GET", func() bool { return r.settle().Noise > 0 })
	r.move("100%")
	e := r.callUsers("GET", 150)
	equal(t, "compared, mismatched and noise", [3]int64{e.Compared, e.Mismatched, e.Noise}, [3]int64{150, 0, 150})
	if j := r.migration().Judge(); j.Verdict != migration.NotEnough || !strings.Contains(j.Reason, "has noise in 100%") {
		t.Errorf("%+v", j)
	}

	for name, wrong := range map[string]string{
		"a number": `{"n": 1, "id": %d}`, "no UUID": `{"n": 1, "id": "x%d"}`, "beside the noise": strings.Replace(portID, "1", "2", 1),
	} {
		answer.Store(wrong)
		r.move("shadow")
		e = r.callUsers("GET", 5)
		equal(t, name, [2]int64{e.Mismatched, e.Noise}, [2]int64{5, 0})
	}
	answer.Store(portID)
	must(t, r.Reload(r.parse(moving+"{to: port, compare: {path: $.id, as: uuid}, "+quickGuard+"}", legacy, port, "")))
	r.callUsers("GET", 150)
	equal(t, "verdict with a rule", r.migration().Judge().Verdict, migration.Promote)
}

func TestSteadyFieldIsNoNoiseAndTriesHaveABudget(t *testing.T) {
	t.Parallel()
	for _, rate := range []int64{0, 1, 1000} {
		var calls atomic.Int64
		legacy := testrig.Serve(t, func(w http.ResponseWriter, _ *http.Request) {
			calls.Add(1)
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, `{"n": 0}`)
		})
		began := time.Now()
		r := start(t, moving+"{to: port, noise_calls: %d}", legacy, varying(t, always(`{"n": %d}`)), "", rate)
		e := r.callUsers("GET", 100)
		r.stop()
		tries := calls.Load() - 100
		if e.Mismatched != 100 || tries < min(rate, 1) || tries > rate*(3+int64(time.Since(began).Seconds())) {
			t.Errorf("at %d a second: %d tries, %+v", rate, tries, e)
		}
	}
}

func TestHungGoIsRolledBackBeforeAnyTimeout(t *testing.T) {
	t.Parallel()
	for _, at := range []string{"100%", "0.01%"} {
		t.Run(at, func(t *testing.T) {
			t.Parallel()
			port := hang(t, "")
			r := start(t, moving+"{to: port, key: header:User, timeout: 5m, start: %s}", says(t, ""), port.url, "timeout: 5m", at)
			together(5, func(user int) {
				if user > 0 {
					r.get("/", "User", fmt.Sprint(user))
					return
				}
				defer close(port.release)
				for deadline := time.Now().Add(patience / 2); !r.held() && time.Now().Before(deadline); {
					time.Sleep(5 * time.Millisecond)
				}
			})
			if reason := r.migration().Period().Reason; !strings.Contains(reason, "Go hangs") {
				t.Error("reason: ", reason)
			}
		})
	}
}

func TestStallOfBothSidesIsNoHang(t *testing.T) {
	t.Parallel()
	both := hang(t, "")
	r := start(t, moving+"{to: port, key: header:User, start: 100%%}", both.url, both.url, "")
	time.AfterFunc(1500*time.Millisecond, func() { close(both.release) })
	together(4, func(user int) { r.get("/", "User", fmt.Sprint(user)) })
	r.settle()
	equal(t, "verdict", r.migration().Judge().Verdict, migration.NotEnough)
}
