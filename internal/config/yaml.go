package config

import (
	"errors"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"

	"graft/internal/yamltext"
)

// perValue is how many bytes a key or a value takes, as a node and in a Config.
const perValue = 100

// node is a YAML value with its aliases and merges resolved. A scalar keeps its text: the key that it is under decides
// its type, so that a migration called "no" or "1.10" keeps its name. A nil *node is an absent or null value.
type node struct {
	kind     kind
	line     int
	text     string
	unquoted bool
	items    []*node
	entries  []entry
}

type entry struct {
	key   string
	line  int
	value *node
	// blank means that nothing at all follows the colon, not even null.
	blank bool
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
	dataLine = regexp.MustCompile(`(?m)^data:.*$`)
	// unexpanded is what a shell would have replaced.
	unexpanded = regexp.MustCompile(`^~/|(^|[/:@=])\$(\{\w|[A-Z_][A-Z0-9_]*\b)`)
)

// parse returns the one document of a file, or nil after an error.
func (d *decoder) parse(file []byte) *node {
	if root := d.skim(file); d.problems == nil {
		return root
	}
	return nil
}

// skim is parse, but returns nil only if the file is not one YAML document.
func (d *decoder) skim(file []byte) *node {
	var document *yaml.Node
	text, err := yamltext.Decode(file)
	if err == nil {
		document, err = yamltext.Parse(text, perValue)
	}
	if fault, ok := errors.AsType[*yamltext.Error](err); ok {
		d.failAt(fault.Line, "%s", fault.Cause)
		return nil
	}
	if document == nil {
		d.failAt(1, "the file is empty: it needs at least `upstreams` and `routes`")
		return nil
	}
	d.converted = map[*yaml.Node]*node{}
	return d.convert(document)
}

// convert makes one node of each anchor, however often it is referred to.
func (d *decoder) convert(from *yaml.Node) *node {
	n := &node{line: from.Line, text: from.Value, unquoted: yamltext.IsPlain(from)}
	d.checkTyping(from)
	switch {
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
	case yamltext.IsNull(from):
		n = nil
	}
	if from.Anchor != "" {
		d.converted[from] = n
	}
	return n
}

// checkTyping notes a name or a value that is valid YAML, and cannot be what its writer meant.
func (d *decoder) checkTyping(n *yaml.Node) {
	if cause := yamltext.Pasted(n); cause != "" {
		d.failAt(n.Line, "%s", cause)
	} else if yamltext.IsPlain(n) && strings.ContainsAny(n.Value, "$~") && unexpanded.MatchString(n.Value) {
		d.failAt(n.Line, "graft expands neither variables nor ~: write the value out, or put it in quotes if it is meant as it stands")
	}
}

func (d *decoder) convertMapping(n *node, pairs []*yaml.Node) {
	var merged []*node
	n.kind = mapping
	lines := map[string]int{}
	for i := 0; i+1 < len(pairs); i += 2 {
		key, value := pairs[i], d.convert(pairs[i+1])
		d.checkTyping(key)
		switch first, repeated := lines[key.Value]; {
		case key.Kind != yaml.ScalarNode:
			d.failAt(key.Line, "a key must be a plain name")
		case key.ShortTag() == "!!merge":
			merged = append(merged, d.items(value)...)
		case repeated:
			d.failAt(key.Line, "%q is already set on line %d", key.Value, first)
		default:
			lines[key.Value], n.entries = key.Line, append(n.entries, entry{key.Value, key.Line, value, value == nil && pairs[i+1].Value == ""})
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
