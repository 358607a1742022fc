//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"time"
)

// measureLoad keeps the work's connections busy, without a break.
func measureLoad(ctx context.Context, t *turn) (sample, error) {
	warmUp, err := t.generate(ctx, 1, nil)
	if err != nil {
		return sample{}, err
	}
	countsBefore, before, err := t.settle(ctx)
	if err != nil {
		return sample{}, err
	}
	load, err := t.generate(ctx, t.work.seconds, t.profiler())
	if err != nil {
		return sample{}, err
	}
	counts, after, err := t.settle(ctx)
	if err != nil {
		return sample{}, err
	}
	if counts.Mismatched > 0 {
		return sample{}, fmt.Errorf("%d mismatches between replies that are equal", counts.Mismatched)
	}
	if t.contender.shadows && counts.Compared == countsBefore.Compared {
		return sample{}, fmt.Errorf("nothing was compared; skipped: %v", counts.Skipped)
	}
	return sample{
		Requests:   load.Requests,
		Failed:     warmUp.Failed + load.Failed,
		Seconds:    load.Micros / 1e6,
		CPUSeconds: (after.cpu - before.cpu).Seconds(),
		P99Millis:  load.P99Micros / 1e3,
		PeakRSS:    after.peak,
		Eligible:   counts.Eligible - countsBefore.Eligible,
		Compared:   counts.Compared - countsBefore.Compared,
	}, nil
}

// comparisons are one migration's totals in `graft status --json`.
type comparisons struct {
	Stage                          string
	Eligible, Compared, Mismatched int64
	Skipped                        map[string]int64
}

func (c comparisons) pending() int64 {
	n := c.Eligible - c.Compared
	for _, skipped := range c.Skipped {
		n -= skipped
	}
	return n
}

// settle lets the proxy finish what the load left behind, queued comparisons
// above all, so that its cost falls on the run that caused it.
func (t *turn) settle(ctx context.Context) (counts comparisons, u usage, err error) {
	for range 100 {
		time.Sleep(100 * time.Millisecond)
		if t.contender.shadows {
			if counts, err = t.comparisons(ctx); err != nil {
				return counts, u, err
			}
		}
		if counts.pending() == 0 {
			u, err = t.proxy.usage()
			return counts, u, err
		}
	}
	return counts, u, fmt.Errorf("calls that were neither compared nor skipped: %+v", counts)
}

func (t *turn) comparisons(ctx context.Context) (comparisons, error) {
	out, err := output(pinned(ctx, t.loadCPU, []string{filepath.Join(t.setup.Bin, "graft"), "status", "--json", "-c", t.setup.Conf}))
	if err != nil {
		return comparisons{}, err
	}
	var status struct{ Migrations []comparisons }
	if err := json.Unmarshal(out, &status); err != nil || len(status.Migrations) != 1 {
		return comparisons{}, fmt.Errorf("graft status did not describe one migration:\n%s", out)
	}
	return status.Migrations[0], nil
}

// output is cmd.Output, with the command and its stderr in the error.
func output(cmd *exec.Cmd) ([]byte, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w\n%s%s", cmd, err, out, &stderr)
	}
	return out, nil
}
