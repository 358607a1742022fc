package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/coder/websocket"

	"graft/internal/admin"
)

// running is the real command, started by way of a link that a test can repoint, and whatever it is upgraded to.
type running struct {
	t              *testing.T
	dir, binary    string
	base           string // of the configuration
	pid            int    // of the process that is serving
	listen         []string
	admin          string
	commands       admin.Client
	ended          chan struct{} // closed when every process has
	first          *exec.Cmd
	http           *http.Client
	loggedAtSignal int
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for end := time.Now().Add(patience); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(end) {
			t.Fatal("timed out until ", what)
		}
	}
}

// side returns a server that answers with its name, and echoes on a WebSocket.
func side(t *testing.T, name string) string {
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Upgrade") == "" {
			_, _ = io.WriteString(w, name)
		} else if ws, err := websocket.Accept(w, r, nil); err == nil {
			c := websocket.NetConn(context.Background(), ws, websocket.MessageText)
			defer c.Close()
			_, _ = io.Copy(c, c)
		}
	}))
	t.Cleanup(s.Close)
	return s.URL
}

func startService(t *testing.T, more string, env ...string) *running {
	return startConfigured(t, fmt.Sprintf(`
listen: [127.0.0.1:0, 127.0.0.1:0]
admin: 127.0.0.1:0
upstreams: {app: %s, port: %s}
routes: [{to: app, migration: m}, {path: /ws, to: app}]
migrations: {m: {to: port}}
`, side(t, "legacy"), side(t, "go")), more, env...)
}

func startConfigured(t *testing.T, base, more string, env ...string) *running {
	r := &running{t: t, dir: t.TempDir(), http: &http.Client{Timeout: patience, Transport: new(http.Transport)}}
	r.commands.Data = r.path("data")
	r.base = base
	r.configure("data: data\n" + more)
	var err error
	r.binary, err = exec.LookPath("graft")
	must(t, err)
	r.install(r.binary)
	r.launch(env...)
	return r
}

// launch starts the command, when no process of it is running.
func (r *running) launch(env ...string) {
	t, ended := r.t, make(chan struct{})
	r.ended, r.loggedAtSignal = ended, 0
	log, err := os.Create(r.path("log"))
	must(t, err)
	defer log.Close()
	// Each process inherits this pipe as its output, so that it ends when the last of them does.
	alive, output, err := os.Pipe()
	must(t, err)
	defer output.Close()
	r.first = exec.Command(r.path("graft"), "serve")
	r.first.Dir, r.first.Stdout, r.first.Stderr = r.dir, output, log
	r.first.Env, r.first.SysProcAttr = append(env, "PATH="+r.dir, "GORACE=atexit_sleep_ms=0 halt_on_error=1"), &syscall.SysProcAttr{Setpgid: true}
	must(t, r.first.Start())
	first := r.first
	go func() {
		defer close(ended)
		defer alive.Close()
		_, _ = io.Copy(io.Discard, alive)
	}()
	t.Cleanup(func() {
		_ = syscall.Kill(-first.Process.Pid, syscall.SIGKILL) // the id is still ours, since it has not been waited for
		_ = first.Wait()
		<-ended
		if log := r.read("log"); t.Failed() || strings.Contains(log, "DATA RACE") || strings.Contains(log, "panic") {
			t.Error("the log:\n", log)
		}
	})
	found := r.await(`serving listen=(\S+) admin=(\S+)`)
	r.pid, r.listen, r.admin = r.first.Process.Pid, strings.Split(found[1], ","), found[2]
}

func (r *running) path(name string) string { return filepath.Join(r.dir, name) }

func (r *running) read(name string) string {
	text, _ := os.ReadFile(r.path(name))
	return string(text)
}

func (r *running) configure(more string) {
	must(r.t, os.WriteFile(r.path("graft.yaml"), []byte(r.base+more), 0o600))
}

func (r *running) install(binary string) {
	_ = os.Remove(r.path("graft"))
	must(r.t, os.Symlink(binary, r.path("graft")))
}

