package message

import (
	"bytes"
	"iter"
	"slices"
)

// Field is one header or trailer line.
type Field struct {
	Name []byte
	// Value has no white space at either end.
	Value []byte
	// Line is the field as HTTP/1 carried it, without the line end, so that it can be sent on byte for byte. It is
	// nil in a field that graft made, and whoever changes Name or Value clears it.
	Line []byte
}

// Is reports whether the field has the given name, in any case.
func (f *Field) Is(name string) bool { return EqualFold(f.Name, name) }

// Header is a list of fields in the order sent. A repeated name keeps its separate lines.
type Header []Field

// Get returns the value of the first field with the given name, in any case, or nil if there is none.
func (h Header) Get(name string) []byte {
	for i := range h {
		if h[i].Is(name) {
			return h[i].Value
		}
	}
	return nil
}

// Add appends a field that graft made. It is filled in where it lies, which append would not do.
func (h Header) Add(name, value []byte) Header {
	h = slices.Grow(h, 1)[:len(h)+1]
	f := &h[len(h)-1]
	f.Name, f.Value, f.Line = name, value, nil
	return h
}

// Delete removes, in place, the fields for which drop is true.
func (h Header) Delete(drop func(*Field) bool) Header {
	kept := 0
	for i := range h {
		if drop(&h[i]) {
			continue
		}
		if kept != i {
			h[kept] = h[i]
		}
		kept++
	}
	return h[:kept]
}

// Cookies yields the name and value of each cookie in the Cookie fields.
func (h Header) Cookies() iter.Seq2[[]byte, []byte] {
	return func(yield func(name, value []byte) bool) {
		for i := range h {
			if !h[i].Is("Cookie") {
				continue
			}
			for pair := range Split(h[i].Value, ';') {
				name, value := cut(pair, '=')
				if !yield(Trim(name), Trim(value)) {
					return
				}
			}
		}
	}
}

func (h Header) size() int {
	n := 0
	for i := range h {
		n += len(h[i].Name) + len(h[i].Value) + len(h[i].Line)
	}
	return n
}

// Split yields the members of a list, trimmed, leaving out empty ones (RFC 9110, section 5.6.1).
func Split(list []byte, separator byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for rest := list; len(rest) > 0; {
			var member []byte
			member, rest = cut(rest, separator)
			if member = Trim(member); len(member) > 0 && !yield(member) {
				return
			}
		}
	}
}

// Trim removes spaces and tabs from both ends.
func Trim(b []byte) []byte {
	for len(b) > 0 && (b[0] == ' ' || b[0] == '\t') {
		b = b[1:]
	}
	for len(b) > 0 && (b[len(b)-1] == ' ' || b[len(b)-1] == '\t') {
		b = b[:len(b)-1]
	}
	return b
}

// EqualFold reports whether a and b are equal apart from ASCII case. Unicode folding would let the Kelvin sign
// stand for "k".
func EqualFold[T string | []byte](a []byte, b T) bool {
	if len(a) != len(b) {
		return false
	}
	for i, c := range a {
		if d := b[i]; c != d && Lower(c) != Lower(d) {
			return false
		}
	}
	return true
}

// SameVariable reports whether CGI, PSGI and WSGI servers give two field names the same variable: they ignore
// case and read "_" as "-". A field that outsiders must not set has to be removed under all such spellings.
func SameVariable(a []byte, b string) bool {
	if len(a) != len(b) {
		return false
	}
	for i, c := range a {
		if c, d := Lower(c), Lower(b[i]); c != d && (!isDash(c) || !isDash(d)) {
			return false
		}
	}
	return true
}

func isDash(c byte) bool { return c == '-' || c == '_' }

// Lower returns the lower case of an ASCII letter, and any other byte as it is.
func Lower(c byte) byte {
	if c-'A' <= 'Z'-'A' {
		return c + 'a' - 'A'
	}
	return c
}

// IsToken reports whether b can be a method or a field name (RFC 9110, section 5.6.2).
func IsToken[T string | []byte](b T) bool {
	for i := range len(b) {
		if !tokenBytes[b[i]] {
			return false
		}
	}
	return len(b) > 0
}

// TokenLen returns the length of the token that b starts with.
func TokenLen(b []byte) int {
	for i, c := range b {
		if !tokenBytes[c] {
			return i
		}
	}
	return len(b)
}

var tokenBytes = func() (set [256]bool) {
	for _, c := range "!#$%&'*+-.^_`|~0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ" {
		set[c] = true
	}
	return set
}()

func cut(b []byte, separator byte) (before, after []byte) {
	if i := bytes.IndexByte(b, separator); i >= 0 {
		return b[:i], b[i+1:]
	}
	return b, nil
}
