//go:build linux

package main

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// A target is a figure, taken from each round, that must not pass a limit.
type target struct {
	title  string
	needs  []contender // without all of these it is not judged
	value  func(round) float64
	reduce func([]float64) float64 // from the rounds to the figure that is judged
	cell   func([]float64) string
	limit  float64
	aside  bool // the figure is reported, and has no limit
}

// cpuAtMost holds c against whichever of the peers was cheapest in each round.
func cpuAtMost(limit float64, c contender, peers ...contender) target {
	var names []string
	for _, peer := range peers {
		names = append(names, peer.name)
	}
	against := strings.Join(names, " and ")
	if len(peers) > 1 {
		against = "the cheaper of " + against
	}
	return target{
		title: fmt.Sprintf("%s: CPU a request, as a multiple of %s", c.name, against),
		needs: append([]contender{c}, peers...),
		value: func(r round) float64 {
			cheapest := math.Inf(1)
			for _, name := range names {
				cheapest = min(cheapest, r[name].cpuMicros())
			}
			return r[c.name].cpuMicros() / cheapest
		},
		reduce: median, cell: withRange("%.3f"), limit: limit,
	}
}

// cpuBeside reports the ratio of c to a peer that no target names.
func cpuBeside(c, peer contender) target {
	t := cpuAtMost(0, c, peer)
	t.aside = true
	return t
}

// shadowCPUAtMost holds the cost of a request that was compared against that of
// a plain one. All the CPU beyond plain proxying is charged to the comparisons
// that were made, so skipping some cannot lower the ratio.
func shadowCPUAtMost(limit float64, shadowing, plain contender) target {
	return target{
		title: fmt.Sprintf("%s: CPU a compared request, as a multiple of %s", shadowing.name, plain.name),
		needs: []contender{shadowing, plain},
		value: func(r round) float64 {
			s, base := r[shadowing.name], r[plain.name].cpuMicros()
			extra := (s.cpuMicros() - base) * float64(s.Requests)
			// graft also compares the few requests that wrk abandons when its time is up.
			return 1 + extra/float64(min(s.Compared, s.Requests))/base
		},
		reduce: median, cell: withRange("%.3f"), limit: limit,
	}
}

func memoryAtMost(megabytes float64, c contender) target {
	return target{
		title:  c.name + ": peak RSS in MB, in its worst round",
		needs:  []contender{c},
		value:  func(r round) float64 { return peakColumn.value(r[c.name]) },
		reduce: slices.Max[[]float64], cell: peakColumn.cell, limit: megabytes,
	}
}

func noFailures(c contender) target {
	return target{
		title:  c.name + ": failed requests",
		needs:  []contender{c},
		value:  func(r round) float64 { return failedColumn.value(r[c.name]) },
		reduce: sum, cell: failedColumn.cell,
	}
}

// A verdict is a target, judged.
type verdict struct {
	Target string    `json:"target"`
	Limit  float64   `json:"limit"`
	Value  float64   `json:"value"`
	Rounds []float64 `json:"rounds"`
	Met    bool      `json:"met"`
	Aside  bool      `json:"aside,omitempty"`
	cell   string
}

// judge returns false if a contender that the target needs did not run.
func (t target) judge(rounds []round) (verdict, bool) {
	for _, c := range t.needs {
		if _, ran := rounds[0][c.name]; !ran {
			return verdict{}, false
		}
	}
	v := verdict{Target: t.title, Limit: t.limit, Aside: t.aside}
	for _, r := range rounds {
		v.Rounds = append(v.Rounds, t.value(r))
	}
	v.Value, v.cell = t.reduce(v.Rounds), t.cell(v.Rounds)
	v.Met = t.aside || v.Value <= t.limit
	return v, true
}
