//go:build linux

// Command bench measures graft beside nginx, HAProxy and httputil.ReverseProxy.
// Run it with `make bench`.
//
// A work is one kind of traffic, with its contenders and graft's targets. It is
// run in rounds. In a round each contender has a turn, in an order that rotates:
//
//  1. It starts, pinned to a core. The load, the nginx origin and all else share another.
//  2. It must return the origin's reply and send the same forwarding headers as the rest.
//  3. It is warmed up, then measured. graft's metrics are scraped once a second.
//
// The turns of a round are interleaved in short slices, unless the pauses would
// change what is measured; see interleave.go.
//
// CPU a request is the CPU time of the proxy's processes, user and kernel, over
// the requests completed. Ratios are taken within a round, so that the drift of a
// shared machine cancels, and reported as the median and range of the rounds.
//
// The work "ramp" is apart: it leaves a report of `graft ramp`; see headroom.go.
//
// To measure something new, add to the tables in works.go and contenders.go.
// The exit status is 1 when a target is missed.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
)

type options struct {
	works      []work
	headroom   bool
	rounds     int
	seconds    int
	bin        string
	resultsDir string
	perf       bool
	earlier    string // a graft to hold this one against, in place of all else
}

func main() {
	opts, err := parseFlags()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err = run(ctx, opts)
	if ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parseFlags() (opts options, err error) {
	workNames := flag.String("work", "", "`names` of the works to run, with commas (default all: "+strings.Join(allWorkNames(), ",")+")")
	contenderNames := flag.String("contenders", "", "`names` of the contenders to run, with commas (default all: "+strings.Join(allContenderNames(), ",")+")")
	flag.IntVar(&opts.rounds, "rounds", 0, "turns that each contender takes (default: the work's own)")
	flag.IntVar(&opts.seconds, "seconds", 0, "measured length of a turn, after its warm-up (default: the work's own)")
	flag.StringVar(&opts.bin, "bin", "bin", "`folder` that holds graft and reverseproxy")
	flag.StringVar(&opts.resultsDir, "o", "bench/results", "`folder` for the results")
	flag.BoolVar(&opts.perf, "perf", false, "profile graft with perf, into WORK-CONTENDER.perf among the results; this slows it")
	flag.StringVar(&opts.earlier, "earlier", "", "only compare graft's headroom with that of an earlier `binary`")
	flag.Parse()

	if flag.NArg() > 0 {
		return opts, fmt.Errorf("unexpected argument %q; see -h", flag.Arg(0))
	}
	if opts.rounds < 0 || opts.seconds < 0 {
		return opts, errors.New("-rounds and -seconds cannot be negative")
	}
	opts.works, opts.headroom, err = choose(*workNames, *contenderNames)
	if opts.earlier != "" {
		opts.works = nil
	}
	for i, w := range opts.works {
		opts.works[i].rounds, opts.works[i].seconds = cmp.Or(opts.rounds, w.rounds), cmp.Or(opts.seconds, w.seconds)
	}
	return opts, err
}

// choose narrows the table of works to two lists of names. An empty list means all. The headroom report is of all its contenders, so
// it is left out when they are narrowed.
func choose(workList, contenderList string) (chosen []work, headroom bool, err error) {
	workNames, err := parseNames(workList, allWorkNames())
	if err != nil {
		return nil, false, fmt.Errorf("-work: %w", err)
	}
	contenderNames, err := parseNames(contenderList, allContenderNames())
	if err != nil {
		return nil, false, fmt.Errorf("-contenders: %w", err)
	}
	for _, w := range works {
		w.contenders = slices.DeleteFunc(slices.Clone(w.contenders), func(c contender) bool {
			return !slices.Contains(contenderNames, c.name)
		})
		if slices.Contains(workNames, w.name) && len(w.contenders) > 0 {
			chosen = append(chosen, w)
		}
	}
	headroom = contenderList == "" && slices.Contains(workNames, headroomWork.name)
	if len(chosen) == 0 && !headroom {
		return nil, false, errors.New("none of these contenders takes part in these works")
	}
	return chosen, headroom, nil
}

func parseNames(list string, known []string) ([]string, error) {
	if list == "" {
		return known, nil
	}
	names := strings.Split(list, ",")
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("no %q among %s", name, strings.Join(known, ", "))
		}
	}
	return names, nil
}

func run(ctx context.Context, opts options) error {
	if err := os.MkdirAll(opts.resultsDir, 0o755); err != nil {
		return err
	}
	r, err := newRig(ctx, opts)
	if err != nil {
		return err
	}
	defer r.close()

	rep := newReport(ctx, opts)
	rep.printHeading(os.Stdout)
	if opts.earlier != "" {
		return r.compareRelease(ctx)
	}
	// First, because the last work leaves no port free for a server.
	if opts.headroom {
		if err := r.drawHeadroom(ctx, headroomWork); err != nil {
			return fmt.Errorf("%s, %w", headroomWork.name, err)
		}
	}
	missed := false
	for _, w := range opts.works {
		rounds, err := r.runWork(ctx, w)
		if err != nil {
			return err
		}
		res := newResult(w, rounds)
		res.print(os.Stdout, w)
		missed = missed || res.missed()

		// Saved after each work, so that a later failure loses nothing.
		rep.Results = append(rep.Results, res)
		if err := rep.save(opts.resultsDir); err != nil {
			return err
		}
	}
	if len(opts.works) > 0 {
		fmt.Fprintln(os.Stderr, "\nEvery turn is in", rep.path(opts.resultsDir))
	}
	if missed {
		return errors.New("a target was missed")
	}
	return nil
}
