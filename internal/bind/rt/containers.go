package rt

import (
	"cmp"
	"hash/maphash"
	"slices"
	"unsafe"
)

// count reads the length of a list or map. Every value takes at least a byte, which bounds it.
func (c *Call) count() (n int, present bool) {
	length := c.get32()
	if length == lengthNil {
		return 0, false
	}
	if uint64(length) > uint64(len(c.in.data)) {
		malformed()
	}
	return int(length), true
}

// room returns how many of n values to allocate for before they have been read. A count is only a claim, and nested
// lists could each claim the whole message.
func (c *Call) room(n int, size uintptr) int {
	limit := 1 << 12
	if c.depth <= 2 {
		limit += 8 * len(c.in.data)
	}
	return min(n, limit/int(max(size, 1)))
}

// Slice reads a slice.
func Slice[E any](c *Call, get func(*Call) E) []E {
	n, present := c.count()
	if !present {
		return nil
	}
	c.Enter()
	var e E
	s := make([]E, 0, c.room(n, unsafe.Sizeof(e)))
	for range n {
		s = append(s, get(c))
	}
	c.Leave()
	return s
}

// Array reads exactly len(to) values.
func Array[E any](c *Call, to []E, get func(*Call) E) {
	if n, _ := c.count(); n != len(to) {
		malformed()
	}
	c.Enter()
	for i := range to {
		to[i] = get(c)
	}
	c.Leave()
}

// PutSlice writes a slice or an array. Hosts get nil as empty.
func PutSlice[E any](c *Call, s []E, put func(*Call, E)) {
	c.Enter()
	if len(s) > maxMessage {
		refuse(statusBroken, "a slice from Go is larger than the limit of 1 GiB")
	}
	c.put32(uint32(len(s)))
	for i := range s {
		put(c, s[i])
	}
	c.Leave()
}

// Map reads a map.
func Map[K comparable, V any](c *Call, key func(*Call) K, get func(*Call) V) (m map[K]V) {
	if n, room := MapSize[V](c); n >= 0 {
		m = make(map[K]V, room)
		FillMap(c, m, n, key, get)
	}
	return m
}

// MapSize begins to read a map, for a caller that makes the map itself, perhaps on its stack. n is -1 for nil.
func MapSize[V any](c *Call) (n, room int) {
	n, present := c.count()
	if !present {
		return -1, 0
	}
	c.Enter()
	var v V
	return n, c.room(n, 16+unsafe.Sizeof(v))
}

// FillMap ends what MapSize began, unless the map is nil.
func FillMap[K comparable, V any](c *Call, m map[K]V, n int, key func(*Call) K, get func(*Call) V) {
	for range n {
		k := key(c)
		m[k] = get(c)
	}
	c.Leave()
}

// PutMap writes a map in the order of its keys, so that equal maps are equal messages.
func PutMap[K cmp.Ordered, V any](c *Call, m map[K]V, key func(*Call, K), put func(*Call, V)) {
	c.Enter()
	keys := make([]K, 0, 8) // on the stack
	if len(m) > cap(keys) {
		keys = make([]K, 0, len(m))
	}
	for k := range m {
		keys = append(keys, k)
	}
	slices.Sort(keys)
	c.put32(uint32(len(keys)))
	for _, k := range keys {
		key(c, k)
		put(c, m[k])
	}
	c.Leave()
}

// Pointer reads a value that may be absent.
func Pointer[E any](c *Call, get func(*Call) E) *E {
	if !c.Bool() {
		return nil
	}
	v := get(c)
	return &v
}

// PutPointer writes a value that may be absent.
func PutPointer[E any](c *Call, p *E, put func(*Call, E)) {
	if c.PutBool(p != nil); p != nil {
		put(c, *p)
	}
}

var digestSeed = maphash.MakeSeed()

// Digest sums up an argument whose changes the host wants, or returns 0 if it wants none.
func Digest[T any](wanted bool, v T, put func(*Call, T)) uint64 {
	if !wanted {
		return 0
	}
	scratch := calls.Get().(*Call)
	scratch.out.data = scratch.out.data[:0]
	put(scratch, v)
	sum := maphash.Bytes(digestSeed, scratch.out.data)
	for _, blob := range scratch.out.blobs {
		sum = sum*31 + maphash.Bytes(digestSeed, blob)
	}
	scratch.recycle()
	return sum | 1
}

// PutChanged writes an argument back if it no longer has the digest that it came with.
func PutChanged[T any](c *Call, before uint64, v T, put func(*Call, T)) {
	changed := Digest(before != 0, v, put) != before
	if c.PutBool(changed); changed {
		put(c, v)
	}
}

// maxKept is the largest buffer that is kept for another call.
const maxKept = 64 << 10

func (c *Call) recycle() {
	if c.reset(); cap(c.out.data) > maxKept || cap(c.out.blobs) > maxKept/32 || cap(c.made) > maxKept/8 {
		return
	}
	calls.Put(c)
}
