package gateway_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"graft/internal/migration"
	"graft/internal/stage"
	"graft/internal/testrig"
)

// moving takes legacy's servers, Go's, and more keys for the route. The migration's settings follow it.
const moving = `
upstreams: {app: %s, port: %s}
routes: [{path: /, to: app, migration: m, %s}]
migrations:
  m: `

// counter is a server that says its name and counts its requests.
type counter struct {
	url string
	atomic.Int64
}

func count(t *testing.T, name string) *counter {
	c := new(counter)
	c.url = testrig.Serve(t, func(w http.ResponseWriter, req *http.Request) {
		c.Add(1)
		content, _ := io.ReadAll(req.Body)
		fmt.Fprint(w, name, string(content))
	})
	return c
}

func TestStagesAndEffects(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		stage, route, method, answer string
		legacy, port                 int64
	}{
		{"legacy", "", "GET", "legacy", 1, 0},
		{"shadow", "", "GET", "legacy", 1, 1},
		{"shadow", "", "OPTIONS", "legacy", 1, 1},
		{"99.99%", "", "GET", "legacy", 1, 1}, // there is no key
		{"100%", "", "GET", "go", 1, 1},
		{"done", "", "GET", "go", 0, 1},
		{"shadow", "", "POST", "legacy", 1, 0},
		{"100%", "", "POST", "legacy", 1, 0},
		{"done", "", "DELETE", "legacy", 1, 0},
		{"shadow", "methods: [POST]", "POST", "legacy", 1, 0},
		{"100%", "methods: [POST]", "POST", "go", 0, 1},
		{"shadow", "effect: none", "POST", "legacy", 1, 1},
		{"100%", "effect: none", "POST", "go", 1, 1},
		{"100%", "effect: writes", "GET", "legacy", 1, 0},
		{"100%", "effect: writes, methods: GET", "GET", "go", 0, 1},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			legacy, port := count(t, "legacy"), count(t, "go")
			r := start(t, moving+"{to: port, key: header:User, start: %s}", legacy.url, port.url, c.route, c.stage)
			_, answer := r.do(c.method, "/", "+body")
			e := r.settle()
			r.stop()
			equal(t, "answer", answer, c.answer+"+body")
			equal(t, "calls to each side", [2]int64{legacy.Load(), port.Load()}, [2]int64{c.legacy, c.port})
			equal(t, "compared", e.Compared, c.legacy*c.port)
			equal(t, "mismatched", e.Mismatched, e.Compared)
		})
	}
}

func TestKeyPicksTheSide(t *testing.T) {
	t.Parallel()
	legacy, port := says(t, "legacy"), says(t, "go")
	for key, ask := range map[string]func(r *rig, user string) string{
		"header:x-user": func(r *rig, user string) string { return r.get("/", "X-User", user) },
		"cookie:user":   func(r *rig, user string) string { return r.get("/", "Cookie", "xuser=1", "Cookie", "a=b; user="+user) },
		"query:user":    func(r *rig, user string) string { return r.get("/?a&user=" + strings.ReplaceAll(user, ".", "%2E")) },
		"ip": func(r *rig, user string) string {
			return r.get("/", "X-Forwarded-For", "9.9.9.9, "+user+":4000, 192.168.0.1")
		},
	} {
		r := start(t, "forwarded: {trusted: [127.0.0.1, 192.168.0.0/16]}"+moving+"{to: port, key: '%s', start: 30%%, sample: 0%%}", legacy, port, "", key)
		for i := range 60 {
			user, want := fmt.Sprint("10.0.0.", i), "legacy"
			if stage.Bucket([]byte(user), "m") < 3000 {
				want = "go"
			}
			equal(t, key+" "+user, ask(r, user), want)
		}
	}
}

func TestUntrustedClientCannotPickItsAddress(t *testing.T) {
	t.Parallel()
	r := start(t, "forwarded: {untouched: true}"+moving+"{to: port, start: 50%%}", says(t, "legacy"), says(t, "go"), "")
	want := stage.Stage(5000).Side([]byte("127.0.0.1"), "m").String()
	for i := range 20 {
		equal(t, "side", r.get("/", "X-Forwarded-For", fmt.Sprint("10.0.0.", i)), want)
	}
}

