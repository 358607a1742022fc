package auth

import (
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"graft/internal/store"
)

// maxRevoked bounds the revocations of tokens that have not expired. Past it a logout is refused.
const maxRevoked = 1_000_000

// keptExpired is how long a revocation outlasts its token, in case a clock is put back.
const keptExpired = time.Minute

var errManyRevoked = fmt.Errorf("%d tokens are revoked and have yet to expire", maxRevoked)

type revocation struct {
	digest  digest
	expires int64
}

// revocations are in memory, and in the data folder for a restart and for the other process of an upgrade.
type revocations struct {
	ledger *store.Ledger
	// bell counts the writes to the ledger, in memory that the processes of a folder share. So a request learns that there
	// is something to read without a system call.
	bell  *atomic.Uint32
	heard atomic.Uint32
	// count goes up with each change to expiries, and is never 0.
	count    atomic.Uint64
	unsynced atomic.Bool

	mu       sync.RWMutex
	expiries map[digest]int64
	unstored map[digest]int64 // those that the ledger could not take

	reading sync.Mutex
	place   int64 // of the last row that was read
}

func openRevocations(dir string, ledger *store.Ledger) (*revocations, error) {
	f, err := os.OpenFile(filepath.Join(dir, "auth.bell"), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	// A write past the counter gives the file its block now, where a full disk is an error and not a signal.
	if _, err := f.WriteAt([]byte{1}, 4); err != nil {
		return nil, err
	}
	// The page is never unmapped: a request that was cut off may still look at it.
	page, err := unix.Mmap(int(f.Fd()), 0, 4, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.Name(), err)
	}
	r := &revocations{ledger: ledger, bell: (*atomic.Uint32)(unsafe.Pointer(&page[0])), expiries: map[digest]int64{}, unstored: map[digest]int64{}}
	r.count.Store(1)
	r.heard.Store(r.bell.Load() - 1)
	return r, r.read()
}

// check returns nil if a credential is known not to be revoked.
func (r *revocations) check(id *Identity) *Refusal {
	if r.bell.Load() != r.heard.Load() {
		if err := r.read(); err != nil {
			return unavailable(fmt.Errorf("reading the revocations: %w", err))
		}
	}
	count := r.count.Load()
	if id.clear.Load() == count {
		return nil
	}
	r.mu.RLock()
	_, revoked := r.expiries[id.digest]
	r.mu.RUnlock()
	if revoked {
		return refuseRevoked
	}
	id.clear.Store(count)
	return nil
}

// read takes in what another process has added.
func (r *revocations) read() error {
	r.reading.Lock()
	defer r.reading.Unlock()
	rung := r.bell.Load()
	if rung == r.heard.Load() {
		return nil
	}
	err := r.ledger.Each(func(rows *sql.Rows) error {
		var id []byte
		var one revocation
		err := rows.Scan(&r.place, &id, &one.expires)
		copy(one.digest[:], id)
		r.remember(one)
		return err
	}, `SELECT place, id, expires FROM revoked WHERE place > ? ORDER BY place`, r.place)
	if err == nil {
		r.heard.Store(rung)
	}
	return err
}

// remember reports whether a revocation is new, and whether there was room for it.
func (r *revocations) remember(one revocation) (fresh, room bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	expires, known := r.expiries[one.digest]
	if room = known || len(r.expiries) < maxRevoked; room && expires < one.expires {
		fresh, r.expiries[one.digest] = true, one.expires
		r.count.Add(1)
	}
	return fresh, room
}

// add puts revocations in force in this process even if they cannot be stored.
func (r *revocations) add(some ...revocation) (err error) {
	var unknown []revocation
	for _, one := range some {
		if fresh, room := r.remember(one); fresh {
			unknown = append(unknown, one)
		} else if !room {
			err = errManyRevoked
		}
	}
	return errors.Join(err, r.store(unknown))
}

// store leaves for sync what it fails to write.
func (r *revocations) store(some []revocation) error {
	if some == nil {
		return nil
	}
	err := r.ledger.Write(func(tx *sql.Tx) error {
		for _, one := range some {
			if _, err := tx.Exec(`INSERT INTO revoked (id, expires) VALUES (?, ?)`, one.digest[:], one.expires); err != nil {
				return err
			}
		}
		return nil
	})
	r.mu.Lock()
	for _, one := range some {
		if delete(r.unstored, one.digest); err != nil {
			r.unstored[one.digest] = one.expires
		}
	}
	r.mu.Unlock()
	rung := r.bell.Add(1)
	r.heard.CompareAndSwap(rung-1, rung) // its own need not be read back
	r.unsynced.Store(true)
	return err
}

func (r *revocations) all(now int64) (all []revocation) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for d, expires := range r.expiries {
		if expires > now {
			all = append(all, revocation{d, expires})
		}
	}
	return all
}

func (r *revocations) sync() error {
	var unstored []revocation
	r.mu.RLock()
	for d, expires := range r.unstored {
		unstored = append(unstored, revocation{d, expires})
	}
	r.mu.RUnlock()
	if err := r.store(unstored); err != nil {
		return err
	}
	if !r.unsynced.Swap(false) {
		return nil
	}
	err := r.ledger.Sync()
	if err != nil {
		r.unsynced.Store(true)
	}
	return err
}

// sweep forgets those that have been kept for long enough.
func (r *revocations) sweep(now int64) error {
	now -= keptExpired.Milliseconds()
	r.mu.Lock()
	for _, table := range []map[digest]int64{r.expiries, r.unstored} {
		maps.DeleteFunc(table, func(_ digest, expires int64) bool { return expires <= now })
	}
	r.mu.Unlock()
	_, err := r.ledger.Exec(`DELETE FROM revoked WHERE expires <= ?`, now)
	return err
}
