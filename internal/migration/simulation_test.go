package migration

import (
	"flag"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"graft/internal/stage"
	"graft/internal/store"
)

var runs = flag.Int("runs", 0, "how many seeded runs each simulation makes, in place of its few")

// simulate returns in how many seeded runs something happened, and of how many.
func simulate(few int, happens func(*rand.Rand) bool) (count, of int) {
	if of = *runs; of == 0 {
		of = few
	}
	for seed := range of {
		if happens(rand.New(rand.NewPCG(uint64(seed), 1))) {
			count++
		}
	}
	return count, of
}

// trial is a guard with a limit of 1% on one part, fed by hand.
type trial struct {
	guard
	book book
	at   time.Time
}

func newTrial() *trial {
	r := &trial{book: book{}, at: time.Unix(1e9, 0)}
	r.Guard = DefaultGuard()
	r.Mismatches, r.Dwell, r.parts = 0.01, 0, []Part{{Name: "/", Compared: true}}
	r.follow(newPeriod(store.State{Stage: 500}, ""))
	return r
}

func pairOf(key int, legacy, port Result, mismatched bool) *Outcome {
	return &Outcome{
		Part: "/", Key: uint32(key), Call: uint64(key), Sides: [2]Attempt{{Result: legacy}, {Result: port}},
		agreed: !mismatched, mismatched: mismatched,
	}
}

func (r *trial) add(o *Outcome) *alarm { return r.judge(o, r.book, r.at) }

func (r *trial) compare(key int, mismatched bool) *alarm {
	return r.add(pairOf(key, Worked, Worked, mismatched))
}

func (r *trial) verdict() Judgement {
	return r.Guard.judge(store.State{Stage: stage.Shadow}, r.parts, r.book, r.at)
}

// untilAlarm returns after how many comparisons the mismatch detector raises the alarm, or 0. Each has a key of its own,
// which is the worst case for a false alarm.
func untilAlarm(d *detector, random *rand.Rand, rate float64, most int) int {
	for n := 1; n <= most; n++ {
		if d.mismatches.sum == 0 { // equal answers leave it so, and their number is geometric
			if n += int(math.Log(1-random.Float64()) / math.Log1p(-rate)); n > most {
				break
			}
		} else if random.Float64() >= rate {
			d.mismatch(false, 0.01, step{})
			continue
		}
		if d.mismatch(true, 0.01, step{key: uint32(n), keys: alarmKeys}) != nil {
			return n
		}
	}
	return 0
}

func TestSimulatedPortTurnsWrong(t *testing.T) {
	var delays []int
	caught, of := simulate(100, func(random *rand.Rand) bool {
		r := newTrial()
		for range 1000 {
			r.compare(random.IntN(200), false)
		}
		for n := 1; n <= 1000; n++ {
			if r.compare(random.IntN(200), random.Float64() < 0.05) != nil {
				delays = append(delays, n)
				return true
			}
		}
		return false
	})
	if caught*100 < of*99 {
		t.Fatalf("only %d of %d were rolled back", caught, of)
	}
	slices.Sort(delays)
	t.Logf("5%% wrong: %d of %d rolled back within 1,000; median %d, 99th percentile %d", caught, of, delays[caught/2], delays[caught*99/100])
}

func TestSimulatedPortAtHalfTheLimit(t *testing.T) {
	wronged, of := simulate(10, func(random *rand.Rand) bool { return untilAlarm(new(detector), random, 0.005, 1e6) > 0 })
	if t.Logf("0.5%% wrong: %d of %d rolled back in a million", wronged, of); wronged*100 >= of {
		t.Fail()
	}
}

// The bound is looked at before each mismatch, when it is at its lowest.
func TestSimulatedPortPastTheLimit(t *testing.T) {
	for _, rate := range []float64{0.02, 0.01} {
		promoted, of := simulate(300, func(random *rand.Rand) bool {
			for bad, n := 0.0, 0.0; n < 1e5; bad, n = bad+1, n+1 {
				if n += math.Floor(math.Log(1-random.Float64()) / math.Log1p(-rate)); below(0.01, bad, n) {
					return true
				}
			}
			return false
		})
		t.Logf("%s wrong: %d of %d promoted in 100,000", percent(rate), promoted, of)
		// At the limit itself the promise is 1%, which a few runs can pass by chance.
		if chance := 3 * math.Sqrt(doubt*float64(of)) * oneIf(rate == 0.01); float64(promoted) >= doubt*float64(of)+chance {
			t.Fail()
		}
	}
}

func TestSimulatedSidesFailAlike(t *testing.T) {
	wronged, of := simulate(3, func(random *rand.Rand) bool {
		r := newTrial()
		result := func() Result { return Worked + Result(oneIf(random.Float64() < 0.2)) }
		for range 10000 {
			o := pairOf(random.IntN(200), result(), result(), false)
			switch random.IntN(3) {
			case 0: // Go answers, and legacy is asked only if it fails
				if !o.Sides[stage.GoSide].failed() {
					o.Sides[stage.LegacySide] = Attempt{}
				}
			case 1: // legacy answers, and Go is asked only if it does not fail
				if o.Abandoned = o.Sides[stage.LegacySide].failed(); o.Abandoned {
					o.Sides[stage.GoSide] = Attempt{}
				}
			}
			if r.add(o) != nil || r.outage.plain(r.at.Add(time.Second), alarmKeys) {
				return true
			}
		}
		return r.verdict().Verdict == Promote
	})
	if t.Logf("both fail 20%%: %d of %d moved either way in 10,000", wronged, of); wronged*100 >= of {
		t.Fail()
	}
}
