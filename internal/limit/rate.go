package limit

import (
	"context"
	"database/sql"
	"encoding/binary"
	"errors"
	"sync"
	"time"

	"github.com/twmb/murmur3"

	"graft/internal/memory"
	"graft/internal/store"
)

const (
	shards = 256
	// keySize is the most bytes that a key takes, with the slack of its map.
	keySize = 40
	// worthSaving is the least debt that could outlast a restart.
	worthSaving = 2 * time.Second
)

// shardKeys makes room for 1.28 million keys, or for fewer under a memory cap.
var shardKeys = memory.Budget(1_280_000*keySize) / keySize / shards

// Rate is a limit on each key's requests, by the generic cell rate algorithm: a request adds an interval to its key's debt,
// time pays that off, and a request that would take it past the burst is refused.
type Rate struct {
	interval, burst time.Duration
	seed            uint64
}

// NewRate allows count requests a period, and burst of them at once. Rates with the same name and figures share their
// counts, on every replica and after a restart.
func NewRate(name string, count int, period time.Duration, burst int) *Rate {
	interval := max(period/time.Duration(count), 1)
	return &Rate{interval, interval * time.Duration(burst), murmur3.SeedStringSum64(uint64(interval), name)}
}

// Take counts a request and returns 0, or returns how long until its key may make one.
func (c *Counters) Take(r *Rate, key []byte) (wait time.Duration) {
	hash, now := murmur3.SeedSum64(r.seed, key), c.now().UnixNano()
	s := &c.rates[hash%shards]
	// This replica's count is never above that of all, so it can refuse by itself, and a flood does not reach Redis.
	if wait = s.take(r, hash, now); wait > 0 || !c.sharing.Load() {
		return wait
	}
	return c.takeShared(r, s, hash, now)
}

func (c *Counters) takeShared(r *Rate, s *shard, hash uint64, now int64) (wait time.Duration) {
	c.tryShared(func(ctx context.Context) error {
		ok, debt, err := c.shared.take(ctx, r, hash)
		if err != nil {
			return err
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		if !ok {
			wait = max(debt+r.interval-r.burst, 1)
			s.set(hash, s.paid[hash]-int64(r.interval), now)
		}
		s.set(hash, max(s.paid[hash], now+int64(debt)), now)
		return nil
	})
	return wait
}

type rates [shards]shard

type shard struct {
	mu sync.Mutex
	// paid is when each key's debt will be paid off, in Unix nanoseconds.
	paid  map[uint64]int64
	dirty bool
}

func (s *shard) take(r *Rate, hash uint64, now int64) (wait time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// No debt is above the burst, unless the clock has been put back.
	debt := time.Duration(max(s.paid[hash]-now, 0))
	if debt > r.burst+time.Second {
		debt = r.burst
		s.set(hash, now+int64(debt), now)
	}
	if debt += r.interval; debt > r.burst {
		return debt - r.burst
	}
	s.set(hash, now+int64(debt), now)
	return 0
}

func (s *shard) set(hash uint64, paid, now int64) {
	if s.paid == nil {
		s.paid = map[uint64]int64{}
	}
	s.paid[hash], s.dirty = paid, s.dirty || paid-now > int64(worthSaving)
	if len(s.paid) <= shardKeys {
		return
	}
	// Of a few keys at random, the least in debt goes. So a flood of new keys does not free one that is being held back.
	least, looked := hash, 0
	for other, at := range s.paid {
		if other != hash && (least == hash || at < paid) {
			least, paid = other, at
		}
		if looked++; looked == 8 {
			break
		}
	}
	delete(s.paid, least)
}

// merge takes in stored entries, which are a hash and a time of 8 bytes each.
func (s *shard) merge(entries []byte, now int64) {
	for ; len(entries) >= 16; entries = entries[16:] {
		hash, paid := binary.LittleEndian.Uint64(entries), int64(binary.LittleEndian.Uint64(entries[8:]))
		if paid > max(now, s.paid[hash]) {
			s.set(hash, paid, now)
		}
	}
}

func (r *rates) load(ledger *store.Ledger, now int64) error {
	return ledger.Each(func(rows *sql.Rows) error {
		var i uint8
		var entries []byte
		err := rows.Scan(&i, &entries)
		r[i].merge(entries, now)
		r[i].dirty = false
		return err
	}, `SELECT shard, entries FROM rates`)
}

// save forgets the keys that have no debt, and stores the long debts together with those that another process has stored.
func (r *rates) save(ledger *store.Ledger, now int64) error {
	var entries []byte
	for i := range r {
		s := &r[i]
		if !s.sweep(now) {
			continue
		}
		if err := ledger.Write(func(tx *sql.Tx) error {
			var stored []byte
			if err := tx.QueryRow(`SELECT entries FROM rates WHERE shard = ?`, i).Scan(&stored); err != nil && !errors.Is(err, sql.ErrNoRows) {
				return err
			}
			entries = s.exchange(stored, entries[:0], now)
			_, err := tx.Exec(`REPLACE INTO rates VALUES (?, coalesce(?, x''))`, i, entries)
			return err
		}); err != nil {
			return err
		}
	}
	return nil
}

func (s *shard) sweep(now int64) (dirty bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := len(s.paid)
	for hash, paid := range s.paid {
		if paid <= now {
			delete(s.paid, hash)
		}
	}
	if before == 0 { // a map never shrinks
		s.paid = nil
	}
	return s.dirty
}

func (s *shard) exchange(stored, entries []byte, now int64) []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.merge(stored, now)
	s.dirty = false
	for hash, paid := range s.paid {
		if paid-now > int64(worthSaving/2) {
			entries = binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(entries, hash), uint64(paid))
		}
	}
	return entries
}
