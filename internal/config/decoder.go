package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"graft/internal/yamltext"
)

// maxProblems is how many mistakes are reported at once.
const maxProblems = 20

// decoder reads nodes as typed values. It notes each mistake and goes on, so that one run reports them all.
type decoder struct {
	file      string
	converted map[*yaml.Node]*node // anchors
	problems  []problem
}

// problem is put into words only if it is among those reported, since finding the nearest name takes time.
type problem struct {
	line   int
	format string
	args   []any
}

func (p problem) text() string { return fmt.Sprintf(p.format, p.args...) }

func (d *decoder) failAt(line int, format string, args ...any) {
	d.problems = append(d.problems, problem{line, format, args})
}

func (d *decoder) fail(n *node, format string, args ...any) { d.failAt(n.line, format, args...) }

// check notes err, if it is one, and reports whether it was none.
func (d *decoder) check(n *node, err error) bool {
	if err != nil {
		d.fail(n, "%v", err)
	}
	return err == nil
}

func (d *decoder) err() error {
	slices.SortStableFunc(d.problems, func(a, b problem) int { return a.line - b.line })
	var errs []error
	for i, p := range d.problems {
		if len(errs) == maxProblems {
			errs = append(errs, fmt.Errorf("and %d more", len(d.problems)-i))
			break
		}
		text := p.text()
		if d.file != "" && p.line == 0 {
			text = d.file + ": " + text
		} else if d.file != "" {
			text = fmt.Sprintf("%s:%d: %s", d.file, p.line, text)
		}
		if len(errs) == 0 || errs[len(errs)-1].Error() != text { // an anchor's mistake is met at each alias
			errs = append(errs, errors.New(text))
		}
	}
	return errors.Join(errs...)
}

func (d *decoder) is(n *node, want kind, what string) bool {
	if n != nil && n.kind != want {
		d.fail(n, "%s must be %s, not %s", what, want, n.kind)
	}
	return n != nil && n.kind == want
}

func (d *decoder) entries(n *node, what string) []entry {
	if !d.is(n, mapping, what) {
		return nil
	}
	return n.entries
}

// items returns the members of a list. A lone value stands for a list of one.
func (d *decoder) items(n *node) []*node {
	switch {
	case n == nil:
		return nil
	case n.kind != list:
		return []*node{n}
	case slices.Contains(n.items, nil):
		d.fail(n, "this list has an empty item")
		return nil
	}
	return n.items
}

// keys maps each valid key of a mapping to the function that reads its value, which is never nil. A nil function
// leaves the key to the caller.
type keys map[string]func(key string, value *node)

// sections are the keys that may be left blank, as when all beneath them is commented out. Any other blank is a slip, or a
// template's variable that was not set. Its default would have `host` take every host, and `within` any distance.
var sections = []string{
	"upstreams", "routes", "migrations", "auth", "redact", "timeouts", "log", "forwarded",
	"compare", "guard", "functions", "attributes", "endpoints",
}

func (d *decoder) fields(n *node, what string, valid keys) {
	for _, e := range d.entries(n, what) {
		read, ok := valid[e.key]
		switch {
		case !ok && strings.Contains(e.key, ":"):
			d.failAt(e.line, "%q needs a space after its colon", e.key)
		case !ok:
			d.failAt(e.line, "%s", Unknown("key", e.key, slices.Sorted(maps.Keys(valid))))
		case e.blank && !slices.Contains(sections, e.key):
			d.failAt(e.line, "`%s` has no value", e.key)
		case read != nil && e.value != nil:
			read(e.key, e.value)
		}
	}
}

// parsed returns the reader of a scalar that parse understands.
func parsed[T any](d *decoder, to *T, parse func(string) (T, error)) func(string, *node) {
	return func(key string, n *node) {
		if !d.is(n, scalar, key) {
			return
		}
		value, err := parse(strings.TrimSpace(n.text))
		if err != nil {
			d.fail(n, "%s: %v", key, err)
			return
		}
		*to = value
	}
}

// each returns the reader of a list of scalars that parse understands.
func each[T any](d *decoder, to *[]T, parse func(string) (T, error)) func(string, *node) {
	return func(key string, n *node) {
		*to = []T{}
		if n != nil && n.unquoted && strings.Contains(n.text, ",") {
			d.fail(n, "%s: %s", key, yamltext.Unbracketed)
			*to = make([]T, 1) // so that it is not called empty as well
			return
		}
		for _, item := range d.items(n) {
			var value T
			parsed(d, &value, parse)(key, item)
			*to = append(*to, value)
		}
	}
}

func (d *decoder) text(to *string) func(string, *node) {
	return parsed(d, to, parseFilled)
}

// find returns the thing of a name, or an error that gives the nearest.
func find[T any](what, name string, all map[string]T) (T, error) {
	found, ok := all[name]
	if !ok {
		return found, unknownError(func() string { return Unknown(what, name, slices.Sorted(maps.Keys(all))) })
	}
	return found, nil
}

type unknownError func() string

func (e unknownError) Error() string { return e() }

// Unknown says that a name is not among the valid ones, and which of them is nearest.
func Unknown(what, name string, valid []string) string {
	text := fmt.Sprintf("unknown %s %q", what, name)
	if len(valid) == 0 {
		return text + ": there are none"
	}
	lower := strings.ToLower(name[:min(len(name), 100)])
	nearest := slices.MinFunc(valid, func(a, b string) int { return distance(lower, a) - distance(lower, b) })
	if distance(lower, nearest) <= min(max(2, len(nearest)/3), max(len(nearest), len(name))-1) || len(valid) > 20 {
		return fmt.Sprintf("%s: did you mean %q?", text, nearest)
	}
	return fmt.Sprintf("%s: the nearest is %q, of %s", text, nearest, strings.Join(valid, ", "))
}

// distance is the number of single-byte edits between two words.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}

// some is each, for a list that would mean nothing if it were empty.
func some[T any](d *decoder, to *[]T, parse func(string) (T, error)) func(string, *node) {
	return func(key string, n *node) {
		if each(d, to, parse)(key, n); len(*to) == 0 {
			d.fail(n, "%s is empty", key)
		}
	}
}

// require notes the keys that a mapping lacks, unless a misspelt key may already have been reported in their place.
func (d *decoder) require(n *node, what string, keys ...string) {
	for _, key := range keys {
		misspelt := slices.ContainsFunc(n.entries, func(e entry) bool { return e.key != key && distance(e.key, key) < 2 })
		reported := slices.ContainsFunc(n.entries, func(e entry) bool { return e.key == key && e.blank }) && !slices.Contains(sections, key)
		if n.kind == mapping && n.get(key) == nil && !reported && (!misspelt || len(d.problems) == 0) {
			d.fail(n, "%s needs `%s`", what, key)
		}
	}
}
