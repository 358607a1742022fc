package migration

import (
	"math"
	"sort"
)

// Promotion rests on a bet against the claim "the rate is at least the limit". While the claim is true the bettor's
// wealth is a supermartingale, so by Ville's inequality the chance that it ever grows a hundredfold is at most 1%,
// however often it is looked at. The wealth depends on the counts alone, so those of several processes can be added.

// doubt is 1 less the confidence of a bound.
const doubt = 0.01

// bets spread the stake over guesses at the true rate, as a part of the limit. Most ports that are ready have no fault.
var bets = [...]struct{ guess, stake float64 }{{0, 0.5}, {0.25, 0.2}, {0.5, 0.15}, {0.75, 0.1}, {0.9, 0.05}}

// below reports whether bad of n shows a rate to be below a limit.
func below(limit, bad, n float64) bool {
	if limit >= 1 {
		return n > 0
	}
	wealth := 0.0
	for _, b := range bets {
		gain := (n - bad) * (math.Log1p(-b.guess*limit) - math.Log1p(-limit))
		if bad > 0 {
			gain += bad * math.Log(b.guess)
		}
		wealth += b.stake * math.Exp(gain)
	}
	return wealth >= 1/doubt
}

// upperBound returns the lowest limit, in millionths, that bad of n shows a rate to be below.
func upperBound(bad, n float64) float64 {
	const grain = 1e6
	return float64(sort.Search(grain, func(i int) bool { return below(float64(i)/grain, bad, n) })) / grain
}

// needed returns how many good calls must follow bad of n to show a rate to be below a limit.
func needed(limit, bad, n float64) int64 {
	return int64(sort.Search(math.MaxInt32, func(more int) bool { return below(limit, bad, n+float64(more)) }))
}
