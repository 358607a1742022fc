//go:build linux

// Command ramp measures the generator of `graft ramp` beside vegeta and wrk. Run it with `make bench`.
//
// Each generator has one core, and 64 connections to an nginx on another that answers with 13 bytes. In a round each has a turn,
// in an order that rotates, and the figure is the right replies that it got a second:
//
//   - graft is asked for a rate that it cannot reach, so it pays for its schedule and its histograms as in any run.
//   - vegeta runs with no limit on its rate, which is its fastest way. Its results go to a file, read after the turn.
//   - wrk runs with one thread and no script.
//
// nginx's own count of requests must agree with each. Ratios are taken within a round, and reported as the median and range.
// The exit status is 1 when a target is missed.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
	"text/tabwriter"
)

// targets are the least that graft's rate may be, as a multiple of each peer's.
var targets = []struct {
	peer  string
	least float64
}{{"vegeta", 2}, {"wrk", 0.6}}

// A sample is what one turn measured.
type sample struct {
	Replies    float64 `json:"replies"`
	Seconds    float64 `json:"seconds"`
	CPUSeconds float64 `json:"cpu_seconds"`
	// Served is nginx's count.
	Served float64 `json:"served"`
}

func (s sample) rate() float64 { return s.Replies / s.Seconds }

// A round holds one sample of each generator, by name.
type round map[string]sample

func main() {
	r := new(rig)
	flag.StringVar(&r.bin, "bin", "bin", "`folder` that holds graft")
	flag.IntVar(&r.seconds, "seconds", 2, "length of a turn")
	rounds := flag.Int("rounds", 5, "turns that each generator takes")
	results := flag.String("o", "bench/results", "`folder` for generators.json")
	if flag.Parse(); flag.NArg() > 0 || r.seconds < 1 || *rounds < 1 {
		flag.Usage()
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx, r, *rounds, *results)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench/ramp:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, r *rig, count int, results string) error {
	defer r.close()
	if err := r.start(ctx); err != nil {
		return err
	}
	var rounds []round
	for n := range count {
		samples := round{}
		for i := range generators {
			g := generators[(i+n)%len(generators)]
			s, err := r.turn(ctx, g)
			if err != nil {
				return fmt.Errorf("%s: %w", g.name, err)
			}
			if math.Abs(s.Served-s.Replies) > 0.01*s.Served+2*connections {
				return fmt.Errorf("%s counted %.0f replies, and nginx %.0f", g.name, s.Replies, s.Served)
			}
			samples[g.name] = s
			fmt.Fprintf(os.Stderr, "generators %d/%d %-7s %.0f requests/s\n", n+1, count, g.name, s.rate())
		}
		rounds = append(rounds, samples)
	}
	met := printRounds(rounds)
	text, err := json.MarshalIndent(rounds, "", "  ")
	if err = errors.Join(err, os.MkdirAll(results, 0o755), os.WriteFile(filepath.Join(results, "generators.json"), text, 0o644)); err == nil && !met {
		err = errors.New("a target was missed")
	}
	return err
}

func printRounds(rounds []round) (met bool) {
	fmt.Printf("\nLoad generators on one core, small replies, %d connections\n\n", connections)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	defer table.Flush()
	fmt.Fprintln(table, "\tRequests/s\tCPU µs a request\tCore busy")
	for _, g := range generators {
		_, rate := summarize(rounds, "%.0f", func(r round) float64 { return r[g.name].rate() })
		_, cpu := summarize(rounds, "%.1f", func(r round) float64 { return 1e6 * r[g.name].CPUSeconds / r[g.name].Replies })
		_, busy := summarize(rounds, "%.0f%%", func(r round) float64 { return 100 * r[g.name].CPUSeconds / r[g.name].Seconds })
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", g.name, rate, cpu, busy)
	}
	fmt.Fprintln(table)
	met = true
	for _, t := range targets {
		median, ratio := summarize(rounds, "%.2f", func(r round) float64 { return r["graft"].rate() / r[t.peer].rate() })
		verdict := "met"
		if median < t.least {
			verdict, met = "MISSED", false
		}
		fmt.Fprintf(table, "graft's rate over %s's\t%s\tat least %g\t%s\n", t.peer, ratio, t.least, verdict)
	}
	return met
}

// summarize returns the median of a figure over the rounds, and that with its range as text.
func summarize(rounds []round, format string, figure func(round) float64) (median float64, text string) {
	var values []float64
	for _, r := range rounds {
		values = append(values, figure(r))
	}
	slices.Sort(values)
	median = (values[(len(values)-1)/2] + values[len(values)/2]) / 2
	return median, fmt.Sprintf(format+" ("+format+"-"+format+")", median, values[0], values[len(values)-1])
}
