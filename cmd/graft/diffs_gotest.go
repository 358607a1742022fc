package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"graft/internal/admin"
	"graft/internal/body/gotest"
	"graft/internal/compare"
)

// printGoTest prints a test for each open group.
func (o *diffsOptions) printGoTest(cmd *cobra.Command, diffs *admin.Diffs) error {
	suite, leftOut := gotest.Suite{Server: diffs.Go}, false
	for _, r := range diffs.Rules {
		suite.Rules = append(suite.Rules, r.Rule)
	}
	for _, g := range diffs.Groups {
		if !g.Open() {
			if g.Accepted != nil && !g.Accepted.Limited {
				suite.Accepted = append(suite.Accepted, compare.Difference{Path: g.Path, Kind: g.Kind})
			}
			continue
		}
		if err := o.fetchSamples(diffs.Migration, &g); err != nil {
			return err
		}
		cause, calls := gotest.Cause{ID: g.ID, Path: g.Path, Kind: g.Kind}, 0
		for _, s := range g.Samples {
			switch {
			case g.Accepted.Excuses(s.Endpoint):
			case s.Function != nil:
				calls++
			default:
				cause.Samples = append(cause.Samples, gotest.Sample{Sample: &s.Sample, At: s.At, Writes: s.Writes})
			}
		}
		if calls > 0 {
			leftOut = true
			cmd.PrintErrf("warning: leaves out %s of functions in group %s: `graft replay %s %[2]s` reruns those\n", count(calls, "sample"), g.ID, diffs.Migration)
		}
		if calls == 0 || cause.Samples != nil {
			suite.Causes = append(suite.Causes, cause)
		}
	}
	if suite.Causes == nil && leftOut {
		return fmt.Errorf("--go-test writes tests of requests, and all of %s's mismatches are of functions", diffs.Migration)
	}
	if suite.Causes == nil {
		return fmt.Errorf("%s has no cause of mismatch to write a test for", diffs.Migration)
	}
	source, skipped, err := suite.Source()
	if err != nil {
		return err
	}
	for _, reason := range skipped {
		cmd.PrintErrln("warning: skips", reason)
	}
	_, err = cmd.OutOrStdout().Write(source)
	return err
}
