package ramp

import (
	"math"

	"graft/internal/ramp/result"
)

const (
	// firstRate is low enough for a slow legacy endpoint.
	firstRate = 10
	// MaxRate is the highest rate that can be asked for or searched.
	MaxRate = 10_000_000
	// precision is how close the search comes to the capacity.
	precision = 0.05
)

// search doubles the rate until the target is overloaded, and then halves the gap. The zero value has run nothing.
type search struct {
	met     int  // the highest rate that met the limits
	missed  int  // the lowest above it that did not
	highest int  // that was run
	bounded bool // doubling is over
}

// next returns the rate to run, or 0 when the capacity is known.
func (s *search) next() int {
	if !s.bounded && s.highest < MaxRate {
		return min(max(2*s.highest, firstRate), MaxRate)
	}
	if float64(s.missed-s.met) <= max(precision*float64(s.met), 1) {
		return 0
	}
	// A round figure is easier to read, and likelier to be in another run too.
	middle := float64(s.met+s.missed) / 2
	unit := max(math.Pow(10, math.Floor(math.Log10(float64(s.missed-s.met)/2))), 1)
	return int(math.Round(middle/unit) * unit)
}

func (s *search) learn(step *result.Step, limits *result.Settings) {
	s.highest = max(s.highest, step.Rate)
	if step.Met {
		if s.met = step.Rate; s.missed < s.met {
			s.missed = 0
		}
		return
	}
	// One pause can spoil the p99 of a step. Unless it looks overloaded, the next is tried before the miss is believed.
	overloaded := step.P90Ms > limits.P99Ms || step.FailureRatio() > max(limits.FailureRatio, 0.01) || step.Failed == step.Requests
	s.bounded = s.bounded || overloaded || s.missed > 0
	if s.missed == 0 || step.Rate < s.missed {
		s.missed = step.Rate
	}
}
