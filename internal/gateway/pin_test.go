package gateway_test

import (
	"crypto/tls"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"graft/internal/config"
)

func TestOnlyAPinnedKeyIsTrusted(t *testing.T) {
	t.Parallel()
	ca := newAuthority(t)
	own := ca.issue("nameless")
	s := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	s.TLS, s.Config.ErrorLog = &tls.Config{Certificates: []tls.Certificate{own.Certificate}}, quietLog
	s.StartTLS()
	t.Cleanup(s.Close)
	const file = "\nupstreams: {app: {servers: %s, tls: {pin: %s}}}\nroutes: [{to: app}]"
	for pin, want := range map[string]int{own.certFile: 200, ca.issue("nameless").certFile: 502, ca.file: 502} {
		r := start(t, file, s.URL, pin)
		status, _ := r.do("GET", "/", "")
		r.stop()
		equal(t, "status", status, want)
		equal(t, "the cause is logged", strings.Contains(r.log.String(), "not pinned"), want == 502)
	}
	for keys, want := range map[string]string{own.keyFile: "holds no certificate", own.certFile + ", insecure: true": "give only one"} {
		_, err := config.Parse("graft.yaml", []byte("upstreams: {app: {servers: "+s.URL+", tls: {pin: "+keys+"}}}"))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("pin: %s gives %v", keys, err)
		}
	}
}
