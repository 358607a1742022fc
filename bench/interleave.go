//go:build linux

package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"slices"
	"syscall"
	"time"
)

// The speed of a shared machine wanders by a fifth within seconds, which would
// drown a difference of 5% between turns taken one after another. So all the
// contenders run at once, each with a load generator of its own, and the
// generators are stopped and continued so that one runs at a time, for a slice.
// Connections stay open throughout, and every contender meets the same noise.
//
// A proxy is never stopped, and is charged for all the CPU that it uses in the
// round. So work that it puts off until its slice is over still counts, and work
// that it does by the clock, such as saving its routes, counts once for each contender.
//
// The requests in flight at the end of a slice finish outside it, so the rate and
// the share of the core are a few percent high. CPU a request is not affected.
const slice = 50 * time.Millisecond

// runInterleaved starts the contenders, runs n rounds and stops them.
func (r *rig) runInterleaved(ctx context.Context, w work, order []contender, n int) ([]round, error) {
	var turns []*turn
	for _, c := range order {
		t, err := r.startTurn(ctx, w, c)
		if err != nil {
			return nil, err
		}
		defer t.stop()
		turns = append(turns, t)
	}
	warmUp, err := interleave(ctx, turns, 1, false)
	if err != nil {
		return nil, err
	}
	var rounds []round
	for i := range n {
		samples, err := measureInterleaved(ctx, rotated(turns, i))
		if err != nil {
			return nil, err
		}
		rounds = append(rounds, samples)
	}
	for i, t := range turns {
		first := rounds[0][t.contender.name]
		first.Failed += warmUp[i].summary.Failed
		rounds[0][t.contender.name] = first
		if t.registrar != nil {
			// Last, because listing the routes takes memory.
			if err := t.registrar.checkCount(ctx, t); err != nil {
				return nil, t.blame(err)
			}
		}
	}
	return rounds, nil
}

func measureInterleaved(ctx context.Context, turns []*turn) (round, error) {
	before, err := readAll(ctx, turns)
	if err != nil {
		return nil, err
	}
	shares, err := interleave(ctx, turns, turns[0].work.seconds*len(turns), true)
	if err != nil {
		return nil, err
	}
	after, err := readAll(ctx, turns)
	if err != nil {
		return nil, err
	}
	samples := round{}
	for i, t := range turns {
		s := sample{
			Requests: shares[i].summary.Requests, Failed: shares[i].summary.Failed,
			Seconds: shares[i].ran.Seconds(), Scrapes: shares[i].scrapes,
			CPUSeconds: (after[i].cpu - before[i].cpu).Seconds(), PeakRSS: after[i].peak,
			Logged:   after[i].logged - before[i].logged,
			Eligible: after[i].Eligible - before[i].Eligible, Compared: after[i].Compared - before[i].Compared,
		}
		if t.contender.migrates && (s.Compared == 0 || after[i].Mismatched > 0 || after[i].Stage != "25%") {
			return nil, t.blame(fmt.Errorf("the migration must compare, agree and stay where it is: %+v", after[i].comparisons))
		}
		if t.contender.logs && s.Logged == 0 {
			return nil, t.blame(fmt.Errorf("nothing was written to %s", t.setup.AccessLog))
		}
		if t.registrar != nil {
			s.LoadSeconds, s.Refreshed = t.registrar.loadTime.Seconds(), after[i].refreshed-before[i].refreshed
		}
		if t.work.latency {
			// A paused generator counts the pause as latency.
			unbroken, err := t.generate(ctx, 1, nil)
			if err != nil {
				return nil, t.blame(err)
			}
			s.P99Millis, s.Failed = unbroken.P99Micros/1e3, s.Failed+unbroken.Failed
		}
		samples[t.contender.name] = s
	}
	return samples, nil
}

// A reading is a contender's running totals.
type reading struct {
	usage
	logged, refreshed int64
	comparisons
}

// readAll lets the proxies finish what the load left behind, and takes a reading of each.
func readAll(ctx context.Context, turns []*turn) ([]reading, error) {
	time.Sleep(100 * time.Millisecond)
	readings := make([]reading, len(turns))
	for i, t := range turns {
		var err error
		if t.contender.logs {
			if readings[i].logged, err = settledLines(t.setup.AccessLog); err != nil {
				return nil, t.blame(err)
			}
		}
		if t.contender.migrates {
			if readings[i].comparisons, err = t.comparisons(ctx); err != nil {
				return nil, t.blame(err)
			}
		}
		if t.registrar != nil {
			readings[i].refreshed = t.registrar.refreshed
		}
		if readings[i].usage, err = t.proxy.usage(); err != nil {
			return nil, t.blame(err)
		}
	}
	return readings, nil
}

// A share is one contender's part of an interleaved run.
type share struct {
	turn    *turn
	cmd     *exec.Cmd
	out     bytes.Buffer
	exited  chan error
	done    bool
	ran     time.Duration // the sum of its slices
	summary summary
	scrapes int
}

// interleave shares out so many seconds among the turns.
func interleave(ctx context.Context, turns []*turn, seconds int, measured bool) ([]*share, error) {
	// Cancelling kills whichever generators an error leaves behind.
	ctx, cancel := context.WithTimeout(ctx, time.Duration(seconds)*time.Second+time.Minute)
	defer cancel()

	var shares []*share
	for _, t := range turns {
		var wrapper []string
		if measured {
			wrapper = t.profiler()
		}
		s := &share{turn: t, cmd: t.generator(ctx, seconds, wrapper), exited: make(chan error, 1)}
		s.cmd.Stdout, s.cmd.Stderr = &s.out, &s.out
		shares = append(shares, s)

		// Once in each second of the contender's own.
		stopScraping := t.scrapeEvery(ctx, time.Duration(len(turns))*time.Second)
		defer func() { s.scrapes = stopScraping() }()
	}
	// A generator's clock runs on while it is stopped, so they all end at about the same time.
	for slices.ContainsFunc(shares, func(s *share) bool { return !s.done }) {
		for _, s := range shares {
			if err := s.runSlice(); err != nil {
				return nil, s.turn.blame(err)
			}
		}
	}
	return shares, nil
}

func (s *share) runSlice() (err error) {
	if s.done {
		return nil
	}
	if s.cmd.Process == nil {
		if err := s.cmd.Start(); err != nil {
			return err
		}
		go func() { s.exited <- s.cmd.Wait() }()
	}
	if r := s.turn.registrar; r != nil {
		stopRefreshing := r.refresh()
		defer func() { err = cmp.Or(err, stopRefreshing()) }()
	}
	began := time.Now()
	defer func() { s.ran += time.Since(began) }()

	// The signals fail only when the generator has gone, which this slice or the next finds out.
	_ = syscall.Kill(-s.cmd.Process.Pid, syscall.SIGCONT)
	select {
	case <-time.After(slice):
		_ = syscall.Kill(-s.cmd.Process.Pid, syscall.SIGSTOP)
		return nil
	case err = <-s.exited:
		s.done = true
	}
	if err != nil {
		return fmt.Errorf("%s: %w\n%s", s.cmd, err, &s.out)
	}
	s.summary, err = s.turn.summarize(s.out.Bytes())
	return err
}
