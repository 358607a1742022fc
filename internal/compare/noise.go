package compare

import (
	"maps"
	"slices"
)

// maxInstances bounds the places that a Noise remembers. Those past it are not noise.
const maxInstances = 10_000

// Noise sets what legacy changes from one answer to the next beside what Go changes. The zero Noise is ready.
//
// Compare legacy's first answer with its second, with Own as Call.Watch, and then with Go's, with Port.
type Noise struct {
	// Fields has, by path, a summary of what legacy changed, for up to MaxDifferences paths. It holds no value.
	Fields map[string]*Summary

	// changed has the Shape that both of legacy's values had at a place, or "".
	changed map[noisePlace]string
	// verdicts is false for a cause with any instance that is not noise.
	verdicts map[cause]bool
}

type noisePlace struct {
	cause
	place uint64
}

// noiseKind returns what legacy must itself have changed for a kind to be noise, or "" if it never is.
func noiseKind(kind string) string {
	switch kind {
	case KindValue, KindPrecision, KindLine, KindSpacing, KindBytes:
		return KindValue
	case KindOrder, KindLength:
		return kind
	}
	return ""
}

// MayBeNoise reports whether a kind of difference can be noise. One of type or presence never is.
func MayBeNoise(kind string) bool { return noiseKind(kind) != "" }

// Own takes a difference between legacy's two answers.
func (n *Noise) Own(in Instance) {
	kind := noiseKind(in.Kind)
	if kind == "" || len(n.changed) == maxInstances {
		return
	}
	if n.changed == nil {
		n.changed, n.Fields = map[noisePlace]string{}, map[string]*Summary{}
	}
	shape := Shape(trimSpace(in.Legacy))
	if shape != Shape(trimSpace(in.Go)) {
		shape = ""
	}
	n.changed[noisePlace{cause{in.Path, kind}, in.Place}] = shape
	if n.Fields[in.Path] == nil && len(n.Fields) < MaxDifferences {
		n.Fields[in.Path] = new(Summary)
	}
	if s := n.Fields[in.Path]; s != nil {
		s.Observe(in.Kind, in.Legacy, in.Go)
	}
}

// Keep comes after Own and before Port, and forgets all that is not among the causes found between legacy's answers. The elements
// of a shuffled array each seem to change until the shuffle is recognised.
func (n *Noise) Keep(found []Difference) {
	maps.DeleteFunc(n.changed, func(at noisePlace, _ string) bool {
		return !slices.ContainsFunc(found, func(d Difference) bool { return noiseKind(d.Kind) == at.kind && Covers(d.Path, at.path) })
	})
	seen := n.Fields
	n.Fields = map[string]*Summary{}
	for path, s := range seen {
		if i := slices.IndexFunc(found, func(d Difference) bool { return Covers(d.Path, path) }); i >= 0 {
			if n.Fields[found[i].Path] == nil {
				n.Fields[found[i].Path] = new(Summary)
			}
			n.Fields[found[i].Path].Merge(s)
		}
	}
}

// Port takes a difference between legacy's first answer and Go's.
func (n *Noise) Port(in Instance) {
	shape, noisy := n.changed[noisePlace{cause{in.Path, noiseKind(in.Kind)}, in.Place}]
	noisy = noisy && (shape == "" || shape == Shape(trimSpace(in.Go))) && (len(in.Go) > 0 || len(in.Legacy) == 0)
	if n.verdicts == nil {
		n.verdicts = map[cause]bool{}
	}
	c := cause{in.Path, in.Kind}
	if _, seen := n.verdicts[c]; !noisy || !seen {
		n.verdicts[c] = noisy
	}
}

// Explains reports whether legacy itself changed every place at which Go's answer has the difference, and in the same
// way. A change of type, presence or shape, as from a UUID to other text or to none, is never explained.
func (n *Noise) Explains(d Difference) (explained bool) {
	for c, noisy := range n.verdicts {
		if c.kind == d.Kind && Covers(d.Path, c.path) {
			if explained = noisy; !noisy {
				break
			}
		}
	}
	return explained
}
