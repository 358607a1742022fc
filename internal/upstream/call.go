package upstream

import (
	"errors"
	"io"
	"sync"
	"syscall"
	"time"

	"graft/internal/message"
	"graft/internal/sock"
)

// maxInterim bounds the 1xx responses to one request.
const maxInterim = 100

// maxStale bounds how often one call finds a connection to be on its way out.
const maxStale = 3

// Options say how to make one call.
type Options struct {
	// Timeout limits the server's silence, and the wait for a connection.
	Timeout time.Duration
	// Total makes Timeout limit the whole exchange with the server instead.
	Total bool
	// Harmless means that the request has no effect, so that it can be sent again after a server may have seen it.
	Harmless bool
	// Twin means that another upstream gets the same request and the answers are compared. It then carries no
	// "Connection: close", which a server might echo.
	Twin bool
	// Interim gets each 1xx response; nil drops them.
	Interim interface{ Interim(*message.Response) error }
	// Group holds the servers to choose from; nil is the pool's own.
	Group *Group
	// Prefer is one more than the member of Group that is tried first, if it is well and has room.
	Prefer int
	// Attempts is the most servers that are tried; 0 is all.
	Attempts int
	Observer Observer
}

// Observer follows the attempts of a call, by their members' numbers in its Group.
type Observer interface {
	// Trying comes before the request is sent, and may change its fields.
	Trying(member int)
	Failed(member int, f *Failure)
}

// Call is one request and its response. After Do it is the message.Source of the response's body, until Close. The
// zero Call is ready, and a Call can be reused. Only Cancel may be called from another goroutine.
type Call struct {
	Response message.Response

	upload *Upload
	wish   wish
	server *server // of the latest attempt
	open   bool    // the server takes the connection to be kept alive

	mu       sync.Mutex // guards changes to what follows
	conn     *conn      // over HTTP/1
	stream   *stream    // over HTTP/2
	dialing  *sock.Conn
	canceled bool
	cancel   chan struct{} // has a value while canceled
}

// Do sends a request and waits for the head of the final response. On failure the Call needs no Close.
func (c *Call) Do(pool *Pool, req *message.Request, upload *Upload, o *Options) *Failure {
	c.upload, c.server = upload, nil
	c.wish = wish{group: o.Group, prefer: o.Prefer, tried: c.wish.tried[:0], upgrade: req.Upgrade}
	var canceled <-chan struct{}
	if pool.settings.MaxConnections > 0 {
		canceled = c.canceledChan()
	}
	var last *Failure
	for sent, stales := false, 0; ; {
		cl, err := pool.claim(&c.wish, o.Timeout, canceled)
		if err != nil {
			return unclaimed(err, last, sent)
		}
		if c.server = cl.server; o.Observer != nil {
			o.Observer.Trying(cl.member)
		}
		c.Response.Status = 0
		reused, failure := c.attempt(pool, cl, req, o, stales > 0)
		if failure == nil {
			return nil
		}
		// A server that declines HTTP/2 has not failed, however many do. It is asked again, now in HTTP/1.1.
		if errors.Is(failure.Err, errOnlyHTTP1) && upload.Rewind() {
			c.wish.prefer = cl.member + 1
			continue
		}
		// A kept connection may have been closed just as the request left, which says nothing against its server.
		stale := reused && failure.Fault == Broken && c.Response.Status == 0 && stales < maxStale
		if stale {
			stales++
		} else {
			if c.wish.tried = append(c.wish.tried, cl.server); o.Observer != nil && failure.Fault != Caller {
				o.Observer.Failed(cl.member, failure)
			}
		}
		again := len(c.wish.tried) < len(c.wish.group.servers) && (o.Attempts == 0 || len(c.wish.tried) < o.Attempts)
		switch {
		case failure.Fault != Unreachable && failure.Fault != Broken, c.Response.Status != 0:
			again = false
		case failure.Sent: // once is enough: the request itself may be what kills a server
			again = again && o.Harmless && !sent && upload.Rewind() && pool.mayRetry()
		default:
			again = again && upload.Rewind()
		}
		last, sent = failure, sent || failure.Sent
		if failure.Sent = sent; !again {
			return failure
		}
	}
}

