package store

import (
	"database/sql"
	"time"

	"graft/internal/stage"
)

// Who changes a state.
const (
	ByPerson = "person"
	ByGuard  = "guard"
)

// State is where a migration stands. Its JSON form is stored in Redis.
type State struct {
	Stage  stage.Stage `json:"stage"`
	Held   bool        `json:"held"`
	Reason string      `json:"reason"`
	Since  time.Time   `json:"since"`
	By     string      `json:"by"`
	// Epoch rises with each move by a person, and Steps counts the promotions since.
	Epoch int64 `json:"epoch"`
	Steps int64 `json:"steps"`
	// Unshared marks a rollback that the replicas, if there are any, have not been told of.
	Unshared bool `json:"-"`
	// Revision counts the changes in this store. At 0 there has been none, and Stage is the configured start.
	Revision int64 `json:"-"`
}

// Same reports whether two states differ only in what is a store's own.
func (st State) Same(other State) bool {
	same := st.Since.Equal(other.Since)
	st.Since, st.Unshared, st.Revision = other.Since, other.Unshared, other.Revision
	return same && st == other
}

const stateColumns = "stage, held, reason, since, author, epoch, steps, unshared, revision"

func (st *State) scan(scan func(...any) error, first ...any) error {
	var text string
	var since int64
	if err := scan(append(first, &text, &st.Held, &st.Reason, &since, &st.By, &st.Epoch, &st.Steps, &st.Unshared, &st.Revision)...); err != nil {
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
	err = s.insist(func(tx *sql.Tx) error {
		if _, err := tx.Exec(`INSERT INTO migrations (name, stage, held, reason, since, revision) VALUES (?, ?, 0, '', ?, 0)
			ON CONFLICT DO UPDATE SET stage = excluded.stage, since = excluded.since WHERE revision = 0 AND stage != excluded.stage`,
			name, start.String(), time.Now().UnixMilli()); err != nil {
			return err
		}
		return st.read(tx, name)
	})
	return st, err
}

// Change replaces the state of a known migration by what change makes of it, and returns it with its new revision. The
// audit trail gets its entry in the same transaction. change may be called more than once.
func (s *Store) Change(name string, change func(State) State) (State, error) {
	return s.ChangeNoting(name, Note{}, change)
}

// ChangeNoting is Change with more for the audit trail. On a full disk it draws on the reserve, and leaves out the samples.
func (s *Store) ChangeNoting(name string, note Note, change func(State) State) (st State, err error) {
	write := func(tx *sql.Tx) error {
		var before State
		if err := before.read(tx, name); err != nil {
			return err
		}
		st = change(before)
		st.Revision = before.Revision + 1
		if _, err := tx.Exec("UPDATE migrations SET ("+stateColumns+") = (?, ?, ?, ?, ?, ?, ?, ?, ?) WHERE name = ?",
			st.Stage.String(), st.Held, st.Reason, st.Since.UnixMilli(), st.By, st.Epoch, st.Steps, st.Unshared, st.Revision, name); err != nil {
			return err
		}
		if st.Stage == before.Stage && st.Held == before.Held && st.Reason == before.Reason && st.Epoch == before.Epoch {
			return nil
		}
		return record(tx, name, before, st, note)
	}
	if err = s.write(write); noRoom(err) {
		note.Samples = nil
		err = s.insist(write)
	}
	return st, err
}

func (st *State) read(tx *sql.Tx, name string) error {
	return st.scan(tx.QueryRow("SELECT "+stateColumns+" FROM migrations WHERE name = ?", name).Scan)
}

// Replica returns the random name by which this store's gateway is known to its replicas.
func (s *Store) Replica() (id string, err error) {
	err = s.db.QueryRow("SELECT id FROM replica").Scan(&id)
	return id, s.wrap(err)
}
