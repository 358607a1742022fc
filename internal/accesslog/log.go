package accesslog

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	// maxUnwritten is how many bytes of lines may wait for a slow log. Further lines are dropped and counted.
	maxUnwritten = 8 << 20
	// batch is how many bytes are written without waiting for the interval. A write wakes other threads and so
	// has a price of its own: at a quarter of this size, the log cost a quarter more.
	batch    = 512 << 10
	interval = 100 * time.Millisecond
	// patience is how long Close waits for the last lines to be written.
	patience = 2 * time.Second
)

// ErrBlocked is why lines are dropped when their place is too slow.
var ErrBlocked = errors.New("the log takes lines more slowly than they come")

// Log writes lines in batches, from a goroutine of its own. The zero value has no place yet. It is safe for concurrent
// use, and needs Close.
type Log struct {
	dropped atomic.Uint64

	mu     sync.Mutex
	lines  []byte
	writer *writer
	cause  error // of the last loss
	closed bool
}

// writer is the goroutine that serves one place. Another place gets another, so that a blocked one can be left behind.
type writer struct {
	place string
	next  io.WriteCloser // the place as it was opened anew, until the goroutine takes it; guarded by the log's lock

	wake, stop, done chan struct{}
}

type unowned struct{ io.Writer }

func (unowned) Close() error { return nil }

// wholeWrite is PIPE_BUF: the most that a pipe takes without letting another writer in between.
const wholeWrite = 4096

// piecemeal writes a few whole lines at a time. A pipe is often shared with graft's own log, and after an upgrade with another
// process, whose lines would otherwise land in the middle of these.
type piecemeal struct{ io.WriteCloser }

func isPipe(f *os.File) bool {
	info, err := f.Stat()
	return err == nil && info.Mode()&(os.ModeNamedPipe|os.ModeSocket) != 0
}

func (p piecemeal) Write(lines []byte) (sent int, err error) {
	for sent < len(lines) && err == nil {
		rest := lines[sent:]
		size := bytes.LastIndexByte(rest[:min(len(rest), wholeWrite)], '\n') + 1
		size, err = p.WriteCloser.Write(rest[:cmp.Or(size, bytes.IndexByte(rest, '\n')+1, len(rest))])
		sent += size
	}
	return sent, err
}

// Open sends further lines to a place: "stdout", one that ParseSyslog takes, or a file. A file is opened anew each time,
// which is what its rotation needs. After an error the place before is still in use.
func (l *Log) Open(place string, stdout io.Writer) (err error) {
	var to io.WriteCloser
	switch {
	case place == "stdout":
		to = unowned{stdout}
		if f, ok := stdout.(*os.File); ok && isPipe(f) {
			to = piecemeal{to}
		}
	case IsSyslog(place):
		to, err = newSyslog(place)
	default:
		// Without O_NONBLOCK, a named pipe with no reader would hang the start or the reload.
		var f *os.File
		f, err = os.OpenFile(place, os.O_WRONLY|os.O_APPEND|os.O_CREATE|syscall.O_NONBLOCK, 0o640)
		if to = f; err == nil && isPipe(f) {
			to = piecemeal{f}
		}
	}
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	switch w := l.writer; {
	case l.closed:
		return to.Close()
	case w != nil && w.place == place:
		if w.next != nil {
			_ = w.next.Close()
		}
		w.next = to
		return nil
	case w != nil:
		close(w.stop)
	}
	l.writer = &writer{place: place, wake: make(chan struct{}, 1), stop: make(chan struct{}), done: make(chan struct{})}
	go l.run(l.writer, to)
	return nil
}

// Add takes a copy of a line, or drops it if too many are waiting.
func (l *Log) Add(line []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	before := len(l.lines)
	if before+len(line) > maxUnwritten {
		l.cause = ErrBlocked
		l.dropped.Add(1)
		return
	}
	if l.lines = append(l.lines, line...); before < batch && len(l.lines) >= batch && l.writer != nil {
		select {
		case l.writer.wake <- struct{}{}:
		default:
		}
	}
}

// Dropped returns how many lines have been lost in all, and why the last was.
func (l *Log) Dropped() (count uint64, last error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.dropped.Load(), l.cause
}

func (l *Log) run(w *writer, to io.WriteCloser) {
	defer close(w.done)
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	var lines []byte
	var torn io.Writer // the place that holds the start of a line without its end, as a full disk leaves it
	for running := true; running; {
		select {
		case <-w.stop:
			running = false
		case <-w.wake:
		case <-ticker.C:
		}
		if len(lines) < batch && cap(lines) > 2*batch {
			lines = nil // the backlog that needed this much has passed
		}
		l.mu.Lock()
		next := w.next
		if w.next, lines = nil, lines[:0]; l.writer == w {
			lines, l.lines = l.lines, lines
		}
		l.mu.Unlock()
		if next != nil {
			_ = to.Close()
			to = next
		}
		if len(lines) > 0 {
			torn = l.write(to, lines, torn)
		}
	}
	_ = to.Close()
}

// write counts the lines that did not arrive, and returns the place that is now torn, if one is.
func (l *Log) write(to io.Writer, lines []byte, torn io.Writer) io.Writer {
	if torn != nil && torn == to {
		if _, err := to.Write([]byte{'\n'}); err == nil {
			torn = nil
		}
	}
	n, err := to.Write(lines)
	if err == nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cause = err
	l.dropped.Add(uint64(bytes.Count(lines[n:], []byte{'\n'})))
	if f, ok := to.(*os.File); ok && n > 0 && lines[n-1] != '\n' {
		return f
	}
	return torn
}

// Close writes what is left. It gives up with ErrBlocked if that takes too long.
func (l *Log) Close() error {
	l.mu.Lock()
	w := l.writer
	running := w != nil && !l.closed
	l.closed = true
	l.mu.Unlock()
	if !running {
		return nil
	}
	close(w.stop)
	select {
	case <-w.done:
		return nil
	case <-time.After(patience):
		return ErrBlocked
	}
}
