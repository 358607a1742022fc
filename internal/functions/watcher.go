package functions

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"graft/internal/bind/rt"
	"graft/internal/migration"
)

// Limits on watchers.
const (
	maxWatchers = 2048
	// maxDeclared bounds the functions of one watcher, and maxAllDeclared those of all, each counted once for each watcher.
	maxDeclared    = 2000
	maxAllDeclared = 1 << 17
	maxName        = 200
	// linePatience is how long a watcher has for its first line, and for one that holds shared memory.
	linePatience = 30 * time.Second
	// acceptRest is how long a failing listener, as one with no descriptor left, is let be.
	acceptRest = 100 * time.Millisecond
)

// watcher is one connection.
type watcher struct {
	hub   *Hub
	conn  *net.UnixConn
	gone  chan struct{}
	build []byte // nil before its first line

	// These are guarded by hub.mu. Only the goroutine that reads the connection changes declared, so that one reads it freely.
	declared map[int]*function
	reruns   map[int]chan<- rt.Answer
	number   int // of the last rerun
	writing  sync.Mutex
}

// function is a watcher's declaration.
type function struct {
	named
	id       int
	endpoint []byte
	writes   bool
	in       *migration.Period // the last that it was found to be a part of
}

// listen replaces the listener. h.publishing is held.
func (h *Hub) listen() error {
	l, err := h.folder.listen()
	if err != nil {
		return err
	}
	h.unlisten()
	h.listener = l
	h.running.Go(func() {
		for {
			conn, err := l.AcceptUnix()
			if errors.Is(err, net.ErrClosed) {
				return
			} else if err != nil {
				h.note(err)
				time.Sleep(acceptRest)
			} else if err := h.admit(conn); err != nil {
				h.note(err)
				_ = conn.Close()
			}
			h.turn.take()
			h.turn.give(5)
		}
	})
	return nil
}

func (h *Hub) unlisten() {
	if h.listener != nil {
		_ = h.listener.Close()
		h.listener = nil
	}
}

func (h *Hub) admit(conn *net.UnixConn) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.watchers) >= maxWatchers {
		return fmt.Errorf("%d watchers are connected, and no more can be", maxWatchers)
	}
	if h.refusing {
		_ = conn.CloseRead()
	}
	w := &watcher{hub: h, conn: conn, gone: make(chan struct{}), declared: map[int]*function{}, reruns: map[int]chan<- rt.Answer{}}
	h.watchers = append(h.watchers, w)
	h.running.Go(func() {
		defer w.end()
		h.note(w.serve())
	})
	return nil
}

// serve returns why the connection is ended, or nil if the watcher has ended it.
func (w *watcher) serve() error {
	buffer, l := make([]byte, readSize), lines{memory: &w.hub.memory}
	defer l.reset()
	_ = w.conn.SetReadDeadline(time.Now().Add(linePatience))
	for timed := true; ; {
		n, err := w.conn.Read(buffer)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			return fmt.Errorf("a watcher did not finish a line within %v", linePatience)
		} else if err != nil {
			return nil //nolint:nilerr // a watcher may end at any moment
		}
		taken, err := w.feed(&l, buffer[:n])
		if err != nil {
			return err
		}
		if timed && taken > 0 && w.build != nil {
			timed = false
			_ = w.conn.SetReadDeadline(time.Time{})
		}
		if !timed && l.held > 0 {
			timed = true
			_ = w.conn.SetReadDeadline(time.Now().Add(linePatience))
		}
	}
}

func (w *watcher) feed(l *lines, piece []byte) (taken int, err error) {
	w.hub.turn.take()
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("a report panicked; please report this: %v\n%s", cause, debug.Stack())
		}
		w.hub.turn.give(max(1, taken))
	}()
	err = l.feed(piece, func(line []byte, dropped migration.Skip) error {
		taken++
		return w.take(line, dropped)
	})
	return taken, err
}

