package forktest

import (
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"graft/internal/bind/kit"
)

// Descendants use the same descriptor numbers for their copies of the library, and must not be given a dead runtime by name.
func TestEveryGenerationAnswers(t *testing.T) {
	each(t, everyHost, bothModes, func(r *rig) {
		line := []*host{r.start()}
		for generation := range 5 {
			h := line[generation]
			h.runs(r.mode)
			if r.mode == inprocess {
				h.want(1, "next")
			} else {
				h.want(generation+1, "next")
			}
			line = append(line, h.fork())
		}
		for _, h := range slices.Backward(line) {
			h.want(5<<20, "echo", 5<<20)
			h.exit()
		}
	})
}

func TestThousandForksFromABusyParent(t *testing.T) {
	each(t, everyHost, bothModes, func(r *rig) {
		count := 50
		if r.language == "c" {
			count = 1000
		}
		master := r.start()
		if r.language != "sanitized" { // whose allocator is not safe across a fork while threads start and end
			master.do("churn")
		}
		master.want(2, "forks", 2)
		open := len(r.descriptors(master.pid))
		for range count / 50 {
			master.want(50, "forks", 50)
		}
		equal(r, "open descriptors", len(r.descriptors(master.pid)), open)
		master.want(0, "graft_live_handles")
		master.fork().runs(r.mode)
	})
}

func TestGoSeesThePresentEnvironment(t *testing.T) {
	each(t, everyHost, bothModes, func(r *rig) {
		master := r.start("PROBE_VALUE=first")
		master.do("set", "PROBE_VALUE", "master") // Perl also assigns $0
		master.want("master", "at_init")
		worker := master.fork()
		worker.do("set", "PROBE_VALUE", "worker")
		worker.want(map[string]string{inprocess: "worker", sidecar: "master"}[r.mode], "at_init")
	})
}

// Go never holds the locks of the C library's environment and resolver, so no child inherits them.
func TestGoKeepsOutOfTheCLibrarysLocks(t *testing.T) {
	each(t, []string{"c"}, []string{inprocess}, func(r *rig) {
		h := r.start()
		h.do("setenv", "PROBE_SET", "1")
		h.want(0, "has", "PROBE_SET")
		imports, err := importsOf(in("probe/c/lib/probe-go.so"))
		must(r, err)
		for _, name := range []string{"setenv", "unsetenv", "getaddrinfo", "getnameinfo", "getpwuid_r"} {
			equal(r, "the library calls "+name, slices.Contains(imports, name), false)
		}
	})
}

func TestSiblingsDrawDifferentNumbers(t *testing.T) {
	each(t, languages, bothModes, func(r *rig) {
		for _, calledFirst := range []bool{false, true} {
			master := r.start()
			var draws []string
			if calledFirst {
				draws = strings.Fields(master.do("random"))
			}
			for range 3 {
				draws = append(draws, strings.Fields(master.fork().do("random"))...)
			}
			equal(r, fmt.Sprint("distinct draws in ", draws), len(slices.Compact(slices.Sorted(slices.Values(draws)))), len(draws))
		}
	})
}

func TestSiblingsShareOneCopyOfTheLibrary(t *testing.T) {
	each(t, languages, []string{inprocess}, func(r *rig) {
		master := r.start()
		master.runs(inprocess)
		workers := []*host{master.fork(), master.fork(), master.fork()}
		for _, w := range workers { // all at once, since one of them has to fill it
			w.send("next")
		}
		inodes := map[string]bool{}
		for _, w := range workers {
			equal(r, "the first call", w.answer(), "1")
			w.runs(inprocess)
			for _, line := range r.mapped(w.pid, "memfd:probe") {
				inodes[strings.Fields(line)[4]] = true
			}
		}
		equal(r, "copies", len(inodes), 1)
	})
}

func TestAChildWithItsParentsObject(t *testing.T) {
	each(t, everyHost, bothModes, func(r *rig) {
		master := r.start()
		master.do("keep", 7)
		pid := master.runs(r.mode)
		master.fork().exit()
		worker := master.fork()
		if r.mode == inprocess {
			worker.fails(stale, "value")
		} else {
			worker.want(7, "value")
		}
		worker.exit()
		master.want(7, "value")
		master.want(pid, "pid")
		master.do("drop")
		master.await(0, "boxes")
	})
}

func TestAForkInsideACallback(t *testing.T) {
	each(t, everyHost, bothModes, func(r *rig) {
		master := r.start()
		pid := master.number("fork_in_callback")
		child := r.accept()
		equal(r, "the callback's result", pid, child.pid)
		equal(r, "the parent's call fails in the child", strings.Contains(child.answer(), stale), true)
		child.runs(r.mode)
		master.runs(r.mode)
	})
}

