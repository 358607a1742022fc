// Package load sends requests to one target, on a schedule or in a closed loop, and tallies what comes back.
//
// On a schedule, request i is due at i/rate whatever became of the others, and its latency counts from then. Requests that
// wait for a connection are only a range of numbers, so memory does not grow with a slow target.
package load

import (
	"cmp"
	"context"
	"crypto/tls"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

// Field is a header field.
type Field struct{ Name, Value string }

// Request is one request to send. Its maker has checked that it is well formed.
type Request struct {
	Method string
	// Target is the path and query as they are to be sent.
	Target string
	// Header holds no Host, framing or hop-by-hop field but Connection.
	Header []Field
	Body   []byte
	// Status is what the request got when it was recorded, or 0.
	Status int
}

// Options say where a Generator sends, what, and what it takes for a right reply.
type Options struct {
	// URL gives the scheme and the address.
	URL *url.URL
	// Host replaces the URL's in the Host field and in TLS.
	Host string
	// Requests are sent in turn, over and over, each with Prefix before its target and Extra after its fields.
	Requests []Request
	Prefix   string
	Extra    []Field

	TLS   *tls.Config
	HTTP2 bool
	// Timeout bounds a request's wait to be sent, and then its wait for the whole reply.
	Timeout time.Duration
	// Grace is for how long after a Run's end the requests that are behind may still be sent; a second at least.
	Grace time.Duration
	// Connections bounds the requests in flight on a schedule. In HTTP/2 they are streams.
	Connections int

	// Statuses are the right ones. With none, those under 400 are, and a 4xx that the request got when it was recorded.
	Statuses []int
	// Text must be in the body of a right reply.
	Text []byte
}

// Generator loads one target, one Run at a time. Connections last from one Run to the next.
type Generator struct {
	Options
	ctx     context.Context
	address string // resolved once, so that no look-up is ever timed
	http2   *http2Client
	spare   []caller // the last used is last
	cursor  int      // in Requests
	// answered is a read that the target has answered rightly, or nil.
	answered *Request
	// greeting counts the callers whose first TLS handshake is not over.
	greeting atomic.Int32
}

// caller sends one request at a time.
type caller interface {
	// received returns the size of the last right reply's body.
	received() int64
	call(*Request) outcome
	close()
}

// New connects once, to show that the target is there. When ctx ends, so does every request.
func New(ctx context.Context, o Options) (*Generator, error) {
	g := &Generator{Options: o, ctx: ctx}
	g.Host = cmp.Or(o.Host, o.URL.Host)
	g.Grace, g.TLS = max(o.Grace, time.Second), nil
	if o.URL.Scheme == "https" {
		g.TLS = cmp.Or(o.TLS, new(tls.Config)).Clone()
		g.TLS.ServerName = (&url.URL{Host: g.Host}).Hostname()
		g.TLS.ClientSessionCache = tls.NewLRUClientSessionCache(1)
		g.TLS.NextProtos = []string{"http/1.1"}
		if o.HTTP2 {
			g.TLS.NextProtos = []string{"h2", "http/1.1"}
		}
	}
	if err := g.reach(); err != nil {
		return nil, err
	}
	if o.HTTP2 {
		g.http2 = newHTTP2(g)
	}
	return g, nil
}

// Open returns how many connections are kept for the next Run, at most.
func (g *Generator) Open() int { return len(g.spare) }

// Trim closes all but n of them.
func (g *Generator) Trim(n int) {
	surplus := max(len(g.spare)-n, 0)
	for _, c := range g.spare[:surplus] {
		c.close()
	}
	g.spare = slices.Delete(g.spare, 0, surplus)
}

// Close closes every connection.
func (g *Generator) Close() {
	g.Trim(0)
	if g.http2 != nil {
		g.http2.transport.CloseIdleConnections()
	}
}

// Settle waits until the target has answered a request, and reports false if patience ran out. A server works through its queue
// even after the clients have left, and that would be charged to the next Run. It sends only a read that the target has answered
// before, and after a vain wait only once it has answered another, so that a hung target is not waited for at every step.
func (g *Generator) Settle(patience time.Duration) bool {
	if g.answered == nil {
		return true
	}
	defer func(timeout time.Duration) { g.Timeout = timeout }(g.Timeout)
	g.Timeout = max(g.Timeout, patience)
	c := g.newCaller()
	defer c.close()
	if c.call(g.answered).kind == TimedOut {
		g.answered = nil
	}
	return g.answered != nil
}

// Has reports whether header has a field of that name.
func Has(header []Field, name string) bool {
	return slices.ContainsFunc(header, func(f Field) bool { return strings.EqualFold(f.Name, name) })
}

func (g *Generator) newCaller() caller {
	if g.http2 != nil {
		return &http2Caller{http2Client: g.http2, finder: finder{text: g.Text}}
	}
	if g.TLS != nil {
		g.greeting.Add(1)
	}
	return &http1Caller{g: g, finder: finder{text: g.Text}, greeting: g.TLS != nil}
}

func (g *Generator) takeCaller() caller {
	n := len(g.spare) - 1
	if n < 0 {
		return g.newCaller()
	}
	c := g.spare[n]
	g.spare = g.spare[:n]
	return c
}

func (g *Generator) nextRequest() *Request {
	if g.cursor == len(g.Requests) {
		g.cursor = 0
	}
	g.cursor++
	return &g.Requests[g.cursor-1]
}
