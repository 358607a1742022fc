//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"text/tabwriter"

	ramp "graft/internal/ramp/result"
)

// releaseTolerance is how much a figure may get worse beyond the noise, as in `graft report`.
const releaseTolerance = 0.10

// compareRelease ramps an earlier graft and this one in turns, and fails if this one is worse.
func (r *rig) compareRelease(ctx context.Context) error {
	earlier := graft
	earlier.name = filepath.Base(r.earlier)
	earlier.command = func(s *setup) []string { return append([]string{r.earlier}, graftCommand(s)[1:]...) }
	w := headroomWork
	w.name, w.contenders = "release", []contender{earlier, graft}
	if err := r.drawHeadroom(ctx, w); err != nil {
		return err
	}

	run, err := ramp.Read(filepath.Join(r.resultsDir, w.name))
	if err != nil {
		return err
	}
	before, after := *run, *run
	before.Targets, after.Targets = run.Targets[:1], run.Targets[1:]
	changes, err := ramp.Compare(&before, &after, releaseTolerance)
	if err != nil {
		return err
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "\nFIGURE\t%s\tTHIS BUILD\tVERDICT\n", earlier.name)
	for _, c := range changes {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", c.Figure, c.Old, c.New, c.Verdict)
	}
	if err := table.Flush(); err != nil || !ramp.Regressed(changes) {
		return err
	}
	return errors.New("a regression beyond the noise")
}
