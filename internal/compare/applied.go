package compare

import (
	"slices"
	"time"
)

// Applied returns, for each rule in the order given to Compile, in how many counted comparisons it let something
// agree that otherwise would not have, and since when.
func (r *Rules) Applied() (counts []int64, since time.Time) {
	if r == nil {
		return nil, since
	}
	for i := range r.applied {
		counts = append(counts, r.applied[i].Load())
	}
	return counts, r.since
}

// credit notes that a rule applied. It is counted once in a comparison.
func (c *Comparer) credit(rule int) {
	if c.call.Counted && !c.credited[rule] {
		c.credited[rule] = true
		c.rules.applied[rule].Add(1)
	}
}

// excuse is ruled for a difference that has been found, and credits the outermost rule that accounts for it.
func (c *Comparer) excuse(as mode) bool {
	if !c.ruled(as) {
		return false
	}
	f := &c.frames[len(c.frames)-1]
	if as == asIgnored {
		f = &c.frames[slices.IndexFunc(c.frames, func(f frame) bool { return f.modes&as != 0 })]
	}
	for _, state := range c.states[f.statesFrom:f.statesEnd] {
		if s := &c.rules.paths.steps[state]; s.by == atEnd && c.rules.list[s.index].as == as {
			c.credit(s.index)
			break
		}
	}
	return true
}