func TestThreads(t *testing.T) {
	each(t, everyHost, bothModes, func(r *rig) {
		master := r.start()
		master.want(8, "threads", 8) // which race to make the first call
		master.do("keep", 7)
		master.want(8, "threads", 8) // each of Perl's clones the object
		master.want(7, "value")
		master.want(1, "graft_live_handles")
		master.fork().want(8, "threads", 8)
	})
}

// AddressSanitizer's own allocator is not safe across a fork with threads.
func TestThreadsThatForkWhileOthersCall(t *testing.T) {
	each(t, []string{"c"}, bothModes, func(r *rig) { r.start().want(6, "forking_threads", 6) })
}

// In C, the other thread is holding the dynamic loader's lock.
func TestTheChildOfAHostWithThreadsHasAPrivateSidecar(t *testing.T) {
	each(t, languages, []string{inprocess}, func(r *rig) {
		master := r.start()
		master.do("keep", 7)
		master.do("idle_thread")
		one, other := master.fork(), master.fork()
		first := one.runs(private)
		one.fails(stale, "value")
		one.want(1, "next")
		other.want(1, "next")
		grandchild := one.fork()
		grandchild.want(1, "next")
		r.kill(one.pid)
		r.awaitEnd(first)
		grandchild.want(2, "next")
		master.runs(inprocess)
	})
}

func TestTheForkingThreadEndsInTheChild(t *testing.T) {
	each(t, []string{"c"}, bothModes, func(r *rig) {
		h := r.start()
		h.do("churn")
		h.want(1, "returning_thread")
	})
}

func TestWithoutMemfd(t *testing.T) {
	each(t, cHosts, bothModes, func(r *rig) {
		master := r.start()
		master.want(0, "forbid_memfd")
		master.runs(r.mode)
		worker := master.fork()
		worker.runs(map[string]string{inprocess: private, sidecar: sidecar}[r.mode])
		worker.want(5<<20, "echo", 5<<20)
		worker.exit()
		master.exit()
	})
}

func TestWithMusl(t *testing.T) {
	each(t, []string{"musl"}, bothModes, func(r *rig) {
		mode := map[string]string{inprocess: private, sidecar: sidecar}[r.mode]
		master := r.start()
		pid := master.runs(mode)
		equal(r, "a worker shares the sidecar", master.fork().runs(mode) == pid, r.mode == sidecar)
		master.want(10, "forks", 10)
		master.want(4, "threads", 4)
		master.exit()
	})
}

func TestWhenStaticTLSIsUsedUp(t *testing.T) {
	each(t, []string{"c"}, []string{inprocess}, func(r *rig) {
		h := r.start("GLIBC_TUNABLES=glibc.rtld.nns=1:glibc.rtld.optional_static_tls=0")
		if n := h.number("generations"); n < 2 {
			r.Fatalf("got %d, want several generations in-process and then one with a sidecar", n)
		}
	})
}

// There is no cure for this. The port stays open, with nobody to answer, until the child ends.
func TestAChildKeepsItsParentsGoListeners(t *testing.T) {
	each(t, []string{"c"}, bothModes, func(r *rig) {
		master := r.start()
		address := "127.0.0.1:" + master.do("listen")
		worker := master.fork()
		worker.runs(r.mode)
		connection, err := net.Dial("tcp", address)
		must(r, err)
		defer connection.Close()
		greeting, err := io.ReadAll(connection)
		must(r, err)
		equal(r, "the greeting", string(greeting), "go")

		socket := r.listeningSocket(address)
		master.do("unlisten")
		equal(r, "the worker has the listener", slices.Contains(r.descriptors(worker.pid), socket), r.mode == inprocess)
	})
}

// listeningSocket returns the name that descriptors gives it.
func (r *rig) listeningSocket(address string) string {
	_, port, _ := net.SplitHostPort(address)
	table, err := os.ReadFile("/proc/net/tcp")
	must(r, err)
	for line := range strings.Lines(string(table)) {
		if f := strings.Fields(line); f[1] == fmt.Sprintf("0100007F:%04X", r.parse(port)) && f[3] == "0A" {
			return "socket:[" + f[9] + "]"
		}
	}
	r.Fatal("nothing listens on ", address)
	return ""
}

