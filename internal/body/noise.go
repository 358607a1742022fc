package body

import (
	"errors"

	"graft/internal/compare"
)

// ErrOtherStatus means that legacy's second answer has another status than its first, and so says nothing of fields.
var ErrOtherStatus = errors.New("legacy answered with another status")

// Noise sets legacy's second answer to the pair's request beside the first two answers. Ask the result whether it
// Explains each difference that Compare found under the same rules. It leaves p as it was, and counts toward no rule.
// The errors are ErrOtherStatus and ErrTooLarge.
func (c *Comparer) Noise(p *Pair, again *Capture, rules *compare.Rules, r *Redactor) (*compare.Noise, error) {
	if again.Head.Status != p.Legacy.Head.Status {
		return nil, ErrOtherStatus
	}
	watch := func(p *Pair, see func(compare.Instance)) ([]compare.Difference, error) {
		c.secrets.begin(r, p)
		defer c.secrets.end()
		return c.compare(p, rules, &compare.Call{Watch: see})
	}
	noise, own := new(compare.Noise), *p
	own.Go = *again
	found, err := watch(&own, noise.Own)
	if noise.Keep(found); len(found) > 0 {
		_, err = watch(p, noise.Port)
	}
	if err != nil {
		return nil, err
	}
	return noise, nil
}

// Within reports, for each difference that Compare found under the same rules, whether its summary covers all its
// instances. A nil summary covers none.
func (c *Comparer) Within(p *Pair, found []compare.Difference, known []*compare.Summary, rules *compare.Rules, r *Redactor) []bool {
	within, beyond := make([]bool, len(found)), make([]bool, len(found))
	c.secrets.begin(r, p)
	defer c.secrets.end()
	_, err := c.compare(p, rules, &compare.Call{Watch: func(in compare.Instance) {
		for i, d := range found {
			if known[i] != nil && !beyond[i] && d.Kind == in.Kind && compare.Covers(d.Path, in.Path) {
				within[i] = known[i].Covers(in.Kind, in.Legacy, in.Go)
				beyond[i] = !within[i]
			}
		}
	}})
	if err != nil {
		return nil
	}
	return within
}
