package forktest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"graft/internal/testrig"
)

func sidecars(t *testing.T, test func(*rig)) { each(t, everyHost, []string{sidecar}, test) }

// together has hosts race to call Go, and returns the one process that answered them all.
func (r *rig) together(hosts ...*host) int {
	r.Helper()
	for _, h := range hosts {
		h.send("pid")
	}
	pid := r.parse(hosts[0].answer())
	for _, h := range hosts[1:] {
		equal(r, "the sidecar", r.parse(h.answer()), pid)
	}
	return pid
}

func TestWorkersShareASidecarWhoeverCallsFirst(t *testing.T) {
	sidecars(t, func(r *rig) {
		master := r.start("GRAFT_MODE=")
		master.do("graft_set_mode", sidecar)
		first, second := master.fork(), master.fork()
		pid := r.together(first, second, master.fork(), master.fork())
		first.want(1, "next")
		first.exit()
		second.want(2, "next")
		master.want(3, "next")
		equal(r, "the master's sidecar", master.runs(sidecar), pid)
		master.fails("cannot change", "graft_set_mode", inprocess)
		r.start().want(1, "next")
	})
}

func TestASidecarIsPrivateAndEndsWithItsLastHost(t *testing.T) {
	sidecars(t, func(r *rig) {
		master := r.start()
		held := filepath.Join(r.folder, "held")
		must(r, os.WriteFile(held, nil, 0o600))
		master.do("open", held, 20)
		worker := master.fork()
		pid := worker.runs(sidecar)

		// Nothing that it has open has a name, so there is no way in for others and nothing to leave behind.
		table, err := os.ReadFile("/proc/net/unix")
		must(r, err)
		open := r.descriptors(pid)
		for line := range strings.Lines(string(table)) {
			if f := strings.Fields(line); len(f) > 7 && slices.Contains(open, "socket:["+f[6]+"]") {
				r.Error("it has a socket with a name: ", line)
			}
		}
		for _, target := range open {
			if filepath.IsAbs(target) && target != os.DevNull && !strings.HasPrefix(target, "/memfd:") && !strings.HasPrefix(target, "/sys/") {
				r.Error("it has a file open: ", target)
			}
		}

		r.kill(master.pid)
		worker.want(pid, "pid")
		worker.send("block", worker.pid, syscall.SIGKILL)
		r.awaitEnd(pid)
		left, err := filepath.Glob(filepath.Join(r.folder, "*"))
		must(r, err)
		equal(r, "files", fmt.Sprint(left), fmt.Sprint([]string{held, r.listener.Addr().String()}))
	})
}

func TestASidecarKilledDuringACall(t *testing.T) {
	sidecars(t, func(r *rig) {
		master := r.start()
		master.do("keep", 7)
		old := master.runs(sidecar)
		waiting := master.fork()
		waiting.send("interrupt", waiting.pid, 0)
		master.await(1, "waiting")

		ran := filepath.Join(r.folder, "ran")
		master.fails("may have run", "die", ran)
		if got := waiting.answer(); !strings.Contains(got, "may have run") {
			r.Error("a call with a context got ", got)
		}
		equal(r, "the old sidecar answers", r.together(master, waiting) == old, false)
		master.fails(stale, "value")
		times, err := os.ReadFile(ran)
		must(r, err)
		equal(r, "times that the call ran", len(times), 1)
		master.exit()
	})
}

func TestOneNewSidecarForAllAfterACrash(t *testing.T) {
	sidecars(t, func(r *rig) {
		master := r.start()
		hosts := []*host{master, master.fork(), master.fork(), master.fork()}
		pid := r.together(hosts...)
		open := len(r.descriptors(master.pid))
		for range 3 {
			hosts[1].do("keep", 7)
			r.kill(pid)
			pid = r.together(hosts...)
			hosts[1].fails(stale, "value")
			hosts[2].want(1, "next")
		}
		equal(r, "open descriptors", len(r.descriptors(master.pid)), open)
		equal(r, "mapped channels", len(r.mapped(master.pid, "graft-channel")), 1)

		master.do("keep", 7)
		r.kill(pid)
		master.fork().runs(sidecar)
	})
}

func TestASidecarOutlivesDyingWorkers(t *testing.T) {
	each(t, languages, []string{sidecar}, func(r *rig) {
		const workers = 40
		master := r.start()
		master.do("keep", 7)
		pid := master.runs(sidecar)
		open, goroutines := len(r.descriptors(pid)), master.number("goroutines")
		for i := range workers {
			worker := master.fork()
			worker.want(i+1, "next")
			worker.do("keep", i)
			switch i % 4 {
			case 0:
				worker.send("exit")
			case 1:
				worker.send("interrupt", worker.pid, syscall.SIGKILL)
			case 2:
				worker.send("block", worker.pid, syscall.SIGKILL)
				master.do("unblock")
			default:
				r.kill(worker.pid)
			}
			worker.wait()
		}
		master.await(1, "boxes")
		master.await(workers/4, "cancelled")
		master.want(7, "value")
		testrig.Await(r, "the sidecar to let go of all that was its workers'", func() bool {
			return len(r.descriptors(pid)) <= open && len(r.mapped(pid, "graft-channel")) == 1 && master.number("goroutines") <= goroutines
		})
	})
}

