package gateway_test

import (
	"fmt"
	"net/http"
	"testing"

	"graft/internal/testrig"
)

func TestForwardingHeaders(t *testing.T) {
	const (
		sent = "GET / HTTP/1.1\nHost: shop\nX-Forwarded-For: 1.1.1.1\nx-forwarded-proto: https\nx-forwarded-for: 2.2.2.2\n" +
			"X-Forwarded-Port: 443\nForwarded: for=3.3.3.3\nX-Real-IP: 4.4.4.4\nX_Forwarded_For: 5.5.5.5\n\n"
		own = "GET / HTTP/1.1\nHost: shop\nX-Forwarded-For: 127.0.0.1\nX-Forwarded-Proto: http\nX-Forwarded-Host: shop\n\n"
	)
	for settings, want := range map[string]string{
		"{}":                     own,
		"{trusted: 10.0.0.0/8}":  own,
		"{untouched: true}":      sent,
		"{trusted: [127.0.0.1]}": "GET / HTTP/1.1\nHost: shop\nx-forwarded-proto: https\nX-Forwarded-Port: 443\nForwarded: for=3.3.3.3\nX-Real-IP: 4.4.4.4\nX-Forwarded-For: 1.1.1.1, 2.2.2.2, 127.0.0.1\nX-Forwarded-Host: shop\n\n",
	} {
		t.Run(settings, func(t *testing.T) {
			t.Parallel()
			o := newOrigin(t)
			r := start(t, "forwarded: %s\nupstreams: {app: %s}\nroutes: [{to: app}]", settings, o)
			l := &line{rig: r, client: r.dial(), origin: o}
			l.up(sent, want)
			l.respond(ok)
		})
	}
}

func TestForgedFieldsAreRemovedFromTrailers(t *testing.T) {
	t.Parallel()
	o := newOrigin(t)
	r := start(t, "upstreams: {app: %s}\nroutes: [{to: app}]\nmigrations: {m: {mark: X-Shadow}}", o)
	r.dial().send("PUT / HTTP/1.1\nHost: h\nTransfer-Encoding: chunked\n\n0\nX-Forwarded-For: 1.1.1.1\nx_shadow: 1\nA: b\n\n")
	server := o.accept()
	server.head()
	server.expect("0\nA: b\n\n")
}

func TestRouting(t *testing.T) {
	t.Parallel()
	named := func(name string) string {
		return testrig.Serve(t, func(w http.ResponseWriter, req *http.Request) { fmt.Fprint(w, name, " ", req.RequestURI) })
	}
	r := start(t, `
upstreams: {a: %s, b: %s}
routes:
  - {path: /a, to: a}
  - {path: "/a/{id}/b", to: b}
  - {path: /api, to: b, strip_prefix: true}
  - {path: /v1/users, to: b, strip_prefix: /v1}
  - {path: /read, methods: [get], to: a}
  - {host: Other.Example, to: b}
`, named("a"), named("b"))
	c := r.dial()
	for request, want := range map[string]string{
		"/a HTTP/1.1\nHost: h":                  "a /a",
		"/a/1/b/c HTTP/1.1\nHost: h":            "b /a/1/b/c",
		"/x/..//%61/1/./b HTTP/1.1\nHost: h":    "b /x/..//%61/1/./b",
		"/a/1%2Fb HTTP/1.1\nHost: h":            "a /a/1%2Fb",
		"/api/x%2Fy//?q=/a HTTP/1.1\nHost: h":   "b /x%2Fy//?q=/a",
		"/api?q HTTP/1.1\nHost: h":              "b /?q",
		"/api/../%61pi/x HTTP/1.1\nHost: h":     "b /x",
		"/v1/users/7 HTTP/1.1\nHost: h":         "b /users/7",
		"/a HTTP/1.1\nHost: other.EXAMPLE.:808": "b /a",
	} {
		c.send("GET " + request + "\n\n")
		_, got := c.response(200)
		equal(t, request, got, want)
	}
	c.send("GET /ab HTTP/1.1\nHost: h\n\n")
	c.response(404)
	c.send("HEAD /ab HTTP/1.1\nHost: h\n\n")
	c.head() // with no body, or the next response would be out of step
	c.send("POST /read HTTP/1.1\nHost: h\nContent-Length: 1\n\nx")
	resp, _ := c.response(405)
	equal(t, "Allow", resp.Header.Get("Allow"), "GET, HEAD")
}
