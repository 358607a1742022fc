package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"graft/internal/admin"
)

func contains(t *testing.T, got string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(got, want) {
			t.Errorf("no %q in %.5000q", want, got)
		}
	}
}

func (r *running) move(to string) error {
	return r.commands.Call(context.Background(), http.MethodPost, admin.Path("m", "move"), admin.Move{Stage: to}, new(admin.Changes))
}

func TestReloadUpgradeAndDrainDropNothing(t *testing.T) {
	t.Parallel()
	r := startService(t, "log: {access: access.log}")
	var checks, ends []func()
	l := r.load()
	step := func(change func()) {
		t.Helper()
		check, end := r.webSocket()
		checks, ends = append(checks, check), append(ends, end)
		l.flow()
		change()
		l.flow()
		for _, check := range checks {
			check()
		}
	}
	step(r.upgrade)
	step(r.upgrade) // while the first process still has its WebSocket
	step(func() {
		r.configure("data: data\nlog: {access: access.log}\ntimeouts: {drain: 1h}")
		r.signal(syscall.SIGHUP, "reloaded")
	})
	contains(t, r.get(r.admin+"/health"), "200 ok")
	step(func() { r.signal(syscall.SIGTERM, "draining") })
	contains(t, r.get(r.admin+"/health"), "503 draining")
	l.stop()

	total := l.answered.Load()
	eventually(t, "the three processes' evidence adds up", func() bool {
		m, err := r.status()
		return err == nil && m.Answered.Legacy == total && m.Eligible == total && m.Pending() == 0
	})
	changes, err := r.commands.Rollback(context.Background(), "m", "", nil)
	if err != nil || changes.Warnings != nil {
		t.Error("a rollback in the drain: ", changes, err)
	}
	for _, end := range ends {
		end()
	}
	eventually(t, "each request has a line", func() bool { return int64(strings.Count(r.read("access.log"), `"side":"legacy"`)) == total })
	must(t, syscall.Kill(-r.first.Process.Pid, syscall.SIGTERM)) // as systemd does
	r.await("stopping")
	r.http.CloseIdleConnections()
	_ = syscall.Kill(-r.first.Process.Pid, syscall.SIGINT)
	r.awaitEnd()
	if _, err := r.status(); !errors.Is(err, admin.ErrNoGateway) || r.read("data/gateway.json") != "" {
		t.Error("after the stop: ", err)
	}
}

func TestDrainEndsByItself(t *testing.T) {
	t.Parallel()
	r := startService(t, "timeouts: {drain: 50ms}")
	r.signal(syscall.SIGTERM, "draining.*\n.*stopping")
	r.awaitEnd()
}

func TestBadUpgradeLeavesTheOldProcessServing(t *testing.T) {
	t.Parallel()
	r := startService(t, "")
	check, _ := r.webSocket()
	l := r.load()
	fails := func(why string) {
		t.Helper()
		r.signal(syscall.SIGUSR2, "old process is still serving.*"+why)
		l.flow()
		check()
		contains(t, r.read("data/gateway.json"), fmt.Sprintf(`"pid":%d,`, r.pid))
	}
	r.configure("data: data\nrootes: []")
	fails(`graft.yaml:\d+: unknown key`)
	r.configure("data: other")
	fails("`data` has changed")
	r.configure("data: data\nlog: {access: none/log}")
	fails("none/log: no such file")
	r.configure("data: data")
	r.install(r.path("none"))
	fails("no such file")
	quitter, err := exec.LookPath("false")
	must(t, err)
	r.install(quitter)
	fails("ended with exit status 1 before it served")
	contains(t, r.get(r.admin+"/metrics"), "graft_failed_upgrades_total 5\n")

	r.install(r.binary)
	r.upgrade()
	l.flow()
	l.stop()
	check()
	eventually(t, "the evidence adds up", func() bool {
		m, err := r.status()
		return err == nil && m.Answered.Legacy == l.answered.Load()
	})
}

// slowBinary installs a binary that starts once the returned function is called.
func (r *running) slowBinary() (proceed func()) {
	must(r.t, syscall.Mkfifo(r.path("gate"), 0o600))
	must(r.t, os.WriteFile(r.path("slow"), fmt.Appendf(nil, "#!/bin/sh\necho waiting >&2\nread _ <gate\nexec %q \"$@\"\n", r.binary), 0o700))
	r.install(r.path("slow"))
	return func() { must(r.t, os.WriteFile(r.path("gate"), []byte("\n"), 0o600)) }
}

func TestStopEndsAnUpgradeThatHangs(t *testing.T) {
	r := startService(t, "")
	r.slowBinary()
	r.signal(syscall.SIGUSR2, "waiting")
	r.signal(syscall.SIGTERM, "stopping")
	r.awaitEnd()
}

