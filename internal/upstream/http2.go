package upstream

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"net/url"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"graft/internal/h1"
	"graft/internal/message"
	"graft/internal/sock"
)

// An HTTP/2 connection pins no worker and is costly to make, so it is kept for longer than IdleTimeout would. A ping finds
// out one that has died; gRPC servers by default take pings more than five minutes apart, and close on more.
const (
	http2Idle = 90 * time.Second
	http2Ping = 6 * time.Minute
)

// transport returns the HTTP/2 client of a server.
func (p *Pool) transport(s *server) *http.Transport {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s.http2 != nil {
		return s.http2
	}
	// net/http takes the connection to be clear text, since TLS is inside the socket.
	dial := func(context.Context, string, string) (net.Conn, error) {
		c, _, err := s.dial(p.settings.ConnectTimeout, true, func(*sock.Conn) {})
		if err != nil {
			return nil, dialError{err}
		}
		return sock.Std{Conn: c}, nil
	}
	s.http2 = &http.Transport{
		DialContext: dial, DialTLSContext: dial, Protocols: new(http.Protocols), DisableCompression: true,
		IdleConnTimeout: http2Idle, MaxResponseHeaderBytes: h1.MaxHead,
		HTTP2: &http.HTTP2Config{SendPingTimeout: http2Ping, MaxReceiveBufferPerStream: 256 << 10},
	}
	s.http2.Protocols.SetUnencryptedHTTP2(true)
	return s.http2
}

type dialError struct{ error }

// stream is a call's exchange over HTTP/2.
type stream struct {
	pool   *Pool
	claim  claim
	ctx    context.Context
	cancel context.CancelCauseFunc
	watch  sock.Watch
	total  *time.Timer

	response *http.Response
	buffer   *[streamBuffer]byte
	piece    []byte // read and not yet taken
	err      error  // that follows it
}

const streamBuffer = 32 << 10

var streamBuffers = sync.Pool{New: func() any { return new([streamBuffer]byte) }}

func (c *Call) exchangeHTTP2(pool *Pool, cl claim, req *message.Request, o *Options, fresh bool) (reused bool, f *Failure) {
	s := &stream{pool: pool, claim: cl}
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	upload, expecting := c.upload, req.Continue
	s.watch.Start(o.Timeout, func() {
		if !upload.awaited(expecting) {
			s.cancel(os.ErrDeadlineExceeded)
		}
	})
	if o.Total {
		s.total = time.AfterFunc(o.Timeout, func() { s.cancel(os.ErrDeadlineExceeded) })
	}
	c.setStream(s)

	// 1xx responses arrive on the connection's goroutine, and are handed over so that a slow client cannot hold it up.
	interim, outcome := make(chan *message.Response, maxInterim), make(chan error, 1)
	var wrote, kept atomic.Bool
	out := s.request(req, upload, &httptrace.ClientTrace{
		GotConn:      func(info httptrace.GotConnInfo) { kept.Store(info.Reused); wrote.Store(false) },
		WroteHeaders: func() { wrote.Store(true) },
		Got1xxResponse: func(status int, header textproto.MIMEHeader) error {
			select {
			case interim <- neutralHead(new(message.Response), status, http.Header(header)):
				return nil
			default:
				return errManyInterim
			}
		},
	})
	transport := pool.transport(cl.server)
	s.watch.Begin()
	go func() {
		var err error
		s.response, err = transport.RoundTrip(out) //nolint:bodyclose // closeHTTP2 does
		outcome <- err
	}()
	err := awaitHead(s, interim, outcome, o)
	s.watch.End()

	var undialable dialError
	switch {
	case err == nil:
		s.readHead(&c.Response, req.IsHead())
		upload.setReplied()
		return false, nil
	case errors.As(err, &undialable):
		failure, outcome := undialed(cl.server, undialable.error)
		c.closeHTTP2(outcome)
		return false, failure
	}
	f = c.fail(s.cause(err))
	f.Sent = wrote.Load() || f.Fault != Broken
	return kept.Load() && !fresh, f
}

func awaitHead(s *stream, interim <-chan *message.Response, outcome <-chan error, o *Options) error {
	pass := func(resp *message.Response) {
		if o.Interim != nil && o.Interim.Interim(resp) != nil {
			s.cancel(errCanceled)
		}
	}
	for {
		select {
		case resp := <-interim:
			pass(resp)
		case err := <-outcome:
			for len(interim) > 0 {
				pass(<-interim)
			}
			return err
		}
	}
}

