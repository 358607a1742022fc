package limit

import (
	"database/sql"
	"errors"

	"graft/internal/store"
)

// maxFailures bounds the failures in the data folder. Past it, those that would expire first are forgotten.
const maxFailures = 1_000_000

// local is the login counters in the data folder. It has every failure that this replica saw, Redis or no Redis.
type local struct{ *store.Ledger }

// lockedUntil returns when a counter will be below its limit, or 0 if it is.
func lockedUntil(tx *sql.Tx, c counter, now int64) (until int64, err error) {
	err = tx.QueryRow(`SELECT expires FROM attempts WHERE counter = ? AND +state > 0 AND expires > ? ORDER BY expires DESC LIMIT 1 OFFSET ?`,
		c.name, now, c.limit-1).Scan(&until)
	if errors.Is(err, sql.ErrNoRows) {
		err = nil
	}
	return until, err
}

func (l local) begin(a *Attempt, now int64) (answer int64, err error) {
	err = l.Write(func(tx *sql.Tx) error {
		for _, c := range a.counters {
			var held int
			if err := tx.QueryRow(`SELECT count(*) FROM attempts WHERE counter = ? AND expires > ?`, c.name, now).Scan(&held); err != nil {
				return err
			}
			if held < c.limit {
				continue
			}
			until, err := lockedUntil(tx, c, now)
			if err != nil {
				return err
			}
			if answer = max(answer, until); answer == 0 {
				answer = busy
			}
		}
		if answer != 0 {
			return nil
		}
		for _, c := range a.counters {
			if _, err := tx.Exec(`REPLACE INTO attempts VALUES (?, ?, 0, ?)`, c.name, a.id, now+a.rule.Lease.Milliseconds()); err != nil {
				return err
			}
		}
		return nil
	})
	return answer, err
}

// end returns, for each counter, the end of the lockout that a failure has begun, or 0.
func (l local) end(a *Attempt, outcome Outcome, now int64, shared bool) (until []int64, err error) {
	until = make([]int64, len(a.counters))
	err = l.Write(func(tx *sql.Tx) (err error) {
		for i := 0; i < len(a.counters) && err == nil; i++ {
			switch c := a.counters[i]; {
			case outcome == Failed:
				until[i], err = fail(tx, a, c, now, shared)
			case outcome == Succeeded && i > 0:
				_, err = tx.Exec(`DELETE FROM attempts WHERE counter = ? AND (id = ? OR +state > 0 AND id GLOB ?)`, c.name, a.id, a.spelling+"*")
			default:
				_, err = tx.Exec(`DELETE FROM attempts WHERE counter = ? AND id = ?`, c.name, a.id)
			}
		}
		return err
	})
	return until, err
}

func fail(tx *sql.Tx, a *Attempt, c counter, now int64, shared bool) (until int64, err error) {
	state := 1
	if shared {
		state = 2
	}
	if _, err = tx.Exec(`REPLACE INTO attempts VALUES (?, ?, ?, ?)`, c.name, a.id, state, now+a.rule.Window.Milliseconds()); err != nil {
		return 0, err
	}
	if until, err = lockedUntil(tx, c, now); until > 0 {
		_, err = tx.Exec(`REPLACE INTO lockouts VALUES (?, ?)`, c.name, until)
	}
	return until, err
}

func (l local) lockouts(now int64) (all []Lockout, err error) {
	err = l.Each(func(rows *sql.Rows) error {
		var counter string
		var until int64
		err := rows.Scan(&counter, &until)
		all = append(all, lockoutOf(counter, until))
		return err
	}, `SELECT counter, expires FROM lockouts WHERE expires > ? ORDER BY expires DESC LIMIT ?`, now, maxListed)
	return all, err
}

func (l local) lift(counter string) (had bool, err error) {
	failures, err := l.Exec(`DELETE FROM attempts WHERE counter = ?`, counter)
	if err == nil {
		_, err = l.Exec(`DELETE FROM lockouts WHERE counter = ?`, counter)
	}
	return failures > 0, err
}

// failure is one that Redis is to be told of, with the end of its counter's lockout or 0.
type failure struct {
	counter, id     string
	expires, locked int64
}

// unshared returns some of the failures that Redis does not know.
func (l local) unshared(now int64) (some []failure, err error) {
	err = l.Each(func(rows *sql.Rows) error {
		var f failure
		err := rows.Scan(&f.counter, &f.id, &f.expires, &f.locked)
		some = append(some, f)
		return err
	}, `SELECT counter, id, a.expires, coalesce(l.expires, 0) FROM attempts a LEFT JOIN lockouts l USING (counter)
		WHERE state = 1 AND a.expires > ? LIMIT 500`, now)
	return some, err
}

func (l local) markShared(failures []failure) error {
	return l.Write(func(tx *sql.Tx) error {
		for _, f := range failures {
			if _, err := tx.Exec(`UPDATE attempts SET state = 2 WHERE counter = ? AND id = ?`, f.counter, f.id); err != nil {
				return err
			}
		}
		return nil
	})
}

// unshare notes that Redis has a new epoch, and so knows no failure. That is stored, since both may restart at once.
func (l local) unshare(epoch string) error {
	return l.Write(func(tx *sql.Tx) error {
		_, err := tx.Exec(`UPDATE attempts SET state = 1 WHERE state = 2`)
		if err == nil {
			_, err = tx.Exec(`REPLACE INTO redis VALUES (1, ?)`, epoch)
		}
		return err
	})
}

// sweep removes what has expired, and keeps at most so many failures. It goes in small steps, between which logins are served.
func (l local) sweep(now int64, most int) error {
	const step = 2000
	for removed := int64(step); removed == step; {
		var err error
		if removed, err = l.Exec(`DELETE FROM attempts WHERE (counter, id) IN
			(SELECT counter, id FROM attempts WHERE state IN (0, 1, 2) AND expires <= ? LIMIT ?)`, now, step); err != nil {
			return err
		}
	}
	var count int
	if err := l.Value(&count, `SELECT count(*) FROM attempts`); err != nil {
		return err
	}
	for ; count > most; count -= step {
		if _, err := l.Exec(`DELETE FROM attempts WHERE (counter, id) IN
			(SELECT counter, id FROM attempts WHERE state > 0 ORDER BY state, expires LIMIT ?)`, min(count-most, step)); err != nil {
			return err
		}
	}
	_, err := l.Exec(`DELETE FROM lockouts WHERE expires <= ? OR NOT EXISTS (SELECT 1 FROM attempts WHERE counter = lockouts.counter)`, now)
	return err
}
