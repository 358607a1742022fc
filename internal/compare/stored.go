package compare

import (
	"bytes"
	"time"
)

// Placeholder begins all that stands for a secret in a stored answer. The next "]" ends it.
const Placeholder = "[redacted"

// clockSlack is how long after legacy's answer its sample may have been taken.
const clockSlack = 10 * time.Second

// Fits reports whether legacy's answer is a stored one, and its text is Go's with placeholders for some parts.
func (c *Comparer) Fits(stored, text []byte) bool {
	if !c.call.Stored {
		return false
	}
	before, rest, found := bytes.Cut(stored, []byte(Placeholder))
	text, fits := bytes.CutPrefix(text, before)
	for found && fits && len(text) > 0 {
		_, rest, _ = bytes.Cut(rest, []byte("]"))
		// A secret is never empty.
		text = text[1:]
		if before, rest, found = bytes.Cut(rest, []byte(Placeholder)); !found {
			return bytes.HasSuffix(text, before)
		}
		_, text, fits = bytes.Cut(text, before)
	}
	return false
}

// standsFor returns the type of a value, or of the one whose placeholder it is.
func (c *Comparer) standsFor(v Value) Type {
	switch {
	case !c.call.Stored:
	case bytes.HasPrefix(v.Text(), []byte(Placeholder+"-number-")):
		return Number
	case bytes.HasPrefix(v.Text(), []byte(Placeholder+"-bool-")):
		return Bool
	}
	return v.Type()
}

// takeFitting removes and returns the first member left whose key fits that of a stored one, or none.
func (c *Comparer) takeFitting(m *members, object, member uint32) uint32 {
	key := Value{c.legacy, member}.Key()
	if !c.call.Stored || !bytes.Contains(key, []byte(Placeholder)) {
		return none
	}
next:
	for k, j := range m.nodes {
		if j == none || !c.Fits(key, Value{c.port, j}.Key()) {
			continue
		}
		for sibling := range (Value{c.legacy, object}).Children() {
			if c.sameKey(sibling.node(), &c.port.nodes[j]) {
				continue next
			}
		}
		m.nodes[k] = none
		return j
	}
	return none
}

// allows is rule.excuses, where a time in a stored answer may also have moved on with the clock.
func (c *Comparer) allows(r *rule, a, b []byte) bool {
	if r.excuses(a, b) {
		return true
	}
	if c.call.Age == 0 || r.as != asTime {
		return false
	}
	x, okX := parseTime(a)
	y, okY := parseTime(b)
	return okX && okY && x.Add(c.call.Age).Sub(y).Abs() <= r.span+clockSlack
}
