package limit

import (
	"database/sql"
	"errors"

	"graft/internal/store"
)

// maxFailures bounds the failures in the data folder. Past it, those that would expire first are forgotten.
const maxFailures = 1_000_000

// maxSpilled bounds the attempts that wait in memory while the data folder cannot be written.
var maxSpilled = 100_000

// local is the login counters in the data folder. It has every failure that this replica saw, Redis or no Redis.
//
// A full disk must neither refuse logins nor stop the counting. So a change that the file cannot take goes to the table
// spilled, in memory, whose rows stand in for the file's until unspill can store them. One that expires at 0 is a removal.
type local struct{ *store.Ledger }

const spillTables = `
CREATE TEMP TABLE spilled (counter TEXT, id TEXT, state INTEGER, expires INTEGER, PRIMARY KEY (counter, id)) WITHOUT ROWID;
CREATE TEMP VIEW counted AS SELECT * FROM spilled UNION ALL
	SELECT * FROM attempts a WHERE NOT EXISTS (SELECT 1 FROM spilled s WHERE s.counter = a.counter AND s.id = a.id)`

// change is a transaction, which writes to the file or else to memory.
type change struct {
	*sql.Tx
	spilling bool
}

// change calls do, and once more if the file fails.
func (l local) change(do func(change) error) error {
	err := l.Write(func(tx *sql.Tx) error { return do(change{tx, false}) })
	var spilled int
	if err == nil || l.Value(&spilled, `SELECT count(*) FROM spilled`) != nil || spilled >= maxSpilled {
		return err
	}
	return l.Write(func(tx *sql.Tx) error { return do(change{tx, true}) })
}

func (tx change) put(counter, id string, state int, expires int64) error {
	statements := `DELETE FROM spilled WHERE counter = ?1 AND id = ?2; REPLACE INTO attempts VALUES (?1, ?2, ?3, ?4)`
	if tx.spilling {
		statements = `REPLACE INTO spilled VALUES (?1, ?2, ?3, ?4)`
	}
	_, err := tx.Exec(statements, counter, id, state, expires)
	return err
}

func (tx change) remove(where string, args ...any) error {
	stored := `DELETE FROM attempts WHERE `
	if tx.spilling {
		stored = `INSERT OR IGNORE INTO spilled SELECT counter, id, state, 0 FROM attempts WHERE `
	}
	_, err := tx.Exec(`DELETE FROM spilled WHERE `+where+`; `+stored+where, args...)
	return err
}

// unspill stores what waits in memory, or else forgets what has expired of it.
func (l local) unspill(now int64) error {
	var spilled bool
	if err := l.Value(&spilled, `SELECT EXISTS (SELECT 1 FROM spilled)`); err != nil || !spilled {
		return err
	}
	err := l.Write(func(tx *sql.Tx) error {
		_, err := tx.Exec(`REPLACE INTO attempts SELECT * FROM spilled; DELETE FROM spilled`)
		return err
	})
	if err != nil {
		_, _ = l.Exec(`DELETE FROM spilled WHERE expires BETWEEN 1 AND ?`, now)
	}
	return err
}

// lockedUntil returns when a counter will be below its limit, or 0 if it is.
func lockedUntil(tx change, c counter, now int64) (until int64, err error) {
	err = tx.QueryRow(`SELECT expires FROM counted WHERE counter = ? AND +state > 0 AND expires > ? ORDER BY expires DESC LIMIT 1 OFFSET ?`,
		c.name, now, c.limit-1).Scan(&until)
	if errors.Is(err, sql.ErrNoRows) {
		err = nil
	}
	return until, err
}

func (l local) begin(a *Attempt, now int64) (answer int64, err error) {
	err = l.change(func(tx change) error {
		for _, c := range a.counters {
			var held int
			if err := tx.QueryRow(`SELECT count(*) FROM counted WHERE counter = ? AND expires > ?`, c.name, now).Scan(&held); err != nil {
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
			if err := tx.put(c.name, a.id, 0, now+a.rule.Lease.Milliseconds()); err != nil {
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
	err = l.change(func(tx change) (err error) {
		for i := 0; i < len(a.counters) && err == nil; i++ {
			switch c := a.counters[i]; {
			case outcome == Failed:
				until[i], err = fail(tx, a, c, now, shared)
			case outcome == Succeeded && i > 0:
				err = tx.remove(`counter = ?1 AND (id = ?2 OR +state > 0 AND id GLOB ?3)`, c.name, a.id, a.spelling+"*")
			default:
				err = tx.remove(`counter = ?1 AND id = ?2`, c.name, a.id)
			}
		}
		return err
	})
	return until, err
}

func fail(tx change, a *Attempt, c counter, now int64, shared bool) (until int64, err error) {
	state := 1
	if shared {
		state = 2
	}
	if err = tx.put(c.name, a.id, state, now+a.rule.Window.Milliseconds()); err != nil {
		return 0, err
	}
	if until, err = lockedUntil(tx, c, now); until > 0 && !tx.spilling {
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
	err = l.change(func(tx change) error {
		err := tx.QueryRow(`SELECT EXISTS (SELECT 1 FROM counted WHERE counter = ? AND expires > 0)`, counter).Scan(&had)
		if err == nil && !tx.spilling {
			_, err = tx.Exec(`DELETE FROM lockouts WHERE counter = ?`, counter)
		}
		return errors.Join(err, tx.remove(`counter = ?1`, counter))
	})
	return had, err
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
