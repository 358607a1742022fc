package ramp

import (
	"context"
	"math"
	"runtime"
	"time"

	"graft/internal/ramp/load"
	"graft/internal/ramp/result"
	"graft/internal/ramp/usage"
)

// settlePatience bounds the wait for an overloaded target to answer again.
const settlePatience = time.Minute

// measurement is one repeat of a step.
type measurement struct {
	repeat *result.Repeat
	tally  *load.Tally
	cost   cost
	// cut means that the run was interrupted during it.
	cut bool
}

// cost is the time that passed, and the CPU time used meanwhile.
type cost struct {
	wall, target, generator time.Duration
	coresBusy, coresIdle    time.Duration
}

func (t *target) readCost(since time.Time) (c cost) {
	if t.tree != nil {
		c.target = t.tree.CPU()
	}
	c.wall, c.generator = time.Since(since), usage.Own()
	c.coresBusy, c.coresIdle = usage.Cores()
	return c
}

// plus returns c + sign*other.
func (c cost) plus(other cost, sign time.Duration) cost {
	return cost{
		c.wall + sign*other.wall, c.target + sign*other.target, c.generator + sign*other.generator,
		c.coresBusy + sign*other.coresBusy, c.coresIdle + sign*other.coresIdle,
	}
}

func (r *runner) measure(ctx context.Context, t *target, step load.Step, label string) (*measurement, error) {
	runtime.GC() // now, and not during the step; see slack
	open := t.generator.Open()
	start := t.readCost(r.result.Began)
	run, err := t.generator.Start(step)
	if err != nil {
		return nil, err
	}
	marks := r.follow(t, run, step, start, label)
	m := &measurement{tally: run.Tally(), cut: ctx.Err() != nil}
	end := t.readCost(r.result.Began)
	for len(marks) <= step.Slices {
		marks = append(marks, end)
	}
	// The generator is judged while it was sending. The target is charged until its last reply.
	m.cost = marks[step.Slices].plus(start, -1)
	m.cost.target = end.target - start.target

	m.repeat = &result.Repeat{BeganSeconds: rounded(start.wall.Seconds()), Figures: figures(m.tally, m.cost, &r.result.Settings)}
	if t.tree != nil {
		m.repeat.MemoryBytes, m.repeat.Processes = t.tree.Memory()
	}
	width := step.Length / time.Duration(step.Slices)
	for i, s := range m.tally.Slices {
		if m.cut && time.Duration(i+1)*width > m.cost.wall {
			break
		}
		used := marks[i+1].plus(marks[i], -1)
		m.repeat.Slices = append(m.repeat.Slices, result.Slice{
			Requests: s.Latency.Count(), Failed: s.Failed, Throughput: ratio(float64(s.Right), width.Seconds()),
			P50Ms: millis(s.Latency.At(50)), P99Ms: millis(s.Latency.At(99)), P999Ms: millis(s.Latency.At(99.9)),
			CPUCores: ratio(used.target.Seconds(), max(used.wall, width/2).Seconds()),
		})
	}

	if !m.repeat.Met && !r.Closed {
		t.generator.Trim(open) // an overload opens every connection allowed, and idle ones tie up a prefork server's workers
	}
	if m.repeat.TimedOut > 0 && !m.cut {
		r.Progress.print("  "+label+": letting the target work off its queue", false)
		if !t.generator.Settle(settlePatience) {
			r.Progress.Note(t.Name + ": it still does not answer, so the next steps may be charged with this one's queue")
		}
	}
	return m, nil
}

