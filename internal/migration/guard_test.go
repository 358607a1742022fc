package migration

import (
	"strings"
	"testing"
	"time"

	"graft/internal/stage"
	"graft/internal/store"
)

func (r *trial) agree(calls, keys int, build string) {
	for i := range calls {
		o := pairOf(i%keys, Worked, Worked, false)
		o.SetBuild([]byte(build))
		r.at = r.at.Add(time.Millisecond)
		r.add(o)
	}
}

func TestVerdicts(t *testing.T) {
	enough := int(needed(0.01, 0, 0))
	for name, c := range map[string]struct {
		feed func(*trial)
		want string
	}{
		"no traffic":  {func(*trial) {}, "not_enough_evidence: / needs 515 more equal comparisons and 20 more keys"},
		"two calls":   {func(r *trial) { r.agree(2, 2, "") }, "not_enough_evidence: / needs 513 more equal comparisons and 18 more keys"},
		"one too few": {func(r *trial) { r.agree(enough-1, 20, "") }, "not_enough_evidence: / needs 1 more equal comparison"},
		"enough":      {func(r *trial) { r.agree(enough, 20, "") }, "promote: 515 comparisons at shadow put mismatches below"},
		"one key":     {func(r *trial) { r.agree(5000, 1, "") }, "and 19 more keys"},
		"one busy key": {func(r *trial) {
			r.agree(5000, 1, "")
			r.agree(40, 40, "")
		}, "not from its busiest keys"},
		"dwell": {func(r *trial) {
			r.Dwell = time.Minute
			r.agree(1001, 20, "")
		}, "not_enough_evidence: within the limits so far, with 59s of the dwell to go"},
		"an idle route": {func(r *trial) {
			r.parts = append(r.parts, Part{Name: "/idle", Compared: true})
			r.agree(1000, 20, "")
		}, "not_enough_evidence: /idle needs"},
		"an unchecked write": {func(r *trial) {
			r.parts[0].Unchecked = []string{"POST"}
			r.agree(1000, 20, "")
		}, "not_enough_evidence: / moves writes that nothing reads back (POST)"},
		"skips and refusals": {func(r *trial) {
			for i := range 1000 {
				o := pairOf(i, Worked, Worked, false)
				o.agreed = false
				r.add(o)
			}
		}, "not_enough_evidence: / needs 515 more"},
		"one client retries": {func(r *trial) {
			for range 5000 {
				r.compare(7, true)
			}
			r.agree(1000, 20, "")
		}, "promote"},
		"two clients always differ": {func(r *trial) {
			for i := range 5000 {
				r.compare(i%30, i%30 < 2)
			}
		}, "not_enough_evidence: / has mismatches in"},
		"a new build": {func(r *trial) {
			r.agree(1000, 20, "a")
			r.agree(20, 20, "b")
		}, "not_enough_evidence: / in build b needs 495"},
		"two builds at once": {func(r *trial) {
			r.agree(1000, 20, "a")
			r.agree(20, 20, "b")
			r.agree(1, 1, "a")
		}, "not_enough_evidence: / in build b needs 495"},
		"back to a proven build": {func(r *trial) {
			r.agree(1000, 20, "a")
			r.agree(20, 20, "b")
			r.at = r.at.Add(2 * buildLinger)
			r.agree(1, 1, "a")
		}, "promote: 1000 "},
	} {
		r := newTrial()
		c.feed(r)
		if j := r.verdict(); !strings.Contains(j.Verdict+": "+j.Reason, c.want) {
			t.Errorf("%s: got %s: %s\nwant %s", name, j.Verdict, j.Reason, c.want)
		}
	}
}

