// Package functions is the gateway's half of cutting a function over. Its life is this:
//
//  1. Publish. Each migration's stage is in a file that workers have mapped (publish.go, stagefile.go, folder.go).
//  2. Listen. A watcher, the sidecar of one family of workers, connects and declares its functions (watcher.go).
//  3. Read. Its lines are put together within a budget of memory (lines.go), and of processor time (pace.go).
//  4. Count. Each call goes to its migration, and two answers that differ are compared as bodies are (trial.go).
//  5. Rerun. A stored call goes back to a watcher, for a replay (rerun.go).
//
// None of it is on the path of a request, and none of its failures stops a gateway.
package functions

import (
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"graft/internal/body"
	"graft/internal/config"
	"graft/internal/migration"
)

// Hub is what a gateway has for functions. It is safe for concurrent use.
type Hub struct {
	log     *slog.Logger
	folder  folder
	plan    atomic.Pointer[plan]
	wake    chan struct{}
	stop    chan struct{}
	running sync.WaitGroup
	publisher

	// turn is held while reports are counted, and guards comparer.
	turn     turn
	comparer body.Comparer
	memory   atomic.Int64 // of the long lines that are being read

	mu       sync.Mutex // taken last
	watchers []*watcher // the newest last
	present  map[named]presence
	declared int  // by all watchers
	refusing bool // another process has taken over, or this one is ending
	troubles int
	trouble  error
}

// plan is the configured migrations by name. It never changes.
type plan map[string]*moving

// moving is a migration with its configuration.
type moving struct {
	*migration.Migration
	config   *config.Migration
	redactor *body.Redactor
	periods  *atomic.Pointer[periods] // outlasts a reload
}

// named is a function of a migration.
type named struct{ migration, function string }

// presence counts the connected watchers that have a function, and those of them in which it writes.
type presence struct{ watchers, writers int }

// Start publishes a configuration's migrations, given in its order, and takes reports. It takes the socket over from
// any earlier process. Close must follow.
func Start(c *config.Config, migrations []*migration.Migration, log *slog.Logger) *Hub {
	h := &Hub{
		log: log, folder: folderIn(c.Data), wake: make(chan struct{}, 1), stop: make(chan struct{}), present: map[named]presence{},
	}
	h.turn.init(h.stop)
	h.plan.Store(new(plan))
	h.Configure(c, migrations)
	h.running.Go(h.follow)
	h.running.Go(h.keepHouse)
	return h
}

// Configure follows a reload.
func (h *Hub) Configure(c *config.Config, migrations []*migration.Migration) {
	h.publishing.Lock()
	defer h.publishing.Unlock()
	old, next := *h.plan.Load(), plan{}
	for i, m := range migrations {
		next[m.Name()] = &moving{m, c.Migrations[i], c.Redactor, new(atomic.Pointer[periods])}
		if before := old[m.Name()]; before != nil {
			next[m.Name()].periods = before.periods
		}
		m.Notify(h.wake)
	}
	h.plan.Store(&next)
	h.publish(true)
}

// Watchers returns how many watchers that have a function are connected.
func (h *Hub) Watchers(migration, function string) int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.present[named{migration, function}].watchers
}

// HandedOver leaves the files and the socket to a new process. This one learns of moves later than that one, and must not
// write a stage over a newer one. Watchers are sent on, and what they have already sent is counted here.
func (h *Hub) HandedOver() {
	h.publishing.Lock()
	defer h.publishing.Unlock()
	h.leave()
}

// Resume takes back whatever a new process took before it failed and ended.
func (h *Hub) Resume() {
	h.publishing.Lock()
	defer h.publishing.Unlock()
	h.unlisten()
	h.publish(true)
}

// Close publishes the last stages, which workers then keep, and returns when all reports that have come are counted.
func (h *Hub) Close() {
	h.publishing.Lock()
	h.publish(false)
	h.leave()
	h.publishing.Unlock()
	close(h.stop)
	h.running.Wait()
}

// leave ends publishing and listening. h.publishing is held.
func (h *Hub) leave() {
	h.left = true
	h.unlisten()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.refusing = true
	for _, w := range h.watchers {
		_ = w.conn.CloseRead() // the watcher's next write fails, so that it knows what was not taken
	}
}

func (h *Hub) follow() {
	for {
		select {
		case <-h.stop:
			return
		case <-h.wake:
			_ = h.Publish() // keepHouse tells of a failure, since a line to the log can block
		}
	}
}

// keepHouse does what must not hold up a rollback.
func (h *Hub) keepHouse() {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	failing := false
	for running := true; running; {
		err := h.mend()
		if err != nil && !failing {
			h.log.Error("functions cannot follow their migrations, and stay at the stage that they have", "error", err)
		} else if err == nil && failing {
			h.log.Info("functions follow their migrations again")
		}
		failing = err != nil
		select {
		case <-h.stop:
			running = false
		case <-ticker.C:
		}
		h.flush()
		h.mu.Lock()
		count, last := h.troubles, h.trouble
		h.troubles = 0
		h.mu.Unlock()
		if count > 0 {
			h.log.Warn("reports of functions were refused", "count", count, "last", last)
		}
	}
}

// note keeps an error, if there is one, for the log. A flood of them is one line a second.
func (h *Hub) note(err error) {
	if err != nil {
		h.mu.Lock()
		h.troubles, h.trouble = h.troubles+1, err
		h.mu.Unlock()
	}
}
