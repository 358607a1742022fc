// Command reverseproxy is the benchmark's httputil.ReverseProxy, tuned as far as
// its options go: pooled copy buffers, and no upstream connection ever dropped
// for want of room in the idle pool.
package main

import (
	"flag"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"sync"
)

type buffer = [64 << 10]byte

// bufferPool holds array pointers, which unlike slices enter a sync.Pool without allocating.
type bufferPool struct{ pool sync.Pool }

func (p *bufferPool) Get() []byte {
	if b, ok := p.pool.Get().(*buffer); ok {
		return b[:]
	}
	return new(buffer)[:]
}

func (p *bufferPool) Put(b []byte) { p.pool.Put((*buffer)(b)) }

func main() {
	listen := flag.String("listen", "", "address to serve on")
	origin := flag.String("origin", "", "address to forward to")
	flag.Parse()

	log.Fatal(http.ListenAndServe(*listen, &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host = "http", *origin
			r.SetXForwarded()
		},
		Transport:  &http.Transport{MaxIdleConnsPerHost: 1 << 16, DisableCompression: true},
		BufferPool: new(bufferPool),
		ErrorLog:   log.New(io.Discard, "", 0),
	}))
}
