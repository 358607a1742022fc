package store

import (
	"database/sql"
	"path/filepath"
)

// Findings are what comparing has shown for one migration, as JSON documents. Their shapes are part of the store's
// format, and their writer bounds their number and size.
type Findings struct {
	// Evidence is nil if there is none, or none to save.
	Evidence []byte
	// Groups are by id. When saving, nil deletes a group and its samples.
	Groups  map[string][]byte
	Samples []Sample
	// Purge, when saving, first deletes all the migration's samples, and leaves no trace of them in the files.
	Purge bool
}

// Sample is a stored mismatch, in one of its group's numbered slots.
type Sample struct {
	Group string
	Slot  int
	JSON  []byte
}

// Save writes the given findings over those stored, in one transaction.
func (s *Store) Save(migration string, f *Findings) error {
	err := s.write(func(tx *sql.Tx) (err error) {
		exec := func(query string, args ...any) {
			if err == nil {
				_, err = tx.Exec(query, append([]any{migration}, args...)...)
			}
		}
		if f.Purge {
			exec("DELETE FROM samples WHERE migration = ?")
		}
		if f.Evidence != nil {
			exec("REPLACE INTO evidence VALUES (?, ?)", string(f.Evidence))
		}
		for id, group := range f.Groups {
			if group != nil {
				exec("REPLACE INTO groups VALUES (?, ?, ?)", id, string(group))
				continue
			}
			exec("DELETE FROM groups WHERE migration = ? AND id = ?", id)
			exec("DELETE FROM samples WHERE migration = ? AND group_id = ?", id)
		}
		for _, sample := range f.Samples {
			exec("REPLACE INTO samples VALUES (?, ?, ?, ?)", sample.Group, sample.Slot, string(sample.JSON))
		}
		return err
	})
	if err == nil {
		replenish(filepath.Dir(s.path))
	}
	if err == nil && f.Purge {
		// Deleting overwrites the database's pages, but the log still has them as they were.
		_, err = s.db.Exec("PRAGMA wal_checkpoint(TRUNCATE)")
		err = s.wrap(err)
	}
	return err
}

// Load returns a migration's evidence and groups, without samples.
func (s *Store) Load(migration string) (*Findings, error) {
	f := &Findings{Groups: map[string][]byte{}}
	err := s.each(func(rows *sql.Rows) error { return rows.Scan(&f.Evidence) },
		"SELECT json FROM evidence WHERE migration = ?", migration)
	if err != nil {
		return nil, err
	}
	return f, s.each(func(rows *sql.Rows) error {
		var id string
		var group []byte
		err := rows.Scan(&id, &group)
		f.Groups[id] = group
		return err
	}, "SELECT id, json FROM groups WHERE migration = ?", migration)
}

// Samples returns the samples of a group, by slot.
func (s *Store) Samples(migration, group string) (samples []Sample, err error) {
	err = s.each(func(rows *sql.Rows) error {
		sample := Sample{Group: group}
		err := rows.Scan(&sample.Slot, &sample.JSON)
		samples = append(samples, sample)
		return err
	}, "SELECT slot, json FROM samples WHERE migration = ? AND group_id = ? ORDER BY slot", migration, group)
	return samples, err
}
