package main

import (
	"cmp"
	"errors"
	"fmt"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"graft/internal/ramp"
	"graft/internal/ramp/report"
	"graft/internal/ramp/result"
)

// liveWatch is for how long `graft report` watches a gateway's traffic.
const liveWatch = 5 * time.Second

func reportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "report [OLD] NEW",
		Short: "Compare two runs of graft ramp, or draw one again",
		Long: `Compare two runs of graft ramp, or draw one again. A run is its folder, or its result.json.

Given two, it exits 1 if a target's capacity, latency, CPU a request or failures got worse beyond the noise of the runs.
Three repeats or more measure that noise best.`,
		Args: arguments(1, 2),
	}
	var gateway ramp.Gateway
	dir := cmd.Flags().StringP("output", "o", "", "the `folder` for comparison.html (default: none is written), or for the report (default: the run's own)")
	tolerance := cmd.Flags().String("tolerance", "10%", "the `share` by which a figure may get worse beyond the noise")
	addGateway(cmd, &gateway)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		allowed, err := parsePercent("--tolerance", *tolerance)
		if err := cmp.Or(err, checkGateway(gateway)); err != nil {
			return wrongCall{err}
		}
		signal.Ignore(syscall.SIGPIPE) // `| head` must change neither the files nor the exit status
		var runs []*result.Result
		for _, arg := range args {
			r, err := result.Read(arg)
			if err != nil {
				return err
			}
			runs = append(runs, r)
		}
		if len(runs) == 1 {
			*dir = cmp.Or(*dir, filepath.Dir(result.Path(args[0])))
			if other, err := result.Read(*dir); err == nil && !other.Began.Equal(runs[0].Began) {
				return fmt.Errorf("%s holds another run, which would be lost; name a new folder with -o", *dir)
			}
		}
		if gateway.URL != "" {
			if runs[len(runs)-1].Live, err = gateway.Watch(cmd.Context(), liveWatch); err != nil {
				return err
			}
		}
		if len(runs) == 1 {
			return saveReport(cmd, *dir, runs[0])
		}
		return compareRuns(cmd, runs[0], runs[1], allowed, *dir)
	}
	return cmd
}

func compareRuns(cmd *cobra.Command, before, after *result.Result, tolerance float64, dir string) error {
	changes, err := result.Compare(before, after, tolerance)
	if err != nil {
		return err
	}
	rows := [][]string{{"TARGET", "FIGURE", "OLD", "NEW", "VERDICT"}}
	for _, c := range changes {
		rows = append(rows, []string{c.Target, c.Figure, c.Old, c.New, c.Verdict})
	}
	out := cmd.OutOrStdout()
	fmt.Fprintf(out, "%s\n\n", printable(report.Verdict(changes)))
	printTable(out, "", rows)
	if dir != "" {
		if err := report.SaveComparison(dir, before, after, changes); err != nil {
			return err
		}
		fmt.Fprintln(out, "\nReport:", filepath.Join(dir, report.ComparisonFile))
	}
	if result.Regressed(changes) {
		return errors.New("a regression beyond the noise")
	}
	return nil
}
