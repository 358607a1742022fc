package migration

import (
	"crypto/rand"
	"encoding/json"
	"maps"
	"slices"

	"graft/internal/store"
)

// One process at a time writes findings, since each write replaces what is stored. A process that has handed that right
// over may serve for hours yet, so it leaves what it still finds as letters in the store. Whichever process has the
// right by then adds them to its own.

// mailbox is the name under which letters are stored, as groups by a random id. No migration can have it.
const mailbox = "(letters)"

// letter is what one migration has found since the letter before. Its JSON form is stored, and read by a later graft.
type letter struct {
	Migration string         `json:"migration"`
	Evidence  storedEvidence `json:"evidence"`
	Groups    []letterGroup  `json:"groups,omitempty"`
}

// letterGroup has the increase of a group's counts, and its new samples.
type letterGroup struct {
	Group
	Samples []letterSample `json:"samples,omitempty"`
}

type letterSample struct {
	Slot
	Call uint64 `json:"call"`
	JSON []byte `json:"json"`
}

// snapshot is a migration's findings at one moment.
type snapshot struct {
	tally    *tally
	evidence storedEvidence
	groups   map[string]Group // by id
	removed  []string
	purge    bool
}

func (m *Migration) snapshot() *snapshot {
	p := m.Period()
	s := &snapshot{tally: p.tally, evidence: p.stored(), groups: map[string]Group{}}
	s.evidence.Eligible -= s.evidence.Pending() // a call under way is told of together with its outcome
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, g := range m.groups.byCause {
		s.groups[g.ID] = g.clone()
	}
	s.removed, s.purge = slices.Clone(m.groups.removed), m.groups.purge
	return s
}

// HandOver stores all findings for a new process to start from, and from then on writes none: stages are still followed,
// and further findings wait for HandedOver or Resume. Only after Resume may Save, Accept, Clear or Configure be called.
func (s *Set) HandOver() error {
	s.syncing.Lock()
	defer s.syncing.Unlock()
	told := map[*Migration]*snapshot{}
	s.watch()
	for _, m := range s.all() {
		m.saving.Lock()
		told[m] = m.snapshot()
		err := m.storeState()
		if err == nil {
			err = s.store.Save(m.name, told[m].findings())
		}
		m.saving.Unlock()
		if err != nil {
			return err
		}
	}
	s.told = told
	s.handing.Store(true)
	return nil
}

func (s *snapshot) findings() *store.Findings {
	f := &store.Findings{Evidence: marshal(s.evidence), Groups: map[string][]byte{}, Purge: s.purge}
	for _, id := range s.removed {
		f.Groups[id] = nil
	}
	for id, g := range s.groups {
		f.Groups[id] = marshal(g)
		for i, slot := range g.Slots {
			if slot.unstored != nil {
				f.Samples = append(f.Samples, store.Sample{Group: id, Slot: i, JSON: slot.unstored})
			}
		}
	}
	return f
}

// HandedOver says that the new process has started, and is to be sent what has been found since HandOver.
func (s *Set) HandedOver() {
	s.syncing.Lock()
	defer s.syncing.Unlock()
	s.succeeded = true
}

// Resume undoes HandOver, once the new process has failed and ended. Whatever that wrote is written over.
func (s *Set) Resume() {
	s.syncing.Lock()
	defer s.syncing.Unlock()
	s.told = nil
	s.handing.Store(false)
	for _, m := range s.all() {
		m.Period().setDirty(true)
		m.mu.Lock()
		for _, g := range m.groups.byCause {
			g.dirty = true
		}
		m.mu.Unlock()
	}
}

// post leaves a letter if m has news. s.syncing is held.
func (s *Set) post(m *Migration) error {
	m.saving.Lock()
	defer m.saving.Unlock()
	if err := m.storeState(); err != nil || !s.succeeded {
		return err
	}
	now := m.snapshot()
	l, news := now.since(s.told[m])
	if !news {
		return nil
	}
	l.Migration = m.name
	err := s.store.Save(mailbox, &store.Findings{Groups: map[string][]byte{rand.Text(): marshal(l)}})
	if err == nil {
		s.told[m] = now
	}
	return err
}

