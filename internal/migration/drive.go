package migration

import (
	"errors"
	"time"

	"graft/internal/store"
)

const (
	// watchInterval is how often outcomes are judged.
	watchInterval = 50 * time.Millisecond
	// shareInterval is how often the replicas' stages are read. Each second time, evidence is exchanged and steps are taken.
	shareInterval = 200 * time.Millisecond
	// reunion is how long nothing is promoted after Redis is back, since another replica may yet bring a rollback.
	reunion = 3 * time.Second
)

// every calls do at an interval, and when woken, until the set is closed.
func (s *Set) every(interval time.Duration, wake <-chan struct{}, do func()) {
	s.running.Go(func() {
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for {
			select {
			case <-s.stop:
				return
			case <-ticker.C:
			case <-wake:
			}
			do()
		}
	})
}

// watch waits for no store and writes no log, so that nothing can hold up a rollback.
func (s *Set) watch() {
	for _, m := range s.all() {
		if m.watch(now()) {
			select {
			case s.wake <- struct{}{}:
			default:
			}
		}
	}
}

// drive keeps in step with the replicas, and if thorough takes the steps that the evidence allows.
func (s *Set) drive(thorough bool) error {
	if s.handing.Load() {
		return nil
	}
	migrations := s.all()
	unshared := s.share(migrations, thorough)
	if s.cutOff.Store(&unshared); unshared != nil {
		s.failed = time.Now()
	}
	if !thorough || time.Since(s.failed) < reunion {
		return unshared
	}
	var err error
	for _, m := range migrations {
		err = errors.Join(err, m.promote(now()))
	}
	return err
}

// promote takes the next step if the migration drives itself and the verdict is for it.
func (m *Migration) promote(at time.Time) error {
	m.guard.mu.Lock()
	auto := m.guard.Auto
	m.guard.mu.Unlock()
	if p := m.Period(); !auto || p.Held || !p.Stage.Compares() {
		return nil
	}
	j, judged := m.judge(at)
	if j.Verdict != Promote || j.Next == nil {
		return nil
	}
	m.saving.Lock()
	defer m.saving.Unlock()
	if m.Period() != judged {
		return nil
	}
	next := store.State{Stage: *j.Next, Reason: j.Reason, Since: at, By: store.ByGuard, Epoch: judged.Epoch, Steps: judged.Steps + 1}
	// The step is taken only from the state that was judged, so it is taken once, and never over a hold.
	if m.shared != nil {
		agreed, err := m.shared.Change(m.name, func(st *store.State) store.State {
			if st != nil && st.Same(judged.State) {
				return next
			}
			return reconciled(judged.State, st)
		})
		if err != nil || !agreed.Same(next) {
			return err
		}
	}
	state, err := m.store.Change(m.name, func(st store.State) store.State {
		if st.Same(judged.State) {
			return next
		}
		return st
	})
	if err == nil {
		m.follow(state, judged.rules)
	}
	return err
}

// Subscribe has tell called with each change of stage or hold that is made in this data folder, once it is stored. So
// among replicas and across upgrades, one process tells of each. Calls come in order, from one goroutine, and must not
// block. Subscribe before the first Configure to be told of a rollback that was made while no gateway ran.
func (s *Set) Subscribe(tell func(store.Change)) {
	s.syncing.Lock()
	defer s.syncing.Unlock()
	s.subscribers = append(s.subscribers, tell)
}

// announce tells of the changes that no process has told of. s.syncing is held.
func (s *Set) announce() error {
	changes, err := s.store.Unannounced()
	for _, c := range changes {
		switch {
		case c.By != store.ByGuard:
		case c.Held:
			s.log.Warn("the guard rolled back", "migration", c.Migration, "from", c.From, "to", c.Stage, "reason", c.Reason)
		default:
			s.log.Info("the guard promoted", "migration", c.Migration, "from", c.From, "to", c.Stage, "reason", c.Reason)
		}
		for _, tell := range s.subscribers {
			tell(c)
		}
	}
	return err
}

// Trail returns the changes of stage and hold, the oldest first.
func (m *Migration) Trail() ([]store.Change, error) { return m.store.Trail(m.name) }

// Attached returns the samples that caused a change.
func (m *Migration) Attached(c *store.Change) ([]store.Sample, error) { return m.store.Attached(c) }

// note returns the audit trail's note of causes, with the newest sample of each.
func (m *Migration) note(causes []string) store.Note {
	note := store.Note{Groups: causes}
	for _, id := range causes {
		g, _ := m.Group(id)
		samples, _ := m.Samples(&g) // a rollback is stored even if its samples cannot be read
		newest := -1
		for i, sample := range samples {
			if sample != nil && (newest < 0 || g.Slots[i].At.After(g.Slots[newest].At)) {
				newest = i
			}
		}
		if newest >= 0 {
			note.Samples = append(note.Samples, samples[newest])
		}
	}
	return note
}
