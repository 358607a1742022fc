package functions

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/maphash"
	"math/rand/v2"
	"time"

	"graft/internal/bind/rt"
	"graft/internal/body"
	"graft/internal/compare"
	"graft/internal/migration"
	"graft/internal/stage"
)

// The reasons for a skip that only functions have. They are public, as keys in the status.
const (
	skipGoBusy     migration.Skip = "go_busy"    // as many calls hang as may be in flight
	skipUnreadable migration.Skip = "unreadable" // the report lacks something, or is of a kind that this graft does not know
)

var skips = map[string]migration.Skip{
	rt.SkipNotSampled: migration.SkipSample, rt.SkipQueueFull: migration.SkipQueueFull, rt.SkipTooLarge: migration.SkipTooLarge,
	rt.SkipGoFailed: migration.SkipGoError, rt.SkipGoBusy: skipGoBusy,
}

func skipOf(reason string) migration.Skip { return cmp.Or(skips[reason], skipUnreadable) }

const (
	// maxCounted is the most calls that one line can stand for.
	maxCounted = 1 << 32
	maxForm    = 4 << 10
)

// find returns where a call counts, given how to pick its period. That is nil for a call of a stage that is over.
func (w *watcher) find(id int, pick func(*periods) *migration.Period) (*function, *moving, *migration.Period, error) {
	h, f := w.hub, w.declared[id]
	if f == nil {
		return nil, nil, nil, fmt.Errorf("a watcher reported a call of function %d, which is not declared", id)
	}
	m := (*h.plan.Load())[f.migration]
	if m == nil || m.periods.Load() == nil {
		return nil, nil, nil, nil
	}
	p := pick(m.periods.Load())
	if p == nil || !p.Stage.Compares() {
		return nil, nil, nil, nil
	}
	if f.in != p {
		h.mu.Lock()
		defer h.mu.Unlock()
		if err := p.Declare(f.function, h.present[f.named].writers > 0); err != nil {
			return nil, nil, nil, fmt.Errorf("%s of %s: %w", f.function, f.migration, err)
		}
		f.in = p
	}
	return f, m, p, nil
}

func sideOf(goAnswered bool) stage.Side {
	if goAnswered {
		return stage.GoSide
	}
	return stage.LegacySide
}

func (w *watcher) counts(c *rt.Counts) error {
	if c.Calls < 0 || c.Calls > maxCounted {
		return fmt.Errorf("a watcher counted %d calls", c.Calls)
	}
	f, _, p, err := w.find(c.ID, func(p *periods) *migration.Period { return p.now.Period })
	// Counts name no period. Those that Go answered cannot be of one in which it answers nobody.
	if p == nil || c.Calls == 0 || c.GoAnswered && p.Stage <= 0 {
		return err
	}
	var skip migration.Skip
	if !f.writes {
		skip = skipOf(c.Skipped)
	}
	p.Unwatched(f.endpoint, c.Calls, sideOf(c.GoAnswered), skip)
	return nil
}

// trial counts a call. If its report was dropped, it has no answers.
func (w *watcher) trial(t *rt.Trial, dropped migration.Skip) error {
	f, m, p, err := w.find(t.ID, func(p *periods) *migration.Period { return p.find(t.Period) })
	if p == nil {
		return err
	}
	side, skip, o := sideOf(t.GoAnswered && !t.FellBack), cmp.Or(dropped, whyNotCompared(t)), w.outcome(f, t)
	p.Answered(side, t.FellBack)
	timed := o.Sides
	if t.Go != nil && t.Go.Unfit != "" { // Go's function never ran
		if timed[stage.GoSide].Result = migration.Unknown; f.writes || skip != "" {
			o.Sides[stage.GoSide].Result = migration.Failed // it will be no mismatch, and must not pass for a good call
		}
	}
	p.Timed(f.endpoint, &timed)
	if o.Sides[stage.GoSide].Result == migration.Failed {
		p.GoFailed(f.endpoint)
	}
	if f.writes {
		p.Served(f.endpoint, true, side, &o)
		return nil
	}
	var c *call
	if skip == "" && !t.Same {
		c = &call{trial: t, moving: m}
		if c.compare(&w.hub.comparer, f) != nil {
			skip = migration.SkipTooLarge
		}
	}
	if p.Eligible(); skip != "" {
		p.Served(f.endpoint, false, side, &o)
		p.SkippedAt(f.endpoint, skip)
		p.Skip(skip)
		return nil
	}
	p.Served(f.endpoint, false, side, new(migration.Outcome))
	compared := migration.Call{
		Endpoint: f.endpoint, Subject: o.Call, Outcome: &o, Succeeded: ending(t.Legacy) == body.Result && ending(t.Go) == body.Result,
	}
	if c == nil {
		m.Compared(p, compared, nil, nil)
	} else {
		m.Compared(p, compared, c.differences, c)
	}
	return nil
}

