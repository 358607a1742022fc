package short

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"graft/internal/yamltext"
)

const (
	maxProblems = 20        // reported at once
	maxNodes    = 5_000_000 // with aliases expanded
	maxDepth    = 100
)

// About how many bytes are kept for an entry of a mapping, for an item of a list, and for a copy of a variable.
const perEntry, perItem, perVariable = 500, 150, 48

// reader reads YAML nodes. It notes each mistake and goes on, so that one run reports them all.
type reader struct {
	problems []error
	meter    yamltext.Meter
}

func (r *reader) fail(n *yaml.Node, format string, args ...any) {
	if len(r.problems) < maxProblems {
		r.problems = append(r.problems, fmt.Errorf("line %d: %s", n.Line, fmt.Sprintf(format, args...)))
	}
}

// parse returns the one document of a file, with no alias left in it.
func parse(text []byte) (*yaml.Node, error) {
	root, err := yamltext.Parse(text, 0) // compiling is metered
	if err != nil {
		return nil, err
	}
	if root == nil {
		return nil, errors.New("the datafile is empty")
	}
	budget := maxNodes
	return root, resolve(root, 0, &budget)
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

type entry struct{ key, value *yaml.Node }

// entries returns the pairs of a mapping, with those that << merges into it.
func (r *reader) entries(n *yaml.Node, what string) []entry {
	if n.Kind != yaml.MappingNode {
		r.fail(n, "%s must be a mapping of keys", what)
		return nil
	}
	if !r.meter.Spend(len(n.Content) * perItem / 2) {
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
		case yamltext.Pasted(key) != "":
			r.fail(key, "%s", yamltext.Pasted(key))
		case yamltext.IsPlain(key) && yamltext.IsNull(value) && strings.Contains(key.Value, ":"):
			r.fail(key, "%.60q needs a space after its colon", key.Value)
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
		case yamltext.IsNull(e.value):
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

// choice is scalar for a value that is to match something. One that is valid YAML, and would never match what its writer
// had in mind, is a mistake.
func (r *reader) choice(n *yaml.Node, what string) (string, bool) {
	if cause := yamltext.Pasted(n); cause != "" {
		r.fail(n, "%s", cause)
	} else if yamltext.IsPlain(n) && (strings.Contains(n.Value, ",") || strings.Contains(n.Value, "; ")) {
		r.fail(n, "%s: %s", what, yamltext.Unbracketed)
	}
	return r.scalar(n, what)
}

// scalar returns a single value as it is written, so that NO stays a country and 1.10 a version.
func (r *reader) scalar(n *yaml.Node, what string) (string, bool) {
	if n.Kind != yaml.ScalarNode || yamltext.IsNull(n) {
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

// parseLoneBool is parseBool for a place where text may stand too, such as Norway or Ontario.
func parseLoneBool(text string) (value, ok bool) {
	value, ok = parseBool(text)
	return value, ok && text != "NO" && text != "ON"
}

func (r *reader) boolean(n *yaml.Node, what string) bool {
	value, ok := parseBool(n.Value)
	if !ok {
		r.fail(n, "%s must be true or false", what)
	}
	return value
}
