package gateway_test

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"graft/internal/testrig"
)

// dialTLS returns a connection, and the name on the certificate that it was shown.
func (r *rig) dialTLS(p *peer, serverName string) (*peer, string) {
	r.t.Helper()
	c := tls.Client(p.conn, &tls.Config{ServerName: serverName, InsecureSkipVerify: true})
	must(r.t, c.Handshake())
	return newPeer(r.t, c), c.ConnectionState().PeerCertificates[0].Subject.CommonName
}

func TestCertificateIsChosenByNameAndReloaded(t *testing.T) {
	t.Parallel()
	ca := newAuthority(t)
	first := ca.issue("first")
	r := start(t, "listen: {address: 127.0.0.1:0, tls: [%s, %s, %s]}"+bare, first, ca.issue("*.shop.test"), ca.issue("www.shop.test"), says(t, "ok"))
	shown := func(serverName string) string {
		c, name := r.dialTLS(r.dial(), serverName)
		c.close()
		return name
	}
	for serverName, want := range map[string]string{"": "first", "other": "first", "api.shop.test": "*.shop.test", "www.shop.test": "www.shop.test"} {
		equal(t, serverName, shown(serverName), want)
	}

	open, _ := r.dialTLS(r.dial(), "")
	renewed := ca.issue("renewed")
	must(t, os.Rename(renewed.certFile, first.certFile))
	eventually(t, "the half-made change is logged", func() bool { return strings.Contains(r.log.String(), "old one is still in use") })
	equal(t, "with the old key", shown(""), "first")
	must(t, os.Rename(renewed.keyFile, first.keyFile))
	eventually(t, "the new certificate is shown", func() bool { return shown("") == "renewed" })
	open.send(get)
	open.response(200)
}

// What TLS has decrypted and not handed over is invisible to the poller.
func TestRequestsHeldInsideTLS(t *testing.T) {
	t.Parallel()
	o := newOrigin(t)
	r := start(t, "listen: {address: 127.0.0.1:0, tls: %s}"+bare, newAuthority(t).issue("a"), o)
	l := &line{rig: r, origin: o}
	l.client, _ = r.dialTLS(r.dial(), "a")
	padded := "GET / HTTP/1.1\nHost: h\nA: " + strings.Repeat("a", 16<<10-32) + "\n\n" // it fills a read buffer exactly
	l.up(padded+padded+upgrade+"early", padded)
	l.respond(ok)
	l.server.expect(padded)
	l.respond(ok)
	l.server.expect(upgrade)
	l.respond(switching)
	l.server.expect("early")
	l.client.closeWrite()
	l.server.expectEnd()
	l.respond("late")
	l.server.close()
	l.client.expectEnd()
}

func TestHandshakeThatNeverEnds(t *testing.T) {
	t.Parallel()
	r := start(t, "listen: {address: 127.0.0.1:0, tls: %s}"+bare+"timeouts: {header: 100ms}", newAuthority(t).issue("a"), dead(t))
	for _, text := range []string{"\x16\x03\x01", get} {
		c := r.dial()
		c.send(text)
		c.expectEnd()
	}
}

func TestUpstreamIsVerified(t *testing.T) {
	t.Parallel()
	ca, other := newAuthority(t), newAuthority(t)
	secure := func(auth tls.ClientAuthType) string {
		s := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			for _, c := range req.TLS.PeerCertificates {
				fmt.Fprint(w, c.Subject.CommonName)
			}
		}))
		s.TLS = &tls.Config{Certificates: []tls.Certificate{ca.issue("app.test").Certificate}, ClientAuth: auth, ClientCAs: ca.pool}
		s.Config.ErrorLog = quietLog
		s.StartTLS()
		t.Cleanup(s.Close)
		return s.URL
	}
	open, mutual := secure(tls.NoClientCert), secure(tls.RequireAndVerifyClientCert)
	trust := "ca: " + ca.file + ", server_name: app.test"
	as := func(c *issued) string { return trust + ", " + strings.Trim(c.String(), "{}") }
	for _, c := range []struct{ server, tls, want, logged string }{
		{open, trust, "200 ", ""},
		{open, "insecure: true", "200 ", ""},
		{open, "server_name: app.test", "502", "unknown authority"},
		{open, "ca: " + ca.file, "502", "127.0.0.1"},
		{mutual, as(ca.issue("graft")), "200 graft", ""},
		{mutual, as(other.issue("graft")), "502", ""},
		{mutual, trust, "502", ""},
		{open + ", protocol: http2", trust, "200 ", ""},
	} {
		r := start(t, bare, c.server+", tls: {"+c.tls+"}")
		status, text := r.do("GET", "/", "")
		if r.stop(); !strings.HasPrefix(fmt.Sprint(status, " ", text), c.want) || !strings.Contains(r.log.String(), c.logged) {
			t.Errorf("%s: %d %s\n%s", c.tls, status, text, r.log)
		}
	}
}

func TestProxyProtocol(t *testing.T) {
	t.Parallel()
	const v2 = "\r\v\r\v\x00\r\vQUIT\v"
	seen := testrig.Serve(t, func(w http.ResponseWriter, req *http.Request) { fmt.Fprint(w, req.Header["X-Forwarded-For"]) })
	r := start(t, `listen:
- {address: 127.0.0.1:0, proxy_protocol: 127.0.0.0/8}
- {address: 127.0.0.1:0, proxy_protocol: 127.0.0.1, tls: %s}
- {address: 127.0.0.1:0, proxy_protocol: 10.0.0.1}
upstreams: {app: %s}
routes: [{to: app}]`, newAuthority(t).issue("a"), seen)
	dial := func(listener int, header string) *peer {
		c, err := net.Dial("tcp", r.Addresses()[listener])
		must(t, err)
		p := newPeer(t, c)
		p.send(header)
		return p
	}
	for header, want := range map[string]string{
		"PROXY TCP4 192.0.2.7 192.0.2.1 4000 80\n":      "[192.0.2.7]",
		"PROXY TCP6 2001:db8::7 2001:db8::1 4000 443\n": "[2001:db8::7]",
		"PROXY UNKNOWN\n":       "[127.0.0.1]",
		v2 + "\x20\x00\x00\x00": "[127.0.0.1]",
		v2 + "\x21\x11\x00\x10\xc0\x00\x02\x08\xc0\x00\x02\x01\x0f\xa0\x00\x50\x04\x00\x01\x00": "[192.0.2.8]",
	} {
		const forged = "GET / HTTP/1.1\nHost: h\nX-Forwarded-For: 1.1.1.1\n\n"
		_, got := dial(0, header+forged).response(200)
		equal(t, header, got, want)
		c, _ := r.dialTLS(dial(1, header), "a")
		c.send(forged)
		_, got = c.response(200)
		equal(t, header, got, want)
	}
	dial(0, get).expectEnd()
	dial(2, "PROXY TCP4 192.0.2.7 192.0.2.1 4000 80\n"+get).response(400)
	dial(2, get).response(200)
}
