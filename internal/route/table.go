// Package route finds the route of a request, and names the endpoints seen beneath routes.
package route

import (
	"bytes"
	"slices"
	"strings"

	"graft/internal/message"
)

// Rule says which requests a route takes.
type Rule struct {
	// Host is a name in lower case with no port, or "" for any.
	Host string
	Path Pattern
	// Exact leaves out the paths below Path.
	Exact bool
	// Methods are the only ones taken, or nil for all. GET brings HEAD with it.
	Methods []string
}

// Lists reports whether the rule names a method.
func (r *Rule) Lists(method []byte) bool {
	for _, m := range r.Methods {
		if m == string(method) || m == "GET" && string(method) == "HEAD" {
			return true
		}
	}
	return false
}

// precedence orders the rules of one path, the most particular first.
func (r *Rule) precedence() int {
	n := 0
	if !r.Exact {
		n += 4
	}
	if r.Methods == nil {
		n += 2
	}
	if !slices.Contains(r.Methods, "HEAD") {
		n++
	}
	return n
}

// Table maps requests to values. The zero Table is empty. Once filled, it is safe for concurrent use.
type Table[T any] struct {
	hosts   map[string]*node[T]
	anyHost node[T]
}

type node[T any] struct {
	literals map[string]*node[T]
	named    *node[T]
	entries  []*entry[T]
}

type entry[T any] struct {
	Rule
	value T
}

// Add adds a route, unless one with an equal claim to some request is there, whose value it returns.
func (t *Table[T]) Add(rule Rule, value T) (rival T, ok bool) {
	n := &t.anyHost
	if rule.Host != "" {
		n = child(&t.hosts, rule.Host)
	}
	for _, p := range rule.Path.parts {
		if !p.named {
			n = child(&n.literals, p.text)
			continue
		}
		if n.named == nil {
			n.named = new(node[T])
		}
		n = n.named
	}
	for _, e := range n.entries {
		shared := slices.ContainsFunc(rule.Methods, func(m string) bool { return slices.Contains(e.Methods, m) })
		if e.Exact == rule.Exact && (shared || e.Methods == nil && rule.Methods == nil) {
			return e.value, false
		}
	}
	n.entries = append(n.entries, &entry[T]{rule, value})
	slices.SortStableFunc(n.entries, func(a, b *entry[T]) int { return a.precedence() - b.precedence() })
	return rival, true
}

func child[T any](children *map[string]*node[T], name string) *node[T] {
	if *children == nil {
		*children = map[string]*node[T]{}
	}
	if (*children)[name] == nil {
		(*children)[name] = new(node[T])
	}
	return (*children)[name]
}

// Match returns the route of a request. One with a host beats one without; then the longest path wins; then the one
// whose first differing segment is a literal. host is a Host field's value.
func (t *Table[T]) Match(host, method []byte, path *Path) (value T, ok bool) {
	for _, root := range t.roots(host) {
		if e := root.match(method, path, 0); e != nil {
			return e.value, true
		}
	}
	return value, false
}

// Allowed returns, as an Allow field lists them, the methods that have a route where Match found none.
func (t *Table[T]) Allowed(host []byte, path *Path) string {
	var methods []string
	for _, root := range t.roots(host) {
		methods = root.methods(methods, path, 0)
	}
	if slices.Contains(methods, "GET") {
		methods = append(methods, "HEAD")
	}
	slices.Sort(methods)
	return strings.Join(slices.Compact(methods), ", ")
}

// maxHost is the length of the longest DNS name.
const maxHost = 255

func (t *Table[T]) roots(host []byte) [2]*node[T] {
	if len(t.hosts) == 0 {
		return [2]*node[T]{&t.anyHost}
	}
	if i := bytes.LastIndexByte(host, ':'); i > bytes.LastIndexByte(host, ']') {
		host = host[:i]
	}
	var lower [maxHost]byte
	n := copy(lower[:], bytes.TrimSuffix(host, []byte(".")))
	for i := range n {
		lower[i] = message.Lower(lower[i])
	}
	return [2]*node[T]{t.hosts[string(lower[:n])], &t.anyHost}
}

// match visits each node at most once, so its cost is bounded by the table however long the path is.
func (n *node[T]) match(method []byte, path *Path, depth int) *entry[T] {
	if n == nil {
		return nil
	}
	if depth < path.Len() {
		best := n.literals[string(path.Segment(depth))].match(method, path, depth+1)
		if e := n.named.match(method, path, depth+1); e != nil && (best == nil || e.Path.Len() > best.Path.Len()) {
			best = e
		}
		if best != nil {
			return best
		}
	}
	for _, e := range n.entries {
		if (!e.Exact || depth == path.Len()) && (e.Methods == nil || e.Lists(method)) {
			return e
		}
	}
	return nil
}

func (n *node[T]) methods(methods []string, path *Path, depth int) []string {
	if n == nil {
		return methods
	}
	for _, e := range n.entries {
		if !e.Exact || depth == path.Len() {
			methods = append(methods, e.Methods...)
		}
	}
	if depth < path.Len() {
		methods = n.literals[string(path.Segment(depth))].methods(methods, path, depth+1)
		methods = n.named.methods(methods, path, depth+1)
	}
	return methods
}
