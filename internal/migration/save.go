package migration

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"graft/internal/stage"
	"graft/internal/store"
)

// storedEvidence is the evidence document in the store. It counts only for the period that it names.
type storedEvidence struct {
	Stage stage.Stage `json:"stage"`
	Since time.Time   `json:"since"`
	Rules string      `json:"rules"`
	Evidence
	Endpoints map[string]*Endpoint `json:"endpoints"`
	Book      book                 `json:"book,omitempty"`
	// Exchanged is when a replica left it in Redis.
	Exchanged time.Time `json:"exchanged,omitzero"`
}

func (p *Period) stored() storedEvidence {
	stored := storedEvidence{Stage: p.Stage, Since: p.Since, Rules: p.rules, Book: p.copyBook()}
	stored.Evidence, stored.Endpoints = p.Evidence()
	return stored
}

func (e *storedEvidence) isOf(p *Period) bool {
	return e.Stage == p.Stage && e.Since.Equal(p.Since) && e.Rules == p.rules
}

// sound reports whether a document that was read has nothing missing.
func (e *storedEvidence) sound() bool {
	return e.Book.sound() && !slices.Contains(slices.Collect(maps.Values(e.Endpoints)), nil)
}

// load makes a migration from what the store holds of it.
func load(s *store.Store, settings Settings, state store.State) (*Migration, error) {
	findings, err := s.Load(settings.Name)
	if err != nil {
		return nil, err
	}
	m := &Migration{name: settings.Name, store: s, revision: state.Revision, groups: groups{byCause: map[cause]*Group{}}}
	for _, text := range findings.Groups {
		g := new(Group)
		if err := json.Unmarshal(text, g); err != nil {
			return nil, fmt.Errorf("a stored group of %s: %w", m.name, err)
		}
		m.groups.byCause[cause{g.Path, g.Kind}] = g
		m.groups.tried += len(g.Tries)
		for _, slot := range g.Slots {
			m.groups.size += slot.Size
		}
		if g.Merged != nil {
			m.groups.folded = append(m.groups.folded, g)
		}
	}
	m.redactBy(settings.Redaction)
	m.guard.configure(&settings)
	period := newPeriod(state, settings.Rules)
	m.period.Store(period)
	if findings.Evidence == nil {
		return m, nil
	}
	var stored storedEvidence
	if err := json.Unmarshal(findings.Evidence, &stored); err != nil {
		return nil, fmt.Errorf("the stored evidence of %s: %w", m.name, err)
	}
	if stored.isOf(period) {
		if lost := stored.Pending(); lost > 0 {
			stored.Skipped[SkipStopped] += lost
		}
		period.evidence, period.endpoints = stored.Evidence, stored.Endpoints
		period.book.add(stored.Book, 1)
	}
	return m, nil
}

// redactBy drops the samples if any was made under other redaction, since it may hold what is secret now. m.saving is
// held.
func (m *Migration) redactBy(fingerprint string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.groups.redaction = fingerprint
	for _, g := range m.groups.byCause {
		if len(g.Slots) > 0 && g.Redaction != fingerprint {
			m.groups.dropAllSamples()
		}
	}
}

func (gs *groups) dropAllSamples() {
	for _, g := range gs.byCause {
		gs.dropSamples(g)
	}
	gs.purge = true
}

// Pending returns how many eligible calls are neither compared nor skipped yet.
func (e *Evidence) Pending() int64 {
	n := e.Eligible - e.Compared
	for _, skipped := range e.Skipped {
		n -= skipped
	}
	return n
}

// Save writes what the store lacks.
func (m *Migration) Save() error {
	m.saving.Lock()
	defer m.saving.Unlock()
	if err := m.storeState(); err != nil {
		return err
	}
	return m.saveFindings()
}

// saveFindings writes the evidence, groups and samples that have changed. m.saving is held.
func (m *Migration) saveFindings() (err error) {
	findings, period := &store.Findings{Groups: map[string][]byte{}}, m.Period()
	if period.setDirty(false) {
		findings.Evidence = marshal(period.stored())
	}
	changed, removed, purge := m.takeChanged()
	findings.Purge = purge
	for _, id := range removed {
		findings.Groups[id] = nil
	}
	for _, g := range changed {
		findings.Groups[g.ID] = marshal(g)
		for i, slot := range g.Slots {
			if slot.unstored != nil {
				findings.Samples = append(findings.Samples, store.Sample{Group: g.ID, Slot: i, JSON: slot.unstored})
			}
		}
	}
	if findings.Evidence == nil && len(findings.Groups) == 0 && !purge {
		return nil
	}
	if err = m.store.Save(m.name, findings); err != nil {
		period.setDirty(true)
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	if err != nil {
		m.groups.removed, m.groups.purge = append(m.groups.removed, removed...), purge
	}
	for _, saved := range changed {
		g := m.groups.byCause[cause{saved.Path, saved.Kind}]
		if g == nil { // merged meanwhile
			continue
		}
		g.dirty = g.dirty || err != nil
		for i, slot := range saved.Slots {
			if err == nil && i < len(g.Slots) && g.Slots[i].call == slot.call && g.Slots[i].At.Equal(slot.At) {
				g.Slots[i].unstored = nil
			}
		}
	}
	return err
}

func (m *Migration) takeChanged() (changed []Group, removed []string, purge bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, g := range m.groups.byCause {
		if g.dirty {
			g.dirty, changed = false, append(changed, g.clone())
		}
	}
	removed, purge = m.groups.removed, m.groups.purge
	m.groups.removed, m.groups.purge = nil, false
	return changed, removed, purge
}

// Clear forgets all samples and the groups that are not accepted, and starts the evidence afresh, for a port that has
// been mended. If the store fails, the Set goes on trying.
func (m *Migration) Clear() error {
	m.saving.Lock()
	defer m.saving.Unlock()
	m.mu.Lock()
	m.groups.dropAllSamples()
	for _, g := range m.groups.byCause {
		if g.Unexcused = 0; g.Accepted == nil {
			m.groups.remove(g)
		}
	}
	m.period.Store(newPeriod(m.Period().State, m.Period().rules))
	m.mu.Unlock()
	return m.saveFindings()
}

func marshal(v any) []byte {
	text, err := json.Marshal(v)
	if err != nil {
		panic(err) // the stored types hold nothing that JSON cannot
	}
	return text
}
