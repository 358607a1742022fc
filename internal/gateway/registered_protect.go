package gateway

import (
	"bytes"
	"net/url"
	"strings"

	"graft/internal/config"
	"graft/internal/registry"
	"graft/internal/trace"
)

// refuseProtected answers a request that its configured route would take to a refused URI by way of a registered upstream,
// and reports whether it did. The application at shop.test is usually the one behind a refused shop.test/admin as well.
func (x *exchange) refuseProtected() bool {
	r := x.route
	if !x.gateway.registered.routes.HasRefused() {
		return false
	}
	// Go's own URI, once refused, has no servers, which is Go's failure alone. Legacy's stays refused whichever side answers.
	if !x.reachesRefused(r.To, true) && (r.Migration == nil || !x.reachesRefused(r.Migration.To, false)) {
		return false
	}
	x.registered.requestID = trace.AppendRequestID(x.registered.idRoom[:0])
	x.refuseAsRouter(unprotected(x.request.Upgrade))
	return true
}

// reachesRefused reports whether the request's path is refused below an upstream's URI, or with itself, at that URI.
func (x *exchange) reachesRefused(u *config.Upstream, itself bool) bool {
	if u == nil || u.Registered == "" {
		return false
	}
	host, _, _ := strings.Cut(u.Registered, "/")
	route := x.refusedInEffect(readOnly(host), x.route.Strip)
	if route == nil {
		route = x.gateway.registered.routes.Lookup(readOnly(host), x.rawPath[x.path.PrefixLen(x.route.Strip):])
	}
	if route == nil || !route.Refused {
		return false
	}
	return route.Key == u.Registered && itself || route.Key != u.Registered && strings.HasPrefix(route.Key, host+"/")
}

// refusedInEffect returns the refused route that the path, less so many segments, matches once it is normalised, or nil.
// Routes match the path as it was sent, but an application may read /a/../admin or /%61dmin as /admin.
func (x *exchange) refusedInEffect(host []byte, strip int) *registry.Route {
	routes := x.gateway.registered.routes
	if !routes.HasRefused() {
		return nil
	}
	x.stripped = x.stripped[:0] // free until the request is rewritten
	for i := strip; i < x.path.Len(); i++ {
		x.stripped = append(append(x.stripped, '/'), x.path.Segment(i)...)
	}
	if bytes.Equal(x.stripped, bytes.TrimSuffix(x.rawPath[x.path.PrefixLen(strip):], []byte("/"))) {
		return nil
	}
	escaped := (&url.URL{Path: string(x.stripped)}).EscapedPath()
	for _, path := range [][]byte{x.stripped, []byte(escaped)} {
		if other := routes.Lookup(host, path); other != nil && other.Refused {
			return other
		}
	}
	return nil
}