// take is given a line. An error ends the connection, so it is only for a peer that is no watcher.
func (w *watcher) take(line []byte, dropped migration.Skip) error {
	var r rt.Report
	var unread error
	if dropped == "" {
		if unread = json.Unmarshal(line, &r); unread != nil {
			r, dropped = rt.Report{}, skipUnreadable // as when it is nested too deep
		}
	}
	if dropped != "" && json.Unmarshal(withoutAnswers(line), &r) != nil {
		r = rt.Report{}
		unread = cmp.Or(unread, errors.New("it is too long"))
	}
	if w.build == nil {
		if r.Hello == nil || r.Hello.Version < 1 {
			return errors.New("a connection did not begin with a hello")
		}
		// Outcome.SetBuild tells long names apart by a digest.
		w.build = []byte(cmp.Or(r.Hello.Build[:min(len(r.Hello.Build), 1024)], "functions"))
		return nil
	}
	if unread != nil {
		w.hub.note(fmt.Errorf("a line is no report: %.200s", unread.Error()))
	}
	switch { // a kind that a later release adds is passed over
	case r.Declared != nil:
		w.hub.note(w.declare(r.Declared))
	case r.Call != nil:
		w.hub.note(w.trial(r.Call, dropped))
	case r.Counts != nil:
		w.hub.note(w.counts(r.Counts))
	case r.Reran != nil:
		w.reran(r.Reran, dropped)
	}
	return nil
}

// isName holds a function's name apart from those of routes and endpoints, which have a space or a slash.
func isName(name string) bool {
	return name != "" && len(name) <= maxName && name != migration.Other &&
		!strings.ContainsFunc(name, func(r rune) bool { return r == ' ' || r == '/' || !unicode.IsPrint(r) })
}

func (w *watcher) declare(d *rt.Declared) error {
	if !isName(d.Migration) || !isName(d.Function) {
		return fmt.Errorf("%.200q of %.200q is not a function of a migration", d.Function, d.Migration)
	}
	h, f := w.hub, &function{named: named{d.Migration, d.Function}, id: d.ID, endpoint: []byte(d.Function), writes: d.Writes}
	h.mu.Lock()
	defer h.mu.Unlock()
	if old := w.declared[d.ID]; old != nil {
		h.count(old, -1)
	} else if len(w.declared) >= maxDeclared || h.declared >= maxAllDeclared {
		return fmt.Errorf("%s is one function too many: a watcher can have %d, and all together %d", d.Function, maxDeclared, maxAllDeclared)
	}
	w.declared[d.ID] = f
	if h.count(f, 1); (*h.plan.Load())[d.Migration] == nil {
		return fmt.Errorf("%s runs legacy, since its migration %q is not in the configuration", d.Function, d.Migration)
	}
	return h.join(f.named)
}

// count adds a declaration or takes it away. h.mu is held.
func (h *Hub) count(f *function, sign int) {
	is := h.present[f.named]
	if is.watchers, h.declared = is.watchers+sign, h.declared+sign; f.writes {
		is.writers += sign
	}
	if h.present[f.named] = is; is.watchers == 0 {
		delete(h.present, f.named)
	}
}

// join makes a function that some watcher has a part of its migration's period. It writes if any of them says so, and so
// stops writing when the last such worker of an old release has gone. h.mu is held.
func (h *Hub) join(f named) error {
	m, is := (*h.plan.Load())[f.migration], h.present[f]
	if m == nil || is.watchers == 0 || m.periods.Load() == nil {
		return nil
	}
	if err := m.periods.Load().now.Declare(f.function, is.writers > 0); err != nil {
		return fmt.Errorf("%s of %s: %w", f.function, f.migration, err)
	}
	return nil
}

func (w *watcher) end() {
	h := w.hub
	_ = w.conn.Close()
	close(w.gone)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.watchers = slices.DeleteFunc(h.watchers, func(other *watcher) bool { return other == w })
	for _, f := range w.declared {
		h.count(f, -1)
	}
	for _, f := range w.declared {
		if f.writes && !h.refusing {
			_ = h.join(f.named) // a refusal was noted when it was declared
		}
	}
}
