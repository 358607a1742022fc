package gateway

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"time"

	"graft/internal/auth"
	"graft/internal/config"
	"graft/internal/limit"
	"graft/internal/message"
	"graft/internal/upstream"
)

// admission is what an exchange knows of its caller.
type admission struct {
	finding
	callers  []caller // one for each provider that it passed
	login    loginCall
	limitKey []byte
}

type caller struct {
	provider *auth.Provider
	*auth.Identity
}

// admit takes a request through its gates, and reports whether it may go on. If not, it has been answered.
func (x *exchange) admit() bool {
	a := &x.plan.access
	if x.callers = x.callers[:0]; a.gates == nil && a.published == nil {
		return true
	}
	if x.trusted { // for the caller's address
		x.gatherForwardedFor()
	}
	if x.servePublished() {
		return false
	}
	if x.findGates(false); x.methodMatters {
		overridden, err := x.mayOverride()
		if err != nil {
			x.refuseMalformed(err)
			return false
		}
		if overridden {
			x.findGates(true)
		}
	}
	// A limit that needs no claim comes first, so that it also bounds the work of checking credentials.
	for _, g := range x.gates {
		if g.Limit != nil && g.Limit.Key.Source != config.KeyClaim && !x.withinLimit(g) {
			return false
		}
	}
	for _, g := range x.gates {
		if g.Auth != nil && !x.authorize(g) {
			return false
		}
	}
	for _, g := range x.gates {
		if g.Login != nil && x.counts(g) {
			return x.beginLogin(g)
		}
	}
	return true
}

// counts reports whether a request counts against a gate's limit or login. Unlike `auth`, those of a route with no host do
// not reach to another host's own service.
func (x *exchange) counts(g *gate) bool {
	r := x.route
	if x.gateway.registered != nil && (r == nil || r.Host == "") {
		if found := x.gateway.registered.routes.Lookup(x.request.Host, x.rawPath); found != nil {
			return g.Host != "" || found.Key == g.To.Registered
		}
	}
	return r != nil && (r.Host == g.Host || shareUpstream(r, g.Route))
}

func (x *exchange) withinLimit(g *gate) bool {
	if !x.counts(g) {
		return true
	}
	// The first byte keeps a key apart from an address. Whoever leaves the key out is counted by address.
	if x.limitKey = append(x.limitKey[:0], 0); g.Limit.Key.Source != config.KeyIP && x.believable(&g.Limit.Key) {
		x.limitKey = append(x.limitKey, x.findKey(&g.Limit.Key)...)
	}
	if len(x.limitKey) == 1 {
		address := limit.Network(x.callerAddress()).As16()
		x.limitKey = append(append(x.limitKey[:0], 1), address[:]...)
	}
	wait := x.plan.access.counters.Take(g.Limit.Rate, x.limitKey)
	if wait > 0 {
		x.refuseForNow("too many requests", wait)
	}
	return wait == 0
}

// believable reports whether the upstream is sure to see the key that a limit would go by. Of two it might take the other,
// and a forged header it never sees.
func (x *exchange) believable(key *config.Key) bool {
	found, h := 0, x.request.Header
	switch key.Source {
	case config.KeyHeader:
		if x.forged(&message.Field{Name: readOnly(key.Name)}) {
			return false
		}
		for i := range h {
			if message.SameVariable(h[i].Name, key.Name) {
				found++
			}
		}
	case config.KeyCookie:
		for name := range h.Cookies() {
			if string(name) == key.Name {
				found++
			}
		}
	case config.KeyQuery:
		for pair := range message.Split(x.request.Query(), '&') {
			if x.key = message.QueryValue(x.key[:0], pair, key.Name); len(x.key) > 0 {
				found++
			}
		}
	default:
	}
	return found <= 1
}

func (x *exchange) authorize(g *gate) bool {
	c := caller{provider: x.plan.access.providers[g.Auth.Index]}
	var refusal *auth.Refusal
	if i := slices.IndexFunc(x.callers, func(other caller) bool { return other.provider == c.provider }); i >= 0 {
		c = x.callers[i]
	} else if c.Identity, refusal = c.provider.Authenticate(&x.request, x); refusal == nil {
		x.callers = append(x.callers, c)
	}
	if refusal == nil {
		refusal = g.Require.Check(c.Identity)
	}
	if refusal == nil && g.Limit != nil && g.Limit.Key.Source == config.KeyClaim && !x.withinLimit(g) {
		return false
	}
	// Before the upstream has the request, so that no failure of its own leaves the token alive.
	if refusal == nil && g.Logout && !x.isMethod("OPTIONS") {
		refusal = c.provider.Revoke(c.Identity)
		x.login.out = g.Auth
	}
	if refusal != nil {
		x.refuseAtGate(refusal, g.Auth.Name)
	}
	return refusal == nil
}

