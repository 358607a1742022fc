package config

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	// goccy/go-yaml reads {servers: [http://host:1]} as a list of mappings.
	"go.yaml.in/yaml/v4"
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
	var root *node
	d.converted = map[*yaml.Node]*node{}
	for documents := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := documents.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			d.syntaxError(text, err)
			return nil
		}
		if n := d.convert(&document); n != nil && root != nil {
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
	var located *yaml.LoadError
	if errors.As(err, &located) {
		line, cause = max(located.Mark.Line, 1), "this is not YAML: "+located.Message
		if from := located.ContextMark.Line; from > 0 && from < line {
			cause += fmt.Sprintf(" (%s that begins on line %d)", located.ContextMsg, from)
		}
	}
	if lines := bytes.Split(text, []byte("\n")); line >= 1 && line <= len(lines) {
		switch source := lines[line-1]; {
		case tabIndent.Match(source):
			cause = "YAML is indented with spaces, and this line has a tab"
		case bytes.HasPrefix(source, []byte("```")):
			cause = "this line is Markdown, not YAML: remove it"
		case bytes.HasPrefix(bytes.TrimSpace(source), []byte("//")):
			cause = "a comment starts with #, not //"
		case bytes.Contains(bytes.Join(lines[max(line-2, 0):line], nil), []byte("\u00a0")):
			cause = "this line or the one before has a no-break space, where YAML needs a plain one"
		case unquotedPath.Match(source):
			cause = `a path with { or [ in it needs quotes here, as in path: "/prices/{id}"`
		}
	}
	d.failAt(line, "%s", cause)
}

// convert makes one node of each anchor, however often it is referred to.
func (d *decoder) convert(from *yaml.Node) *node {
	n := &node{line: from.Line, text: from.Value}
	switch {
	case from.Kind == yaml.DocumentNode && len(from.Content) > 0:
		return d.convert(from.Content[0])
	case from.Kind == yaml.AliasNode:
		target, done := d.converted[from.Alias]
		if !done {
			d.fail(n, "*%s is inside the value that it refers to", from.Value)
		}
		return target
	case strings.HasPrefix(from.Tag, "!") && !strings.HasPrefix(from.Tag, "!!"):
		d.fail(n, "graft knows no tag %s", from.Tag)
	case from.Kind == yaml.SequenceNode:
		n.kind = list
		for _, item := range from.Content {
			n.items = append(n.items, d.convert(item))
		}
	case from.Kind == yaml.MappingNode:
		d.convertMapping(n, from.Content)
	case from.Kind != yaml.ScalarNode || from.ShortTag() == "!!null":
		n = nil
	}
	if from.Anchor != "" {
		d.converted[from] = n
	}
	return n
}

func (d *decoder) convertMapping(n *node, pairs []*yaml.Node) {
	var merged []*node
	n.kind = mapping
	lines := map[string]int{}
	for i := 0; i+1 < len(pairs); i += 2 {
		key, value := pairs[i], d.convert(pairs[i+1])
		switch first, repeated := lines[key.Value]; {
		case key.Kind != yaml.ScalarNode:
			d.failAt(key.Line, "a key must be a plain name")
		case key.ShortTag() == "!!merge":
			merged = append(merged, d.items(value)...)
		case repeated:
			d.failAt(key.Line, "%q is already set on line %d", key.Value, first)
		default:
			lines[key.Value], n.entries = key.Line, append(n.entries, entry{key.Value, key.Line, value})
		}
	}
	for _, source := range merged {
		for _, e := range d.entries(source, "<<") {
			if _, own := lines[e.key]; !own {
				lines[e.key], n.entries = e.line, append(n.entries, e)
			}
		}
	}
}
