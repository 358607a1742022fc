package forktest

import (
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// early runs a case with handlers that are set before Go starts, and with ones that are set after.
func early(r *rig, test func(h *host)) {
	test(r.start())
	h := r.start()
	h.runs(r.mode)
	test(h)
}

func TestHandlersRunOnTheHostsThread(t *testing.T) {
	each(t, everyHost, bothModes, func(r *rig) {
		early(r, func(h *host) {
			signals := []syscall.Signal{syscall.SIGCHLD, syscall.SIGTERM, syscall.SIGALRM}
			for _, signal := range signals {
				h.do("catch", signal)
			}
			h.runs(r.mode)
			for _, signal := range signals {
				if r.mode == inprocess {
					h.do("signal_own_thread", signal)
				} else {
					must(r, syscall.Kill(h.pid, signal))
				}
				h.await(1, "caught", signal)
			}
		})
	})
}

func TestALibraryThatIsLoadedAfterGoSetsAHandler(t *testing.T) {
	each(t, []string{"c", "python"}, []string{inprocess}, func(r *rig) {
		h := r.start()
		h.runs(inprocess)
		h.want(0, "load", in("late.so"), syscall.SIGUSR1)
		h.send("signal_own_thread", syscall.SIGUSR1)
		equal(r, "the status that the handler exits with", h.wait(), 0)
	})
}

func TestSignalsDuringACallThatComputes(t *testing.T) {
	each(t, everyHost, bothModes, func(r *rig) {
		early(r, func(h *host) {
			h.do("catch", syscall.SIGALRM)
			h.want(1, "compute", h.pid, syscall.SIGALRM)
			equal(r, "the handler ran", h.number("caught", syscall.SIGALRM) > 0, true)
		})
	})
}

// A handler that is set with POSIX::sigaction would run at once, and its exception would jump over Go's frames.
func TestPerlDiesInAHandlerDuringACall(t *testing.T) {
	each(t, []string{"perl"}, []string{inprocess}, func(r *rig) {
		for _, command := range []string{"throw", "throw_at_once"} {
			early(r, func(h *host) {
				h.do(command, syscall.SIGALRM)
				for range 2 {
					h.fails("thrown", "compute", h.pid, syscall.SIGALRM)
					h.do("preempt")
				}
			})
		}
	})
}

// With a sidecar it does run at once, and the call goes on without its caller.
func TestPerlJumpsOutOfACallToTheSidecar(t *testing.T) {
	each(t, []string{"perl"}, []string{sidecar}, func(r *rig) {
		h := r.start()
		h.do("throw_at_once", syscall.SIGALRM)
		h.do("set", "PROBE_ALARM", h.pid)
		h.fails("thrown", "pid") // while the sidecar starts
		h.fails("thrown", "block", h.pid, syscall.SIGALRM)
		h.want(1, "next")
		h.do("unblock")
		h.fork().want(2, "next")
	})
}

func TestASignalCancelsACallsContext(t *testing.T) {
	each(t, everyHost, bothModes, func(r *rig) {
		exception, interrupt := "thrown", "thrown"
		h := r.start()
		h.runs(r.mode)
		h = h.fork()
		h.do("throw", syscall.SIGALRM)
		if r.language == "python" {
			interrupt = "KeyboardInterrupt"
		} else {
			h.do("throw", syscall.SIGINT)
		}
		if r.language != "perl" && r.language != "python" {
			exception, interrupt = "context canceled", "context canceled"
		}
		h.fails(exception, "interrupt", h.pid, syscall.SIGALRM)
		h.fails(interrupt, "interrupt", h.pid, syscall.SIGINT)
		h.await(2, "cancelled")
		h.exit()
	})
}

// A terminal sends it to the whole process group.
func TestCtrlCSparesTheSidecar(t *testing.T) {
	each(t, languages, []string{sidecar}, func(r *rig) {
		h := r.start()
		h.do("catch", syscall.SIGINT)
		pid := h.runs(sidecar)
		must(r, syscall.Kill(-h.pid, syscall.SIGINT))
		h.await(1, "caught", syscall.SIGINT)
		h.want(pid, "pid")
	})
}

// In a session of its own it would be scheduled against all of the host's workers together.
func TestTheSidecarStaysInTheHostsSession(t *testing.T) {
	each(t, languages[:1], []string{sidecar}, func(r *rig) {
		h := r.start()
		want, err := unix.Getsid(h.pid)
		must(r, err)
		got, err := unix.Getsid(h.runs(sidecar))
		must(r, err)
		equal(r, "its session", got, want)
	})
}

func TestASignalWithNoHandlerStillEndsTheHost(t *testing.T) {
	each(t, languages, bothModes, func(r *rig) {
		h := r.start()
		h.send("block", h.pid, syscall.SIGTERM)
		equal(r, "what ended it", h.wait().Signal(), syscall.SIGTERM)
	})
}

// Go's threads accept SIGCHLD whatever the host has blocked.
func TestAHostThatWaitsForBlockedSignals(t *testing.T) {
	each(t, cHosts, []string{inprocess}, func(r *rig) {
		h := r.start()
		h.do("mask", syscall.SIGCHLD)
		h.do("mask", syscall.SIGTERM)
		h.runs(inprocess)
		for _, signal := range []syscall.Signal{syscall.SIGCHLD, syscall.SIGTERM} {
			must(r, syscall.Kill(h.pid, signal))
			h.do("preempt")
			h.want(int(signal), "take", signal)
		}
	})
}

func TestGosChildrenCanBeTerminated(t *testing.T) {
	each(t, languages, bothModes, func(r *rig) {
		h := r.start()
		h.do("catch", syscall.SIGTERM)
		h.do("catch", syscall.SIGCHLD)
		h.want("signal: terminated", "terminate")
		h.fork().want("signal: terminated", "terminate")
	})
}

func TestAChildGetsBackTheSignalsThatGoUses(t *testing.T) {
	each(t, everyHost, []string{inprocess}, func(r *rig) {
		early(r, func(master *host) {
			master.do("catch", syscall.SIGURG)
			master.do("catch", syscall.SIGPROF)
			master.do("profile")
			master.do("preempt")
			master.want(0, "caught", syscall.SIGURG)
			worker := master.fork()
			for _, signal := range []syscall.Signal{syscall.SIGURG, syscall.SIGPROF} {
				must(r, syscall.Kill(worker.pid, signal))
				worker.await(1, "caught", signal)
			}
			must(r, syscall.Kill(master.pid, syscall.SIGURG))
			master.await(1, "caught", syscall.SIGURG)
		})
	})
}

func TestAHandlerForFaultsLeavesGosPanicsAlone(t *testing.T) {
	each(t, languages, bothModes, func(r *rig) {
		early(r, func(h *host) {
			h.do("catch_faults")
			h.fails("nil pointer", "fault")
			h.fails("nil pointer", "fault")
			h.send("crash") // whose handler raises it again
			equal(r, "what ended the host", h.wait().Signal(), syscall.SIGSEGV)
		})
		if r.language == "python" {
			r.output.Await(r, "Fatal Python error: Segmentation fault")
		}
	})
}

func TestTheHostsOwnCrashIsStillACrash(t *testing.T) {
	each(t, languages, []string{inprocess}, func(r *rig) {
		h := r.start()
		h.runs(inprocess)
		h.do("twin", "pid")
		h.send("crash")
		equal(r, "what ended the host", h.wait().Signal(), syscall.SIGSEGV)
	})
}

func TestABrokenPipeInGoIsAnError(t *testing.T) {
	each(t, everyHost, bothModes, func(r *rig) {
		h := r.start()
		h.fails("broken pipe", "break_pipe")
		if r.language == "perl" {
			h.do("ignore_briefly")
			h.fails("broken pipe", "break_pipe")
		}
		h.do("catch", syscall.SIGPIPE)
		h.fails("broken pipe", "break_pipe")
		h.want(0, "caught", syscall.SIGPIPE)
		must(r, syscall.Kill(h.pid, syscall.SIGPIPE))
		h.await(1, "caught", syscall.SIGPIPE)
	})
}
