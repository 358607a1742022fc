package config

import (
	"bytes"
	"encoding/binary"
	"errors"
	"regexp"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/parser"
)

// node is a YAML value with its aliases and merges resolved. A scalar keeps its text: the key that it is under decides
// its type, so that a migration called "no" or "1.10" keeps its name. A nil *node is an absent or null value.
type node struct {
	kind    kind
	line    int
	text    string
	items   []*node
	entries []entry
}

type entry struct {
	key   string
	line  int
	value *node
}

type kind uint8

const (
	scalar kind = iota
	list
	mapping
)

func (k kind) String() string {
	return [...]string{"a single value", "a list", "a mapping of keys"}[k]
}

func (n *node) get(key string) *node {
	if n != nil {
		for _, e := range n.entries {
			if e.key == key {
				return e.value
			}
		}
	}
	return nil
}

// plain returns n as strings, slices and maps. It is called only on nodes whose shape has been checked.
func (n *node) plain() any {
	switch {
	case n == nil:
		return nil
	case n.kind == scalar:
		return n.text
	case n.kind == list:
		items := make([]any, len(n.items))
		for i, item := range n.items {
			items[i] = item.plain()
		}
		return items
	}
	entries := map[string]any{}
	for _, e := range n.entries {
		if e.value != nil {
			entries[e.key] = e.value.plain()
		}
	}
	return entries
}

var (
	dataLine     = regexp.MustCompile(`(?m)^data:.*$`)
	tabIndent    = regexp.MustCompile(`^ *\t`)
	unquotedPath = regexp.MustCompile(`[{,]\s*path:\s*[^"'\s][^\s,]*[{\[]`)
)

// parse returns the one document of a file, or nil after an error.
func (d *decoder) parse(text []byte) *node {
	text = toUTF8(text)
	if !utf8.Valid(text) {
		valid := len(text)
		for i, r := range string(text) {
			if r == utf8.RuneError {
				valid = i
				break
			}
		}
		d.failAt(1+bytes.Count(text[:valid], []byte("\n")), "this is not UTF-8: save the file as UTF-8")
		return nil
	}
	file, err := parser.ParseBytes(text, 0)
	if err != nil {
		d.syntaxError(text, err)
		return nil
	}
	var root *node
	d.anchors = map[string]*node{}
	for _, doc := range file.Docs {
		n := d.convert(doc.Body)
		if n != nil && root != nil {
			d.fail(n, "a second YAML document: graft reads one")
		} else if n != nil {
			root = n
		}
	}
	if root == nil && d.err() == nil {
		d.failAt(1, "the file is empty: it needs at least `upstreams` and `routes`")
	}
	if d.err() != nil {
		return nil
	}
	return root
}

// toUTF8 undoes what Windows editors and shells do to a file: a byte order mark, UTF-16 and CRLF.
func toUTF8(text []byte) []byte {
	var order binary.ByteOrder
	switch {
	case bytes.HasPrefix(text, []byte{0xff, 0xfe}):
		order = binary.LittleEndian
	case bytes.HasPrefix(text, []byte{0xfe, 0xff}):
		order = binary.BigEndian
	}
	if order != nil {
		units := make([]uint16, len(text)/2)
		for i := range units {
			units[i] = order.Uint16(text[2*i:])
		}
		text = []byte(string(utf16.Decode(units)))
	}
	return []byte(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimPrefix(string(text), "\ufeff")))
}

func (d *decoder) syntaxError(text []byte, err error) {
	line, cause := 1, err.Error()
	var located yaml.Error
	if errors.As(err, &located) && located.GetToken() != nil {
		line, cause = located.GetToken().Position.Line, located.GetMessage()
	}
	if lines := bytes.Split(text, []byte("\n")); line >= 1 && line <= len(lines) {
		switch source := lines[line-1]; {
		case tabIndent.Match(source):
			cause = "YAML is indented with spaces, and this line has a tab"
		case unquotedPath.Match(source):
			cause = `a path with { or [ in it needs quotes here, as in path: "/prices/{id}"`
		}
	}
	d.failAt(line, "%s", cause)
}

func (d *decoder) convert(from ast.Node) *node {
	if from == nil || from.GetToken() == nil {
		return nil
	}
	n := &node{line: from.GetToken().Position.Line}
	switch from := from.(type) {
	case *ast.NullNode, *ast.CommentGroupNode, *ast.DirectiveNode:
		return nil
	case *ast.TagNode:
		if !strings.HasPrefix(from.Start.Value, "!!") {
			d.fail(n, "graft knows no tag %s", from.Start.Value)
		}
		return d.convert(from.Value)
	case *ast.AnchorNode:
		n = d.convert(from.Value)
		d.anchors[from.Name.GetToken().Value] = n
	case *ast.AliasNode:
		name := from.Value.GetToken().Value
		target, ok := d.anchors[name]
		if !ok {
			d.fail(n, "*%s refers to no anchor: put a value that starts with * in quotes", name)
		}
		return target
	case *ast.SequenceNode:
		n.kind = list
		for _, item := range from.Values {
			n.items = append(n.items, d.convert(item))
		}
	case *ast.MappingNode:
		d.convertMapping(n, from.Values)
	case *ast.MappingValueNode:
		d.convertMapping(n, []*ast.MappingValueNode{from})
	case *ast.LiteralNode:
		n.text = from.Value.Value
	case *ast.StringNode:
		n.text = from.Value
	default:
		n.text = from.GetToken().Value
	}
	return n
}

func (d *decoder) convertMapping(n *node, pairs []*ast.MappingValueNode) {
	var merged []*node
	n.kind = mapping
	for _, pair := range pairs {
		value := d.convert(pair.Value)
		if pair.Key.IsMergeKey() {
			merged = append(merged, d.items(value)...)
			continue
		}
		key := &node{line: pair.Key.GetToken().Position.Line, text: pair.Key.GetToken().Value}
		if converted := d.convert(pair.Key); converted != nil {
			key = converted
		}
		if len(n.entries) == 0 {
			n.line = min(n.line, key.line)
		}
		n.entries = append(n.entries, entry{key.text, key.line, value})
	}
	for _, source := range merged {
		for _, e := range d.entries(source, "<<") {
			if !slices.ContainsFunc(n.entries, func(own entry) bool { return own.key == e.key }) {
				n.entries = append(n.entries, e)
			}
		}
	}
}
