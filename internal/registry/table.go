package registry

import (
	"errors"
	"fmt"
	"hash/maphash"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Limits on the table. An endpoint counts once for each of its URIs. A registration past them is dropped.
const (
	MaxEndpoints      = 1_000_000
	MaxRouteEndpoints = 5_000
	MaxBytes          = 512 << 20 // of URIs and of what endpoints registered
)

var errFull = errors.New("the table or the route is full")

// never is the deadline of what does not expire.
const never = time.Duration(math.MaxInt64)

// table is the routes, with nothing of NATS or of files.
type table struct {
	settings Settings
	seed     maphash.Seed
	epoch    time.Time

	// reading is all that a request takes, and a writer holds it for one store. These change under both locks.
	reading   sync.RWMutex
	routes    index
	depth     int // the most segments that a path has had
	wildcards int

	refusals atomic.Int64 // refused routes
	// large is routes without its list, once it has outgrown the cache. Only the addresses of its slots are used.
	large atomic.Pointer[index]

	writing sync.Mutex
	// known has the endpoints that are still on all the URIs that they were registered for, by the hash of their
	// message. Nearly every message repeats an earlier one, and is then not parsed at all. The hash has a secret seed,
	// so that no sender can aim at a collision.
	known map[uint64]*Endpoint
	due   time.Duration // no endpoint expires before it
	dirty bool          // the snapshot is out of date
	bytes int
	stats Stats

	message registration // the last that was read

	malformed, refused, dropped complaint
}

func (t *table) init(s Settings) {
	t.settings, t.seed, t.epoch, t.due = s, maphash.MakeSeed(), time.Now(), never
	t.routes, t.known = newIndex(t.seed, minIndex), map[uint64]*Endpoint{}
}

// now is the table's clock, which a change to the system's does not move.
func (t *table) now() time.Duration { return time.Since(t.epoch) }

// HasRefused reports whether any route is refused.
func (t *table) HasRefused() bool { return t.refusals.Load() > 0 }

func (t *table) register(payload []byte) {
	hash, now := maphash.Bytes(t.seed, payload), t.now()
	t.writing.Lock()
	defer t.writing.Unlock()
	e := t.known[hash]
	if e == nil {
		m := t.read(payload)
		if m == nil {
			return
		}
		e = t.add(m, hash, now)
	}
	e.seen, t.dirty = now, true
	t.stats.Registers++
}

// read returns nil for a message that is malformed, or is for other routers. The result lasts as long as the
// payload does, and until the next call.
func (t *table) read(payload []byte) *registration {
	m := &t.message
	err := m.read(payload)
	if err != nil {
		t.stats.Malformed++
		t.malformed.note(err)
		return nil
	}
	if !t.settings.serves(m.fields[fieldSegment]) {
		return nil
	}
	return m
}

func (t *table) add(m *registration, hash uint64, now time.Duration) *Endpoint {
	terms := maphash.String(t.seed, strings.Join(m.uris, "\n")) + uint64(m.balancing)
	text, first := m.packAfter(m.uris[0]), len(m.uris[0]) // one allocation for both
	m.uris[0] = text[:first]
	e := &Endpoint{packed: text[first:], payload: hash, terms: terms, seen: now}
	if old := t.twin(m.uris[0], e); old != nil { // only the spelling or a timestamp differs
		delete(t.known, old.payload)
		old.payload, t.known[hash] = hash, old
		return old
	}
	if e.refused() {
		t.stats.Refused++
		t.refused.note(fmt.Errorf("%s has `%s`", m.uris[0], e.field(fieldRefusal)))
	}
	whole := true
	for _, key := range m.uris {
		if !t.put(key, e, m.balancing) {
			whole = false
			t.stats.Dropped++
			t.dropped.note(fmt.Errorf("%s: %w", key, errFull))
		}
	}
	if whole {
		t.known[hash] = e
	}
	return e
}

// twin returns the known endpoint that says all that e does, or nil.
func (t *table) twin(key string, e *Endpoint) *Endpoint {
	if r := t.routes.get(key); r != nil {
		if i := r.find(e); i >= 0 {
			if old := r.Endpoints[i]; old.packed == e.packed && old.terms == e.terms && t.known[old.payload] == old {
				return old
			}
		}
	}
	return nil
}

// put adds an endpoint to a route, in place of any with its address, and reports whether there was room.
func (t *table) put(key string, e *Endpoint, b balancing) bool {
	var others []*Endpoint
	place := -1
	if r := t.routes.get(key); r != nil {
		others, place = r.Endpoints, r.find(e)
		if b == unsaid {
			b = r.balancing
		}
	}
	count, total, size := len(others)+1, t.stats.Endpoints+1, t.bytes+len(key)+len(e.packed)
	if place >= 0 {
		count, total, size = count-1, total-1, size-len(key)-len(others[place].packed)
	}
	// A refusal has room in reserve, or a full table would leave its route bare.
	tenths := 10
	if e.refused() {
		tenths++
	}
	grows := place < 0 || size > t.bytes
	if grows && (count > MaxRouteEndpoints/10*tenths || total > MaxEndpoints/10*tenths || size > MaxBytes/10*tenths) {
		return false
	}
	endpoints := make([]*Endpoint, count)
	if copy(endpoints, others); place >= 0 {
		t.forget(others[place])
		endpoints[place] = e
	} else {
		endpoints[count-1] = e
	}
	t.stats.Endpoints, t.bytes, t.due = total, size, min(t.due, t.deadline(e))
	t.publish(key, endpoints, b)
	return true
}

// forget makes the next message for an endpoint be read in full.
func (t *table) forget(e *Endpoint) {
	if t.known[e.payload] == e {
		delete(t.known, e.payload)
	}
}

// remove takes the endpoints for which gone is true off a route, and returns how many.
func (t *table) remove(r *Route, gone func(*Endpoint) bool) int {
	if r == nil || !slices.ContainsFunc(r.Endpoints, gone) {
		return 0
	}
	var kept []*Endpoint
	for _, e := range r.Endpoints {
		if !gone(e) {
			kept = append(kept, e)
			continue
		}
		t.forget(e)
		t.stats.Endpoints--
		t.bytes -= len(r.Key) + len(e.packed)
	}
	t.publish(strings.Clone(r.Key), kept, r.balancing) // the key may share its memory with one that has gone
	return len(r.Endpoints) - len(kept)
}

// publish lets requests see a route's new endpoints. With none, the route is gone.
func (t *table) publish(key string, endpoints []*Endpoint, b balancing) {
	r := &Route{Key: key, Endpoints: endpoints, balancing: b, h2c: t.settings.H2C}
	r.Refused = slices.ContainsFunc(endpoints, (*Endpoint).refused)
	if len(endpoints) == 1 {
		r.only[0], r.Endpoints = endpoints[0], r.only[:]
	}
	old, wildcard := t.routes.get(key), 0
	if strings.HasPrefix(key, "*.") {
		wildcard = 1
	}
	if r.Refused {
		t.refusals.Add(1)
	}
	routes := t.routes
	if old == nil && routes.full() {
		if routes = routes.grown(); len(routes.slots) >= largeIndex {
			t.large.Store(&index{marks: routes.marks, slots: routes.slots})
		}
	}
	t.reading.Lock()
	if t.routes = routes; old != nil {
		t.wildcards -= wildcard
	}
	if len(endpoints) == 0 {
		t.routes.delete(key)
	} else {
		t.routes.set(r)
		t.depth, t.wildcards = max(t.depth, strings.Count(key, "/")), t.wildcards+wildcard
	}
	t.reading.Unlock()
	if old != nil && old.Refused {
		t.refusals.Add(-1)
	}
	t.dirty = true
}

func (t *table) unregister(payload []byte) {
	t.writing.Lock()
	defer t.writing.Unlock()
	if m := t.read(payload); m != nil {
		t.stats.Unregisters++
		e := &Endpoint{packed: m.pack()}
		for _, key := range m.uris {
			t.remove(t.routes.get(key), e.sameAddress)
		}
	}
}

// Evict takes an endpoint off a route, until it registers again.
func (t *table) Evict(r *Route, e *Endpoint) {
	t.writing.Lock()
	defer t.writing.Unlock()
	t.stats.Pruned += uint64(t.remove(t.routes.get(r.Key), func(other *Endpoint) bool { return other == e }))
}

func (t *table) deadline(e *Endpoint) time.Duration {
	if !e.ages() {
		return never
	}
	return e.seen + e.threshold(t.settings.StaleThreshold)
}

// pruneDue reports whether an endpoint may have expired. In a table that is being refreshed, that is seldom.
func (t *table) pruneDue(now time.Duration) bool {
	t.writing.Lock()
	defer t.writing.Unlock()
	return t.due <= now
}

// prune removes the endpoints that had expired by a time.
func (t *table) prune(by time.Duration) {
	t.writing.Lock()
	defer t.writing.Unlock()
	t.due = never
	expired := func(e *Endpoint) bool {
		deadline := t.deadline(e)
		if deadline > by {
			t.due = min(t.due, deadline)
		}
		return deadline <= by
	}
	for _, r := range t.routes.all() {
		t.stats.Pruned += uint64(t.remove(r, expired))
	}
}

// freshen gives each endpoint its whole threshold again, for a time in which its refreshes could not arrive.
func (t *table) freshen() {
	now := t.now()
	t.writing.Lock()
	defer t.writing.Unlock()
	for _, r := range t.routes.all() {
		for _, e := range r.Endpoints {
			e.seen = now
		}
	}
	t.dirty = t.dirty || t.routes.count() > 0
}

// touch has the snapshot written even if no message has come, since it dates the endpoints that do not age.
func (t *table) touch() {
	t.writing.Lock()
	defer t.writing.Unlock()
	t.dirty = t.dirty || t.routes.count() > 0
}
