package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"graft/internal/admin"
	"graft/internal/testrig"
)

// walk is a reader of the manual who has graft, a shop at the address that the pages give legacy, and its port at Go's.
type walk struct {
	*testrig.Reader
	t                   *testing.T
	legacy, listen, api string
	// mended makes the port answer /users/me as legacy does.
	mended atomic.Bool
}

func newWalk(t *testing.T, page string) *walk {
	t.Parallel()
	w, sides := &walk{t: t, listen: testrig.FreeAddr(t), api: testrig.FreeAddr(t)}, [2]http.Handler{shop("legacy"), shop("go")}
	legacy, port := httptest.NewServer(sides[0]), httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if w.mended.Load() && r.URL.Path == "/users/me" {
			sides[0].ServeHTTP(rw, r)
		} else {
			sides[1].ServeHTTP(rw, r)
		}
	}))
	t.Cleanup(legacy.Close)
	t.Cleanup(port.Close)
	w.legacy = legacy.Listener.Addr().String()
	w.Reader = testrig.NewReader(t, page,
		"127.0.0.1:5000", w.legacy, "127.0.0.1:6000", port.Listener.Addr().String(), "127.0.0.1:8080", w.listen, "127.0.0.1:8081", w.api)
	graft, err := exec.LookPath("graft")
	must(t, err)
	must(t, os.Mkdir(w.Folder+"/bin", 0o755))
	must(t, os.Symlink(graft, w.Folder+"/bin/graft"))
	return w
}

// serve starts a gateway. Its default addresses may be anyone's, so it is given others.
func (w *walk) serve(command string) (stop func()) {
	if strings.Contains(command, "--legacy") {
		command += " --listen 127.0.0.1:8080 --admin 127.0.0.1:8081"
	}
	log, stop := w.Start("exec " + command)
	log.Await(w, "serving listen="+w.listen)
	return stop
}

// serveFile starts a gateway on an example of graft.yaml.
func (w *walk) serveFile(text string) {
	w.Write("graft.yaml", w.Swap("listen: 127.0.0.1:8080\nadmin: 127.0.0.1:8081\n"+text))
	w.serve("graft serve")
}

// visit gets paths, in which curl expands [1-9], as one user. It returns who answered each, when all have been compared.
func (w *walk) visit(paths ...string) string {
	answered := ""
	for _, path := range paths {
		answered += w.Run(`curl -fsS -o /dev/null -w '%header{server} ' -H 'X-User-Id: ann' '127.0.0.1:8080` + path + "'")
	}
	eventually(w.t, "all is compared", func() bool {
		var status admin.Status
		must(w.t, admin.Client{Data: w.Folder + "/graft-data"}.Call(w.Context(), http.MethodGet, "/api/migrations", nil, &status))
		return status.Migrations[0].Pending() == 0
	})
	return strings.TrimSpace(answered)
}

func (w *walk) expectFrom(side, path string) {
	w.Helper()
	if got := w.visit(path); got != side {
		w.Errorf("%s was answered by %s, not %s", path, got, side)
	}
}

func TestManualQuickStart(t *testing.T) {
	w := newWalk(t, "README.md")
	w.serve(w.Command("graft serve --legacy").Text)
	w.visit("/users/[1-100]", "/prices/1")
	w.Follow("graft status", "GET /users/{id}", "ready", "migration: all-ready")
	curl := regexp.MustCompile(`curl .*`).FindString(w.Follow("graft diffs all", "$.items[*].price"))
	w.Run(curl, `{"price": 1}`)
	w.Follow("graft move all", "5%")
	w.Follow("graft rollback all", "shadow")
	w.expectFrom("legacy", "/users/1")
}

