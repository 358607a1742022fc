// Package ramp raises the load on some targets step by step, to find how much each can take.
//
// Package load paces and tallies, result holds and judges the figures, and report draws them. This package decides what is run
// when: at each level, every repeat of every target in turn, so that a machine's drift falls on all of them alike.
package ramp

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"time"

	"graft/internal/ramp/load"
	"graft/internal/ramp/result"
	"graft/internal/ramp/usage"
)

// Plan is a whole run. Its maker has checked it.
type Plan struct {
	Targets []Target
	// Loads are rates, or concurrencies if Closed. With none, the capacity is searched for.
	Loads  []int
	Closed bool

	Step, Warmup time.Duration
	Repeats      int
	P99          time.Duration
	FailureRatio float64
	// Requests describes what is sent, for the report.
	Requests string
	// Gateway is read for its live traffic before any load is sent, if it has a URL.
	Gateway Gateway

	// Progress is told of the run as it goes.
	Progress Progress
	// Save is given the result so far after each level, so that a run that is killed leaves something.
	Save func(*result.Result) error
}

// Target is one URL to load.
type Target struct {
	Name, URL string
	// PIDs are the processes to watch, with their descendants.
	PIDs    []int
	Options load.Options
}

// target is a Target being run.
type target struct {
	*result.Target
	generator *load.Generator
	tree      *usage.Tree
	search    search
	// quickest is the least mean service time so far, in milliseconds: what a request takes when it does not queue.
	quickest float64
}

type runner struct {
	*Plan
	result  *result.Result
	targets []*target
}

// slack is how much garbage a step may make without a collection, which on one core would add milliseconds to the p99. It is held
// as a slice that is never touched, and so takes no memory itself.
const slack = 16 << 20

// Run carries out a plan. If ctx ends or something fails, it returns what has been measured, if anything has, with the error.
func Run(ctx context.Context, plan *Plan) (*result.Result, error) {
	defer runtime.KeepAlive(make([]byte, slack))
	first := &plan.Targets[0].Options
	r := &runner{Plan: plan, result: &result.Result{
		Version: result.Version, Began: time.Now(), Interrupted: true,
		Settings: result.Settings{
			Mode: plan.mode(), P99Ms: millis(plan.P99), FailureRatio: plan.FailureRatio, Repeats: plan.Repeats,
			StepSeconds: plan.Step.Seconds(), WarmupSeconds: plan.Warmup.Seconds(), TimeoutSeconds: first.Timeout.Seconds(),
			Connections: first.Connections, Requests: plan.Requests, Protocol: map[bool]string{false: "HTTP/1.1", true: "HTTP/2"}[first.HTTP2],
		},
	}}
	defer func() {
		for _, t := range r.targets {
			t.generator.Close()
		}
	}()
	err := r.prepare(ctx)
	for level, more := 0, true; more && err == nil; level++ {
		if more, err = r.runLevel(ctx, level); more && err == nil && plan.Save != nil {
			err = plan.Save(r.result)
		}
	}
	if !slices.ContainsFunc(r.targets, func(t *target) bool { return len(t.Steps) > 0 }) {
		return nil, err
	}
	r.result.Interrupted = err != nil
	return r.result, err
}

func (p *Plan) mode() string {
	switch {
	case p.Closed:
		return result.Concurrency
	case len(p.Loads) == 0:
		return result.Search
	}
	return result.Rates
}

// prepare finds every mistake that it can before the first request is sent, and then warms the targets up.
func (r *runner) prepare(ctx context.Context) (err error) {
	for _, planned := range r.Targets {
		t := &target{Target: &result.Target{Name: planned.Name, URL: planned.URL, Steps: []*result.Step{}}}
		if len(planned.PIDs) > 0 {
			if t.tree, err = usage.Watch(planned.PIDs...); err != nil {
				return fmt.Errorf("--pid: %w", err)
			}
		}
		planned.Options.Grace = r.P99 // a request that could still be in time has not failed
		if t.generator, err = load.New(ctx, planned.Options); err != nil {
			return fmt.Errorf("cannot reach %s: %w", planned.URL, err)
		}
		r.targets, r.result.Targets = append(r.targets, t), append(r.result.Targets, t.Target)
	}
	if r.Gateway.URL != "" {
		r.Progress.Note("watching the gateway's live traffic")
		if r.result.Live, err = r.Gateway.Watch(ctx, max(r.Step, time.Second)); err != nil {
			return err
		}
	}
	for _, t := range r.targets {
		if r.Warmup > 0 && ctx.Err() == nil {
			r.Progress.Note(t.Name + ": warming up")
			step := r.loadOf(t, 0)
			step.Length = r.Warmup
			if _, err := r.measure(ctx, t, step, t.Name+" warm-up"); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}

// loadOf returns a target's step at a level. It has no load if the target is finished.
func (r *runner) loadOf(t *target, level int) load.Step {
	step := load.Step{Length: r.Step, Slices: min(max(int(r.Step/(500*time.Millisecond)), 4), 30)}
	switch {
	case len(r.Loads) == 0:
		step.Rate = t.search.next()
	case level >= len(r.Loads):
	case r.Closed:
		step.Concurrency = r.Loads[level]
	default:
		step.Rate = r.Loads[level]
	}
	return step
}

// runLevel gives each target its next step, and reports whether any had one.
func (r *runner) runLevel(ctx context.Context, level int) (more bool, err error) {
	var pools []*pool
	for _, t := range r.targets {
		if step := r.loadOf(t, level); step.Rate+step.Concurrency > 0 {
			pools = append(pools, newPool(t, step))
		}
	}
	for repeat := range r.Repeats {
		for i := range pools {
			p := pools[(i+level+repeat)%len(pools)] // no target always follows the same other
			label := p.target.Name + " " + p.step.Label()
			if r.Repeats > 1 {
				label += fmt.Sprintf(" (%d of %d)", repeat+1, r.Repeats)
			}
			m, err := r.measure(ctx, p.target, p.load, label)
			if err != nil {
				return false, err
			}
			if p.add(m, &r.result.Settings); m.cut {
				return false, ctx.Err()
			}
			r.Progress.Finished(label, &m.repeat.Figures, p.step, &r.result.Settings)
		}
	}
	for _, p := range pools {
		p.target.search.learn(p.step, &r.result.Settings)
	}
	return len(pools) > 0, nil
}