func TestAPackageWhoseInitPanics(t *testing.T) {
	each(t, languages, bothModes, func(r *rig) {
		h := r.start("PROBE_INIT=panic")
		if r.mode == inprocess {
			h.send("next")
			equal(r, "the host ended well", h.wait() == 0, false)
		} else {
			h.fails("ends as soon as it starts", "next")
			h.do("set", "PROBE_INIT", "well")
			h.want(1, "next")
		}
		r.output.Await(r, "panic: the probe cannot start")
	})
}

// A daemon's sidecar may have been started with the stderr of a script that has since gone.
func TestASidecarSurvivesABrokenStderr(t *testing.T) {
	each(t, []string{"c"}, []string{sidecar}, func(r *rig) {
		h := r.start()
		h.want(0, "break_stderr")
		pid := h.runs(sidecar)
		h.do("log", "unheard")
		h.want(pid, "pid")
	})
}

func (r *rig) service(arguments ...string) *exec.Cmd {
	return r.run(exec.Command(filepath.Join(r.binding, "bin/probe-sidecar"), append([]string{"-listen", r.folder}, arguments...)...))
}

// serve returns when a new service is ready.
func (r *rig) serve(arguments ...string) *exec.Cmd {
	before := strings.Count(r.output.String(), "sidecar: serving")
	command := r.service(arguments...)
	testrig.Await(r, "the service", func() bool { return strings.Count(r.output.String(), "sidecar: serving") > before })
	return command
}

func TestASidecarAsAService(t *testing.T) {
	sidecars(t, func(r *rig) {
		attach := []string{"GRAFT_MODE=", "GRAFT_SIDECAR=" + r.folder}
		socket := filepath.Join(r.folder, "probe.sock")
		one, other := r.start(attach...), r.start(attach...)
		one.fails("cannot reach the sidecar at "+socket, "next")

		service := r.serve()
		one.do("keep", 7)
		worker := one.fork()
		equal(r, "the sidecar", r.together(one, other, worker), service.Process.Pid)
		other.want(1, "next")
		other.exit()
		worker.want(7, "value")
		worker.want(2, "next")

		equal(r, "a second service started", r.service().Wait() == nil, false)
		r.output.Await(r, "another sidecar is serving")

		r.kill(service.Process.Pid)
		one.fails("cannot reach the sidecar", "next")
		service = r.serve()
		equal(r, "the sidecar", r.together(one, worker), service.Process.Pid)
		worker.fails(stale, "value")

		must(r, service.Process.Signal(syscall.SIGTERM))
		must(r, service.Wait())
		_, err := os.Stat(socket)
		equal(r, "the socket is gone", os.IsNotExist(err), true)
	})
}

func TestAServiceLetsInItsUserOrItsGroup(t *testing.T) {
	for flag, mode := range map[string]os.FileMode{"-group=false": 0o600, "-group": 0o660} {
		t.Run(flag, func(t *testing.T) {
			r := newRig(t, "c", sidecar)
			service := r.serve(flag)
			info, err := os.Stat(filepath.Join(r.folder, "probe.sock"))
			must(r, err)
			equal(r, "the socket's mode", info.Mode().Perm(), mode)
			h := r.start("GRAFT_SIDECAR=" + r.folder)
			h.want(0, "become", otherUser()) // in the same group
			if mode == 0o600 && otherUser() != os.Geteuid() {
				h.fails("Permission denied", "pid")
			} else {
				h.want(service.Process.Pid, "pid")
			}
		})
	}
}

func TestAServiceFromAnotherBuildIsRefused(t *testing.T) {
	r := newRig(t, "c", sidecar)
	r.run(exec.Command(in("twin/bin/twin-sidecar"), "-listen", r.folder))
	r.output.Await(r, "serving")
	must(r, os.Rename(filepath.Join(r.folder, "twin.sock"), filepath.Join(r.folder, "probe.sock")))
	r.start("GRAFT_SIDECAR="+r.folder).fails("install both from one run of graft bind", "next")
}

func TestAnUnknownModeIsNamed(t *testing.T) {
	each(t, languages, []string{"sidecart"}, func(r *rig) { r.start().fails(`GRAFT_MODE is "sidecart"`, "next") })
}
