// Package migration holds each migration's stage and the evidence for moving it. It knows nothing of HTTP: a call
// has an endpoint's name, and a mismatch is a list of differences with an opaque sample.
//
// Everything that a request needs is in memory. The store is written behind it, and a failing store fails no request.
package migration

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"graft/internal/stage"
	"graft/internal/store"
)

// Settings are what this package needs of a migration's configuration.
type Settings struct {
	Name  string
	Start stage.Stage
	// Rules is a fingerprint of the compare rules. Evidence gathered under other rules does not count.
	Rules string
	// Redaction is a fingerprint of what is removed from samples. Those made under another are dropped.
	Redaction string
	// Guard, if zero, is DefaultGuard.
	Guard Guard
	Parts []Part
	// NoiseCalls is how often in a second legacy may be asked again. At 0 nothing is noise.
	NoiseCalls int
}

// Migration is one named thing moving from legacy to Go. It is safe for concurrent use.
type Migration struct {
	name   string
	store  *store.Store
	shared *store.Shared // nil without replicas
	period current
	peers  atomic.Pointer[[]*storedEvidence]
	guard  guard

	stalls  stalls
	budgets [budgets]budget

	// saving is held while the store is written, and never by a request. It is taken before mu.
	saving   sync.Mutex
	revision int64 // of the stored state that period follows

	mu        sync.Mutex
	unstored  bool     // the store lacks period, which is a rollback or what the replicas have agreed on
	causes    []string // of that rollback
	elsewhere bool     // another replica made that change
	groups    groups
}

// Name returns the migration's name.
func (m *Migration) Name() string { return m.name }

// Known returns the names of all migrations that the store has held. A new one by such a name inherits its stage.
func (m *Migration) Known() ([]string, error) {
	states, err := m.store.States()
	return slices.Collect(maps.Keys(states)), err
}

// Period returns the current stage and its evidence. A call keeps the one that it began in, so that it is never counted
// toward a later stage.
func (m *Migration) Period() *Period { return m.period.Load() }

// Move is a person's: it sets the stage, clears a hold, and starts the evidence and the rollback detector afresh. It
// takes effect once the replicas have it, or with none, once it is stored.
func (m *Migration) Move(to stage.Stage) error {
	m.saving.Lock()
	defer m.saving.Unlock()
	before, at := m.Period(), now()
	// An epoch is a time where clocks allow, so that it beats the moves of a replica that has long been away.
	next := store.State{
		Stage: to, Reason: "moved from " + before.Stage.String(), Since: at, By: store.ByPerson, Epoch: max(before.Epoch+1, at.UnixMilli()),
	}
	err := m.storeState() // for the audit trail
	if err == nil && m.shared != nil {
		next, err = m.shared.Change(m.name, func(theirs *store.State) store.State {
			if theirs != nil {
				next.Epoch = max(next.Epoch, theirs.Epoch+1)
			}
			return next
		})
	}
	var state store.State
	if err == nil {
		state, err = m.store.Change(m.name, func(store.State) store.State { return next })
		if err != nil && m.shared != nil && m.takeUnstored(before, next, false) { // the replicas follow it in any case
			return nil
		}
	}
	if err != nil {
		return fmt.Errorf("%s stays at %s: %w", m.name, before.Stage, err)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.Period() != before {
		return fmt.Errorf("%s was rolled back meanwhile", m.name)
	}
	m.revision, m.unstored = state.Revision, false
	m.period.Store(newPeriod(state, before.rules))
	return nil
}

// ErrUnstored marks a rollback that is in force but would not yet survive a restart.
var ErrUnstored = errors.New("rolled back, but a restart would undo that until the store can be written")

// storePatience is how long a rollback waits for the store.
const storePatience = time.Second

// Rollback gives every caller legacy's answer, and holds the migrations there. It takes effect in all of them before
// the store is touched; if that fails or is slow, the error is ErrUnstored and the Set goes on trying.
func Rollback(migrations []*Migration, reason string) error {
	for _, m := range migrations {
		m.rollBack(reason)
	}
	stored := make(chan error, 1)
	go func() {
		var err error
		for i := 0; i < len(migrations) && err == nil; i++ {
			migrations[i].saving.Lock()
			err = migrations[i].storeState()
			migrations[i].saving.Unlock()
		}
		stored <- err
	}()
	select {
	case err := <-stored:
		if err != nil {
			return fmt.Errorf("%w: %w", ErrUnstored, err)
		}
		return nil
	case <-time.After(storePatience):
		return fmt.Errorf("%w: it has been locked or busy for %s", ErrUnstored, storePatience)
	}
}

func (m *Migration) rollBack(reason string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	before := m.Period()
	m.period.Store(before.changed(RolledBack(before.State, reason)))
	m.unstored, m.elsewhere = true, false
}

// takeUnstored puts a state in force that the store is yet to be given, unless there has been a rollback since p.
func (m *Migration) takeUnstored(p *Period, state store.State, elsewhere bool) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.Period() != p {
		return false
	}
	if !p.Same(state) {
		m.causes, m.elsewhere = nil, elsewhere
	}
	m.period.Store(p.changed(state))
	m.unstored = true
	return true
}

// RolledBack returns the state after a rollback. It never starts shadowing that was off.
func RolledBack(st store.State, reason string) store.State {
	if reason == "" {
		reason = "rolled back from " + st.Stage.String()
		if st.Held {
			reason = st.Reason
		}
	}
	if st.Stage > stage.Shadow {
		st.Stage, st.Since = stage.Shadow, now()
	}
	st.Held, st.Reason, st.By, st.Unshared = true, reason, store.ByPerson, true
	return st
}

// storeState writes a state that the store lacks. m.saving is held.
func (m *Migration) storeState() error {
	m.mu.Lock()
	period, unstored, causes, elsewhere := m.Period(), m.unstored, m.causes, m.elsewhere
	m.mu.Unlock()
	if !unstored {
		return nil
	}
	note := m.note(causes)
	note.Elsewhere = elsewhere
	state, err := m.store.ChangeNoting(m.name, note, func(st store.State) store.State {
		if !period.Held && st.Held && st.Revision != m.revision { // another process has rolled back meanwhile
			return st
		}
		return period.State
	})
	if err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.revision, m.unstored, m.causes = state.Revision, m.Period() != period, nil
	if !m.unstored && state.Held && !period.Held {
		m.period.Store(period.changed(state))
	}
	return nil
}

// follow adopts a state that another process has stored, or that a new configuration has brought. m.saving is held.
func (m *Migration) follow(state store.State, rules string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	period := m.Period()
	if !m.unstored && (state.Revision > m.revision || state.Revision == m.revision && state.Stage != period.Stage) {
		m.revision, period = state.Revision, period.changed(state)
	}
	if rules != period.rules {
		period = newPeriod(period.State, rules)
	}
	m.period.Store(period)
}

// now returns the time as precisely as the store keeps it.
func now() time.Time { return time.Now().UTC().Truncate(time.Millisecond) }
