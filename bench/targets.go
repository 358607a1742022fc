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

// rateBeside reports how many times as many requests a second c serves as a peer.
func rateBeside(c, peer contender) target {
	t := cpuBeside(c, peer)
	t.title = fmt.Sprintf("%s: requests a second, as a multiple of %s", c.name, peer.name)
	t.value = func(r round) float64 { return rateColumn.value(r[c.name]) / rateColumn.value(r[peer.name]) }
	return t
}

// onAverage judges t by the mean of its rounds. A process that lasts through them
// collects its garbage or saves its state in only a few, which a median would ignore.
func onAverage(t target) target {
	t.title += " (mean)"
	t.reduce, t.cell = mean, showWithRange("%.3f", mean)
	return t
}

func shadowCPUAtMost(limit float64, shadowing, plain contender) target {
	return extraCPUAtMost(limit, shadowing, plain, "compared", func(s sample) int64 { return s.Compared })
}

func logCPUAtMost(limit float64, logging, plain contender) target {
	return extraCPUAtMost(limit, logging, plain, "logged", func(s sample) int64 { return s.Logged })
}

// extraCPUAtMost holds the cost of a request that was compared, or logged, against
// that of a plain one. All the CPU beyond plain proxying is charged to the requests
// that were so treated, so skipping some cannot lower the ratio.
func extraCPUAtMost(limit float64, c, plain contender, treatment string, treated func(sample) int64) target {
	return target{
		title: fmt.Sprintf("%s: CPU a %s request, as a multiple of %s", c.name, treatment, plain.name),
		needs: []contender{c, plain},
		value: func(r round) float64 {
			s, base := r[c.name], r[plain.name].cpuMicros()
			extra := (s.cpuMicros() - base) * float64(s.Requests)
			// graft also treats the few requests that wrk abandons when its time is up.
			return 1 + extra/float64(min(treated(s), s.Requests))/base
		},
		reduce: median, cell: withRange("%.3f"), limit: limit,
	}
}

func loadedWithin(seconds float64, c contender) target {
	return target{
		title:  c.name + ": seconds to load the routes",
		needs:  []contender{c},
		value:  func(r round) float64 { return r[c.name].LoadSeconds },
		reduce: slices.Max[[]float64], cell: show("%.2f", slices.Max), limit: seconds,
	}
}

func memoryAddedAtMost(megabytes float64, c, plain contender) target {
	return target{
		title:  fmt.Sprintf("%s: peak RSS in MB, beyond that of %s", c.name, plain.name),
		needs:  []contender{c, plain},
		value:  func(r round) float64 { return peakColumn.value(r[c.name]) - peakColumn.value(r[plain.name]) },
		reduce: slices.Max[[]float64], cell: peakColumn.cell, limit: megabytes,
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
