package gateway_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
)

// instanceCertificate returns a file with a certificate that is its own authority, and its key.
func instanceCertificate(t *testing.T, name string) string {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{
		DNSNames: []string{name}, IPAddresses: []net.IP{{127, 0, 0, 1}}, NotAfter: time.Now().Add(time.Hour),
		IsCA: true, BasicConstraintsValid: true,
	}
	template.Subject.CommonName = name
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(t, err)
	secret, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	file := filepath.Join(t.TempDir(), name+".pem")
	must(t, os.WriteFile(file, append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: secret})...), 0o600))
	return file
}

// secureInstance returns a server that says its protocol and the instance that it was taken for.
func secureInstance(t *testing.T, file string, clients tls.ClientAuthType) string {
	certificate, err := tls.LoadX509KeyPair(file, file)
	must(t, err)
	s := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		_, _ = io.WriteString(w, req.Proto+req.Header.Get("X-CF-InstanceIndex"))
	}))
	s.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}, ClientAuth: clients, NextProtos: []string{"h2", "http/1.1"}}
	s.EnableHTTP2, s.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	s.StartTLS()
	t.Cleanup(s.Close)
	return s.URL
}

func TestTLSEndpoints(t *testing.T) {
	t.Parallel()
	bus, trusted := newNATS(t), instanceCertificate(t, "one")
	r := bus.router("stale_threshold: 2s, endpoints: {tls: {ca: %s}}",
		"upstreams: {u: {registered: app.test}}\nroutes: [{host: via.test, to: u}]", trusted)
	const one, two = `"server_cert_domain_san":"one"`, `"server_cert_domain_san":"two"`
	good, plain := secureInstance(t, trusted, tls.NoClientCert), says(t, "plain")
	bus.register(good, "app.test", one, `"port":1`)
	bus.register(good, "h2.test", one, `"protocol":"http2"`)
	bus.register(plain, "plain.test", `"protocol":"http2"`)
	for uri, want := range map[string]string{"app.test": "HTTP/1.1", "via.test": "HTTP/1.1", "h2.test": "HTTP/2.0", "plain.test": "plain"} {
		r.expectRouted(uri, want)
	}

	for status, message := range map[string]string{
		"503": registration(good, "bad.test", two),
		"526": registration(secureInstance(t, instanceCertificate(t, "two"), tls.NoClientCert), "bad.test", two),
		"525": registration(strings.Replace(plain, "http", "https", 1), "bad.test", one),
		"502": registration(strings.Replace(dead(t), "http", "https", 1), "bad.test", one),
	} {
		bus.publish("router.register", message)
		r.expectRouted("bad.test", status+" endpoint_failure")
		r.expectRouted("bad.test", unknownRoute)
	}
	bus.register(secureInstance(t, trusted, tls.NoClientCert), "pair.test", two, appInstance(0))
	bus.register(good, "pair.test", one, appInstance(1))
	equal(t, "past an impostor", r.routed("pair.test")+r.routed("pair.test"), "HTTP/1.11HTTP/1.11")
	equal(t, "endpoints left", len(r.listed("pair.test")), 1)

	mutual := secureInstance(t, trusted, tls.RequireAnyClientCert)
	bus.register(mutual, "mutual.test", one)
	r.expectRouted("mutual.test", "496 endpoint_failure")
	must(t, r.Reload(r.parse("nats: {servers: '%s', stale_threshold: 2s, endpoints: {tls: {ca: %s, cert: %[2]s, key: %[2]s}}}", bus, trusted)))
	eventually(t, "the client certificate is shown", func() bool {
		bus.register(mutual, "mutual.test", one)
		return r.routed("mutual.test") == "HTTP/1.1"
	})

	r.awaitExpiry("plain.test")
	r.expectRouted("app.test", "HTTP/1.1")
}

func TestNATSCredentials(t *testing.T) {
	t.Setenv("NATS_PASSWORD", "hunter2")
	file := instanceCertificate(t, "nats")
	bus := newGuardedNATS(t,
		[]string{"--user", "graft", "--pass", "hunter2", "--tlsverify", "--tlscert", file, "--tlskey", file, "--tlscacert", file},
		nats.UserInfo("graft", "hunter2"), nats.RootCAs(file), nats.ClientCert(file, file))
	const secure = "nats: {tls: {ca: %s, cert: %[1]s, key: %[1]s}, servers: 'nats://%s127.0.0.1:%s', %s}"
	for _, c := range []struct{ inURL, keys, want string }{
		{"", "user: graft, password_env: NATS_PASSWORD", "connected to NATS"},
		{"graft:hunter2@", "", "connected to NATS"},
		{"graft:hunter3@", "", "Authorization Violation"},
	} {
		r := start(t, secure, file, c.inURL, bus.port, c.keys)
		r.awaitLog(c.want)
		r.stop()
		equal(t, "the log has a password", strings.Contains(r.log.String(), "hunter"), false)
	}
}

