// Package limits tries the limits that the manual states, on the real binary: at each limit, and one past it. The numbers
// are the manual's, and none comes from the code. The build tag bulk adds what takes too long for `make test`, and caps
// the memory of all that is tried.
package limits

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"graft/internal/memory/memorytest"
	"graft/internal/testrig"
)

const (
	kb = 1 << 10
	mb = 1 << 20

	// usualCap is in MB.
	usualCap = 512

	patience = time.Minute
	secret   = "a secret of at least thirty-two bytes"
)

// capped is set with the build tag bulk.
var capped bool

var (
	// programs is the folder of what is built for all tests.
	programs string
	building sync.Once
)

func TestMain(m *testing.M) {
	var err error
	if programs, err = os.MkdirTemp("", "graft-limits-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(programs)
	m.Run()
}

func graft(t *testing.T) string {
	building.Do(func() { testrig.Build(t, programs, "graft/cmd/graft") })
	return filepath.Join(programs, "graft")
}

// bothSides wants one outcome at a limit, and another past it. An outcome need only contain its text.
func bothSides(t *testing.T, what string, limit int, at, past string, try func(n int) string) {
	t.Helper()
	around(t, what, limit, limit+1, at, past, try)
}

// around is bothSides for a limit that also counts some bytes of graft's own.
func around(t *testing.T, what string, below, above int, at, past string, try func(n int) string) {
	t.Helper()
	for i, n := range []int{below, above} {
		if got, want := try(n), []string{at, past}[i]; !strings.Contains(got, want) {
			t.Errorf("%s, with %d: got %.300q, want %q", what, n, got, want)
		}
	}
}

// pad returns a text of a size, with letters between its two ends.
func pad(before, after string, size int) string {
	return before + strings.Repeat("a", size-len(before)-len(after)) + after
}

// rig runs programs in one folder, and under one cap on their memory.
type rig struct {
	t     *testing.T
	dir   string
	graft string
	group *memorytest.Cgroup
	// files is the limit on a gateway's open files, unless it is 0.
	files int
}

func newRig(t *testing.T, capMB int64) *rig {
	r := &rig{t: t, dir: t.TempDir(), graft: graft(t)}
	if capped {
		var err error
		r.group, err = memorytest.New(t, capMB*mb)
		testrig.Must(t, err)
		t.Cleanup(func() { t.Logf("the cgroup's peak: %d of %d MB", r.group.Peak()/mb, capMB) })
	}
	return r
}

func (r *rig) path(name string) string { return filepath.Join(r.dir, name) }

func (r *rig) write(name, text string) {
	testrig.Must(r.t, os.WriteFile(r.path(name), []byte(text), 0o600))
}

func (r *rig) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	if r.group != nil {
		cmd = r.group.Command(name, args...)
	}
	cmd.Dir, cmd.Env = r.dir, append(os.Environ(), "SECRET="+secret, "GOMAXPROCS=2")
	return cmd
}

// outcome returns the exit status and the output of a command.
func outcome(cmd *exec.Cmd) string {
	output, _ := cmd.CombinedOutput()
	return fmt.Sprintf("exit %d: %s", cmd.ProcessState.ExitCode(), output)
}

// run returns the outcome of one of graft's commands.
func (r *rig) run(args ...string) string { return outcome(r.command(r.graft, args...)) }

type gateway struct {
	*rig
	cmd    *exec.Cmd
	log    *testrig.Log
	Admin  string
	Listen []string
}

func start(t *testing.T, yaml string, args ...any) *gateway {
	return newRig(t, usualCap).start(yaml, args...)
}

// start serves a configuration, written as for Sprintf.
func (r *rig) start(yaml string, args ...any) *gateway {
	r.write("graft.yaml", fmt.Sprintf("listen: 127.0.0.1:0\nadmin: 127.0.0.1:0\n"+yaml, args...))
	g := &gateway{rig: r}
	g.serve()
	return g
}

