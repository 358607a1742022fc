//go:build linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"
)

const actsInEpisode = 2

// soak returns at the first thing that is wrong. The kernel then ends all else in the namespace.
func soak(o options) error {
	only, err := regexp.Compile(o.only)
	if err != nil {
		return err
	}
	chosen := slices.DeleteFunc(slices.Clone(outages), func(o outage) bool { return !only.MatchString(o.name) })
	if len(chosen) == 0 {
		return fmt.Errorf("no outage matches %q", o.only)
	}
	if err := furnish(); err != nil {
		return err
	}
	fmt.Printf("soaking for %v with -seed %d\n", o.duration, o.seed)
	g, err := startRig(o.seed)
	if err != nil {
		return err
	}
	outcome := make(chan error, 1+callers+talkers)
	go func() { outcome <- g.run(o, chosen, func(err error) { outcome <- err }) }()
	return <-outcome
}

// deck deals all of its cards in a random order, over and over, so that even a short run has each.
type deck[T any] struct{ all, left []T }

func (d *deck[T]) deal(random *rand.Rand) (card T) {
	if len(d.left) == 0 {
		d.left = slices.Clone(d.all)
		random.Shuffle(len(d.left), func(i, j int) { d.left[i], d.left[j] = d.left[j], d.left[i] })
	}
	card, d.left = d.left[0], d.left[1:]
	return card
}

func (g *rig) run(o options, chosen []outage, fail func(error)) error {
	fresh, err := g.measure()
	if err != nil {
		return err
	}
	stop := g.startTraffic(o.seed, fail)
	outages, acts := deck[outage]{all: chosen}, deck[act]{all: acts}
	g.began = time.Now()
	for n := 0; time.Since(g.began) < o.duration || n < max(len(chosen), fewestReadings); n++ {
		during := []outage{outages.deal(g.random)}
		if more := pick(g.random, beside...); g.random.IntN(2) == 0 && more.of != during[0].of {
			during = slices.Insert(during, 0, more)
		}
		if err := g.episode(during, &acts); err != nil {
			return err
		}
		metrics, err := g.measure()
		if err != nil {
			return err
		}
		for _, gauge := range g.gauges {
			gauge.readings = append(gauge.readings, metrics[gauge.metric]/gauge.unit)
		}
	}
	stop()
	g.report()
	journal, err := os.ReadFile(journalFile)
	err = errors.Join(err, g.checkWrites(journal), g.checkCoverage(), g.checkLogs(), g.awaitRest(fresh))
	for _, gauge := range g.gauges {
		err = errors.Join(err, gauge.check())
	}
	if err == nil {
		fmt.Println("ok: no wrong reply, no write done twice, no lost stage or hold, no growth")
	}
	return err
}

func (g *rig) episode(during []outage, acts *deck[act]) error {
	linger := func() { time.Sleep(300*time.Millisecond + time.Duration(g.random.Int64N(int64(400*time.Millisecond)))) }
	var mends []func() error
	for _, o := range during {
		g.say("%s", o.name)
		mend, err := o.begin(g)
		if err != nil {
			return fmt.Errorf("%s: %w", o.name, err)
		}
		mends = append(mends, mend)
		g.done[o.name]++
	}
	for range actsInEpisode {
		linger()
		a, began := acts.deal(g.random), time.Now()
		outcome, err := a.do(g)
		if g.say("  %s, in %.1f s", strings.TrimSuffix(a.name+": "+outcome, ": "), time.Since(began).Seconds()); err != nil {
			return fmt.Errorf("%s: %w", a.name, err)
		}
		if outcome == "refused" || outcome == "left out" {
			a.name += " " + outcome
		}
		g.done[a.name]++
	}
	linger()
	for _, mend := range mends {
		if err := mend(); err != nil {
			return err
		}
	}
	err := g.awaitHealth()
	if guarded, _ := g.stages.last("guarded", ""); err == nil && guarded.Held {
		_, err = g.move("guarded", "50%", g.steady)
	}
	g.say("  mended")
	linger()
	return err
}

