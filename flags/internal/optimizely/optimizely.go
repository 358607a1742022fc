// Package optimizely compiles Optimizely's datafile, version 4. What the Python SDK loads it loads, with a warning for
// each part that cannot work. Of two things with one id or key, the later counts.
package optimizely

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"graft/flags/internal/rules"
	"graft/internal/yamltext"
)

// maxWarnings bounds what a load logs.
const maxWarnings = 1000

type compiler struct {
	set       *rules.Set
	err       error // the first fault in a rule that refuses the datafile
	meter     yamltext.Meter
	warned    map[string]bool
	audiences map[string]*rules.Condition
	segments  map[string][]string // the ODP segments of each audience
	rules     map[string]*compiled
	values    map[string][]value // by variation id, which rules share
}

// compiled is a rule with what flags still need of its source.
type compiled struct {
	*rules.Rule
	source     *rule
	variations map[string]*rules.Variation // by key
}

// Compile reads a datafile.
func Compile(text []byte) (*rules.Set, error) {
	if err := yamltext.Fits(Cost(text)); err != nil {
		return nil, err
	}
	var loose map[string]any
	if err := decode(text, &loose); err != nil {
		return nil, err
	}
	if loose["version"] != "4" {
		found, _ := json.Marshal(loose["version"])
		return nil, fmt.Errorf(`an Optimizely datafile must have "version": "4", and this has %.40s`, found)
	}
	if loose["featureFlags"] == nil && loose["experiments"] == nil {
		return nil, errors.New(`the datafile has neither "featureFlags" nor "experiments"`)
	}
	c := &compiler{
		set:    &rules.Set{Flags: map[string]*rules.Flag{}, Experiments: map[string]*rules.Rule{}},
		warned: map[string]bool{}, audiences: map[string]*rules.Condition{}, segments: map[string][]string{},
		rules: map[string]*compiled{}, values: map[string][]value{},
	}
	c.unknownKeys("the datafile", loose, datafileKeys) // first, so that the two decodings are never held together
	var d datafile
	if err := decode(text, &d); err != nil {
		return nil, err
	}
	c.set.Project = rules.Project{
		Account: d.AccountID, ID: d.ProjectID, Revision: d.Revision, AnonymizeIP: d.AnonymizeIP, BotFiltering: d.BotFiltering,
		AllDecisions: d.SendFlagDecisions, Attributes: ids(d.Attributes), Events: ids(d.Events),
	}
	if err := c.compileAudiences(&d); err != nil {
		return nil, err
	}
	if c.compileRules(&d); c.meter.Err != nil || c.err != nil {
		return nil, cmp.Or(c.meter.Err, c.err)
	}
	rollouts := map[string][]rule{}
	for _, r := range d.Rollouts {
		rollouts[r.ID] = r.Experiments
	}
	for _, f := range d.FeatureFlags {
		if err := c.compileFlag(&f, rollouts); err != nil {
			return nil, fmt.Errorf("flag %q: %w", f.Key, err)
		}
		if !c.meter.Spend(perRule + len(rollouts[f.RolloutID])*perShare) {
			return nil, c.meter.Err
		}
	}
	return c.set, nil
}

func ids(list []named) map[string]string {
	byKey := make(map[string]string, len(list))
	for _, n := range list {
		byKey[n.Key] = n.ID
	}
	return byKey
}

func (c *compiler) warn(format string, args ...any) {
	warning := fmt.Sprintf(format, args...)
	if len(c.warned) >= maxWarnings {
		warning = "there are more warnings than these"
	}
	if !c.warned[warning] {
		c.warned[warning], c.set.Warnings = true, append(c.set.Warnings, warning)
	}
}

// unknownKeys reports the keys of an object, and of the rules beneath it, that graft does not know. valid may be nil.
func (c *compiler) unknownKeys(what string, object map[string]any, valid []string) {
	for _, key := range slices.Sorted(maps.Keys(object)) {
		list, isList := object[key].([]any)
		if valid != nil && !slices.Contains(valid, key) && object[key] != nil && (!isList || len(list) > 0) {
			c.warn("%s has %q, which graft does not know and ignores", what, key)
		}
		for _, item := range list {
			switch inner, _ := item.(map[string]any); key {
			case "experiments", "holdouts", "localHoldouts":
				c.unknownKeys(fmt.Sprintf("rule %q", inner["key"]), inner, ruleKeys)
			case "rollouts", "groups":
				c.unknownKeys("", inner, nil)
			}
		}
	}
}

