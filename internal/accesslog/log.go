package accesslog

import (
	"bytes"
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
	// batch is how many bytes are written without waiting for the interval, while they are still in the cache.
	batch    = 128 << 10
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

	mu      sync.Mutex
	lines   []byte
	to      io.WriteCloser
	retired []io.Closer // closed by the writer, which may be using one
	cause   error       // of the last loss
	closed  bool

	wake       chan struct{}
	stop, done chan struct{}
}

type unowned struct{ io.Writer }

func (unowned) Close() error { return nil }

// Open sends further lines to a place: "stdout", one that ParseSyslog takes, or a file. A file is opened anew each time,
// which is what its rotation needs. After an error the place before is still in use.
func (l *Log) Open(place string, stdout io.Writer) (err error) {
	var to io.WriteCloser
	switch {
	case place == "stdout":
		to = unowned{stdout}
	case IsSyslog(place):
		to, err = newSyslog(place)
	default:
		// Without O_NONBLOCK, a named pipe with no reader would hang the start or the reload.
		to, err = os.OpenFile(place, os.O_WRONLY|os.O_APPEND|os.O_CREATE|syscall.O_NONBLOCK, 0o640)
	}
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.closed:
		return to.Close()
	case l.to != nil:
		l.retired = append(l.retired, l.to)
	default:
		l.wake, l.stop, l.done = make(chan struct{}, 1), make(chan struct{}), make(chan struct{})
		go l.run()
	}
	l.to = to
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
	if l.lines = append(l.lines, line...); before < batch && len(l.lines) >= batch {
		select {
		case l.wake <- struct{}{}:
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

func (l *Log) run() {
	defer close(l.done)
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	var lines []byte
	var torn io.Writer // the place that holds the start of a line without its end, as a full disk leaves it
	for running := true; running; {
		select {
		case <-l.stop:
			running = false
		case <-l.wake:
		case <-ticker.C:
		}
		if len(lines) < batch && cap(lines) > 8*batch {
			lines = nil // the backlog that needed this much has passed
		}
		l.mu.Lock()
		to, retired := l.to, l.retired
		lines, l.lines, l.retired = l.lines, lines[:0], nil
		l.mu.Unlock()
		if len(lines) > 0 {
			torn = l.write(to, lines, torn)
		}
		if !running {
			retired = append(retired, to)
		}
		for _, c := range retired {
			_ = c.Close()
		}
	}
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
	running := l.to != nil && !l.closed
	l.closed = true
	l.mu.Unlock()
	if !running {
		return nil
	}
	close(l.stop)
	select {
	case <-l.done:
		return nil
	case <-time.After(patience):
		return ErrBlocked
	}
}
