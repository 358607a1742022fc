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
	suite := gotest.Suite{Server: diffs.Go}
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
		cause := gotest.Cause{ID: g.ID, Path: g.Path, Kind: g.Kind}
		for _, s := range g.Samples {
			if !g.Accepted.Excuses(s.Endpoint) {
				cause.Samples = append(cause.Samples, gotest.Sample{Sample: &s.Sample, At: s.At, Writes: s.Writes})
			}
		}
		suite.Causes = append(suite.Causes, cause)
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
