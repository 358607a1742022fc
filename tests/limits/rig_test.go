// Package limits tries the limits that the manual states, on the real binary: at each limit, and one past it. The numbers
// are the manual's, and none comes from the code. The build tag bulk adds what takes too long for `make test`.
package limits

import (
	"bufio"
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"graft/internal/testrig"
)

const (
	kb = 1 << 10
	mb = 1 << 20

	patience = time.Minute
	secret   = "a secret of at least thirty-two bytes"
)

var binary = flag.String("graft", "", "the `program` to try, such as a script that caps graft's memory; by default graft is built")

func TestMain(m *testing.M) {
	if flag.Parse(); *binary == "" {
		dir, err := os.MkdirTemp("", "graft-limits-")
		if err != nil {
			panic(err)
		}
		defer os.RemoveAll(dir)
		*binary = filepath.Join(dir, "graft")
		build := exec.Command("go", "build", "-ldflags=-w", "-o", *binary, "graft/cmd/graft")
		build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
		if err := build.Run(); err != nil {
			panic(err)
		}
	}
	m.Run()
}

// bothSides wants one outcome at a limit, and another past it. An outcome need only contain its text.
func bothSides(t *testing.T, what string, limit int, at, past string, try func(n int) string) {
	t.Helper()
	for i, want := range []string{at, past} {
		if got := try(limit + i); !strings.Contains(got, want) {
			t.Errorf("%s, with %d: got %.300q, want %q", what, limit+i, got, want)
		}
	}
}

// pad returns a text of a size, with letters between its two ends.
func pad(before, after string, size int) string {
	return before + strings.Repeat("a", size-len(before)-len(after)) + after
}

// run returns the exit status and the output of a command.
func run(dir string, args ...string) string {
	cmd := exec.Command(*binary, args...)
	cmd.Dir = dir
	output, _ := cmd.CombinedOutput()
	return fmt.Sprintf("exit %d: %s", cmd.ProcessState.ExitCode(), output)
}

type gateway struct {
	t      *testing.T
	dir    string
	PID    int
	Admin  string
	Listen []string
}

// start serves a configuration, written as for Sprintf, with a limit on open files if that is not 0.
func start(t *testing.T, files int, yaml string, args ...any) *gateway {
	g, log := &gateway{t: t, dir: t.TempDir()}, new(testrig.Log)
	text := fmt.Appendf(nil, "listen: 127.0.0.1:0\nadmin: 127.0.0.1:0\n"+yaml, args...)
	testrig.Must(t, os.WriteFile(filepath.Join(g.dir, "graft.yaml"), text, 0o600))
	cmd := exec.Command(*binary, "serve")
	if files > 0 {
		cmd = exec.Command("sh", "-c", fmt.Sprintf(`ulimit -n %d && exec "$0" serve`, files), *binary)
	}
	cmd.Dir, cmd.Env, cmd.Stderr = g.dir, append(os.Environ(), "SECRET="+secret, "GOMAXPROCS=2"), log
	testrig.Must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		if _ = cmd.Wait(); t.Failed() || strings.Contains(log.String(), "panic") {
			t.Errorf("graft's log:\n%.3000s", log)
		}
	})
	log.Await(t, "msg=serving")
	testrig.Must(t, json.Unmarshal([]byte(g.file("gateway.json")), g))
	return g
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
func (g *gateway) compared(request func()) (outcome string) {
	g.api("DELETE", "/api/migrations/m/diffs", "")
	request()
	testrig.Await(g.t, "the comparison", func() bool {
		e := g.evidence()
		for reason := range e.Skipped {
			outcome = reason
		}
		if e.Compared > 0 {
			outcome = []string{"equal", "mismatch"}[e.Mismatched]
		}
		return outcome != ""
	})
	return outcome
}

// says returns a server that reads a request and answers with a text.
func says(t *testing.T, text string) string {
	return testrig.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		_, _ = io.WriteString(w, text)
	})
}
