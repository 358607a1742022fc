package store

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"time"

	"graft/internal/stage"
)

// Limits on the audit trail of one migration. Past them the oldest go.
const (
	MaxChanges = 10000
	// maxAttached is how many samples stay attached to changes.
	maxAttached = 50
)

// Change is an entry of the audit trail. Its JSON form is stored, and public.
type Change struct {
	ID        int64       `json:"id"`
	Migration string      `json:"migration"`
	At        time.Time   `json:"at"`
	From      stage.Stage `json:"from"`
	Stage     stage.Stage `json:"stage"`
	Held      bool        `json:"held"`
	By        string      `json:"by"`
	Reason    string      `json:"reason"`
	// Elsewhere means that another replica made the change.
	Elsewhere bool `json:"elsewhere,omitempty"`
	// Groups are the ids of the causes behind a rollback by the guard.
	Groups []string `json:"groups,omitempty"`
}

// Note is what the audit trail keeps of a change beside the states.
type Note struct {
	Elsewhere bool
	Groups    []string
	// Samples stay attached to the change until a Purge.
	Samples [][]byte
}

// attachedTo names a change's samples as if they were a group's, so that whatever erases samples erases these too.
func attachedTo(id int64) string { return fmt.Sprint("change ", id) }

func record(tx *sql.Tx, name string, before, after State, note Note) error {
	text, err := json.Marshal(Change{
		Migration: name, At: time.Now().UTC().Truncate(time.Millisecond), From: before.Stage, Stage: after.Stage,
		Held: after.Held, By: after.By, Reason: after.Reason, Elsewhere: note.Elsewhere, Groups: note.Groups,
	})
	if err != nil {
		return err
	}
	var id int64
	err = tx.QueryRow("INSERT INTO changes (migration, announced, json) VALUES (?, ?, ?) RETURNING id", name, note.Elsewhere, string(text)).Scan(&id)
	exec := func(query string, args ...any) {
		if err == nil {
			_, err = tx.Exec(query, append([]any{name}, args...)...)
		}
	}
	for slot, sample := range note.Samples {
		exec("INSERT INTO samples VALUES (?, ?, ?, ?)", attachedTo(id), slot, string(sample))
	}
	exec("DELETE FROM changes WHERE id IN (SELECT id FROM changes WHERE migration = ? ORDER BY id DESC LIMIT -1 OFFSET ?)", MaxChanges)
	exec(`DELETE FROM samples WHERE rowid IN (SELECT rowid FROM samples WHERE migration = ? AND group_id LIKE 'change %'
		ORDER BY rowid DESC LIMIT -1 OFFSET ?)`, maxAttached)
	return err
}

func (s *Store) changes(where string, args ...any) (changes []Change, err error) {
	err = s.each(func(rows *sql.Rows) error {
		var id int64
		var text []byte
		var c Change
		if err := rows.Scan(&id, &text); err != nil {
			return err
		}
		err := json.Unmarshal(text, &c)
		c.ID = id
		changes = append(changes, c)
		return err
	}, "SELECT id, json FROM changes WHERE "+where+" ORDER BY id", args...)
	return changes, err
}

// Trail returns the changes of a migration, the oldest first.
func (s *Store) Trail(migration string) ([]Change, error) {
	return s.changes("migration = ?", migration)
}

// Attached returns the samples that are attached to a change.
func (s *Store) Attached(c *Change) ([]Sample, error) {
	return s.Samples(c.Migration, attachedTo(c.ID))
}

// Unannounced returns the changes that were made in this store and that no earlier call, in any process, has returned.
func (s *Store) Unannounced() (taken []Change, err error) {
	changes, err := s.changes("NOT announced")
	if err != nil {
		return nil, err
	}
	for _, c := range changes {
		result, err := s.db.Exec("UPDATE changes SET announced = 1 WHERE id = ? AND NOT announced", c.ID)
		if err != nil {
			return taken, s.wrap(err)
		}
		if n, _ := result.RowsAffected(); n > 0 {
			taken = append(taken, c)
		}
	}
	return taken, nil
}
