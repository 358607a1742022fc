package upstream

import (
	"errors"
	"io"
	"sync"
	"time"

	"graft/internal/message"
	"graft/internal/sock"
)

// maxInterim bounds the 1xx responses to one request.
const maxInterim = 100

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
}

// Call is one request and its response. After Do it is the message.Source of the response's body, until Close. The
// zero Call is ready, and a Call can be reused. Only Cancel may be called from another goroutine.
type Call struct {
	Response message.Response

	upload *Upload
	tried  []*server
	open   bool // the server takes the connection to be kept alive

	mu       sync.Mutex // guards changes to conn, and what follows it
	conn     *conn
	canceled bool
	cancel   chan struct{} // has a value while canceled
}

// Do sends a request and waits for the head of the final response. On failure the Call needs no Close.
func (c *Call) Do(pool *Pool, req *message.Request, upload *Upload, o *Options) *Failure {
	c.upload, c.tried = upload, c.tried[:0]
	sent, fresh := false, false
	for {
		failure := c.connect(pool, o, fresh)
		if failure == nil {
			reused := c.conn.reused
			if failure = c.exchange(req, o); failure == nil {
				return nil
			}
			// The server may have closed a kept connection just as the request left, or a new one before it could.
			// That is worth one more try, on a new connection; any other failure would only be repeated.
			closed := failure.Fault == Broken && c.Response.Status == 0
			if closed && !fresh && (!failure.Sent || reused && o.Harmless) && upload.Rewind() {
				sent, fresh = failure.Sent, true
				continue
			}
		}
		failure.Sent = failure.Sent || sent
		return failure
	}
}

// connect gets a connection to the first server that takes one.
func (c *Call) connect(pool *Pool, o *Options, fresh bool) *Failure {
	for {
		var canceled <-chan struct{}
		if pool.settings.MaxConnections > 0 {
			canceled = c.canceledChan()
		}
		cl, err := pool.claim(c.tried, o.Timeout, canceled)
		if errors.Is(err, errCanceled) {
			return &Failure{Fault: Caller, Err: err}
		} else if err != nil {
			return &Failure{Fault: Busy, Err: err}
		}
		conn, err := pool.connect(cl, fresh, !o.Harmless)
		if err == nil {
			c.setConn(conn)
			return nil
		}
		if c.tried = append(c.tried, cl.server); len(c.tried) == len(pool.servers) {
			return &Failure{Fault: Unreachable, Server: cl.server.String(), Err: err}
		}
	}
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
	resp.Status = 0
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

// Ready implements message.Source.
func (c *Call) Ready() bool { return c.conn.reader.Ready() }

// Trailer implements message.Source.
func (c *Call) Trailer() message.Header { return c.conn.reader.Trailer() }

// SetTimeout changes the limit on the server's silence for the rest of the call.
func (c *Call) SetTimeout(d time.Duration) { c.conn.SetTimeout(d) }

// minSplice is the least that is worth the extra system calls of a splice.
const minSplice = 32 << 10

// SpliceTo moves as much of the body as it can straight to a socket, after what start holds back for it, and returns
// how much. That is none unless the rest is large and needs no framing. An error from the server is a *Failure, and
// closes the Call.
func (c *Call) SpliceTo(dst *sock.Conn, start sock.Flusher) (int64, error) {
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
		return
	}
	canceled := c.setConn(nil)
	sent, _ := c.upload.stop()
	switch {
	case !sent || !c.open || canceled || !conn.reader.Ended() || conn.reader.Buffered() > 0:
		conn.discard()
	case conn.pool.settings.KeepAlive:
		conn.keep()
	default:
		conn.hangUp()
	}
}

func (c *Call) fail(err error) *Failure {
	conn := c.conn
	c.setConn(nil)
	_, sourceErr := c.upload.stop()
	conn.discard()
	f := &Failure{Fault: Broken, Sent: true, Server: conn.server.String(), Err: err}
	switch {
	case sourceErr != nil:
		f.Fault, f.Err = Caller, sourceErr
	case errors.Is(err, errCanceled):
		f.Fault = Caller
	case timedOut(err):
		f.Fault = Silent
	case errors.Is(err, io.EOF):
		f.Err = errNoAnswer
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
