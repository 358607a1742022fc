package migration

import (
	"maps"
	"slices"
	"time"
)

// Limits on the evidence for promotion.
const (
	// MaxKeys is the most keys that a guard can ask for.
	MaxKeys = 200
	// apartKeys are counted apart on each part. Further ones share as many counts again.
	apartKeys = 256
	// maxBuilds are remembered. Past it, the one that has been gone longest is forgotten.
	maxBuilds = 4
	// maxParts is how many parts a migration can have beside those in its Settings.
	maxParts = 1000
	// buildLinger is how long a build that has served beside the newest is still taken to be serving.
	buildLinger = time.Minute
)

// fault is a way in which Go can be worse than legacy.
type fault int

const (
	mismatchFault fault = iota
	errorFault
	slowFault
	faults
)

// count is the calls that could have shown a fault, those that did, and apart from both the repeats of those that did.
// Last come the calls with noise, which are not among the faulty. Its JSON form is stored.
type count [4]int64

const (
	calls = iota
	faulty
	repeats
	noisy
)

// book is the evidence for promotion, by Go build. Its JSON form is stored.
type book map[string]*build

type build struct {
	First time.Time       `json:"first"`
	Last  time.Time       `json:"last"`
	Parts map[string]page `json:"parts"`
}

// page is the evidence for one part, by key.
type page map[uint32]*[faults]count

func (b book) build(name string, at time.Time) *build {
	if b[name] == nil {
		if len(b) >= maxBuilds {
			delete(b, b.byAge()[0])
		}
		b[name] = &build{First: at, Last: at, Parts: map[string]page{}}
	}
	found := b[name]
	if at.Before(found.First) {
		found.First = at
	} else if at.After(found.Last) {
		found.Last = at
	}
	return found
}

// byAge returns the builds' names, the one last seen last.
func (b book) byAge() []string {
	names := slices.Sorted(maps.Keys(b))
	slices.SortStableFunc(names, func(x, y string) int { return b[x].Last.Compare(b[y].Last) })
	return names
}

// serving returns the builds that callers may meet now: the one last seen, and those that have lately served beside it.
func (b book) serving() []string {
	names := b.byAge()
	if len(names) == 0 {
		return nil
	}
	latest := b[names[len(names)-1]]
	return slices.DeleteFunc(names, func(name string) bool {
		return b[name].Last.Before(latest.First) || latest.Last.Sub(b[name].Last) > buildLinger
	})
}

func (b *build) counts(part string, key uint32) *[faults]count {
	p := b.Parts[part]
	if p == nil {
		p = page{}
		b.Parts[part] = p
	}
	if p[key] == nil && len(p) >= apartKeys {
		key = 1<<keyBits + key%apartKeys
	}
	if p[key] == nil {
		p[key] = new([faults]count)
	}
	return p[key]
}

// add returns b, which may be nil, with another book added or taken away.
func (b book) add(other book, sign int64) book {
	if b == nil {
		b = book{}
	}
	for _, name := range other.byAge() {
		if sign < 0 && (b[name] == nil || !b[name].First.Equal(other[name].First)) {
			continue // it has been forgotten since
		}
		b.build(name, other[name].Last)
		to := b.build(name, other[name].First)
		for part, p := range other[name].Parts {
			// Keys stay as they are here, so that what was added can be taken away.
			if to.Parts[part] == nil {
				to.Parts[part] = make(page, len(p))
			}
			for key, more := range p {
				counts := to.Parts[part][key]
				if counts == nil {
					counts = new([faults]count)
					to.Parts[part][key] = counts
				}
				for f := range more {
					for i, n := range more[f] {
						counts[f][i] += sign * n
					}
				}
			}
		}
	}
	return b
}

// counted reports whether the book has any call.
func (b book) counted() bool {
	for _, one := range b {
		for _, p := range one.Parts {
			for _, c := range p {
				if *c != [faults]count{} {
					return true
				}
			}
		}
	}
	return false
}

// sound reports whether a book that was read has nothing missing.
func (b book) sound() bool {
	for _, one := range b {
		if one == nil || one.Parts == nil {
			return false
		}
		for _, p := range one.Parts {
			if slices.Contains(slices.Collect(maps.Values(p)), nil) {
				return false
			}
		}
	}
	return true
}

// weight is what a page shows of one fault, with no key outweighing the others.
type weight struct {
	keys        int
	bad, n      float64
	noise       float64
	withRepeats float64 // the rate if the repeats of all keys but one count
	capped      bool    // some key has had more calls than count
}

// weigh counts the calls of each key up to the greater of two caps: those of the keys-th busiest, and an even share of
// what a faultless port needs. So evidence grows without end, but only if that many keys bring it.
func (p page) weigh(f fault, limit float64, keys int) (w weight) {
	var sizes []int64
	for _, c := range p {
		if c[f][calls] > 0 {
			sizes = append(sizes, c[f][calls])
		}
	}
	slices.Sort(sizes)
	most := float64(needed(limit, 0, 0)/int64(keys) + 1)
	if w.keys = len(sizes); w.keys >= keys {
		most = max(most, float64(sizes[w.keys-keys]))
	}
	var repeated, worst float64
	for _, c := range p {
		n, bad, again := float64(c[f][calls]), float64(c[f][faulty]), float64(c[f][repeats])
		if n <= 0 {
			continue
		}
		w.capped = w.capped || n > most
		w.n += min(n, most)
		w.bad += max(min(bad, 1), bad*min(1, most/n))
		w.noise += float64(c[f][noisy]) * min(1, most/n)
		again *= min(1, most/(n+again))
		repeated, worst = repeated+again, max(worst, again)
	}
	if w.n > 0 {
		w.withRepeats = (w.bad + repeated - worst) / (w.n + repeated - worst)
	}
	return w
}
