package rules

import (
	"fmt"
	"strconv"
)

// Trace collects the steps of a decision as sentences. A nil *Trace collects nothing, at no cost. Its methods copy what
// they show of a user: handing a user's string to fmt would move every caller's attributes to the heap.
type Trace struct {
	Steps []string
	rule  string // whose audience is being evaluated
}

func (r *Rule) String() string {
	return [...]string{"rule ", "experiment ", "holdout "}[r.Kind] + strconv.Quote(r.Key)
}

func (t *Trace) say(r *Rule, step string) {
	if t != nil {
		t.add(r, step)
	}
}

// add is kept out of line, so that say is not.
//
//go:noinline
func (t *Trace) add(r *Rule, step string) {
	if r != nil {
		step = r.String() + ": " + step
	}
	t.Steps = append(t.Steps, step)
}

func (t *Trace) condition(c *Condition, a *Attribute, result truth) {
	label := c.Label
	if c.Op == Not {
		label = "the opposite"
	}
	step := t.rule + ": " + label + ": " + [...]string{"unknown", "false", "true"}[result]
	if a != nil {
		switch value, ok := AppendValue(nil, a); {
		case ok && result == unknown:
			step += " (the user has " + string(value) + ", which is of another type or form)"
		case ok:
			step += " (the user has " + string(value) + ")"
		case a.kind == absent:
			step += " (the user has no such attribute)"
		default:
			step += " (the user's value cannot be compared)"
		}
	}
	t.add(nil, step)
}

func (t *Trace) forced(r *Rule, v *Variation) {
	if t != nil {
		t.add(r, fmt.Sprintf("the user is forced into variation %q", v.Key))
	}
}

func (t *Trace) grouped(r *Rule, bucket int, own bool) {
	if t == nil {
		return
	}
	whose := "is not this experiment's"
	if own {
		whose = "is this experiment's"
	}
	t.add(r, fmt.Sprintf("bucket %d of group %q %s", bucket, r.Group.ID, whose))
}

func (t *Trace) allotted(r *Rule, u *User, bucket int, v *Variation) {
	if v != nil && !r.Splits() {
		t.add(r, fmt.Sprintf("gives variation %q", v.Key))
		return
	}
	step := fmt.Sprint("bucket ", bucket)
	if _, ok := u.find(BucketingID).asString(); ok {
		step += ", by " + BucketingID + ","
	}
	if v == nil {
		t.add(r, step+" is outside the share")
	} else {
		t.add(r, fmt.Sprintf("%s gets variation %q", step, v.Key))
	}
}
