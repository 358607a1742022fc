// Package compare finds where two answers disagree, and names each disagreement by its cause: a path and a kind.
//
// It knows values, texts and rules, and nothing of HTTP messages. It imports only the standard library, because
// bindings are built with a copy of it.
//
// Rules only loosen, so they are looked up when a difference is found and cost nothing where the sides are the same.
package compare

// Difference is one cause of a mismatch. Path and Kind name the cause, and are the same wherever it shows.
type Difference struct {
	// Path is "status", "header:Name", "trailer:Name", or a path in rule syntax that selects the field of the body.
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
	KindAttributes  = "attributes"   // a cookie that is set with other attributes
	KindLine        = "line"         // a line of text
	KindSpacing     = "spacing"      // texts that differ only in white space at their ends
	KindBytes       = "bytes"        // bodies that are compared as a whole
	KindCoding      = "coding"       // a content coding that cannot be undone, and that the sides do not share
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

	legacy, port *Tree
	// quiet means that the walk only asks whether values agree, and stops at the first that do not.
	quiet bool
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
	for i := range rules.list {
		if r := &rules.list[i]; r.appliesTo(&call) {
			c.active = append(c.active, int32(i))
			if r.header == "" {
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

// IgnoresBody reports whether a rule ignores the whole body.
func (c *Comparer) IgnoresBody() bool { return c.ruled(asIgnored) }

// TrimsBody reports whether a rule trims the whole body.
func (c *Comparer) TrimsBody() bool { return c.ruled(asTrimmed) }

// ExcusesHeader reports whether an echo or a rule accounts for a header that differs. Nil is an absent value.
func (c *Comparer) ExcusesHeader(name, legacy, port []byte) bool {
	both := legacy != nil && port != nil
	for _, i := range c.active {
		r := &c.rules.list[i]
		if r.header == "" || !equalLower(name, r.header) {
			continue
		}
		if r.as == asIgnored || both && (r.excuses(legacy, port) || r.as == asUnordered && sameMembers(legacy, port)) {
			return true
		}
	}
	if both {
		return c.differByEcho(legacy, port)
	}
	if legacy == nil {
		legacy = port
	}
	return c.isAdded(name, legacy) || c.isEcho(legacy)
}
