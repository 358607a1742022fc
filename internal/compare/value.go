package compare

import "iter"

// Type is the type of a Value.
type Type uint8

// The types are those of JSON, onto which other formats map.
const (
	Null Type = iota
	Bool
	Number
	String
	Array
	Object
)

// Tree holds one value and all that is inside it, in memory that the next use reuses. The zero Tree is ready.
type Tree struct {
	// Layout is Plain after a parse. Trees that are compared have the same.
	Layout Layout
	// nodes is in document order, so the children of a node follow it. It has no pointers for the collector to scan.
	nodes []node
	// text holds every key and scalar.
	text []byte
	// states is scratch for Hide.
	states []int32
}

type node struct {
	typ    Type
	hidden bool
	// tag is a cheap digest of the key, which tells most keys of one object apart without reading them.
	tag           uint16
	keyAt, keyLen uint32
	// size is the length of a scalar's text, or the number of a container's children.
	at, size uint32
	// next is the index of the first node that is not inside this one.
	next uint32
}

const nodeSize = 24

// Root returns the value that the last successful parse read.
func (t *Tree) Root() Value { return Value{t, 0} }

// Held returns the bytes of memory that the tree holds.
func (t *Tree) Held() int { return cap(t.nodes)*nodeSize + cap(t.text) }

// All yields every value of the tree in document order, the root first.
func (t *Tree) All() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		for i := range t.nodes {
			if !yield(Value{t, uint32(i)}) {
				return
			}
		}
	}
}

func (t *Tree) key(n *node) []byte    { return t.text[n.keyAt : n.keyAt+n.keyLen] }
func (t *Tree) scalar(n *node) []byte { return t.text[n.at : n.at+n.size] }

// Hide hides the values that the paths select.
func (t *Tree) Hide(paths *Paths) {
	t.states = append(t.states[:0], paths.starts...)
	t.hide(paths, 0, 0)
}

// HideInEach takes each element of the root for the $ of the paths that do not begin with an element.
func (t *Tree) HideInEach(paths *Paths) {
	for element := range t.Root().Children() {
		t.states = t.states[:0]
		for _, start := range paths.starts {
			if !paths.steps[start].bracketed {
				t.states = append(t.states, start)
			}
		}
		t.hide(paths, element.index, 0)
	}
}

func (t *Tree) hide(paths *Paths, i uint32, from int) {
	end := len(t.states)
	if from == end {
		return
	}
	if t.Layout != Plain && t.nodes[i].keyLen > 0 {
		t.states = paths.skipIndexes(t.states, from)
		end = len(t.states)
	}
	// A protobuf message can pass for text, and then a path would go into it unseen.
	if paths.ends(t.states[from:]) || t.Layout == Repeats && t.nodes[i].typ == String && paths.descends(t.states[from:]) {
		Value{t, i}.Hide()
		return
	}
	n := &t.nodes[i]
	for child, index := i+1, 0; child < n.next; child, index = t.nodes[child].next, index+1 {
		place := index
		if n.typ == Object {
			place = inObject
		}
		t.states = paths.advance(t.states[:end], from, t.key(&t.nodes[child]), place)
		t.hide(paths, child, end)
	}
}

// Value is a place in a Tree. It and its slices last until the Tree is reused.
type Value struct {
	tree  *Tree
	index uint32
}

func (v Value) node() *node { return &v.tree.nodes[v.index] }

// Type returns the type of v.
func (v Value) Type() Type { return v.node().typ }

// Key returns the decoded name under which v stands in an object. Elsewhere it is empty.
func (v Value) Key() []byte { return v.tree.key(v.node()) }

// Text returns a string decoded, any other scalar as it was written, and nil for a container.
func (v Value) Text() []byte {
	if n := v.node(); n.typ < Array {
		return v.tree.scalar(n)
	}
	return nil
}

// Offsets returns where the key and the text of a scalar start in the source, after any opening quote.
func (v Value) Offsets() (key, text int) { return int(v.node().keyAt), int(v.node().at) }

// Children yields the elements of an array or the members of an object.
func (v Value) Children() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		for i, end := v.index+1, v.node().next; i < end; i = v.tree.nodes[i].next {
			if !yield(Value{v.tree, i}) {
				return
			}
		}
	}
}

// Hide keeps v and all inside it out of the displays of a Difference. Hidden values are still compared.
func (v Value) Hide() {
	inside := v.tree.nodes[v.index:v.node().next]
	for i := range inside {
		inside[i].hidden = true
	}
}

// Hidden reports whether v, or a value around it, was hidden.
func (v Value) Hidden() bool { return v.node().hidden }
