//go:build bulk

package limits

import (
	"strings"
	"testing"
)

// A ramp that is within its limits gets as far as finding that its target is not there.
func TestRampMix(t *testing.T) {
	r := newRig(t, usualCap)
	ramp := func(mix string) string {
		r.write("mix", mix)
		return r.run("ramp", "http://127.0.0.1:0", "-o", "out", "--rates", "1:1:1", "--requests", "mix")
	}
	line := func(size int) string { return pad(`{"method":"GET","path":"/`, "\"}\n", size) }
	bothSides(t, "requests", 100_000, "100,000 requests", "100,000 of the 100,001", func(n int) string { return ramp(strings.Repeat("/\n", n)) })
	bothSides(t, "a line", mb, "refused", "longer than 1 MB", func(n int) string { return ramp(line(n)) })
	around(t, "MB of requests", 254, 256, "refused", "256 MB", func(n int) string { return ramp(strings.Repeat(line(16*kb), n*mb/(16*kb))) })
}
