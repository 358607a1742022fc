// Package store keeps stages, evidence and samples in SQLite, in the data folder. A write that has returned survives
// kill -9 and a loss of power. Several processes may have the store open, so that a rollback needs no gateway.
// Replicas also meet in Redis.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"

	_ "modernc.org/sqlite" // the driver
)

// File is the name of the database in the data folder.
const File = "graft.db"

// schema holds the steps from an empty database to today's format; PRAGMA user_version counts those taken. A step that
// has been released never changes: a new format is a further step.
var schema = []string{`
CREATE TABLE migrations (
	name     TEXT PRIMARY KEY,
	stage    TEXT NOT NULL,
	held     INTEGER NOT NULL,
	reason   TEXT NOT NULL,
	since    INTEGER NOT NULL, -- Unix milliseconds
	revision INTEGER NOT NULL  -- counts moves and rollbacks; at 0, stage is only the configured start
) STRICT;
CREATE TABLE evidence (
	migration TEXT PRIMARY KEY,
	json      TEXT NOT NULL
) STRICT;
CREATE TABLE groups (
	migration TEXT NOT NULL,
	id        TEXT NOT NULL,
	json      TEXT NOT NULL,
	PRIMARY KEY (migration, id)
) STRICT;
CREATE TABLE samples (
	migration TEXT NOT NULL,
	group_id  TEXT NOT NULL,
	slot      INTEGER NOT NULL,
	json      TEXT NOT NULL,
	PRIMARY KEY (migration, group_id, slot)
) STRICT;
`, `
ALTER TABLE migrations ADD author   TEXT NOT NULL DEFAULT '';
ALTER TABLE migrations ADD epoch    INTEGER NOT NULL DEFAULT 0;
ALTER TABLE migrations ADD steps    INTEGER NOT NULL DEFAULT 0;
ALTER TABLE migrations ADD unshared INTEGER NOT NULL DEFAULT 0;
CREATE TABLE changes (
	id        INTEGER PRIMARY KEY AUTOINCREMENT,
	migration TEXT NOT NULL,
	announced INTEGER NOT NULL,
	json      TEXT NOT NULL
) STRICT;
CREATE INDEX changes_by_migration ON changes (migration);
CREATE INDEX changes_unannounced ON changes (id) WHERE NOT announced;
CREATE TABLE replica (id TEXT NOT NULL) STRICT;
INSERT INTO replica VALUES (lower(hex(randomblob(8))));
`, `
CREATE TABLE traffic (
	endpoint TEXT NOT NULL,
	upstream TEXT NOT NULL,
	side     TEXT NOT NULL,
	requests INTEGER NOT NULL,
	micros   INTEGER NOT NULL,
	sampled  INTEGER NOT NULL,
	first    INTEGER NOT NULL, -- Unix milliseconds
	last     INTEGER NOT NULL,
	PRIMARY KEY (endpoint, upstream, side)
) STRICT, WITHOUT ROWID;
`}

// Store is an open database. It is safe for concurrent use.
type Store struct {
	db   *sql.DB
	path string
}

// Open opens the store in a folder, making both if need be.
func Open(dir string) (*Store, error) {
	s, err := open(filepath.Join(dir, File), schema, "synchronous(FULL)", "secure_delete(ON)")
	if err == nil {
		replenish(dir)
	}
	return s, err
}

// open opens a database, and takes it through the steps of formats that it has not had.
func open(file string, formats []string, pragmas ...string) (*Store, error) {
	path, err := filepath.Abs(file)
	if err == nil {
		err = create(path)
	}
	if err != nil {
		return nil, err
	}
	options := url.Values{
		"_txlock": {"immediate"},
		"_pragma": append([]string{"busy_timeout(5000)", "journal_mode(WAL)", "journal_size_limit(4194304)"}, pragmas...),
	}
	db, err := sql.Open("sqlite", (&url.URL{Scheme: "file", Path: path, RawQuery: options.Encode()}).String())
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1)
	s := &Store{db, path}
	if err := s.insist(func(tx *sql.Tx) error { return upgrade(tx, formats) }); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return s, nil
}

// create makes the file private before SQLite would make it readable to all: samples hold users' data. It leaves an
// existing file unopened, since closing it would drop the locks that this process has on it.
func create(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if errors.Is(err, os.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	return f.Close()
}

func upgrade(tx *sql.Tx, formats []string) error {
	var version int
	if err := tx.QueryRow("PRAGMA user_version").Scan(&version); err != nil {
		return err
	}
	if version > len(formats) {
		return fmt.Errorf("format %d is from a later graft, and this one reads up to %d: upgrade graft", version, len(formats))
	}
	for ; version < len(formats); version++ {
		if _, err := tx.Exec(fmt.Sprintf("%s; PRAGMA user_version = %d", formats[version], version+1)); err != nil {
			return err
		}
	}
	return nil
}

// Close closes the database.
func (s *Store) Close() error { return s.wrap(s.db.Close()) }

func (s *Store) write(change func(*sql.Tx) error) error {
	tx, err := s.db.BeginTx(context.Background(), nil)
	if err != nil {
		return s.wrap(err)
	}
	if err := change(tx); err != nil {
		_ = tx.Rollback()
		return s.wrap(err)
	}
	return s.wrap(tx.Commit())
}

// insist is write for a change that may draw on the reserve.
func (s *Store) insist(change func(*sql.Tx) error) error {
	return Insist(filepath.Dir(s.path), func() error { return s.write(change) })
}

// each calls scan for every row of a query.
func (s *Store) each(scan func(*sql.Rows) error, query string, args ...any) error {
	rows, err := s.db.Query(query, args...)
	if err != nil {
		return s.wrap(err)
	}
	defer rows.Close()
	for rows.Next() {
		if err := scan(rows); err != nil {
			return s.wrap(err)
		}
	}
	return s.wrap(rows.Err())
}

func (s *Store) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", s.path, err)
}
