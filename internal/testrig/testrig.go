// Package testrig starts the real servers that tests of several packages run against. Each listens on a free loopback
// port and is ended with its test. Only tests import it.
package testrig

import (
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"
)

// patience is how long a server may take to start, on a machine that is very busy.
const patience = time.Minute

// Serve returns the URL of a net/http server.
func Serve(t testing.TB, handle http.HandlerFunc) string {
	s := httptest.NewServer(handle)
	t.Cleanup(func() {
		s.CloseClientConnections()
		s.Close()
	})
	return s.URL
}

// FreeAddr returns a loopback address on which nothing listens now.
func FreeAddr(t testing.TB) string {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	return l.Addr().String()
}
