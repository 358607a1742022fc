//go:build linux

// Package install tests graft as it is installed: a real binary, far from the checkout, run by an ordinary user.
//
// By itself it packs today's source with the usual build cache. `make dist` sets GRAFT_RELEASE to the folder of a release, and
// adds the checks that have to compile, with -tags release.
package install

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"graft/internal/testrig"
)

const checkout = "../.."

// nobody is who root runs graft as. Anyone else runs it as themselves.
const nobody = 65534

var (
	// scratch is a folder that every user can pass through.
	scratch string
	// release holds the archive and the .deb for this machine, which are unpacked in scratch.
	release, deb string
	// packaged is the binary of the .deb.
	packaged string
)

func TestMain(m *testing.M) {
	err := unpack()
	if err == nil {
		m.Run()
	}
	if _ = os.RemoveAll(scratch); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func unpack() (err error) {
	syscall.Umask(0o022)
	if scratch, err = os.MkdirTemp("", "graft-install-"); err != nil {
		return err
	}
	if err := os.Chmod(scratch, 0o755); err != nil {
		return err
	}
	if release = os.Getenv("GRAFT_RELEASE"); release == "" {
		release = scratch
		if _, err := shell(checkout, `CGO_ENABLED=0 go build -trimpath -ldflags='-s -w' -o "$1/built" ./cmd/graft
			LEVEL=1 dist/pack.sh "$1/built" "$2" "$1/built" "$1"`, scratch, "linux/"+runtime.GOARCH); err != nil {
			return err
		}
	}
	debs, _ := filepath.Glob(filepath.Join(release, "graft_*_"+runtime.GOARCH+"*.deb"))
	if len(debs) != 1 {
		return fmt.Errorf("%s has %d packages for this machine", release, len(debs))
	}
	deb, packaged = debs[0], filepath.Join(scratch, "root/usr/bin/graft")
	_, err = shell(scratch, `dpkg-deb --raw-extract "$1" root`, deb)
	return err
}

// shell runs a script as the test's own user, until a command fails.
func shell(dir, script string, args ...string) (string, error) {
	cmd := exec.Command("bash", append([]string{"-euo", "pipefail", "-c", script, "bash"}, args...)...)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", script, err, out)
	}
	return string(out), err
}

func mustShell(t *testing.T, dir, script string, args ...string) string {
	t.Helper()
	out, err := shell(dir, script, args...)
	testrig.Must(t, err)
	return out
}

// user is an ordinary one, with an empty home and none of the test's environment.
type user struct {
	*testing.T
	home string
	env  []string
}

func newUser(t *testing.T, binary string) *user {
	home, err := os.MkdirTemp(scratch, "home")
	testrig.Must(t, err)
	u := &user{t, home, []string{"HOME=" + home, "PATH=" + filepath.Dir(binary) + ":/usr/bin:/bin"}}
	u.own()
	return u
}

// own gives the user whatever the test has put in its home.
func (u *user) own() {
	if os.Getuid() == 0 {
		testrig.Must(u, filepath.WalkDir(u.home, func(path string, _ fs.DirEntry, _ error) error { return os.Lchown(path, nobody, nobody) }))
	}
}

func (u *user) path(name string) string { return filepath.Join(u.home, name) }

func (u *user) read(name string) string { return readFile(u.T, u.path(name)) }

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	testrig.Must(t, err)
	return string(text)
}

func (u *user) write(name, text string) {
	testrig.Must(u, os.MkdirAll(filepath.Dir(u.path(name)), 0o700))
	testrig.Must(u, os.WriteFile(u.path(name), []byte(text), 0o600))
	u.own()
}

func (u *user) command(script string) *exec.Cmd {
	cmd := exec.CommandContext(u.Context(), "/bin/bash", "-ec", script)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = u.home, u.env, &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	if os.Getuid() == 0 {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	return cmd
}

// run fails unless a script succeeds, and prints something that matches each pattern.
func (u *user) run(script string, patterns ...string) string {
	u.Helper()
	out, err := u.command(script).CombinedOutput()
	if err != nil {
		u.Fatalf("%s: %v\n%s", script, err, out)
	}
	matches(u.T, script, string(out), patterns...)
	return string(out)
}

func matches(t *testing.T, what, text string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(text) {
			t.Errorf("%s: no %s in\n%.3000s", what, pattern, text)
		}
	}
}

