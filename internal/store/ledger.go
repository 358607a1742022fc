package store

import (
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
)

// Ledger is a database that requests write to, in a file of its own so that they never wait for the evidence. A write that
// has returned survives kill -9, but a loss of power only after Sync. Several processes may have it open.
type Ledger struct {
	store Store
}

// OpenLedger opens a file in a folder, making both if need be. formats holds the steps from an empty database to today's
// format.
func OpenLedger(dir, name string, formats ...string) (*Ledger, error) {
	path, err := filepath.Abs(filepath.Join(dir, name))
	if err == nil {
		err = create(path)
	}
	if err != nil {
		return nil, err
	}
	const options = "_txlock=immediate&_pragma=busy_timeout(5000)&_pragma=journal_mode(WAL)&_pragma=synchronous(NORMAL)" +
		"&_pragma=journal_size_limit(4194304)&_pragma=secure_delete(FAST)&_pragma=temp_store(MEMORY)"
	db, err := sql.Open("sqlite", (&url.URL{Scheme: "file", Path: path, RawQuery: options}).String())
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1)
	l := &Ledger{Store{db: db, path: path}}
	err = l.store.insist(func(tx *sql.Tx) (err error) {
		var at int
		if err = tx.QueryRow("PRAGMA user_version").Scan(&at); at > len(formats) {
			return fmt.Errorf("format %d is from a later graft, and this one reads up to %d: upgrade graft", at, len(formats))
		}
		for ; err == nil && at < len(formats); at++ {
			_, err = tx.Exec(fmt.Sprintf("%s; PRAGMA user_version = %d", formats[at], at+1))
		}
		return err
	})
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return l, nil
}

// Write makes a change in one transaction, during which no other process writes.
func (l *Ledger) Write(change func(*sql.Tx) error) error { return l.store.write(change) }

// Exec runs one statement, and returns how many rows it changed.
func (l *Ledger) Exec(statement string, args ...any) (int64, error) {
	result, err := l.store.db.Exec(statement, args...)
	if err != nil {
		return 0, l.store.wrap(err)
	}
	return result.RowsAffected()
}

// Each calls scan for every row of a query. scan must not use the Ledger.
func (l *Ledger) Each(scan func(*sql.Rows) error, query string, args ...any) error {
	return l.store.each(scan, query, args...)
}

// Value reads the one value that a query gives, and leaves to alone if it gives none.
func (l *Ledger) Value(to any, query string, args ...any) error {
	return l.Each(func(rows *sql.Rows) error { return rows.Scan(to) }, query, args...)
}

// Sync puts all that was written on the disk.
func (l *Ledger) Sync() error {
	_, err := l.Exec("PRAGMA wal_checkpoint(PASSIVE)")
	return err
}

// Close closes the database.
func (l *Ledger) Close() error { return l.store.wrap(l.store.db.Close()) }
