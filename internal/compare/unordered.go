package compare

import (
	"bytes"
	"cmp"
	"hash/maphash"
	"slices"
)

// item is an element of an unordered array.
type item struct {
	// hash leaves out all that the rules excuse, so elements that agree have the same one.
	hash uint64
	// rank is the sum of the times and numbers left out, so elements that agree sort near each other.
	rank float64
	// node is none once the element has a partner.
	node uint32
}

// window is how many partners with the same hash are tried for an element. Only a rule with a tolerance makes a
// try fail. The bound keeps the work linear, and can at worst report a mismatch where a cleverer pairing exists.
const window = 16

func byHash(a, b item) int {
	if a.hash != b.hash {
		return cmp.Compare(a.hash, b.hash)
	}
	return cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(a.node, b.node))
}

func byNode(a, b item) int { return cmp.Compare(a.node, b.node) }
func isPaired(a item) bool { return a.node == none }

// unordered compares elements whatever their order. It leaves a difference in their number to the caller.
func (c *Comparer) unordered(as, bs []uint32) bool {
	base := len(c.items)
	xs, ys, failed := c.unpaired(as, bs, c.quiet && len(as) == len(bs))
	same := !failed && (len(xs) == 0 || len(ys) == 0 || c.compareRest(xs, ys))
	c.items = c.items[:base]
	if same && c.call.Counted && !c.quiet && !slices.EqualFunc(as, bs, c.sameDigest) {
		c.excuse(asUnordered)
	}
	return same
}

func (c *Comparer) sameDigest(i, j uint32) bool {
	return c.digest(i, false, anyPlace).hash == c.digest(j, true, anyPlace).hash
}

func (c *Comparer) isPermutation(as, bs []uint32) bool {
	base := len(c.items)
	xs, _, failed := c.unpaired(as, bs, true)
	c.items = c.items[:base]
	return !failed && len(xs) == 0
}

// unpaired returns the elements that agree with none on the other side. If all need a partner, it fails at the first that has
// tried some in vain. Going on, and trying them again in compareRest, would multiply the work at each level of nested arrays.
func (c *Comparer) unpaired(as, bs []uint32, all bool) (xs, ys []item, failed bool) {
	xs, ys = c.sortedItems(as, false), c.sortedItems(bs, true)
	first := 0
	for i := range xs {
		x := &xs[i]
		for first < len(ys) && (isPaired(ys[first]) || ys[first].hash < x.hash) {
			first++
		}
		// Candidates that found no partner must not fill the window for ever.
		for mid := first + window/2; mid < len(ys) && ys[mid].hash == x.hash && ys[mid].rank < x.rank; mid++ {
			if !isPaired(ys[first]) && c.agree(x.node, ys[first].node, anyPlace) {
				break
			}
			first++
		}
		tried := false
		for k := first; k < min(first+window, len(ys)) && ys[k].hash == x.hash && !isPaired(*x); k++ {
			if isPaired(ys[k]) {
				continue
			}
			if tried = true; c.agree(x.node, ys[k].node, anyPlace) {
				x.node, ys[k].node = none, none
			}
		}
		if all && tried && !isPaired(*x) {
			return nil, nil, true
		}
	}
	return slices.DeleteFunc(xs, isPaired), slices.DeleteFunc(ys, isPaired), false
}

func (c *Comparer) sortedItems(nodes []uint32, inPort bool) []item {
	base := len(c.items)
	for _, n := range nodes {
		c.items = append(c.items, c.digest(n, inPort, anyPlace))
	}
	items := c.items[base:]
	slices.SortFunc(items, byHash)
	return items
}

// compareRest compares the elements that found no equal, each with its likeliest counterpart, so that the report
// names the field that differs rather than every field. Counterparts share a member that no other element has.
func (c *Comparer) compareRest(xs, ys []item) bool {
	slices.SortFunc(xs, byNode)
	slices.SortFunc(ys, byNode)
	base := len(c.items)
	for k, y := range ys {
		c.digestMembers(y.node, true, uint32(k))
	}
	clues := c.items[base:]
	slices.SortFunc(clues, byHash)

	same := true
	for i := 0; i < len(xs) && (same || !c.quiet); i++ {
		if k := c.counterpart(xs[i].node, clues, ys); k != none {
			same = c.child(xs[i].node, ys[k].node, anyPlace) && same
			xs[i].node, ys[k].node = none, none
		}
	}
	xs, ys = slices.DeleteFunc(xs, isPaired), slices.DeleteFunc(ys, isPaired)
	for i := 0; i < min(len(xs), len(ys)) && (same || !c.quiet); i++ {
		same = c.child(xs[i].node, ys[i].node, anyPlace) && same
	}
	return same
}