func (c *compiler) compileRules(d *datafile) {
	add := func(source *rule, kind rules.Kind) *compiled {
		r := c.compileRule(source, kind)
		c.rules[r.ID], c.set.Experiments[r.Key] = r, r.Rule
		return r
	}
	for _, source := range d.Experiments {
		add(&source, rules.Experiment)
	}
	for _, rollout := range d.Rollouts {
		for _, source := range rollout.Experiments {
			add(&source, rules.Rollout)
		}
	}
	for _, g := range d.Groups {
		if g.Policy != "random" && g.Policy != "overlapping" {
			c.warn("group %q has the unknown policy %q, so its experiments overlap", g.ID, g.Policy)
		}
		for _, source := range g.Experiments {
			if r := add(&source, rules.Experiment); g.Policy == "random" && c.meter.Spend(len(g.TrafficAllocation)*perShare) {
				r.Group = &rules.Group{ID: g.ID}
				for _, a := range g.TrafficAllocation {
					r.Group.Ranges = append(r.Group.Ranges, rules.GroupRange{End: c.end(a, fmt.Sprintf("group %q", g.ID)), Own: a.EntityID != "" && a.EntityID == r.ID})
				}
			}
		}
	}
	for _, source := range d.Holdouts {
		if r := c.compileRule(&source, rules.Holdout); !r.Stopped {
			c.set.Holdouts = append(c.set.Holdouts, r.Rule)
		}
	}
	for _, source := range d.LocalHoldouts {
		holdout := c.compileRule(&source, rules.Holdout)
		if source.IncludedRules == nil {
			c.warn("%s is local but has no includedRules, so it is ignored", holdout)
		}
		for _, id := range source.IncludedRules {
			if r := c.rules[id]; r != nil && !holdout.Stopped {
				r.Holdouts = append(r.Holdouts, holdout.Rule)
			}
		}
	}
}

func (c *compiler) compileRule(source *rule, kind rules.Kind) *compiled {
	if !c.meter.Spend(perRule + len(source.Variations)*perCondition + len(source.ForcedVariations)*perVariable) {
		return &compiled{Rule: &rules.Rule{Stopped: true}}
	}
	r := &compiled{source: source, variations: map[string]*rules.Variation{}, Rule: &rules.Rule{
		Kind: kind, Key: source.Key, ID: source.ID, Layer: source.LayerID, Stopped: source.Status != "Running",
		Delivery: source.Type == "td", Spares: source.ExcludeTargetedDeliveries,
	}}
	if !slices.Contains(ruleTypes, source.Type) {
		c.warn("%s has the unknown type %q, and runs as a plain one", r, source.Type)
	}
	r.Audience = c.ruleAudience(r)
	byID := map[string]*rules.Variation{}
	for _, v := range source.Variations {
		if earlier := r.variations[v.Key]; earlier != nil {
			delete(byID, earlier.ID)
		}
		byID[v.ID] = &rules.Variation{ID: v.ID, Key: v.Key, Enabled: v.FeatureEnabled}
		if r.variations[v.Key] = byID[v.ID]; kind != rules.Holdout {
			c.values[v.ID] = v.Variables
		}
	}
	delete(byID, "")
	r.force()
	switch {
	case source.CMAB != nil && source.CMAB.TrafficAllocation != nil && kind != rules.Holdout:
		r.Bandit = *source.CMAB.TrafficAllocation
		c.warn("%s is a contextual bandit (CMAB), which needs Optimizely's servers: the flag is off for the users that it takes", r)
	case strings.TrimSpace(source.Key) == "":
		c.warn("the rule with id %q has no key, so it takes nobody", r.ID)
	default:
		for _, a := range source.TrafficAllocation {
			if a.EntityID != "" && byID[a.EntityID] == nil {
				c.warn("%s gives a share to variation %q, which it does not have", r, a.EntityID)
			}
			r.Ranges = append(r.Ranges, rules.Range{End: c.end(a, r.String()), Variation: byID[a.EntityID]})
		}
	}
	return r
}

