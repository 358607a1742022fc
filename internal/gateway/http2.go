package gateway

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"runtime/debug"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"graft/internal/h1"
	"graft/internal/message"
	"graft/internal/sock"
)

const (
	// maxStreams is how many requests one HTTP/2 connection may have under way.
	maxStreams = 250
	// An upload whose server is slow fills its stream's window, and must leave most of the connection's to the others.
	streamWindow, connectionWindow = 128 << 10, 4<<20 - 1
	// prefaceSize is the length of what an HTTP/2 client sends first (RFC 9113, section 3.4).
	prefaceSize = 24
)

var silentLog = log.New(io.Discard, "", 0)

// serveHTTP2 hands a connection over to Go's HTTP/2, with the bytes that have been read from it. TLS is inside the socket,
// so net/http takes every connection to be clear text. Each gets a Server of its own, which has the plan's timeouts and can
// be told to go away by itself.
func (c *conn) serveHTTP2(p *plan, read []byte) {
	if missing := prefaceSize - len(read); missing > 0 {
		read = append(read, make([]byte, missing)...)
		if _, err := io.ReadFull(c.Conn, read[prefaceSize-missing:]); err != nil {
			c.close()
			return
		}
	}
	c.SetWriteTimeout(p.Timeouts.Client) // idle connections have a timeout of net/http's, and streams have their own
	s := &http.Server{
		Handler: (*http2Conn)(c), Protocols: new(http.Protocols), ErrorLog: silentLog, DisableGeneralOptionsHandler: true,
		IdleTimeout: p.Timeouts.Idle, MaxHeaderBytes: h1.MaxHead, HTTP2: &http.HTTP2Config{
			MaxConcurrentStreams: maxStreams, MaxReceiveBufferPerStream: streamWindow, MaxReceiveBufferPerConnection: connectionWindow,
		},
	}
	s.Protocols.SetUnencryptedHTTP2(true)
	_ = s.Serve(&handover{&http2Socket{sock.Std{Conn: c.Conn}, c, read}})
	c.http2.Store(s)
}

// goAway asks an HTTP/2 client to take its further requests elsewhere. The connection closes when it has none left.
func (c *conn) goAway() {
	if s := c.http2.Load(); s != nil {
		now, cancel := context.WithCancel(context.Background())
		cancel()
		_ = s.Shutdown(now)
	}
}

// handover is a net.Listener of one connection.
type handover struct{ socket net.Conn }

func (l *handover) Accept() (socket net.Conn, err error) {
	if socket, l.socket = l.socket, nil; socket == nil {
		return nil, net.ErrClosed
	}
	return socket, nil
}

func (*handover) Close() error   { return nil }
func (*handover) Addr() net.Addr { return new(net.TCPAddr) }

type http2Socket struct {
	sock.Std
	conn *conn
	read []byte
}

func (s *http2Socket) Read(p []byte) (int, error) {
	if len(s.read) == 0 {
		return s.Std.Read(p)
	}
	n := copy(p, s.read)
	s.read = s.read[n:]
	return n, nil
}

func (s *http2Socket) Close() error {
	s.conn.close()
	return nil
}

// http2Conn is a conn as the handler of its streams.
type http2Conn conn

// http2 is the client of an exchange over HTTP/2, and the source of its request's body.
type http2 struct {
	exchange exchange
	http2Stream
}

type http2Stream struct {
	conn    *conn
	w       http.ResponseWriter
	r       *http.Request
	control http.ResponseController
	watch   *sock.Watch
	timeout time.Duration
	buffer  *[http2Buffer]byte
	readErr error

	reading, writing atomic.Bool
	expired          atomic.Bool // the watch has run out on a read
}

const http2Buffer = 32 << 10

var (
	http2Clients = sync.Pool{New: func() any { return new(http2) }}
	http2Buffers = sync.Pool{New: func() any { return new([http2Buffer]byte) }}
)

// ServeHTTP is phase 2 for HTTP/2.
func (hc *http2Conn) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c, h := (*conn)(hc), http2Clients.Get().(*http2)
	g, x := c.server.gateway, &h.exchange
	if !c.server.admitStream() {
		panic(http.ErrAbortHandler)
	}
	defer c.server.streams.Done()
	h.http2Stream = http2Stream{conn: c, w: w, r: r, control: *http.NewResponseController(w), watch: new(sock.Watch)}
	x.gateway, x.client = g, h
	x.attach(c)
	x.begin(sock.Now())
	x.protocol, h.timeout = "HTTP/2.0", x.plan.Timeouts.Client
	h.watch.Start(h.timeout, h.expire)
	if !h.serve() {
		panic(http.ErrAbortHandler) // resets the stream, so that the client cannot take a part for the whole
	}
}

// serve reports whether the client got a whole response.
func (h *http2) serve() (whole bool) {
	x := &h.exchange
	unwatch := context.AfterFunc(h.r.Context(), x.call.Cancel)
	defer func() {
		h.watch.Stop()
		if cause := recover(); cause != nil {
			x.call.Cancel()
			x.call.Close()
			x.gateway.log.Error("a request panicked; please report this", "cause", cause, "stack", string(debug.Stack()))
			return
		}
		if h.buffer != nil {
			http2Buffers.Put(h.buffer)
		}
		if h.w, h.r, h.conn, x.plan = nil, nil, nil, nil; unwatch() { // or Cancel may yet be called
			http2Clients.Put(h)
		}
	}()
	if err := h.decode(&x.request); err != nil {
		x.refuseMalformed(err)
		x.end()
		return x.whole
	}
	x.start(h)
	return x.conclude()
}

