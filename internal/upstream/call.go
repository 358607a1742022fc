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

	pool    *Pool
	request *message.Request
	upload  *Upload
	options *Options
	wish    wish
	attempts

	mu       sync.Mutex // guards changes to what follows
	conn     *conn      // over HTTP/1
	stream   *stream    // over HTTP/2
	dialing  *sock.Conn
	canceled bool
	cancel   chan struct{} // has a value while canceled
}

// attempts is how a call has gone so far.
type attempts struct {
	// Of the latest attempt.
	server  *server
	member  int
	failure *Failure
	reused  bool // it has a kept connection
	last    bool // the server was told that the connection ends with it
	open    bool // the server takes the connection to be kept alive

	final  bool // no attempt can follow
	sent   bool // a server may have seen the request
	stales int
}

// Do sends a request and waits for the head of the final response. On failure the Call needs no Close.
func (c *Call) Do(pool *Pool, req *message.Request, upload *Upload, o *Options) *Failure {
	c.Send(pool, req, upload, o)
	return c.Receive()
}

// Send is the first half of Do, and must be followed by Receive. Its arguments must last until then.
func (c *Call) Send(pool *Pool, req *message.Request, upload *Upload, o *Options) {
	c.pool, c.request, c.upload, c.options, c.attempts = pool, req, upload, o, attempts{}
	w := &c.wish
	w.group, w.prefer, w.tried, w.upgrade = o.Group, o.Prefer, w.tried[:0], req.Upgrade
	c.try()
}

// Park stands in for a goroutine blocked in Receive, where it can, which it reports. w is woken once, when the server has
// begun to answer or is not going to. From the moment of the call, the Call belongs to whoever w hands it to.
func (c *Call) Park(w sock.Waker) bool {
	return c.failure == nil && c.conn != nil && c.upload.done == nil && c.conn.Park(w)
}

// Receive is the second half of Do.
func (c *Call) Receive() *Failure {
	for {
		if c.failure == nil && c.conn != nil {
			c.failure = c.receive()
		}
		if c.failure == nil || c.final || !c.again() {
			return c.failure
		}
		c.try()
	}
}

// try claims a server and sends it the request. Over HTTP/2 it also waits for the response.
func (c *Call) try() {
	var canceled <-chan struct{}
	if c.pool.settings.MaxConnections > 0 {
		canceled = c.canceledChan()
	}
	o := c.options
	cl, err := c.pool.claim(&c.wish, o.Timeout, canceled)
	if err != nil {
		c.failure, c.final = unclaimed(err, c.failure, c.sent), true
		return
	}
	if c.server, c.member = cl.server, cl.member; o.Observer != nil {
		o.Observer.Trying(cl.member)
	}
	if c.Response.Status = 0; cl.http2 {
		c.reused, c.failure = c.exchangeHTTP2(c.pool, cl, c.request, o)
	} else if c.reused, c.failure = c.connect(cl); c.failure == nil {
		c.failure = c.send()
	}
}

// again notes the failure of the latest attempt, and reports whether another is to be made.
func (c *Call) again() bool {
	failure, o := c.failure, c.options
	// A server that declines HTTP/2 has not failed, however many do. It is asked again, now in HTTP/1.1.
	if errors.Is(failure.Err, errOnlyHTTP1) && c.upload.Rewind() {
		c.wish.prefer = c.member + 1
		return true
	}
	// A kept connection may have been closed just as the request left, which says nothing against its server.
	if c.reused && failure.Fault == Broken && c.Response.Status == 0 && c.stales < maxStale {
		c.stales++
	} else if c.wish.tried = append(c.wish.tried, c.server); o.Observer != nil && failure.Fault != Caller {
		o.Observer.Failed(c.member, failure)
	}
	again := len(c.wish.tried) < len(c.wish.group.servers) && (o.Attempts == 0 || len(c.wish.tried) < o.Attempts)
	switch {
	case failure.Fault != Unreachable && failure.Fault != Broken, c.Response.Status != 0:
		again = false
	case failure.Sent: // once is enough: the request itself may be what kills a server
		again = again && o.Harmless && !c.sent && c.upload.Rewind() && c.pool.mayRetry()
	default:
		again = again && c.upload.Rewind()
	}
	c.sent = c.sent || failure.Sent
	failure.Sent = c.sent
	return again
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

// connect sets c.conn. After a stale connection it does not use a kept one.
func (c *Call) connect(cl claim) (reused bool, f *Failure) {
	kept := cl.conn
	if kept == nil || !kept.reuse(c.stales > 0, !c.options.Harmless) {
		socket, ip, err := cl.server.dial(c.pool.settings.ConnectTimeout, false, c.setDialing)
		if c.setDialing(nil); err != nil {
			failure, outcome := undialed(cl.server, err)
			c.pool.giveUp(claim{server: cl.server}, outcome)
			return false, failure
		}
		kept = &conn{Conn: socket, pool: c.pool, server: cl.server, ip: ip}
		kept.reader.Reset(socket)
		kept.writer.Reset(socket)
	}
	c.setConn(kept)
	return kept.reused, nil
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

func (c *Call) send() *Failure {
	conn, o := c.conn, c.options
	if o.Total {
		conn.SetBudget(o.Timeout)
	} else {
		conn.SetTimeout(o.Timeout)
	}
	// Only a head that is all that will be sent. If it is lost, no server has seen a request.
	conn.SetHolding(o.Harmless && c.request.Length == 0 && !c.request.Upgrade)
	c.last = !conn.pool.settings.KeepAlive && !o.Twin
	conn.writer.WriteRequest(c.request, c.last)
	// A server can answer and close before it has read everything, so only a write that sent nothing ends the call.
	if err := c.upload.start(conn); err != nil && conn.writer.Sent() == 0 {
		failure := c.fail(err)
		failure.Sent = false
		return failure
	}
	return nil
}

// receive waits for the head of the final response on c.conn.
func (c *Call) receive() *Failure {
	conn, req, resp, o := c.conn, c.request, &c.Response, c.options
	expecting := req.Continue
	for interim := 0; ; {
		err := conn.reader.ReadResponse(resp, req.IsHead())
		switch {
		case err == nil && resp.Status == 101 && !req.Upgrade:
			err = errUnasked101
		case err == nil && !resp.Interim():
			c.open = !c.last && !resp.Close && resp.Status != 101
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
	f, o := &Failure{Fault: Broken, Server: c.server.label, Err: err}, unanswered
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
	f.Sent = conn == nil || !conn.Lost()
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
	if c.conn, canceled = conn, c.canceled; conn != nil && canceled {
		conn.Interrupt(errCanceled)
	}
	c.mu.Unlock()
	return canceled
}

func (c *Call) setDialing(socket *sock.Conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.dialing = socket; socket != nil && c.canceled {
		socket.Interrupt(errCanceled)
	}
}
