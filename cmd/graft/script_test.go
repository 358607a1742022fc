package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"graft/internal/admin"
)

// patience bounds every wait in these tests.
const patience = 30 * time.Second

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"graft": main})
}

// TestScripts runs the transcripts in testdata against the real command. Beside testscript's own commands there are:
//
//	serve ARGS...               start `graft serve ARGS`, and set $GATEWAY and $ADMIN to its URLs
//	signal NAME [TEXT]          signal it, and wait until it has logged TEXT or, with none, ended
//	send N METHOD URL [H: V]... make N requests, with {n} counting up, and print how often each answer came
//	await TEXT                  wait until it has logged TEXT
//	settle                      wait until no comparison is under way
//	expand FILE...              expand the variables in files
//
// $LEGACY and $GO are a small shop and its imperfect port.
func TestScripts(t *testing.T) {
	t.Parallel()
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			for _, side := range []string{"legacy", "go"} {
				server := httptest.NewServer(shop(side))
				env.Defer(server.Close)
				env.Setenv(strings.ToUpper(side), server.URL)
			}
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			env.Values["gateway"] = new(gatewayProcess)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"serve":  func(ts *testscript.TestScript, _ bool, args []string) { gatewayOf(ts).start(ts, args) },
			"signal": func(ts *testscript.TestScript, _ bool, args []string) { gatewayOf(ts).signal(ts, args[0], args[1:]) },
			"await":  func(ts *testscript.TestScript, _ bool, args []string) { gatewayOf(ts).await(ts, args[0], 0) },
			"settle": func(ts *testscript.TestScript, _ bool, _ []string) { gatewayOf(ts).settle(ts) },
			"send":   send,
			"expand": func(ts *testscript.TestScript, _ bool, files []string) {
				for _, file := range files {
					text := regexp.MustCompile(`\$[A-Z]+`).ReplaceAllStringFunc(ts.ReadFile(file), func(v string) string { return ts.Getenv(v[1:]) })
					ts.Check(os.WriteFile(ts.MkAbs(file), []byte(text), 0o600))
				}
			},
		},
	})
}

func shop(side string) http.Handler {
	mux := http.NewServeMux()
	route := func(pattern, legacy, port string) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Server", side)
			w.Header().Set("Content-Type", "application/json")
			auth, _ := json.Marshal(r.Header.Get("Authorization"))
			_, _ = strings.NewReplacer("ID", r.PathValue("id"), "AUTH", string(auth)).
				WriteString(w, map[string]string{"legacy": legacy, "go": port}[side])
		})
	}
	route("GET /users/{id}", `{"id": ID, "n": 1.0}`, `{"n":1,"id":ID}`)
	route("GET /users/me", `{"auth": AUTH, "name": "\u001b[2J"}`, `{"auth": AUTH, "name": "ann"}`)
	route("GET /prices/{id}", `{"items": [{"price": "ID"}]}`, `{"items": [{"price": ID}]}`)
	route("GET /cart", `{"items": [{"price": "1"}]}`, `{"items": [{"price": 1}]}`)
	route("GET /token", `{"id": "123e4567-e89b-12d3-a456-426614174000"}`, `{"id": "00000000-e89b-12d3-a456-426614174000"}`)
	route("GET /users/{id}/orders", `[]`, `[]`)
	route("GET /{id}", `{}`, `{}`)
	route("GET /pages/{id}", `a`, `b`)
	mux.HandleFunc("GET /events", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		w.(http.Flusher).Flush()
	})
	mux.HandleFunc("GET /quotes/{id}", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"id": "%032x", "total": %d}`, time.Now().UnixNano(), len(side))
	})
	mux.HandleFunc("GET /reports/{id}", func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(map[string]int{"legacy": http.StatusOK, "go": http.StatusNotImplemented}[side])
	})
	route("POST /users/{id}", `{}`, `{}`)
	return mux
}

type gatewayProcess struct {
	cmd       *exec.Cmd
	log, data string
	ended     chan error
}

func gatewayOf(ts *testscript.TestScript) *gatewayProcess {
	return ts.Value("gateway").(*gatewayProcess)
}

func (g *gatewayProcess) start(ts *testscript.TestScript, args []string) {
	log, err := os.Create(ts.MkAbs("serve.log"))
	ts.Check(err)
	defer log.Close()
	cmd, ended := exec.Command("graft", append([]string{"serve"}, args...)...), make(chan error, 1)
	cmd.Dir, cmd.Stderr, cmd.Env = ts.MkAbs("."), log, []string{"GORACE=atexit_sleep_ms=0 halt_on_error=1"}
	ts.Check(cmd.Start())
	ts.Defer(func() { _ = cmd.Process.Kill() })
	go func() { ended <- cmd.Wait() }()
	g.cmd, g.log, g.ended = cmd, log.Name(), ended
	found := g.await(ts, `serving listen=(\S+) admin=(\S+) data=(\S+)\n`, 0)
	ts.Setenv("GATEWAY", "http://"+found[1])
	ts.Setenv("ADMIN", "http://"+found[2])
	g.data = filepath.Join(cmd.Dir, found[3])
	ts.Setenv("TOKEN", strings.TrimSpace(ts.ReadFile(filepath.Join(g.data, "admin.token"))))
}

func (g *gatewayProcess) await(ts *testscript.TestScript, pattern string, from int) []string {
	wanted := regexp.MustCompile(pattern)
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		if found := wanted.FindStringSubmatch(ts.ReadFile(g.log)[from:]); found != nil {
			return found
		}
	}
	ts.Fatalf("no %q in the log:\n%s", pattern, ts.ReadFile(g.log))
	return nil
}

func (g *gatewayProcess) signal(ts *testscript.TestScript, name string, logged []string) {
	from := len(ts.ReadFile(g.log))
	ts.Check(g.cmd.Process.Signal(map[string]os.Signal{"HUP": syscall.SIGHUP, "TERM": syscall.SIGTERM, "KILL": syscall.SIGKILL}[name]))
	if len(logged) > 0 {
		g.await(ts, logged[0], from)
	} else if err := <-g.ended; err != nil && name != "KILL" {
		ts.Fatalf("%v:\n%s", err, ts.ReadFile(g.log))
	}
}

func (g *gatewayProcess) settle(ts *testscript.TestScript) {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		var status admin.Status
		ts.Check(admin.Client{Data: g.data}.Call(context.Background(), http.MethodGet, "/api/migrations", nil, &status))
		if !slices.ContainsFunc(status.Migrations, func(m admin.Migration) bool { return m.Pending() > 0 }) {
			return
		}
	}
	ts.Fatalf("comparisons are still under way")
}

func send(ts *testscript.TestScript, _ bool, args []string) {
	count, err := strconv.Atoi(args[0])
	ts.Check(err)
	answers := map[string]int{}
	for n := range count {
		number := strings.NewReplacer("{n}", fmt.Sprint(n+1)).Replace
		req, err := http.NewRequest(args[1], number(args[2]), nil)
		ts.Check(err)
		for _, header := range args[3:] {
			name, value, _ := strings.Cut(number(header), ": ")
			req.Header.Add(name, value)
		}
		resp, err := http.DefaultClient.Do(req)
		ts.Check(err)
		_, err = io.Copy(io.Discard, resp.Body)
		ts.Check(errors.Join(err, resp.Body.Close()))
		answers[strings.TrimSpace(fmt.Sprint(resp.StatusCode, " ", resp.Header.Get("Server")))]++
	}
	for _, answer := range slices.Sorted(maps.Keys(answers)) {
		fmt.Fprintf(ts.Stdout(), "%d x %s\n", answers[answer], answer)
	}
}