// await waits for a pattern in what has been logged since the last signal.
func (r *running) await(pattern string) (found []string) {
	r.t.Helper()
	wanted := regexp.MustCompile(pattern + `.*\n`)
	eventually(r.t, pattern+" is logged", func() bool {
		found = wanted.FindStringSubmatch(r.read("log")[r.loggedAtSignal:])
		return found != nil
	})
	return found
}

func (r *running) signal(sig syscall.Signal, logged string) []string {
	r.t.Helper()
	r.loggedAtSignal = len(r.read("log"))
	must(r.t, syscall.Kill(r.pid, sig))
	return r.await(logged)
}

func (r *running) upgrade() {
	r.t.Helper()
	r.pid, _ = strconv.Atoi(r.signal(syscall.SIGUSR2, `upgraded pid=(\d+)`)[1])
	r.await("serving listen=" + strings.Join(r.listen, ",") + " admin=" + r.admin)
}

func (r *running) awaitEnd() {
	r.t.Helper()
	select {
	case <-r.ended:
	case <-time.After(patience):
		r.t.Fatal("a process is still running")
	}
}

// get returns a status and body, or else the error.
func (r *running) get(url string, headers ...string) string {
	req, _ := http.NewRequest(http.MethodGet, "http://"+url, nil)
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	resp, err := r.http.Do(req)
	if err != nil {
		return err.Error()
	}
	defer resp.Body.Close()
	text, _ := io.ReadAll(resp.Body)
	return fmt.Sprint(resp.StatusCode, " ", string(text))
}

func (r *running) status() (admin.Migration, error) {
	var status admin.Status
	if err := r.commands.Call(context.Background(), http.MethodGet, "/api/migrations", nil, &status); err != nil {
		return admin.Migration{}, err
	}
	return status.Migrations[0], nil
}

// webSocket returns a function that fails unless the socket still echoes, and one that closes it.
func (r *running) webSocket() (check, end func()) {
	ctx, cancel := context.WithTimeout(context.Background(), 4*patience)
	r.t.Cleanup(cancel)
	ws, _, err := websocket.Dial(ctx, "ws://"+r.listen[0]+"/ws", nil)
	must(r.t, err)
	return func() {
		r.t.Helper()
		must(r.t, ws.Write(ctx, websocket.MessageText, []byte("ping")))
		_, _, err := ws.Read(ctx)
		must(r.t, err)
	}, func() { _ = ws.CloseNow() }
}

// traffic is clients on kept and on new connections, and a command, all of which must never fail.
type traffic struct {
	t        *testing.T
	answered atomic.Int64
	stopped  atomic.Bool
	clients  sync.WaitGroup
}

func newTraffic(t *testing.T) *traffic {
	l := &traffic{t: t}
	t.Cleanup(l.stop)
	return l
}

func (l *traffic) repeat(do func() error) {
	l.clients.Go(func() {
		for ; !l.stopped.Load(); time.Sleep(time.Millisecond) {
			if err := do(); err != nil {
				l.t.Error(err)
				return
			}
		}
	})
}

func (l *traffic) stop() {
	l.stopped.Store(true)
	l.clients.Wait()
}

func (r *running) load() *traffic {
	l := newTraffic(r.t)
	for i := range 4 {
		transport := &http.Transport{DisableKeepAlives: i < 2}
		r.t.Cleanup(transport.CloseIdleConnections)
		client := &http.Client{Transport: transport, Timeout: patience}
		l.repeat(func() error {
			// With a body that it cannot make again, net/http cannot hide a failure by a second try.
			req, _ := http.NewRequest(http.MethodGet, "http://"+r.listen[i%2], io.MultiReader(strings.NewReader("x")))
			req.ContentLength = 1
			resp, err := client.Do(req)
			if err != nil {
				return err
			}
			defer resp.Body.Close()
			if text, err := io.ReadAll(resp.Body); err != nil || string(text) != "legacy" {
				return fmt.Errorf("%s %q (%w)", resp.Status, text, err)
			}
			l.answered.Add(1)
			return nil
		})
	}
	l.repeat(func() error {
		_, err := r.status()
		return err
	})
	return l
}

// flow waits until more requests have been answered.
func (l *traffic) flow() {
	l.t.Helper()
	goal := l.answered.Load() + 100
	eventually(l.t, "requests are answered", func() bool { return l.answered.Load() >= goal || l.t.Failed() })
}
