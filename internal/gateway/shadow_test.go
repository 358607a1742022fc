package gateway_test

import (
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"graft/internal/body"
	"graft/internal/migration"
	"graft/internal/testrig"
)

// hanging is a server that answers nothing until it is released.
type hanging struct {
	url     string
	waiting atomic.Int64
	release chan struct{}
}

func hang(t *testing.T, text string) *hanging {
	h := &hanging{release: make(chan struct{})}
	h.url = testrig.Serve(t, func(w http.ResponseWriter, req *http.Request) {
		h.waiting.Add(1)
		select {
		case <-h.release:
			_, _ = io.WriteString(w, text)
		case <-req.Context().Done():
		}
	})
	return h
}

func TestHungGoHoldsUpNoClient(t *testing.T) {
	t.Parallel()
	port := hang(t, "ok")
	r := start(t, moving+"{to: port, timeout: 5m}", says(t, "ok"), port.url, "")
	const requests, inFlight, queued = 1500, 64, 1024
	for range requests {
		r.get("/")
	}
	eventually(t, "Go has its fill", func() bool { return port.waiting.Load() >= inFlight })
	equal(t, "calls in flight", port.waiting.Load(), inFlight)
	close(port.release)
	e := r.settle()
	equal(t, "eligible", e.Eligible, requests)
	equal(t, "compared", e.Compared, inFlight+queued)
	equal(t, "skipped", fmt.Sprint(e.Skipped), fmt.Sprintf("map[queue_full:%d]", requests-inFlight-queued))
}

func TestLegacyGetsOneExtraCallAtATime(t *testing.T) {
	t.Parallel()
	a, b := hang(t, "ok"), hang(t, "ok")
	r := start(t, moving+"{to: port, start: 100%%, timeout: 5m}", "["+a.url+", "+b.url+"]", says(t, "ok"), "")
	for range 50 {
		r.get("/")
	}
	eventually(t, "both servers have a call", func() bool { return a.waiting.Load() > 0 && b.waiting.Load() > 0 })
	equal(t, "calls in flight", a.waiting.Load()+b.waiting.Load(), 2)
	close(a.release)
	close(b.release)
	equal(t, "compared", r.settle().Compared, 50)
}

func TestWaitingExtraCallsEndWhereOneSideRuns(t *testing.T) {
	t.Parallel()
	const requests = 5
	for _, c := range []struct {
		from, to string
		calls    int64
	}{{"100%", "done", 1}, {"100%", "legacy", 1}, {"shadow", "legacy", 1}, {"shadow", "done", 1}, {"shadow", "5%", requests}, {"100%", "rollback", requests}} {
		other := hang(t, "other")
		legacy, port := "{servers: "+other.url+", extra_calls: 1}", says(t, "ok")
		if c.from == "shadow" {
			legacy, port = port, legacy
		}
		r := start(t, moving+"{to: port, start: %s, timeout: 5m, noise_calls: 0}", legacy, port, "", c.from)
		period, what := r.migration().Period(), c.from+" to "+c.to
		for range requests {
			r.get("/")
		}
		eventually(t, "the other side has a call", func() bool { return other.waiting.Load() > 0 })
		if c.to == "rollback" {
			must(t, migration.Rollback([]*migration.Migration{r.migration()}, ""))
		} else {
			r.move(c.to)
		}
		close(other.release)
		var e migration.Evidence
		eventually(t, "each call has its outcome", func() bool { e, _ = period.Evidence(); return e.Pending() == 0 })
		equal(t, what+": extra calls", other.waiting.Load(), c.calls)
		equal(t, what+": mismatched and dropped", [2]int64{e.Mismatched, e.Skipped["moved"]}, [2]int64{c.calls, requests - c.calls})
		equal(t, what+": mismatches on record", r.migration().Groups()[0].Count, c.calls)
		e = r.settle()
		equal(t, what+": the new stage's counts", fmt.Sprint(e.Eligible, e.Compared, e.Skipped), "0 0 map[]")
	}
}

