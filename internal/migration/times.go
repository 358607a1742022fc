package migration

import (
	"maps"
	"math"
	"slices"
	"time"
)

// timeSteps is how many counts Times has for each doubling, which puts a quantile within 5% of the truth.
const timeSteps = 8

// Times counts calls by the logarithm of their time in nanoseconds. Its JSON form is stored.
type Times map[int]int64

func (t *Times) count(took time.Duration) {
	if *t == nil {
		*t = Times{}
	}
	(*t)[int(math.Round(timeSteps*math.Log2(float64(min(max(took, 1), time.Hour)))))]++
}

// plus returns t with other added or taken away, and changes neither.
func (t Times) plus(other Times, sign int64) Times {
	if len(other) == 0 {
		return t
	}
	sum := make(Times, len(t))
	maps.Copy(sum, t)
	for step, n := range other {
		if sum[step] += sign * n; sum[step] == 0 {
			delete(sum, step)
		}
	}
	return sum
}

// Calls returns how many were timed.
func (t Times) Calls() (calls int64) {
	for _, n := range t {
		calls += n
	}
	return calls
}

// Quantile returns the time that a share of the calls, from 0 to 1, stayed within. With no calls it is 0.
func (t Times) Quantile(share float64) time.Duration {
	left := int64(math.Ceil(share * float64(t.Calls())))
	for _, step := range slices.Sorted(maps.Keys(t)) {
		if left -= t[step]; left <= 0 {
			return time.Duration(math.Round(math.Exp2(float64(step) / timeSteps)))
		}
	}
	return 0
}
