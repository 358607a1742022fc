package main

import (
	"encoding/json"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// TestSmallRun takes every step on real Tahoe nodes. The steps check their own claims. `scripts/need.sh tahoe` installs Tahoe.
func TestSmallRun(t *testing.T) {
	o := options{
		graft: filepath.Join(t.TempDir(), "graft"), python: "../../../../.tools/tahoe/bin/python", source: "../..",
		steps: allSteps, scale: small, proc: "/proc",
	}
	if out, err := exec.Command("go", "build", "-C", "../../../..", "-trimpath", "-o", o.graft, "./cmd/graft").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	t.Setenv("CFLAGS", "-O0") // the glue's speed means nothing here
	var out strings.Builder
	err := run(t.Context(), o, &out)
	t.Log(&out)
	if err != nil {
		t.Fatal(err)
	}
	lines := strings.Split(strings.TrimSpace(out.String()), "\n")
	var last map[string]*float64
	if err := json.Unmarshal([]byte(lines[len(lines)-1]), &last); err != nil {
		t.Fatal(err)
	}
	for name, positive := range map[string]bool{"throughput": true, "cpu_per_mb": true, "memory": true, "mismatched": false} {
		if value := last[name]; value == nil || *value > 0 != positive {
			t.Errorf("%s is wrong in the last line", name)
		}
	}
}
