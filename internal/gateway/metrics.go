package gateway

import (
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"graft/internal/upstream"
)

// bounds are the upper ends of the latency buckets.
var bounds = [...]time.Duration{
	250 * time.Microsecond, 500 * time.Microsecond, time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond,
	10 * time.Millisecond, 25 * time.Millisecond, 50 * time.Millisecond, 100 * time.Millisecond, 250 * time.Millisecond,
	500 * time.Millisecond, time.Second, 2500 * time.Millisecond, 5 * time.Second, 10 * time.Second, time.Minute,
}

// classes name a status by its first digit. "none" is a request whose client left before any answer.
var classes = [...]string{"none", "1xx", "2xx", "3xx", "4xx", "5xx", "other"}

// tunnels is the class of a 101, whose duration is that of a connection and no latency.
const tunnels = 1

// faults name the values of upstream.Fault.
var faults = [...]string{
	upstream.Unreachable: "unreachable", upstream.Busy: "busy", upstream.Silent: "silent", upstream.Broken: "broken",
	upstream.Caller: "caller",
}

// registeredLabel stands for all registered routes, whose number no configuration bounds.
const registeredLabel = "(registered)"

// labels tell one series from another. They are names from the configuration, and never a client's text.
type labels struct{ upstream, migration, side string }

// series counts the requests with one set of labels. It outlasts reloads.
type series struct {
	// requests is by class and bucket at once, so that one addition serves both the counter and the histogram.
	requests [len(classes)][len(bounds) + 1]atomic.Uint64
	micros   atomic.Uint64
	failures [len(faults) + 1]atomic.Uint64
}

// metrics is what requests count. The rest of /metrics is read from where it is kept anyway.
type metrics struct {
	adding sync.Mutex
	series atomic.Pointer[map[labels]*series] // replaced to add one, so that reading takes no lock
}

func (m *metrics) all() map[labels]*series {
	if all := m.series.Load(); all != nil {
		return *all
	}
	return nil
}

func (m *metrics) of(l labels) *series {
	if s := m.all()[l]; s != nil {
		return s
	}
	m.adding.Lock()
	defer m.adding.Unlock()
	all := map[labels]*series{l: new(series)}
	maps.Copy(all, m.all())
	m.series.Store(&all)
	return all[l]
}

// counted is the series of an exchange's last request, which is most often that of its next.
type counted struct {
	labels labels
	series *series
}

func (x *exchange) upstreamLabel() string {
	name := x.calledUpstream()
	if name == "" && x.target != nil {
		return registeredLabel
	}
	return name
}

func (x *exchange) count(took time.Duration) {
	c := &x.counted
	if l := (labels{x.upstreamLabel(), x.movingName(), x.side}); c.series == nil || l != c.labels {
		c.labels, c.series = l, x.gateway.observer.metrics.of(l)
	}
	class, bucket := min(x.status/100, len(classes)-1), 0
	for bucket < len(bounds) && took > bounds[bucket] {
		bucket++
	}
	c.series.requests[class][bucket].Add(1)
	if class != tunnels {
		c.series.micros.Add(uint64((took + time.Microsecond/2).Microseconds()))
	}
}

// observeFailure is called when x.target has given no answer, whether or not another upstream then gives one.
func (x *exchange) observeFailure(failure *upstream.Failure) {
	s := x.gateway.observer.metrics.of(labels{upstream: x.upstreamLabel()})
	s.failures[min(int(failure.Fault), len(faults))].Add(1)
}
