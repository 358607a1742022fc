//go:build linux

package main

import (
	"bytes"
	"errors"
	"io"
	"os"
	"time"
)

// settledLines counts the lines of a log, once it has stopped growing.
func settledLines(path string) (lines int64, err error) {
	f, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer f.Close()

	buf := make([]byte, 1<<20)
	for rested := false; ; {
		n, err := f.Read(buf)
		lines += int64(bytes.Count(buf[:n], []byte("\n")))
		switch {
		case err == nil:
			rested = false
		case !errors.Is(err, io.EOF):
			return 0, err
		case rested:
			return lines, nil
		default:
			time.Sleep(200 * time.Millisecond)
			rested = true
		}
	}
}