// unclaimed returns the failure of a call that the pool had no server for.
func unclaimed(err error, last *Failure, sent bool) *Failure {
	switch {
	case errors.Is(err, errCanceled):
		return &Failure{Fault: Caller, Sent: sent, Err: err}
	case !errors.Is(err, errNoServers):
		return &Failure{Fault: Busy, Sent: sent, Err: err}
	case last != nil:
		return last
	}
	return &Failure{Fault: Unreachable, Err: err}
}

// attempt makes the call to one server. With fresh it does not use a kept connection.
func (c *Call) attempt(pool *Pool, cl claim, req *message.Request, o *Options, fresh bool) (reused bool, f *Failure) {
	if cl.http2 {
		return c.exchangeHTTP2(pool, cl, req, o)
	}
	kept := cl.conn
	if kept == nil || !kept.reuse(fresh, !o.Harmless) {
		socket, ip, err := cl.server.dial(pool.settings.ConnectTimeout, false, c.setDialing)
		if c.setDialing(nil); err != nil {
			failure, outcome := undialed(cl.server, err)
			pool.giveUp(claim{server: cl.server}, outcome)
			return false, failure
		}
		kept = &conn{Conn: socket, pool: pool, server: cl.server, ip: ip}
		kept.reader.Reset(socket)
		kept.writer.Reset(socket)
	}
	c.setConn(kept)
	return kept.reused, c.exchange(req, o)
}

// undialed classifies a connection that could not be made. Running out of descriptors is not the server's doing.
func undialed(s *server, err error) (*Failure, outcome) {
	f := &Failure{Fault: Unreachable, Server: s.label, Err: err, Handshake: errors.As(err, new(handshakeError))}
	switch {
	case errors.Is(err, errCanceled):
		f.Fault = Caller
	case errors.Is(err, syscall.EMFILE), errors.Is(err, syscall.ENFILE):
		f.Fault = Busy
	default:
		return f, refused
	}
	return f, neutral
}

// Server returns the address of the server that was last tried, or "".
func (c *Call) Server() string {
	if c.server == nil {
		return ""
	}
	return c.server.label
}

func (c *Call) exchange(req *message.Request, o *Options) *Failure {
	conn, resp := c.conn, &c.Response
	if o.Total {
		conn.SetBudget(o.Timeout)
	} else {
		conn.SetTimeout(o.Timeout)
	}
	last := !conn.pool.settings.KeepAlive && !o.Twin
	conn.writer.WriteRequest(req, last)
	// A server can answer and close before it has read everything, so only a write that sent nothing ends the call.
	if err := c.upload.start(conn); err != nil && conn.writer.Sent() == 0 {
		failure := c.fail(err)
		failure.Sent = false
		return failure
	}
	expecting := req.Continue
	for interim := 0; ; {
		err := conn.reader.ReadResponse(resp, req.IsHead())
		switch {
		case err == nil && resp.Status == 101 && !req.Upgrade:
			err = errUnasked101
		case err == nil && !resp.Interim():
			c.open = !last && !resp.Close && resp.Status != 101
			c.upload.setReplied()
			return nil
		case err == nil:
			expecting = expecting && resp.Status != 100
			if interim++; interim > maxInterim {
				err = errManyInterim
			} else if o.Interim != nil && o.Interim.Interim(resp) != nil {
				err = errCanceled
			}
		case timedOut(err) && c.upload.awaited(expecting):
			err = nil // the sender's own timeout runs meanwhile
		}
		if err != nil {
			return c.fail(err)
		}
	}
}

// Next implements message.Source. Any error but io.EOF is a *Failure, and closes the Call.
func (c *Call) Next() ([]byte, error) {
	if c.stream != nil {
		return c.nextHTTP2()
	}
	for {
		piece, err := c.conn.reader.Next()
		if err == nil || errors.Is(err, io.EOF) {
			return piece, err
		}
		if !timedOut(err) || !c.upload.awaited(false) {
			return nil, c.fail(err)
		}
	}
}

// Await returns when the body is Ready. A failure closes the Call.
func (c *Call) Await() *Failure {
	if c.stream != nil {
		return c.awaitHTTP2()
	}
	if err := c.conn.reader.Await(); err != nil {
		return c.fail(err)
	}
	return nil
}

// Ready implements message.Source.
func (c *Call) Ready() bool {
	if c.stream != nil {
		return c.stream.ready()
	}
	return c.conn.reader.Ready()
}

