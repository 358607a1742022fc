package config

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"graft/internal/auth"
	"graft/internal/limit"
	"graft/internal/message"
)

// Gate is what a route asks of a request before an upstream gets it. The zero Gate asks nothing.
type Gate struct {
	Auth *Auth
	// Open means that the file says `auth: none`.
	Open    bool
	Require auth.Requirement
	// Logout revokes the caller's credential.
	Logout bool
	Login  *Login
	Limit  *Limit
}

// Login is the `login` of a route.
type Login struct {
	limit.Login
	User auth.User
	// Failure and Success may each be nil.
	Failure, Success *auth.Pattern
	// Issue is nil unless a success gets a token.
	Issue *Issue
}

// ReadsReply reports whether the body of the upstream's reply is needed.
func (l *Login) ReadsReply() bool {
	return l.Failure.ReadsBody() || l.Success.ReadsBody() ||
		l.Issue != nil && slices.ContainsFunc(l.Issue.Claims, func(s auth.Source) bool { return !s.Header })
}

// Issue says what token a login gets, and where.
type Issue struct {
	Auth   *Auth
	Claims []auth.Source
	To     []auth.Place
}

// Limit is the `limit` of a route.
type Limit struct {
	Rate *limit.Rate
	Key  Key
}

// gate reads the keys of a route that make its Gate, once the rest has been read.
func (d *decoder) gate(c *Config, r *Route, n *node) {
	problems := len(d.problems)
	for _, e := range n.entries {
		read := keys{
			"auth": parsed(d, &r.Auth, func(name string) (*Auth, error) {
				if r.Open = name == noAuth; r.Open {
					return nil, nil
				}
				return c.auth(name)
			}),
			"logout":  parsed(d, &r.Logout, parseBool),
			"require": func(key string, n *node) { d.requirement(&r.Require, key, n) },
			"login":   func(key string, n *node) { d.login(c, r, key, n) },
			"limit":   func(key string, n *node) { d.limit(r, key, n) },
		}[e.key]
		// Elsewhere an empty key is an absent one. Here that would leave a route open.
		if read != nil && e.value == nil {
			d.failAt(e.line, "`%s` has no value", e.key)
		} else if read != nil {
			read(e.key, e.value)
		}
	}
	if l := r.Limit; l != nil && l.Key.Source == KeyHeader && r.Auth != nil {
		// Limits come before the header is made, when it is still the client's own word.
		if i := slices.IndexFunc(r.Auth.Forward, func(f auth.Forward) bool { return message.SameVariable(f.Header, l.Key.Name) }); i >= 0 {
			l.Key = Key{Source: KeyClaim, Name: r.Auth.Forward[i].Claim}
		}
	}
	switch {
	case len(d.problems) > problems || r.Auth != nil:
	case n.get("require") != nil || r.Logout:
		d.fail(n, "`require` and `logout` need `auth` on the same route")
	case r.Limit != nil && r.Limit.Key.Source == KeyClaim:
		d.fail(n, "a limit by a claim needs `auth` on the same route")
	}
}

func (d *decoder) requirement(r *auth.Requirement, key string, n *node) {
	problems := len(d.problems)
	var scopes []string
	d.fields(n, key, keys{
		"scope": some(d, &scopes, parseScope), "role": some(d, &r.Roles, parseFilled), "claims": d.wanted(&r.Claims),
	})
	r.Scopes = strings.Fields(strings.Join(scopes, " "))
	if len(d.problems) == problems && (len(n.entries) == 0 || slices.ContainsFunc(n.entries, func(e entry) bool { return e.value == nil })) {
		d.fail(n, "require needs a value for each of `scope`, `role` and `claims` that it has, and at least one of them")
	}
}

// parseScope follows RFC 6749, section 3.3.
func parseScope(text string) (string, error) {
	if text == "" || strings.ContainsFunc(text, func(c rune) bool { return c < ' ' || c > '~' || c == '"' || c == '\\' }) {
		return "", fmt.Errorf("%q is not a scope, which is ASCII with no quote or backslash", text)
	}
	return text, nil
}

func (d *decoder) wanted(to *[]auth.Wanted) func(string, *node) {
	return func(key string, n *node) {
		if n.kind == mapping && len(n.entries) == 0 {
			d.fail(n, "%s is empty", key)
		}
		for _, e := range d.entries(n, key) {
			w := auth.Wanted{Claim: e.key}
			if e.value == nil {
				d.failAt(e.line, "%s has no value", e.key)
				continue
			}
			some(d, &w.Values, parseFilled)(e.key, e.value)
			*to = append(*to, w)
		}
	}
}

func (d *decoder) login(c *Config, r *Route, key string, n *node) {
	l := &Login{Login: limit.Login{Failures: 5, Window: 15 * time.Minute, Host: r.Host, Route: r.Path.String(), Lease: r.Timeout + 10*time.Second}}
	r.Login = l
	d.fields(n, key, keys{
		"user":             parsed(d, &l.User, parseUser),
		"failures":         parsed(d, &l.Failures, parseCount),
		"address_failures": parsed(d, &l.AddressFailures, parseCount),
		"window":           parsed(d, &l.Window, parseDuration),
		"failed_when":      func(key string, n *node) { l.Failure = d.pattern(key, n) },
		"succeeded_when":   func(key string, n *node) { l.Success = d.pattern(key, n) },
		"issue":            func(key string, n *node) { l.Issue = d.issue(c, key, n) },
	})
	d.require(n, key, "user")
	l.AddressFailures = cmp.Or(l.AddressFailures, max(100, 20*l.Failures))
}

