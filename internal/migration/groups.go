package migration

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"time"

	"graft/internal/compare"
)

// Limits on the mismatches kept for one migration.
const (
	// MaxGroups is how many causes are counted apart. Further ones share one group.
	MaxGroups = 1000
	// SamplesPerGroup is how many samples a group keeps.
	SamplesPerGroup = 3
	// SampleBudget is how many bytes of samples are kept in full. Past it they are kept brief.
	SampleBudget = 32 << 20

	maxGroupEndpoints = 20
	// sampleLife is how long a sample is safe from a newer one, so that samples follow a port that is being mended.
	sampleLife = 5 * time.Minute
)

// Group is the mismatches that share a cause. It outlasts a change of stage, since it is wanted most after a rollback.
// Its JSON form is stored.
type Group struct {
	ID    string    `json:"id"`
	Path  string    `json:"path"`
	Kind  string    `json:"kind"`
	Count int64     `json:"count"`
	First time.Time `json:"first"`
	Last  time.Time `json:"last"`
	// Endpoints counts by endpoint.
	Endpoints map[string]int64 `json:"endpoints"`
	Accepted  *Acceptance      `json:"accepted,omitempty"`
	// Unexcused counts the times since the acceptance that the cause was seen on an endpoint outside it.
	Unexcused int64 `json:"unexcused,omitempty"`
	// Merged is set if a "*" in Path stands for keys of any kind. It holds the ids of the groups that were one for each key.
	Merged []string `json:"merged,omitempty"`
	// Noise counts the times that it was noise, which Count leaves out. Tries are by endpoint.
	Noise int64            `json:"noise,omitempty"`
	Tries map[string]Tries `json:"tries,omitempty"`
	// Redaction is the fingerprint under which the samples were made.
	Redaction string `json:"redaction,omitempty"`
	// Rules is the fingerprint of the rules under which the cause was last seen.
	Rules string `json:"rules"`
	Slots []Slot `json:"slots"`

	dirty bool
}

// Slot describes one of a group's samples.
type Slot struct {
	Endpoint string    `json:"endpoint"`
	At       time.Time `json:"at"`
	Size     int       `json:"size"`

	call     uint64 // Mismatch.Call
	unstored []byte
}

// Mismatch is a pair of answers that differ.
type Mismatch interface {
	// Call is equal for repeats of one call, which need no second sample. It is never stored.
	Call() uint64
	// Redaction is the Settings.Redaction that Sample follows.
	Redaction() string
	// Sample returns the redacted JSON to store; if brief, a few kilobytes at most.
	Sample(brief bool) []byte
}

type cause struct{ path, kind string }

var (
	overflow   = cause{Other, "too-many-causes"}
	overflowID = overflow.id()
)

// id is the same on every gateway and after every restart.
func (c cause) id() string {
	sum := sha256.Sum256([]byte(c.path + "\x00" + c.kind))
	return hex.EncodeToString(sum[:4])
}

// groups is guarded by Migration.mu.
type groups struct {
	byCause   map[cause]*Group
	folded    []*Group // those with Merged
	size      int      // of all samples
	tried     int      // all Tries
	redaction string

	// The store has yet to lose the groups in removed, and with purge all its samples.
	removed []string
	purge   bool
}