// measure returns the steady replica's metrics, after the two collections that empty Go's pools.
func (g *rig) measure() (map[string]float64, error) {
	for range 2 {
		if _, err := g.steady.get(g.steady.Admin, "/debug/pprof/heap?gc=1"); err != nil {
			return nil, err
		}
	}
	metrics, err := g.steady.metrics()
	for _, gauge := range g.gauges {
		if err == nil && metrics[gauge.metric] == 0 {
			err = fmt.Errorf("there is no metric %s", gauge.metric)
		}
	}
	return metrics, err
}

// awaitRest waits until, with no traffic, every call is accounted for and the steady replica is back to what it used
// before any. That shows a leak of one goroutine or descriptor an episode, which would hide in the gauges' slack.
func (g *rig) awaitRest(fresh map[string]float64) error {
	// Connections to Redis and over HTTP/2 are kept.
	const kept = 16
	var metrics map[string]float64
	err := g.steady.await(func() (err error) {
		metrics, err = g.measure()
		for _, name := range []string{"go_goroutines", "process_open_fds"} {
			if metrics[name] > fresh[name]+kept {
				err = fmt.Errorf("growth: %s is %v at rest, and was %v before any traffic", name, metrics[name], fresh[name])
			}
		}
		status, failure := g.steady.status()
		for _, m := range status.Migrations {
			ended := m.Compared
			for _, n := range m.Skipped {
				ended += n
			}
			if ended != m.Eligible {
				err = fmt.Errorf("of %d eligible calls of %s, %d are compared or skipped", m.Eligible, m.Name, ended)
			}
			if m.Name == "shadowed" && (m.Mismatched == 0 || m.Mismatched == m.Compared) {
				err = fmt.Errorf("of %d comparisons of %s, %d were mismatches, and only some should be", m.Compared, m.Name, m.Mismatched)
			}
		}
		return errors.Join(err, failure)
	})
	if err != nil {
		stacks, _ := g.steady.get(g.steady.Admin, "/debug/pprof/goroutine?debug=1")
		return errors.Join(err, os.WriteFile("goroutines.log", stacks, 0o600))
	}
	fmt.Println("The steady replica, before any traffic and at rest after it:")
	for _, gauge := range g.gauges {
		fmt.Printf("  %-26s %7.1f %7.1f\n", gauge.name, fresh[gauge.metric]/gauge.unit, metrics[gauge.metric]/gauge.unit)
	}
	return nil
}

// checkCoverage fails a run in which some kind of request never worked.
func (g *rig) checkCoverage() (err error) {
	for _, k := range append([]kind{{name: "WebSocket"}}, kinds...) {
		if g.right[k.name] == 0 {
			err = errors.Join(err, fmt.Errorf("no request of the kind %q got a reply", k.name))
		}
	}
	return err
}

// checkLogs finds the crashes that an excuse or an upgrade would hide.
func (g *rig) checkLogs() (err error) {
	for _, p := range []*process{&g.steady.process, &g.restless.process, &g.steady.host, &g.restless.host} {
		for _, sign := range []string{"panic", "fatal error", "DATA RACE"} {
			if bytes.Contains(p.log(), []byte(sign)) {
				err = errors.Join(err, fmt.Errorf("%s.log has %q", p.name, sign))
			}
		}
	}
	return err
}

func (g *rig) report() {
	list := func(title string, counts map[string]int) {
		fmt.Println(title)
		for _, name := range slices.Sorted(maps.Keys(counts)) {
			fmt.Printf("  %-26s %7d\n", name, counts[name])
		}
	}
	list("\nOutages and acts:", g.done)
	list("Right replies, by kind, protocol and replica:", g.right)
	list("Failures, by their excuse:", g.excused)
	fmt.Printf("In %.0f s: %d right replies with %d MB, and %d writes.\n",
		time.Since(g.began).Seconds(), g.right[g.steady.name]+g.right[g.restless.name], g.bytes>>20, len(g.writes))
	fmt.Println("The steady replica's least, in the second and in the last quarter:")
	for _, gauge := range g.gauges {
		early, late := gauge.floors()
		fmt.Printf("  %-26s %7.1f %7.1f\n", gauge.name, early, late)
	}
}
