package events

import (
	"context"
	"errors"
	"os"
	"syscall"
)

// file is the path of a sink with one event a line. It is opened for each batch, so it can be rotated at any time.
type file string

func (file) close() {}

func (path file) send(_ context.Context, batch []record) (int, error) {
	f, err := os.OpenFile(string(path), os.O_CREATE|os.O_RDWR|os.O_APPEND, 0o600)
	if err != nil {
		return 0, err
	}
	defer f.Close()
	var lines []byte
	// A crash or a full disk may have left half a line, which must not spoil the next.
	if info, err := f.Stat(); err == nil && info.Size() > 0 {
		var last [1]byte
		if _, err := f.ReadAt(last[:], info.Size()-1); err == nil && last[0] != '\n' {
			lines = append(lines, '\n')
		}
	}
	for _, r := range batch {
		lines = append(append(lines, r.json...), '\n')
	}
	if _, err := f.Write(lines); err != nil {
		return 0, err
	}
	if err := f.Sync(); err != nil && !errors.Is(err, syscall.EINVAL) { // a pipe or a terminal has nothing to sync
		return 0, err
	}
	return len(batch), nil
}
