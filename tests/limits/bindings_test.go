//go:build bulk

package limits

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"graft/internal/testrig"
)

const gb = 1 << 30

var bindingEdge sync.Once

// edge returns the folder of the bindings of testdata/edge.
func edge(t *testing.T) string {
	out := filepath.Join(programs, "edge")
	bindingEdge.Do(func() { build(t, "testdata/edge", graft(t), "bind", ".", "--lang", "perl,python", "-o", out) })
	return out
}

// host returns a command that finds the bindings in a folder.
func (r *rig) host(bindings, mode, name string, args ...string) *exec.Cmd {
	cmd := r.command(name, args...)
	cmd.Env = append(cmd.Env, "PYTHONPATH="+bindings+"/python", "PERL5LIB="+bindings+"/perl/lib", "GRAFT_MODE="+mode,
		"GRAFT_DATA="+r.path("graft-data"), "XDG_CACHE_HOME="+r.dir)
	return cmd
}

// python returns what runs a script with a number as n. The outcome of an exception is its class and text.
func (r *rig) python(bindings, mode, script string) func(n int) string {
	const main = `import sys
try:
    exec(sys.argv[1], {"n": int(sys.argv[2])})
except Exception as e:
    sys.exit(f"{type(e).__name__}: {str(e)[-200:]}")`
	return func(n int) string {
		return outcome(r.host(bindings, mode, "python3", "-c", main, script, fmt.Sprint(n)))
	}
}

func inEachMode(t *testing.T, capMB int64, test func(t *testing.T, python, perl func(script string) func(int) string)) {
	for _, mode := range []string{"inprocess", "sidecar"} {
		t.Run(mode, func(t *testing.T) {
			r := newRig(t, capMB)
			test(t, func(script string) func(int) string { return r.python(edge(t), mode, "import edge\n"+script) },
				func(script string) func(int) string {
					return func(n int) string {
						return outcome(r.host(edge(t), mode, "perl", "-MEdge", "-e",
							"my $n = shift; eval { "+script+"; 1 } or die qq($@) =~ /(.{1,200})$/s", fmt.Sprint(n)))
					}
				})
		})
	}
}

func TestBindingsNesting(t *testing.T) {
	inEachMode(t, usualCap, func(t *testing.T, python, perl func(string) func(int) string) {
		for what, try := range map[string]func(int) string{
			"an argument in Python": python("v = 0\nfor _ in range(n): v = [v]\nprint(edge.depth(v))"),
			"a result in Python":    python("v, depth = edge.nested(n), 0\nwhile v: v, depth = v[0], depth + 1\nprint(depth)"),
			"an argument in Perl":   perl("my $v = 0; $v = [$v] for 1 .. $n; print Edge::depth($v)"),
			"a result in Perl":      perl("my ($v, $depth) = Edge::nested($n); $v = $v->[0], $depth++ while $v; print $depth"),
		} {
			bothSides(t, what, 10_000, "exit 0: 10000", "more than 10000 deep", try)
		}
	})
}

// Lengths count too.
func TestBindingsSizes(t *testing.T) {
	inEachMode(t, 4096, func(t *testing.T, python, perl func(string) func(int) string) {
		for what, try := range map[string]func(int) string{
			"an argument in Python": python("print(edge.length(bytes(n)))"),
			"a result in Python":    python("print(len(edge.zeros(n)))"),
			"an argument in Perl":   perl("vec(my $bytes, $n - 1, 8) = 0; print Edge::length($bytes)"),
			"a result in Perl":      perl("print length Edge::zeros($n)"),
		} {
			around(t, what, gb-8, gb+1, fmt.Sprint("exit 0: ", gb-8), "limit of 1 GiB", try)
		}
	})
}

func TestBindingsHandles(t *testing.T) {
	equal(t, "the outcome", newRig(t, 4096).python(edge(t), "inprocess", `import edge, os
held = [edge.objects(n // 64) for _ in range(64)]
print(edge.graft_live_handles())
try:
    edge.objects(1)
except edge.BindingError as e:
    print(e)
held[0].pop()
print(len(edge.objects(1)), flush=True)
os._exit(0)`)(16_777_216), "exit 0: 16777216\nedge.objects: this process holds 16777216 handles, which is the limit\n1\n")
}

func TestBindingsCallsAtOnce(t *testing.T) {
	const needed = 5*4096 + 100
	var files syscall.Rlimit
	if testrig.Must(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files)); files.Max < needed {
		t.Skipf("this takes %d open files, and the hard limit is %d", needed, files.Max)
	}
	equal(t, "the outcome", newRig(t, usualCap).python(edge(t), "sidecar", `import edge, os, resource, threading, time
resource.setrlimit(resource.RLIMIT_NOFILE, 2 * resource.getrlimit(resource.RLIMIT_NOFILE)[1:])
answers = []
threads = [threading.Thread(target=lambda: answers.append(edge.wait(b"")), daemon=True) for _ in range(n)]
for thread in threads:
    thread.start()
while all(thread.is_alive() for thread in threads) and not (os.path.exists("calls") and os.path.getsize("calls") == n):
    time.sleep(0.1)
try:
    edge.length(b"")
except edge.BindingError as e:
    print(e)
open("open", "w").close()
for thread in threads:
    thread.join()
print(sum(answers), edge.length(b"a"))`)(4096), "exit 0: edge.length: 4096 calls to the sidecar are under way, which is the limit\n4096 1\n")
}

func TestBindingsStartsOfASidecar(t *testing.T) {
	r := newRig(t, usualCap)
	testrig.Must(t, os.CopyFS(r.path("python"), os.DirFS(edge(t)+"/python")))
	sidecars, _ := filepath.Glob(r.path("python/*/edge-sidecar"))
	equal(t, "sidecars", len(sidecars), 1)
	bothSides(t, "starts", 3, "exit 0: 1", "ends as soon as it starts", func(n int) string {
		r.write("starts", "")
		script := fmt.Sprintf("#!/bin/sh\necho >>starts\n[ $(wc -l <starts) = %d ] && exec %s/bin/edge-sidecar \"$@\"\n", n, edge(t))
		testrig.Must(t, os.WriteFile(sidecars[0], []byte(script), 0))
		return r.python(r.dir, "sidecar", `import edge; print(edge.length(b"a"))`)(n)
	})
}
