package load

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/netip"
	"time"

	"golang.org/x/net/http2"

	"graft/internal/sock"
)

// reachPatience is the least that the first connection is given, so that a short timeout fails requests and not the whole run.
const reachPatience = 5 * time.Second

var errNoHTTP2 = errors.New("the server does not offer HTTP/2")

// reach finds the first of the target's addresses that takes a connection.
func (g *Generator) reach() error {
	patience := max(g.Timeout, reachPatience)
	port := cmp.Or(g.URL.Port(), map[string]string{"http": "80", "https": "443"}[g.URL.Scheme])
	probe, err := (&net.Dialer{Timeout: patience}).DialContext(g.ctx, "tcp", net.JoinHostPort(g.URL.Hostname(), port))
	if err != nil {
		return err
	}
	defer probe.Close()
	g.address = probe.RemoteAddr().String()
	ctx, cancel := context.WithTimeout(g.ctx, patience)
	defer cancel()
	if g.TLS == nil {
		if g.HTTP2 && !speaksHTTP2(ctx, probe) {
			return errNoHTTP2
		}
		return nil
	}
	secure := tls.Client(probe, g.TLS)
	defer secure.Close()
	if err := secure.HandshakeContext(ctx); err != nil {
		return err
	}
	if g.HTTP2 && secure.ConnectionState().NegotiatedProtocol != "h2" {
		return errNoHTTP2
	}
	return nil
}

// speaksHTTP2 reports whether the client's preface is answered with SETTINGS (RFC 9113, section 3.4).
func speaksHTTP2(ctx context.Context, conn net.Conn) bool {
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	// Only the frame's head is read, and a write that fails shows in that.
	_, _ = io.WriteString(conn, http2.ClientPreface)
	_ = http2.NewFramer(conn, nil).WriteSettings()
	head, err := http2.ReadFrameHeader(conn)
	return err == nil && head.Type == http2.FrameSettings
}

// connection is a socket that is interrupted when the Generator's context ends.
type connection struct {
	*sock.Conn
	unwatch func() bool
}

func (g *Generator) dial(deadline time.Duration) (c connection, err error) {
	watch := func(conn *sock.Conn) {
		if c.unwatch == nil {
			c.unwatch = context.AfterFunc(g.ctx, func() { conn.Interrupt(context.Canceled) })
		}
	}
	if c.Conn, err = sock.Dial(netip.MustParseAddrPort(g.address), left(deadline), watch); err == nil {
		watch(c.Conn)
		if g.TLS != nil {
			c.SetBudget(left(deadline))
			err = c.StartTLS(tls.Client, g.TLS)
		}
	}
	if err != nil {
		c.close()
	}
	return c, err
}

func (c *connection) close() {
	if c.unwatch != nil {
		c.unwatch()
	}
	if c.Conn != nil {
		_ = c.Close()
	}
	*c = connection{}
}

// left is the time until deadline, and never zero, which to a socket means no limit.
func left(deadline time.Duration) time.Duration { return max(deadline-sock.Now(), 1) }
