package compare

import (
	"hash/maphash"
	"math/bits"
	"slices"
)

// none is the index of a node that does not exist.
const none = ^uint32(0)

// seed is random, so that no input can be built to collide.
var seed = maphash.MakeSeed()

// Values compares two values as the body, which paths call $, and reports whether they agree.
func (c *Comparer) Values(legacy, port Value) bool {
	c.legacy, c.port = legacy.tree, port.tree
	return c.value(legacy.index, port.index)
}

// child compares node i of legacy and node j of Go, which stand at the given place in the current values.
func (c *Comparer) child(i, j uint32, place int) bool {
	a, b := &c.legacy.nodes[i], &c.port.nodes[j]
	if a.typ == b.typ && a.typ < Array && string(c.legacy.scalar(a)) == string(c.port.scalar(b)) {
		return true
	}
	c.enter(i, false, place)
	same := c.value(i, j)
	c.leave()
	return same
}

// agree is child without a report.
func (c *Comparer) agree(i, j uint32, place int) bool {
	was := c.quiet
	c.quiet = true
	same := c.child(i, j, place)
	c.quiet = was
	return same
}

func (c *Comparer) value(i, j uint32) bool {
	a, b := &c.legacy.nodes[i], &c.port.nodes[j]
	switch {
	case a.typ != b.typ && (a.typ == Null || b.typ == Null):
		return c.differ(KindNull, i, j)
	case a.typ != b.typ:
		return c.isEchoMember(Value{c.legacy, i}) && c.isEchoMember(Value{c.port, j}) ||
			c.standsFor(Value{c.legacy, i}) == b.typ || c.differ(KindType, i, j)
	case a.typ == Object && c.legacy.Layout != Plain:
		return c.lists(i, j)
	case a.typ == Object:
		return c.object(i, j)
	case a.typ == Array:
		return c.array(i, j)
	}
	x, y := c.legacy.scalar(a), c.port.scalar(b)
	switch {
	case string(x) == string(y), a.typ == Number && SameNumber(x, y), a.typ != Bool && c.excused(x, y):
		return true
	case a.typ == String && c.differByEcho(x, y), c.excuse(asIgnored):
		return true
	case c.standsFor(Value{c.legacy, i}) != a.typ:
		return c.differ(KindType, i, j)
	case c.Fits(x, y):
		return true
	case a.typ == Number && !c.quiet && sameFloat(x, y):
		return c.differ(KindPrecision, i, j)
	}
	return c.differ(KindValue, i, j)
}

// differ reports a difference at the current value, and returns false, unless a rule ignores that value.
func (c *Comparer) differ(kind string, i, j uint32) bool {
	if c.excuse(asIgnored) {
		return true
	}
	if c.quiet || c.full() && c.call.Watch == nil {
		return false
	}
	if c.call.Censor != nil {
		c.call.Censor.Prepare()
	}
	if c.call.Watch != nil {
		c.watchValue(kind, i, j)
	}
	if path := c.cause(); c.isNew(path, kind) {
		legacy, port := c.display(kind, i, j)
		c.record(Difference{string(path), kind, legacy, port})
	}
	return false
}

// object pairs members by key. Members with one key pair up in the order written.
func (c *Comparer) object(parentA, parentB uint32) bool {
	as, bs := c.legacy.nodes, c.port.nodes
	i, endA, j, endB := parentA+1, as[parentA].next, parentB+1, bs[parentB].next
	left, same := int(bs[parentB].size), true
	for ; i < endA && j < endB && c.sameKey(&as[i], &bs[j]); i, j, left = as[i].next, bs[j].next, left-1 {
		if same = c.child(i, j, inObject) && same; !same && c.quiet {
			return false
		}
	}
	if i == endA && j == endB {
		return same
	}

	base := len(c.ints)
	var index members
	c.indexMembers(&index, j, left)
	for ; i < endA && (same || !c.quiet); i = as[i].next {
		j := c.takeMember(&index, &as[i])
		if j == none {
			j = c.takeFitting(&index, parentA, i)
		}
		if j != none {
			same = c.child(i, j, inObject) && same
			left--
		} else {
			same = c.lone(i, false) && same
		}
	}
	for k := 0; left > 0 && k < len(index.nodes) && (same || !c.quiet); k++ {
		if j := index.nodes[k]; j != none {
			same = c.lone(j, true) && same
		}
	}
	c.ints = c.ints[:base]
	return same
}

func (c *Comparer) sameKey(a, b *node) bool {
	return a.tag == b.tag && string(c.legacy.key(a)) == string(c.port.key(b))
}

// lone handles a member that only one side has.
func (c *Comparer) lone(n uint32, inPort bool) bool {
	v := Value{c.tree(inPort), n}
	if c.isEchoMember(v) {
		return true
	}
	kind, kindNull, i, j := KindMissing, KindMissingNull, n, none
	if inPort {
		kind, kindNull, i, j = KindExtra, KindExtraNull, none, n
	}
	if v.Type() == Null {
		kind = kindNull
	}
	c.enter(n, inPort, inObject)
	same := c.differ(kind, i, j)
	c.leave()
	return same
}

