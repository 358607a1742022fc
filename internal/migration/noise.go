package migration

import (
	"slices"
	"time"

	"graft/internal/compare"
)

// A cause is noise on an endpoint once legacy, asked again, has often changed that field itself. Noise is neither a
// mismatch nor agreement. It rolls nothing back, and it counts against a promotion as a mismatch does: whether Go is
// right in that field is unknown until a person has written a rule for it.

const (
	// firstTry is how often a cause is seen before it costs legacy a call.
	firstTry = 3
	// noisyTries is in how many tries legacy must have changed a field, and they must be a third of all. A field with
	// two values changes in half of them.
	noisyTries = 10
	// A cause is tried only once in settledPause after settledTries, or after noisyTries that all found it steady.
	settledTries = 30
	settledPause = 5 * time.Second
	// At maxTries the counts are halved, so that the judgement follows legacy.
	maxTries = 100
	// maxTried is how many causes are tried, each on each endpoint. Further ones stay mismatches.
	maxTried = 4000
)

// Tries is what asking legacy again has shown of one cause on one endpoint. Its JSON form is stored.
type Tries struct {
	// Route is the path of the endpoint's route.
	Route string `json:"route"`
	// Asked counts second answers, and Changed those in which legacy itself changed each place where Go differed.
	Asked   int64           `json:"asked"`
	Changed int64           `json:"changed"`
	Summary compare.Summary `json:"summary"`
	// Beyond counts the times that Go's value was not like legacy's, since the field became noise.
	Beyond int64 `json:"beyond,omitempty"`

	last time.Time
}

// Noisy reports whether the cause is noise here.
func (t Tries) Noisy() bool { return t.Changed >= noisyTries && 3*t.Changed >= t.Asked }

func (t Tries) due(at time.Time) bool {
	settled := t.Asked >= settledTries || t.Asked >= noisyTries && t.Changed == 0
	return !settled || at.Sub(t.last) >= settledPause
}

// IsNoise reports whether the cause is noise on an endpoint, and Go has never gone beyond that.
func (g *Group) IsNoise(endpoint string) bool {
	t := g.Tries[endpoint]
	return t.Noisy() && t.Beyond == 0
}

// OnlyNoise reports whether IsNoise holds wherever the cause is known to have been seen.
func (g *Group) OnlyNoise() bool {
	for endpoint := range g.Endpoints {
		if endpoint != Other && !g.IsNoise(endpoint) {
			return false
		}
	}
	for endpoint := range g.Tries {
		if !g.IsNoise(endpoint) {
			return false
		}
	}
	return len(g.Tries) > 0
}

// Noise takes the differences of a pair that is yet to be counted. known, unless it is nil, has for each of them what
// legacy does to that field, or nil if it is no noise. try says whether asking legacy again would tell more.
func (m *Migration) Noise(endpoint []byte, differences []compare.Difference) (known []*compare.Summary, try bool) {
	at := now()
	m.mu.Lock()
	defer m.mu.Unlock()
	for i, d := range differences {
		g := m.groups.triable(d, string(endpoint))
		if g == nil {
			continue
		}
		t := g.Tries[string(endpoint)]
		if try = try || t.due(at); t.Noisy() {
			if known == nil {
				known = make([]*compare.Summary, len(differences))
			}
			known[i] = new(t.Summary)
		}
	}
	return known, try
}

// triable returns the group of a difference that may be noise on an endpoint, or nil.
func (gs *groups) triable(d compare.Difference, endpoint string) *Group {
	if !compare.MayBeNoise(d.Kind) {
		return nil
	}
	g := gs.find(cause{d.Path, d.Kind})
	if g == nil || g.Count < firstTry || g.Accepted.Excuses(endpoint) {
		return nil
	}
	if _, tried := g.Tries[endpoint]; !tried && gs.tried >= maxTried {
		return nil
	}
	return g
}

// Tried takes what legacy's second answer showed of a pair's differences. noise is nil if that was nothing.
func (m *Migration) Tried(endpoint, route string, differences []compare.Difference, noise *compare.Noise) {
	at := now()
	m.mu.Lock()
	defer m.mu.Unlock()
	var done []*Group
	for _, d := range differences {
		g := m.groups.triable(d, endpoint)
		if g == nil || slices.Contains(done, g) {
			continue
		}
		t, tried := g.Tries[endpoint]
		if !tried {
			m.groups.tried++
		}
		if t.Asked >= maxTries {
			t.Asked, t.Changed = t.Asked/2, t.Changed/2
		}
		if t.Asked, t.Route, t.last = t.Asked+1, route, at; noise != nil && noise.Explains(d) {
			t.Changed++
			for path, summary := range noise.Fields {
				if compare.Covers(g.Path, path) || compare.Covers(path, g.Path) {
					t.Summary.Merge(summary)
				}
			}
		}
		if g.Tries == nil {
			g.Tries = map[string]Tries{}
		}
		g.Tries[endpoint], g.dirty, done = t, true, append(done, g)
	}
}

// countNoise counts a difference that Call.Noise marks.
func (g *Group) countNoise(at Slot, rules string) {
	g.Noise, g.Last, g.Rules, g.dirty = g.Noise+1, at.At, rules, true
}
