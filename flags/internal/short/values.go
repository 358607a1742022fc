package short

import (
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"graft/flags/internal/rules"
	"graft/internal/yamltext"
)

var operators = strings.Fields("is not contains exists lt le gt ge semver_eq semver_lt semver_le semver_gt semver_ge")

// comparison is a condition as other languages write one.
var comparison = regexp.MustCompile(`^([<>]=? *[-\d]|[!=]= )`)

// conditions returns all that an attribute must meet.
func (c *compiler) conditions(attribute string, n *yaml.Node) (all []*rules.Condition) {
	c.set.Project.Attributes[attribute] = attribute
	fields := map[string]*yaml.Node{"is": n}
	if n.Kind == yaml.MappingNode && len(n.Content) > 0 {
		fields = c.fields(n, "a condition", operators...)
	} else if comparison.MatchString(n.Value) {
		c.fail(n, "%s: a comparison is written as in {ge: 18} or {not: a}, and that very text as {is: %.60q}", attribute, n.Value)
	}
	for _, operator := range operators {
		if n := fields[operator]; n != nil {
			all = append(all, c.condition(attribute, operator, n))
		}
	}
	return all
}

func (c *compiler) condition(attribute, operator string, n *yaml.Node) *rules.Condition {
	match := func(match string, n *yaml.Node, value func(text string) any) *rules.Condition {
		text, ok := c.choice(n, operator)
		condition, problem := rules.Match(match, rules.Any(attribute, value(text)))
		if ok && problem != "" {
			c.fail(n, "%s %s, not %.60q", operator, problem, text)
		}
		return condition
	}
	asText := func(text string) any { return text }
	var condition *rules.Condition
	opposite := operator == "not"
	switch operator {
	case "is", "not":
		choices, shown := c.choices(n, attribute)
		condition = rules.In(attribute, choices, attribute+" is "+shown)
	case "exists":
		condition, opposite = match(operator, n, asText), !c.boolean(n, operator)
	case "contains":
		var parts []*rules.Condition
		for _, item := range items(n) {
			if c.meter.Spend(perEntry + len(attribute) + len(item.Value)) {
				parts = append(parts, match("substring", item, asText))
			}
		}
		condition = rules.Join(rules.Or, parts)
	case "lt", "le", "gt", "ge":
		condition = match(operator, n, func(text string) any { return json.Number(text) })
	default:
		condition = match(operator, n, asText)
	}
	if opposite {
		return &rules.Condition{Op: rules.Not, Operands: []*rules.Condition{condition}}
	}
	return condition
}

// choices reads a value or a list of them, and also returns how an explanation shows it.
func (c *compiler) choices(n *yaml.Node, what string) (*rules.Choices, string) {
	choices := &rules.Choices{Strings: map[string]bool{}}
	var shown []string
	for _, item := range items(n) {
		if !c.meter.Spend(perItem + len(item.Value)) {
			break
		}
		text, _ := c.choice(item, what)
		choices.Strings[text] = true
		if number := rules.ParseNumber(text); !math.IsNaN(number) {
			choices.Numbers = append(choices.Numbers, number)
		}
		if value, ok := parseLoneBool(text); ok {
			choices.True, choices.False = choices.True || value, choices.False || !value
		}
		shown = append(shown, fmt.Sprintf("%q", text))
	}
	slices.Sort(choices.Numbers)
	if len(shown) == 0 || len(shown) > 5 {
		return choices, fmt.Sprintf("one of %d values", len(shown))
	}
	return choices, strings.Join(shown, " or ")
}

// typeOf returns the type of a variable, from the way that its default is written.
func typeOf(n *yaml.Node) string {
	switch n.ShortTag() {
	case "!!bool":
		return rules.TypeBoolean
	case "!!int":
		return rules.TypeInteger
	case "!!float":
		if !strings.ContainsAny(n.Value, ".eE") {
			return rules.TypeInteger // YAML's fallback for an integer past 64 bits
		}
		return rules.TypeDouble
	case "!!map", "!!seq":
		return rules.TypeJSON
	}
	return rules.TypeString
}

// commaNumber is 1,000 or 0,5.
var commaNumber = regexp.MustCompile(`^[-+]?\d+(,\d+|(,\d{3})+(\.\d+)?)$`)

// checkType refuses a value that is to give its own type, and that YAML takes for text where its writer may not have. A flag
// can be `off`, but a variable with that text would be true to `if` in every host.
func (c *compiler) checkType(e entry) {
	n := e.value
	if typeOf(n) != rules.TypeString || !yamltext.IsPlain(n) || n.Style&yaml.TaggedStyle != 0 {
		return
	}
	if value, ok := parseLoneBool(n.Value); ok {
		c.fail(n, "variable %q: %s may be a boolean or text: write %t, or put it in quotes", e.key.Value, n.Value, value)
	} else if commaNumber.MatchString(n.Value) {
		c.fail(n, "variable %q: %.60s may be a number or text: write it as in 1000.5, or put it in quotes", e.key.Value, n.Value)
	}
}

// leadingZero is a number that is octal to some readers of YAML, decimal to others and a postcode to people.
var leadingZero = regexp.MustCompile(`^[-+]?0[0-9]`)

func (c *compiler) variable(e entry, kind string) rules.Variable {
	name, n := e.key.Value, e.value
	var text string
	ok := true
	switch kind {
	case rules.TypeJSON:
		text = string(c.appendJSON(nil, e))
	case rules.TypeBoolean:
		text = fmt.Sprint(c.boolean(n, fmt.Sprintf("variable %q", name)))
	default:
		text, ok = c.scalar(n, fmt.Sprintf("variable %q", name))
	}
	if !c.meter.Spend(perItem + len(text)) {
		return rules.Variable{}
	}
	v := rules.NewVariable(name, kind, text)
	if numeric := kind == rules.TypeInteger || kind == rules.TypeDouble; ok && numeric && (v.Type == "" || leadingZero.MatchString(text)) {
		c.fail(n, "variable %q is of type %s, and %.60q is not a plain decimal one: for text, put the default in quotes", name, kind, text)
	}
	return v
}

func (c *compiler) appendJSON(to []byte, e entry) []byte {
	switch n := e.value; {
	case n.Kind == yaml.MappingNode:
		to = append(to, '{')
		for i, inner := range c.entries(n, "a value") {
			if i > 0 {
				to = append(to, ',')
			}
			to = c.appendJSON(append(rules.AppendString(to, inner.key.Value), ':'), inner)
		}
		return append(to, '}')
	case n.Kind == yaml.SequenceNode:
		to = append(to, '[')
		for i, item := range n.Content {
			if i > 0 {
				to = append(to, ',')
			}
			to = c.appendJSON(to, entry{e.key, item})
		}
		return append(to, ']')
	case yamltext.IsNull(n):
		return append(to, "null"...)
	case typeOf(n) == rules.TypeString || typeOf(n) == rules.TypeJSON:
		c.checkType(e)
		return rules.AppendString(to, n.Value)
	default:
		return append(to, c.variable(e, typeOf(n)).Text...)
	}
}