func TestTwoBindingsInOneProcess(t *testing.T) {
	each(t, languages, bothModes, func(r *rig) {
		h := r.start("GOMAXPROCS=2")
		for range 3 {
			first := h.number("next")
			h.want(first+1, "next")
			second := h.number("twin", "next")
			equal(r, "the twin has state of its own", first == 2*second-1, true)
			equal(r, "they run in one process", h.number("twin", "pid") == h.runs(r.mode), r.mode == inprocess)
			h.do("preempt")
			h.do("twin", "preempt")
			h.fails("nil pointer", "fault")
			h = h.fork()
		}
	})
}

func TestABindingStartsWhileAnotherPreempts(t *testing.T) {
	each(t, []string{"c"}, []string{inprocess}, func(r *rig) {
		master := r.start("GOMAXPROCS=4")
		for range 10 {
			h := master.fork()
			h.do("hurry")
			h.do("twin", "preempt")
			h.want(1, "twin", "fault")
			h.exit()
		}
	})
}

func TestADaemonWhoseParentExits(t *testing.T) {
	each(t, everyHost, bothModes, func(r *rig) {
		parent := r.start()
		parent.do("keep", 7)
		pid := parent.runs(r.mode)
		daemon := parent.fork()
		parent.exit()
		if r.mode == sidecar {
			daemon.want(pid, "pid")
			daemon.want(7, "value")
		}
		daemon.fork().runs(r.mode)
		daemon.runs(r.mode)
	})
}

// closeAll has a host close all its descriptors, and give their numbers to a file, which must then be left alone.
func (h *host) closeAll() (check func()) {
	path := filepath.Join(h.folder, "precious")
	must(h, os.WriteFile(path, []byte("precious"), 0o600))
	h.do("close_all")
	h.want(40, "open", path, 40)
	return func() {
		h.Helper()
		content, err := os.ReadFile(path)
		must(h, err)
		equal(h.rig, "the host's file", fmt.Sprintf("%.40q", content), `"precious"`)
		others := slices.DeleteFunc(h.descriptors(h.pid), func(target string) bool { return target != path })
		equal(h.rig, "descriptors of that file", len(others), 40)
	}
}

func TestADaemonThatClosesAllDescriptors(t *testing.T) {
	each(t, everyHost, bothModes, func(r *rig) {
		parent := r.start()
		parent.do("keep", 7)
		daemon := parent.fork()
		check := daemon.closeAll()
		worker := daemon.fork()
		equal(r, "its workers share Go", worker.runs(r.mode) == daemon.runs(r.mode), r.mode == sidecar)
		daemon.fails(stale, "value")
		check()
		parent.want(7, "value")
	})
}

// Under a supervisor, a daemon closes its descriptors and does not fork.
func TestAHostThatClosesAllDescriptorsBetweenCalls(t *testing.T) {
	each(t, everyHost, []string{sidecar}, func(r *rig) {
		for _, length := range []int{10, 1 << 20} {
			h := r.start()
			h.runs(sidecar)
			check := h.closeAll()
			h.want(length, "echo", length)
			check()
		}
	})
}

func TestADeployReplacesTheFilesUnderAMaster(t *testing.T) {
	each(t, languages, bothModes, func(r *rig) {
		r.binding = filepath.Join(r.folder, "release")
		files, err := kit.Read(os.DirFS(in("probe")))
		must(r, err)
		files = slices.DeleteFunc(files, func(f kit.File) bool { return !strings.HasPrefix(f.Name, r.language+"/") })
		must(r, kit.Write(r.binding, files...))
		must(r, os.Link(in("probe/host"), filepath.Join(r.binding, "host")))
		called, waited := r.start(), r.start()
		pid := called.runs(r.mode)

		for i := range files {
			files[i].Content = []byte("a later release")
		}
		must(r, kit.Write(r.binding, files...))
		if r.mode == sidecar {
			r.kill(pid)
		}
		called.fork().runs(r.mode)
		waited.fork().runs(r.mode)
		must(r, os.RemoveAll(r.binding))
		waited.runs(r.mode)
		waited.fork().runs(r.mode)
	})
}

// otherUser is one that the test may become.
func otherUser() int {
	if os.Geteuid() == 0 {
		return 65534
	}
	return os.Geteuid()
}

func TestWorkersBecomeAnotherUser(t *testing.T) {
	each(t, languages, bothModes, func(r *rig) {
		master := r.start()
		pid := master.runs(r.mode)
		early, late := master.fork(), master.fork()
		early.do("become", otherUser())
		early.runs(r.mode)
		late.do("churn")
		late.do("become", otherUser())
		late.fork().runs(r.mode)
		if r.mode == sidecar { // which is the user's that started it
			early.want(os.Geteuid(), "uid")
			r.kill(pid)
		}
		early.want(otherUser(), "uid")
		late.want(otherUser(), "uid")
		master.runs(r.mode)
	})
}
