package main

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strconv"
	"sync/atomic"

	"github.com/mccutchen/go-httpbin/v2/httpbin"
)

// The Server header tells which side answered. graft does not compare it.
const (
	pythonServer = "gunicorn"
	goServer     = "go-httpbin"
)

const gunicornWorkers = 4

// startPython runs httpbin under the gunicorn on PATH, and returns its address.
func startPython(ctx context.Context, dir string) (*child, string, error) {
	addrs, err := freeAddresses(1)
	if err != nil {
		return nil, "", err
	}
	cmd := exec.Command("gunicorn", "--bind", addrs[0], "--workers", strconv.Itoa(gunicornWorkers),
		"--preload", "--no-control-socket", "--log-level", "warning", "httpbin:app")
	c, err := startChild(ctx, cmd, dir, "http://"+addrs[0]+"/status/200")
	return c, addrs[0], err
}

// goPort is go-httpbin, served from this process.
type goPort struct {
	*httptest.Server
	writes atomic.Int64 // how many reached it
}

func startPort() *goPort {
	p, app := new(goPort), httpbin.New()
	p.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if isWrite(r.Method) {
			p.writes.Add(1)
		}
		w.Header().Set("Server", goServer)
		app.ServeHTTP(w, r)
	}))
	return p
}

func isWrite(method string) bool {
	return method != http.MethodGet && method != http.MethodHead && method != http.MethodOptions
}

// freeAddresses returns n distinct loopback addresses that were free a moment ago.
func freeAddresses(n int) ([]string, error) {
	var addrs []string
	for range n {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer l.Close()
		addrs = append(addrs, l.Addr().String())
	}
	return addrs, nil
}
