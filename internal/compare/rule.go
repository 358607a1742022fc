package compare

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

// Rule loosens the comparison of one field or header. No rule makes identical values differ.
type Rule struct {
	// Path names fields of the body, Header a header or trailer, and Cookie a cookie that is set, or "*" for any.
	// Exactly one is set.
	Path   string `json:"path,omitempty"`
	Header string `json:"header,omitempty"`
	Cookie string `json:"cookie,omitempty"`
	// Attribute turns a rule from the value of a cookie to one of its attributes, or with "*" to all.
	Attribute string `json:"attribute,omitempty"`
	// As is ignored, uuid, time, number, unordered or trimmed.
	As string `json:"as,omitempty"`
	// Within is a duration for time, and an amount or a percentage for number. Empty means any distance.
	Within string `json:"within,omitempty"`
	When   When   `json:"when,omitzero"`
}

// When limits a rule to the calls that meet every condition that is set.
type When struct {
	// Status is a code such as 404 or a class such as 3xx.
	Status string `json:"status,omitempty"`
	Method string `json:"method,omitempty"`
	// Route is a route's path as configured.
	Route string `json:"route,omitempty"`
}

// Check reports the first thing that is wrong with the rule.
func (r Rule) Check() error {
	_, err := r.compile()
	return err
}

// Rules is a compiled list of rules. It is safe for concurrent use, and nil means no rules.
type Rules struct {
	list []rule
	// paths holds one path for each rule with a Path, owned by that rule's index.
	paths       Paths
	fingerprint string
	applied     []atomic.Int64
	since       time.Time
}

// Compile checks the rules and prepares them for use.
func Compile(rules []Rule) (*Rules, error) {
	compiled := &Rules{applied: make([]atomic.Int64, len(rules)), since: time.Now().UTC().Truncate(time.Second)}
	var lines []string
	for i, r := range rules {
		c, err := r.compile()
		if err != nil {
			return nil, fmt.Errorf("rule %d: %w", i+1, err)
		}
		if c.inBody {
			c.start = compiled.paths.add(c.steps, i)
		}
		compiled.list = append(compiled.list, c)
		lines = append(lines, fmt.Sprintf("%q %q %q %q %q %q %q %q %q", r.Path, c.header, c.cookie, c.attribute, r.As, r.Within,
			strings.ToLower(r.When.Status), c.method, c.route))
	}
	slices.Sort(lines)
	compiled.fingerprint = digest(slices.Compact(lines))
	return compiled, nil
}

// Fingerprint is a short text that changes when the rules do. Their order does not count, as it has no effect.
func (r *Rules) Fingerprint() string {
	if r == nil || r.fingerprint == "" {
		return digest(nil)
	}
	return r.fingerprint
}

func digest(lines []string) string {
	sum := sha256.Sum256([]byte(strings.Join(lines, "\n")))
	return hex.EncodeToString(sum[:8])
}

// mode is a set of values of As.
type mode uint8

const (
	asIgnored mode = 1 << iota
	asUUID
	asTime
	asNumber
	asUnordered
	asTrimmed
)

var modes = map[string]mode{
	"ignored": asIgnored, "uuid": asUUID, "time": asTime, "number": asNumber, "unordered": asUnordered,
	"trimmed": asTrimmed,
}

const modeChoices = "ignored, uuid, time, number, unordered or trimmed"

type rule struct {
	steps []step
	// start is the first state of the rule's path in Rules.paths.
	start  int32
	inBody bool
	// header and attribute are in lower case.
	header, cookie, attribute string
	as                        mode

	// bounded means that Within was given: as span for a time, as tolerance for a number.
	bounded   bool
	span      time.Duration
	tolerance tolerance

	// Zero bounds mean any status.
	lowStatus, highStatus int
	method, route         string
}

