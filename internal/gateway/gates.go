package gateway

import (
	"bytes"
	"regexp"
	"slices"

	"graft/internal/auth"
	"graft/internal/config"
	"graft/internal/message"
	"graft/internal/route"
)

// gate is a route with `auth`, `login` or `limit`. A request passes the gate of its own route, and that of every other route
// for which its upstream might mistake it. So another spelling of a path gains nothing, and is still sent as it came.
type gate struct {
	*config.Route
	loose route.Loose
	host  []byte
}

// view is one path of a request, as routes see it and as servers might.
type view struct {
	path     *route.Path
	readings route.Readings
}

// finding is an exchange's memory for finding its gates.
type finding struct {
	gates         []*gate // its own route's first
	sent, behind  view
	behindPath    route.Path
	behindRaw     []byte
	methodMatters bool // the gates would be others if the request stood for another method
}

// findGates sets x.gates. With anyMethod, the request may stand for any method.
func (x *exchange) findGates(anyMethod bool) {
	x.gates, x.methodMatters, x.sent.path = x.gates[:0], false, &x.path
	x.sent.readings.Parse(x.rawPath)
	host := looseHost(x.request.Host)
	for _, g := range x.plan.access.gates {
		switch {
		case g.Route == x.route:
			x.gates = slices.Insert(x.gates, 0, g)
		case g.Host != "" && !message.EqualFold(host, g.Host):
		case x.reaches(g, &x.sent, anyMethod) || x.reachesBehind(g, anyMethod):
			x.gates = append(x.gates, g)
		}
	}
}

// reaches reports whether some reading of a path is g's, and is not that of a more particular route.
func (x *exchange) reaches(g *gate, v *view, anyMethod bool) bool {
	if !v.readings.May(&g.loose) {
		return false
	}
	if !anyMethod && g.Methods != nil && !g.Lists(upper(x.request.Method)) {
		x.methodMatters = true
		return false
	}
	// Only a route of the same host makes an exception, so a route with no host protects its path on every host.
	r := x.route
	if r == nil || r.Host != g.Host || v != &x.sent {
		r, _ = x.plan.Table.Match(g.host, x.request.Method, v.path)
	}
	if r == nil || r.Host != g.Host || !r.Outranks(&g.Rule) || !v.readings.Settled(&r.Rule) {
		return true
	}
	x.methodMatters = x.methodMatters || r.Methods != nil
	return anyMethod && r.Methods != nil
}

// reachesBehind is reaches for the path that the upstream gets, when a prefix is stripped from that or from g's own. It
// leaves out a g whose whole path is stripped, since that names no part of its upstream in particular.
func (x *exchange) reachesBehind(g *gate, anyMethod bool) bool {
	r := x.route
	if r == nil || r.Strip+g.Strip == 0 || g.Strip > 0 && g.Strip == g.Path.Len() || !shareUpstream(r, g.Route) {
		return false
	}
	x.behindRaw = append(g.Path.AppendPrefix(x.behindRaw[:0], g.Strip), x.rawPath[x.path.PrefixLen(r.Strip):]...)
	x.behind.path = &x.behindPath
	x.behind.path.Parse(x.behindRaw)
	x.behind.readings.Parse(x.behindRaw)
	return x.reaches(g, &x.behind, anyMethod)
}

func shareUpstream(a, b *config.Route) bool {
	leadsTo := func(r *config.Route, u *config.Upstream) bool {
		return r.To == u || r.Migration != nil && r.Migration.To == u
	}
	return leadsTo(a, b.To) || b.Migration != nil && leadsTo(a, b.Migration.To)
}

// upper returns a method as the frameworks that ignore its case read it.
func upper(method []byte) []byte {
	if slices.ContainsFunc(method, func(c byte) bool { return 'a' <= c && c <= 'z' }) {
		return bytes.ToUpper(method)
	}
	return method
}

// looseHost returns the name in a Host field, as the most lenient server finds it.
func looseHost(host []byte) []byte {
	if end := bytes.IndexByte(host, ']'); end > 0 {
		return host[:end+1]
	}
	for i, c := range host {
		if c == ':' || c == ',' || c == ';' {
			host = host[:i]
			break
		}
	}
	return bytes.TrimRight(host, ".")
}

// methodField finds the field by which a query or a form stands for another method, as Rack, PHP and Plack spell it.
var methodField = regexp.MustCompile(`(?i)(^|[&;"'=\s])([_.+]method|x-tunneled-method)[&;"'=\s\[\x00]`)

func namesMethod(form []byte) bool {
	return len(form) > 0 && methodField.Match(message.AppendUnescaped(nil, auth.WithoutWideEscapes(form)))
}

// mayOverride reports whether any server might take the request for one of another method. Unlike override it heeds every
// field, since servers differ on which of two counts. It reads up to 1 MB of a form to see.
func (x *exchange) mayOverride() (bool, error) {
	req := &x.request
	isForm := len(req.Header.Get("Content-Type")) == 0
	for i := range req.Header {
		f := &req.Header[i]
		if overrides(f) {
			return true, nil
		}
		isForm = isForm || message.SameVariable(f.Name, "Content-Type") &&
			(hasPrefixFold(f.Value, "application/x-www-form") || hasPrefixFold(f.Value, "multipart/"))
	}
	if named := namesMethod(req.Query()); named || !isForm || req.Length == 0 || !message.EqualFold(req.Method, "POST") {
		return named, nil
	}
	content, whole, err := x.readBody(maxKeptRequest)
	return !whole || namesMethod(content), err
}

// readBody reads the request's body ahead of the call.
func (x *exchange) readBody(limit int) (content []byte, whole bool, err error) {
	req := &x.request
	if req.Length > int64(limit) {
		return nil, false, nil
	}
	if req.Continue { // the client waits to be told, and the upstream must not tell it again
		req.Continue, req.Header = false, req.Header.Delete(func(f *message.Field) bool { return f.Is("Expect") })
		if err := x.client.Interim(&message.Response{Status: 100, Reason: []byte("Continue")}); err != nil {
			return nil, false, err
		}
	}
	return x.upload.Fill(limit)
}