func TestOverdueExtraCallKeepsItsSlotOnLegacy(t *testing.T) {
	t.Parallel()
	legacy := newOrigin(t)
	r := start(t, moving+"{to: port, start: 100%%, timeout: 500ms}", legacy, says(t, "ok"), "")
	r.get("/")
	busy := legacy.accept()
	busy.head()
	equal(t, "skipped", fmt.Sprint(r.settle().Skipped), "map[legacy_timeout:1]")
	r.get("/")
	legacy.expectNone()
	busy.send(ok)
	r.settle()
	r.stop()
	e := r.settle()
	equal(t, "eligible and compared", [2]int64{e.Eligible, e.Compared}, [2]int64{2, 0})
}

func TestWaitingAnswersHaveAMemoryLimit(t *testing.T) {
	t.Parallel()
	large := strings.Repeat("x", 3<<20)
	port := hang(t, "")
	r := start(t, moving+"{to: port, timeout: 5m}", says(t, large), port.url, "")
	for range 40 {
		equal(t, "size", r.fetch("/"), int64(len(large)))
	}
	r.stop()
	e := r.settle()
	if kept := e.Skipped[migration.SkipStopped]; kept < 16 || kept > 32 || kept+e.Skipped[migration.SkipMemory] != 40 {
		t.Errorf("skipped: %v", e.Skipped)
	}
}

func TestEverySkipHasItsReason(t *testing.T) {
	t.Parallel()
	answers := func(kind, text string) string {
		return testrig.Serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", kind)
			w.(http.Flusher).Flush()
			_, _ = io.WriteString(w, text)
		})
	}
	fine, huge := says(t, "ok"), `"`+strings.Repeat("x", body.MaxKept)
	for _, c := range []struct{ want, legacy, port, settings string }{
		{"map[sample:3]", fine, fine, "sample: 0%"},
		{"map[go_error:3]", fine, dead(t), ""},
		{"map[go_timeout:3]", fine, hang(t, "").url, "timeout: 500ms"},
		{"map[legacy_error:3]", dead(t), fine, ""},
		{"map[legacy_error:3]", dead(t), fine, "start: 100%"},
		{"map[stream:3]", answers("text/event-stream", "data: 1\n\n"), fine, ""},
		{"map[too_large:3]", answers("application/json", huge+`a"`), answers("application/json", huge+`b"`), ""},
	} {
		r := start(t, moving+"{to: port, %s}", c.legacy, c.port, "", c.settings)
		for range 3 {
			r.do("GET", "/", "")
		}
		e := r.settle()
		equal(t, "skipped", fmt.Sprint(e.Skipped), c.want)
		equal(t, "eligible", e.Eligible, 3)
	}
}

func TestWebSocketIsNotShadowed(t *testing.T) {
	t.Parallel()
	legacy, port := newOrigin(t), newOrigin(t)
	r := start(t, "forwarded: {untouched: true}"+moving+"{to: port}", legacy, port, "")
	l := &line{rig: r, client: r.dial(), origin: legacy}
	l.request(upgrade)
	l.respond(switching)
	equal(t, "skipped", fmt.Sprint(r.settle().Skipped), "map[stream:1]")
	port.expectNone()
}

func TestSampleIsAShare(t *testing.T) {
	t.Parallel()
	same := says(t, "ok")
	r := start(t, moving+"{to: port, sample: 25%%}", same, same, "")
	for range 1000 {
		r.get("/")
	}
	// Outside these bounds by chance once in a billion runs.
	if e := r.settle(); e.Compared < 165 || e.Compared > 340 || e.Compared+e.Skipped[migration.SkipSample] != 1000 {
		t.Errorf("%+v", e)
	}
}

