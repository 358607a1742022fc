package load

import (
	"math"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

const (
	// longest is the greatest time that a histogram tells apart.
	longest = time.Hour
	// maxCauses bounds the causes that are told apart, and maxCause the length of one.
	maxCauses, maxCause = 16, 120
)

// Times is a distribution of durations, kept to the microsecond and to a fixed number of digits.
type Times struct{ h *hdrhistogram.Histogram }

func newTimes(digits int) Times { return Times{hdrhistogram.New(1, longest.Microseconds(), digits)} }

func (t Times) add(d time.Duration, n int64) {
	_ = t.h.RecordValues(min(max(d, 0), longest).Microseconds(), n) // in range, so it cannot fail
}

// At returns a percentile, from 0 to 100: the least duration that at least that share are within.
func (t Times) At(percentile float64) time.Duration {
	// The histogram rounds a rank to the nearest, and so its p99 of 60 would overlook the slowest, which is 1.7% of them.
	n := float64(max(t.Count(), 1))
	rank := math.Ceil(math.Round(1000*percentile) * n / 100_000)
	return time.Duration(t.h.ValueAtPercentile(100*rank/n)) * time.Microsecond
}

// Mean returns the mean, or 0 of none.
func (t Times) Mean() time.Duration { return time.Duration(t.h.Mean() * float64(time.Microsecond)) }

// Count returns how many durations there are.
func (t Times) Count() int64 { return t.h.TotalCount() }

// Tally is what became of the requests of a Run.
type Tally struct {
	// Latency counts from when a request was due. It holds every request: one that failed, at the time it was given up.
	Latency Times
	// Service counts from when a request was begun, connecting included.
	Service Times
	// Lag is how late requests were begun, apart from their waits for a free connection.
	Lag Times

	Ended  [kinds]int64
	Causes map[string]int64
	// Bytes are those of the right replies' bodies, with any content coding still on.
	Bytes int64
	// Resent counts reads that were sent again because a kept connection had closed.
	Resent int64
	// Queued counts requests that found every connection busy.
	Queued int64
	// Span is the time over which the right replies came: the Run's length, or more if they fell behind.
	Span time.Duration

	Slices []Slice
}

// Slice is one of the equal parts of a Run. Latency and Failed are of the requests due in it, and Right counts the replies
// that came in it.
type Slice struct {
	Latency       Times
	Right, Failed int64
}

// NewTally returns an empty Tally.
func NewTally() *Tally {
	return &Tally{Latency: newTimes(3), Service: newTimes(3), Lag: newTimes(2), Causes: map[string]int64{}}
}

// Failed counts the requests that got no right reply.
func (t *Tally) Failed() int64 { return t.Latency.Count() - t.Ended[Right] }

// Merge adds other to t, but for its slices.
func (t *Tally) Merge(other *Tally) {
	t.Latency.h.Merge(other.Latency.h)
	t.Service.h.Merge(other.Service.h)
	t.Lag.h.Merge(other.Lag.h)
	for kind, n := range other.Ended {
		t.Ended[kind] += n
	}
	for cause, n := range other.Causes {
		t.blame(cause, n)
	}
	t.Bytes += other.Bytes
	t.Resent, t.Queued, t.Span = t.Resent+other.Resent, t.Queued+other.Queued, t.Span+other.Span
}

func (t *Tally) blame(cause string, n int64) {
	cause = cause[:min(len(cause), maxCause)]
	if len(t.Causes) >= maxCauses && t.Causes[cause] == 0 {
		cause = "other"
	}
	t.Causes[cause] += n
}