func (s *stream) request(req *message.Request, upload *Upload, trace *httptrace.ClientTrace) *http.Request {
	out := &http.Request{
		Method: string(req.Method), Host: string(req.Host), ContentLength: req.Length,
		URL:    &url.URL{Scheme: "http", Host: "upstream", Opaque: string(req.Target)},
		Header: http.Header{},
	}
	if s.claim.server.TLS {
		out.URL.Scheme = "https"
	}
	if len(req.Target) > 1 && req.Target[1] == '/' { // such a target would be taken for an authority, so it is given one
		out.URL.Opaque = "//" + out.Host + out.URL.Opaque
	}
	req.Header.AddToMap(out.Header, "")
	if out.Header["User-Agent"] == nil {
		out.Header["User-Agent"] = []string{""} // or Go would add its own
	}
	if req.Length == message.Unknown {
		out.Trailer = http.Header{}
		for _, list := range out.Header["Trailer"] {
			for name := range message.Split([]byte(list), ',') {
				out.Trailer[http.CanonicalHeaderKey(string(name))] = nil
			}
		}
	}
	delete(out.Header, "Trailer")
	if req.Length != 0 {
		out.Body = upload.pull(&s.watch, out.Trailer)
		// Go sends a request again only when the server has said that it did not process it.
		out.GetBody = func() (io.ReadCloser, error) {
			if !upload.Rewind() {
				return nil, errNoAnswer
			}
			return upload.pull(&s.watch, out.Trailer), nil
		}
	}
	return out.WithContext(httptrace.WithClientTrace(s.ctx, trace))
}

func endToEnd(name string) bool { return !h1.HopByHop(name) }

func neutralHead(resp *message.Response, status int, header http.Header) *message.Response {
	*resp = message.Response{
		Status: status, Reason: []byte(http.StatusText(status)), Storage: resp.Storage,
		Header: resp.Header[:0].AppendMap(header, func(name string) bool { return name != "Content-Length" && endToEnd(name) }),
	}
	return resp
}

func (s *stream) readHead(resp *message.Response, head bool) {
	from := s.response
	neutralHead(resp, from.StatusCode, from.Header)
	for name := range from.Trailer {
		resp.Header = append(resp.Header, message.Field{Name: []byte("Trailer"), Value: []byte(name)})
	}
	length, bodiless := from.ContentLength, head || resp.Status == http.StatusNoContent || resp.Status == http.StatusNotModified
	if len(from.Trailer) > 0 && !bodiless {
		length = message.Unknown // over HTTP/1, only chunks can carry them
	}
	if length >= 0 && (!bodiless || from.Header["Content-Length"] != nil) {
		resp.Header = append(resp.Header, message.Field{Name: []byte("Content-Length"), Value: strconv.AppendInt(nil, length, 10)})
	}
	if resp.Length = length; bodiless || length == 0 {
		resp.Length, s.err = 0, io.EOF
	}
}

func (s *stream) ready() bool { return len(s.piece) > 0 || s.err != nil }

func (s *stream) trailer() message.Header {
	return message.Header(nil).AppendMap(s.response.Trailer, endToEnd)
}

// cause returns why the stream was cancelled, if it was, in place of net/http's word for that.
func (s *stream) cause(err error) error {
	if s.ctx.Err() != nil {
		return context.Cause(s.ctx)
	}
	return err
}

func (c *Call) awaitHTTP2() *Failure {
	s := c.stream
	for !s.ready() {
		if s.buffer == nil {
			s.buffer = streamBuffers.Get().(*[streamBuffer]byte)
		}
		s.watch.Begin()
		n, err := s.response.Body.Read(s.buffer[:])
		s.watch.End()
		s.piece, s.err = s.buffer[:n], err
	}
	if len(s.piece) == 0 && !errors.Is(s.err, io.EOF) {
		return c.fail(s.cause(s.err))
	}
	return nil
}

func (c *Call) nextHTTP2() (piece []byte, err error) {
	if failure := c.awaitHTTP2(); failure != nil {
		return nil, failure
	}
	if piece, c.stream.piece = c.stream.piece, nil; len(piece) == 0 {
		return nil, io.EOF
	}
	return piece, nil
}

func (c *Call) closeHTTP2(o outcome) {
	s := c.stream
	if s == nil {
		return
	}
	c.setStream(nil)
	_, _ = c.upload.stop()
	if s.watch.Stop(); s.total != nil {
		s.total.Stop()
	}
	if s.cancel(errCanceled); s.response != nil {
		o = answered
		_ = s.response.Body.Close()
	}
	if s.buffer != nil {
		streamBuffers.Put(s.buffer)
	}
	s.pool.giveUp(s.claim, o)
}

func (c *Call) setStream(s *stream) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stream = s; s != nil && c.canceled {
		s.cancel(errCanceled)
	}
}
