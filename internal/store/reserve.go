package store

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// The reserve is a file that only holds room, for what a full disk must not stop: a start, and a change of stage. It is
// given up a step at a time, since whatever filled the disk takes the rest of each step.
const (
	reserveFile = "reserve"
	reserveSize = 2 << 20
	reserveStep = 64 << 10
)

// Insist calls write until it has had room in a data folder, or the reserve is spent. A failed write must be harmless.
func Insist(dir string, write func() error) error {
	path := filepath.Join(dir, reserveFile)
	for {
		err := write()
		if !noRoom(err) {
			return err
		}
		left, absent := os.Stat(path)
		if absent != nil || left.Size() == 0 || os.Truncate(path, max(0, left.Size()-reserveStep)) != nil {
			return err
		}
	}
}

func noRoom(err error) bool {
	if failure := new(sqlite.Error); errors.As(err, &failure) {
		return failure.Code() == sqlite3.SQLITE_FULL || failure.Code() == sqlite3.SQLITE_IOERR_SHMSIZE
	}
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// replenish makes the reserve whole, if the disk has room to spare. Nothing depends on that, so it reports no failure.
func replenish(dir string) {
	path := filepath.Join(dir, reserveFile)
	if left, err := os.Stat(path); err == nil && left.Size() >= reserveSize {
		return
	}
	var disk unix.Statfs_t
	if unix.Statfs(dir, &disk) != nil || disk.Bavail*uint64(disk.Bsize) < 2*reserveSize {
		return
	}
	filling := make([]byte, reserveSize)
	_, _ = rand.Read(filling) // zeros would take no room on a filesystem that compresses
	_ = os.WriteFile(path, filling, 0o600)
}
