// Package compare finds where two answers disagree, and names each disagreement by its cause: a path and a kind.
//
// It knows values, texts and rules, and nothing of HTTP messages. It imports only the standard library, because
// bindings are built with a copy of it.
//
// Rules only loosen, so they are looked up when a difference is found and cost nothing where the sides are the same.
package compare

import (
	"slices"
	"time"
)

// Difference is one cause of a mismatch. Path and Kind name the cause, and are the same wherever it shows.
type Difference struct {
	// Path is "status", "header:Name", "trailer:Name", "cookie:name", "cookie:name;attribute", or a path in rule syntax
	// that selects the field of the body.
	Path string `json:"path"`
	Kind string `json:"kind"`
	// Legacy and Go show the first instance, shortened and safe to print.
	Legacy string `json:"legacy"`
	Go     string `json:"go"`
}

// The kinds of Difference. They are stored, so they never change.
const (
	KindValue       = "value"        // same type, other value
	KindPrecision   = "precision"    // numbers that differ only beyond what a float64 holds
	KindType        = "type"         // other type, and neither is null
	KindNull        = "null"         // null on one side, a value on the other
	KindMissing     = "missing"      // absent in Go
	KindExtra       = "extra"        // absent in legacy
	KindMissingNull = "missing-null" // null in legacy, absent in Go
	KindExtraNull   = "extra-null"   // absent in legacy, null in Go
	KindLength      = "length"       // arrays of different lengths
	KindOrder       = "order"        // the same elements in another order
	KindLine        = "line"         // a line of text
	KindSpacing     = "spacing"      // texts that differ only in white space at their ends
	KindBytes       = "bytes"        // bodies that are compared as a whole
	KindCoding      = "coding"       // a content coding that cannot be undone, and that the sides do not share
	KindLost        = "lost"         // a write of Go's that neither side finds afterwards
	KindCorrupt     = "corrupt"      // a body that is not what its content coding says
)

// MaxDifferences is how many causes one comparison reports.
const MaxDifferences = 64

// Absent and Redacted stand in a display for a value that is not there, and for one that must not be shown.
const (
	Absent   = "(absent)"
	Redacted = "[redacted]"
)

// Call describes the call whose two answers are compared.
type Call struct {
	// Status, Method and Route are held against each rule's When.
	Status int
	Method []byte
	Route  string
	Added  []Added
	// Censor, if set, keeps secrets out of the differences.
	Censor Censor
	// Counted means that the comparison counts toward Rules.Applied.
	Counted bool
	// Stored means that legacy's answer comes from a sample of the given Age. A placeholder in it stands for any value.
	Stored bool
	Age    time.Duration
	// Watch, if set, is told of every instance of every cause.
	Watch func(Instance)
}

// Censor is asked only once a difference is found. A slice that it returns need only last until its next call.
type Censor interface {
	// Prepare comes before each use of the other methods and of Value.Hidden, so that secrets can be sought late.
	Prepare()
	// SecretKey reports whether a key holds a secret.
	SecretKey(key []byte) bool
	// Clean returns a string or a number without its secrets.
	Clean(text []byte) []byte
	// CleanLine does so for a line of legacy's text (side 0) or Go's (side 1). Lines count from 1.
	CleanLine(side, number int, line []byte) []byte
}

// Comparer collects the differences between two answers. The zero Comparer is ready. It serves one goroutine at a
// time, and once warm allocates only for the differences that it finds.
type Comparer struct {
	rules *Rules
	call  Call
	// active is the indexes of the rules that apply to the call, and bodyModes what those with a path ask for.
	active    []int32
	bodyModes mode
	found     []Difference
	folds     []cause
	// credited has the rules that have been counted in this comparison.
	credited []bool

	legacy, port *Tree
	// quiet means that the walk only asks whether values agree, and stops at the first that do not.
	quiet bool
	// lengths are those of the two lists that are being reported as KindLength.
	lengths [2]int
	trail

	// ints and items are stacks: each level of the walk takes from the top, and gives back before it returns.
	ints  []uint32
	items []item
	// shown and cleaned are scratch for displays.
	shown, cleaned []byte
}

