package rules

// Outcome is a rule's verdict on a user. With no Rule, none decided. With a Rule and no Variation, the user reached a
// rule that only Optimizely's servers can decide.
type Outcome struct {
	Rule      *Rule
	Variation *Variation
	Forced    bool
}

// Decide tries the holdouts of every flag, then the flag's experiments, then its rollout. Beside the outcome it returns
// that of a holdout which took the user but let the later rules run. t may be nil.
func (s *Set) Decide(f *Flag, u *User, t *Trace) (outcome, held Outcome) {
	if f.Disabled {
		t.say(nil, "the flag is disabled")
		return outcome, held
	}
	if held = holdOut(s.Holdouts, u, t); held.Rule != nil && !held.Rule.Spares {
		return held, Outcome{}
	}
	for _, r := range f.Experiments {
		if held.Rule != nil && !r.Delivery {
			t.say(r, "passed over, since the user is held out of experiments")
			continue
		}
		if outcome = holdOut(r.Holdouts, u, t); outcome.Rule != nil {
			return outcome, Outcome{}
		}
		if outcome = r.Run(u, t); outcome.Rule != nil {
			return outcome, held
		}
	}
	for i, last := 0, len(f.Rollout)-1; i <= last; i++ {
		r := f.Rollout[i]
		if outcome = holdOut(r.Holdouts, u, t); outcome.Rule != nil {
			return outcome, Outcome{}
		}
		if !r.admits(u, t) {
			continue
		}
		if outcome = r.allot(u, t); outcome.Rule != nil {
			return outcome, held
		}
		if i < last {
			t.say(r, "only the last rule is left to a user in the audience but outside the share")
			i = last - 1
		}
	}
	t.say(nil, "no rule decided, so the flag is off")
	return outcome, held
}

// Run tries a rule as an experiment.
func (r *Rule) Run(u *User, t *Trace) Outcome {
	if r.Stopped {
		t.say(r, "not running")
		return Outcome{}
	}
	if v := r.Forced[u.ID]; v != nil {
		t.forced(r, v)
		return Outcome{Rule: r, Variation: v, Forced: true}
	}
	if !r.admits(u, t) || r.Group != nil && !r.inGroup(u, t) {
		return Outcome{}
	}
	return r.allot(u, t)
}

// holdOut is small enough to be inlined, since most lists are empty.
func holdOut(holdouts []*Rule, u *User, t *Trace) (o Outcome) {
	if len(holdouts) > 0 {
		o = firstHoldout(holdouts, u, t)
	}
	return
}

func firstHoldout(holdouts []*Rule, u *User, t *Trace) Outcome {
	for _, r := range holdouts {
		if r.admits(u, t) {
			if outcome := r.allot(u, t); outcome.Rule != nil {
				return outcome
			}
		}
	}
	return Outcome{}
}

func (r *Rule) admits(u *User, t *Trace) bool {
	if r.Audience == nil {
		return true
	}
	if t != nil {
		t.rule = r.String()
	}
	if r.Audience.eval(u, t) != yes {
		t.say(r, "the user is not in the audience")
		return false
	}
	return true
}

func (r *Rule) inGroup(u *User, t *Trace) bool {
	bucket, own := u.bucket(r.Group.ID), false
	for _, part := range r.Group.Ranges {
		if bucket < part.End {
			own = part.Own
			break
		}
	}
	t.grouped(r, bucket, own)
	return own
}

// Splits reports whether the rule's outcome depends on the user's bucket.
func (r *Rule) Splits() bool {
	return len(r.Ranges) == 0 || r.Ranges[0].End < Buckets || r.Group != nil
}

func (r *Rule) allot(u *User, t *Trace) Outcome {
	bucket := 0
	if t != nil || r.Splits() {
		bucket = u.bucket(r.ID)
	}
	if bucket < r.Bandit {
		t.say(r, "only Optimizely's servers can pick this bandit's variation, so the flag is off")
		return Outcome{Rule: r}
	}
	var v *Variation
	for _, part := range r.Ranges {
		if bucket < part.End {
			v = part.Variation
			break
		}
	}
	if t != nil {
		t.allotted(r, u, bucket, v)
	}
	if v == nil {
		return Outcome{}
	}
	return Outcome{Rule: r, Variation: v}
}

func (u *User) bucket(salt string) int {
	if id, ok := u.find(BucketingID).asString(); ok {
		return Bucket(id, salt)
	}
	return Bucket(u.ID, salt)
}
