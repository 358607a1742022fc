package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"

	"graft/internal/admin"
	"graft/internal/testrig"
)

// markup would run, or at least add an element, wherever it was not shown as text.
const markup = `</pre><img src=x onerror="window.broken=1"><script>window.broken=1</script>`

// startDashboard returns a gateway whose port garbles /wrong, and the link that it logged.
func startDashboard(t *testing.T) (r *running, link string) {
	serve := func(side, id string) string {
		s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Server", side)
			w.Header().Set("X-Build", "<b>1</b>")
			w.Header().Set("Content-Type", "application/json")
			if strings.HasPrefix(r.URL.Path, "/wrong") {
				fmt.Fprintf(w, `{"id": %s, %q: %q}`, id, markup, side+"\u202e"+markup)
			} else {
				_, _ = io.WriteString(w, "{}")
			}
		}))
		t.Cleanup(s.Close)
		return s.URL
	}
	r = startConfigured(t, fmt.Sprintf(`
listen: 127.0.0.1:0
admin: 127.0.0.1:0
upstreams: {app: %s, port: %s}
routes: [{to: app, migration: shop}, {path: /wrong, to: app, migration: prices}]
migrations:
  shop: {to: port, key: "header:X-User", steps: [shadow, 10%%, 100%%], guard: {mismatches: 20%%, errors: 20%%, slow: 1m, dwell: 0s, build: X-Build}}
  prices: {to: port, key: "header:X-User", start: 100%%, guard: {slow: 1m}}
`, serve("legacy", "9007199254740993"), serve("go", "9007199254740992")), "")
	return r, r.await(`dashboard link=(\S+)`)[1]
}

func TestDashboardInBrowser(t *testing.T) {
	t.Parallel()
	r, link := startDashboard(t)
	b := testrig.NewBrowser(t)
	click := func(selector string) {
		t.Helper()
		b.Do(chromedp.Click(chromedp.CSS(selector)))
	}
	shows := func(selector, text string) {
		t.Helper()
		b.Await(fmt.Sprintf("document.querySelector(%q)?.textContent.includes(%q)", selector, text))
	}
	side := func(path string) string {
		resp, err := r.http.Get("http://" + r.listen[0] + path)
		must(t, err)
		defer resp.Body.Close()
		return resp.Header.Get("Server")
	}
	refused := func(status string) {
		t.Helper()
		var problems []string
		eventually(t, "the console has the "+status, func() bool {
			problems = append(problems, b.Problems()...)
			return problems != nil
		})
		if len(problems) != 1 || !strings.Contains(problems[0], status) {
			t.Errorf("the console has %q, want one %s", problems, status)
		}
	}

	b.Open("http://" + r.admin)
	shows(".locked", "graft dashboard")
	b.Screenshot("dashboard-locked")
	b.Open("about:blank")
	b.Open(link)
	shows(".verdict", "Not enough evidence")
	shows(".rail", "legacyshadow10%100%done")
	b.Screenshot("dashboard-empty")
	kept := testrig.Eval[string](b, "location.href + document.cookie + JSON.stringify(localStorage)")
	if token := strings.TrimSpace(r.read("data/admin.token")); strings.Contains(kept, "ticket") || strings.Contains(kept+r.read("log"), token) {
		t.Errorf("the ticket stays in the browser, or the token is there or in the log: %s", kept)
	}

	// The page follows the evidence, and the guard's rollback.
	for n := range 110 {
		r.get(r.listen[0]+"/right", "X-User", fmt.Sprint(n))
		r.get(r.listen[0]+"/wrong/<i>?q=<u>", "X-User", fmt.Sprint(n), "X-Note", "caf\xe9 "+markup)
	}
	shows("#compared", "110")
	shows(".verdict", "Promote")
	shows(".evidence", "0 of 110")
	shows(".evidence", "<b>1</b>")
	shows(".list", "Rolled back")
	b.Await(`document.querySelector("#traffic path.legacy") && /legacy p50 [\d.]+ m?s.*Go p99 [\d.]+ m?s/.test(latency.textContent)`)

	click(`.list a[href$="prices"]`)
	shows(".verdict", "were mismatches")
	quoted, _ := json.Marshal(markup)
	b.Await(fmt.Sprintf(`document.querySelector(".causes .sides")?.textContent.includes(JSON.stringify(%s))`, quoted))
	b.Await(`[...document.querySelectorAll(".causes .differs")].some(row =>
		row.firstChild.textContent.includes('"id": 9007199254740993') && row.lastChild.textContent.includes('"id": 9007199254740992'))`)
	shows(".causes .sides", `go\u{202e}`)
	shows(".causes details", `caf\xe9 `+markup)
	click(".history button.link")
	shows(".history .sides", "9007199254740993")
	b.Screenshot("dashboard-hostile")

	// A move, after a wrong one.
	click("#move")
	shows("dialog", "It is held")
	b.Screenshot("dashboard-move")
	testrig.Eval[string](b, `document.querySelector("dialog input").value = "most"`)
	click("#confirm")
	shows("dialog [role=alert]", "most")
	refused("400")
	testrig.Eval[string](b, `document.querySelector("dialog input").value = "done"`)
	click("#confirm")
	shows("#notice", "prices: shadow → done")
	shows("#notice", "Warning: it was held")
	if got := side("/wrong/<i>"); got != "go" {
		t.Errorf("after the move, %s answers", got)
	}

	shows(".progress", "1 of 2")
	shows(".remaining", "GET /right")

	// The session outlasts an upgrade and a new page.
	r.upgrade()
	b.Do(chromedp.Reload())
	shows(".verdict", "Done")
	click("#rollback")
	b.Do(chromedp.SendKeys(chromedp.CSS("dialog input"), "<i>why</i>"))
	click("#confirm")
	shows(".verdict", "<i>why</i>")
	shows(".history", "done → shadow")
	if got := side("/wrong/<i>"); got != "legacy" {
		t.Errorf("after the rollback, %s answers", got)
	}
	click("#rollback-all")
	click("#confirm")
	shows(".progress", "2 held")

	b.Do(chromedp.EmulateViewport(360, 700))
	b.Screenshot("dashboard-narrow")
	if width := testrig.Eval[int](b, "document.documentElement.scrollWidth"); width > 360 {
		t.Errorf("the page is %d pixels wide on a screen of 360", width)
	}
	if testrig.Eval[bool](b, `Boolean(window.broken || document.querySelector("main img, main script, main u"))`) {
		t.Error("text was taken for markup")
	}
	for _, url := range b.Requests() {
		if !strings.HasPrefix(url, "http://"+r.admin+"/") && url != "about:blank" {
			t.Error("the page asked for", url)
		}
	}

	script, err := os.ReadFile("testdata/dashboard.js")
	must(t, err)
	testrig.Eval[bool](b, "("+string(script)+")().then(f => window.faults = f, e => window.faults = [e.stack]), true")
	b.Await("window.faults")
	for _, fault := range testrig.Eval[[]string](b, "faults") {
		t.Error(fault)
	}
	refused("TrustedHTML")

	// A page whose gateway has gone says so.
	must(t, syscall.Kill(r.pid, syscall.SIGKILL))
	shows("#problem", "does not answer")
	click("#sign-out")
	shows(".locked", "graft dashboard")
	if n := testrig.Eval[int](b, "localStorage.length"); n != 0 {
		t.Error("the session is still stored")
	}
	b.Open("about:blank")
	for _, problem := range b.Problems() {
		if !strings.Contains(problem, "net::ERR_") {
			t.Error(problem)
		}
	}
}