func TestAlarms(t *testing.T) {
	timed := func(i int, legacy, port time.Duration) *Outcome {
		o := pairOf(i, Worked, Worked, false)
		o.Sides[stage.LegacySide].Took, o.Sides[stage.GoSide].Took = legacy, port
		return o
	}
	for name, c := range map[string]struct {
		call func(i int) *Outcome
		want string
	}{
		"wrong":  {func(i int) *Outcome { return pairOf(i, Worked, Worked, true) }, "on /, 10 of the last 10 comparisons were mismatches, and the limit is 1%"},
		"errors": {func(i int) *Outcome { return pairOf(i, Worked, Worked+Result(i%2), false) }, "calls failed on Go"},
		"writes": {func(i int) *Outcome { return pairOf(i, Unknown, Worked+Result(i%2), false) }, "calls failed on Go"},
		"slow":   {func(i int) *Outcome { return timed(i, 0, time.Second) }, "over 250ms longer than legacy"},
		"rolling deploy": {func(i int) *Outcome {
			o := pairOf(i, Worked, Worked, true)
			o.SetBuild([]byte{byte('a' + i%26)})
			return o
		}, "10 of the last 10"},
		"both slow":   {func(i int) *Outcome { return timed(i, time.Second, time.Second) }, ""},
		"both fail":   {func(i int) *Outcome { return pairOf(i, Failed, Failed, true) }, ""},
		"one retries": {func(int) *Outcome { return pairOf(1, Worked, Worked, true) }, ""},
		"one crawls": {func(i int) *Outcome {
			o := pairOf(1, Worked, Worked+Result(i%2), true)
			o.Call = uint64(i)
			return o
		}, ""},
	} {
		r, got := newTrial(), ""
		r.agree(2000, 50, "")
		for i := 0; i < 200 && got == ""; i++ {
			if a := r.add(c.call(i)); a != nil {
				got = a.reason
			}
		}
		if !strings.Contains(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestGoIsPlainlyDownWithinASecond(t *testing.T) {
	for _, c := range []struct {
		legacy, port Result
		calls, keys  int
		down         bool
	}{
		{Worked, Unreachable, 3, 1, true}, {Worked, Failed, 10, 3, true},
		{Worked, Unreachable, 2, 1, false}, {Worked, Failed, 100, 1, false}, {Unreachable, Unreachable, 100, 50, false},
	} {
		r := newTrial()
		for i := range c.calls {
			r.add(pairOf(i%c.keys, c.legacy, c.port, false))
		}
		if r.outage.plain(r.at.Add(time.Second-watchInterval), alarmKeys) != c.down {
			t.Errorf("%+v", c)
		}
	}
}

func TestOnlyAPersonResetsTheDetector(t *testing.T) {
	r := newTrial()
	for i := range 9 {
		r.compare(i, true)
	}
	r.follow(newPeriod(store.State{Stage: 2500, Steps: 1}, "other rules"))
	if r.compare(9, true) == nil {
		t.Error("a promotion reset it")
	}
	r.follow(newPeriod(store.State{Stage: 2500, Epoch: 1}, ""))
	if r.compare(10, true) != nil {
		t.Error("a move did not")
	}
}

func TestGuardsEvidenceOutlivesRestartsAndUpgrades(t *testing.T) {
	dir, key := t.TempDir(), 0
	start := func() generation {
		g := newGeneration(t, dir)
		succeed(t, g.m.Period().Declare("/", false))
		return g
	}
	agree := func(g generation) {
		key++
		g.m.Period().Eligible()
		g.m.Compared(g.m.Period(), Call{Succeeded: true, Outcome: pairOf(key, Worked, Worked, false)}, nil, nil)
	}
	old := start()
	agree(old)
	succeed(t, old.HandOver())
	next := start()
	old.HandedOver()
	agree(old)
	agree(next)
	succeed(t, old.Close(), next.Close())
	last := start()
	defer last.Close()
	if e := last.m.Judge().Parts[0]; e.Keys != 3 || e.Mismatches.Of != 3 {
		t.Errorf("%+v", e)
	}
}

func TestSeriesIsBounded(t *testing.T) {
	var s series
	var meters [2]meter
	for ms := range 100 {
		meters[stage.GoSide].count(Attempt{Result: Worked, Took: time.Duration(ms+1) * time.Millisecond})
	}
	meters[stage.GoSide].count(Attempt{Result: Failed, Took: time.Hour})
	for i := range 2 * seriesPoints {
		s.add(time.Unix(1e9, 0).Add(time.Duration(i)*SeriesStep), stage.Shadow, &meters)
	}
	if got := s.open().Go; len(s.past)+1 != seriesPoints || got.Calls != 101 || got.Errors != 1 || got.P50 < 46.5 || got.P50 > 53.5 || got.P99 < 92 || got.P99 > 106 {
		t.Errorf("%d points, the last %+v", len(s.past)+1, got)
	}
}