// since returns what s has beyond an earlier snapshot, and whether that is anything.
func (s *snapshot) since(before *snapshot) (l letter, news bool) {
	l.Evidence = storedEvidence{Stage: s.evidence.Stage, Since: s.evidence.Since, Rules: s.evidence.Rules}
	e := &l.Evidence
	e.Skipped, e.Endpoints = map[Skip]int64{}, map[string]*Endpoint{}
	e.add(&s.evidence.Evidence, 1)
	e.Book = book{}.add(s.evidence.Book, 1)
	var earlier map[string]*Endpoint
	if before.tally == s.tally {
		e.add(&before.evidence.Evidence, -1)
		e.Book.add(before.evidence.Book, -1)
		earlier = before.evidence.Endpoints
	}
	for name, now := range s.evidence.Endpoints {
		more := *now
		more.Skipped = maps.Clone(now.Skipped)
		if was := earlier[name]; was != nil {
			more.add(was, -1)
		}
		if more.Requests+more.Compared+more.Failed > 0 || len(more.Skipped) > 0 {
			e.Endpoints[name] = &more
		}
	}
	for id, g := range s.groups {
		was, more := before.groups[id], letterGroup{Group: g}
		more.Count, more.Endpoints, more.Slots = g.Count, maps.Clone(g.Endpoints), nil
		more.Unexcused, more.Noise, more.Tries = g.Unexcused-was.Unexcused, g.Noise-was.Noise, nil
		for _, part := range append([]string{id}, g.Merged...) {
			more.Count -= before.groups[part].Count
			for name, n := range before.groups[part].Endpoints {
				more.Endpoints[name] -= n
			}
		}
		for i, slot := range g.Slots {
			if slot.unstored != nil && (i >= len(was.Slots) || slot.call != was.Slots[i].call || !slot.At.Equal(was.Slots[i].At)) {
				more.Samples = append(more.Samples, letterSample{slot, slot.call, slot.unstored})
			}
		}
		if more.Count > 0 || more.Noise > 0 || more.Samples != nil {
			l.Groups = append(l.Groups, more)
		}
	}
	return l, e.Eligible+e.Answered.Legacy+e.Answered.Go > 0 || len(e.Endpoints) > 0 || l.Groups != nil || e.Book.counted()
}

func (e *Evidence) add(other *Evidence, sign int64) {
	e.Eligible += sign * other.Eligible
	e.Compared += sign * other.Compared
	e.Mismatched += sign * other.Mismatched
	e.Noise += sign * other.Noise
	e.Answered.Legacy += sign * other.Answered.Legacy
	e.Answered.Go += sign * other.Answered.Go
	e.Fallbacks += sign * other.Fallbacks
	addSkips(e.Skipped, other.Skipped, sign)
}

func addSkips(to, more map[Skip]int64, sign int64) {
	for reason, n := range more {
		if to[reason] += sign * n; to[reason] == 0 {
			delete(to, reason)
		}
	}
}

func (e *Endpoint) add(other *Endpoint, sign int64) {
	e.Requests += sign * other.Requests
	e.Compared += sign * other.Compared
	e.Mismatched += sign * other.Mismatched
	e.Noise += sign * other.Noise
	e.Failed += sign * other.Failed
	e.Succeeded += sign * other.Succeeded
	e.Subjects, e.Function = max(e.Subjects, other.Subjects), e.Function || other.Function
	e.Times = [2]Times{e.Times[0].plus(other.Times[0], sign), e.Times[1].plus(other.Times[1], sign)}
	if e.Skipped == nil {
		e.Skipped = map[Skip]int64{}
	}
	addSkips(e.Skipped, other.Skipped, sign)
}

// takeLetters removes the letters from the store before they are counted, so that no failure can count one twice.
func (s *Set) takeLetters() (letters []*letter, err error) {
	stored, err := s.store.Load(mailbox)
	if err != nil || len(stored.Groups) == 0 {
		return nil, err
	}
	for id, text := range stored.Groups {
		if l := new(letter); json.Unmarshal(text, l) == nil {
			letters = append(letters, l)
		}
		stored.Groups[id] = nil
	}
	if err := s.store.Save(mailbox, stored); err != nil {
		return nil, err
	}
	return letters, nil
}

// receive adds a letter to m's findings. Its evidence counts only in the period that it names.
func (m *Migration) receive(l *letter) {
	for _, more := range l.Groups {
		m.mu.Lock()
		g := m.groups.get(cause{more.Path, more.Kind}, more.First)
		g.Count, g.Unexcused, g.dirty = g.Count+more.Count, g.Unexcused+more.Unexcused, true
		if g.Noise += more.Noise; more.Last.After(g.Last) {
			g.Last, g.Rules = more.Last, more.Rules
		}
		for name, n := range more.Endpoints {
			if n > 0 {
				g.countAt(name, n)
			}
		}
		for _, sample := range more.Samples {
			if more.Redaction == m.groups.redaction {
				m.groups.receive(g, sample)
			}
		}
		m.mu.Unlock()
	}

	p, e := m.Period(), &l.Evidence
	if !e.isOf(p) {
		return
	}
	p.booking.Lock()
	p.book.add(e.Book, 1)
	p.booking.Unlock()
	p.lock()
	defer p.mu.Unlock()
	p.add(e)
}

// receive keeps a sample if its group needs it. Past the budget it cannot be made brief, so only a first one is kept.
func (gs *groups) receive(g *Group, sample letterSample) {
	slot := sample.Slot
	slot.call, slot.unstored = sample.Call, sample.JSON
	i := g.place(slot)
	if i < 0 || len(g.Slots) > 0 && gs.size+slot.Size > SampleBudget {
		return
	}
	if i == len(g.Slots) {
		g.Slots = append(g.Slots, Slot{})
	}
	gs.size += slot.Size - g.Slots[i].Size
	g.Slots[i], g.Redaction = slot, gs.redaction
}
