package load

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
)

// http2Client is Go's own transport, which opens a further connection when the server allows no more streams.
type http2Client struct {
	g         *Generator
	transport *http.Transport
}

func newHTTP2(g *Generator) *http2Client {
	dialer := &net.Dialer{Timeout: g.Timeout}
	protocols := new(http.Protocols)
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(true)
	return &http2Client{g, &http.Transport{
		Protocols: protocols, TLSClientConfig: g.TLS, TLSHandshakeTimeout: g.Timeout, DisableCompression: true,
		MaxConnsPerHost: 1, // in HTTP/2 this bounds only the dials, where every waiting request would otherwise make its own
		DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return dialer.DialContext(ctx, network, g.address)
		},
	}}
}

type http2Caller struct {
	*http2Client
	finder finder
	buffer [4 << 10]byte
}

func (*http2Caller) close() {}

func (c *http2Caller) received() int64 { return c.finder.size }

func (c *http2Caller) call(req *Request) outcome {
	ctx, cancel := context.WithTimeout(c.g.ctx, c.g.Timeout)
	defer cancel()
	resp, err := c.transport.RoundTrip(c.convert(req).WithContext(ctx))
	if err != nil {
		return failure(err)
	}
	defer resp.Body.Close()
	for c.finder.reset(); err == nil; {
		var n int
		n, err = resp.Body.Read(c.buffer[:])
		c.finder.feed(c.buffer[:n])
	}
	if !errors.Is(err, io.EOF) {
		return failure(err)
	}
	return c.g.judge(req, resp.StatusCode, c.finder.found)
}

func (c *http2Caller) convert(req *Request) *http.Request {
	path, query, hasQuery := strings.Cut(c.g.Prefix+req.Target, "?")
	// Opaque is sent as it is, but one that begins with two slashes would be taken for a host.
	u := &url.URL{Scheme: c.g.URL.Scheme, Host: c.g.URL.Host, Opaque: path, RawQuery: query, ForceQuery: hasQuery}
	if strings.HasPrefix(path, "//") {
		u.Opaque = "//" + c.g.Host + path
	}
	r := &http.Request{Method: req.Method, URL: u, Host: c.g.Host, Header: make(http.Header, len(req.Header))}
	for _, header := range [...][]Field{req.Header, c.g.Extra} {
		for _, f := range header {
			r.Header.Add(f.Name, f.Value)
		}
	}
	if len(req.Body) > 0 {
		r.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(req.Body)), nil }
		r.Body, _ = r.GetBody()
		r.ContentLength = int64(len(req.Body))
	}
	return r
}