// end returns where a share ends. Reading a missing end as zero would turn a flag off without a word.
func (c *compiler) end(a allocation, owner string) int {
	if a.EndOfRange == nil {
		c.err = cmp.Or(c.err, fmt.Errorf("%s has a traffic allocation with no endOfRange", owner))
		return 0
	}
	return *a.EndOfRange
}

func (r *compiled) force() {
	r.Forced = nil
	if len(r.source.ForcedVariations) > 0 {
		r.Forced = map[string]*rules.Variation{}
	}
	for user, key := range r.source.ForcedVariations {
		r.Forced[user] = r.variations[key]
	}
}

func (c *compiler) compileFlag(source *flag, rollouts map[string][]rule) error {
	rollout, found := rollouts[source.RolloutID]
	if source.RolloutID == "" {
		rollout = nil
	} else if !found {
		return fmt.Errorf("there is no rollout with id %q", source.RolloutID)
	}
	f := &rules.Flag{Values: map[*rules.Variation][]rules.Variable{}}
	var variables []variable
	for _, v := range source.Variables {
		if v.Type == rules.TypeString && v.SubType == rules.TypeJSON {
			v.Type = rules.TypeJSON
		}
		variables = append(slices.DeleteFunc(variables, func(earlier variable) bool { return earlier.Key == v.Key }), v)
	}
	for _, v := range variables {
		f.Defaults = append(f.Defaults, c.variable(source, v, v.DefaultValue))
	}
	var all []*compiled
	for _, id := range source.ExperimentIDs {
		r := c.rules[id]
		if r == nil {
			return fmt.Errorf("there is no experiment with id %q", id)
		}
		// A feature rollout gives the rest of its audience what everyone else gets, and later rules do not see them.
		if last := len(rollout) - 1; r.source.Type == "fr" && last >= 0 && len(rollout[last].Variations) > 0 {
			v := rollout[last].Variations[0]
			rest := &rules.Variation{ID: v.ID, Key: v.Key, Enabled: v.FeatureEnabled}
			r.variations[v.Key], c.values[v.ID] = rest, v.Variables
			if r.force(); r.Bandit == 0 {
				r.Ranges = append(r.Ranges, rules.Range{End: rules.Buckets, Variation: rest})
			}
		}
		f.Experiments, all = append(f.Experiments, r.Rule), append(all, r)
	}
	for _, member := range rollout {
		r := c.rules[member.ID]
		f.Rollout, all = append(f.Rollout, r.Rule), append(all, r)
	}
	for _, r := range all {
		for _, part := range r.Ranges {
			c.override(f, source, variables, part.Variation)
		}
		for _, key := range slices.Sorted(maps.Keys(r.variations)) {
			c.override(f, source, variables, r.variations[key])
		}
	}
	c.set.Flags[source.Key] = f
	return nil
}

// override works out a flag's variables under a variation. One that is off leaves them at their defaults.
func (c *compiler) override(f *rules.Flag, source *flag, variables []variable, v *rules.Variation) {
	if v == nil || !v.Enabled || len(c.values[v.ID]) == 0 || f.Values[v] != nil || !c.meter.Spend(len(f.Defaults)*perVariable) {
		return
	}
	f.Values[v] = slices.Clone(f.Defaults)
	for _, given := range c.values[v.ID] {
		for i, declared := range variables {
			if declared.ID == given.ID {
				f.Values[v][i] = c.variable(source, declared, given.Value)
			}
		}
	}
}

func (c *compiler) variable(f *flag, declared variable, text string) rules.Variable {
	v := rules.NewVariable(declared.Key, declared.Type, text)
	if v.Type == "" {
		c.warn("flag %q: variable %q has the value %.40q, which is not of type %s, so it is null", f.Key, v.Name, text, declared.Type)
	} else if v.Type != declared.Type {
		c.warn("flag %q: variable %q has the unknown type %q, and is read as a string", f.Key, v.Name, declared.Type)
	}
	return v
}
