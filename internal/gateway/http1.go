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

// maxKeptHead is the most memory for a head that is kept for another request.
const maxKeptHead = 16 << 10

// http1 is the client of an exchange over HTTP/1. A connection borrows one for as long as it has requests to be answered.
type http1 struct {
	h1.Writer
	reader   h1.Reader
	conn     *conn
	last     bool // the connection ends with this response
	unframed bool // only the close tells the client where this response ends
	exchange exchange
}

// http1Worker serves connections. It has no memory of its own, so any one can go on where another has stopped.
type http1Worker struct{ gateway *Gateway }

func (g *Gateway) newHTTP1Worker() worker[*conn] { return http1Worker{g} }

func (http1Worker) end() {}

// do answers the requests that have arrived on c, and leaves it idle, closed or waiting for an upstream.
func (w http1Worker) do(c *conn) (fit bool) {
	g, h := w.gateway, c.http1
	defer func() {
		if cause := recover(); cause != nil {
			if h != nil {
				h.exchange.call.Cancel()
				h.exchange.call.Close()
			}
			c.Reset()
			c.close()
			g.log.Error("a request panicked; please report this", "cause", cause, "stack", string(debug.Stack()))
		}
	}()
	if !c.greeted {
		switch p := g.plan.Load(); {
		case !c.greet(p):
			c.close()
			return true
		case c.Protocol() == "h2":
			c.serveHTTP2(p, nil)
			return true
		}
	}
	more := true
	if h == nil {
		h = g.lendHTTP1(c)
	} else {
		more = h.finish()
	}
	if !more || !h.serve() {
		g.takeBack(h)
	}
	return true
}

func (g *Gateway) lendHTTP1(c *conn) *http1 {
	h, _ := g.http1s.Get().(*http1)
	if h == nil {
		h = new(http1)
		h.exchange.gateway, h.exchange.client = g, h
	}
	h.conn = c
	c.SetHolding(true)
	h.exchange.attach(c)
	h.reader.Reset(c.Conn)
	h.Reset(c.Conn)
	return h
}

func (g *Gateway) takeBack(h *http1) {
	x := &h.exchange
	if h.conn, x.plan = nil, nil; cap(x.request.Storage) <= maxKeptHead && cap(x.call.Response.Storage) <= maxKeptHead {
		g.http1s.Put(h)
	}
}

// serve answers requests until the connection is idle or closed, or one is parked to wait for its upstream, which it reports.
// h is then no longer the caller's.
func (h *http1) serve() (parked bool) {
	c, x := h.conn, &h.exchange
	for more := true; more; {
		switch arrived, err := h.reader.Poll(); {
		case err == nil && !arrived:
			more = !c.idle(0)
		case err == nil && h.start():
			if c.http1 = h; x.then != nil && x.call.Park(c) {
				return true
			}
			more = h.finish()
		default:
			if more = false; c.http2.Load() == nil {
				h.close()
			}
		}
	}
	return false
}

// finish concludes the exchange, and reports whether another request may have come. If not, the connection is idle or closed.
func (h *http1) finish() (more bool) {
	c := h.conn
	if c.http1 = nil; !h.conclude() {
		h.close()
		return false
	}
	return h.reader.Buffered() > 0 || !c.idle(h.exchange.ended)
}

// start reads a request and starts its exchange. If it reports false there is none, and no other request can follow.
func (h *http1) start() bool {
	c, x := h.conn, &h.exchange
	x.begin(c.Lately())
	if !h.reader.HasHead() {
		c.SetBudget(x.plan.Timeouts.Header)
	}
	err := h.reader.ReadRequest(&x.request)
	if err != nil && errors.Is(err, h1.ErrHTTP2) && !c.Secure() && !x.plan.Listeners[c.listener].HTTP1Only {
		read := append(bytes.Clone(x.request.Storage), h.reader.Unread()...)
		c.SetHolding(false)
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
	x.start(&h.reader)
	return true
}

// conclude ends the exchange, and reports whether the connection can carry another.
func (h *http1) conclude() bool {
	c, x := h.conn, &h.exchange
	whole := x.conclude()
	if c.setExchange(nil) {
		x.call.Resume()
	}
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

func (h *http1) close() {
	h.conn.Settle(h.exchange.gateway.plan.Load().Timeouts.Client)
	h.conn.close()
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