var noRules Rules

// Begin starts a comparison. The rules may be nil.
func (c *Comparer) Begin(rules *Rules, call Call) {
	if rules == nil {
		rules = &noRules
	}
	c.rules, c.call, c.found, c.folds = rules, call, c.found[:0], c.folds[:0]
	c.active, c.bodyModes, c.states = c.active[:0], 0, c.states[:0]
	c.credited = slices.Grow(c.credited[:0], len(rules.list))[:len(rules.list)]
	for i := range rules.list {
		c.credited[i] = false
		if r := &rules.list[i]; r.appliesTo(&call) {
			c.active = append(c.active, int32(i))
			if r.inBody {
				c.bodyModes |= r.as
				c.states = append(c.states, r.start)
			}
		}
	}
	c.startTrail()
}

// End returns the differences in the order found, in a slice that the caller owns, or nil if there are none.
func (c *Comparer) End() []Difference {
	const keep = 1 << 14
	if max(cap(c.ints), cap(c.items), cap(c.cleaned)) > keep {
		c.ints, c.items, c.cleaned = nil, nil, nil
	}
	c.call, c.legacy, c.port = Call{}, nil, nil
	if len(c.found) == 0 {
		return nil
	}
	return c.distinct()
}

// Add records a difference that the caller found, unless its cause is already there. The texts hold no secrets.
func (c *Comparer) Add(path, kind string, legacy, port []byte) {
	if c.isNew([]byte(path), kind) {
		from := excerptStart(legacy, port)
		c.found = append(c.found, Difference{path, kind, c.excerpt(legacy, from), c.excerpt(port, from)})
	}
}

func (c *Comparer) isNew(path []byte, kind string) bool {
	if c.isFolded(path, kind) {
		return false
	}
	for i := range c.found {
		if d := &c.found[i]; d.Kind == kind && d.Path == string(path) {
			return false
		}
	}
	return !c.full()
}

// IgnoresBody reports whether a rule ignores the whole body, which differs.
func (c *Comparer) IgnoresBody() bool { return c.excuse(asIgnored) }

// TrimsBody reports whether a rule trims the whole body.
func (c *Comparer) TrimsBody() bool { return c.ruled(asTrimmed) }

// ExcusesHeader reports whether an echo or a rule accounts for a header that differs. Nil is an absent value.
func (c *Comparer) ExcusesHeader(name, legacy, port []byte) bool {
	both := legacy != nil && port != nil
	for _, i := range c.active {
		r := &c.rules.list[i]
		if r.header != "" && equalLower(name, r.header) && c.covers(i, legacy, port) {
			return true
		}
	}
	if both {
		return c.differByEcho(legacy, port) || !equalLower(name, "set-cookie") && c.Fits(legacy, port)
	}
	if legacy == nil {
		legacy = port
	}
	return c.isAdded(name, legacy) || c.isEcho(legacy)
}

// ExcusesCookie reports whether a rule accounts for a cookie's value, or if one is named for an attribute, that differs.
// Nil is an absent value.
func (c *Comparer) ExcusesCookie(name, attribute, legacy, port []byte) bool {
	for _, i := range c.active {
		r := &c.rules.list[i]
		named := r.cookie == "*" || r.cookie != "" && r.cookie == string(name)
		if named && (equalLower(attribute, r.attribute) || r.attribute == "*" && len(attribute) > 0) && c.covers(i, legacy, port) {
			return true
		}
	}
	return c.Fits(legacy, port)
}

// covers applies a rule to two values outside the body.
func (c *Comparer) covers(index int32, legacy, port []byte) bool {
	r := &c.rules.list[index]
	covered := r.as == asIgnored ||
		legacy != nil && port != nil && (c.allows(r, legacy, port) || r.as == asUnordered && sameMembers(legacy, port))
	if covered {
		c.credit(int(index))
	}
	return covered
}
