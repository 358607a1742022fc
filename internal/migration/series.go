package migration

import (
	"math"
	"math/bits"
	"slices"
	"time"

	"graft/internal/stage"
)

// The series of a migration covers the last hour.
const (
	SeriesStep   = 5 * time.Second
	seriesPoints = 720
)

// Point is the traffic of one step of time. Its JSON form is public.
type Point struct {
	At         time.Time   `json:"at"`
	Stage      stage.Stage `json:"stage"`
	Legacy     Traffic     `json:"legacy"`
	Go         Traffic     `json:"go"`
	Compared   int64       `json:"compared"`
	Mismatched int64       `json:"mismatched"`
}

// Traffic is one side's part of a Point.
type Traffic struct {
	// Answered counts the callers that got this side's answer. All else includes extra calls.
	Answered int64 `json:"answered"`
	Calls    int64 `json:"calls"`
	Errors   int64 `json:"errors"`
	// P50 and P99 are the milliseconds until an answer began, within 7%, of the calls that worked.
	P50 float64 `json:"p50_ms"`
	P99 float64 `json:"p99_ms"`
}

// meter counts one side's calls.
type meter struct {
	answered, calls, errors int64
	// compared and mismatched are counted on Go's side.
	compared, mismatched int64
	// times is a histogram of microseconds, with eight bins to a doubling.
	times [8 * 27]uint32
}

func (m *meter) count(a Attempt) {
	if m.calls++; a.failed() {
		m.errors++
		return
	}
	micros := uint64(max(0, a.Took.Microseconds()))
	shift := max(0, bits.Len64(micros)-4)
	m.times[min(shift*8+int(micros>>shift), len(m.times)-1)]++
}

func (m *meter) add(more *meter) {
	m.answered, m.calls, m.errors = m.answered+more.answered, m.calls+more.calls, m.errors+more.errors
	m.compared, m.mismatched = m.compared+more.compared, m.mismatched+more.mismatched
	for i, n := range more.times {
		m.times[i] += n
	}
}

func (m *meter) traffic() Traffic {
	quantile := func(q float64) float64 {
		rank := math.Ceil(q * float64(m.calls-m.errors))
		for i, n := range m.times {
			if rank -= float64(n); n > 0 && rank <= 0 {
				shift := max(0, i/8-1)
				return math.Floor(math.Ldexp(float64(i-shift*8)+0.5, shift)) / 1000
			}
		}
		return 0
	}
	return Traffic{m.answered, m.calls, m.errors, quantile(0.5), quantile(0.99)}
}

type series struct {
	past   []Point
	at     time.Time // of the step that meters count
	stage  stage.Stage
	meters [2]meter
}

func (s *series) add(at time.Time, current stage.Stage, meters *[2]meter) {
	if at = at.Truncate(SeriesStep); !at.Equal(s.at) {
		if !s.at.IsZero() {
			s.past = append(s.past[max(0, len(s.past)+2-seriesPoints):], s.open())
		}
		s.at, s.meters = at, [2]meter{}
	}
	s.stage = current
	for side := range meters {
		s.meters[side].add(&meters[side])
	}
}

func (s *series) open() Point {
	legacy, port := &s.meters[stage.LegacySide], &s.meters[stage.GoSide]
	return Point{s.at, s.stage, legacy.traffic(), port.traffic(), port.compared, port.mismatched}
}

// Series returns this process's traffic, the oldest first. The last point is still being counted.
func (m *Migration) Series() []Point {
	m.watch(now())
	m.guard.mu.Lock()
	defer m.guard.mu.Unlock()
	return append(slices.Clone(m.guard.series.past), m.guard.series.open())
}