// follow reports progress until the run is done, and returns the costs at the start and at the end of each slice.
func (r *runner) follow(t *target, run *load.Run, step load.Step, start cost, label string) []cost {
	marks := []cost{start}
	slice := time.NewTicker(step.Length / time.Duration(step.Slices))
	defer slice.Stop()
	second := time.NewTicker(time.Second)
	defer second.Stop()
	for {
		select {
		case <-run.Done():
			return marks
		case <-slice.C:
			if len(marks) <= step.Slices {
				marks = append(marks, t.readCost(r.result.Began))
			}
		case <-second.C:
			ended, failed, p99 := run.Progress()
			r.Progress.Running(label, time.Since(r.result.Began)-start.wall, step.Length, ended, failed, p99)
		}
	}
}

func figures(t *load.Tally, c cost, limits *result.Settings) result.Figures {
	f := result.Figures{
		P50Ms: millis(t.Latency.At(50)), P90Ms: millis(t.Latency.At(90)), P99Ms: millis(t.Latency.At(99)), P999Ms: millis(t.Latency.At(99.9)),
		MaxMs: millis(t.Latency.At(100)), MeanMs: millis(t.Latency.Mean()),
		ServiceP50Ms: millis(t.Service.At(50)), ServiceP99Ms: millis(t.Service.At(99)), ServiceMeanMs: millis(t.Service.Mean()),
		Requests: t.Latency.Count(), Failed: t.Failed(), Resent: t.Resent,
		Unsent: t.Ended[load.Unsent], TimedOut: t.Ended[load.TimedOut], Broken: t.Ended[load.Broken], Wrong: t.Ended[load.Wrong],
		Throughput: ratio(float64(t.Ended[load.Right]), t.Span.Seconds()),
		CPUMs:      ratio(1000*c.target.Seconds(), float64(t.Service.Count())), CPUCores: ratio(c.target.Seconds(), t.Span.Seconds()),
		BytesPerSecond: math.Round(ratio(float64(t.Bytes), t.Span.Seconds())), CPUMsPerMB: ratio(1000*c.target.Seconds(), float64(t.Bytes)/1e6),
		LagP99Ms: millis(t.Lag.At(99)), GeneratorCores: ratio(c.generator.Seconds(), c.wall.Seconds()),
	}
	f.Met = limits.Meets(&f)
	return f
}

// pool gathers the repeats of one step.
type pool struct {
	target *target
	load   load.Step
	step   *result.Step
	tally  *load.Tally
	cost   cost
}

func newPool(t *target, step load.Step) *pool {
	return &pool{target: t, load: step, step: &result.Step{Rate: step.Rate, Concurrency: step.Concurrency}, tally: load.NewTally()}
}

// add brings the step and its target up to date. A repeat that was cut short is kept only if it is all that the step has.
func (p *pool) add(m *measurement, limits *result.Settings) {
	s, t := p.step, p.target
	if m.cut && (len(s.Repeats) > 0 || m.repeat.Requests == 0) {
		return
	}
	if s.Repeats = append(s.Repeats, m.repeat); len(s.Repeats) == 1 {
		t.Steps = append(t.Steps, s)
	}
	p.tally.Merge(m.tally)
	p.cost = p.cost.plus(m.cost, 1)
	s.Figures, s.Causes, s.Partial = figures(p.tally, p.cost, limits), p.tally.Causes, m.cut
	for _, r := range s.Repeats {
		s.MemoryBytes, s.Processes = max(s.MemoryBytes, r.MemoryBytes), max(s.Processes, r.Processes)
	}
	if s.Concurrency > 0 {
		s.Rate = int(math.Round(s.Throughput))
	}
	if m.cut {
		s.Met, m.repeat.Met = false, false
	} else {
		if s.Failed < s.Requests/2 && (t.quickest == 0 || s.ServiceMeanMs < t.quickest) {
			t.quickest = s.ServiceMeanMs
		}
		s.Generator = generatorLimit(s, p.tally.Queued, p.cost, t.quickest, limits)
	}
	t.Conclude()
}

func millis(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

func rounded(v float64) float64 { return math.Round(v*1e5) / 1e5 }

func ratio(a, b float64) float64 {
	if b <= 0 {
		return 0
	}
	return rounded(a / b)
}
