package route

import (
	"errors"
	"fmt"
	"strings"

	"graft/internal/message"
)

// Pattern is a route's path, such as /prices/{id}.
type Pattern struct {
	text  string
	parts []part
}

// part is a literal segment, decoded, or the name of one that matches any.
type part struct {
	text  string
	named bool
}

// ParsePattern reads a route's path.
func ParsePattern(text string) (Pattern, error) {
	p := Pattern{text: text}
	if !strings.HasPrefix(text, "/") {
		return p, fmt.Errorf("path %q must start with /", text)
	}
	for segment := range strings.SplitSeq(text[1:], "/") {
		name, opens := strings.CutPrefix(segment, "{")
		name, closes := strings.CutSuffix(name, "}")
		literal := string(message.AppendUnescaped(nil, []byte(segment)))
		var err error
		switch {
		case segment == "":
		case opens && closes && message.IsToken(name) && !strings.ContainsAny(name, ".*"):
			p.parts = append(p.parts, part{name, true})
		case strings.ContainsAny(segment, "{}"):
			err = errors.New("a {name} must be one whole segment")
		case strings.ContainsAny(segment, "?#"):
			err = errors.New("routes match no query")
		case strings.Contains(segment, "*"):
			err = errors.New("a path already matches all below it, and {name} matches one segment; for a real * write %2A")
		case literal == "." || literal == "..":
			err = errors.New("dot segments never match")
		default:
			p.parts = append(p.parts, part{text: literal})
		}
		if err != nil {
			return p, fmt.Errorf("path %q: %w", text, err)
		}
	}
	return p, nil
}

// String returns the pattern as it was written.
func (p Pattern) String() string { return p.text }

// Len returns the number of segments.
func (p Pattern) Len() int { return len(p.parts) }

// Named returns the positions of the segments written as {name}.
func (p Pattern) Named(name string) (positions []int) {
	for i, part := range p.parts {
		if part.named && part.text == name {
			positions = append(positions, i)
		}
	}
	return positions
}

// Covers reports whether every path that q matches begins with one that p matches.
func (p Pattern) Covers(q Pattern) bool {
	if len(p.parts) > len(q.parts) {
		return false
	}
	for i, part := range p.parts {
		if !part.named && part != q.parts[i] {
			return false
		}
	}
	return true
}
