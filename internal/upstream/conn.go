package upstream

import (
	"net/netip"
	"slices"
	"time"

	"graft/internal/h1"
	"graft/internal/sock"
)

// conn is an HTTP/1 connection to a server, used by one call at a time.
type conn struct {
	*sock.Conn
	pool   *Pool
	server *server
	ip     netip.Addr
	reused bool
	reader h1.Reader
	writer h1.Writer
}

// reuse reports whether a kept connection can carry a request, and closes it if not. certain asks the kernel whether the
// server has closed it.
func (c *conn) reuse(fresh, certain bool) bool {
	c.Unpark()
	if c.reused = !fresh && c.Quiet(certain) && c.server.lists(c.ip); !c.reused {
		_ = c.Close()
	}
	return c.reused
}

// keep returns a connection on which both messages have ended.
func (c *conn) keep() {
	c.pool.giveUp(claim{server: c.server, conn: c}, answered)
}

// maxGentleHangUps is how many connections a second are closed in the ordinary way by this side. Each then ties up a
// local port for a minute, and clients' requests need those too. Past it they are reset, which ties up none.
const maxGentleHangUps = 100

// hangUp ends a connection that the server would have kept.
func (c *conn) hangUp() {
	p, second := c.pool, sock.Now().Truncate(time.Second)
	p.mu.Lock()
	if p.second != second {
		p.second, p.hangUps = second, 0
	}
	p.hangUps++
	reset := p.hangUps > maxGentleHangUps
	p.mu.Unlock()
	if reset {
		c.Reset()
	}
	c.discard(answered)
}

func (c *conn) discard(o outcome) {
	_ = c.Close()
	c.pool.giveUp(claim{server: c.server}, o)
}

// Wake drops an idle connection that the server closed or wrote to, or that has been idle too long.
func (c *conn) Wake() {
	p, s := c.pool, c.server
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.Index(s.idle, c)
	if i < 0 || c.Quiet(false) && c.Park(c) { // a call took it first, or the event was for bytes read long ago
		return
	}
	s.idle, s.open = slices.Delete(s.idle, i, i+1), s.open-1
	_ = c.Close()
}

// abandon implements destination.
func (c *conn) abandon(err error, replied bool) {
	if replied {
		go c.CloseWrite() // a client may stop sending once it sees an answer, and should get the rest of that
	} else {
		c.Interrupt(err)
	}
}