func TestBothSidesGetTheSameRequest(t *testing.T) {
	t.Parallel()
	legacy, port := newOrigin(t), newOrigin(t)
	r := start(t, moving+"{to: port, mark: X-Shadow}", "{servers: "+legacy.String()+", keepalive: false}", port, "effect: none")
	client := r.dial()
	client.send("POST /a%2Fb?c HTTP/1.1\nhost: h\nX-Shadow: 1\nx_shadow: 1\nx-zED:1\nTransfer-Encoding: chunked\n\n3\nabc\n0\nA: b\n\n")
	const head = "POST /a%2Fb?c HTTP/1.1\nhost: h\nx-zED:1\nX-Forwarded-For: 127.0.0.1\nX-Forwarded-Proto: http\nX-Forwarded-Host: h\n"
	const rest = "Transfer-Encoding: chunked\n\n3\nabc\n0\nA: b\n\n"
	server := legacy.accept()
	server.expect(head + rest)
	server.send(ok)
	client.expect(ok)
	server.expectEnd()
	server = port.accept()
	server.expect(head + "X-Shadow: 1\n" + rest)
	server.send("HTTP/1.1 103 Hints\n\nHTTP/1.1 200 OK\nTransfer-Encoding: chunked\n\n1\no\n1\nk\n0\n\n")
	e := r.settle()
	equal(t, "compared and mismatched", [2]int64{e.Compared, e.Mismatched}, [2]int64{1, 0})
}

func echoes(t *testing.T, version int) string {
	return testrig.Serve(t, func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(map[string]any{
			"headers": req.Header, "host": req.Host, "url": req.RequestURI, "version": version, "card": "4111111111111111",
		})
	})
}

func TestEchoOfOwnHeadersIsNoMismatch(t *testing.T) {
	t.Parallel()
	r := start(t, moving+"{to: port, mark: X-Graft-Shadow}", "{servers: "+echoes(t, 1)+", keepalive: false}", echoes(t, 1), "")
	for _, at := range []string{"shadow", "100%"} {
		r.move(at)
		r.get("/")
		e := r.settle()
		equal(t, at, [2]int64{e.Compared, e.Mismatched}, [2]int64{1, 0})
	}
}

func TestEchoOfAddedHeadersOnOneSideIsNoMismatch(t *testing.T) {
	t.Parallel()
	hides := testrig.Serve(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "User-Agent: a\r\n") })
	shows := testrig.Serve(t, func(w http.ResponseWriter, req *http.Request) { _ = req.Header.Write(w) })
	r := start(t, "request_id: X-Request-Id\ntracing: on"+moving+"{to: port}", hides, shows, "")
	r.get("/", "User-Agent", "a")
	r.get("/", "User-Agent", "a", "X-Other", "1")
	e := r.settle()
	equal(t, "compared and mismatched", [2]int64{e.Compared, e.Mismatched}, [2]int64{2, 1})
}

func TestSecretsAreNeverWritten(t *testing.T) {
	t.Parallel()
	r := start(t, `
log: {access: stdout}
upstreams: {app: %s, port: %s}
routes: [{path: "/users/{name}", to: app, migration: m}]
migrations: {m: {to: port}}
redact: [{path: $..card}, {header: X-Key}, {query: t}, {segment: name}]
`, echoes(t, 1), echoes(t, 2))
	r.get("/users/secretname/x?t=secretquery&plain=visible",
		"Authorization", "Bearer secrettoken", "Cookie", "id=secretcookie", "X-Key", "secretkey")
	equal(t, "mismatched", r.settle().Mismatched, 1)
	r.stop()
	written := r.log.String() + r.stdout.String()
	must(t, filepath.WalkDir(r.dir, func(path string, _ fs.DirEntry, err error) error {
		text, _ := os.ReadFile(path)
		written += string(text)
		return err
	}))
	if !strings.Contains(written, "plain=visible") {
		t.Error("no sample was stored")
	}
	for _, secret := range []string{"secretname", "secretquery", "secrettoken", "secretcookie", "secretkey", "4111111111111111"} {
		if strings.Contains(written, secret) {
			t.Error("written: ", secret)
		}
	}
}
