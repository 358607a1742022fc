package short

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

const (
	maxProblems = 20        // reported at once
	maxNodes    = 5_000_000 // with aliases expanded
	maxDepth    = 100
)

// reader reads YAML nodes. It notes each mistake and goes on, so that one run reports them all.
type reader struct {
	problems []error
}

func (r *reader) fail(n *yaml.Node, format string, args ...any) {
	if len(r.problems) < maxProblems {
		r.problems = append(r.problems, fmt.Errorf("line %d: %s", n.Line, fmt.Sprintf(format, args...)))
	}
}

// parse returns the one document of a file, with no alias left in it.
func parse(text []byte) (*yaml.Node, error) {
	var root *yaml.Node
	for documents := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := documents.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, syntaxError(text, err)
		}
		if len(document.Content) == 0 || isNull(document.Content[0]) {
			continue
		}
		if root != nil {
			return nil, fmt.Errorf("line %d: a second YAML document: a datafile is one", document.Content[0].Line)
		}
		root = document.Content[0]
	}
	if root == nil {
		return nil, errors.New("the datafile is empty")
	}
	budget := maxNodes
	return root, resolve(root, 0, &budget)
}

func syntaxError(text []byte, err error) error {
	var located *yaml.LoadError
	if !errors.As(err, &located) {
		return fmt.Errorf("this is not YAML: %w", err)
	}
	line, cause := max(located.Mark.Line, 1), "this is not YAML: "+located.Message
	if lines := strings.Split(string(text), "\n"); line <= len(lines) {
		switch source := strings.TrimLeft(lines[line-1], " "); {
		case strings.HasPrefix(source, "\t"):
			cause = "YAML is indented with spaces, and this line has a tab"
		case strings.HasPrefix(source, "//"):
			cause = "a comment starts with #, not //"
		case strings.HasPrefix(source, "```"):
			cause = "this line is Markdown, not YAML: remove it"
		case strings.Contains(source+lines[max(line-2, 0)], "\u00a0"):
			cause = "this line or the one before has a no-break space, where YAML needs a plain one"
		}
	}
	return fmt.Errorf("line %d: %s", line, cause)
}

// resolve puts each alias's target in its place. It walks the targets again, so that the limits hold for what later
// code will walk.
func resolve(n *yaml.Node, depth int, budget *int) error {
	if *budget -= 1 + len(n.Value)/64; *budget < 0 || depth > maxDepth {
		return fmt.Errorf("line %d: with its aliases expanded, the datafile has over %d values or %d levels", n.Line, maxNodes, maxDepth)
	}
	if strings.HasPrefix(n.Tag, "!") && !strings.HasPrefix(n.Tag, "!!") {
		return fmt.Errorf("line %d: there is no tag %s: put a value that starts with ! in quotes", n.Line, n.Tag)
	}
	for i, child := range n.Content {
		if child.Kind == yaml.AliasNode {
			n.Content[i] = child.Alias
		}
		if err := resolve(n.Content[i], depth+1, budget); err != nil {
			return err
		}
	}
	return nil
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

type entry struct{ key, value *yaml.Node }

// entries returns the pairs of a mapping, with those that << merges into it.
func (r *reader) entries(n *yaml.Node, what string) []entry {
	if n.Kind != yaml.MappingNode {
		r.fail(n, "%s must be a mapping of keys", what)
		return nil
	}
	var own, merged []entry
	lines := map[string]int{}
	for i := 0; i+1 < len(n.Content); i += 2 {
		key, value := n.Content[i], n.Content[i+1]
		switch first, repeated := lines[key.Value]; {
		case key.Kind != yaml.ScalarNode:
			r.fail(key, "a key must be a plain name")
		case key.ShortTag() == "!!merge":
			for _, source := range items(value) {
				merged = append(merged, r.entries(source, "<<")...)
			}
		case repeated:
			r.fail(key, "%q is already set on line %d", key.Value, first)
		case strings.HasPrefix(key.Value, "\u00a0"):
			r.fail(key, "this line is indented with a no-break space, where YAML needs a plain one")
		default:
			lines[key.Value], own = key.Line, append(own, entry{key, value})
		}
	}
	for _, e := range merged {
		if _, set := lines[e.key.Value]; !set {
			lines[e.key.Value], own = e.key.Line, append(own, e)
		}
	}
	return own
}

// fields returns the values of a mapping that may have only some keys. A key with no value is a mistake: an empty
// `when` would otherwise match everyone.
func (r *reader) fields(n *yaml.Node, what string, valid ...string) map[string]*yaml.Node {
	fields := map[string]*yaml.Node{}
	for _, e := range r.entries(n, what) {
		switch {
		case !slices.Contains(valid, e.key.Value):
			r.fail(e.key, "unknown key %.60q: %s takes %s", e.key.Value, what, strings.Join(valid, ", "))
		case isNull(e.value):
			r.fail(e.key, "%s has no value", e.key.Value)
		default:
			fields[e.key.Value] = e.value
		}
	}
	return fields
}

// items returns the members of a list. A lone value stands for a list of one.
func items(n *yaml.Node) []*yaml.Node {
	if n.Kind == yaml.SequenceNode {
		return n.Content
	}
	return []*yaml.Node{n}
}

// scalar returns a single value as it is written, so that NO stays a country and 1.10 a version.
func (r *reader) scalar(n *yaml.Node, what string) (string, bool) {
	if n.Kind != yaml.ScalarNode || isNull(n) {
		r.fail(n, "%s needs a single value", what)
		return "", false
	}
	return n.Value, true
}

func parseBool(text string) (value, ok bool) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "yes", "on":
		return true, true
	case "false", "no", "off":
		return false, true
	}
	return false, false
}

func (r *reader) boolean(n *yaml.Node, what string) bool {
	value, ok := parseBool(n.Value)
	if !ok {
		r.fail(n, "%s must be true or false", what)
	}
	return value
}
