package rules

import (
	"cmp"
	"slices"
	"strings"
)

// truth has three values. A rule takes a user only on yes, so what is unknown never matches, even under Not.
type truth uint8

const (
	unknown truth = iota
	no
	yes
)

func truthOf(value, known bool) truth {
	switch {
	case !known:
		return unknown
	case value:
		return yes
	}
	return no
}

// Op is what a condition does.
type Op uint8

// The operations. Those from exists on test one attribute.
const (
	Unknown Op = iota // cannot be evaluated; its label says why
	And
	Or
	Not
	Named // an audience: its one operand, under a name
	UserIn
	exists
	attributeIn
	equalString
	equalBool
	substring
	compareNumber
	compareVersion
)

// Condition is a node of an audience.
type Condition struct {
	Op       Op
	Operands []*Condition
	Label    string // for explanations
	Choices  *Choices

	value   Attribute // the attribute's name, and what it is compared with
	version version
	accepts orders
}

// Choices are values written with no type, so that an attribute of any type can be among them.
type Choices struct {
	Strings     map[string]bool
	Numbers     []float64 // sorted
	True, False bool
}

// orders says which outcomes of a comparison are a match: less, equal, greater.
type orders [3]bool

var comparisons = map[string]orders{
	"lt": {true, false, false}, "le": {true, true, false}, "eq": {false, true, false}, "ge": {false, true, true}, "gt": {false, false, true},
}

// In returns the condition that an attribute is among some choices.
func In(name string, choices *Choices, label string) *Condition {
	return &Condition{Op: attributeIn, Label: label, Choices: choices, value: Attribute{name: name}}
}

// Match returns the condition for one of Optimizely's match types, which compares the attribute of value's name with
// value. If there can be none, the condition is Unknown and problem says why.
func Match(match string, value Attribute) (c *Condition, problem string) {
	c = &Condition{Label: value.name + " " + match, value: value}
	if shown, ok := AppendValue(nil, &value); ok && match != "exists" {
		c.Label += " " + string(shown)
	}
	order, isVersion := strings.CutPrefix(match, "semver_")
	accepts, isComparison := comparisons[order]
	_, isNumeric := value.asNumber()
	target, isTarget := parseVersion(value.text)
	switch {
	case match == "exists":
		c.Op = exists
	case match == "exact" && value.kind == isString:
		c.Op = equalString
	case match == "exact" && value.kind == isBool:
		c.Op = equalBool
	case match == "exact" && isNumeric:
		c.Op, c.accepts = compareNumber, comparisons["eq"]
	case match == "exact":
		problem = "needs a string, a boolean or a number within 2^53"
	case match == "substring" && value.kind == isString:
		c.Op = substring
	case match == "substring":
		problem = "needs a string"
	case !isComparison || match == "eq":
		problem = "has an unknown match type"
	case isVersion && isTarget:
		c.Op, c.accepts, c.version = compareVersion, accepts, target
	case isVersion:
		problem = "needs a version such as 2.1 or 2.1.0-beta"
	case isNumeric:
		c.Op, c.accepts = compareNumber, accepts
	default:
		problem = "needs a number within 2^53"
	}
	if problem != "" {
		c.Label += " " + problem
	}
	return c, problem
}

// Join returns the And or the Or of some conditions. Optimizely wraps each condition in three such lists of one.
func Join(op Op, operands []*Condition) *Condition {
	if len(operands) == 1 {
		return operands[0]
	}
	return &Condition{Op: op, Operands: operands}
}

func (c *Condition) eval(u *User, t *Trace) truth {
	var result truth
	var a *Attribute
	for c.Op == Named && t == nil {
		c = c.Operands[0]
	}
	switch c.Op {
	case And, Or:
		decisive, result := no, yes
		if c.Op == Or {
			decisive, result = yes, no
		}
		for _, operand := range c.Operands {
			switch operand.eval(u, t) {
			case decisive:
				return decisive
			case unknown:
				result = unknown
			}
		}
		return result
	case Not:
		result = c.Operands[0].eval(u, t)
		result = truthOf(result == no, result != unknown)
	case Named:
		result = c.Operands[0].eval(u, t)
	case UserIn:
		result = truthOf(c.Choices.Strings[u.ID], true)
	case Unknown:
	default:
		a = u.find(c.value.name)
		result = c.test(a)
	}
	if t != nil {
		t.condition(c, a, result)
	}
	return result
}

func (c *Condition) test(a *Attribute) truth {
	text, textual := a.asString()
	switch c.Op {
	case exists:
		return truthOf(a.kind != absent, true)
	case equalString:
		return truthOf(text == c.value.text, textual)
	case substring:
		return truthOf(strings.Contains(text, c.value.text), textual)
	case equalBool:
		value, ok := a.asBool()
		return truthOf(value == (c.value.number == 1), ok)
	case compareNumber:
		n, ok := a.asNumber()
		return truthOf(c.accepts[1+cmp.Compare(n, c.value.number)], ok)
	case compareVersion:
		v, ok := parseVersion(text)
		if !textual || !ok {
			return unknown
		}
		order, ok := v.compare(&c.version)
		return truthOf(c.accepts[1+order], ok)
	}
	return c.Choices.hold(a)
}

func (c *Choices) hold(a *Attribute) truth {
	if value, ok := a.asBool(); ok && (value && c.True || !value && c.False) {
		return yes
	}
	if text, ok := a.asString(); ok {
		return truthOf(c.Strings[text], true)
	}
	if n, ok := a.asNumber(); ok {
		_, found := slices.BinarySearch(c.Numbers, n)
		return truthOf(found, true)
	}
	return truthOf(false, a.kind == isBool)
}