// whyNotCompared returns "" for a call that has all that a comparison needs.
func whyNotCompared(t *rt.Trial) migration.Skip {
	switch {
	case t.Skipped != "":
		return skipOf(t.Skipped)
	case t.Go != nil && t.Go.Failed != "" && (t.Legacy == nil || t.Arguments == nil || t.Same):
		return migration.SkipGoError
	case t.Legacy == nil || t.Go == nil:
		return skipUnreadable
	case t.Legacy.Failed != "":
		return migration.SkipLegacyError
	case len(t.Arguments) > body.MaxKept:
		return migration.SkipTooLarge
	}
	return ""
}

func (w *watcher) outcome(f *function, t *rt.Trial) migration.Outcome {
	subject := t.Subject
	if subject == 0 { // a call whose arguments are unknown repeats no other
		subject = rand.Uint32()
	}
	// Calls with no key are still not one caller, which could neither promote nor roll back.
	key := t.Key
	if len(key) == 0 {
		key = binary.BigEndian.AppendUint32(nil, subject)
	}
	o := migration.Outcome{Part: f.function, Function: true, Key: migration.KeyOf(key), Call: maphash.Bytes(seed, f.endpoint) ^ uint64(subject)}
	o.SetBuild(w.build)
	for side, a := range [...]*rt.Answer{stage.LegacySide: t.Legacy, stage.GoSide: t.Go} {
		if a == nil {
			continue
		}
		o.Sides[side] = migration.Attempt{Result: migration.Worked, Took: min(max(time.Duration(a.Took), 0), time.Hour)}
		if a.Failed != "" {
			o.Sides[side].Result = migration.Failed
		}
	}
	if t.Go == nil && (t.FellBack || t.Skipped == rt.SkipGoFailed) {
		o.Sides[stage.GoSide].Result = migration.Failed
	}
	return o
}

func ending(a *rt.Answer) body.Ending {
	switch {
	case a.Failed != "":
		return body.Failure
	case a.Unfit != "":
		return body.Unfit
	case a.Exception != nil:
		return body.Exception
	}
	return body.Result
}

func answerOf(a *rt.Answer) body.Answer {
	answer := body.Answer{Ending: ending(a), Value: a.Result}
	switch answer.Ending {
	case body.Failure, body.Unfit:
		answer.Value = []byte(cmp.Or(a.Failed, a.Unfit))
	case body.Exception:
		answer.Value = compare.AppendQuoted([]byte(`{"type":`), []byte(a.Exception.Type))
		answer.Value = append(compare.AppendQuoted(append(answer.Value, `,"message":`...), []byte(a.Exception.Message)), '}')
	case body.Result:
		if a.Result == nil {
			answer.Value = []byte("null")
		}
	}
	return answer
}

// call is a trial whose answers are not the very same.
type call struct {
	trial       *rt.Trial
	moving      *moving
	pair        body.Pair
	differences []compare.Difference
}

func (c *call) compare(comparer *body.Comparer, f *function) (err error) {
	t, redactor := c.trial, c.moving.redactor
	var form []byte
	if t.Form != (rt.Form{}) && len(t.Form.View)+len(t.Form.Raises) <= maxForm {
		form, _ = json.Marshal(t.Form) // it has only text and truth
	}
	c.pair.SetCall(f.function, t.Arguments, form, answerOf(t.Legacy), answerOf(t.Go), redactor)
	c.differences, err = comparer.Compare(&c.pair, c.moving.config.Compiled, redactor)
	return err
}

var seed = maphash.MakeSeed()

// Call implements migration.Mismatch.
func (c *call) Call() uint64 {
	return maphash.String(seed, c.pair.Function.Name) ^ maphash.Bytes(seed, c.trial.Arguments)
}

// Redaction implements migration.Mismatch.
func (c *call) Redaction() string { return c.moving.config.Redaction }

// Sample implements migration.Mismatch.
func (c *call) Sample(brief bool) []byte {
	return c.moving.redactor.Sample(&c.pair, c.differences).Marshal(brief)
}
