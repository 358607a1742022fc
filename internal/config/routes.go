package config

import (
	"fmt"
	"net"
	"net/netip"
	"strings"

	"graft/internal/message"
	"graft/internal/migration"
	"graft/internal/route"
)

func (d *decoder) route(c *Config, n *node) {
	r := &Route{Timeout: c.Timeouts.Upstream, line: n.line}
	r.Path, _ = route.ParsePattern("/")
	problems := len(d.problems)
	d.fields(n, "a route", keys{
		"host":         parsed(d, &r.Host, parseHost),
		"path":         parsed(d, &r.Path, parsePattern),
		"exact":        parsed(d, &r.Exact, parseBool),
		"methods":      each(d, &r.Methods, parseMethod),
		"to":           d.upstreamRef(c, &r.To),
		"migration":    parsed(d, &r.Migration, c.Migration),
		"effect":       parsed(d, &r.Effect, oneOf(map[string]Effect{"none": EffectNone, "writes": EffectWrites})),
		"timeout":      parsed(d, &r.Timeout, parseDuration),
		"read_back":    nil,
		"strip_prefix": nil, "auth": nil, "require": nil, "logout": nil, "login": nil, "limit": nil,
	})
	d.require(n, "a route", "to")
	if len(d.problems) > problems {
		return
	}
	parsed(d, &r.Strip, r.parseStrip)("strip_prefix", n.get("strip_prefix"))
	r.ReadBack = d.readBack(r, n.get("read_back"))
	d.gate(c, r, n)
	switch {
	case r.Methods != nil && len(r.Methods) == 0:
		d.fail(n, "methods is empty, so the route would take no request")
	case r.Migration != nil && r.Migration.Written != nil && r.Migration.To == nil:
		d.fail(n, "migration %q needs `to`, the Go upstream, for this route to move", r.Migration.Name)
	}
	if rival, ok := c.Table.Add(r.Rule, r); !ok {
		d.fail(n, "this route takes the same requests as the one on line %d", rival.line)
	}
	if len(d.problems) == problems {
		r.Written = n.plain().(map[string]any)
	}
	if r.Migration != nil {
		r.join()
		d.findKeySegment(r, n)
	}
	c.Routes = append(c.Routes, r)
}

// parsePattern refuses other routers' ways of writing a path. As they stand they would match nothing, and a route with
// `auth` would protect nothing.
func parsePattern(text string) (route.Pattern, error) {
	pattern, err := route.ParsePattern(text)
	switch {
	case err != nil:
	case strings.Contains(text, "/:") || strings.Contains(text, "/<"):
		err = fmt.Errorf("%q: write {id} for any one segment, or %%3A and %%3C for a real : and <", text)
	case strings.Contains(text, `\`) || strings.HasSuffix(text, "$"):
		err = fmt.Errorf("%q: a path is not a regular expression: see {id} and `exact`, or write %%5C and %%24 for a real \\ and $", text)
	case strings.Contains(text, " /"):
		err = fmt.Errorf("%q: a route has one path", text)
	}
	return pattern, err
}

// parseStrip reads true, for the route's whole path, or a beginning of that path.
func (r *Route) parseStrip(text string) (int, error) {
	if whole, err := parseBool(text); err == nil && whole {
		return r.Path.Len(), nil
	} else if err == nil {
		return 0, nil
	}
	prefix, err := route.ParsePattern(text)
	if err != nil || !prefix.Covers(r.Path) {
		return 0, fmt.Errorf("%q is neither true nor a beginning of the path %s", text, r.Path)
	}
	return prefix.Len(), nil
}

func parseHost(text string) (string, error) {
	host := strings.TrimSuffix(strings.ToLower(text), ".")
	if ip, err := netip.ParseAddr(strings.Trim(host, "[]")); err == nil && ip.Is6() {
		return "[" + ip.String() + "]", nil
	}
	if _, _, err := net.SplitHostPort(host); err == nil && !strings.Contains(host, "/") {
		return "", fmt.Errorf("%q has a port, and hosts are matched without theirs", text)
	}
	if host == "" || strings.Trim(host, "abcdefghijklmnopqrstuvwxyz0123456789.-_") != "" {
		return "", fmt.Errorf("%q is not a host name in ASCII, such as shop.example.com", text)
	}
	return host, nil
}

func parseMethod(text string) (string, error) {
	if !message.IsToken(text) || text == "*" {
		return "", fmt.Errorf("%q is not a method: list several as [GET, POST]", text)
	}
	return strings.ToUpper(text), nil
}

// join makes a route a part of its migration.
func (r *Route) join() {
	r.Part = strings.TrimSpace(strings.Join(r.Methods, ",") + " " + r.Host + r.Path.String())
	if r.Exact {
		r.Part += " (exact)"
	}
	part := migration.Part{Name: r.Part, Compared: r.Methods == nil && r.Effect != EffectWrites}
	writes := r.writes()
	part.Compared = part.Compared || len(writes) < len(r.Methods)
	switch {
	case r.ReadBack == nil && !r.Waived:
		part.Unchecked = writes
	case r.ReadBack == nil:
	case part.Compared: // its reads must not carry the verdict on its writes
		r.ReadBack.Part = r.Part + " (writes)"
		r.Migration.Parts = append(r.Migration.Parts, migration.Part{Name: r.ReadBack.Part, Compared: true})
	default:
		r.ReadBack.Part, part.Compared = r.Part, true
	}
	// A route of writes that lists no method never moves, and so has nothing to prove.
	if part.Compared || r.Methods != nil {
		r.Migration.Parts = append(r.Migration.Parts, part)
	}
}

// findKeySegment sets r.KeyAt. A route without the segment is refused, since its callers would silently stay on legacy.
func (d *decoder) findKeySegment(r *Route, n *node) {
	key := r.Migration.Key
	if key.Source != KeySegment {
		return
	}
	if at := r.Path.Named(key.Name); at != nil {
		r.KeyAt = at[0]
	} else {
		d.fail(n, "the key of migration %q is the segment {%s}, which this route's path lacks", r.Migration.Name, key.Name)
	}
}
