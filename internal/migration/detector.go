package migration

import (
	"math"
	"time"

	"graft/internal/stage"
)

// A rollback rests on Page's CUSUM: the logarithm of a bet that Go is past its limit, begun anew whenever it has been
// lost. So a long clean run earns no credit against a later fault.

const (
	// mismatchAlarm and pairedAlarm are the sums at which the guard rolls back. A paired test needs the higher one, since
	// its sum wanders when both sides fail.
	mismatchAlarm = 10
	pairedAlarm   = 18
	// alarmKeys is how many keys it takes to raise an alarm.
	alarmKeys = 3
	// maxBlamed bounds the keys that a sum remembers. One that so many have raised is no one key's doing.
	maxBlamed = 1024

	// Go is plainly down once it has answered nothing for downFor, while so many calls could not reach it or failed.
	downFor         = 300 * time.Millisecond
	downUnreachable = 3
	downFailed      = 10
	// legacyCalm is how long after a failure of legacy's a row of failures may be chance, or a fault that both share.
	legacyCalm = 10 * time.Second
)

// stakes are the sizes of the bets in a paired test. A large one is quick while legacy is sound, and a small one finds
// an excess among failures of both sides.
var stakes = [...]float64{0.1, 0.4, 0.9}

// cusum is one bet. All of it covers the calls since the sum was last 0.
type cusum struct {
	sum    float64
	n, bad int
	blamed map[uint32]float64 // what each key has added
}

// step is one call's part in a bet.
type step struct {
	key    uint32
	repeat bool
	// keys is how many it takes to raise an alarm.
	keys int
}

// add reports whether the sum has reached the alarm. A key adds no more than its share of that, and repeats add nothing
// until several keys have met the fault.
func (c *cusum) add(gain, alarm float64, s step) bool {
	if gain > 0 {
		if s.repeat && c.blamed[s.key] > 0 && len(c.blamed) < s.keys || s.keys > 1 && c.blamed[s.key] >= alarm/float64(s.keys) {
			return false
		}
		if c.blamed == nil {
			c.blamed = map[uint32]float64{}
		}
		if len(c.blamed) < maxBlamed {
			c.blamed[s.key] += gain
		}
		c.bad++
	}
	c.n++
	if c.sum += gain; c.sum <= 0 {
		*c = cusum{}
	}
	return c.sum >= alarm && len(c.blamed) >= s.keys
}

// detector watches one part, or a whole migration.
type detector struct {
	mismatches cusum
	paired     [faults][len(stakes)]cusum
	// groups are the latest causes of mismatch.
	groups []string
}

// mismatch bets on three times the limit, and returns the bet if it raises the alarm.
func (d *detector) mismatch(bad bool, limit float64, s step) *cusum {
	if limit >= 1 {
		return nil
	}
	guess := min(3*limit, (1+limit)/2)
	gain := math.Log((1 - guess) / (1 - limit))
	if bad {
		gain = min(math.Log(guess/limit), math.Log(3))
	}
	if d.mismatches.add(gain, mismatchAlarm, s) {
		return &d.mismatches
	}
	return nil
}

// excess takes by how much Go did worse than legacy on one call, from -1 to 1, and returns a bet that raises the alarm.
func (d *detector) excess(f fault, by, limit float64, s step) (alarm *cusum) {
	for i, stake := range stakes {
		if c := &d.paired[f][i]; c.add(math.Log1p(stake*(by-limit)/(1+limit)), pairedAlarm, s) {
			alarm = c
		}
	}
	return alarm
}

// baseline is how the sides have lately done on one part. It stands in for a side that a call did not go to.
type baseline struct {
	failing [2]float64 // the rate, by side
	timed   int        // calls to legacy, up to timedEnough
	took    float64    // legacy's mean, in nanoseconds
	slow    float64    // the rate at which legacy is slow against that mean
}

const timedEnough = 32

// update follows failures closely, so that an outage of both sides is seen as that before Go is blamed.
func (b *baseline) update(o *Outcome, slow time.Duration) {
	for side, a := range o.Sides {
		if a.news() {
			b.failing[side] += (oneIf(a.failed()) - b.failing[side]) / 8
		}
	}
	if a := o.Sides[stage.LegacySide]; a.news() && !a.failed() {
		b.timed = min(b.timed+1, timedEnough)
		b.took += (float64(a.Took) - b.took) / float64(b.timed)
		b.slow += (oneIf(float64(a.Took-slow) > b.took) - b.slow) / 8
	}
}

func oneIf(yes bool) float64 {
	if yes {
		return 1
	}
	return 0
}

// outage is a row of calls that Go failed.
type outage struct {
	since               time.Time
	failed, unreachable int
	keys                map[uint32]bool
	legacyFailed        time.Time
}

func (u *outage) update(o *Outcome, at time.Time) {
	switch legacy, port := o.Sides[stage.LegacySide], o.Sides[stage.GoSide]; {
	case legacy.failed():
		*u = outage{legacyFailed: at}
	case !port.news():
	case !port.failed():
		*u = outage{legacyFailed: u.legacyFailed}
	default:
		if u.failed++; u.failed == 1 {
			u.since, u.keys = at, map[uint32]bool{}
		}
		if port.Result == Unreachable {
			u.unreachable++
		}
		if len(u.keys) < alarmKeys {
			u.keys[o.Key] = true
		}
	}
}

func (u *outage) plain(at time.Time, keys int) bool {
	return at.Sub(u.since) >= downFor &&
		(u.unreachable >= downUnreachable || u.failed >= downFailed && len(u.keys) >= keys && at.Sub(u.legacyFailed) > legacyCalm)
}
