//go:build linux

package main

import (
	"flag"
	"fmt"
	"strings"
)

var sizes = flag.String("workers", "100,500,1000", "`sizes` of the crowds, with commas")

// Both crowds of a size live at once, and take turns. In a warm-up the queues fill.
const (
	crowdRounds = 7
	crowdWarmUp = 0.1 // seconds
	crowdTurn   = 0.25
)

var crowdSides = [2]contender{{"sidecar", "crowd.pl", "graft", "sidecar"}, {"kept sockets", "crowd.pl", "unix", ""}}

type crowdFigures struct {
	rate, p95, longest series
	failed             float64
}

func (r *rig) crowds() error {
	results := map[string][2]crowdFigures{}
	table("Many Perl workers calling MD5 at once", "Workers", "Contender", "Calls a second", "p95", "Longest", "Failed")
	for size := range strings.SplitSeq(*sizes, ",") {
		var err error
		if results[size], err = r.crowd(size); err != nil {
			return fmt.Errorf("with %s workers: %w", size, err)
		}
		for side, f := range results[size] {
			row(size, crowdSides[side].name, fmt.Sprintf("%.0f", f.rate.median()), duration(f.p95.median()), duration(f.longest.median()), fmt.Sprint(f.failed))
		}
	}
	targets()
	for size := range strings.SplitSeq(*sizes, ",") {
		ours, theirs := results[size][0], results[size][1]
		r.target(size+" workers: kept sockets' throughput, as a multiple of the sidecar's", 1, theirs.rate.over(ours.rate))
		r.target(size+" workers: p95, as a multiple of kept sockets'", 1, ours.p95.over(theirs.p95))
		r.target(size+" workers: the longest call, as a multiple of kept sockets'", -1, ours.longest.over(theirs.longest))
		r.target(size+" workers: failed calls", 0, series{ours.failed})
	}
	return nil
}

func (r *rig) crowd(size string) (figures [2]crowdFigures, err error) {
	var masters [2]*worker
	for side, c := range crowdSides {
		if masters[side], err = r.launch(c, []string{size}); err != nil {
			return figures, err
		}
		defer masters[side].stop()
	}
	for turn := range 2 * (crowdRounds + 1) {
		side := (turn + turn/2) % 2
		var rate, p95, longest, failed float64
		if _, err = fmt.Fprintln(masters[side].orders, crowdWarmUp, crowdTurn); err == nil {
			_, err = fmt.Fscanln(masters[side].reports, &rate, &p95, &longest, &failed)
		}
		if err != nil {
			return figures, fmt.Errorf("%s: %w", crowdSides[side].name, err)
		}
		f := &figures[side]
		if f.failed += failed; turn >= 2 { // in the first round, workers fault their pages in
			f.rate, f.p95, f.longest = append(f.rate, rate), append(f.p95, p95), append(f.longest, longest)
		}
	}
	return figures, nil
}
