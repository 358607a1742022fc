package functions

import (
	"bytes"
	"fmt"
	"sync/atomic"

	"graft/internal/bind/rt"
	"graft/internal/body"
	"graft/internal/memory"
	"graft/internal/migration"
)

// Limits on the memory of reports.
const (
	// readSize is what each connection has to itself, for a read and again for the start of a line.
	readSize = 8 << 10
	// maxKeptLine has room for the largest arguments and answers that can be compared.
	maxKeptLine = 3*body.MaxKept + 1<<20
)

// maxLineMemory bounds the longer lines of all connections together.
var maxLineMemory = memory.Budget(64 << 20)

var errLongLine = fmt.Errorf("a line is longer than %d MB", rt.MaxReport>>20)

// lines puts a connection's lines together. Of one that there is no room for it keeps only the start.
type lines struct {
	memory  *atomic.Int64
	kept    []byte
	held    int // of memory
	size    int
	dropped migration.Skip
}

// feed calls take with each line that a piece ends, and with why it is only the start of one, if it is. The line lasts
// until take returns.
func (l *lines) feed(piece []byte, take func(line []byte, dropped migration.Skip) error) error {
	for len(piece) > 0 {
		part, rest, ended := bytes.Cut(piece, []byte("\n"))
		if piece = rest; l.size > 0 || !ended {
			if l.add(part); l.size > rt.MaxReport {
				return errLongLine
			}
			part = l.kept
		}
		if ended {
			err := take(part, l.dropped)
			if l.reset(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *lines) add(part []byte) {
	if l.size += len(part); l.dropped != "" {
		return
	}
	if l.size > cap(l.kept) {
		room := min(max(l.size, 2*cap(l.kept), readSize), maxKeptLine)
		switch {
		case l.size > maxKeptLine:
			l.dropped = migration.SkipTooLarge
		case room > readSize && !l.hold(room):
			l.dropped = migration.SkipMemory
		}
		if l.dropped != "" {
			room = readSize
			l.hold(0)
		}
		l.kept = append(make([]byte, 0, room), l.kept[:min(len(l.kept), room)]...)
	}
	l.kept = append(l.kept, part[:min(len(part), cap(l.kept)-len(l.kept))]...)
}

// hold sets this line's part of the memory, and reports whether there is that much.
func (l *lines) hold(size int) bool {
	total := l.memory.Add(int64(size - l.held))
	l.held = size
	return total <= int64(maxLineMemory)
}

func (l *lines) reset() {
	if l.held > 0 {
		l.hold(0)
		l.kept = nil
	}
	l.kept, l.size, l.dropped = l.kept[:0], 0, ""
}

// withoutAnswers returns the start of a report as a whole one, or nil. All that may be long comes after what names the call.
func withoutAnswers(start []byte) []byte {
	end := len(start)
	for _, key := range [...]string{`,"legacy":`, `,"go":`, `,"arguments":`} {
		if i := bytes.Index(start[:end], []byte(key)); i >= 0 {
			end = i
		}
	}
	if end == len(start) {
		return nil
	}
	return append(start[:end:end], "}}"...)
}
