// Package registry keeps the routes that are announced on NATS in the protocol of Cloud Foundry's Gorouter.
//
// Messages arrive from NATS (bus.go, session.go, frames.go), are read (message.go, members.go) and change the table (table.go,
// index.go, endpoint.go), in which requests look up their route (route.go). Housekeeping, here, prunes what is no longer
// refreshed and writes the snapshot (snapshot.go) from which the next process starts (handover.go).
package registry

import (
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Settings describe a registry.
type Settings struct {
	// Servers are URLs, which may hold credentials.
	Servers               []string
	User, Password, Token string
	// TLS insists on TLS to NATS. CA, Cert and Key are files, read again for each connection; each may be "".
	TLS           bool
	CA, Cert, Key string
	// StaleThreshold is how long an endpoint lasts without a refresh, and RegisterInterval how often senders are asked
	// for one.
	StaleThreshold, RegisterInterval time.Duration
	// Segments are the isolation segments that are served, with "" for the shared one. Nil is all.
	Segments []string
	// H2C speaks HTTP/2 to an endpoint that asks for it on a plain port.
	H2C bool
	// Snapshot is the path of the snapshot.
	Snapshot string
}

func (s *Settings) serves(segment string) bool {
	return s.Segments == nil || slices.Contains(s.Segments, segment)
}

// Stats are a registry's size, and its counts since it started.
type Stats struct {
	// Routes includes the refused ones. Endpoints counts an endpoint once for each of its routes.
	Routes, Endpoints int
	// Registers and Unregisters count the messages that were taken, and Malformed those that could not be read.
	Registers, Unregisters, Malformed uint64
	// Refused counts the registrations that asked for protection, without their refreshes.
	Refused uint64
	// Dropped counts the URIs for which there was no room.
	Dropped uint64
	// Pruned counts the endpoints that expired, or failed in TLS.
	Pruned    uint64
	Connected bool
}

// Registry is the live routes. It is safe for concurrent use.
type Registry struct {
	table
	log *slog.Logger
	// session is nil while NATS is not connected.
	session atomic.Pointer[session]

	// missed means that refreshes may have been lost since the last pruning.
	missed atomic.Bool
	saving sync.Mutex
	// handing means that a successor may be waiting for the snapshot, and left that it is another graft's.
	handing, left atomic.Bool
	// restored is closed once messages may change the table.
	restored chan struct{}

	stop    chan struct{}
	running sync.WaitGroup
}

// Start restores the snapshot and returns. It connects in the background, and never gives up.
func Start(s Settings, log *slog.Logger) *Registry {
	r := &Registry{log: log, stop: make(chan struct{}), restored: make(chan struct{})}
	r.init(s)
	r.running.Go(r.stayConnected)
	r.awaitPredecessor()
	if err := r.restore(); err != nil {
		r.left.Store(errors.Is(err, errLater))
		log.Warn("the snapshot of registered routes was not used", "file", s.Snapshot, "error", err)
	} else if n := r.Stats().Routes; n > 0 {
		log.Info("registered routes were restored", "routes", n)
	}
	close(r.restored)
	r.running.Go(r.keepHouse)
	return r
}

// Stop disconnects and writes the snapshot. Lookups still work afterwards.
func (r *Registry) Stop() {
	close(r.stop)
	r.running.Wait()
	r.report()
	r.endHandOver()
	r.saveAll()
}

// saveAll brings the snapshot up to date now, and logs a failure.
func (r *Registry) saveAll() {
	r.touch()
	r.saveChanges()
}

func (r *Registry) saveChanges() {
	r.saving.Lock()
	defer r.saving.Unlock()
	if r.left.Load() {
		return
	}
	if r.missed.Load() { // the next process must not count the outage against the endpoints either
		r.freshen()
	}
	if err := r.save(); err != nil {
		r.log.Warn("the snapshot of registered routes was not written", "error", err)
	}
}

// Stats returns the counts.
func (r *Registry) Stats() Stats {
	r.writing.Lock()
	defer r.writing.Unlock()
	stats := r.stats
	stats.Routes, stats.Connected = r.routes.count(), r.connected()
	return stats
}

const tick = 250 * time.Millisecond

func (r *Registry) keepHouse() {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	var saved, reported, pruned time.Duration
	for {
		select {
		case <-r.stop:
			return
		case <-ticker.C:
		}
		now, size := r.now(), r.Stats().Endpoints
		if now-reported >= time.Second {
			reported = now
			r.report()
		}
		// Pruning walks the whole table, so a large one is walked less often.
		if now-pruned >= time.Duration(size)*50*time.Microsecond && r.pruneIfHeard(now) {
			pruned = now
		}
		if now-saved >= r.snapshotPause(size) {
			saved = now
			r.saveChanges()
		}
	}
}

// pruneIfHeard prunes only once NATS has answered and all that it sent before has been read. Silence then is the
// endpoint's own, and not that of a server that hangs or a link that has failed unnoticed.
func (r *Registry) pruneIfHeard(now time.Duration) bool {
	switch {
	case !r.connected(), !r.missed.Load() && !r.pruneDue(now):
		return false
	case !r.caughtUp():
		r.missed.Store(true)
	case r.missed.Swap(false):
		r.freshen()
	default:
		r.prune(now)
	}
	return true
}

// complaint gathers events of one kind, so that a flood of them is one line a second. The writing lock guards it.
type complaint struct {
	count int
	last  error
}

func (c *complaint) note(err error) { c.count, c.last = c.count+1, err }

func (r *Registry) report() {
	for text, from := range map[string]*complaint{
		"malformed registrations were dropped":                              &r.malformed,
		"routes that ask for protection graft does not enforce are refused": &r.refused,
		"registrations were dropped":                                        &r.dropped,
	} {
		r.writing.Lock()
		c := *from
		*from = complaint{}
		r.writing.Unlock()
		if c.count > 0 {
			r.log.Warn(text, "count", c.count, "last", c.last)
		}
	}
}
