package rules

import (
	"encoding/json"
	"math"
	"reflect"
	"strconv"
	"strings"
)

// BucketingID is the attribute that takes the place of the user's id in hashing.
const BucketingID = "$opt_bucketing_id"

// maxExact is the magnitude past which Optimizely takes a number to be of unknown value.
const maxExact = 1 << 53

// User is whom a decision is about. Nothing in this package keeps any part of it.
type User struct {
	ID         string
	Attributes []Attribute
}

// Attribute is a named value. It has no exported field or method, since package flags exports the type as it is.
type Attribute struct {
	name   string
	text   string
	number float64 // 1 for true
	kind   valueKind
}

type valueKind uint8

const (
	absent valueKind = iota
	isString
	isNumber
	isBool
	isText  // of whichever type a condition asks for
	isOther // exists, and equals nothing
)

// String returns a string attribute.
func String(name, value string) Attribute { return Attribute{name: name, text: value, kind: isString} }

// Text returns an attribute that each condition reads as the type that it compares.
func Text(name, value string) Attribute { return Attribute{name: name, text: value, kind: isText} }

// Number returns a numeric attribute.
func Number(name string, value float64) Attribute {
	return Attribute{name: name, number: value, kind: isNumber}
}

// Bool returns a boolean attribute.
func Bool(name string, value bool) Attribute {
	a := Attribute{name: name, kind: isBool}
	if value {
		a.number = 1
	}
	return a
}

// Any returns the attribute that suits a value's type.
func Any(name string, value any) Attribute {
	switch v := value.(type) {
	case string:
		return String(name, v)
	case json.Number:
		return Number(name, parseExact(string(v)))
	}
	// Integers are held to maxExact before they are converted, which could round them down to it.
	switch v := reflect.ValueOf(value); {
	case !v.IsValid():
		return Attribute{name: name}
	case v.Kind() == reflect.String:
		return String(name, v.String())
	case v.Kind() == reflect.Bool:
		return Bool(name, v.Bool())
	case v.CanFloat():
		return Number(name, v.Float())
	case v.CanInt() && -maxExact <= v.Int() && v.Int() <= maxExact:
		return Number(name, float64(v.Int()))
	case v.CanUint() && v.Uint() <= maxExact:
		return Number(name, float64(v.Uint()))
	}
	return Attribute{name: name, kind: isOther}
}

// Name returns an attribute's name.
func Name(a *Attribute) string { return a.name }

// AppendValue appends an attribute's value as JSON. It reports false for one that no condition can compare.
func AppendValue(to []byte, a *Attribute) ([]byte, bool) {
	switch {
	case a.kind == isString || a.kind == isText:
		return AppendString(to, a.text), true
	case a.kind == isBool:
		return strconv.AppendBool(to, a.number == 1), true
	case a.kind == isNumber && exact(a.number):
		return strconv.AppendFloat(to, a.number, 'f', -1, 64), true
	}
	return to, false
}

// AppendString appends text as a JSON string, with U+FFFD for bytes that are not UTF-8. Unlike encoding/json it does
// not make its argument escape.
func AppendString(to []byte, text string) []byte {
	const hex = "0123456789abcdef"
	to = append(to, '"')
	for _, r := range text {
		switch {
		case r == '"' || r == '\\':
			to = append(to, '\\', byte(r))
		case r < ' ':
			to = append(to, '\\', 'u', '0', '0', hex[r>>4], hex[r&15])
		case r < 0x80:
			to = append(to, byte(r))
		default:
			to = append(to, string(r)...)
		}
	}
	return append(to, '"')
}

var noAttribute Attribute

// find returns the last attribute of a name.
func (u *User) find(name string) *Attribute {
	for i := len(u.Attributes) - 1; i >= 0; i-- {
		if u.Attributes[i].name == name {
			return &u.Attributes[i]
		}
	}
	return &noAttribute
}

func (a *Attribute) asString() (string, bool) { return a.text, a.kind == isString || a.kind == isText }

func (a *Attribute) asNumber() (float64, bool) {
	if a.kind == isText {
		n := parseExact(a.text)
		return n, exact(n)
	}
	return a.number, a.kind == isNumber && exact(a.number)
}

func (a *Attribute) asBool() (value, ok bool) {
	if a.kind == isText {
		value = a.text == "1" || strings.EqualFold(a.text, "true")
		return value, value || a.text == "0" || strings.EqualFold(a.text, "false")
	}
	return a.number == 1, a.kind == isBool
}

func exact(n float64) bool { return math.Abs(n) <= maxExact }

// parseExact is ParseNumber, but for the one integer that would round down into the exact range.
func parseExact(text string) float64 {
	if len(text) < 16 && digits(text) { // as most are, and too short to need rounding
		var n int64
		for i := range len(text) {
			n = 10*n + int64(text[i]-'0')
		}
		return float64(n)
	}
	if strings.HasSuffix(text, "9007199254740993") && !strings.Contains(text, ".") {
		return math.NaN()
	}
	return ParseNumber(text)
}

// ParseNumber returns the value of a decimal number, or NaN. It checks the form first, because strconv's errors
// allocate and the text may come from any client.
func ParseNumber(text string) float64 {
	mantissa, exponent := unsigned(text), "0"
	if i := strings.IndexAny(mantissa, "eE"); i >= 0 {
		mantissa, exponent = mantissa[:i], unsigned(mantissa[i+1:])
	}
	whole, fraction, _ := strings.Cut(mantissa, ".")
	if !digits(exponent) || whole == "" && fraction == "" || whole != "" && !digits(whole) || fraction != "" && !digits(fraction) {
		return math.NaN()
	}
	n, _ := strconv.ParseFloat(text, 64) // out of range is an infinity
	return n
}

func unsigned(text string) string {
	if text != "" && (text[0] == '-' || text[0] == '+') {
		return text[1:]
	}
	return text
}

func digits(text string) bool {
	for i := range len(text) {
		if text[i] < '0' || text[i] > '9' {
			return false
		}
	}
	return text != ""
}
