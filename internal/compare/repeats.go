package compare

import (
	"bytes"
	"slices"
)

// Layout says what the keys of a Tree's objects mean.
type Layout uint8

// The layouts.
const (
	// Plain is JSON's: members are paired by key, and their order means nothing.
	Plain Layout = iota
	// Repeats takes the members with one key for a list, which a path reaches by that key alone. So a path holds
	// whether a form's field or a message's comes once or many times.
	Repeats
	// Markup is Repeats where the order of different keys counts too.
	Markup
)

// lists compares two objects whose keys may repeat.
func (c *Comparer) lists(i, j uint32) bool {
	base := len(c.ints)
	as, bs := c.byKey(c.legacy, i), c.byKey(c.port, j)
	same, alike := true, true
	for (len(as) > 0 || len(bs) > 0) && (same || !c.quiet) {
		var key []byte
		if len(as) > 0 {
			key = Value{c.legacy, as[0]}.Key()
		}
		if len(bs) > 0 && (len(as) == 0 || bytes.Compare(Value{c.port, bs[0]}.Key(), key) < 0) {
			key = Value{c.port, bs[0]}.Key()
		}
		m, n := c.legacy.run(as, key), c.port.run(bs, key)
		same, alike = c.list(as[:m], bs[:n]) && same, alike && m == n
		as, bs = as[m:], bs[n:]
	}
	c.ints = c.ints[:base]
	if same && alike && c.legacy.Layout == Markup && !c.sameSequence(i, j) {
		return c.excuse(asUnordered) || c.differ(KindOrder, i, j)
	}
	return same
}

func (c *Comparer) byKey(t *Tree, object uint32) []uint32 {
	list := c.siblings(t, object+1, int(t.nodes[object].size))
	slices.SortFunc(list, func(a, b uint32) int {
		if order := bytes.Compare(t.key(&t.nodes[a]), t.key(&t.nodes[b])); order != 0 {
			return order
		}
		return int(a) - int(b)
	})
	return list
}

// run returns how many of the leading members have the key.
func (t *Tree) run(members []uint32, key []byte) (n int) {
	for n < len(members) && string(t.key(&t.nodes[members[n]])) == string(key) {
		n++
	}
	return n
}

// list compares the members that have one key.
func (c *Comparer) list(as, bs []uint32) bool {
	switch {
	case len(as) == 1 && len(bs) == 1:
		return c.child(as[0], bs[0], inObject)
	case len(bs) == 0:
		return len(c.dropEchoes(c.legacy, as)) == 0 || c.lone(as[0], false)
	case len(as) == 0:
		return len(c.dropEchoes(c.port, bs)) == 0 || c.lone(bs[0], true)
	}
	c.enter(as[0], false, inObject)
	c.frames[len(c.frames)-1].list = true
	same := c.elements(as[0], bs[0], as, bs)
	c.leave()
	return same
}

// sameSequence takes two objects of one size.
func (c *Comparer) sameSequence(parentA, parentB uint32) bool {
	as, bs := c.legacy.nodes, c.port.nodes
	for i, j := parentA+1, parentB+1; i < as[parentA].next; i, j = as[i].next, bs[j].next {
		if !c.sameKey(&as[i], &bs[j]) {
			return false
		}
	}
	return true
}

// isDataKey reports whether a key is one of an open-ended set. Where keys repeat, a small number is a field's.
func (c *Comparer) isDataKey(key []byte) bool {
	return IsID(key) && (c.legacy.Layout == Plain || len(key) > 5)
}
