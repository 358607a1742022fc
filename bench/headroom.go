//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	ramp "graft/internal/ramp/result"
)

// headroomWork is the traffic of the `graft ramp` report. It has no target: it is the picture of what the work "small" measures.
var headroomWork = work{name: "ramp", path: "/small", busy: 256, contenders: proxies}

// headroomSteps is how many rates are run. The last is beyond what the fastest contender managed in a closed loop.
const headroomSteps = 9

// drawHeadroom leaves among the results a report of `graft ramp` on the contenders of a work, under its name.
func (r *rig) drawHeadroom(ctx context.Context, w work) error {
	var targets []string
	for _, c := range w.contenders {
		t, err := r.startTurn(ctx, w, c)
		if err != nil {
			return err
		}
		defer t.stop()
		targets = append(targets, t.url(w.path), "--name", c.name, "--pid", strconv.Itoa(t.proxy.pid))
	}
	run := func(dir string, args ...string) ([]byte, error) {
		command := append([]string{filepath.Join(r.bin, "graft"), "ramp", "-o", dir, "--step", "500ms", "--warmup", "300ms"}, args...)
		return output(pinned(ctx, r.loadCPU, append(command, targets...)))
	}

	// The rates have to suit the machine.
	if _, err := run(r.dir, "--concurrency", "64"); err != nil {
		return err
	}
	trial, err := ramp.Read(r.dir)
	if err != nil {
		return err
	}
	step := 1000
	for _, t := range trial.Targets {
		step = max(step, (t.Steps[0].Rate/(headroomSteps-1)+500)/1000*1000)
	}

	fmt.Fprintf(os.Stderr, "%s: about %d seconds\n", w.name, 18*len(w.contenders))
	out, err := run(filepath.Join(r.resultsDir, w.name), "--rates", fmt.Sprintf("%d:%d:%[1]d", step, step*headroomSteps), "--repeats", "3",
		"--p99", "50ms", "--timeout", "250ms", "--connections", strconv.Itoa(w.busy))
	if err == nil {
		fmt.Printf("\nHeadroom of each proxy on one core; the generator and the origin share another\n\n%s\n", strings.TrimSpace(string(out)))
	}
	return err
}