func (g *gateway) serve() {
	cmd, log := g.command(g.graft, "serve"), new(testrig.Log)
	if g.files > 0 {
		cmd = g.command("sh", "-c", fmt.Sprintf(`ulimit -n %d && exec "$0" serve`, g.files), g.graft)
	}
	cmd.Stderr, g.cmd, g.log = log, cmd, log
	testrig.Must(g.t, cmd.Start())
	g.t.Cleanup(func() {
		if capped && cmd.ProcessState == nil {
			g.t.Logf("the gateway's peak: %d MB resident", g.peak())
		}
		_ = cmd.Process.Kill()
		if _ = cmd.Wait(); g.t.Failed() || strings.Contains(log.String(), "panic") {
			g.t.Errorf("graft's log:\n%.3000s", log)
		}
	})
	log.Await(g.t, "msg=serving")
	testrig.Must(g.t, json.Unmarshal([]byte(g.file("gateway.json")), g))
}

// peak returns the most MB that the gateway has had resident, or 0 if it has ended.
func (g *gateway) peak() (peak int) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", g.cmd.Process.Pid))
	_, line, _ := strings.Cut(string(status), "VmHWM:")
	_, _ = fmt.Sscan(line, &peak)
	return peak / kb
}

func (g *gateway) file(name string) string {
	text, err := os.ReadFile(filepath.Join(g.dir, "graft-data", name))
	testrig.Must(g.t, err)
	return strings.TrimSpace(string(text))
}

var client = &http.Client{Timeout: patience, Transport: &http.Transport{DisableCompression: true}}

// fetch returns the status, a space and the body, or else the error. Headers come as names and values in turn.
func fetch(client *http.Client, method, url, body string, headers ...string) string {
	request, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		return err.Error()
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Add(headers[i], headers[i+1])
	}
	request.Host = cmp.Or(request.Header.Get("Host"), request.Host)
	response, err := client.Do(request)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return err.Error()
	}
	return fmt.Sprintf("%d %s", response.StatusCode, text)
}

func (g *gateway) do(method, target, body string, headers ...string) string {
	return fetch(client, method, "http://"+g.Listen[0]+target, body, headers...)
}

func (g *gateway) api(method, path, body string) string {
	return fetch(client, method, "http://"+g.Admin+path, body, "Authorization", "Bearer "+g.file("admin.token"))
}

func dial(t *testing.T, address string) net.Conn {
	conn, err := net.Dial("tcp", address)
	testrig.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	testrig.Must(t, conn.SetDeadline(time.Now().Add(patience)))
	return conn
}

// finalStatus sends bytes as they are, and returns the first status that is no 1xx.
func finalStatus(conn net.Conn, request string) string {
	_, _ = io.WriteString(conn, request)
	for reader := bufio.NewReader(conn); ; {
		response, err := http.ReadResponse(reader, nil)
		if err != nil {
			return err.Error()
		}
		if response.StatusCode >= http.StatusOK {
			return response.Status
		}
	}
}

// evidence is the status of the migration m.
type evidence struct {
	Eligible, Compared, Mismatched int
	Skipped                        map[string]int
}

func (g *gateway) evidence() evidence {
	var status struct{ Migrations []evidence }
	text := g.api("GET", "/api/migrations/m", "")
	if json.Unmarshal([]byte(strings.TrimPrefix(text, "200 ")), &status) != nil || len(status.Migrations) != 1 {
		g.t.Fatalf("the status is %.300s", text)
	}
	return status.Migrations[0]
}

// compared makes a request that m finds eligible, and returns "equal", "mismatch" or why it was skipped.
func (g *gateway) compared(request func()) (result string) {
	g.api("DELETE", "/api/migrations/m/diffs", "")
	request()
	testrig.Await(g.t, "the comparison", func() bool {
		e := g.evidence()
		for reason := range e.Skipped {
			result = reason
		}
		if e.Compared > 0 {
			result = []string{"equal", "mismatch"}[e.Mismatched]
		}
		return result != ""
	})
	return result
}

// says returns a server that reads a request and answers with a text.
func says(t *testing.T, text string) string {
	return testrig.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		_, _ = io.WriteString(w, text)
	})
}
