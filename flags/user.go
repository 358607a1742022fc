package flags

import "graft/flags/internal/rules"

// User is whom a decision is about.
type User struct {
	// ID picks the user's bucket, so one ID gets one answer everywhere. The attribute "$opt_bucketing_id", if it is a
	// string, picks the bucket in its place.
	ID string
	// Attributes are what rules test. Of two with one name, the later counts.
	Attributes []Attribute
}

// Attribute is a named value, made by [String], [Number], [Bool], [Text] or [Any]. A condition on an attribute that is
// missing, or is of another type than it compares, is not met, and nor is its opposite.
type Attribute = rules.Attribute

// String returns a string attribute.
func String(name, value string) Attribute { return rules.String(name, value) }

// Number returns a numeric attribute. NaN and magnitudes over 2^53 compare with nothing.
func Number(name string, value float64) Attribute { return rules.Number(name, value) }

// Bool returns a boolean attribute.
func Bool(name string, value bool) Attribute { return rules.Bool(name, value) }

// Text returns an attribute from a source with no types, such as a header. Each condition reads it as the type that it
// compares: a string, a decimal number, or a boolean (true, false, 1 or 0).
func Text(name, value string) Attribute { return rules.Text(name, value) }

// Any returns the attribute that suits a value's type: a string, a boolean, any number or a json.Number. nil makes a
// missing attribute. A value of another type exists, and compares with nothing.
func Any(name string, value any) Attribute { return rules.Any(name, value) }
