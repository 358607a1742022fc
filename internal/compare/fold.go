package compare

import (
	"iter"
	"slices"
	"strings"
)

// FoldAt is how many causes that differ only in one key show that the key is data, as in a map by user name.
const FoldAt = 20

// maxFolds bounds the folds of one comparison.
const maxFolds = 8

const anyKey = ".*"

// NamesField reports whether the path of a Difference singles out a header or a field, unlike "status" and "$".
func NamesField(path string) bool { return path != "status" && strings.Trim(path, "$.[*]") != "" }

// stepEnd returns the length of the first step in what is left of a Difference's path.
func stepEnd[T string | []byte](path T) int {
	quoted := false
	for i := 1; i < len(path); i++ {
		switch c := path[i]; {
		case c == '"':
			quoted = !quoted
		case c == '\\' && quoted:
			i++
		case (c == '.' || c == '[') && !quoted:
			return i
		}
	}
	return len(path)
}

func isKeyStep[T string | []byte](step T) bool {
	return len(step) > 1 && (step[0] == '.' || step[0] == '[' && step[1] == '"')
}

// Covers reports whether path is folded, or would be with some of its keys replaced by "*".
func Covers[T string | []byte](folded string, path T) bool {
	for len(folded) > 0 && len(path) > 0 {
		a, b := stepEnd(folded), stepEnd(path)
		if folded[:a] != string(path[:b]) && (folded[:a] != anyKey || !isKeyStep(path[:b])) {
			return false
		}
		folded, path = folded[a:], path[b:]
	}
	return len(folded) == 0 && len(path) == 0
}

// Fold returns path with "*" for one of its keys, if that covers FoldAt of the given paths.
func Fold(path string, paths iter.Seq[string]) (folded string, ok bool) {
	for start, end := 0, 0; start < len(path) && path[0] == '$'; start = end {
		end = start + stepEnd(path[start:])
		if step := path[start:end]; !isKeyStep(step) || step == anyKey {
			continue
		}
		siblings := 0
		for other := range paths {
			rest, begins := strings.CutPrefix(other, path[:start])
			if key, ends := strings.CutSuffix(rest, path[end:]); begins && ends && isKeyStep(key) && stepEnd(key) == len(key) {
				siblings++
			}
		}
		if siblings >= FoldAt {
			return path[:start] + anyKey + path[end:], true
		}
	}
	return path, false
}

// record adds a new cause. Those that it folds with keep their places until End, since the walk may take back the last.
func (c *Comparer) record(d Difference) {
	if c.found = append(c.found, d); len(c.found) < FoldAt || len(c.folds) == maxFolds {
		return
	}
	folded, ok := Fold(d.Path, func(yield func(string) bool) {
		for _, other := range c.found {
			if other.Kind == d.Kind && !yield(other.Path) {
				return
			}
		}
	})
	if !ok {
		return
	}
	c.folds = append(c.folds, cause{folded, d.Kind})
	for i := range c.found {
		if other := &c.found[i]; other.Kind == d.Kind && Covers(folded, other.Path) {
			other.Path = folded
		}
	}
}

type cause struct{ path, kind string }

func (c cause) is(d Difference) bool { return d.Path == c.path && d.Kind == c.kind }

func (c *Comparer) isFolded(path []byte, kind string) bool {
	for _, f := range c.folds {
		if f.kind == kind && Covers(f.path, path) && slices.ContainsFunc(c.found, f.is) {
			return true
		}
	}
	return false
}

func (c *Comparer) full() bool { return len(c.found) >= MaxDifferences+len(c.folds)*(FoldAt-1) }

// distinct returns a copy of the causes found, each once.
func (c *Comparer) distinct() []Difference {
	list := make([]Difference, 0, len(c.found))
	for _, d := range c.found {
		if len(list) < MaxDifferences && (len(c.folds) == 0 || !slices.ContainsFunc(list, cause{d.Path, d.Kind}.is)) {
			list = append(list, d)
		}
	}
	return list
}
