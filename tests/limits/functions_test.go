//go:build bulk

package limits

import (
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"testing"

	"graft/internal/testrig"
)

// shadowed returns what runs a script that makes calls, and gives its output and what became of them. The script has cut, which
// shadows a legacy function with one of Go's.
func (g *gateway) shadowed(calls func(n int) int, script string) func(n int) string {
	return func(n int) string {
		g.api("DELETE", "/api/migrations/m/diffs", "")
		_, _ = os.Remove(g.path("calls")), os.Remove(g.path("open"))
		output := g.python(edge(g.t), "inprocess", `import edge, os, time
def cut(go, legacy, name="m"): return edge.cutover(name, go=go, effect="none")(legacy)
`+script)(n)
		if !strings.HasPrefix(output, "exit 0") {
			return output
		}
		var e evidence
		testrig.Await(g.t, "the reports", func() bool {
			e = g.evidence()
			done := e.Compared
			for _, skipped := range e.Skipped {
				done += skipped
			}
			return done >= calls(n)
		})
		return fmt.Sprintf("%s%d compared, %d mismatched, %v", output, e.Compared, e.Mismatched, e.Skipped)
	}
}

func TestFunctions(t *testing.T) {
	g := start(t, "migrations: {m: {}}")
	one, all := func(int) int { return 1 }, func(n int) int { return n }
	const waiting = `wait = cut(edge.wait, lambda b: True)
for _ in range(n): wait(bytes(%d))
time.sleep(2)
print(os.path.getsize("calls"), "at once")
open("open", "w").close()`
	bothSides(t, "calls that wait", 1024, "64 at once\n1024 compared, 0 mismatched, map[]", "64 at once\n1024 compared, 0 mismatched, map[queue_full:1]",
		g.shadowed(all, fmt.Sprintf(waiting, 64*kb-100)))
	bothSides(t, "large calls that wait", 16, "16 compared, 0 mismatched, map[]", "16 compared, 0 mismatched, map[queue_full:1]",
		g.shadowed(all, fmt.Sprintf(waiting, 64*kb+1)))
	around(t, "a call", 8*mb-100, 8*mb+1, "1 compared", "too_large", g.shadowed(one, "cut(edge.length, lambda b: len(b))(bytes(n))"))
	bothSides(t, "an answer as JSON", 4*mb, "1 mismatched", "too_large", g.shadowed(one, `cut(edge.text, lambda n: "b")(n - 2)`))
	bothSides(t, "bytes that are shown", kb, "true", "false", func(n int) string {
		g.shadowed(one, `cut(edge.zeros, lambda n: b"b")(n)`)(n)
		return fmt.Sprint(strings.Contains(g.run("diffs", "m", "--json"), strings.Repeat("A", 1000)))
	})
	const hanging = `wait = cut(edge.wait, lambda b: True)
for _ in range(n): wait(b"")
time.sleep(4)
first = open("pid").read()
time.sleep(3)
wait(b"")
time.sleep(1)
print("afresh:", open("pid").read() != first)
open("open", "w").close()`
	hangs := g.shadowed(func(n int) int { return n + 1 }, hanging)
	bothSides(t, "calls that hang", 63, "afresh: False", "afresh: True", hangs)
	// Those that begin as the first ones are given up can hang too.
	if got := hangs(200); !strings.Contains(got, "go_busy") {
		t.Error("behind 64 that hang: ", got)
	}
}

func TestFunctionsCutOver(t *testing.T) {
	var migrations []string
	for i := range 257 {
		migrations = append(migrations, fmt.Sprintf("m%d: {start: 100%%, go_sample: 100%%}", i))
	}
	g := start(t, "migrations: {%s}", strings.Join(migrations, ", "))
	equal(t, "Go's answers", g.python(edge(t), "inprocess", `import edge
print(sum(edge.cutover(f"m{i}", go=edge.length, effect="none")(lambda b: 0)(b"a") for i in range(n)))`)(257), "exit 0: 257\n")
	settles(t, "cut-overs that are reported", 256, func() int {
		return strings.Count(g.api("GET", "/api/migrations", ""), `"name":"edge.Length","watchers"`)
	})
}

func TestFunctionsWatchers(t *testing.T) {
	g := start(t, "migrations: {m: {}}")
	for range 2048 + 1 {
		conn, err := net.Dial("unix", g.path("graft-data/functions/socket"))
		testrig.Must(t, err)
		defer conn.Close()
		_, _ = io.WriteString(conn, `{"hello":{"version":1}}`+"\n"+`{"declared":{"id":0,"migration":"m","function":"p.F"}}`+"\n")
	}
	g.log.Await(t, "2048 watchers are connected, and no more can be")
	testrig.Await(t, "the others to be heard", func() bool { return strings.Contains(g.api("GET", "/api/migrations/m", ""), `"watchers":2048,`) })
}
