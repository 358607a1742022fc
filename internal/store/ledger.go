package store

import (
	"database/sql"
	"path/filepath"
)

// Ledger is a database that requests write to, in a file of its own so that they never wait for the evidence. A write that
// has returned survives kill -9, but a loss of power only after Sync. Several processes may have it open.
type Ledger struct {
	store *Store
}

// OpenLedger opens a file in a folder, making both if need be. formats holds the steps from an empty database to today's
// format.
func OpenLedger(dir, name string, formats ...string) (*Ledger, error) {
	s, err := open(filepath.Join(dir, name), formats, "synchronous(NORMAL)", "secure_delete(FAST)", "temp_store(MEMORY)")
	if err != nil {
		return nil, err
	}
	return &Ledger{s}, nil
}

// Write makes a change in one transaction, during which no other process writes.
func (l *Ledger) Write(change func(*sql.Tx) error) error { return l.store.write(change) }

// Insist is Write for a change that a start depends on. On a full disk it draws on the reserve, and calls change again.
func (l *Ledger) Insist(change func(*sql.Tx) error) error { return l.store.insist(change) }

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
