package ramp

import (
	"fmt"
	"runtime"

	"graft/internal/ramp/load"
	"graft/internal/ramp/result"
)

// saturated is the share of the time from which a core counts as always busy.
const saturated = 0.9

// generatorLimit says why the generator, and not the target, set the figures of a step, or returns "". queued counts the
// requests that waited for a connection, and quickest is the target's service time when it has no queue.
func generatorLimit(s *result.Step, queued int64, c cost, quickest float64, limits *result.Settings) string {
	closed := s.Concurrency > 0
	allowed := limits.FailureRatio * float64(s.Requests)
	// On a schedule, a step that met the limits was delivered. A slow generator does not make replies fail.
	if s.Met && !closed || float64(s.TimedOut+s.Broken+s.Wrong) > allowed {
		return ""
	}
	// A target that stalls makes the generator open connections until it has no files left.
	if float64(s.Causes[load.CauseFiles]) > allowed && s.ServiceP99Ms > limits.P99Ms {
		return ""
	}
	for _, cause := range []string{load.CauseFiles, load.CausePorts} {
		if float64(s.Causes[cause]) > allowed {
			return "it ran " + cause
		}
	}
	crowded := c.coresBusy > 0 && c.coresBusy.Seconds() >= saturated*(c.coresBusy+c.coresIdle).Seconds()
	switch {
	case s.GeneratorCores >= saturated*float64(runtime.GOMAXPROCS(0)):
		return "it used all the CPU that it has"
	case crowded && c.generator >= c.coresBusy/3:
		return fmt.Sprintf("its cores were full, %.0f%% with its own work", 100*min(c.generator.Seconds()/c.coresBusy.Seconds(), 1))
	case closed:
		return ""
	// By Little's law, this rate needs more connections than there are even if the target keeps no request waiting.
	case queued > 0 && s.ServiceP99Ms <= limits.P99Ms && float64(s.Rate)*quickest/1000 >= saturated*float64(limits.Connections):
		return fmt.Sprintf("every connection was busy; raise --connections from %d", limits.Connections)
	// What holds a request back holds its reply back as well, so the lag counts twice.
	case s.LagP99Ms >= limits.P99Ms/4 && s.P99Ms-2*s.LagP99Ms <= limits.P99Ms:
		return "it fell " + result.Millis(s.LagP99Ms) + " behind its schedule"
	}
	return ""
}
