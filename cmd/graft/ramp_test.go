package main

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"graft/internal/ramp/result"
	"graft/internal/testrig"
)

// rampAndSignal runs `graft ramp` on a server that calls act on the request with the given number.
func rampAndSignal(t testing.TB, at int32, act func(*os.Process), args ...string) (r *result.Result, page string, exit int) {
	t.Helper()
	var seen atomic.Int32
	process := make(chan *os.Process, 1)
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		if seen.Add(1) == at {
			act(<-process)
		}
	}))
	defer server.Close()
	dir := t.TempDir()
	cmd := exec.Command("graft", append([]string{"ramp", server.URL, "--warmup", "0", "--timeout", "30s", "-o", dir}, args...)...)
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr, cmd.Env = &output, &output, []string{"GORACE=atexit_sleep_ms=0"}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	process <- cmd.Process
	_ = cmd.Wait()
	r, err := result.Read(dir)
	if err != nil {
		t.Fatalf("%v:\n%s", err, &output)
	}
	text, _ := os.ReadFile(filepath.Join(dir, "report.html"))
	return r, string(text), cmd.ProcessState.ExitCode()
}

func TestRampKeepsItsStepsOnCtrlC(t *testing.T) {
	t.Parallel()
	testrig.Steadily(t, func(t testing.TB) {
		// One Ctrl-C may come several times: from the terminal, and from each wrapper that passes it on.
		interrupt := func(p *os.Process) {
			for began := time.Now(); time.Since(began) < 20*time.Millisecond; time.Sleep(100 * time.Microsecond) {
				_ = p.Signal(os.Interrupt)
			}
		}
		r, page, exit := rampAndSignal(t, 11, interrupt,
			"--rates", "10:100:10", "--step", "1s", "--p99", "20s", "--pid", strconv.Itoa(os.Getpid()))
		target := r.Targets[0]
		if exit != 1 || !r.Interrupted || !target.AtLeast || target.Capacity >= 100 || !strings.Contains(page, "The run was interrupted") {
			t.Errorf("exit %d, with %+v", exit, target)
		}
		if step := target.Steps[0]; step.CPUMs <= 0 || step.MemoryBytes < 1e6 || step.Requests != 10 {
			t.Errorf("the first step is %+v", step.Figures)
		}
	})
}

func TestRampOwnsUpToItsOwnPause(t *testing.T) {
	t.Parallel()
	testrig.Steadily(t, func(t testing.TB) {
		r, page, exit := rampAndSignal(t, 20, func(p *os.Process) {
			_ = p.Signal(syscall.SIGSTOP)
			time.Sleep(time.Second)
			_ = p.Signal(syscall.SIGCONT)
		}, "--rates", "100", "--step", "2s", "--p99", "500ms")
		if step := r.Targets[0].Steps[0]; exit != 0 || step.Met || step.P99Ms < 900 || !strings.Contains(page, "The generator was the limit, at 100/s: it fell") {
			t.Errorf("exit %d, with %+v", exit, step)
		}
	})
}

func TestRampWritesItsReportWhenNobodyReadsItsOutput(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	reader, writer, err := os.Pipe()
	testrig.Must(t, err)
	defer writer.Close()
	testrig.Must(t, reader.Close())
	dir := t.TempDir()
	for _, args := range [][]string{{"ramp", server.URL, "--rates", "10", "--step", "10ms", "--warmup", "0", "-o", dir}, {"report", dir}} {
		cmd := exec.Command("graft", args...)
		cmd.Stdout, cmd.Stderr, cmd.Env = writer, writer, []string{"GORACE=atexit_sleep_ms=0"}
		testrig.Must(t, cmd.Run())
		testrig.Must(t, os.Remove(filepath.Join(dir, "report.html")))
	}
}