func TestManualMovesARoute(t *testing.T) {
	w := newWalk(t, "docs/migrating.md")
	stop := w.serve(w.Command("graft serve --legacy").Text)
	w.visit("/token")
	w.Follow("graft diffs all", "$.id")
	w.Follow("graft diffs all --suggest")
	w.Follow("graft diffs all --rule '{path: $.id, as: uuid}'", "goes away")
	w.Follow("graft diffs all --clear")
	w.visit("/users/[1-100]", "/prices/1")
	w.Swaps = append(w.Swaps, "GROUP", "1ea72bc1")
	w.Follow("graft accept all GROUP --why TEXT")
	w.Follow("graft status", "ready")
	w.Write("graft.yaml", w.Follow("graft status --yaml"))
	stop()
	w.serve("graft serve")
	w.Follow("graft move all-ready 25%")
	w.Follow("graft move all-ready done")
	w.expectFrom("go", "/users/1")
	w.expectFrom("legacy", "/prices/1")
	w.Follow("graft rollback all-ready")
	w.expectFrom("legacy", "/users/1")
	w.Follow("graft routes", "/users/{id}")
}

const movingShop = `
upstreams: {monolith: http://127.0.0.1:5000, port: http://127.0.0.1:6000}
routes: [{to: monolith, migration: shop}]
migrations: {shop: {to: port}}
`

func TestManualGoesFromMismatchToFix(t *testing.T) {
	w := newWalk(t, "docs/fixing.md")
	w.serveFile(movingShop)
	w.visit("/prices/2", "/users/me")
	w.mended.Store(true)
	w.Env = append(w.Env, "TOKEN=t", "SESSION=s", "KEY=k", "GOPROXY=off")
	w.Write("headers.txt", "Authorization: Bearer t\n")
	shown := w.Command("graft replay shop").Output
	for _, part := range []string{"graft replay shop", "--value", "@headers.txt"} {
		if output, err := w.Try(w.Command(part).Text + " 2>/dev/null"); err == nil || output != shown {
			t.Errorf("%s ends with %v, and prints:\n%s\nThe page shows:\n%s", part, err, output, shown)
		}
	}

	w.Write("go.mod", "module example.com/shop\n\ngo 1.24\n")
	w.Follow("--go-test")
	if output, _ := w.Try(w.Command("go test").Text); strings.Count(output, "--- FAIL") != 1 || !strings.Contains(output, "$.items[*].price") {
		t.Errorf("just the test of the price must fail:\n%s", output)
	}
}

func TestManualUpgradesAndProfiles(t *testing.T) {
	w := newWalk(t, "docs/operations.md")
	w.serveFile(movingShop)
	w.Swaps = append(w.Swaps, "seconds=20", "seconds=1")
	w.Follow("/debug/pprof/profile")
	w.Run("gzip -t cpu.pprof")
	before := w.Run("jq .pid graft-data/gateway.json")
	w.Follow("kill -USR2")
	eventually(t, "another process serves", func() bool { return w.Run("jq .pid graft-data/gateway.json") != before })
	w.expectFrom("legacy", "/users/1")
}

func TestManualMeasuresHeadroom(t *testing.T) {
	w := newWalk(t, "docs/ramp.md")
	w.serveFile(movingShop)
	w.Write("access.log", `10.1.2.3 - - [05/Jan/2026:09:30:00 +0000] "GET /prices/7 HTTP/1.1" 200 312`+"\n")
	w.Swaps = append(w.Swaps, "4100,4200", strconv.Itoa(os.Getpid()))
	w.Run(w.Command("graft ramp").Text+" --step 20ms --warmup 0", "legacy", "go")
	w.Run("ls headroom; cp -r headroom old; cp -r headroom new", "report.html", "result.json", "steps.csv")
	w.Follow("graft report old new")
	w.Run("ls changes", "comparison.html")

	var shown, written any
	text, err := os.ReadFile(filepath.Join(w.Folder, "headroom", "result.json"))
	must(t, err)
	must(t, json.Unmarshal(text, &written))
	must(t, json.Unmarshal([]byte(w.Example("json", `"targets"`)), &shown))
	hasFields(t, "result.json", written, shown)
}

// hasFields fails for each field that a page shows, and that is missing or of another type. A list stands for its first item.
func hasFields(t *testing.T, path string, got, shown any) {
	if fmt.Sprintf("%T", got) != fmt.Sprintf("%T", shown) {
		t.Errorf("%s is %v, and the page shows %v", path, got, shown)
		return
	}
	switch shown := shown.(type) {
	case []any:
		hasFields(t, path+"[0]", got.([]any)[0], shown[0])
	case map[string]any:
		for name, value := range shown {
			hasFields(t, path+"."+name, got.(map[string]any)[name], value)
		}
	}
}

