package compare

import (
	"fmt"
	"slices"
)

// Field is a path that selects one value.
type Field []step

// ParseField parses a path as rules write it, but with no "*" or "..".
func ParseField(path string) (Field, error) {
	steps, err := parsePath(path)
	if err == nil && slices.ContainsFunc(steps, func(s step) bool { return s.deep || s.by == byAny }) {
		return nil, fmt.Errorf("%q can select several values, and one is needed", path)
	}
	return steps, err
}

// Find returns the value at f, if there is one.
func (f Field) Find(v Value) (Value, bool) {
	if len(f) == 0 {
		return v, true
	}
	if s, i := f[0], 0; s.by == byName && v.Type() == Object || s.by == byIndex && v.Type() == Array {
		for child := range v.Children() {
			if s.by == byName && string(child.Key()) == s.name || s.by == byIndex && i == s.index {
				return f[1:].Find(child)
			}
			i++
		}
	}
	return v, false
}
