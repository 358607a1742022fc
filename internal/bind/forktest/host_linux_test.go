package forktest

import (
	"bufio"
	"cmp"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"graft/internal/testrig"
)

const (
	inprocess = "inprocess"
	sidecar   = "sidecar"
	private   = "private sidecar"
	patience  = 2 * time.Minute
	stale     = "no longer valid"
)

var (
	must      = testrig.Must
	bothModes = []string{inprocess, sidecar}
	languages = []string{"c", "perl", "python"}
	// everyHost adds the C host under AddressSanitizer, which is built with one binding.
	everyHost = append([]string{"sanitized"}, languages...)
	cHosts    = []string{"c", "sanitized"}
)

// rig is one case in one language and mode.
type rig struct {
	*testing.T
	language, mode string
	binding        string // the folder that graft bind wrote
	folder         string // the case's own, and its processes' TMPDIR
	output         *testrig.Log
	listener       *net.UnixListener
}

func each(t *testing.T, languages, modes []string, test func(*rig)) {
	t.Parallel()
	for _, language := range languages {
		for _, mode := range modes {
			t.Run(language+"/"+mode, func(t *testing.T) {
				t.Parallel()
				test(newRig(t, language, mode))
			})
		}
	}
}

func newRig(t *testing.T, language, mode string) *rig {
	r := &rig{T: t, language: language, mode: mode, binding: in(language), output: new(testrig.Log)}
	if slices.Contains(languages, language) {
		r.binding = in("probe")
	}
	var err error
	r.folder, err = os.MkdirTemp(work, "")
	must(t, err)
	r.listener, err = net.ListenUnix("unix", &net.UnixAddr{Name: filepath.Join(r.folder, "test")})
	must(t, err)
	// A host that has become another user still has to report.
	must(t, cmp.Or(os.Chmod(r.folder, 0o777), os.Chmod(r.listener.Addr().String(), 0o777)))
	t.Cleanup(func() {
		_ = r.listener.Close()
		if strings.Contains(r.output.String(), "Sanitizer") {
			t.Fail()
		}
		if t.Failed() {
			t.Log(r.output)
		}
	})
	return r
}

// run starts a program that can find the bindings. The test ends its process group, and then waits for the sidecars too.
func (r *rig) run(command *exec.Cmd, environment ...string) *exec.Cmd {
	r.Helper()
	both := func(part string) string { return filepath.Join(r.binding, part) + ":" + in("twin", part) }
	command.Env = slices.Concat(os.Environ(), []string{
		"GRAFT_MODE=" + r.mode, "GRAFT_SIDECAR=", "TMPDIR=" + r.folder, "HOME=" + r.folder, "PYTHONDONTWRITEBYTECODE=1",
		"PERL5LIB=" + both("perl/lib") + ":" + os.Getenv("PERL5LIB"), "PYTHONPATH=" + both("python"), "LD_LIBRARY_PATH=" + both("c/lib"),
	}, environment)
	read, write, err := os.Pipe()
	must(r, err)
	defer write.Close()
	command.Stdout, command.Stderr = write, write
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM} // in case the test itself is killed
	must(r, command.Start())
	copied := make(chan error)
	go func() {
		_, err := read.WriteTo(r.output)
		copied <- err
	}()
	r.Cleanup(func() {
		defer read.Close()
		_ = syscall.Kill(-command.Process.Pid, syscall.SIGKILL)
		_ = command.Wait()
		_ = read.SetDeadline(time.Now().Add(patience))
		if err := <-copied; err != nil {
			r.Error("a process outlived its hosts: ", err)
		}
	})
	return command
}

// host is a process that obeys commands: a function of the probe's and its arguments, the same after "twin" for the second
// binding, or something for the host itself to do. It answers each with a line, which begins "error:" for an exception.
// A host that forks has its child connect too.
type host struct {
	*rig
	pid        int
	command    *exec.Cmd // nil for one that was forked
	parent     *host
	connection net.Conn
	lines      *bufio.Reader
}

func (r *rig) start(environment ...string) *host {
	r.Helper()
	command := exec.Command(filepath.Join(r.binding, "host"))
	switch r.language {
	case "perl":
		command = exec.Command("perl", "testdata/hosts/host.pl")
	case "python":
		interpreter, err := python()
		must(r, err)
		command = exec.Command(interpreter, "-S", "testdata/hosts/host.py")
	}
	command.Args = append(command.Args, r.listener.Addr().String())
	r.run(command, environment...)
	h := r.accept()
	h.command = command
	return h
}