// counterpart returns the position in ys that most of the telling members of x point to, or none.
func (c *Comparer) counterpart(x uint32, clues, ys []item) uint32 {
	base := len(c.items)
	c.digestMembers(x, false, 0)
	best, lead := none, 0
	for _, m := range c.items[base:] {
		at, ok := slices.BinarySearchFunc(clues, m.hash, func(a item, hash uint64) int { return cmp.Compare(a.hash, hash) })
		if !ok || at+1 < len(clues) && clues[at+1].hash == m.hash || isPaired(ys[clues[at].node]) {
			continue
		}
		if lead == 0 {
			best = clues[at].node
		}
		if lead--; best == clues[at].node {
			lead += 2
		}
	}
	c.items = c.items[:base]
	return best
}

// digestMembers pushes an item for each child of an element, with owner as its node.
func (c *Comparer) digestMembers(element uint32, inPort bool, owner uint32) {
	t := c.tree(inPort)
	c.enter(element, inPort, anyPlace)
	for n, k := element+1, 0; n < t.nodes[element].next; n, k = t.nodes[n].next, k+1 {
		place := k
		if t.nodes[element].typ == Object {
			place = inObject
		}
		if hash := c.digest(n, inPort, place).hash; hash != 0 {
			c.items = append(c.items, item{hash: hash, node: owner})
		}
	}
	c.leave()
}

// digest hashes a child of the current value together with its key or place. An ignored child hashes to zero.
func (c *Comparer) digest(index uint32, inPort bool, place int) item {
	t := c.tree(inPort)
	n := &t.nodes[index]
	it := item{node: index}
	c.enter(index, inPort, place)
	defer c.leave()
	if c.ruled(asIgnored) {
		return it
	}
	if n.typ < Array {
		it.hash, it.rank = c.digestScalar(n.typ, t.scalar(n))
	}
	unordered := n.typ == Array && c.ruled(asUnordered)
	for child, k := index+1, 0; child < n.next; child, k = t.nodes[child].next, k+1 {
		place := k
		if unordered {
			place = anyPlace
		} else if n.typ == Object {
			place = inObject
		}
		part := c.digest(child, inPort, place)
		it.hash, it.rank = it.hash+part.hash, it.rank+part.rank
	}
	where := uint64(place)
	if place == inObject {
		where = maphash.Bytes(seed, t.key(n))
	}
	it.hash = maphash.Comparable(seed, [3]uint64{it.hash, where, uint64(n.typ)})
	return it
}

func (c *Comparer) digestScalar(typ Type, text []byte) (hash uint64, rank float64) {
	if c.ruled(asTrimmed) {
		text = trimSpace(text)
	}
	if c.ruled(asNumber) && isNumber(text) {
		return 0, toFloat(text)
	}
	if c.ruled(asTime) {
		if t, ok := parseTime(text); ok {
			return 0, float64(t.Unix()) + float64(t.Nanosecond())/1e9
		}
	}
	if c.ruled(asUUID) && isUUID(text) {
		return 0, 0
	}
	if typ != Number {
		return maphash.Bytes(seed, text), 0
	}
	d := parseDecimal(text)
	for _, digit := range d.digits {
		if digit != '.' {
			hash = hash*1099511628211 + uint64(digit)
		}
	}
	if d.negative {
		hash = ^hash
	}
	// Sums wrap, so every spelling of a huge exponent comes to the same.
	var huge uint64
	for _, digit := range bytes.TrimLeft(d.huge, "+-") {
		huge = huge*10 + uint64(digit-'0')
	}
	if d.huge != nil && d.huge[0] == '-' {
		huge = -huge
	}
	return maphash.Comparable(seed, [2]uint64{hash, uint64(d.exponent) + huge}), 0
}

// sameMembers reports whether two comma-separated lists differ only in order.
func sameMembers(a, b []byte) bool {
	sum := func(list []byte) (sum uint64) {
		for member := range bytes.SplitSeq(list, []byte(",")) {
			sum += maphash.Bytes(seed, trimSpace(member))
		}
		return sum
	}
	return sum(a) == sum(b)
}
