package limits

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"testing"

	"graft/internal/testrig"
)

func TestCommands(t *testing.T) {
	t.Parallel()
	r := newRig(t, usualCap)
	check := func(text string) string {
		r.write("graft.yaml", text)
		return r.run("check")
	}
	bothSides(t, "a configuration", 16*mb, "exit 0", "larger than 16 MB", func(n int) string { return check(pad("data: d\n#", "\n", n)) })
	bothSides(t, "the guard's keys", 200, "exit 0", "200", func(n int) string {
		return check(fmt.Sprintf("migrations: {m: {guard: {keys: %d}}}", n))
	})

	bothSides(t, "a migration's attributes", 32, "exit 0", "32 attributes", func(n int) string {
		r.write("flags.yaml", "flags: {f: on}")
		text := "upstreams: {u: [127.0.0.1:1], v: [127.0.0.1:2]}\nroutes: [{to: u, migration: m}]\nflags: {datafile: flags.yaml}\n" +
			"migrations:\n  m:\n    to: v\n    flag: f\n    attributes:\n"
		for i := range n {
			text += fmt.Sprintf("      a%d: ip\n", i)
		}
		return check(text)
	})

	// A ramp that is within its limits gets as far as finding that its target is not there.
	const target, within = "http://127.0.0.1:0", "exit 1"
	ramp := func(args ...string) string {
		return r.run(append([]string{"ramp", target, "-o", "out"}, args...)...)
	}
	bothSides(t, "URLs", 8, within, "exit 2", func(n int) string { return ramp(append(slices.Repeat([]string{target}, n-1), "--rates", "1:1:1")...) })
	bothSides(t, "steps", 1000, within, "exit 2", func(n int) string { return ramp("--rates", fmt.Sprintf("1:%d:1", n)) })
	bothSides(t, "a rate", 10_000_000, within, "exit 2", func(n int) string { return ramp("--rates", fmt.Sprintf("%d:%[1]d:1", n)) })
	bothSides(t, "requests in flight", 100_000, within, "exit 2", func(n int) string { return ramp("--rates", "1:1:1", "--connections", strconv.Itoa(n)) })
	bothSides(t, "a body", 64*mb, "refused", "larger than 64 MB", func(n int) string {
		r.write("body", "")
		testrig.Must(t, os.Truncate(r.path("body"), int64(n)))
		return ramp("--rates", "1:1:1", "--method", "POST", "--body", "@body")
	})
}