// gateway is a running `graft serve`.
type gateway struct {
	*user
	url, admin string
	pid        int
	log        testrig.Log
	ended      context.Context
}

// serve starts the gateway of graft.yaml. before gets its process while that is still a shell.
func (u *user) serve(before ...func(pid int)) *gateway {
	u.Helper()
	g, cmd := &gateway{user: u}, u.command("read; exec graft serve")
	cmd.Stderr = &g.log
	hold, err := cmd.StdinPipe()
	testrig.Must(u, err)
	testrig.Must(u, cmd.Start())
	ended, end := context.WithCancelCause(context.Background())
	g.pid, g.ended = cmd.Process.Pid, ended
	go func() { end(cmd.Wait()) }()
	u.Cleanup(func() {
		if <-ended.Done(); u.Failed() {
			u.Logf("the gateway's log:\n%.5000s", g.log.String())
		}
	})
	for _, do := range before {
		do(g.pid)
	}
	_, _ = io.WriteString(hold, "\n")
	var found []string
	testrig.Await(u, "the gateway", func() bool {
		found = regexp.MustCompile(`serving listen=(\S+) admin=(\S+) `).FindStringSubmatch(g.log.String())
		return found != nil || ended.Err() != nil
	})
	if found == nil {
		u.Fatal("the gateway ended: ", context.Cause(ended))
	}
	g.url, g.admin = "http://"+found[1], "http://"+found[2]
	return g
}

func (g *gateway) stop() {
	testrig.Must(g, syscall.Kill(g.pid, syscall.SIGTERM))
	<-g.ended.Done()
}

// counts are those of a migration in `graft status`.
type counts struct {
	Eligible, Compared, Mismatched int
	Skipped                        map[string]int
}

func (g *gateway) counts(migration string) counts {
	var status struct{ Migrations []counts }
	testrig.Must(g, json.Unmarshal([]byte(g.run("graft status --json "+migration)), &status))
	return status.Migrations[0]
}

var client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 256}}

// fetch returns a status and a body, or else the error. With content, it posts that as JSON.
func fetch(ctx context.Context, url, token, content string) string {
	req, _ := http.NewRequestWithContext(ctx, http.MethodGet, url, strings.NewReader(content))
	if content != "" {
		req.Method = http.MethodPost
		req.Header.Set("Content-Type", "application/json")
	}
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+strings.TrimSpace(token))
	}
	resp, err := client.Do(req)
	if err != nil {
		return err.Error()
	}
	defer resp.Body.Close()
	text, _ := io.ReadAll(resp.Body)
	return fmt.Sprint(resp.StatusCode, " ", string(text))
}

// side starts a service that answers JSON.
func side(t *testing.T, answer func(*http.Request) string) string {
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, answer(r))
	}))
	t.Cleanup(s.Close)
	return s.URL
}

func saying(text string) func(*http.Request) string {
	return func(*http.Request) string { return text }
}

// configure writes the starter file, with free ports and two services.
func (u *user) configure(legacy, port string) {
	u.run("graft init")
	u.write("graft.yaml", strings.NewReplacer(
		"127.0.0.1:8080", "127.0.0.1:0", "127.0.0.1:8081", "127.0.0.1:0", "http://127.0.0.1:5000", legacy, "http://127.0.0.1:6000", port,
	).Replace(u.read("graft.yaml")))
}

// servesAndRamps follows a new user from `graft init` to a rollback.
func (u *user) servesAndRamps() {
	u.run(`test "$(id -u)" != 0`)
	u.configure(side(u.T, saying(`{"n":1}`)), side(u.T, saying(`{"n":2}`)))
	g := u.serve()
	u.run("graft ramp "+g.url+` --expect-body '"n":1' --rates 20 --step 500ms --warmup 100ms --p99 5s`, "can take at least 20 requests")
	matches(u.T, "the report", u.read("graft-ramp/report.html"), "<svg")
	testrig.Await(u, "a mismatch", func() bool { return g.counts("all").Mismatched > 0 })
	u.run("graft diffs all", `\$\.n`)
	u.run("graft move all 100%; graft rollback all", "100% -> shadow")
	page := fetch(u.Context(), g.admin+"/dashboard/", u.read("graft-data/admin.token"), "")
	matches(u.T, "the dashboard", page, `\A200 `, "<script")
	g.stop()
}