var errUntrueLength = &h1.Error{Status: http.StatusBadRequest, Cause: "malformed or untrue Content-Length"}

var hostName, lengthName, trailerName = []byte("Host"), []byte("Content-Length"), []byte("Trailer")

// decode makes the neutral message. net/http has already joined the cookie fields (RFC 9113, section 8.2.3), and answers
// Expect itself.
func (h *http2) decode(req *message.Request) error {
	r := h.r
	*req = message.Request{
		Method: []byte(r.Method), Target: []byte(r.RequestURI), Host: []byte(r.Host), Length: r.ContentLength,
		Header: req.Header[:0], Storage: req.Storage,
	}
	req.Header = append(req.Header, message.Field{Name: hostName, Value: req.Host}).AppendMap(r.Header, func(name string) bool {
		return name != "Host" && name != "Content-Length" && !h1.HopByHop(name)
	})
	// net/http takes a length that it cannot read, or one on a stream that has already ended, for zero.
	for _, length := range r.Header["Content-Length"] {
		if n, err := strconv.ParseUint(length, 10, 63); err != nil || int64(n) != req.Length {
			return errUntrueLength
		}
	}
	for name := range r.Trailer {
		if req.Length != 0 && message.IsToken(name) {
			req.Header, req.Length = append(req.Header, message.Field{Name: trailerName, Value: []byte(name)}), message.Unknown
		}
	}
	if req.Length > 0 || req.Length == 0 && r.Header["Content-Length"] != nil {
		req.Header = append(req.Header, message.Field{Name: lengthName, Value: strconv.AppendInt(nil, req.Length, 10)})
	}
	return h1.Check(req)
}

// expire ends the waits of a client that has been silent for too long.
func (h *http2) expire() {
	if h.reading.Load() {
		h.expired.Store(true)
		_ = h.control.SetReadDeadline(time.Unix(1, 0))
	}
	if h.writing.Load() {
		_ = h.control.SetWriteDeadline(time.Unix(1, 0))
	}
}

// Next implements message.Source.
func (h *http2) Next() ([]byte, error) {
	if h.buffer == nil {
		h.buffer = http2Buffers.Get().(*[http2Buffer]byte)
	}
	for h.readErr == nil {
		h.reading.Store(true)
		h.watch.Begin()
		n, err := h.r.Body.Read(h.buffer[:])
		h.watch.End()
		h.reading.Store(false)
		if h.readErr = err; n > 0 {
			return h.buffer[:n], nil
		}
	}
	switch {
	case errors.Is(h.readErr, io.EOF):
		return nil, io.EOF
	case h.expired.Load():
		return nil, os.ErrDeadlineExceeded
	}
	return nil, io.ErrUnexpectedEOF
}

// Ready implements message.Source. net/http does not tell what has arrived.
func (h *http2) Ready() bool { return h.readErr != nil }

// Trailer implements message.Source.
func (h *http2) Trailer() message.Header {
	return h1.CleanTrailer(message.Header(nil).AppendMap(h.r.Trailer, func(string) bool { return true }))
}

// Interim implements client.
func (h *http2) Interim(resp *message.Response) error {
	resp.Header.AddToMap(h.w.Header(), "")
	return h.write(func() error {
		h.w.WriteHeader(resp.Status)
		clear(h.w.Header())
		return nil
	})
}

// Respond implements client.
func (h *http2) Respond(resp *message.Response, _ bool) {
	fields := h.w.Header()
	resp.Header.AddToMap(fields, "")
	delete(fields, "Upgrade")
	for _, name := range [...]string{"Date", "Content-Type", "Content-Length"} {
		if _, sent := fields[name]; !sent {
			fields[name] = nil // or net/http would add it
		}
	}
	h.w.WriteHeader(resp.Status)
	clear(fields) // or a field that is also declared as a trailer would be sent twice
}

func (h *http2) write(do func() error) error {
	h.writing.Store(true)
	h.watch.Begin()
	err := do()
	h.watch.End()
	h.writing.Store(false)
	return err
}

// Write implements message.Sink.
func (h *http2) Write(piece []byte) error {
	if len(piece) == 0 {
		return nil
	}
	return h.write(func() error {
		_, err := h.w.Write(piece)
		return err
	})
}

// Flush implements message.Sink.
func (h *http2) Flush() error { return h.write(h.control.Flush) }

// End implements message.Sink. The stream ends when the handler returns, and what is left is written after that.
func (h *http2) End(trailer message.Header) error {
	trailer.AddToMap(h.w.Header(), http.TrailerPrefix)
	return h.control.SetWriteDeadline(time.Now().Add(h.timeout))
}

// StopReading implements client.
func (h *http2) StopReading() { _ = h.r.Body.Close() }

// ReadsOn implements client.
func (*http2) ReadsOn() bool { return false }

// SetTimeout implements client.
func (h *http2) SetTimeout(d time.Duration) {
	h.timeout = d
	h.watch.SetTimeout(d)
}

// Socket implements client.
func (*http2) Socket() *sock.Conn { return nil }

// Upgraded implements client. No request over HTTP/2 asks for an upgrade.
func (h *http2) Upgraded() message.Source { return h }

// Local implements client.
func (h *http2) Local() string { return h.conn.Local() }
