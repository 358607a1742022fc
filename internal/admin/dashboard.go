package admin

import (
	"embed"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"graft/internal/stage"
)

// dashboardPath holds the page and all that it calls. Nothing beneath it is public.
const dashboardPath = "/dashboard"

// contentPolicy lets the page load its own files and call its own origin. With no Trusted Types policy allowed, every
// way of turning a string into markup or code throws.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

//go:embed dashboard
var dashboardFiles embed.FS

// sessionRoutes are the part of the API that a session opens.
var sessionRoutes = []string{
	"GET /api/migrations",
	"GET /api/routes",
	"GET /api/migrations/{name}/series",
	"GET /api/migrations/{name}/diffs",
	"GET /api/migrations/{name}/history",
	"GET /api/migrations/{name}/history/{id}",
	"POST /api/migrations/{name}/move",
	"POST /api/migrations/{name}/rollback",
	"POST /api/rollback",
}

// addDashboard serves the page, and the part of api that it uses.
//
// The page keeps its session in storage of its own origin, and sends it in a header. A cookie would go to every port of
// the host, the services behind graft among them, and would ride along with other sites' requests.
func (s *Server) addDashboard(mux *http.ServeMux, token string, api http.Handler) {
	inner := http.NewServeMux()
	files, _ := fs.Sub(dashboardFiles, "dashboard") // the name is valid
	page := http.FileServerFS(files)
	inner.Handle("GET /{$}", page)
	inner.Handle("GET /{file}", page)
	inner.Handle("POST /session", ticket.require(token, func(w http.ResponseWriter, _ *http.Request) {
		reply(w, map[string]string{"session": session.issue(token, time.Now())}, nil)
	}))
	inner.Handle("GET /steps", session.require(token, func(w http.ResponseWriter, _ *http.Request) {
		steps := map[string][]stage.Stage{}
		for _, m := range s.all() {
			steps[m.Name()] = m.settings.Guard.Steps
		}
		reply(w, steps, nil)
	}))
	for _, pattern := range sessionRoutes {
		inner.Handle(pattern, session.require(token, func(w http.ResponseWriter, r *http.Request) {
			// During an upgrade, the request may go on to the new process's API.
			r = r.Clone(r.Context())
			r.Header.Set("Authorization", "Bearer "+token)
			api.ServeHTTP(w, r)
		}))
	}
	mux.Handle(dashboardPath+"/", http.MaxBytesHandler(ownSite(http.StripPrefix(dashboardPath, inner)), maxRequest))
	mux.Handle("GET /{$}", http.RedirectHandler(dashboardPath+"/", http.StatusFound))
}

func (p pass) require(token string, next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !p.valid(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), token, time.Now()) {
			w.Header().Set("WWW-Authenticate", `Bearer realm="graft dashboard"`)
			reply(w, nil, &Error{http.StatusUnauthorized, "this needs a " + p.purpose + " that has not expired: `graft dashboard` prints a new link"})
			return
		}
		next(w, r)
	}
}

// ownSite keeps other sites from framing, embedding or calling the dashboard. They have no session in any case.
func ownSite(next http.Handler) http.Handler {
	origins := http.NewCrossOriginProtection()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", contentPolicy)
		h.Set("Cross-Origin-Resource-Policy", "same-origin")
		h.Set("Referrer-Policy", "no-referrer")
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Cache-Control", "no-store")
		switch {
		case rebound(r):
			reply(w, nil, &Error{http.StatusForbidden, fmt.Sprintf("on loopback, open the dashboard by its IP address or as localhost, not as %q", r.Host)})
		case origins.Check(r) != nil:
			reply(w, nil, &Error{http.StatusForbidden, "the dashboard takes no request from another site"})
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// rebound reports whether a request reached loopback under a name that someone else's DNS may have pointed there.
func rebound(r *http.Request) bool {
	local, _ := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	host := strings.ToLower((&url.URL{Host: r.Host}).Hostname())
	_, named := netip.ParseAddr(host)
	return local != nil && local.IP.IsLoopback() && named != nil && host != "localhost"
}