func TestChangesDuringAnUpgradeReachTheNewProcess(t *testing.T) {
	r := startService(t, "")
	must(t, r.move("100%"))
	kept, err := net.Dial("tcp", r.listen[0])
	must(t, err)
	defer kept.Close()
	proceed := r.slowBinary()
	r.signal(syscall.SIGUSR2, "waiting")
	changes, err := r.commands.Rollback(context.Background(), "m", "", nil)
	if err != nil || changes.Warnings != nil {
		t.Error("a rollback: ", changes, err)
	}
	contains(t, r.get(r.listen[0], "Connection", "close"), "200 legacy")

	moved := make(chan error)
	go func() { moved <- r.move("done") }()
	proceed()
	must(t, <-moved)
	r.await("upgraded")
	if m, err := r.status(); err != nil || m.Stage.String() != "done" {
		t.Error("the new process: ", m.Stage, err)
	}

	r.await(`stage changed in the store" migration=m stage=done`)
	_, err = io.WriteString(kept, "GET / HTTP/1.1\r\nHost: h\r\n\r\n")
	must(t, errors.Join(err, kept.SetDeadline(time.Now().Add(patience))))
	answer, err := io.ReadAll(kept)
	must(t, errors.Join(err, kept.Close()))
	contains(t, string(answer), "Connection: close\r\n", "\r\n\r\ngo")
	r.await("retired")
}

func TestServiceManagerIsTold(t *testing.T) {
	t.Parallel()
	dir, err := os.MkdirTemp("", "notify") // a socket's path must be short
	must(t, err)
	defer os.RemoveAll(dir)
	manager, err := net.ListenPacket("unixgram", filepath.Join(dir, "s"))
	must(t, err)
	defer manager.Close()
	must(t, manager.SetDeadline(time.Now().Add(patience)))
	r := startService(t, "", notifyVariable+"="+manager.LocalAddr().String())
	r.upgrade()
	r.signal(syscall.SIGTERM, "stopping")
	for _, want := range []string{"READY=1", fmt.Sprint("MAINPID=", r.pid), "STOPPING=1"} {
		state := make([]byte, 100)
		if n, _, err := manager.ReadFrom(state); string(state[:n]) != want {
			t.Errorf("got %q (%v), want %s", state[:n], err, want)
		}
	}
	r.awaitEnd()
	var status syscall.WaitStatus
	if _, err := syscall.Wait4(r.pid, &status, 0, nil); runtime.GOOS == "linux" && (err != nil || status != 0) {
		t.Error("the manager's wait for the new process: ", status, err)
	}
}

func TestLogIsReopenedWhenTheReloadFails(t *testing.T) {
	t.Parallel()
	r := startService(t, "log: {access: access.log}")
	must(t, os.Rename(r.path("access.log"), r.path("access.log.1")))
	r.configure("rootes: []")
	r.signal(syscall.SIGHUP, "the reload failed")
	r.get(r.listen[0] + "/after")
	eventually(t, "the new file is written", func() bool { return strings.Contains(r.read("access.log"), "/after") })
	contains(t, r.get(r.admin+"/metrics"), `graft_reloads_total{outcome="failed"} 1`, "graft_reload_failing 1\n")
}

func TestMetricsPassPromtool(t *testing.T) {
	t.Parallel()
	r := startService(t, "")
	for i := range 20 {
		r.get(fmt.Sprint(r.listen[0], "/unbounded", i))
	}
	r.signal(syscall.SIGHUP, "reloaded")
	var text string
	eventually(t, "all is counted", func() bool {
		text = strings.TrimPrefix(r.get(r.admin+"/metrics"), "200 ")
		return strings.Contains(text, `graft_migration_mismatched_total{migration="m"} 20`) &&
			strings.Contains(text, `graft_requests_total{migration="m",side="legacy",status="2xx",upstream="app"} 20`)
	})
	contains(t, text, `graft_migration_stage{migration="m",stage="shadow"} 1`, `graft_reloads_total{outcome="ok"} 1`,
		"graft_request_duration_seconds_bucket{", "graft_server_up{", "graft_client_connections 1\n", "go_goroutines ",
		"process_open_fds ", "graft_access_log_dropped_lines_total 0\n")
	if strings.Contains(text, "unbounded") {
		t.Error("a path is a label:\n", text)
	}
	check := exec.Command("promtool", "check", "metrics")
	check.Stdin = strings.NewReader(text)
	if out, err := check.CombinedOutput(); err != nil {
		t.Errorf("promtool, from the package prometheus: %v\n%s", err, out)
	}
}

func TestProfilesNeedTheToken(t *testing.T) {
	t.Parallel()
	r := startService(t, "")
	token := "Bearer " + strings.TrimSpace(r.read("data/admin.token"))
	for _, path := range []string{"", "heap", "goroutine?debug=1", "trace?seconds=0.01"} {
		contains(t, r.get(r.admin + "/debug/pprof/" + path)[:4], "401 ")
		contains(t, r.get(r.admin+"/debug/pprof/"+path, "Authorization", token)[:4], "200 ")
	}
}