func (x *exchange) isMethod(method string) bool { return string(x.request.Method) == method }

// forwardClaims is the end of phase 4, when no field of these names is left from the client.
func (x *exchange) forwardClaims() {
	h := x.request.Header
	own := len(h)
	for i, c := range x.callers {
		for _, f := range c.Forwarded {
			if i == 0 || !slices.ContainsFunc(h[own:], func(other message.Field) bool { return message.SameVariable(other.Name, string(f.Name)) }) {
				h = append(h, f)
			}
		}
	}
	x.request.Header = h
}

// claim returns one of the caller's, or nothing on a route without `auth`.
func (x *exchange) claim(name string) []byte {
	for _, c := range x.callers {
		if value := c.Claim(name); value != "" {
			return readOnly(value)
		}
	}
	return nil
}

// Ask implements auth.Asker. The question goes through the upstream's own pool, so it keeps to the limits of its servers.
func (x *exchange) Ask(ask *auth.Ask, credential message.Field, most int) (status int, content []byte, err error) {
	req := &message.Request{Method: []byte("GET"), Target: []byte(ask.Path), Host: x.request.Host}
	if req.Host == nil {
		req.Host = []byte(x.client.Local())
	}
	scheme := "http"
	if proto := x.request.Header.Get("X-Forwarded-Proto"); x.trusted && proto != nil {
		scheme = string(proto)
	} else if x.secure {
		scheme = "https"
	}
	req.Header = message.Header{field("Host", string(req.Host)), field("Accept", "application/json"), field("X-Forwarded-Proto", scheme), credential}
	call, upload := new(upstream.Call), new(upstream.Upload)
	upload.ResetTo(nil, nil)
	if failure := call.Do(x.plan.upstreams[ask.Upstream].Pool, req, upload, &upstream.Options{Timeout: ask.Timeout, Total: true, Harmless: true}); failure != nil {
		return 0, nil, failure
	}
	defer call.Close()
	content, whole, err := readUpTo(call, most)
	if err == nil && !whole && call.Response.Status == http.StatusOK { // of any other answer, only the status counts
		err = fmt.Errorf("the answer is larger than %d MB", most>>20)
	}
	return call.Response.Status, content, err
}

// readUpTo stops at the first piece that takes it past most.
func readUpTo(source message.Source, most int) (content []byte, whole bool, err error) {
	for len(content) <= most {
		piece, err := source.Next()
		if errors.Is(err, io.EOF) {
			return content, true, nil
		} else if err != nil {
			return content, false, err
		}
		content = append(content, piece...)
	}
	return content, false, nil
}

// servePublished answers a request for the keys that graft signs with, and reports whether it was one.
func (x *exchange) servePublished() bool {
	a := &x.plan.access
	for _, path := range a.published {
		if string(x.rawPath) == path && (x.isMethod("GET") || x.request.IsHead()) {
			x.route = nil
			// A replica that has just started signs at once, so the set must not be kept for long.
			x.respondOwn(http.StatusOK, "OK", auth.Published(a.providers, path), !x.upload.Read(),
				message.Header{field("Content-Type", "application/json"), field("Cache-Control", "max-age=60")})
			return true
		}
	}
	return false
}

func (x *exchange) refuseAtGate(r *auth.Refusal, realm string, more ...message.Field) {
	k := &x.gateway.keepers
	if r.Cause != nil {
		k.trouble.note(r.Cause)
	}
	if r.Status == http.StatusUnauthorized || r.Status == http.StatusForbidden {
		more = append(more, field("WWW-Authenticate", r.Challenge(realm)))
	}
	k.refused[slices.Index(refusalStatuses[:], r.Status)].Add(1)
	x.refuse(r.Status, r.Text, !x.upload.Read(), append(more, field("Cache-Control", "no-store"))...)
}

func (x *exchange) refuseForNow(cause string, wait time.Duration) {
	seconds := strconv.FormatInt(int64((wait+time.Second-1)/time.Second), 10)
	x.refuseAtGate(&auth.Refusal{Status: http.StatusTooManyRequests, Text: cause}, "", field("Retry-After", seconds))
}
