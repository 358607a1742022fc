package gateway

import (
	"bytes"
	"errors"
	"io"
	"os"
	"runtime/debug"
	"time"

	"graft/internal/h1"
	"graft/internal/message"
	"graft/internal/sock"
)

// A socket that is closed with unread input is reset, and the client may then lose the answer that is still on its way
// (RFC 9112, section 9.6). So input is read and dropped until the client closes, falls silent, or has had its time.
const (
	lingerSilence = 2 * time.Second
	lingerTotal   = 30 * time.Second
)

// maxKeptHead is the most memory for a head that a worker keeps for its next request.
const maxKeptHead = 16 << 10

// http1 is the client of an exchange over HTTP/1. A worker has one, and lends it to each connection that it serves.
type http1 struct {
	h1.Writer
	reader   h1.Reader
	conn     *conn
	exchange exchange
	last     bool // the connection ends with this response
	unframed bool // only the close tells the client where this response ends
}

func (g *Gateway) newHTTP1() worker[*conn] {
	h := new(http1)
	h.exchange.gateway, h.exchange.client = g, h
	return h
}

func (h *http1) end() {}

// do answers the requests that have arrived on c, and leaves it idle or closed.
func (h *http1) do(c *conn) (fit bool) {
	x := &h.exchange
	defer func() {
		if cause := recover(); cause != nil {
			x.call.Cancel()
			x.call.Close()
			c.Reset()
			c.close()
			x.gateway.log.Error("a request panicked; please report this", "cause", cause, "stack", string(debug.Stack()))
		}
	}()
	if !c.greeted {
		switch p := x.gateway.plan.Load(); {
		case !c.greet(p):
			c.close()
			return true
		case c.Protocol() == "h2":
			c.serveHTTP2(p, nil)
			return true
		}
	}
	h.conn = c
	x.attach(c)
	h.reader.Reset(c.Conn)
	h.Reset(c.Conn)
	for {
		arrived, err := h.reader.Poll()
		if err != nil || arrived && !h.request() {
			if c.http2.Load() == nil {
				c.close()
			}
			break
		}
		var now time.Duration
		if arrived {
			now = x.ended
		}
		if h.reader.Buffered() == 0 && c.idle(now) {
			break
		}
	}
	h.conn, x.plan = nil, nil
	return cap(x.request.Storage) <= maxKeptHead && cap(x.call.Response.Storage) <= maxKeptHead
}

// request serves one request, and reports whether the connection can carry another.
func (h *http1) request() bool {
	c, x := h.conn, &h.exchange
	x.begin()
	if !h.reader.HasHead() {
		c.SetBudget(x.plan.Timeouts.Header)
	}
	err := h.reader.ReadRequest(&x.request)
	if errors.Is(err, h1.ErrHTTP2) && !c.Secure() && !x.plan.Listeners[c.listener].HTTP1Only {
		read := append(bytes.Clone(x.request.Storage), h.reader.Unread()...)
		c.serveHTTP2(x.plan, read)
		return false
	}
	c.SetTimeout(x.plan.Timeouts.Client)
	if h.last, h.unframed, x.protocol = false, false, "HTTP/1.1"; x.request.Old {
		x.protocol = "HTTP/1.0"
	}
	if err != nil {
		x.refuseMalformed(err)
		x.end()
		h.linger()
		return false
	}

	c.setExchange(x)
	whole := x.run(&h.reader)
	c.setExchange(nil)
	x.call.Resume()

	switch {
	case !whole && h.unframed:
		c.Reset()
	case !whole || !h.reader.Ended():
		h.linger()
	case !h.last:
		return true
	case !x.request.Close || h.reader.Buffered() > 0 || !c.Quiet(false):
		h.linger()
	case c.Secure():
		c.CloseWrite() // tells the client that nothing was cut off
	}
	return false
}

func (h *http1) linger() {
	h.conn.CloseWrite()
	h.conn.SetTimeout(lingerSilence)
	h.reader.Reset(h.conn.Conn)
	h.reader.Upgrade()
	for end := sock.Now() + lingerTotal; sock.Now() < end; {
		if _, err := h.reader.Next(); err != nil {
			return
		}
	}
}

// Interim implements client.
func (h *http1) Interim(resp *message.Response) error {
	if h.exchange.request.Old {
		return nil // RFC 9110, section 15.2
	}
	h.WriteResponse(resp, &h.exchange.request, false)
	return h.Flush()
}

// Respond implements client.
func (h *http1) Respond(resp *message.Response, last bool) {
	req := &h.exchange.request
	h.last = h.WriteResponse(resp, req, last || req.Close || h.conn.server.stopping.Load())
	h.unframed = resp.Length == message.Unknown && !h.Chunked()
}

// End implements client.
func (h *http1) End(trailer message.Header) error {
	if h.last && h.exchange.request.Length == 0 { // no upload is left to wait for
		h.conn.Closing()
	}
	return h.Writer.End(trailer)
}

// StopReading implements client.
func (h *http1) StopReading() { h.conn.Expire() }

// ReadsOn implements client.
func (*http1) ReadsOn() bool { return true }

// SetTimeout implements client.
func (h *http1) SetTimeout(d time.Duration) { h.conn.SetTimeout(d) }

// Socket implements client.
func (h *http1) Socket() *sock.Conn { return h.conn.Conn }

// Upgraded implements client.
func (h *http1) Upgraded() message.Source {
	h.reader.Upgrade()
	return &h.reader
}

// Local implements client.
func (h *http1) Local() string { return h.conn.Local() }

// statusOf returns the answer to a request that could not be read, and why; 0 if there is no one to answer.
func statusOf(err error) (status int, cause string) {
	var malformed *h1.Error
	switch {
	case errors.As(err, &malformed):
		return malformed.Status, malformed.Cause
	case errors.Is(err, os.ErrDeadlineExceeded):
		return 408, "the request did not arrive in time"
	case errors.Is(err, io.ErrUnexpectedEOF):
		return 400, "the request was cut short"
	}
	return 0, ""
}
