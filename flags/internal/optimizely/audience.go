package optimizely

import (
	"fmt"
	"slices"

	"graft/flags/internal/rules"
	"graft/internal/yamltext"
)

// maxDepth bounds the nesting of conditions, which are evaluated by recursion. Optimizely's editor makes four levels.
const maxDepth = 100

// noRoom stands for the conditions of a datafile that will be refused.
var noRoom = new(rules.Condition)

func (c *compiler) compileAudiences(d *datafile) error {
	typed := map[string]bool{}
	for _, a := range d.TypedAudiences {
		typed[a.ID] = true
	}
	for _, a := range d.Audiences {
		// A typed audience has a dummy of the same id here, for old SDKs.
		if typed[a.ID] {
			continue
		}
		if text, ok := a.Conditions.(string); ok {
			a.Conditions = nil
			err := yamltext.Fits(Cost([]byte(text)))
			if err == nil {
				err = decode([]byte(text), &a.Conditions)
			}
			if err != nil {
				return fmt.Errorf("the conditions of audience %q: %w", a.Name, err)
			}
		}
		c.compileAudience(a)
	}
	for _, a := range d.TypedAudiences {
		c.compileAudience(a)
	}
	return nil
}

func (c *compiler) compileAudience(a audience) {
	name := fmt.Sprintf("audience %q", a.Name)
	delete(c.segments, a.ID)
	root := c.tree(name, a.Conditions, 0, func(leaf any) *rules.Condition {
		fields, _ := leaf.(map[string]any)
		attribute, named := fields["name"].(string)
		match := "exact"
		if fields["match"] != nil {
			match = fmt.Sprint(fields["match"])
		}
		switch kind := fields["type"]; {
		case fields == nil:
			return c.unknown(name, "a condition is not an object")
		case kind != "custom_attribute" && kind != "third_party_dimension":
			return c.unknown(name, fmt.Sprintf("a condition has the unknown type %q", fmt.Sprint(kind)))
		case match == "qualified":
			segment := fmt.Sprint(fields["value"])
			c.segments[a.ID] = append(c.segments[a.ID], segment)
			return &rules.Condition{Label: fmt.Sprintf("ODP segment %q needs Optimizely's servers", segment)}
		case !named && match == "exists":
			return rules.Join(rules.Or, nil) // false: nobody has an attribute with no name
		case !named:
			return c.unknown(name, "a condition names no attribute")
		}
		condition, problem := rules.Match(match, rules.Any(attribute, fields["value"]))
		if problem != "" {
			return c.unknown(name, condition.Label)
		}
		return condition
	})
	c.audiences[a.ID] = &rules.Condition{Op: rules.Named, Label: name, Operands: []*rules.Condition{root}}
}

// ruleAudience returns whom a rule is for, or nil for everyone.
func (c *compiler) ruleAudience(r *compiled) *rules.Condition {
	conditions := r.source.AudienceConditions
	if conditions == nil {
		conditions = r.source.AudienceIDs
	}
	if list, isList := conditions.([]any); conditions == nil || isList && len(list) == 0 {
		return nil
	}
	return c.tree(r.String(), conditions, 0, func(leaf any) *rules.Condition {
		id, _ := leaf.(string)
		for _, segment := range c.segments[id] {
			c.warn("%s uses ODP segment %q, which needs Optimizely's servers: it takes no user whom the segment would decide", r, segment)
		}
		if c.audiences[id] == nil {
			return c.unknown(r.String(), fmt.Sprintf("there is no audience with id %q", fmt.Sprint(leaf)))
		}
		return c.audiences[id]
	})
}

// tree compiles nested lists. Each begins with "and", "or" or "not", or else is an "or".
func (c *compiler) tree(owner string, node any, depth int, leaf func(any) *rules.Condition) *rules.Condition {
	list, isList := node.([]any)
	switch {
	case !c.meter.Spend(perCondition):
		return noRoom
	case !isList:
		return leaf(node)
	case len(list) == 0 || len(list) == 1 && list[0] == "not":
		return c.unknown(owner, "a list of conditions is empty")
	case depth == maxDepth:
		return c.unknown(owner, fmt.Sprintf("conditions are nested more than %d deep", maxDepth))
	case list[0] == "not":
		return &rules.Condition{Op: rules.Not, Operands: []*rules.Condition{c.tree(owner, list[1], depth+1, leaf)}}
	}
	op := rules.Or
	if list[0] == "and" {
		op = rules.And
	}
	if list[0] == "and" || list[0] == "or" {
		list = list[1:]
	}
	var operands []*rules.Condition
	for _, item := range list {
		operands = append(operands, c.tree(owner, item, depth+1, leaf))
	}
	return rules.Join(op, slices.Clip(operands))
}

func (c *compiler) unknown(owner, why string) *rules.Condition {
	c.warn("%s: %s, so that condition is never met", owner, why)
	return &rules.Condition{Label: why}
}