func TestDashboardAccess(t *testing.T) {
	t.Parallel()
	r, _ := startDashboard(t)
	link, err := exec.Command(r.binary, "dashboard", "--data", r.path("data")).Output()
	must(t, err)
	page, ticket, _ := strings.Cut(strings.TrimSpace(string(link)), "#ticket:")
	if page != "http://"+r.admin+"/dashboard/" {
		t.Fatalf("the link is %s", link)
	}
	call := func(request, pass, header string) (*http.Response, []byte) {
		method, path, _ := strings.Cut(request, " ")
		req, err := http.NewRequest(method, "http://"+r.admin+path, strings.NewReader(`{"stage": "done"}`))
		must(t, err)
		req.Header.Set("Authorization", "Bearer "+pass)
		if name, value, ok := strings.Cut(header, ": "); name == "Host" {
			req.Host = value
		} else if ok {
			req.Header.Set(name, value)
		}
		resp, err := r.http.Do(req)
		must(t, err)
		defer resp.Body.Close()
		content, err := io.ReadAll(resp.Body)
		must(t, err)
		return resp, content
	}
	var opened struct{ Session string }
	_, content := call("POST /dashboard/session", ticket, "")
	must(t, json.Unmarshal(content, &opened))
	session := opened.Session

	const status, move = "GET /dashboard/api/migrations", "POST /dashboard/api/migrations/shop/move"
	for _, c := range []struct {
		request, pass, header string
		want                  int
	}{
		{"GET /dashboard/", "", "", 200},
		{status, session, "", 200},
		{status, session, "Host: localhost:9000", 200},
		{status, session, "Host: [::1]:9000", 200},
		{status, "", "", 401},
		{status, "", "Cookie: session=" + session, 401},
		{"GET /dashboard/steps", "", "", 401},
		{move, "", "", 401},
		// Each pass opens only its own doors, and a session cannot prolong itself.
		{status, ticket, "", 401},
		{"POST /dashboard/session", session, "", 401},
		{"GET /api/migrations", session, "", 401},
		{"GET /api/migrations", ticket, "", 401},
		{"GET /dashboard/debug/pprof/", session, "", 404},
		{"POST /dashboard/api/migrations/shop/replay", session, "", 404},
		{"DELETE /dashboard/api/migrations/shop/diffs", session, "", 405},
		// Other sites, and names that they could point at loopback.
		{move, session, "Origin: http://other.example", 403},
		{move, session, "Origin: null", 403},
		{move, session, "Sec-Fetch-Site: same-site", 403},
		{"OPTIONS /dashboard/api/migrations/shop/move", "", "Origin: http://other.example", 405},
		{"GET /dashboard/", "", "Host: other.example", 403},
		{status, session, "Host: localhost.other.example", 403},
		{move, session, "Host: 127.0.0.1.other.example:8081", 403},
	} {
		resp, content := call(c.request, c.pass, c.header)
		if resp.StatusCode != c.want || resp.Header.Get("Access-Control-Allow-Origin") != "" || len(resp.Cookies()) > 0 {
			t.Errorf("%s with %q: %s %v %.200s, want %d", c.request, c.header, resp.Status, resp.Header, content, c.want)
		}
	}
	var history admin.History
	must(t, r.commands.Call(context.Background(), http.MethodGet, admin.Path("shop", "history"), nil, &history))
	if len(history.Changes) > 0 {
		t.Errorf("a refused request moved it: %+v", history)
	}
	resp, _ := call("GET /dashboard/", "", "")
	policy := resp.Header.Get("Content-Security-Policy")
	if !strings.Contains(policy, "default-src 'none'") || !strings.Contains(policy, "frame-ancestors 'none'") || strings.Contains(policy, "unsafe") ||
		resp.Header.Get("Referrer-Policy") != "no-referrer" {
		t.Errorf("the page's headers: %v", resp.Header)
	}
}
