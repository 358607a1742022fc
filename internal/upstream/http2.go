package upstream

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"graft/internal/h1"
	"graft/internal/message"
	"graft/internal/sock"
)

// stream is a call's exchange over HTTP/2.
type stream struct {
	pool   *Pool
	claim  claim
	ctx    context.Context
	cancel context.CancelCauseFunc
	watch  sock.Watch
	total  *time.Timer

	link    *link
	reused  bool        // a failure says nothing against the server, as on a kept connection
	reads   uint64      // of link, when the stream began
	writing atomic.Bool // net/http is not done with the request

	response *http.Response
	buffer   *[streamBuffer]byte
	piece    []byte // read and not yet taken
	err      error  // that follows it
}

const streamBuffer = 32 << 10

var streamBuffers = sync.Pool{New: func() any { return new([streamBuffer]byte) }}

func (c *Call) exchangeHTTP2(pool *Pool, cl claim, req *message.Request, o *Options) (reused bool, f *Failure) {
	s := &stream{pool: pool, claim: cl}
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	upload, expecting := c.upload, req.Continue
	s.watch.Start(o.Timeout, func() {
		if !upload.awaited(expecting) {
			s.cancel(os.ErrDeadlineExceeded)
		}
	})
	c.setStream(s)
	var err error
	if s.link, reused, err = cl.server.link(s.ctx, pool.settings.ConnectTimeout, o.Timeout); errors.Is(err, errOnlyHTTP1) {
		c.closeHTTP2(declined)
		return false, &Failure{Fault: Broken, Server: cl.server.label, Err: err}
	} else if err != nil {
		failure, outcome := undialed(cl.server, err)
		c.closeHTTP2(outcome)
		return false, failure
	}
	if s.reads = s.link.reads.Load(); o.Total {
		s.total = time.AfterFunc(o.Timeout, func() { s.cancel(os.ErrDeadlineExceeded) })
	}

	wrote, err := s.roundTrip(req, upload, o)
	if err == nil {
		upload.setReplied()
		return false, c.readHead(req.IsHead())
	}
	// net/http gives these errors no type. They are the only two by which a server says that it did nothing (RFC 9113,
	// section 8.7), and one by which net/http found the connection to be going before it wrote.
	text := err.Error()
	untouched := strings.Contains(text, "graceful shutdown GOAWAY") || strings.Contains(text, "REFUSED_STREAM") || strings.Contains(text, "conn not usable")
	if !wrote && !untouched && s.ctx.Err() == nil && s.link.client.Err() == nil {
		c.closeHTTP2(neutral)
		return false, &Failure{Fault: Caller, Err: &h1.Error{Status: 400, Cause: "the request cannot be written in HTTP/2"}}
	}
	s.reused = reused || untouched
	f = c.fail(s.cause(err))
	f.Sent = wrote && !untouched || f.Fault != Broken
	return s.reused, f
}

// roundTrip waits for the head of the final response, and reports whether the request's own was written.
func (s *stream) roundTrip(req *message.Request, upload *Upload, o *Options) (bool, error) {
	// 1xx responses arrive on the connection's goroutine, and are handed over so that a slow client cannot hold it up.
	interim, outcome, count := make(chan *message.Response, maxInterim), make(chan error, 1), 0
	var wrote atomic.Bool
	out := s.request(req, upload, &httptrace.ClientTrace{
		WroteHeaders: func() { wrote.Store(true) },
		WroteRequest: func(httptrace.WroteRequestInfo) { s.writing.Store(false) },
		Got1xxResponse: func(status int, header textproto.MIMEHeader) error {
			if count++; count > maxInterim {
				return errManyInterim
			} else if status == http.StatusSwitchingProtocols {
				return errUnasked101
			}
			interim <- neutralHead(new(message.Response), status, http.Header(header))
			return nil
		},
	})
	s.writing.Store(req.Length != 0)
	s.watch.Begin()
	defer s.watch.End()
	go func() {
		var err error
		s.response, err = s.link.client.RoundTrip(out)
		outcome <- err
	}()
	err := awaitHead(s, interim, outcome, o)
	if err == nil && (s.response.StatusCode < 200 || s.response.StatusCode > 999) {
		err = errBadStatus
	}
	return wrote.Load(), err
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

func (c *Call) readHead(head bool) *Failure {
	s, resp, from := c.stream, &c.Response, c.stream.response
	bodiless := head || from.StatusCode == http.StatusNoContent || from.StatusCode == http.StatusNotModified
	if bodiless {
		s.err = io.EOF
	} else if from.ContentLength == 0 { // whether a trailer follows decides how the head is framed
		if failure := c.awaitHTTP2(); failure != nil {
			return failure
		}
	}
	neutralHead(resp, from.StatusCode, from.Header)
	for name := range from.Trailer {
		resp.Header = append(resp.Header, message.Field{Name: []byte("Trailer"), Value: []byte(name)})
	}
	length := from.ContentLength
	if len(from.Trailer) > 0 && !bodiless {
		length = message.Unknown // over HTTP/1, only chunks can carry them
	}
	if length >= 0 && (!bodiless || from.Header["Content-Length"] != nil) {
		resp.Header = append(resp.Header, message.Field{Name: []byte("Content-Length"), Value: strconv.AppendInt(nil, length, 10)})
	}
	if resp.Length = length; bodiless {
		resp.Length = 0
	}
	return nil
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
	// net/http cannot be made to give up a request that waits for the server's window after a response with no body.
	stuck := s.response != nil && s.response.ContentLength == 0 && s.writing.Load() && !c.upload.awaited(false)
	_, _ = c.upload.stop()
	if s.watch.Stop(); s.total != nil {
		s.total.Stop()
	}
	if s.cancel(errCanceled); s.response != nil {
		_ = s.response.Body.Close()
	}
	if s.link != nil { // one on which nothing at all came for a whole timeout may be dead
		s.claim.server.links.release(s.link, stuck || timedOut(context.Cause(s.ctx)) && s.link.reads.Load() == s.reads)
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
