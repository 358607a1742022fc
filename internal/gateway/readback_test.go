package gateway_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"graft/internal/migration"
	"graft/internal/testrig"
)

// orders is the data that two sides share. Each stores its own text for an order, or nothing, and legacy cannot read "bad".
type orders struct {
	sync.Map
	writes atomic.Int64
}

func (o *orders) side(t *testing.T, isGo bool, stored string) string {
	return testrig.Serve(t, func(w http.ResponseWriter, req *http.Request) {
		switch order, found := o.Load(req.URL.Path); {
		case req.Method == http.MethodPost:
			id := o.writes.Add(1)
			if stored != "" {
				o.Store(fmt.Sprint("/orders/", id), stored)
			}
			w.WriteHeader(http.StatusCreated)
			fmt.Fprintf(w, `{"id": %d}`, id)
		case !found:
			w.WriteHeader(http.StatusNotFound)
		case order == "bad" && !isGo:
			w.WriteHeader(http.StatusInternalServerError)
		default:
			fmt.Fprint(w, order)
		}
	})
}

func TestReadBackJudgesWrites(t *testing.T) {
	t.Parallel()
	const route = `methods: [POST], read_back: "/orders/{$.id}"`
	for stored, cause := range map[string]string{"good": "", "bad": "500-vs-200", "": "lost"} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			var o orders
			r := start(t, moving+"{to: port, "+quickGuard+"}", o.side(t, false, "good"), o.side(t, true, stored), route)
			equal(t, "compared at shadow", r.callUsers("POST", 110).Compared > 101, true)
			equal(t, "verdict at shadow", r.migration().Judge().Verdict, migration.Promote)
			r.move("100%")
			if cause != "" {
				r.callUntil("it is held", "POST", r.held)
				equal(t, "cause", r.migration().Groups()[0].Kind, cause)
				return
			}
			e := r.callUsers("POST", 110)
			j := r.migration().Judge()
			equal(t, "verdict", j.Verdict, migration.Promote)
			equal(t, "mismatches, writes, and calls judged for errors", [3]int64{e.Mismatched, o.writes.Load(), j.Parts[0].Errors.Of}, [3]int64{0, 220, 110})
		})
	}
}

func TestReadsDoNotCarryTheVerdictOnWrites(t *testing.T) {
	t.Parallel()
	same := says(t, "")
	r := start(t, moving+"{to: port, "+quickGuard+"}", same, same, "methods: [GET, POST], read_back: /")
	r.callUsers("GET", 110)
	if reason := r.migration().Judge().Reason; !strings.HasPrefix(reason, "GET,POST / (writes) needs 101 more") {
		t.Error(reason)
	}
}

func TestReadIsBuiltFromText(t *testing.T) {
	t.Parallel()
	var reads sync.Map
	echo := func(side string) string {
		return testrig.Serve(t, func(w http.ResponseWriter, req *http.Request) {
			if req.Method == http.MethodGet {
				reads.Store(side, req.RequestURI+" "+req.Header.Get("Authorization")+req.Header.Get("Content-Type")+req.Header.Get("If-Match"))
				fmt.Fprint(w, side)
				return
			}
			content, _ := io.ReadAll(req.Body)
			w.Header().Set("Location", string(content))
			w.Header().Set("Content-Type", "application/json")
			if len(content) == 0 {
				w.WriteHeader(http.StatusConflict)
			}
			_ = json.NewEncoder(w).Encode(map[string]any{"id": string(content), "token": "hush-hush", "list": []int{7, 8}})
		})
	}
	r := start(t, "upstreams: {}")
	legacy, port := echo("legacy"), echo("go")
	for _, c := range []struct{ read, content, want string }{
		{"/api/{user}/{$.id}?n={$.list[1]}&q={$.id}", "a/b?c#d &é", "/a%20b/a%2Fb%3Fc%23d%20%26%C3%A9?n=8&q=a%2Fb%3Fc%23d%20%26%C3%A9"},
		{"/o/{header:Location}", "{user}", "/o/%7Buser%7D"}, {"/o/{$.token}", "x", "/o/hush-hush"},
		{"location", "/api/o/1?x=%20", "/o/1?x=%20"}, {"location", "../o/2", "/o/2"}, {"location", r.url() + "/o/3", "/o/3"},
		{"/o/{$.id}", "..", "no_read"}, {"/o/{$.id}", "x/../../admin", "no_read"}, {"/o/{$.absent}", "x", "no_read"},
		{"/o/{$.list}", "x", "no_read"}, {"/{$.id}", "logout", "no_read"}, {"location", "/logout", "no_read"},
		{"location", "//elsewhere.invalid/o", "no_read"}, {"location", "/o/%2e%2e/x", "no_read"}, {"/o", "", "refused"},
	} {
		must(t, r.Reload(r.parse(`upstreams: {app: %s, port: %s}
migrations: {m: {to: port, noise_calls: 0}}
routes:
  - {path: /logout, to: app, effect: writes}
  - {path: "/api/{user}", strip_prefix: /api, to: app, migration: m, methods: PUT, read_back: %q}`, legacy, port, c.read)))
		must(t, r.migration().Clear())
		reads.Clear()
		r.do("PUT", "/api/a%20b", c.content, "Authorization", "Bearer abcdefgh", "Content-Type", "text/plain", "If-Match", "1")
		e := r.settle()
		first, _ := reads.Load("go")
		second, _ := reads.Load("legacy")
		if c.want[0] != '/' {
			equal(t, c.read+" "+c.content, fmt.Sprint(e.Skipped, first, second), "map["+c.want+":1] <nil> <nil>")
			continue
		}
		want := c.want + " Bearer abcdefgh"
		equal(t, c.read, [2]any{first, second}, [2]any{want, want})
		samples, err := r.migration().Samples(&r.migration().Groups()[0])
		if must(t, err); strings.Contains(string(samples[0]), "hush") {
			t.Errorf("the sample has a secret of the write's reply: %s", samples[0])
		}
	}
}

func TestReadBackThatALaterWriteMetIsSkipped(t *testing.T) {
	t.Parallel()
	port := hang(t, "newer")
	r := start(t, moving+"{to: port, timeout: 5m}", says(t, "older"), port.url, "methods: PUT, read_back: /a")
	r.do("PUT", "/a", "")
	r.do("PUT", "/a", "")
	close(port.release)
	e := r.settle()
	equal(t, "skipped and compared", fmt.Sprint(e.Skipped, e.Compared), "map[overwritten:1] 1")
}

func TestPostHasNotMovedBecauseGetAgrees(t *testing.T) {
	t.Parallel()
	legacy := testrig.Serve(t, func(w http.ResponseWriter, req *http.Request) {
		if req.Method == http.MethodPost {
			w.WriteHeader(http.StatusMethodNotAllowed)
		}
	})
	r := start(t, moving+"{to: port, auto: true, steps: [shadow, done], "+quickGuard+"}", legacy, says(t, ""), "")
	r.callUntil("it is done", "GET", func() bool { return r.migration().Period().Stage.String() == "done" })
	status, _ := r.do("POST", "/", "")
	equal(t, "status of POST", status, http.StatusMethodNotAllowed)
}
