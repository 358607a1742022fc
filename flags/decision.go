package flags

import (
	"iter"
	"strconv"

	"graft/flags/internal/rules"
)

// Decision is what a user gets. It stays valid when the datafile changes.
type Decision struct {
	Enabled   bool
	Variation string // empty if no rule decided
	Rule      string // the key of the rule, experiment or holdout; empty if none decided
	Reason    Reason

	variables []rules.Variable
}

// Reason is how a decision came about. More may be added.
type Reason string

// The reasons. With the first four, no rule decided and the flag is off.
const (
	NotFound    Reason = "not-found"   // the datafile has no such flag or experiment
	Disabled    Reason = "disabled"    // the flag is switched off, whatever its rules say
	NoMatch     Reason = "no-match"    // no rule took the user
	Unsupported Reason = "unsupported" // the user reached a rule that only Optimizely's servers can decide
	Everyone    Reason = "everyone"    // a rule gives this to all who reach it
	Targeted    Reason = "targeted"    // a rule gives this to all of an audience that the user is in
	Split       Reason = "split"       // the user's bucket decided
	Forced      Reason = "forced"      // an experiment lists the user's ID
	Holdout     Reason = "holdout"     // the user is in a holdout
)

// Variable returns one of the flag's variables, or the zero Variable. A flag that is off has their defaults.
func (d Decision) Variable(name string) Variable {
	for i := range d.variables {
		if d.variables[i].Name == name {
			return Variable(d.variables[i])
		}
	}
	return Variable{}
}

// Variables returns all of the flag's variables, in the datafile's order.
func (d Decision) Variables() iter.Seq[Variable] {
	return func(yield func(Variable) bool) {
		for _, v := range d.variables {
			if !yield(Variable(v)) {
				return
			}
		}
	}
}

// MarshalJSON returns {"enabled", "variation", "rule", "variables"}, with typed variables, and null for the variation
// and the rule where none decided.
func (d Decision) MarshalJSON() ([]byte, error) {
	out := strconv.AppendBool(append(make([]byte, 0, 256), `{"enabled":`...), d.Enabled)
	if d.Rule == "" && d.Variation == "" {
		out = append(out, `,"variation":null,"rule":null`...)
	} else {
		out = rules.AppendString(append(out, `,"variation":`...), d.Variation)
		out = rules.AppendString(append(out, `,"rule":`...), d.Rule)
	}
	out = append(out, `,"variables":{`...)
	for i, v := range d.variables {
		if i > 0 {
			out = append(out, ',')
		}
		out = Variable(v).appendJSON(append(rules.AppendString(out, v.Name), ':'))
	}
	return append(out, "}}"...), nil
}

// Variable is a typed value that comes with a decision.
type Variable struct {
	Name string
	// Type is "string", "boolean", "integer", "double" or "json". It is empty if there is no such variable, or if the
	// datafile gives it a value that is not of its type.
	Type string
	// Text is a string as it is, and any other value as JSON.
	Text string
}

// Bool returns the value of a boolean, and false for any other type.
func (v Variable) Bool() bool { return v.Type == rules.TypeBoolean && v.Text == "true" }

// Int returns the value of an integer, and 0 for any other type.
func (v Variable) Int() (n int64) {
	if v.Type == rules.TypeInteger {
		n, _ = strconv.ParseInt(v.Text, 10, 64)
	}
	return n
}

// Float returns the value of a double or an integer, and 0 for any other type.
func (v Variable) Float() (n float64) {
	if v.Type == rules.TypeDouble || v.Type == rules.TypeInteger {
		n, _ = strconv.ParseFloat(v.Text, 64)
	}
	return n
}

// MarshalJSON returns the value alone, or null if it has no type.
func (v Variable) MarshalJSON() ([]byte, error) { return v.appendJSON(nil), nil }

func (v Variable) appendJSON(to []byte) []byte {
	switch v.Type {
	case "":
		return append(to, "null"...)
	case rules.TypeString:
		return rules.AppendString(to, v.Text)
	}
	return append(to, v.Text...)
}

// decision describes an outcome. f is nil for an experiment that was named directly.
func decision(f *rules.Flag, o rules.Outcome) (d Decision) {
	switch {
	case f != nil && f.Disabled:
		d.Reason = Disabled
	case o.Rule == nil:
		d.Reason = NoMatch
	case o.Variation == nil:
		d.Reason = Unsupported
	case o.Forced:
		d.Reason = Forced
	case o.Rule.Kind == rules.Holdout:
		d.Reason = Holdout
	case o.Rule.Splits():
		d.Reason = Split
	case o.Rule.Audience != nil:
		d.Reason = Targeted
	default:
		d.Reason = Everyone
	}
	if o.Variation != nil {
		d.Enabled, d.Variation, d.Rule = o.Variation.Enabled, o.Variation.Key, o.Rule.Key
	}
	if f != nil && len(f.Defaults) > 0 {
		if d.variables = f.Values[o.Variation]; d.variables == nil {
			d.variables = f.Defaults
		}
	}
	return d
}
