package gateway_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"graft/internal/config"
	"graft/internal/migration"
	"graft/internal/stage"
	"graft/internal/testrig"
)

func TestLegacyAnswersWhatGoDeclines(t *testing.T) {
	t.Parallel()
	const calls = 30 // more than the errors in a row that roll back
	port := testrig.Serve(t, func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "not ported", http.StatusNotImplemented) })
	for at, skipped := range map[string]int64{"shadow": calls, "100%": calls, "done": 0} {
		legacy := count(t, "legacy")
		r := start(t, moving+"{to: port, key: header:User, declines: 501, start: %s}", legacy.url, port, "methods: [GET, POST]", at)
		for i := range calls {
			equal(t, at+": answer", r.get("/", "User", fmt.Sprint(i)), "legacy")
		}
		e := r.settle()
		equal(t, at+": declined", e.Skipped[migration.SkipDeclined], skipped)
		equal(t, at+": compared", e.Compared, 0)
		equal(t, at+": calls to legacy", legacy.Load(), calls)
		if at != "shadow" { // Go still has the route, and a write is not repeated.
			_, answer := r.do("POST", "/", "x")
			equal(t, at+": a write", answer, "not ported\n")
		}
	}
}

func TestASegmentPicksTheSide(t *testing.T) {
	t.Parallel()
	const file = `
upstreams: {app: %s, port: %s}
routes: [{path: "/a/{file}", to: app, migration: m}, {path: "/b/{x}/{%s}", to: app, migration: m}]
migrations: {m: {to: port, key: "segment:file", start: 30%%, sample: 0%%}}`
	legacy, port := says(t, "legacy"), says(t, "go")
	r := start(t, file, legacy, port, "file")
	for i := range 30 {
		want := stage.Stage(3000).Side(fmt.Append(nil, "f:", i), "m").String()
		equal(t, "side", r.get(fmt.Sprint("/a/f:", i)), want)
		equal(t, "side, escaped and deeper", r.get(fmt.Sprint("/b/1/f%3A", i, "/more")), want)
	}
	if _, err := config.Parse("graft.yaml", fmt.Appendf(nil, file, legacy, port, "other")); err == nil || !strings.Contains(err.Error(), "{file}, which") {
		t.Errorf("a route without the segment gives %v", err)
	}
}