func (r *rig) accept() *host {
	r.Helper()
	_ = r.listener.SetDeadline(time.Now().Add(patience))
	connection, err := r.listener.Accept()
	must(r, err)
	r.Cleanup(func() { _ = connection.Close() })
	h := &host{rig: r, connection: connection, lines: bufio.NewReader(connection)}
	h.pid = h.parse(h.answer())
	return h
}

func (h *host) send(words ...any) {
	h.Helper()
	for i, word := range words {
		if signal, ok := word.(syscall.Signal); ok {
			words[i] = int(signal)
		}
	}
	_, err := fmt.Fprintln(h.connection, words...)
	must(h, err)
}

func (h *host) answer() string {
	h.Helper()
	_ = h.connection.SetDeadline(time.Now().Add(patience))
	line, err := h.lines.ReadString('\n')
	if err != nil {
		h.Fatalf("host %d did not answer: %v", h.pid, err)
	}
	return strings.TrimSpace(line)
}

// do returns the answer to a command that must succeed.
func (h *host) do(words ...any) string {
	h.Helper()
	h.send(words...)
	answer := h.answer()
	if strings.HasPrefix(answer, "error:") {
		h.Fatalf("%v: %s", words, answer)
	}
	return answer
}

func (r *rig) parse(text string) int {
	r.Helper()
	n, err := strconv.Atoi(text)
	must(r, err)
	return n
}

func (h *host) number(words ...any) int {
	h.Helper()
	return h.parse(h.do(words...))
}

func (h *host) want(want any, words ...any) {
	h.Helper()
	if got := h.do(words...); got != fmt.Sprint(want) {
		h.Fatalf("%v: got %q, want %v", words, got, want)
	}
}

func (h *host) await(want any, words ...any) {
	h.Helper()
	testrig.Await(h, fmt.Sprint(words, " to be ", want), func() bool { return h.do(words...) == fmt.Sprint(want) })
}

func (h *host) fails(part string, words ...any) {
	h.Helper()
	h.send(words...)
	if got := h.answer(); !strings.HasPrefix(got, "error:") || !strings.Contains(got, part) {
		h.Fatalf("%v: got %q, want an error with %q", words, got, part)
	}
}

func (h *host) fork() *host {
	h.Helper()
	h.do("fork")
	child := h.accept()
	child.parent = h
	return child
}

// wait returns how the host ended.
func (h *host) wait() syscall.WaitStatus {
	h.Helper()
	if h.parent != nil {
		return syscall.WaitStatus(h.parent.number("wait", h.pid))
	}
	h.awaitEnd(h.pid)
	_ = h.command.Wait()
	return h.command.ProcessState.Sys().(syscall.WaitStatus)
}

// exit has the host end as programs do, with destructors.
func (h *host) exit() {
	h.Helper()
	h.send("exit")
	if status := h.wait(); status != 0 {
		h.Fatalf("host %d ended with status %#x", h.pid, status)
	}
}

// runs checks where Go runs for this host, and returns that process.
func (h *host) runs(mode string) int {
	h.Helper()
	pid := h.number("pid")
	h.want(mode, "graft_mode")
	if (pid == h.pid) != (mode == inprocess) {
		h.Fatalf("Go runs in process %d for host %d, which says %s", pid, h.pid, mode)
	}
	return pid
}

func (r *rig) kill(pid int) {
	r.Helper()
	must(r, syscall.Kill(pid, syscall.SIGKILL))
	r.awaitEnd(pid)
}

// awaitEnd counts a zombie as ended, since an orphan is for others to reap.
func (r *rig) awaitEnd(pid int) {
	r.Helper()
	testrig.Await(r, fmt.Sprint("the end of process ", pid), func() bool {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		return err != nil || strings.Contains(string(status), "State:\tZ") && strings.Contains(string(status), "Threads:\t1\n")
	})
}

// descriptors returns what a process has open.
func (r *rig) descriptors(pid int) (targets []string) {
	r.Helper()
	paths, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	must(r, err)
	for _, path := range paths {
		target, _ := os.Readlink(path)
		targets = append(targets, target)
	}
	return targets
}

// mapped returns the lines of a process's memory map that have some text.
func (r *rig) mapped(pid int, text string) []string {
	r.Helper()
	maps, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid))
	must(r, err)
	return slices.DeleteFunc(strings.Split(string(maps), "\n"), func(line string) bool { return !strings.Contains(line, text) })
}

func equal[T comparable](r *rig, what string, got, want T) {
	r.Helper()
	if got != want {
		r.Fatalf("%s: got %v, want %v", what, got, want)
	}
}
