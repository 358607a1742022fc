package migration

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	"graft/internal/store"
)

// Each replica's own store is whole, and Redis is only where they meet. Any two states have one that wins, so replicas
// come to agree in whatever order they return, and whatever Redis has lost.

// reconciled returns what the replicas' state becomes, given one replica's own. theirs is nil if Redis has none.
func reconciled(own store.State, theirs *store.State) store.State {
	if theirs == nil {
		return own
	}
	if own.Unshared && own.Held { // a rollback beats whatever was done without knowing of it
		if theirs.Held && theirs.Epoch >= own.Epoch && theirs.Stage <= own.Stage && (own.By == store.ByGuard || theirs.Reason == own.Reason) {
			return *theirs
		}
		if own.Epoch = max(own.Epoch, theirs.Epoch); theirs.Stage <= own.Stage && theirs.Epoch == own.Epoch {
			own.Stage, own.Since = theirs.Stage, theirs.Since
		}
		return own
	}
	// A person's move beats all before it. After that, a hold beats any promotion.
	if cmp.Or(cmp.Compare(own.Epoch, theirs.Epoch), cmp.Compare(oneIf(own.Held), oneIf(theirs.Held)), cmp.Compare(own.Steps, theirs.Steps)) > 0 {
		return own
	}
	return *theirs
}

// Share brings a stored state and that of the replicas to agree, and returns what is then stored.
func Share(local *store.Store, shared *store.Shared, name string, own store.State) (store.State, error) {
	agreed, err := shared.Change(name, func(theirs *store.State) store.State { return reconciled(own, theirs) })
	if err != nil {
		return own, err
	}
	return adopt(local, name, own, agreed)
}

func adopt(local *store.Store, name string, own, agreed store.State) (store.State, error) {
	return local.ChangeNoting(name, store.Note{Elsewhere: true}, func(st store.State) store.State {
		if st.Revision != own.Revision { // another process has rolled back meanwhile
			return st
		}
		return agreed
	})
}

func (s *Set) share(migrations []*Migration, evidence bool) error {
	if s.shared == nil {
		return nil
	}
	states, err := s.shared.States()
	for _, m := range migrations {
		theirs, known := states[m.name]
		if p := m.Period(); err == nil && (!known || p.Unshared || p.Revision == 0 || !p.Same(theirs)) {
			err = m.share()
		}
	}
	for _, m := range migrations {
		if err == nil && evidence {
			err = m.exchange(s.replica)
		}
	}
	return err
}

// share brings m and its replicas to one state, and fails only if Redis does. What a failing store lacks is in force all
// the same, and sync goes on trying.
func (m *Migration) share() error {
	m.saving.Lock()
	defer m.saving.Unlock()
	unstored := m.storeState()
	p := m.Period()
	own := p.State
	own.Revision = m.revision
	agreed, err := m.shared.Change(m.name, func(theirs *store.State) store.State { return reconciled(own, theirs) })
	if err != nil {
		return err
	}
	if unstored != nil || agreed.Held && !p.Held { // a hold does not wait for the disk
		m.takeUnstored(p, agreed, true)
		_ = m.storeState()
	} else if state, err := adopt(m.store, m.name, own, agreed); err != nil {
		m.takeUnstored(p, agreed, true)
	} else {
		m.follow(state, p.rules)
	}
	return nil
}

// maxPeers bounds the other replicas whose evidence is kept. Each data folder is a replica, so containers that come and
// go would pile up until an exchange took longer than Redis is given. Those that have been silent the longest go.
const maxPeers = 100

// exchange leaves m's evidence for the replicas, and takes theirs. Each leaves its totals, so nothing counts twice.
func (m *Migration) exchange(replica string) error {
	p := m.Period()
	own := p.stored()
	own.Exchanged = now()
	own.Eligible -= own.Pending()
	texts, err := m.shared.Exchange(m.name, replica, marshal(own))
	if err != nil {
		return err
	}
	var peers []*storedEvidence
	var stale []string
	ids := map[*storedEvidence]string{}
	for _, id := range slices.Sorted(maps.Keys(texts)) {
		peer := new(storedEvidence)
		if json.Unmarshal([]byte(texts[id]), peer) != nil || !peer.sound() || peer.Since.Before(p.Since) {
			stale = append(stale, id)
		} else {
			peers, ids[peer] = append(peers, peer), id
		}
	}
	if len(peers) > maxPeers {
		slices.SortStableFunc(peers, func(a, b *storedEvidence) int { return b.Exchanged.Compare(a.Exchanged) })
		for _, peer := range peers[maxPeers:] {
			stale = append(stale, ids[peer])
		}
		peers = peers[:maxPeers]
	}
	if m.peers.Store(&peers); stale != nil {
		return m.shared.Forget(m.name, stale)
	}
	return nil
}

func (m *Migration) peersIn(p *Period) (peers []*storedEvidence) {
	if all := m.peers.Load(); all != nil {
		peers = slices.DeleteFunc(slices.Clone(*all), func(e *storedEvidence) bool { return !e.isOf(p) })
	}
	return peers
}

// Totals is Period.Evidence with that of the replicas added, as they last gave it.
func (m *Migration) Totals(p *Period) (Evidence, map[string]*Endpoint) {
	sum := new(tally)
	sum.evidence, sum.endpoints = p.Evidence()
	for _, peer := range m.peersIn(p) {
		sum.add(peer)
	}
	return sum.evidence, sum.endpoints
}

// CutOff returns why the replicas cannot be reached, or nil.
func (s *Set) CutOff() error {
	if err := s.cutOff.Load(); err != nil {
		return *err
	}
	return nil
}
