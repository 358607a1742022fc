package usage

import (
	"bufio"
	"fmt"
	"os/exec"
	"testing"
	"time"
)

// prefork forks two lasting workers, and for each line of input a brief one. Each burns a tenth of a second of CPU by its own clock.
const prefork = `
import os, sys, time
shared = b"x" * 60_000_000
def burn():
    while time.process_time() < 0.1: pass
def line():
    return os.read(0, 1)
def say():
    os.write(1, b"\n")
say()
line()
done, held = os.pipe()
for _ in range(2):
    if os.fork() == 0:
        os.close(held); burn(); say(); os.read(done, 1); os._exit(0)
while line():
    if os.fork() == 0:
        burn(); say(); line(); os._exit(0)
    os.wait()
    if os.fork() == 0:
        burn(); os._exit(0)
    os.wait(); say()
`

func TestATreeCountsEachWorkerOnce(t *testing.T) {
	cmd := exec.Command("python3", "-c", prefork)
	in, _ := cmd.StdinPipe()
	pipe, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() {
		in.Close()
		_ = cmd.Wait()
	}()
	out := bufio.NewScanner(pipe)
	out.Scan()
	tree, err := Watch(cmd.Process.Pid)
	if err != nil {
		t.Fatal(err)
	}
	for _, stage := range []struct {
		what                    string
		lines, burnt, processes int
	}{
		{"two workers", 2, 2, 3},
		{"a third", 1, 3, 4},
		{"the third has ended, and a fourth came and went unseen", 1, 4, 3},
	} {
		fmt.Fprint(in, "\n")
		for range stage.lines {
			out.Scan()
		}
		// Children that have ended are counted in ticks, and forking and waiting cost a little too.
		got, want := tree.CPU(), time.Duration(stage.burnt)*100*time.Millisecond
		if got < want-3*tick || got > want+90*time.Millisecond {
			t.Errorf("%s: %v of CPU, want %v", stage.what, got, want)
		}
		if bytes, processes := tree.Memory(); processes != stage.processes || bytes < 60e6 || bytes > 110e6 {
			t.Errorf("%s: %d processes use %d bytes, want %d that share 60 MB", stage.what, processes, bytes, stage.processes)
		}
	}
}

func TestSeveralProcessesCountAsOne(t *testing.T) {
	var pids []int
	for range 3 {
		cmd := exec.CommandContext(t.Context(), "sleep", "60")
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = cmd.Wait() })
		pids = append(pids, cmd.Process.Pid)
	}
	tree, err := Watch(pids[0], pids[2], pids[0])
	if err != nil {
		t.Fatal(err)
	}
	if _, processes := tree.Memory(); processes != 2 {
		t.Errorf("%d processes are counted, want 2", processes)
	}
}

func TestThereMustBeAProcess(t *testing.T) {
	if _, err := Watch(1 << 30); err == nil || err.Error() != "there is no process 1073741824" {
		t.Errorf("got %v", err)
	}
}
