package store

import (
	"database/sql"
	"time"

	"graft/internal/stage"
)

// State is where a migration stands.
type State struct {
	Stage  stage.Stage
	Held   bool
	Reason string
	Since  time.Time
	// Revision counts moves and rollbacks. At 0 there has been none, and Stage is the configured start.
	Revision int64
}

const stateColumns = "stage, held, reason, since, revision"

func (st *State) scan(scan func(...any) error, first ...any) error {
	var text string
	var since int64
	if err := scan(append(first, &text, &st.Held, &st.Reason, &since, &st.Revision)...); err != nil {
		return err
	}
	st.Since = time.UnixMilli(since).UTC()
	return st.Stage.UnmarshalText([]byte(text))
}

// States returns the state of every migration that the store knows.
func (s *Store) States() (map[string]State, error) {
	states := map[string]State{}
	return states, s.each(func(rows *sql.Rows) error {
		var name string
		var st State
		err := st.scan(rows.Scan, &name)
		states[name] = st
		return err
	}, "SELECT name, "+stateColumns+" FROM migrations")
}

// Register makes a migration known and returns its state, which is start until it has been moved or rolled back.
func (s *Store) Register(name string, start stage.Stage) (st State, err error) {
	err = s.write(func(tx *sql.Tx) error {
		if _, err := tx.Exec(`INSERT INTO migrations VALUES (?, ?, 0, '', ?, 0) ON CONFLICT DO UPDATE
			SET stage = excluded.stage, since = excluded.since WHERE revision = 0 AND stage != excluded.stage`,
			name, start.String(), time.Now().UnixMilli()); err != nil {
			return err
		}
		return st.read(tx, name)
	})
	return st, err
}

// Change replaces the state of a known migration by what change makes of it, in one transaction, and returns it with
// its new revision.
func (s *Store) Change(name string, change func(State) State) (st State, err error) {
	err = s.write(func(tx *sql.Tx) error {
		if err := st.read(tx, name); err != nil {
			return err
		}
		revision := st.Revision + 1
		st = change(st)
		st.Revision = revision
		_, err := tx.Exec("UPDATE migrations SET ("+stateColumns+") = (?, ?, ?, ?, ?) WHERE name = ?",
			st.Stage.String(), st.Held, st.Reason, st.Since.UnixMilli(), st.Revision, name)
		return err
	})
	return st, err
}

func (st *State) read(tx *sql.Tx, name string) error {
	return st.scan(tx.QueryRow("SELECT "+stateColumns+" FROM migrations WHERE name = ?", name).Scan)
}
