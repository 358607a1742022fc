//go:build linux

// Command flags measures the flag SDK for Python and the nginx module. Run it with `make bench`.
//
// Every decision is on one flag of an Optimizely datafile, with two audience conditions, a split and two variables.
//
//   - Python: graft's decide and Optimizely's take turns on the same users, and must agree.
//   - nginx: one worker has a core, and its load another. An nginx with no module and a fixed `return` takes turns with one
//     that returns the flag's variable. Requests are those of 1,000 returning users, and then each a new user's.
//     A ratio counts only if nginx kept its core busy.
//   - ab then sends the latter a million requests on 500 connections, while the worker's memory is watched.
//
// Ratios are taken within a round, and reported as the median and range. The exit status is 1 when a target is missed.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

const (
	datafile = "flags/testdata/datafile.json"

	leastPython = 20
	leastNginx  = 0.95
)

var (
	sdk    = flag.String("sdk", "bin/sdk", "`folder` that `make nginx` filled")
	rounds = flag.Int("rounds", 101, "rounds of a second, which the two nginx share; new users get a third as many")
	works  = flag.String("work", "python,nginx,ab", "`names` of the works to run, with commas")
)

func wanted(work string) bool { return slices.Contains(strings.Split(*works, ","), work) }

func main() {
	if flag.Parse(); flag.NArg() > 0 || *rounds < 1 {
		flag.Usage()
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := errors.Join(measurePython(ctx), measureNginx(ctx))
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench/flags:", err)
		os.Exit(1)
	}
}

func measurePython(ctx context.Context) error {
	if !wanted("python") {
		return nil
	}
	text, err := output(ctx, "env", "PYTHONPATH="+filepath.Join(*sdk, "python"), "python3", "bench/flags/testdata/decide.py", datafile)
	if err != nil {
		return err
	}
	var turns []struct{ Graft, Optimizely float64 } // microseconds a decision
	if err := json.Unmarshal([]byte(text), &turns); err != nil {
		return err
	}
	var ours, theirs, ratios []float64
	for _, t := range turns {
		ours, theirs, ratios = append(ours, t.Graft), append(theirs, t.Optimizely), append(ratios, t.Optimizely/t.Graft)
	}
	fmt.Printf("Python: %.2f µs a decision, and Optimizely's SDK %.1f µs\n", median(ours), median(theirs))
	return judge("Python, against Optimizely's SDK", ratios, leastPython)
}

func describe(what string, ratios []float64) {
	fmt.Printf("%s: %.3f x (%.3f to %.3f)", what, median(ratios), slices.Min(ratios), slices.Max(ratios))
}

func judge(what string, ratios []float64, least float64) error {
	describe(what, ratios)
	fmt.Printf(", target %v x\n", least)
	if median(ratios) < least {
		return fmt.Errorf("missed: %s", what)
	}
	return nil
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}

func output(ctx context.Context, command ...string) (string, error) {
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Stderr = os.Stderr
	text, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%v: %w", command, err)
	}
	return string(text), nil
}
