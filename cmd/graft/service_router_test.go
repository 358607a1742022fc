package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/coder/websocket"
	"github.com/nats-io/nats.go"
)

// natsSender returns a connection to a real nats-server.
func natsSender(t *testing.T) *nats.Conn {
	dir := t.TempDir()
	cmd := exec.Command("nats-server", "-a", "127.0.0.1", "-p", "-1", "--ports_file_dir", dir)
	must(t, cmd.Start())
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	var ports struct{ NATS []string }
	eventually(t, "nats-server listens", func() bool {
		text, _ := os.ReadFile(filepath.Join(dir, fmt.Sprintf("nats-server_%d.ports", cmd.Process.Pid)))
		return json.Unmarshal(text, &ports) == nil
	})
	conn, err := nats.Connect(ports.NATS[0])
	must(t, err)
	t.Cleanup(conn.Close)
	return conn
}

// loopbackIdentity returns a file with a certificate for 127.0.0.1 and its key, and the authority of that.
func loopbackIdentity(t *testing.T) (file string, roots *x509.CertPool) {
	s := httptest.NewTLSServer(nil)
	s.Close()
	key, err := x509.MarshalPKCS8PrivateKey(s.TLS.Certificates[0].PrivateKey)
	must(t, err)
	file, roots = filepath.Join(t.TempDir(), "identity.pem"), x509.NewCertPool()
	roots.AddCert(s.Certificate())
	must(t, os.WriteFile(file, append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.Certificate().Raw}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...), 0o600))
	return file, roots
}

// Routes keep coming throughout, each in one message, so that a message that any process misses is missed for good.
func TestRouterDropsNothingOverTLS(t *testing.T) {
	t.Parallel()
	bus, app := natsSender(t), side(t, "app")
	identity, roots := loopbackIdentity(t)
	r := startConfigured(t, fmt.Sprintf("listen: [{address: '127.0.0.1:0', tls: {cert: %s, key: %[1]s}}]\nadmin: 127.0.0.1:0\n"+
		"nats: {servers: '%s', stale_threshold: 1h}\n", identity, bus.ConnectedUrl()), "timeouts: {drain: 1h}")
	register := func(uri string) error {
		return bus.Publish("router.register", fmt.Appendf(nil, `{"host":"127.0.0.1","port":%s,"uris":[%q]}`, app[strings.LastIndexByte(app, ':')+1:], uri))
	}
	await := func(routes int64) {
		t.Helper()
		eventually(t, fmt.Sprint(routes, " routes are held"), func() bool {
			return strings.Contains(r.get(r.admin+"/metrics", "Connection", "close"), fmt.Sprintf("graft_registry_routes %d\n", routes))
		})
	}
	r.await("connected to NATS")
	must(t, register("127.0.0.1"))
	await(1)

	newClient := func(http2, kept bool) *http.Client {
		transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: http2, DisableKeepAlives: !kept}
		t.Cleanup(transport.CloseIdleConnections)
		return &http.Client{Transport: transport, Timeout: patience}
	}
	l, url := newTraffic(t), "https://"+r.listen[0]
	for _, c := range []struct{ http2, kept bool }{{false, false}, {false, true}, {true, true}} {
		client := newClient(c.http2, c.kept)
		l.repeat(func() error {
			// net/http sends a POST again only where HTTP/2's GOAWAY says that the server did not take it.
			resp, err := client.Post(url, "text/plain", strings.NewReader("x"))
			if err != nil {
				return err
			}
			defer resp.Body.Close()
			if text, err := io.ReadAll(resp.Body); err != nil || string(text) != "app" || resp.ProtoAtLeast(2, 0) != c.http2 {
				return fmt.Errorf("%s %s %q (%w)", resp.Proto, resp.Status, text, err)
			}
			l.answered.Add(1)
			return nil
		})
	}
	var routes atomic.Int64
	l.repeat(func() error { return register(fmt.Sprint("app", routes.Add(1), ".test")) })
	ctx, cancel := context.WithTimeout(context.Background(), 4*patience)
	defer cancel()
	ws, _, err := websocket.Dial(ctx, url, &websocket.DialOptions{HTTPClient: newClient(false, true)})
	must(t, err)
	defer func() { _ = ws.CloseNow() }()

	for _, change := range []func(){
		r.upgrade, func() { r.signal(syscall.SIGHUP, "reloaded") }, r.upgrade, func() { r.signal(syscall.SIGTERM, "draining") },
	} {
		l.flow()
		change()
		l.flow()
		sendErr := ws.Write(ctx, websocket.MessageText, []byte("ping"))
		_, _, err := ws.Read(ctx)
		must(t, errors.Join(sendErr, err))
	}
	l.stop()
	await(routes.Load() + 1)
	contains(t, r.get(r.admin+"/routes"), "401 ")
	contains(t, r.get(r.admin+"/routes", "Authorization", "Bearer "+strings.TrimSpace(r.read("data/admin.token"))),
		`200 {"127.0.0.1":[{"address":"`+strings.TrimPrefix(app, "http://"))
}