// Compared counts an eligible call of period p whose answers were compared. mismatch is asked for a sample only if one
// of its causes needs it.
func (m *Migration) Compared(p *Period, call Call, differences []compare.Difference, mismatch Mismatch) {
	if len(differences) == 0 {
		p.compared(call, nil, false, false)
		return
	}
	var idSpace [8]string
	var needy []*Group
	var causes []string
	ids, mismatched, noisy := idSpace[:0], false, false
	slot := Slot{Endpoint: string(call.Endpoint), At: now(), call: mismatch.Call()}

	m.mu.Lock()
	for i, d := range differences {
		g := m.groups.get(cause{d.Path, d.Kind}, slot.At)
		seen := slices.Contains(ids, g.ID)
		if !seen {
			ids = append(ids, g.ID)
		}
		if i < len(call.Noise) && call.Noise[i] {
			if noisy = true; !seen {
				g.countNoise(slot, p.rules)
			}
			continue
		}
		if slices.Contains(causes, g.ID) {
			continue
		}
		if t := g.Tries[slot.Endpoint]; t.Noisy() && call.Noise != nil {
			t.Beyond++
			g.Tries[slot.Endpoint] = t
		}
		g.count(slot, p.rules)
		causes, mismatched = append(causes, g.ID), mismatched || !g.Accepted.Excuses(slot.Endpoint)
		if g.place(slot) >= 0 {
			needy = append(needy, g)
		}
	}
	brief := m.groups.size >= SampleBudget
	m.mu.Unlock()

	if needy != nil {
		m.keepSample(needy, slot, mismatch, brief)
	}
	if mismatched && call.Outcome != nil {
		call.Outcome.groups = causes[:min(len(causes), maxCauses)]
	}
	// Counting comes last, so that whoever sees the count finds the sample.
	p.compared(call, ids, mismatched, noisy && !mismatched)
}

// keepSample makes the sample with no lock held, since redacting is slow.
func (m *Migration) keepSample(needy []*Group, slot Slot, mismatch Mismatch, brief bool) {
	slot.unstored = mismatch.Sample(brief)
	slot.Size = len(slot.unstored)
	m.mu.Lock()
	if !brief && m.groups.size+len(needy)*slot.Size > SampleBudget {
		m.mu.Unlock()
		m.keepSample(needy, slot, mismatch, true)
		return
	}
	defer m.mu.Unlock()
	for _, g := range needy {
		i := g.place(slot)
		if i < 0 || mismatch.Redaction() != m.groups.redaction || m.groups.byCause[cause{g.Path, g.Kind}] != g {
			continue
		}
		if i == len(g.Slots) {
			g.Slots = append(g.Slots, Slot{})
		}
		m.groups.size += slot.Size - g.Slots[i].Size
		g.Slots[i], g.Redaction, g.dirty = slot, m.groups.redaction, true
	}
}

// find returns the group that counts a cause, or nil.
func (gs *groups) find(c cause) *Group {
	if g := gs.byCause[c]; g != nil {
		return g
	}
	for _, g := range gs.folded {
		if g.Kind == c.kind && compare.Covers(g.Path, c.path) {
			return g
		}
	}
	return nil
}

func (gs *groups) get(c cause, at time.Time) *Group {
	if g := gs.find(c); g != nil {
		return g
	}
	if len(gs.byCause) >= MaxGroups {
		return gs.add(overflow, at)
	}
	return gs.fold(gs.add(c, at))
}

// add returns the group of exactly this cause, which it makes if need be.
func (gs *groups) add(c cause, at time.Time) *Group {
	if gs.byCause[c] == nil {
		gs.byCause[c] = &Group{ID: c.id(), Path: c.path, Kind: c.kind, First: at, Endpoints: map[string]int64{}}
	}
	return gs.byCause[c]
}

// fold returns a new group, or the one that it and its like have been merged into if they differ only in one key.
// Accepted groups stay apart.
func (gs *groups) fold(latest *Group) *Group {
	isOpen := func(g *Group) bool { return g.Kind == latest.Kind && g.Accepted == nil }
	path, ok := compare.Fold(latest.Path, func(yield func(string) bool) {
		for _, g := range gs.byCause {
			if isOpen(g) && !yield(g.Path) {
				return
			}
		}
	})
	if !ok {
		return latest
	}
	into := gs.add(cause{path, latest.Kind}, latest.First)
	for _, g := range gs.byCause {
		if g == into || !isOpen(g) || !compare.Covers(path, g.Path) {
			continue
		}
		into.Merged, into.Count = append(append(into.Merged, g.ID), g.Merged...), into.Count+g.Count
		if g.First.Before(into.First) {
			into.First = g.First
		}
		for endpoint, n := range g.Endpoints {
			into.countAt(endpoint, n)
		}
		gs.remove(g)
	}
	gs.folded = append(gs.folded, into)
	return gs.fold(into)
}