func (r Rule) compile() (c rule, err error) {
	switch only := cmp.Or(r.Path, r.Header, r.Cookie); {
	case only == "":
		return c, errors.New("a rule needs a path, such as $.id, or a header, such as ETag, or a cookie")
	case only != r.Path+r.Header+r.Cookie:
		return c, errors.New("a rule takes a path or a header or a cookie, not both")
	case r.Attribute != "" && (r.Cookie == "" || !isToken(r.Attribute)):
		return c, fmt.Errorf("attribute %q needs a cookie, and is a name such as Expires", r.Attribute)
	case strings.ContainsAny(r.Cookie, "=;"):
		return c, fmt.Errorf("cookie %q is not a cookie's name: an attribute goes under `attribute`", r.Cookie)
	case r.Cookie != "":
	case r.Path != "":
		if c.steps, err = parsePath(r.Path); err != nil {
			return c, err
		}
	case !isToken(r.Header):
		return c, fmt.Errorf("header %q is not a header name", r.Header)
	}
	c.inBody, c.header, c.cookie, c.attribute = r.Path != "", strings.ToLower(r.Header), r.Cookie, strings.ToLower(r.Attribute)
	if r.As == "" {
		return c, errors.New("a rule needs as: " + modeChoices)
	}
	if c.as = modes[r.As]; c.as == 0 {
		return c, fmt.Errorf("as %q is unknown: use %s", r.As, modeChoices)
	}
	return c, cmp.Or(c.setWithin(r), c.setWhen(r.When))
}

func (c *rule) setWithin(r Rule) error {
	if r.Within == "" {
		return nil
	}
	c.bounded = true
	switch c.as {
	case asTime:
		var err error
		if c.span, err = time.ParseDuration(r.Within); err != nil || c.span < 0 {
			return fmt.Errorf("within %q is not a duration such as 500ms, 2s or 1h", r.Within)
		}
	case asNumber:
		var ok bool
		if c.tolerance, ok = parseTolerance(r.Within); !ok {
			return fmt.Errorf("within %q is not an amount such as 0.01 or a percentage such as 1%%", r.Within)
		}
	default:
		return fmt.Errorf("within goes with time or number, not with %s", r.As)
	}
	return nil
}

func (c *rule) setWhen(w When) error {
	if w.Status != "" {
		status, width := strings.ToLower(w.Status), 0
		if class, ok := strings.CutSuffix(status, "xx"); ok {
			status, width = class+"00", 99
		}
		code, err := strconv.Atoi(status)
		if err != nil || len(status) != 3 || code < 100 {
			return fmt.Errorf("when: status %q is not a code such as 404 or a class such as 3xx", w.Status)
		}
		c.lowStatus, c.highStatus = code, code+width
	}
	if w.Method != "" && !isToken(w.Method) {
		return fmt.Errorf("when: method %q is not one method such as GET", w.Method)
	}
	if w.Route != "" && w.Route[0] != '/' {
		return fmt.Errorf("when: route %q is not a route's path such as /prices/{id}", w.Route)
	}
	c.method, c.route = strings.ToLower(w.Method), w.Route
	return nil
}

func (c *rule) appliesTo(call *Call) bool {
	return (c.lowStatus == 0 || c.lowStatus <= call.Status && call.Status <= c.highStatus) &&
		(c.method == "" || equalLower(call.Method, c.method)) &&
		(c.route == "" || c.route == call.Route)
}

// excuses reports whether the rule lets two strings, or two numbers, agree although they are not the same.
func (c *rule) excuses(a, b []byte) bool {
	switch c.as {
	case asUUID:
		return isUUID(a) && isUUID(b)
	case asTrimmed:
		return string(trimSpace(a)) == string(trimSpace(b))
	case asTime:
		x, okX := parseTime(a)
		y, okY := parseTime(b)
		return okX && okY && (!c.bounded || x.Sub(y).Abs() <= c.span)
	case asNumber:
		return isNumber(a) && isNumber(b) && (!c.bounded || c.tolerance.covers(a, b))
	}
	return false
}