func TestLegacyAnswersWhenGoFails(t *testing.T) {
	const put = "PUT / HTTP/1.1\nHost: h\nContent-Length: 3\n\nabc"
	const failed = "HTTP/1.1 500 Oops\nContent-Length: 4\n\noops"
	closes := func(p *peer) { p.close() }
	for name, c := range map[string]struct {
		stage, request string
		port           func(*peer) // nil if it refuses connections
		status         int         // 200 is legacy's
		skip           migration.Skip
		mismatched     int64
	}{
		"read, refused":         {"100%", get, nil, 200, migration.SkipGoError, 0},
		"read, closed":          {"100%", get, closes, 200, migration.SkipGoError, 0},
		"read, silent":          {"100%", get, func(*peer) {}, 200, migration.SkipGoTimeout, 0},
		"read, nonsense":        {"100%", get, func(p *peer) { p.send("nonsense\n") }, 200, migration.SkipGoError, 0},
		"read, 500":             {"100%", get, func(p *peer) { p.send(failed) }, 200, "", 1},
		"read, 500 that stalls": {"100%", get, func(p *peer) { p.send(failed[:len(failed)-1]) }, 200, "", 1},
		"read, head alone":      {"100%", get, func(p *peer) { p.send("HTTP/1.1 200 OK\nContent-Length: 5\n\n"); p.close() }, 200, migration.SkipGoError, 0},
		"read, 404":             {"100%", get, func(p *peer) { p.send("HTTP/1.1 404 No\nContent-Length: 0\n\n") }, 404, "", 1},
		"write, refused":        {"100%", put, nil, 200, "", 0},
		"write, closed":         {"100%", put, closes, 502, "", 0},
		"write, silent":         {"100%", put, func(*peer) {}, 504, "", 0},
		"write, 500":            {"100%", put, func(p *peer) { p.send(failed) }, 500, "", 0},
		"done":                  {"done", get, nil, 502, "", 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			legacy, port := count(t, "legacy"), newOrigin(t)
			address := port.String()
			if c.port == nil {
				address = dead(t)
			}
			r := start(t, moving+"{to: port, start: %s}", legacy.url, address, "methods: [GET, PUT], timeout: 1s", c.stage)
			client := r.dial()
			client.send(c.request)
			if c.port != nil {
				server := port.accept()
				server.head()
				c.port(server)
			}
			_, text := client.response(c.status)
			e := r.settle()
			port.expectNone()
			if c.status == 200 {
				equal(t, "answer", text, "legacy"+c.request[strings.Index(c.request, "\n\n")+2:])
				equal(t, "fallbacks and calls to legacy", [2]int64{e.Fallbacks, legacy.Load()}, [2]int64{1, 1})
			} else if c.request == put {
				equal(t, "calls to legacy", legacy.Load(), 0)
			}
			equal(t, "mismatched", e.Mismatched, c.mismatched)
			if c.skip != "" {
				equal(t, "skipped", fmt.Sprint(e.Skipped), fmt.Sprintf("map[%s:1]", c.skip))
			}
		})
	}
}

func TestLargeWriteThatNeverReachedGoRunsOnLegacy(t *testing.T) {
	t.Parallel()
	legacy := count(t, "")
	r := start(t, moving+"{to: port, start: 100%%}", legacy.url, dead(t), "methods: [POST]")
	content := strings.Repeat("0123456789", 500000)
	_, answer := r.do("POST", "/", content)
	equal(t, "echo", answer, content)
}

func TestWritesRunOnceWhileStagesChange(t *testing.T) {
	t.Parallel()
	legacy, port := count(t, "ok"), count(t, "ok")
	r := start(t, moving+"{to: port, key: header:User}", legacy.url, port.url, "methods: [POST]")
	together(9, func(i int) {
		for turn := range 50 {
			if i > 0 {
				status, _ := r.do("POST", "/", "x", "User", fmt.Sprint(turn))
				equal(t, "status", status, 200)
			} else if err := r.migration().Move([]stage.Stage{stage.Shadow, 5000, 10000, stage.Done, stage.Legacy}[turn%5]); err != nil {
				t.Error(err)
			}
		}
	})
	r.stop()
	equal(t, "writes", legacy.Load()+port.Load(), 400)
}

func TestEndpointsAreNamed(t *testing.T) {
	t.Parallel()
	same := says(t, "same")
	r := start(t, moving+"{to: port}", same, same, "")
	for i := range 3 {
		r.get(fmt.Sprintf("/users/%d/orders?page=%d", i, i))
		r.do("POST", "/users", "")
	}
	r.get("/reset/opensesame", "Authorization", "Bearer opensesame")
	r.settle()
	r.stop()
	_, endpoints := r.migration().Period().Evidence()
	got := map[string]string{}
	for name, e := range endpoints {
		got[name] = fmt.Sprint(e.Requests, e.Compared, e.Writes)
	}
	equal(t, "endpoints", fmt.Sprint(got), "map[GET /reset/{id}:1 1 false GET /users/{id}/orders:3 3 false POST /users:3 0 true]")
}

func TestSecretInTheAnswerIsNoEndpoint(t *testing.T) {
	t.Parallel()
	same := says(t, `{"token":"horse-battery-staple"}`)
	r := start(t, moving+"{to: port}", same, same, "")
	r.get("/invite/horse-battery-staple")
	r.settle()
	if _, endpoints := r.migration().Period().Evidence(); len(endpoints) != 1 || endpoints["GET /invite/{id}"] == nil {
		t.Error(endpoints)
	}
}

func TestCutOffAnswerCountsAgainstGo(t *testing.T) {
	t.Parallel()
	port := newOrigin(t)
	r := start(t, moving+"{to: port, start: 100%%}", says(t, "legacy"), port, "")
	client := r.dial()
	client.send(get)
	server := port.accept()
	server.head()
	server.send("HTTP/1.1 200 OK\nContent-Length: 5\n\nab")
	client.head()
	server.close()
	eventually(t, "the endpoint has the failure", func() bool {
		_, endpoints := r.migration().Period().Evidence()
		e := endpoints["GET /"]
		return e != nil && e.Failed == 1 && e.Skipped[migration.SkipGoError] == 1
	})
}

func TestOverridingMethodMovesOnlyIfListed(t *testing.T) {
	t.Parallel()
	r := start(t, moving+"{to: port, start: done}", says(t, "legacy"), says(t, "go"), "methods: [GET, PUT]")
	equal(t, "header", r.get("/", "X-HTTP-Method-Override", "DELETE"), "legacy")
	equal(t, "query", r.get("/?_method=DELETE"), "legacy")
	equal(t, "listed", r.get("/?_method=put"), "go")
}