// Trailer implements message.Source.
func (c *Call) Trailer() message.Header {
	if c.stream != nil {
		return c.stream.trailer()
	}
	return c.conn.reader.Trailer()
}

// ReadsOn reports whether the server can still be sent the request's body after its response has ended.
func (c *Call) ReadsOn() bool { return c.stream == nil }

// SetTimeout changes the limit on the server's silence for the rest of the call.
func (c *Call) SetTimeout(d time.Duration) {
	if c.stream != nil {
		c.stream.watch.SetTimeout(d)
	} else {
		c.conn.SetTimeout(d)
	}
}

// minSplice is the least that is worth the extra system calls of a splice.
const minSplice = 32 << 10

// SpliceTo moves as much of the body as it can straight to a socket, after what start holds back for it, and returns
// how much. That is none unless the rest is large and needs no framing. An error from the server is a *Failure, and
// closes the Call.
func (c *Call) SpliceTo(dst *sock.Conn, start sock.Flusher) (int64, error) {
	if c.conn == nil {
		return 0, nil
	}
	n := c.conn.reader.Direct()
	if n < minSplice || !c.upload.Read() {
		return 0, nil
	}
	moved, readErr, writeErr := sock.Splice(dst, c.conn.Conn, n, start)
	c.conn.reader.Taken(moved)
	if readErr != nil {
		return moved, c.fail(readErr)
	}
	return moved, writeErr
}

// Upgraded returns the socket of a call that was answered with 101. The Call then yields all that the server sends.
func (c *Call) Upgraded() *sock.Conn {
	c.conn.reader.Upgrade()
	return c.conn.Conn
}

// Close ends the call, and keeps its connection if both messages were complete. It can be called more than once.
func (c *Call) Close() {
	conn := c.conn
	if conn == nil {
		c.closeHTTP2(answered)
		return
	}
	canceled := c.setConn(nil)
	taken, _ := c.upload.stop()
	switch {
	case !taken || !c.open || canceled || !conn.reader.Ended() || conn.reader.Buffered() > 0:
		conn.discard(answered)
	case conn.pool.settings.KeepAlive:
		conn.keep()
	default:
		conn.hangUp()
	}
}

// fail closes the Call, and classifies why.
func (c *Call) fail(err error) *Failure {
	_, sourceErr := c.upload.stop()
	f, o := &Failure{Fault: Broken, Sent: true, Server: c.server.label, Err: err}, unanswered
	switch {
	case sourceErr != nil:
		f.Fault, f.Err, o = Caller, sourceErr, neutral
	case errors.Is(err, errCanceled):
		f.Fault, o = Caller, neutral
	case timedOut(err):
		f.Fault = Silent
	case errors.Is(err, io.EOF):
		f.Err = errNoAnswer
	}
	conn := c.conn
	if reused := conn != nil && conn.reused || conn == nil && c.stream.reused; reused && f.Fault == Broken || c.Response.Status >= 200 {
		o = neutral
	}
	if c.closeHTTP2(o); conn != nil {
		c.setConn(nil)
		conn.discard(o)
	}
	return f
}

// Cancel makes the call under way, and any made before Resume, fail with the fault Caller.
func (c *Call) Cancel() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.canceled = true
	if c.conn != nil {
		c.conn.Interrupt(errCanceled)
	}
	if c.dialing != nil {
		c.dialing.Interrupt(errCanceled)
	}
	if c.stream != nil {
		c.stream.cancel(errCanceled)
	}
	if c.cancel != nil && len(c.cancel) == 0 {
		c.cancel <- struct{}{}
	}
}

// Resume undoes Cancel.
func (c *Call) Resume() {
	c.mu.Lock()
	if c.canceled {
		c.canceled, c.cancel = false, nil
	}
	c.mu.Unlock()
}

func (c *Call) canceledChan() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cancel == nil {
		c.cancel = make(chan struct{}, 1)
	}
	if c.canceled && len(c.cancel) == 0 {
		c.cancel <- struct{}{}
	}
	return c.cancel
}

func (c *Call) setConn(conn *conn) (canceled bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.conn = conn; conn != nil && c.canceled {
		conn.Interrupt(errCanceled)
	}
	return c.canceled
}

func (c *Call) setDialing(socket *sock.Conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.dialing = socket; socket != nil && c.canceled {
		socket.Interrupt(errCanceled)
	}
}
