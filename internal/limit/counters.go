// Package limit counts failed logins and the rates of requests. The counts are kept in the data folder. With Redis, replicas
// share them too, and each goes on by its own for as long as Redis is away.
package limit

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"graft/internal/store"
)

// Times are Unix milliseconds.
const format = `
CREATE TABLE attempts (
	counter TEXT NOT NULL,
	id      TEXT NOT NULL,
	state   INTEGER NOT NULL, -- 0: under way; 1: failed; 2: failed, and Redis knows
	expires INTEGER NOT NULL,
	PRIMARY KEY (counter, id)
) STRICT, WITHOUT ROWID;
CREATE INDEX attempts_by_age ON attempts (state, expires);
CREATE TABLE lockouts (counter TEXT PRIMARY KEY, expires INTEGER NOT NULL) STRICT, WITHOUT ROWID;
CREATE TABLE redis (one INTEGER PRIMARY KEY, epoch TEXT NOT NULL) STRICT; -- of the Redis that knows
CREATE TABLE rates (shard INTEGER PRIMARY KEY, entries BLOB NOT NULL) STRICT`

// patience is how long Redis may take before it is held to be away.
const patience = time.Second

// Counters holds all the counts of a gateway. It is safe for concurrent use.
type Counters struct {
	local  local
	shared shared
	rates  rates
	log    *slog.Logger
	now    func() time.Time

	// sharing is set while Redis answers. Only keepHouse sets it, so no request waits for a Redis that is known to be away.
	sharing atomic.Bool
	epoch   string // of the Redis that has all this replica's failures
	waiters waiters

	closing, closed chan struct{}
}

// Open opens the counts in a data folder. client is nil without Redis, and stays the caller's.
func Open(dir string, client *redis.Client, log *slog.Logger) (*Counters, error) {
	return open(dir, client, log, time.Now)
}

func open(dir string, client *redis.Client, log *slog.Logger, now func() time.Time) (*Counters, error) {
	ledger, err := store.OpenLedger(dir, "counters.db", format)
	if err != nil {
		return nil, err
	}
	c := &Counters{local: local{ledger}, log: log, now: now, closing: make(chan struct{}), closed: make(chan struct{})}
	_, err = ledger.Exec(spillTables)
	if err := errors.Join(err, c.rates.load(ledger, now().UnixNano()), ledger.Value(&c.epoch, `SELECT epoch FROM redis`)); err != nil {
		return nil, errors.Join(err, ledger.Close())
	}
	if client != nil {
		c.shared.Client = client.WithTimeout(patience)
		if err := c.share(); err != nil {
			c.log.Warn(away, "error", err)
		}
	}
	go c.keepHouse()
	return c, nil
}

// Close saves the rates.
func (c *Counters) Close() error {
	close(c.closing)
	<-c.closed
	return errors.Join(c.local.unspill(c.now().UnixMilli()), c.rates.save(c.local.Ledger, c.now().UnixNano()), c.local.Close())
}

// Sharing reports whether the counts are those of all replicas.
func (c *Counters) Sharing() bool { return c.sharing.Load() }

const away = "Redis does not answer, so this replica counts logins and rates by itself"

// tryShared calls Redis unless it is away, and reports whether that worked.
func (c *Counters) tryShared(call func(context.Context) error) bool {
	if !c.sharing.Load() {
		return false
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return c.noted(call(ctx)) == nil
}

func (c *Counters) noted(err error) error {
	if err != nil && c.sharing.Swap(false) {
		c.log.Warn(away, "error", err)
	}
	return err
}

func (c *Counters) keepHouse() {
	defer close(c.closed)
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for tick := 1; ; tick++ {
		select {
		case <-c.closing:
			return
		case <-ticker.C:
		}
		err := c.local.unspill(c.now().UnixMilli())
		if was := c.Sharing(); c.shared.Client != nil && c.noted(c.share()) == nil && !was {
			c.log.Info("Redis answers again, and counts are shared")
		}
		if tick%2 == 0 {
			err = errors.Join(err, c.rates.save(c.local.Ledger, c.now().UnixNano()), c.local.Sync())
		}
		if tick%10 == 0 {
			err = errors.Join(err, c.local.sweep(c.now().UnixMilli(), maxFailures))
		}
		if err != nil && tick%10 == 0 {
			c.log.Error("the counts could not be saved", "error", err)
		}
	}
}

// share gives Redis the failures that it lacks: those counted while it was away, or all if it has lost its memory.
func (c *Counters) share() error {
	ctx, cancel := context.WithTimeout(context.Background(), 10*patience)
	defer cancel()
	epoch, err := c.shared.epoch(ctx, rand.Text())
	if err != nil {
		return err
	}
	if c.epoch != epoch {
		if err := c.local.unshare(epoch); err != nil {
			return err
		}
	}
	c.epoch = epoch
	for {
		failures, err := c.local.unshared(c.now().UnixMilli())
		if err == nil && len(failures) == 0 {
			c.sharing.Store(true)
			return nil
		}
		if err == nil {
			err = c.shared.restore(ctx, failures)
		}
		if err == nil {
			err = c.local.markShared(failures)
		}
		if err != nil {
			return err
		}
	}
}
