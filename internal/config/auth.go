package config

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"graft/internal/auth"
	"graft/internal/body"
	"graft/internal/h1"
	"graft/internal/message"
)

// Auth is an entry of the `auth` section.
type Auth struct {
	auth.Settings
	// Index is its place in Config.Auth.
	Index int
}

func (c *Config) auth(name string) (*Auth, error) {
	var names []string
	for _, a := range c.Auth {
		if names = append(names, a.Name); a.Name == name {
			return a, nil
		}
	}
	return nil, errors.New(Unknown("entry of auth", name, names))
}

// credentials are the headers that `auth` reads, for redacting.
func (c *Config) credentials() (all []body.Redaction) {
	for _, a := range c.Auth {
		for _, from := range a.From {
			if !from.Cookie && from.Name != "Authorization" && from.Name != "Cookie" {
				all = append(all, body.Redaction{Header: from.Name})
			}
		}
	}
	return all
}

func (d *decoder) auth(c *Config, e entry) {
	a := &Auth{auth.Settings{Name: e.key, Poll: 5 * time.Minute}, len(c.Auth)}
	c.Auth = append(c.Auth, a)
	problems, seen := len(d.problems), sha256.New()
	if !migrationName.MatchString(a.Name) {
		d.failAt(e.line, "auth %q: a name is up to 100 letters, digits, dots, dashes and underscores", a.Name)
	} else if a.Name == noAuth {
		d.failAt(e.line, "auth cannot have an entry named %s, which on a route means that it is open", noAuth)
	}
	d.fields(e.value, e.key, keys{
		"secret_env": each(d, &a.SecretEnv, parseVariable),
		"key_file":   parsed(d, &a.KeyFile, func(text string) (string, error) { return d.path(text), auth.CheckKeyFile(d.path(text)) }),
		"jwks":       parsed(d, &a.JWKS, parseWebURL),
		"poll":       parsed(d, &a.Poll, parseDuration),
		"algorithm":  parsed(d, &a.Algorithm, among(auth.Algorithms)),
		"issuer":     parsed(d, &a.Issuer, parseFilled),
		"audience":   some(d, &a.Audience, parseFilled),
		"from":       some(d, &a.From, parsePlace),
		"forward":    func(key string, n *node) { d.forward(a, key, n) },
		"sign":       func(key string, n *node) { a.Sign = d.signing(key, n) },
		"ask":        func(key string, n *node) { a.Ask = d.ask(c, key, n) },
		"tls":        func(_ string, n *node) { a.TLS = d.clientTLS(n, seen) },
	})
	hasKeys := len(a.SecretEnv) > 0 || a.KeyFile != "" || a.JWKS != "" || a.Sign != nil
	a.Discover = !hasKeys && a.Issuer != ""
	_, notURL := parseWebURL(a.Issuer)
	switch {
	case len(d.problems) > problems:
		return
	case a.Ask != nil && (hasKeys || a.Issuer != "" || a.Audience != nil || a.Algorithm != ""):
		d.failAt(e.line, "auth %q has both `ask`, for sessions, and keys that are for tokens", a.Name)
	case a.Ask == nil && !hasKeys && !a.Discover:
		d.failAt(e.line, "auth %q needs one of secret_env, key_file, jwks, issuer, sign and ask", a.Name)
	case a.Discover && notURL != nil:
		d.failAt(e.line, "auth %q has only `issuer` to find its keys by, so that must be an http:// or https:// URL", a.Name)
	case a.Ask != nil:
		fmt.Fprint(seen, a.Ask.Upstream)
	}
	if a.From == nil {
		if a.From = []auth.Place{{Name: "Authorization"}}; a.Ask != nil {
			a.From[0].Name = "Cookie"
		}
	}
	for _, from := range a.From {
		if !from.Cookie && slices.ContainsFunc(a.Forward, func(f auth.Forward) bool { return message.SameVariable(f.Header, from.Name) }) {
			d.failAt(e.line, "auth %q forwards a claim as %s, which it also reads the credential from", a.Name, from.Name)
		}
	}
	fmt.Fprintf(seen, "%#v", e.value.plain())
	a.Fingerprint = string(seen.Sum(nil))
}

