// Package auth says who is calling, from a JSON Web Token or by asking the legacy service about a session. It also reads
// login requests and their replies, signs tokens, and revokes them.
//
// A credential that was seen before costs a look-up, and no allocation. Its expiry, its key and the revocations are checked
// every time.
package auth

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"graft/internal/store"
)

// Times are Unix milliseconds.
const format = `
CREATE TABLE revoked (place INTEGER PRIMARY KEY AUTOINCREMENT, id BLOB NOT NULL, expires INTEGER NOT NULL) STRICT;
CREATE INDEX revoked_by_age ON revoked (expires);
CREATE TABLE keys (
	id       TEXT PRIMARY KEY,
	provider TEXT NOT NULL,
	public   TEXT NOT NULL,    -- a JWK
	private  BLOB,             -- PKCS #8; null in a key of another replica
	starts   INTEGER NOT NULL, -- when it begins to sign
	expires  INTEGER NOT NULL  -- when its last token does
) STRICT;
CREATE TABLE fetched (source TEXT PRIMARY KEY, jwks BLOB NOT NULL) STRICT`

// Service is what all providers share: the file in the data folder, the revocations, and the other replicas.
type Service struct {
	ledger   *store.Ledger
	revoked  *revocations
	replicas *replicas // nil without Redis
	log      *slog.Logger
	now      func() time.Time

	mu        sync.Mutex
	providers []*Provider // in use

	ctx     context.Context // ends with Close
	cancel  context.CancelFunc
	running sync.WaitGroup
}

// Open opens the service in a data folder. client is nil without Redis, and stays the caller's.
func Open(dir string, client *redis.Client, log *slog.Logger) (*Service, error) {
	return open(dir, client, log, time.Now)
}

func open(dir string, client *redis.Client, log *slog.Logger, now func() time.Time) (*Service, error) {
	ledger, err := store.OpenLedger(dir, "auth.db", format)
	if err != nil {
		return nil, err
	}
	s := &Service{ledger: ledger, log: log, now: now}
	if s.revoked, err = openRevocations(dir, ledger); err != nil {
		return nil, errors.Join(err, ledger.Close())
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	if client != nil {
		s.join(client)
	}
	s.running.Go(s.keepHouse)
	return s, nil
}

// Provider returns one for some settings. If one in use has the same, it is that, with all that it remembers.
func (s *Service) Provider(settings *Settings) (*Provider, error) {
	for _, p := range s.inUse() {
		if p.Name == settings.Name && p.Fingerprint == settings.Fingerprint {
			return p, nil
		}
	}
	return s.newProvider(settings)
}

// Use names the providers whose keys are kept up to date from now on. Others still answer the requests that hold them.
func (s *Service) Use(providers []*Provider) {
	s.mu.Lock()
	s.providers = slices.Clone(providers)
	s.mu.Unlock()
	s.refresh()
}

func (s *Service) inUse() []*Provider {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.providers
}

// Close ends all fetching and sharing.
func (s *Service) Close() error {
	s.mu.Lock()
	s.cancel()
	s.mu.Unlock()
	s.running.Wait()
	return s.ledger.Close()
}

// spawn runs a task that Close waits for, unless Close has been called.
func (s *Service) spawn(task func()) (started bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if started = s.ctx.Err() == nil; started {
		s.running.Go(task)
	}
	return started
}

func (s *Service) refresh() {
	for _, p := range s.inUse() {
		p.refresh()
	}
}

func (s *Service) keepHouse() {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for tick := 1; ; tick++ {
		select {
		case <-s.ctx.Done():
			return
		case <-ticker.C:
		}
		s.refresh()
		err := s.revoked.sync()
		if tick%60 == 0 {
			for _, p := range s.inUse() {
				p.cache.sweep(s.now().UnixMilli())
			}
			if err = errors.Join(err, s.revoked.sweep(s.now().UnixMilli())); err != nil {
				s.log.Error("revocations could not be saved", "error", err)
			}
		}
	}
}
