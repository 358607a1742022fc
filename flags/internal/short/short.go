// Package short compiles the short form of datafile, in YAML, which docs/flags.md describes. People write it by hand,
// so whatever is not understood is an error.
package short

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"graft/flags/internal/rules"
	"graft/internal/yamltext"
)

// lastRule names the rule for users whom no other took.
const lastRule = "default"

type compiler struct {
	reader
	set *rules.Set
}

// Compile reads a datafile.
func Compile(text []byte) (*rules.Set, error) {
	root, err := parse(text)
	if err != nil {
		return nil, err
	}
	if root.Kind != yaml.MappingNode {
		return nil, fmt.Errorf("line %d: this is not a datafile, which is Optimizely's JSON, or YAML that starts with `flags:`", root.Line)
	}
	c := &compiler{set: &rules.Set{
		Flags:   map[string]*rules.Flag{},
		Project: rules.Project{AllDecisions: true, AnonymizeIP: true, Attributes: map[string]string{}},
	}}
	top := c.fields(root, "a datafile", "flags", "version")
	if v := top["version"]; v != nil && v.Value != "1" {
		return nil, fmt.Errorf("line %d: version %.40q of the short form is unknown: this graft reads version 1", v.Line, v.Value)
	}
	if top["flags"] != nil {
		// A flag's nodes are larger than what it compiles to, and each is let go as soon as it has been.
		flags := c.entries(top["flags"], "flags")
		top["flags"].Content = nil
		for i, e := range flags {
			if flags[i] = (entry{}); c.meter.Spend(perEntry) {
				c.set.Flags[e.key.Value] = c.flag(e.key.Value, e.value)
			}
		}
	} else if len(c.problems) == 0 {
		c.fail(root, "the datafile has no `flags`")
	}
	if c.meter.Err != nil { // what was left out may have caused the problems
		return nil, c.meter.Err
	}
	return c.set, errors.Join(c.problems...)
}

func (c *compiler) flag(name string, n *yaml.Node) *rules.Flag {
	f := &rules.Flag{Values: map[*rules.Variation][]rules.Variable{}}
	fields := map[string]*yaml.Node{"default": n}
	if n.Kind == yaml.MappingNode {
		fields = c.fields(n, "a flag", "default", "rules", "variables", "enabled", "salt")
	}
	if n := fields["enabled"]; n != nil {
		f.Disabled = !c.boolean(n, "enabled")
	}
	salt := name
	if n := fields["salt"]; n != nil {
		salt, _ = c.scalar(n, "salt")
	}
	if n := fields["variables"]; n != nil {
		for _, e := range c.entries(n, "variables") {
			c.checkType(e)
			f.Defaults = append(f.Defaults, c.variable(e, typeOf(e.value)))
		}
	}
	rest := rules.Buckets
	if n := fields["rules"]; n != nil {
		rest = 0
		named := map[string]bool{lastRule: true}
		for _, item := range items(n) {
			if !c.meter.Spend(perEntry) {
				break
			}
			r := c.rule(f, salt, item)
			if named[r.Key] {
				c.fail(item, "the flag already has a rule named %q", r.Key)
			}
			named[r.Key], f.Rollout = true, append(f.Rollout, r)
		}
	}
	if n := fields["default"]; n != nil {
		rest = c.share(n)
	}
	last, _ := newRule(lastRule, salt, rest)
	f.Rollout = append(f.Rollout, last)
	return f
}

// newRule returns a rule that decides for all of its audience, on below a bucket and off from there, and its "on".
func newRule(name, salt string, share int) (*rules.Rule, *rules.Variation) {
	r := &rules.Rule{Key: name, ID: salt}
	on := &rules.Variation{Key: "on", Enabled: true}
	if share > 0 {
		r.Ranges = append(r.Ranges, rules.Range{End: share, Variation: on})
	}
	if share < rules.Buckets {
		r.Ranges = append(r.Ranges, rules.Range{End: rules.Buckets, Variation: &rules.Variation{Key: "off"}})
	}
	return r, on
}

func (c *compiler) rule(f *rules.Flag, salt string, n *yaml.Node) *rules.Rule {
	before := len(c.problems)
	fields := c.fields(n, "a rule", "name", "when", "users", "serve", "variables")
	name, share := fmt.Sprint("rule-", len(f.Rollout)+1), rules.Buckets
	if n := fields["name"]; n != nil {
		given, _ := c.scalar(n, "name")
		name = cmp.Or(given, name)
	}
	if n := fields["serve"]; n != nil {
		share = c.share(n)
	}
	r, on := newRule(name, salt, share)
	var conditions []*rules.Condition
	if n := fields["users"]; n != nil {
		if yamltext.IsPlain(n) && strings.Contains(n.Value, " ") && !strings.ContainsAny(n.Value, ",;") {
			c.fail(n, "users: a list needs brackets, as in [ann, bob], and one id with a space needs quotes")
		}
		choices, shown := c.choices(n, "users")
		conditions = append(conditions, &rules.Condition{Op: rules.UserIn, Choices: choices, Label: "the user is " + shown})
	}
	if n := fields["when"]; n != nil {
		for _, e := range c.entries(n, "when") {
			if c.meter.Spend(perEntry + len(e.key.Value)) {
				conditions = append(conditions, c.conditions(e.key.Value, e.value)...)
			}
		}
	}
	if len(conditions) == 0 && len(c.problems) == before {
		c.fail(n, "a rule needs `when` or `users`: what everyone else gets is the flag's `default`")
	}
	r.Audience = rules.Join(rules.And, conditions)
	if n := fields["variables"]; n != nil && c.meter.Spend(len(f.Defaults)*perVariable) {
		values := slices.Clone(f.Defaults)
		for _, e := range c.entries(n, "variables") {
			if i := slices.IndexFunc(values, func(v rules.Variable) bool { return v.Name == e.key.Value }); i >= 0 {
				values[i] = c.variable(e, values[i].Type)
			} else {
				c.fail(e.key, "variable %q needs a default, under the flag's own `variables`", e.key.Value)
			}
		}
		f.Values[on] = values
	}
	return r
}

// share returns how many buckets on, off or a percentage covers.
func (c *compiler) share(n *yaml.Node) int {
	if on, ok := parseBool(n.Value); ok && on {
		return rules.Buckets
	} else if ok {
		return 0
	}
	number, isPercent := strings.CutSuffix(strings.TrimSpace(n.Value), "%")
	buckets := rules.ParseNumber(strings.TrimSpace(number)) * rules.Buckets / 100
	if isPercent && buckets >= 0 && buckets <= rules.Buckets && math.Abs(buckets-math.Round(buckets)) < 1e-6 {
		return int(math.Round(buckets))
	}
	c.fail(n, "%.60q is not on, off, or a percentage from 0%% to 100%% in steps of 0.01%%, such as 2.5%%", n.Value)
	return 0
}
