package migration

import (
	"cmp"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"graft/internal/store"
)

// syncInterval is how often findings are stored, and how soon a rollback that went straight to the store is noticed.
const syncInterval = 500 * time.Millisecond

// Set is the migrations of a running gateway, kept in step with the store.
type Set struct {
	store   *store.Store
	shared  *store.Shared // nil without replicas
	replica string
	log     *slog.Logger
	stop    chan struct{}
	wake    chan struct{} // has a rollback stored at once
	running sync.WaitGroup
	cutOff  atomic.Pointer[error]
	failed  time.Time   // when drive was last cut off
	handing atomic.Bool // told is set

	syncing     sync.Mutex               // taken before mu
	told        map[*Migration]*snapshot // what the store has been given, from HandOver on
	succeeded   bool                     // another process has taken over
	subscribers []func(store.Change)

	mu         sync.Mutex
	migrations map[string]*Migration        // those that a reload removed stay, for the calls still under way
	listed     atomic.Pointer[[]*Migration] // the same, to be read while mu waits for the store
}

// NewSet returns an empty set, which needs Close. shared is nil without replicas. Both stores stay the caller's.
func NewSet(local *store.Store, shared *store.Shared, log *slog.Logger) (*Set, error) {
	replica, err := local.Replica()
	if err != nil {
		return nil, err
	}
	s := &Set{
		store: local, shared: shared, replica: replica, log: log,
		stop: make(chan struct{}), wake: make(chan struct{}, 1), migrations: map[string]*Migration{},
	}
	s.listed.Store(new([]*Migration))
	s.every(watchInterval, nil, s.watch)
	s.every(syncInterval, s.wake, s.logged(s.sync,
		"the store is failing; traffic is not affected, and findings wait in memory", "the store works again"))
	thorough := false
	s.every(shareInterval, nil, s.logged(func() error {
		thorough = !thorough || s.CutOff() != nil
		return s.drive(thorough)
	}, "stages cannot be shared or stored; traffic and rollbacks are not affected, and nothing is promoted", "stages are shared and stored again"))
	return s, nil
}

// logged returns a function that calls do, and logs when that begins and ends failing.
func (s *Set) logged(do func() error, fails, works string) func() {
	failing := false
	return func() {
		err := do()
		if err != nil && !failing {
			s.log.Error(fails, "error", err)
		} else if err == nil && failing {
			s.log.Info(works)
		}
		failing = err != nil
	}
}

// Configured says which migrations the configuration has now. The others take no more steps. It returns once all have
// the replicas' stages, if those can be had.
func (s *Set) Configured(current []*Migration) {
	for _, m := range s.all() {
		if !slices.Contains(current, m) {
			m.guard.mu.Lock()
			m.guard.Auto = false
			m.guard.mu.Unlock()
		}
	}
	if err := s.share(current, false); err != nil {
		s.cutOff.Store(&err)
	}
}

// Configure returns the migration with the given settings, which goes on from the one of that name in the set or the store.
func (s *Set) Configure(settings Settings) (*Migration, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	m := s.migrations[settings.Name]
	if m != nil {
		m.saving.Lock()
		defer m.saving.Unlock()
	}
	state, err := s.store.Register(settings.Name, settings.Start)
	if err != nil {
		return nil, err
	}
	if m != nil {
		m.follow(state, settings.Rules)
		m.redactBy(settings.Redaction)
		m.guard.configure(&settings)
		return m, nil
	}
	if m, err = load(s.store, settings, state); err == nil {
		m.shared, s.migrations[settings.Name] = s.shared, m
		listed := slices.Collect(maps.Values(s.migrations))
		s.listed.Store(&listed)
	}
	return m, err
}

// Close stores what is left.
func (s *Set) Close() error {
	close(s.stop)
	s.running.Wait()
	s.watch()
	err := s.sync()
	if !s.handing.Load() && s.CutOff() == nil {
		_ = s.share(s.all(), true) // whatever the replicas miss, they get at the next start
	}
	return err
}

func (s *Set) all() []*Migration { return *s.listed.Load() }

func (s *Set) sync() (err error) {
	s.syncing.Lock()
	defer s.syncing.Unlock()
	migrations := s.all()
	if len(migrations) == 0 {
		return nil
	}
	// Letters are read before states, so that none is from a period that has not yet begun here.
	var letters []*letter
	var unread, unstored error
	if s.told == nil {
		letters, unread = s.takeLetters()
	}
	states, err := s.store.States()
	for _, m := range migrations {
		m.saving.Lock()
		if state := states[m.name]; err == nil && state.Revision > m.revision {
			m.follow(state, m.Period().rules)
			s.log.Info("stage changed in the store", "migration", m.name, "stage", state.Stage, "reason", state.Reason)
		}
		for _, l := range letters {
			if l.Migration == m.name {
				m.receive(l)
			}
		}
		// Stages come before any findings, for which a disk may have no room.
		unstored = cmp.Or(unstored, m.storeState())
		m.saving.Unlock()
	}
	err = cmp.Or(err, unstored)
	for _, m := range migrations {
		switch {
		case err != nil:
		case s.told == nil:
			err = m.Save()
		case s.told[m] != nil:
			err = s.post(m)
		}
	}
	return cmp.Or(err, s.announce(), unread)
}