func TestManualLogsInAndLocksOut(t *testing.T) {
	w := newWalk(t, "docs/auth.md")
	// graft signs the tokens itself, so their issuer is only a name.
	example := strings.Replace(testrig.Example(t, w.Page, "yaml", "issue:"), "https://shop.example.com", "shop", 1)
	w.serveFile("events: {}\nupstreams: {monolith: " + testrig.Gunicorn(t, "testdata/shop", "shop:app") + "}\n" + example)
	login := func(password string) string {
		return w.Run(`curl -sS -o /dev/null -w '%{http_code} %header{x-auth-token}' --json '{"name": "bob", "password": "` + password + `"}' 127.0.0.1:8080/login`)
	}
	for range 5 {
		login("guess")
	}
	if got := login("hunter2-right"); got != "429 " {
		t.Errorf("a locked account got %s", got)
	}
	times, listing := regexp.MustCompile(`\d+m\d+s|15m`), w.Command("graft lockouts")
	if got := w.Run(listing.Text); times.ReplaceAllString(got, "") != times.ReplaceAllString(listing.Output, "") {
		t.Errorf("the lockouts are:\n%s", got)
	}
	w.Follow("--lift bob")
	logout := `curl -sS -o /dev/null -w '%{http_code}' -X POST 127.0.0.1:8080/logout -H 'Authorization: Bearer ` + strings.TrimPrefix(login("hunter2-right"), "200 ") + "'"
	w.Run(logout, "404") // from the shop, which has no such page
	w.Run(logout, "401")

	var shown, written any
	eventually(t, "an event is written", func() bool {
		text, _ := os.ReadFile(w.Folder + "/graft-data/events.jsonl")
		return json.NewDecoder(strings.NewReader(string(text))).Decode(&written) == nil
	})
	must(t, json.Unmarshal([]byte(testrig.Example(t, "docs/events.md", "json", "login.failed")), &shown))
	hasFields(t, "the event", written, shown)
}

func TestManualTakesRoutesFromNATS(t *testing.T) {
	w, bus := newWalk(t, "docs/nats.md"), natsSender(t)
	_, port, _ := strings.Cut(w.legacy, ":")
	w.Swaps = append(w.Swaps, "nats://127.0.0.1:4222", bus.ConnectedUrl(), `"port": 5000`, `"port": `+port)
	w.serveFile(w.Example("yaml", "nats:") + w.Example("yaml", "registered:"))
	// The words go to Go's client, in place of the command that is built on it.
	words := strings.Split(w.Run(`nats() { printf '%s\n' "$@"; }; `+w.Command("nats pub").Text), "\n")
	eventually(t, "the route is registered", func() bool {
		must(t, bus.Publish(words[1], []byte(words[2])))
		return w.Run("curl -sS -H 'Host: shop.example.com' 127.0.0.1:8080/users/1/orders") == "[]"
	})

	// A replay finds the Go side's servers as an extra call does.
	_, goPort, _ := strings.Cut(w.Swap("127.0.0.1:6000"), ":")
	must(t, bus.Publish(words[1], []byte(strings.NewReplacer(port, goPort, "shop.example.com", "shop-go.internal").Replace(words[2]))))
	eventually(t, "a mismatch is found", func() bool {
		return strings.Contains(w.Run("curl -sS -H 'Host: shop.example.com' 127.0.0.1:8080/users/me >/dev/null; graft diffs shop"), "$.name")
	})
	w.mended.Store(true)
	w.Run("graft replay shop", "1 same")
}

func TestManualDecidesFlags(t *testing.T) {
	t.Parallel()
	r := testrig.NewReader(t, "docs/flags.md")
	r.Write("flags.yaml", r.Command("cat flags.yaml").Output)
	r.Follow(`"flag": "new_checkout"`)
	r.Write("flags.yaml", r.Example("yaml", "nordic-adults"))
	r.Follow("--explain")
}
