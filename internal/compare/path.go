package compare

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

type selector uint8

const (
	byName selector = iota
	byIndex
	byAny
	// atEnd follows the last step of a path. Its index is the path's owner.
	atEnd
)

type step struct {
	by selector
	// deep means that any number of levels may come before the step, as after "..".
	deep bool
	// bracketed marks [0] and [*].
	bracketed bool
	name      string
	index     int
}

// A place is an element's index in its array, or one of these.
const (
	// inObject is the place of a member, which goes by its key.
	inObject = -1
	// anyPlace is the place of an element in an unordered array, which only a wildcard selects.
	anyPlace = -2
)

// Paths is a set of paths that are matched together, in one descent. It is immutable once made.
type Paths struct {
	// A state is an index into steps: the step that has to match next.
	steps  []step
	starts []int32
}

// ParsePaths parses paths as rules write them.
func ParsePaths(paths ...string) (*Paths, error) {
	p := new(Paths)
	for i, path := range paths {
		steps, err := parsePath(path)
		if err != nil {
			return nil, err
		}
		p.add(steps, i)
	}
	return p, nil
}

// LastNames returns, for each path, the last key that it spells out, or "" if it has none.
func (p *Paths) LastNames() []string {
	var names []string
	name := ""
	for _, s := range p.steps {
		switch s.by {
		case byName:
			// In a view, such a key is part of the field before it.
			if name == "" || !strings.HasPrefix(s.name, "#") {
				name = s.name
			}
		case atEnd:
			names, name = append(names, name), ""
		}
	}
	return names
}

func (p *Paths) add(steps []step, owner int) (start int32) {
	start = int32(len(p.steps))
	p.steps = append(append(p.steps, steps...), step{by: atEnd, index: owner})
	p.starts = append(p.starts, start)
	return start
}

// advance appends the states of a child to states, whose tail from the given offset holds those of its parent.
func (p *Paths) advance(states []int32, from int, key []byte, place int) []int32 {
	end := len(states)
	// States ascend, so a repeat can only be of the last one added.
	add := func(state int32) {
		if len(states) == end || states[len(states)-1] != state {
			states = append(states, state)
		}
	}
	for _, state := range states[from:end] {
		s := &p.steps[state]
		if s.deep {
			add(state)
		}
		if s.by == byAny || s.by == byIndex && s.index == place ||
			s.by == byName && place == inObject && s.name == string(key) {
			add(state + 1)
		}
	}
	return states
}

func (p *Paths) ends(states []int32) bool {
	return slices.ContainsFunc(states, func(state int32) bool { return p.steps[state].by == atEnd })
}

// descends reports whether a path has come this far by name, and goes on.
func (p *Paths) descends(states []int32) bool {
	return slices.ContainsFunc(states, func(state int32) bool { return !p.steps[state].deep })
}

// skipIndexes adds to the states from the given offset those that follow a [0] or [*]. A path needs neither where keys
// repeat, but one that has it must still find its secret.
func (p *Paths) skipIndexes(states []int32, from int) []int32 {
	for _, state := range states[from:] {
		if s := &p.steps[state]; s.bracketed && !s.deep {
			states = append(states, state+1)
		}
	}
	slices.Sort(states[from:])
	return states[:from+len(slices.Compact(states[from:]))]
}

func parsePath(path string) ([]step, error) {
	rest, ok := strings.CutPrefix(path, "$")
	if !ok {
		return nil, fmt.Errorf("path %q must start with $, as in $.items[*].id", path)
	}
	var steps []step
	for rest != "" {
		s, after, err := parseStep(rest)
		if err != nil {
			return nil, fmt.Errorf("path %q, at %q: %w", path, rest, err)
		}
		steps, rest = append(steps, s), after
	}
	return steps, nil
}

var errStep = errors.New(`expected .name, ..name, .*, [0], [*] or ["odd key"]`)

func parseStep(text string) (s step, rest string, err error) {
	text, s.deep = strings.CutPrefix(text, "..")
	if inner, ok := strings.CutPrefix(text, "["); ok {
		return parseBracket(s, inner)
	}
	if !s.deep {
		var ok bool
		if text, ok = strings.CutPrefix(text, "."); !ok {
			return s, "", errStep
		}
	}
	end := strings.IndexAny(text, ".[")
	if end < 0 {
		end = len(text)
	}
	switch name := text[:end]; {
	case name == "*":
		s.by = byAny
	case isPlainName([]byte(name)):
		s.name = name
	default:
		return s, "", errStep
	}
	return s, text[end:], nil
}

func parseBracket(s step, text string) (step, string, error) {
	if text != "" && (text[0] == '"' || text[0] == '\'') {
		name, rest, ok := unquote(text)
		if !ok || !strings.HasPrefix(rest, "]") {
			return s, "", errors.New(`a quoted key takes JSON's escapes, and ends with its quote and ]`)
		}
		s.name = name
		return s, rest[1:], nil
	}
	inner, rest, closed := strings.Cut(text, "]")
	s.bracketed = true
	if closed && inner == "*" {
		s.by = byAny
		return s, rest, nil
	}
	index, err := strconv.ParseUint(inner, 10, 31)
	if !closed || err != nil {
		return s, "", errStep
	}
	s.by, s.index = byIndex, int(index)
	return s, rest, nil
}

// unquote reads the string that starts text, in either kind of quote.
func unquote(text string) (name, rest string, ok bool) {
	literal := []byte{'"'}
	for i := 1; i < len(text); i++ {
		switch c := text[i]; {
		case c == text[0]:
			var t Tree
			if t.ParseJSON(append(literal, '"')) != nil {
				return "", "", false
			}
			return string(t.Root().Text()), text[i+1:], true
		case c == '"':
			literal = append(literal, '\\', c)
		case c == '\\' && i+1 < len(text):
			if i++; text[i] != '\'' {
				literal = append(literal, c)
			}
			literal = append(literal, text[i])
		default:
			literal = append(literal, c)
		}
	}
	return "", "", false
}

// isPlainName reports whether a key can follow a dot without quotes.
func isPlainName(key []byte) bool {
	for i := 0; i < len(key); {
		if c := key[i]; isAlnum(c) || c == '_' || c == '-' || c == '@' || c == '#' || c == '$' {
			i++
			continue
		}
		r, size := utf8.DecodeRune(key[i:])
		if !unicode.IsLetter(r) {
			return false
		}
		i += size
	}
	return len(key) > 0
}

// appendKeyStep appends the step that selects key, which is valid UTF-8.
func appendKeyStep(dst, key []byte) []byte {
	if isPlainName(key) {
		return append(append(dst, '.'), key...)
	}
	return append(AppendQuoted(append(dst, '['), key), ']')
}