func TestEndpointsThatDeclineHTTP2(t *testing.T) {
	t.Parallel()
	bus, file := newNATS(t), instanceCertificate(t, "one")
	r := bus.router("endpoints: {attempts: 1, tls: {ca: %s}}", "", file)
	certificate, err := tls.LoadX509KeyPair(file, file)
	must(t, err)
	const endpoints = 8
	for range endpoints {
		s := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			_, _ = io.Copy(w, io.MultiReader(strings.NewReader(req.Proto), req.Body))
		}))
		s.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
		s.StartTLS()
		t.Cleanup(s.Close)
		bus.register(s.URL, "127.0.0.1", `"server_cert_domain_san":"one","protocol":"http2"`)
	}
	for range endpoints + 1 {
		_, text := r.do("POST", "/", " body")
		equal(t, "answer", text, "HTTP/1.1 body")
	}
	equal(t, "endpoints left", len(r.listed("127.0.0.1")), endpoints)
}

// clearInstance returns a server of HTTP/1 and h2c that reads the request, and says its protocol, host and instance.
func clearInstance(t *testing.T) string {
	s := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		_, _ = io.Copy(io.Discard, req.Body)
		_, _ = io.WriteString(w, req.Proto+" "+req.Host+" "+req.Header.Get("X-CF-InstanceID"))
	}))
	s.Config.Protocols = new(http.Protocols)
	s.Config.Protocols.SetHTTP1(true)
	s.Config.Protocols.SetUnencryptedHTTP2(true)
	s.Start()
	t.Cleanup(s.Close)
	return s.URL
}

func TestEndpointsInClearHTTP2(t *testing.T) {
	t.Parallel()
	bus, app := newNATS(t), clearInstance(t)
	r := bus.router("endpoints: {h2c: true}", "upstreams: {u: {registered: two.test}}\nroutes: [{host: via.test, to: u}]")
	bus.register(dead(t), "two.test", `"protocol":"http2"`, appInstance(0))
	bus.register(app, "two.test", `"protocol":"http2"`, appInstance(1))
	bus.register(app, "one.test", appInstance(2))
	for uri, want := range map[string]string{
		"two.test": "HTTP/2.0 two.test i1", "one.test": "HTTP/1.1 one.test i2", "via.test": "HTTP/2.0 via.test ",
	} {
		r.expectRouted(uri, want)
	}
	r.expectRouted("two.test", "HTTP/1.1 two.test i1", "Connection", "Upgrade", "Upgrade", "websocket")
}

func TestNATSRefusalsAreExplained(t *testing.T) {
	t.Setenv("NATS_TOKEN", "hunter2")
	rules := filepath.Join(t.TempDir(), "nats.conf")
	must(t, os.WriteFile(rules, []byte(`authorization {users: [{user: all, password: p},
		{user: deaf, password: p, permissions: {subscribe: {deny: ">"}}}, {user: mute, password: p, permissions: {publish: {deny: ">"}}}]}`), 0o600))
	users, token := newGuardedNATS(t, []string{"-c", rules}, nats.UserInfo("all", "p")), newGuardedNATS(t, []string{"--auth", "hunter2"}, nats.Token("hunter2"))
	file := instanceCertificate(t, "nats")
	secure := newGuardedNATS(t, []string{"--tls", "--tlscert", file, "--tlskey", file}, nats.RootCAs(file))
	const connected = "connected to NATS"
	for keys, want := range map[string]string{
		"servers: 'deaf:p@127.0.0.1:" + users.port + "'":                                             "Permissions Violation for Subscription",
		"servers: 'mute:p@127.0.0.1:" + users.port + "'":                                             connected,
		"servers: 'tls://all:p@127.0.0.1:" + users.port + "'":                                        "does not offer TLS",
		"servers: 'hunter2@127.0.0.1:" + token.port + "'":                                            connected,
		"token_env: NATS_TOKEN, servers: [" + dead(t)[len("http://"):] + ", " + token.String() + "]": connected,
		"servers: " + secure.String():                                                                "certificate",
		"servers: " + secure.String() + ", tls: {ca: " + file + "}":                                  connected,
	} {
		r := start(t, "nats: {%s}", keys)
		r.awaitLog(want)
		equal(t, keys+": connected", strings.Contains(r.log.String(), connected), want == connected)
		r.stop()
	}
}
