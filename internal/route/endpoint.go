package route

import (
	"bytes"
	"net/url"
	"slices"
	"strings"
	"sync"

	"graft/internal/compare"
)

// Limits on the segments that a Namer tells apart.
const (
	maxSiblings = 100
	// maxUnknownSiblings are those that were not found. They have room of their own, so that a scanner cannot crowd out
	// the real ones.
	maxUnknownSiblings = 20
	maxUnknown         = 200
	maxLiterals        = 4000
	maxDepth           = 12
	maxSegment         = 64
)

const (
	anyID = "{id}"
	// Rest ends a name that stands for many endpoints: those too deep to name, or too many that were not found.
	Rest = "..."
)

var knownMethods = []string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE", "QUERY",
	"PROPFIND", "PROPPATCH", "MKCOL", "COPY", "MOVE", "LOCK", "UNLOCK", "REPORT", "SEARCH", "PURGE"}

// OtherMethod stands for a method that is neither well known nor listed by its route.
const OtherMethod = "OTHER"

// Namer gives requests the name of their endpoint, such as "GET /users/{id}/orders". The path in a name is a valid
// Pattern, unless it ends in Rest, and is preceded by the route's host if that has one.
//
// A segment is an id if its route says so, if it looks like one, or if too many others have been seen in its place.
// The zero Namer is ready, and is safe for concurrent use.
type Namer struct {
	mu       sync.Mutex
	root     place
	literals int
	unknown  int
}

type place struct {
	escaped  string
	children map[string]*place
	unknown  int // children that were not found
	id       *place
}

// Witness tells a Namer more of a request. It is asked only about a segment that the Namer does not know.
type Witness interface {
	// Found reports whether the answer was other than 404.
	Found() bool
	// IsSecret reports whether a segment must stay out of names, which are stored.
	IsSecret(segment []byte) bool
}

// Append appends the name of the endpoint of a request that matched rule.
func (n *Namer) Append(name, method []byte, rule *Rule, path *Path, w Witness) []byte {
	if rule.Lists(method) || slices.ContainsFunc(knownMethods, func(m string) bool { return m == string(method) }) {
		name = append(name, method...)
	} else {
		name = append(name, OtherMethod...)
	}
	name = append(append(name, ' '), rule.Host...)
	if path.Len() == 0 {
		return append(name, '/')
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	at, parts := &n.root, rule.Path.parts
	for i := range path.Len() {
		name = append(name, '/')
		switch {
		case i < len(parts) && parts[i].named:
			name, at = append(append(append(name, '{'), parts[i].text...), '}'), at.idPlace()
		case i < len(parts):
			at = at.child(path.Segment(i))
			name = append(name, at.escaped...)
		case i >= maxDepth:
			return append(name, Rest...)
		default:
			if at = n.step(at, path.Segment(i), w); at == nil {
				return append(name, Rest...)
			}
			name = append(name, at.escaped...)
		}
	}
	return name
}

// step returns the place of a segment, or nil if there is no room to name it.
func (n *Namer) step(at *place, segment []byte, w Witness) *place {
	if next := at.children[string(segment)]; next != nil {
		return next
	}
	stem, _, _ := bytes.Cut(segment, []byte("."))
	switch {
	case len(segment) > maxSegment || compare.IsID(segment) || compare.IsID(stem), len(at.children)-at.unknown >= maxSiblings:
		return at.idPlace()
	case n.literals >= maxLiterals, !w.Found() && (at.unknown >= maxUnknownSiblings || n.unknown >= maxUnknown):
		return nil
	case w.IsSecret(segment):
		return at.idPlace()
	case !w.Found():
		at.unknown++
		n.unknown++
	}
	n.literals++
	return at.child(segment)
}

func (p *place) child(segment []byte) *place {
	next := p.children[string(segment)]
	if next == nil {
		if p.children == nil {
			p.children = map[string]*place{}
		}
		next = &place{escaped: url.PathEscape(string(segment))}
		p.children[string(segment)] = next
	}
	return next
}

func (p *place) idPlace() *place {
	if p.id == nil {
		p.id = &place{escaped: anyID}
	}
	return p.id
}

// SplitName returns the parts of an endpoint's name. All are empty if it is none.
func SplitName(name string) (method, host, path string) {
	method, rest, _ := strings.Cut(name, " ")
	i := strings.IndexByte(rest, '/')
	if i < 0 {
		return "", "", ""
	}
	return method, rest[:i], rest[i:]
}

// Refold returns a new name for each endpoint, given how many requests each had. Ids that look like words, such as user
// names, are known for what they are only once they have filled their place; this folds those that came before.
// A segment that has a good part of its place's requests is no id, and a first segment never is.
func Refold(requests map[string]int64) map[string]string {
	segments := make(map[string][]string, len(requests))
	for name := range requests {
		segments[name] = strings.Split(name, "/")
	}
	for depth := 2; depth <= maxDepth; depth++ {
		parent := func(s []string) string { return strings.Join(s[1:depth], "/") }
		counts, totals := map[string]map[string]int64{}, map[string]int64{}
		for name, s := range segments {
			if len(s) > depth {
				if counts[parent(s)] == nil {
					counts[parent(s)] = map[string]int64{}
				}
				counts[parent(s)][s[depth]] += requests[name]
				totals[parent(s)] += requests[name]
			}
		}
		for _, s := range segments {
			if len(s) > depth && len(counts[parent(s)]) > maxSiblings && counts[parent(s)][s[depth]]*20 < totals[parent(s)] {
				s[depth] = anyID
			}
		}
	}
	names := make(map[string]string, len(requests))
	for name, s := range segments {
		names[name] = strings.Join(s, "/")
	}
	return names
}
