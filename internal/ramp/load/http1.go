package load

import (
	"errors"
	"io"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"graft/internal/h1"
	"graft/internal/message"
	"graft/internal/sock"
)

// http1Caller owns one connection, which it opens when it needs to. A request that goes well allocates nothing.
type http1Caller struct {
	g      *Generator
	conn   connection
	reader h1.Reader
	reply  message.Response
	head   []byte
	finder finder
	// greeting means that it is counted in the Generator's field of that name.
	greeting bool
}

func (c *http1Caller) close() {
	c.conn.close()
	c.reader.Reset(nil)
}

func (c *http1Caller) received() int64 { return c.finder.size }

func (c *http1Caller) call(req *Request) outcome {
	deadline := sock.Now() + c.g.Timeout
	read := message.IsRead(req.Method)
	if c.conn.Conn != nil && !c.conn.Quiet(!read) {
		c.close()
	}
	reused := c.conn.Conn != nil
	err := c.exchange(req, deadline)
	// A server may close a kept connection just as a request sets out. Clients then send a read again (RFC 9112, section 9.3.1).
	resent := err != nil && reused && read && len(c.reply.Storage) == 0 &&
		(errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE))
	if resent {
		c.close()
		err = c.exchange(req, deadline)
	}
	var o outcome
	if err != nil {
		o = failure(err)
	} else {
		o = c.g.judge(req, c.reply.Status, c.finder.found)
	}
	if err != nil || c.reply.Close || c.reader.Buffered() > 0 {
		c.close()
	}
	o.resent = resent
	return o
}

func (c *http1Caller) exchange(req *Request, deadline time.Duration) (err error) {
	budget := c.g.Timeout
	if c.conn.Conn == nil {
		if c.conn, err = c.g.dial(deadline); c.greeting {
			c.greeting = false
			c.g.greeting.Add(-1)
		}
		if err != nil {
			return err
		}
		c.reader.Reset(c.conn.Conn)
		budget = left(deadline)
	}
	c.conn.SetBudget(budget)
	c.reply.Storage = c.reply.Storage[:0]
	last := c.encode(req)
	// A server that refuses an upload may answer and close before it has all gone, so a failed write is followed by a read.
	_, unwritten := c.conn.WriteParts(c.head, req.Body, nil)
	if errors.Is(unwritten, os.ErrDeadlineExceeded) {
		return unwritten
	}
	for {
		if err := c.reader.ReadResponse(&c.reply, req.Method == "HEAD"); err != nil {
			return err
		}
		if !c.reply.Interim() {
			break
		}
		if sock.Now() > deadline {
			return os.ErrDeadlineExceeded
		}
	}
	c.reply.Close = c.reply.Close || last || unwritten != nil || c.reply.Status == 101
	for c.finder.reset(); !c.reader.Ended(); {
		piece, err := c.reader.Next()
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		c.finder.feed(piece)
		// The budget counts only waits, and an endless body may never cause one.
		if !c.reader.Ended() && sock.Now() > deadline {
			return os.ErrDeadlineExceeded
		}
	}
	c.reader.Ready() // gives the buffer back
	return nil
}

// encode makes the head of req, and reports whether it asks for the connection to be closed.
func (c *http1Caller) encode(req *Request) (last bool) {
	b := append(append(c.head[:0], req.Method...), ' ')
	b = append(append(b, c.g.Prefix...), req.Target...)
	b = append(append(append(b, " HTTP/1.1\r\nHost: "...), c.g.Host...), "\r\n"...)
	for _, header := range [...][]Field{req.Header, c.g.Extra} {
		for _, f := range header {
			b = append(append(append(append(b, f.Name...), ": "...), f.Value...), "\r\n"...)
			last = last || strings.EqualFold(f.Value, "close") && strings.EqualFold(f.Name, "Connection")
		}
	}
	if len(req.Body) > 0 || !message.IsRead(req.Method) {
		b = append(strconv.AppendInt(append(b, "Content-Length: "...), int64(len(req.Body)), 10), "\r\n"...)
	}
	c.head = append(b, "\r\n"...)
	return last
}
