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
	// This is tryReadRaw, written out so that the system call is one function shallower.
	if ok, err := c.begin(&c.in, false); !ok {
		return 0, err
	}
	n, errno := receive(c.fd, p, 0)
	return c.endRead(n, errno, len(p))
}

func (c *Conn) tryReadRaw(p []byte) (int, error) {
	if ok, err := c.begin(&c.in, false); !ok {
		return 0, err
	}
	n, errno := receive(c.fd, p, 0)
	return c.endRead(n, errno, len(p))
}

func (c *Conn) endRead(n int, errno unix.Errno, room int) (int, error) {
	// A short read drained the socket, and the poller reports whatever arrives after it.
	c.end(&c.in, errno, n < room)
	switch {
	case errno == 0 && n == 0:
		return 0, io.EOF
	case errno == 0:
		return n, nil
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