func (d *decoder) forward(a *Auth, key string, n *node) {
	for _, e := range d.entries(n, key) {
		var header string
		if parsed(d, &header, parseOwnHeader)(e.key, e.value); e.value == nil {
			d.failAt(e.line, "the claim %s needs a header to be forwarded as, such as X-User", e.key)
		} else if header != "" && slices.ContainsFunc(a.Forward, func(f auth.Forward) bool { return message.SameVariable(f.Header, header) }) {
			d.failAt(e.line, "two claims are forwarded as %s", header)
		}
		a.Forward = append(a.Forward, auth.Forward{Claim: e.key, Header: []byte(header)})
	}
}

func (d *decoder) signing(key string, n *node) *auth.Signing {
	s := &auth.Signing{Algorithm: "RS256", Lifetime: time.Hour, Rotate: 30 * 24 * time.Hour, Publish: "/.well-known/jwks.json"}
	if on, err := parseBool(n.text); n.kind == scalar && err == nil {
		return map[bool]*auth.Signing{true: s}[on]
	}
	d.fields(n, key, keys{
		"algorithm": parsed(d, &s.Algorithm, among(slices.Sorted(maps.Keys(auth.Generators)))),
		"lifetime":  parsed(d, &s.Lifetime, parseDuration),
		"rotate":    parsed(d, &s.Rotate, parseDuration),
		"publish":   parsed(d, &s.Publish, parseTarget),
	})
	if s.Lifetime < time.Second || s.Rotate < time.Second || s.Lifetime > 100*s.Rotate {
		d.fail(n, "lifetime and rotate must be a second or more, and lifetime at most 100 times rotate")
	}
	return s
}

func (d *decoder) ask(c *Config, key string, n *node) *auth.Ask {
	a := &auth.Ask{Subject: "sub", Cache: 5 * time.Second, Timeout: 5 * time.Second}
	if n.kind == scalar {
		parsed(d, &a.URL, parseWebURL)(key, n)
		return a
	}
	var to *Upstream
	problems := len(d.problems)
	d.fields(n, key, keys{
		"url": parsed(d, &a.URL, parseWebURL), "to": d.upstreamRef(c, &to), "path": parsed(d, &a.Path, parseTarget),
		"subject": parsed(d, &a.Subject, parseFilled), "cache": parsed(d, &a.Cache, parseDuration), "timeout": parsed(d, &a.Timeout, parseDuration),
	})
	if len(d.problems) == problems && (a.URL == "" == (to == nil) || a.Path == "" != (to == nil)) {
		d.fail(n, "ask needs either `url`, or `to` and `path`")
	} else if to != nil {
		a.Upstream = to.Index
	}
	return a
}

func parsePlace(text string) (auth.Place, error) {
	key, err := parseKey(text)
	switch {
	case err != nil || key.Source != KeyHeader && key.Source != KeyCookie || !message.IsToken(key.Name):
		return auth.Place{}, fmt.Errorf("%q is neither header:NAME nor cookie:NAME", text)
	case key.Source == KeyHeader:
		return auth.Place{Name: http.CanonicalHeaderKey(key.Name)}, nil
	}
	return auth.Place{Cookie: true, Name: key.Name}, nil
}

// parseOwnHeader refuses the fields that a message cannot do without.
func parseOwnHeader(text string) (string, error) {
	name := http.CanonicalHeaderKey(strings.NewReplacer("_", "-", ".", "-").Replace(text))
	if _, err := parseMark(name); err != nil || h1.HopByHop(name) || strings.HasPrefix(name, "Content-") || name == "X-Forwarded-For" {
		return "", fmt.Errorf("%q is not a header name that graft can have to itself, such as X-User", text)
	}
	return text, nil
}
