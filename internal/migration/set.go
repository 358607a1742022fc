package migration

import (
	"cmp"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"graft/internal/store"
)

// syncInterval is how often findings are stored, and how soon a rollback that went straight to the store is noticed.
const syncInterval = 500 * time.Millisecond

// Set is the migrations of a running gateway, kept in step with the store.
type Set struct {
	store *store.Store
	log   *slog.Logger
	stop  chan struct{}
	done  chan struct{}

	syncing   sync.Mutex               // taken before mu
	told      map[*Migration]*snapshot // what the store has been given, from HandOver on
	succeeded bool                     // another process has taken over

	mu         sync.Mutex
	migrations map[string]*Migration // those that a reload removed stay, for the calls still under way
}

// NewSet returns an empty set, which needs Close. The store stays the caller's.
func NewSet(s *store.Store, log *slog.Logger) *Set {
	set := &Set{store: s, log: log, stop: make(chan struct{}), done: make(chan struct{}), migrations: map[string]*Migration{}}
	go set.run()
	return set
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
		return m, nil
	}
	if m, err = load(s.store, settings, state); err == nil {
		s.migrations[settings.Name] = m
	}
	return m, err
}

// Close stores what is left.
func (s *Set) Close() error {
	close(s.stop)
	<-s.done
	return s.sync()
}

func (s *Set) run() {
	defer close(s.done)
	ticker := time.NewTicker(syncInterval)
	defer ticker.Stop()
	failing := false
	for {
		select {
		case <-s.stop:
			return
		case <-ticker.C:
		}
		err := s.sync()
		if err != nil && !failing {
			s.log.Error("the store is failing; traffic is not affected, and findings wait in memory", "error", err)
		} else if err == nil && failing {
			s.log.Info("the store works again")
		}
		failing = err != nil
	}
}

func (s *Set) all() []*Migration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.migrations))
}

func (s *Set) sync() (err error) {
	s.syncing.Lock()
	defer s.syncing.Unlock()
	migrations := s.all()
	if len(migrations) == 0 {
		return nil
	}
	// Letters are read before states, so that none is from a period that has not yet begun here.
	var letters []*letter
	var unread error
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
		m.saving.Unlock()
	}
	for _, m := range migrations {
		switch {
		case err != nil:
		case s.told == nil:
			err = m.Save()
		case s.told[m] != nil:
			err = s.post(m)
		}
	}
	return cmp.Or(err, unread)
}
