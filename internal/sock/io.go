package sock

import (
	"io"

	"golang.org/x/sys/unix"
)

// WaitRead blocks until TryRead is worth calling. A timeout is os.ErrDeadlineExceeded and leaves c usable.
func (c *Conn) WaitRead() error {
	if c.tls != nil && c.tls.pending {
		return nil
	}
	c.mu.Lock()
	err := c.wait(&c.in)
	c.mu.Unlock()
	return err
}

// TryRead reads what has arrived. It never blocks, and returns 0 and no error if nothing has.
func (c *Conn) TryRead(p []byte) (int, error) {
	if c.tls != nil {
		return c.tls.tryRead(p)
	}
	return c.tryReadRaw(p)
}

func (c *Conn) tryReadRaw(p []byte) (n int, err error) {
	errno := unix.EAGAIN
	c.mu.Lock()
	switch err = c.pending(&c.in); {
	case err != nil || !c.in.ready:
	case c.ahead.slot != nil:
		n, errno = c.takeAhead(p)
	default: // as begin and end do
		c.in.ready = false
		c.users++
		c.mu.Unlock()
		n, errno = receive(c.fd, p, 0)
		c.mu.Lock()
		if n > 0 {
			c.brief = n < min(len(p), aheadSize)
		}
		// A short read drained the socket, and the poller reports whatever arrives after it.
		c.ended(&c.in, errno, n < len(p))
	}
	c.mu.Unlock()
	switch {
	case n > 0 || err != nil:
		return n, err
	case errno == 0:
		return 0, io.EOF
	}
	return 0, failure("read", errno)
}

// Read implements io.Reader.
func (c *Conn) Read(p []byte) (int, error) {
	for {
		if err := c.WaitRead(); err != nil {
			return 0, err
		}
		if n, err := c.TryRead(p); n > 0 || err != nil {
			return n, err
		}
	}
}

// Write implements io.Writer.
func (c *Conn) Write(p []byte) (int, error) { return c.WriteParts(p, nil, nil) }

// WriteParts writes three slices as one, without copying them.
func (c *Conn) WriteParts(first, second, third []byte) (int, error) {
	if c.tls != nil {
		return c.tls.writeParts([3][]byte{first, second, third})
	}
	if len(first) == 0 || len(second)+len(third) > 0 {
		return c.writeRaw([3][]byte{first, second, third})
	}
	if c.mayHold(first) && c.hold(first) {
		return len(first), nil
	}
	// Most messages are one slice that goes at once, and that system call is made here to keep it shallow.
	if _, err := c.begin(&c.out, true); err != nil {
		return 0, err
	}
	n, errno := send(c.fd, first, sendFlags(c.more))
	c.end(&c.out, errno, false)
	if err := failure("write", errno); err != nil || n == len(first) {
		return n, err
	}
	rest, err := c.writeRaw([3][]byte{first[n:]})
	return n + rest, err
}

func (c *Conn) writeRaw(parts [3][]byte) (written int, err error) {
	for total := len(parts[0]) + len(parts[1]) + len(parts[2]); written < total; {
		if _, err := c.begin(&c.out, true); err != nil {
			return written, err
		}
		n, errno := sendParts(c.fd, &parts, sendFlags(c.more))
		c.end(&c.out, errno, false)
		if err := failure("write", errno); err != nil {
			return written, err
		}
		written += n
		for i := range parts {
			k := min(n, len(parts[i]))
			parts[i], n = parts[i][k:], n-k
		}
	}
	return written, nil
}
