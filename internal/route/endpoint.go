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
	maxSegment         = 64
)

// MaxDepth is how many segments of a path are named.
const MaxDepth = 12

const (
	// AnyID stands in a name for a segment that was found to be an id.
	AnyID = "{id}"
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

// Witness tells a Namer more of a request.
type Witness interface {
	// Found reports whether the answer was other than 404.
	Found() bool
	// Secret reports, for each of the first segments of the path, whether it must stay out of names, which are stored.
	// It may be slow: it is asked at most once a request, with no lock held.
	Secret() [MaxDepth]bool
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
	if whole, ok := n.appendPath(name, rule, path, w.Found(), nil); ok {
		return whole
	}
	secret := w.Secret()
	name, _ = n.appendPath(name, rule, path, w.Found(), &secret)
	return name
}

// appendPath is not ok if it has a new segment to remember and secret is nil.
func (n *Namer) appendPath(name []byte, rule *Rule, path *Path, found bool, secret *[MaxDepth]bool) (_ []byte, ok bool) {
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
		case i >= MaxDepth:
			return append(name, Rest...), true
		default:
			segment := path.Segment(i)
			switch next := at.known(segment); {
			case next != nil:
				at = next
			case n.literals >= maxLiterals, !found && (at.unknown >= maxUnknownSiblings || n.unknown >= maxUnknown):
				return append(name, Rest...), true
			case secret == nil:
				return nil, false
			case secret[i]:
				at = at.idPlace()
			default:
				at = n.remember(at, segment, found)
			}
			name = append(name, at.escaped...)
		}
	}
	return name, true
}

// known returns the place of a segment that has been seen or is an id, or nil.
func (p *place) known(segment []byte) *place {
	if next := p.children[string(segment)]; next != nil {
		return next
	}
	stem, _, _ := bytes.Cut(segment, []byte("."))
	if len(segment) > maxSegment || compare.IsID(segment) || compare.IsID(stem) || len(p.children)-p.unknown >= maxSiblings {
		return p.idPlace()
	}
	return nil
}

func (n *Namer) remember(at *place, segment []byte, found bool) *place {
	if !found {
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
		p.id = &place{escaped: AnyID}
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
	for depth := 2; depth <= MaxDepth; depth++ {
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
				s[depth] = AnyID
			}
		}
	}
	names := make(map[string]string, len(requests))
	for name, s := range segments {
		names[name] = strings.Join(s, "/")
	}
	return names
}
