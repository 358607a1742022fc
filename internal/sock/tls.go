package sock

import (
	"crypto/tls"
	"errors"
	"net"
	"os"
	"sync"
	"time"
)

// secure is the TLS of a Conn. Its fields belong to the reading goroutine.
type secure struct {
	*tls.Conn
	shaken bool // the handshake is over, so reads beneath TLS no longer block
	// pending means that TLS may hold bytes that it has taken from the socket, of which the poller knows nothing.
	pending bool
	// ahead holds a byte that Quiet had to read.
	ahead    [1]byte
	hasAhead bool
}

// StartTLS makes the handshake, with tls.Server or tls.Client, and from then on c carries plain text. It must be called
// before c is shared.
func (c *Conn) StartTLS(side func(net.Conn, *tls.Config) *tls.Conn, config *tls.Config) error {
	s := new(secure)
	s.Conn = side(&beneath{Std{c}, s}, config)
	if err := s.Handshake(); err != nil {
		return err
	}
	s.shaken, s.pending, c.tls = true, true, s
	return nil
}

// Secure reports whether c carries TLS.
func (c *Conn) Secure() bool { return c.tls != nil }

// Protocol returns what the handshake agreed on by ALPN, or "".
func (c *Conn) Protocol() string {
	if c.tls == nil {
		return ""
	}
	return c.tls.ConnectionState().NegotiatedProtocol
}

// tryRead decrypts as many records as have arrived and fit.
func (s *secure) tryRead(p []byte) (n int, err error) {
	if s.hasAhead {
		p[0], n, s.hasAhead = s.ahead[0], 1, false
	}
	for n < len(p) && err == nil {
		var more int
		more, err = s.Read(p[n:])
		n += more
	}
	// Any other error is repeated by the next read.
	if s.pending = !errors.Is(err, errNothing); n > 0 || !s.pending {
		return n, nil
	}
	return 0, err
}

// quiet has to decrypt, since what has arrived may be only a session ticket.
func (s *secure) quiet() bool {
	n, err := s.tryRead(s.ahead[:])
	s.hasAhead = n > 0
	return n == 0 && err == nil
}

const recordSize = 16 << 10

var records = sync.Pool{New: func() any { return new([recordSize]byte) }}

// writeParts fills each record, since every one costs a system call.
func (s *secure) writeParts(parts [3][]byte) (written int, err error) {
	if len(parts[1])+len(parts[2]) == 0 {
		return s.Write(parts[0])
	}
	record := records.Get().(*[recordSize]byte)
	defer records.Put(record)
	for err == nil {
		size := 0
		for i := range parts {
			n := copy(record[size:], parts[i])
			parts[i], size = parts[i][n:], size+n
		}
		if size == 0 {
			break
		}
		size, err = s.Write(record[:size])
		written += size
	}
	return written, err
}

// beneath is the socket as crypto/tls sees it.
type beneath struct {
	Std
	secure *secure
}

// errNothing is temporary, so crypto/tls keeps a partial record and can be read again.
var errNothing error = &net.OpError{Op: "read", Err: os.ErrDeadlineExceeded}

func (b *beneath) Read(p []byte) (int, error) {
	for {
		n, err := b.tryReadRaw(p)
		switch {
		case n > 0 || err != nil:
			return n, err
		case b.secure.shaken:
			return 0, errNothing
		}
		if err := b.WaitRead(); err != nil {
			return 0, err
		}
	}
}

func (b *beneath) Write(p []byte) (int, error) {
	if b.mayHold(p) && b.hold(p) {
		return len(p), nil
	}
	return b.writeRaw([3][]byte{p})
}

// Std is a Conn as a net.Conn, for Go's own HTTP/2. Deadlines are ignored: the Conn's timeout applies.
type Std struct{ *Conn }

// LocalAddr implements net.Conn, and tells nothing.
func (Std) LocalAddr() net.Addr { return new(net.TCPAddr) }

// RemoteAddr implements net.Conn.
func (s Std) RemoteAddr() net.Addr { return net.TCPAddrFromAddrPort(s.peer) }

// SetDeadline implements net.Conn.
func (Std) SetDeadline(time.Time) error { return nil }

// SetReadDeadline implements net.Conn.
func (Std) SetReadDeadline(time.Time) error { return nil }

// SetWriteDeadline implements net.Conn.
func (Std) SetWriteDeadline(time.Time) error { return nil }
