package rt

import (
	"math/rand/v2"
	"reflect"
	"sync"
	"sync/atomic"
)

const maxHandles = 1 << 24 // of one process

// lastHandle starts at random, so that a handle from another Go runtime, such as a parent's or a dead sidecar's, names
// nothing here. No number is used twice, which makes a second release harmless.
var lastHandle atomic.Uint64

func init() { lastHandle.Store(rand.Uint64N(1 << 62)) }

// owner holds the handles of one host process.
type owner struct {
	mu      sync.Mutex
	entries map[uint64]*entry
	live    atomic.Int64 // entries that the host's program can see
}

// entry is shared by a process and those that it forked.
type entry struct {
	value    any
	owners   atomic.Int32
	internal bool // part of a call under way
}

// dropper is a value that has something to stop when its last handle goes.
type dropper interface{ drop() }

func newOwner() *owner { return &owner{entries: map[uint64]*entry{}} }

func (o *owner) add(value any, internal bool) uint64 {
	e, id := &entry{value: value, internal: internal}, lastHandle.Add(1)
	e.owners.Store(1)
	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case o.entries == nil:
		refuse(statusBroken, "the host has gone")
	case internal:
	case o.live.Load() >= maxHandles:
		refuse(statusBroken, "this process holds %d handles, which is the limit", maxHandles)
	default:
		o.live.Add(1)
	}
	o.entries[id] = e
	return id
}

func (o *owner) get(id uint64) any {
	o.mu.Lock()
	e := o.entries[id]
	o.mu.Unlock()
	if e == nil {
		refuse(statusBroken, "this handle is no longer valid: it was freed, or made before a fork, or its sidecar has ended")
	}
	return e.value
}

func (o *owner) release(id uint64) {
	o.mu.Lock()
	e := o.entries[id]
	delete(o.entries, id)
	o.mu.Unlock()
	if e == nil {
		return
	}
	if !e.internal {
		o.live.Add(-1)
	}
	e.release()
}

func (e *entry) release() {
	if e.owners.Add(-1) == 0 {
		if d, ok := e.value.(dropper); ok {
			d.drop()
		}
	}
}

// fork returns an owner of the same objects, as a child has its parent's descriptors.
func (o *owner) fork() *owner {
	child := newOwner()
	o.mu.Lock()
	defer o.mu.Unlock()
	for id, e := range o.entries {
		if !e.internal {
			e.owners.Add(1)
			child.entries[id] = e
		}
	}
	child.live.Store(int64(len(child.entries)))
	return child
}

func (o *owner) close() {
	o.mu.Lock()
	entries := o.entries
	o.entries = nil
	o.mu.Unlock()
	for _, e := range entries {
		e.release()
	}
}

// Handle reads a handle. A host's null is the zero T.
func Handle[T any](c *Call) (v T) {
	id := c.Uint()
	if id == 0 {
		return v
	}
	held := c.owner.get(id)
	v, ok := held.(T)
	if !ok {
		refuse(statusRefused, "expected %v, not %T", reflect.TypeFor[T](), held)
	}
	return v
}

// Object reads a handle and copies what it points to. A null is the zero T in a field, and refused as an argument.
func Object[T any](c *Call) (v T) {
	if p := Handle[*T](c); p != nil {
		return *p
	}
	if c.depth == 0 {
		refuse(statusRefused, "expected %v, not null", reflect.TypeFor[T]())
	}
	return v
}

// PutHandle writes a new handle to v, or a null if it is not present.
func (c *Call) PutHandle(v any, present bool) {
	var id uint64
	if present {
		id = c.owner.add(v, false)
		c.made = append(c.made, id)
	}
	c.PutUint(id)
}
