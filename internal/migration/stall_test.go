package migration

import (
	"testing"
	"time"
)

func TestHangIsKnownWithinASecond(t *testing.T) {
	const quick = 50 * time.Millisecond
	for name, c := range map[string]struct {
		keys         uint32
		legacy, slow time.Duration
		then         func(*Migration, *Stall)
		want         bool
	}{
		"plainly":          {3, quick, 0, nil, true},
		"two callers":      {2, quick, 0, nil, false},
		"slow on both":     {3, 400 * time.Millisecond, 0, nil, false},
		"within the limit": {3, quick, 2 * time.Second, nil, false},
		"Go answers some":  {3, quick, 0, func(m *Migration, _ *Stall) { m.Hear() }, false},
		"the callers left": {3, quick, 0, func(_ *Migration, s *Stall) { s.ended.Store(&s.Began) }, false},
	} {
		m, began := new(Migration), time.Now()
		for i := range uint32(6) {
			s := &Stall{Key: i % c.keys, Began: began}
			s.Ask = func() { s.Legacy(c.legacy) }
			if m.Stalled(s); c.then != nil {
				c.then(m, s)
			}
		}
		if got := m.stalls.hung(began.Add(time.Second-watchInterval), began, c.slow, alarmKeys); (got != nil) != c.want {
			t.Errorf("%s: %v", name, got)
		}
	}
}

func TestNoiseInSomeCallsStopsAPromotion(t *testing.T) {
	r := newTrial()
	for i := range 20_000 {
		o := pairOf(i%199, Worked, Worked, false)
		o.noisy, o.agreed = i%50 == 0, i%50 != 0
		if r.add(o) != nil || i%500 == 499 && r.verdict().Verdict != NotEnough {
			t.Fatalf("after %d: %+v", i, r.verdict())
		}
	}
}