// members finds the members of one of Go's objects by key: in a chained hash table, or if they are few by their tags.
type members struct {
	// nodes is in the order written, with none for those taken. A link is a position in nodes plus one, or zero.
	nodes, links, buckets []uint32
}

// Up to this many members, a scan costs less than making the table.
const smallObject = 24

func (m *members) bucket(t *Tree, n *node) *uint32 {
	return &m.buckets[maphash.Bytes(seed, t.key(n))&uint64(len(m.buckets)-1)]
}

func (c *Comparer) indexMembers(m *members, first uint32, count int) {
	nodes := c.port.nodes
	if m.nodes = c.siblings(c.port, first, count); count <= smallObject {
		return
	}
	m.links, m.buckets = c.takeInts(count), c.takeInts(1<<bits.Len(uint(count)))
	clear(m.buckets)
	for k := count - 1; k >= 0; k-- {
		head := m.bucket(c.port, &nodes[m.nodes[k]])
		m.links[k], *head = *head, uint32(k+1)
	}
}

// takeMember removes and returns the first member with the key of a, or none.
func (c *Comparer) takeMember(m *members, a *node) uint32 {
	if m.buckets == nil {
		nodes := c.port.nodes
		for k, j := range m.nodes {
			if j != none && c.sameKey(a, &nodes[j]) {
				m.nodes[k] = none
				return j
			}
		}
		return none
	}
	for link := m.bucket(c.legacy, a); *link != 0; link = &m.links[*link-1] {
		k := *link - 1
		if j := m.nodes[k]; j != none && c.sameKey(a, &c.port.nodes[j]) {
			*link, m.nodes[k] = m.links[k], none
			return j
		}
	}
	return none
}

// takeInts returns n integers from the stack. They stay usable if the stack later moves, as only their taker uses them.
func (c *Comparer) takeInts(n int) []uint32 {
	base := len(c.ints)
	c.ints = slices.Grow(c.ints, n)[:base+n]
	return c.ints[base : base+n : base+n]
}

func (c *Comparer) siblings(t *Tree, first uint32, count int) []uint32 {
	list, nodes := c.takeInts(count), t.nodes
	for k := range list {
		list[k], first = first, nodes[first].next
	}
	return list
}

func (c *Comparer) array(i, j uint32) bool {
	base := len(c.ints)
	as := c.siblings(c.legacy, i+1, int(c.legacy.nodes[i].size))
	bs := c.siblings(c.port, j+1, int(c.port.nodes[j].size))
	same := c.elements(i, j, as, bs)
	c.ints = c.ints[:base]
	return same
}

// elements compares two lists, which nodes i and j stand for in a report.
func (c *Comparer) elements(i, j uint32, as, bs []uint32) (same bool) {
	if len(as) != len(bs) {
		c.lengths = [2]int{len(as), len(bs)}
		as, bs = c.dropEchoes(c.legacy, as), c.dropEchoes(c.port, bs)
	}
	sized := len(as) == len(bs) || c.surplusIgnored(as, bs) || c.differ(KindLength, i, j)
	switch {
	case !sized && c.quiet:
	case c.ruled(asUnordered):
		same = c.unordered(as, bs)
	case !sized && c.isSubsequence(as, bs):
		// The elements after a gap would all seem to differ, each field a cause of its own.
	default:
		same = c.ordered(i, j, as, bs)
	}
	return sized && same
}

func (c *Comparer) ordered(i, j uint32, as, bs []uint32) bool {
	before, wrong := len(c.found), 0
	for k := range min(len(as), len(bs)) {
		if !c.child(as[k], bs[k], k) {
			if wrong++; c.quiet {
				return false
			}
		}
	}
	if wrong > 1 && len(as) == len(bs) && c.isPermutation(as, bs) {
		c.found = c.found[:before]
		return c.differ(KindOrder, i, j)
	}
	return wrong == 0
}

// surplusIgnored reports whether rules ignore every element past the end of the shorter array.
func (c *Comparer) surplusIgnored(as, bs []uint32) bool {
	ignored := c.bodyModes&asIgnored != 0
	for k := min(len(as), len(bs)); ignored && k < max(len(as), len(bs)); k++ {
		c.enter(0, false, k)
		ignored = c.excuse(asIgnored)
		c.leave()
	}
	return ignored
}

// isSubsequence reports whether the shorter array is the longer with some elements left out.
func (c *Comparer) isSubsequence(as, bs []uint32) bool {
	for k := 0; len(as) > 0 && len(bs) > 0; k++ {
		switch {
		case c.agree(as[0], bs[0], k):
			as, bs = as[1:], bs[1:]
		case len(as) > len(bs):
			as = as[1:]
		case len(as) < len(bs):
			bs = bs[1:]
		default:
			return false
		}
	}
	return true
}