func parseUser(text string) (auth.User, error) {
	if strings.EqualFold(text, "basic") {
		return auth.User{}, nil
	}
	from, field, _ := strings.Cut(text, ":")
	field = strings.TrimPrefix(strings.TrimSpace(field), "$.")
	if from = strings.ToLower(from); from != "json" && from != "form" || strings.Trim(field, "._-[]$ ") == "" {
		return auth.User{}, fmt.Errorf("%q is not json:FIELD, form:FIELD or basic", text)
	}
	return auth.User{Field: field}, nil
}

func (d *decoder) pattern(key string, n *node) *auth.Pattern {
	p, problems := new(auth.Pattern), len(d.problems)
	d.fields(n, key, keys{
		"status": some(d, &p.Status, parseStatus), "location": parsed(d, &p.Location, url.Parse), "body": parsed(d, &p.Body, parseFilled),
		"json": d.wanted(&p.JSON), "cookie": parsed(d, &p.Cookie, parseCookieName),
	})
	if len(d.problems) == problems && p.Status == nil && p.Location == nil && p.Cookie == "" && !p.ReadsBody() {
		d.fail(n, "%s needs one or more of status, location, body, json and cookie", key)
	}
	return p
}

func parseStatus(text string) (int, error) {
	digits, class := strings.CutSuffix(strings.ToLower(text), "xx")
	n, err := strconv.Atoi(digits)
	if err != nil || class && (n < 2 || n > 5) || !class && (n < 200 || n > 599) {
		return 0, fmt.Errorf("%q is neither a status such as 401 nor a class such as 3xx", text)
	}
	return n, nil
}

func (d *decoder) issue(c *Config, key string, n *node) *Issue {
	i, problems := new(Issue), len(d.problems)
	d.fields(n, key, keys{
		"auth": parsed(d, &i.Auth, c.auth),
		"to":   some(d, &i.To, parsePlace),
		"claims": func(key string, n *node) {
			for _, e := range d.entries(n, key) {
				var source auth.Source
				parsed(d, &source, parseSource)(e.key, cmp.Or(e.value, &node{line: e.line}))
				if source.Claim = e.key; slices.Contains(auth.Registered, e.key) {
					d.failAt(e.line, "graft sets %s by itself", e.key)
				}
				i.Claims = append(i.Claims, source)
			}
		},
	})
	switch d.require(n, key, "auth", "claims"); {
	case len(d.problems) > problems || i.Auth == nil:
	case i.Auth.Sign == nil:
		d.fail(n, "auth %q needs `sign` to issue tokens", i.Auth.Name)
	case n.get("claims").get("sub") == nil:
		d.fail(n, "claims needs `sub`, such as json:user.id")
	case i.To == nil:
		for _, from := range i.Auth.From {
			if !from.Cookie {
				from.Name = "X-Auth-Token"
			}
			if !slices.Contains(i.To, from) {
				i.To = append(i.To, from)
			}
		}
	default:
		for _, to := range i.To {
			if _, err := parseOwnHeader(to.Name); !to.Cookie && to.Name != "Authorization" {
				d.check(n, err)
			}
		}
	}
	return i
}

func parseSource(text string) (auth.Source, error) {
	from, name, _ := strings.Cut(text, ":")
	s := auth.Source{Header: strings.EqualFold(from, "header"), Name: strings.TrimPrefix(strings.TrimSpace(name), "$.")}
	if s.Header && !message.IsToken(s.Name) || !s.Header && (!strings.EqualFold(from, "json") || s.Name == "") {
		return s, fmt.Errorf("%q is neither json:FIELD nor header:NAME", text)
	}
	return s, nil
}

// rate is so many requests a period.
type rate struct {
	count  int
	period time.Duration
}

func (d *decoder) limit(r *Route, key string, n *node) {
	l, problems := new(Limit), len(d.problems)
	var at rate
	var burst int
	d.fields(n, key, keys{"rate": parsed(d, &at, parseRate), "burst": parsed(d, &burst, parseMany), "key": parsed(d, &l.Key, parseKey)})
	if d.require(n, key, "rate"); len(d.problems) > problems || at.count == 0 {
		return
	}
	if burst = cmp.Or(burst, at.count); float64(burst)/float64(at.count)*at.period.Hours() > 366*24 {
		d.fail(n, "a burst of %d would take more than a year to earn", burst)
	}
	l.Rate, r.Limit = limit.NewRate(fmt.Sprint(r.Host, r.Path, r.Exact, r.Methods, l.Key), at.count, at.period, burst), l
}

var periods = map[string]string{
	"s": "1s", "sec": "1s", "second": "1s", "m": "1m", "min": "1m", "minute": "1m", "h": "1h", "hour": "1h", "d": "24h", "day": "24h",
}

func parseRate(text string) (rate, error) {
	number, unit, _ := strings.Cut(strings.ReplaceAll(text, " ", ""), "/")
	count, countErr := parseMany(number)
	period, periodErr := parseDuration(cmp.Or(periods[strings.ToLower(unit)], unit))
	if countErr != nil || periodErr != nil {
		return rate{}, fmt.Errorf("%q is not a rate such as 100/s, 30/m, 1000/h, 5000/d or 5/10s", text)
	}
	return rate{count, period}, nil
}

// noAuth says that a route is open on purpose.
const noAuth = "none"