func (gs *groups) remove(g *Group) {
	delete(gs.byCause, cause{g.Path, g.Kind})
	gs.folded = slices.DeleteFunc(gs.folded, func(other *Group) bool { return other == g })
	gs.dropSamples(g)
	gs.removed, gs.tried = append(gs.removed, g.ID), gs.tried-len(g.Tries)
}

func (gs *groups) dropSamples(g *Group) {
	for _, slot := range g.Slots {
		gs.size -= slot.Size
	}
	g.Slots, g.dirty = nil, true
}

func (g *Group) count(at Slot, rules string) {
	g.Count, g.Last, g.Rules, g.dirty = g.Count+1, at.At, rules, true
	if g.Accepted != nil && !g.Accepted.Excuses(at.Endpoint) {
		g.Unexcused++
	}
	g.countAt(at.Endpoint, 1)
}

func (g *Group) countAt(endpoint string, n int64) {
	if g.Endpoints[endpoint] == 0 && len(g.Endpoints) >= maxGroupEndpoints {
		endpoint = Other
	}
	g.Endpoints[endpoint] += n
}

// place returns the slot that a new sample should take, or -1. Samples are of different calls, of different endpoints
// where there are several, and recent.
func (g *Group) place(candidate Slot) int {
	oldest, repeated, newEndpoint := 0, -1, true
	for i, s := range g.Slots {
		if s.call == candidate.call {
			if candidate.At.Sub(s.At) > sampleLife {
				return i
			}
			return -1
		}
		newEndpoint = newEndpoint && s.Endpoint != candidate.Endpoint
		if slices.ContainsFunc(g.Slots[:i], func(earlier Slot) bool { return earlier.Endpoint == s.Endpoint }) {
			repeated = i
		}
		if s.At.Before(g.Slots[oldest].At) {
			oldest = i
		}
	}
	switch {
	case len(g.Slots) < SamplesPerGroup:
		return len(g.Slots)
	case newEndpoint && repeated >= 0:
		return repeated
	case candidate.At.Sub(g.Slots[oldest].At) > sampleLife:
		return oldest
	}
	return -1
}

func (g *Group) clone() Group {
	c := *g
	c.Endpoints, c.Tries, c.Slots = maps.Clone(g.Endpoints), maps.Clone(g.Tries), slices.Clone(g.Slots)
	return c
}

// Groups returns a copy of the groups, the commonest first.
func (m *Migration) Groups() []Group {
	m.mu.Lock()
	list := make([]Group, 0, len(m.groups.byCause))
	for _, g := range m.groups.byCause {
		list = append(list, g.clone())
	}
	m.mu.Unlock()
	slices.SortFunc(list, func(a, b Group) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Path, b.Path), cmp.Compare(a.Kind, b.Kind))
	})
	return list
}

// Group returns a copy of one group.
func (m *Migration) Group(id string) (Group, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if g := m.groups.byID(id); g != nil {
		return g.clone(), true
	}
	return Group{}, false
}

func (gs *groups) byID(id string) *Group {
	for _, g := range gs.byCause {
		if g.ID == id {
			return g
		}
	}
	return nil
}

// Samples returns the samples of a group from Groups, by slot. One that the store has lost is nil.
func (m *Migration) Samples(g *Group) ([][]byte, error) {
	stored, err := m.store.Samples(m.name, g.ID)
	samples := make([][]byte, len(g.Slots))
	for _, s := range stored {
		if s.Slot < len(samples) {
			samples[s.Slot] = s.JSON
		}
	}
	for i, slot := range g.Slots {
		if slot.unstored != nil {
			samples[i] = slot.unstored
		}
	}
	return samples, err
}
