package upstream

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"sync/atomic"
	"testing"
	"time"

	"graft/internal/message"
)

// A connection that is kept busy never closes by itself, and must not keep traffic at an address that the name has left.
func TestNameIsResolvedAgain(t *testing.T) {
	port := "0"
	for _, ip := range []string{"127.0.0.2", "127.0.0.3"} {
		l, err := net.Listen("tcp", ip+":"+port)
		if err != nil {
			t.Fatal(err)
		}
		_, port, _ = net.SplitHostPort(l.Addr().String())
		s := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("At", ip) })}
		go func() { _ = s.Serve(l) }()
		defer s.Close()
	}
	var answer atomic.Value
	var lookUps atomic.Int64
	nameLife, lookUpName = time.Millisecond, func(context.Context, string, string) ([]netip.Addr, error) {
		lookUps.Add(1)
		if ip, err := netip.ParseAddr(answer.Load().(string)); err == nil {
			return []netip.Addr{ip}, nil
		}
		return nil, errors.New("the resolver is down")
	}
	address, _ := ParseAddress("app.test:" + port)
	pool := NewPool(Settings{Servers: []Address{address}, KeepAlive: true, IdleTimeout: time.Minute, ConnectTimeout: time.Minute})
	defer pool.Close()
	ask := func() string {
		var call Call
		var upload Upload
		upload.ResetTo(nil, nil)
		req := &message.Request{Method: []byte("GET"), Target: []byte("/"), Header: message.Header{{Name: []byte("Host"), Value: []byte("h")}}}
		if failure := call.Do(pool, req, &upload, &Options{Timeout: time.Minute}); failure != nil {
			t.Fatal(failure)
		}
		defer call.Close()
		return string(call.Response.Header.Get("At"))
	}
	for _, step := range [][2]string{{"127.0.0.2", "127.0.0.2"}, {"down", "127.0.0.2"}, {"127.0.0.3", "127.0.0.3"}} {
		answer.Store(step[0])
		before, got := lookUps.Load(), ""
		for deadline := time.Now().Add(20 * time.Second); (got != step[1] || lookUps.Load() < before+3) && time.Now().Before(deadline); {
			got = ask()
		}
		if got != step[1] {
			t.Error(step, "reached", got)
		}
	}
}
