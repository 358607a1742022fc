package registry

import (
	"hash/maphash"
	"slices"
	"sync/atomic"

	"graft/internal/upstream"
)

// index is the routes by key: a hash table with linear probing.
//
// In a large table each pointer that a request follows misses the cache and the TLB, which costs about 2% of the request. By
// way of a map there are four in a row. Here there is one, for a route with one endpoint: its slot holds all that the request needs.
type index struct {
	seed maphash.Seed
	// marks has a byte of each slot's hash, or 0 for a free slot. It is small enough to stay cached, so a search touches no
	// slot but the one that it finds.
	marks []uint8
	slots []slot // a power of two, and at most four fifths full
	// list has the routes mostly as they lie in memory, which makes a walk of them several times as fast.
	list []*Route
}

// slot is three cache lines.
type slot struct {
	route *Route
	group atomic.Pointer[upstream.Group] // the route's, once a request has needed it
	entry
}

type entry struct {
	packed string // the first endpoint's, from which the group is made
	hash   uint32
	h2c    bool
	// ends are those of the key, app, index and instance in text. What does not fit is left out, and ends at 0.
	ends  [4]uint8
	brief bool // the route has one endpoint, which may be called, and text has its ids
	text  [briefRoom]byte
}

const (
	briefRoom = 150
	minIndex  = 8
	// largeIndex is the fewest slots that do not stay in the cache.
	largeIndex = 4096
)

func newIndex(seed maphash.Seed, size int) index {
	slots := make([]slot, size)
	preferHugePages(slots)
	return index{seed: seed, marks: make([]uint8, size), slots: slots}
}

func markOf(hash uint32) uint8 { return max(uint8(hash>>24), 1) }

// search returns the place of a key, or else the free one where it belongs.
func (x *index) search(key []byte) (at int, hash uint32, found bool) {
	hash = uint32(maphash.Bytes(x.seed, key))
	mask, mark := len(x.marks)-1, markOf(hash)
	for at = int(hash) & mask; x.marks[at] != 0; at = (at + 1) & mask {
		if x.marks[at] != mark {
			continue
		}
		if s := &x.slots[at]; s.ends[0] > 0 && string(s.text[:s.ends[0]]) == string(key) || s.ends[0] == 0 && s.route.Key == string(key) {
			return at, hash, true
		}
	}
	return at, hash, false
}

// get returns the route with a key, or nil.
func (x *index) get(key string) *Route {
	if at, _, found := x.search([]byte(key)); found {
		return x.slots[at].route
	}
	return nil
}

func (x *index) full() bool { return len(x.list) >= len(x.slots)/5*4 }

// grown returns a copy with twice the room. Requests can go on reading x meanwhile.
func (x *index) grown() index {
	next := newIndex(x.seed, 2*len(x.slots))
	next.list = x.list
	for i, mask := 0, len(next.slots)-1; i < len(x.slots); i++ {
		if s := &x.slots[i]; x.marks[i] != 0 {
			at := int(s.hash) & mask
			for next.marks[at] != 0 {
				at = (at + 1) & mask
			}
			next.fill(at, s.route, &s.entry)
		}
	}
	return next
}

func (x *index) fill(at int, r *Route, e *entry) {
	s := &x.slots[at]
	x.marks[at], s.route, s.entry = markOf(e.hash), r, *e
	s.group.Store(nil)
}

// set adds a route, in place of any with its key. Only a replacement fits an index that is full.
func (x *index) set(r *Route) {
	at, hash, found := x.search([]byte(r.Key))
	if found {
		r.place = x.slots[at].route.place
		x.list[r.place] = r
	} else {
		r.place, x.list = len(x.list), append(x.list, r)
	}
	only := r.Endpoints[0]
	e := entry{packed: only.packed, hash: hash, h2c: r.h2c}
	text := e.text[:0]
	for i, part := range [...]string{r.Key, only.App(), only.Index(), only.Instance()} {
		if len(text)+len(part) > briefRoom {
			break
		}
		text = append(text, part...)
		e.ends[i], e.brief = uint8(len(text)), i == len(e.ends)-1 && len(r.Endpoints) == 1 && !r.Refused
	}
	x.fill(at, r, &e)
}

// delete closes the gap with the slots after it that a search would no longer reach.
func (x *index) delete(key string) {
	gap, _, found := x.search([]byte(key))
	if !found {
		return
	}
	last, place := len(x.list)-1, x.slots[gap].route.place
	x.list[last].place, x.list[place] = place, x.list[last]
	x.list = slices.Delete(x.list, last, last+1)

	mask := len(x.slots) - 1
	for at := (gap + 1) & mask; x.marks[at] != 0; at = (at + 1) & mask {
		if s := &x.slots[at]; (at-int(s.hash))&mask >= (at-gap)&mask {
			x.fill(gap, s.route, &s.entry)
			gap = at
		}
	}
	x.fill(gap, nil, new(entry))
	x.marks[gap] = 0
}

func (x *index) count() int { return len(x.list) }

// all returns a copy, which later changes leave alone.
func (x *index) all() []*Route { return slices.Clone(x.list) }

// Brief is all that a request needs of a route with one endpoint, so that it need not read the Route.
type Brief struct {
	// Group is nil if the route has no brief. It may then have several endpoints, or be refused.
	Group *upstream.Group
	// App, Index and Instance are the endpoint's, and lie in the Brief.
	App, Index, Instance []byte

	room [briefRoom]byte
}

func (s *slot) tell(b *Brief, pool *upstream.Pool) {
	b.room = s.text // first and whole, so that the slot's lines are fetched together and not one after another
	if b.Group = s.group.Load(); !b.Group.Of(pool) {
		b.Group = pool.Only((&Endpoint{packed: s.packed}).server(s.h2c))
		s.group.Store(b.Group)
	}
	key, app, index, instance := s.ends[0], s.ends[1], s.ends[2], s.ends[3]
	b.App, b.Index, b.Instance = b.room[key:app:app], b.room[app:index:index], b.room[index:instance:instance]
}
