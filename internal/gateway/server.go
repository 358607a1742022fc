package gateway

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"graft/internal/sock"
)

const (
	// stopGrace is how long an idle connection stays open once a stop has begun. A request that was already on the wire
	// is then answered, with notice that the connection ends, instead of being lost to the close.
	stopGrace = 250 * time.Millisecond
	// acceptPause follows a failed accept, which usually means that descriptors have run out.
	acceptPause = 50 * time.Millisecond
	// maxConnections is the ceiling on client connections, however many files may be open.
	maxConnections = 1 << 20
)

// server accepts and keeps track of client connections.
type server struct {
	gateway   *Gateway
	listeners []*sock.Listener
	tls       []*tls.Config // by listener
	accepting sync.WaitGroup
	streams   sync.WaitGroup // requests over HTTP/2, which can outlast their connection
	limit     int
	stopping  atomic.Bool
	trouble   trouble

	mu    sync.Mutex
	conns map[*conn]struct{}
}

// conn is a client's connection.
type conn struct {
	*sock.Conn
	server   *server
	listener int
	greeted  bool
	peer     netip.AddrPort // the client that a PROXY header named, or else the socket's
	address  []byte         // peer's, as text
	http1    *http1         // while it waits for an upstream
	http2    atomic.Pointer[http.Server]

	mu       sync.Mutex
	exchange *exchange // that is under way over HTTP/1, if one is
	broken   bool
}

func (s *server) listen(g *Gateway, addresses []string) error {
	s.gateway, s.conns, s.limit = g, map[*conn]struct{}{}, maxConnections
	// A quarter of the descriptors is kept for upstreams and the store, so that a flood of clients cannot starve those
	// who are being served.
	var files syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files) == nil {
		s.limit = int(min(files.Cur/4*3, maxConnections))
	}
	for i, address := range addresses {
		l, err := sock.Listen(address, g.env.Listen)
		if err != nil {
			s.closeListeners()
			return err
		}
		s.listeners, s.tls = append(s.listeners, l), append(s.tls, g.lasting(i))
	}
	return nil
}

func (s *server) addresses() (addresses []string) {
	for _, l := range s.listeners {
		addresses = append(addresses, l.Address())
	}
	return addresses
}

func (s *server) closeListeners() {
	for _, l := range s.listeners {
		_ = l.Close()
	}
}

func (s *server) start() {
	for i, l := range s.listeners {
		s.accepting.Go(func() { s.accept(l, i) })
	}
}

func (s *server) accept(l *sock.Listener, listener int) {
	defer l.Close()
	for afterStop := 0; afterStop < syscall.SOMAXCONN; { // a stop takes what is queued, not all that keeps coming
		socket, err := l.Accept()
		if s.stopping.Load() {
			afterStop++
		}
		switch {
		case err == nil:
			s.admit(socket, listener)
		case errors.Is(err, os.ErrDeadlineExceeded), afterStop > 0:
			return
		default:
			s.trouble.note(err)
			time.Sleep(acceptPause)
		}
	}
}

const tooManyConnections = "HTTP/1.1 503 Service Unavailable\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"

func (s *server) admit(socket *sock.Conn, listener int) {
	c := &conn{Conn: socket, server: s, listener: listener, peer: socket.Peer(), address: socket.Peer().Addr().AppendTo(nil)}
	s.mu.Lock()
	full := len(s.conns) >= s.limit
	if !full {
		s.conns[c] = struct{}{}
	}
	s.mu.Unlock()
	if full {
		s.trouble.note(fmt.Errorf("%d are open, which is all that the limit on open files allows", s.limit))
		socket.Expire()
		_, _ = socket.Write([]byte(tooManyConnections))
		_ = socket.Close()
		return
	}
	if c.OnBreak((*breakage)(c)) {
		c.close()
		return
	}
	if !c.idle(0) {
		c.Wake()
	}
}

// admitStream counts a request over HTTP/2, unless its connection has closed with all the others.
func (s *server) admitStream() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.conns) > 0 {
		s.streams.Add(1)
	}
	return len(s.conns) > 0
}

// idle leaves c to wait for its next request. It reports false if that may have come already. now is as for ParkFor.
func (c *conn) idle(now time.Duration) bool {
	return c.ParkFor(c, c.server.gateway.plan.Load().Timeouts.Idle, now)
}

// Wake has a worker serve c, for which a request has come, or the answer to one.
func (c *conn) Wake() { c.server.gateway.workers.dispatch(c) }

// setExchange names the exchange whose call is canceled if c breaks, and reports whether it has broken.
func (c *conn) setExchange(x *exchange) (broken bool) {
	c.mu.Lock()
	if c.exchange, broken = x, c.broken; x != nil && broken {
		x.call.Cancel()
	}
	c.mu.Unlock()
	return broken
}

func (c *conn) close() {
	_ = c.Close()
	c.server.mu.Lock()
	delete(c.server.conns, c)
	c.server.mu.Unlock()
}

// breakage is a conn as the sock.Waker of its reset.
type breakage conn

// Wake frees the upstream from a request whose client has gone.
func (b *breakage) Wake() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.broken = true; b.exchange != nil {
		b.exchange.call.Cancel()
	}
}

var errStopped = errors.New("graft is stopping")

// stop returns when every connection has closed, with how many it had to cut off because ctx ended.
func (s *server) stop(ctx context.Context, grace time.Duration) (cut int) {
	s.stopping.Store(true)
	for _, l := range s.listeners {
		l.Drain()
	}
	s.accepting.Wait()
	for start := time.Now(); ; time.Sleep(min(10*time.Millisecond+time.Since(start)/20, stopGrace)) {
		s.mu.Lock()
		conns := slices.Collect(maps.Keys(s.conns))
		s.mu.Unlock()
		if len(conns) == 0 {
			s.streams.Wait()
			return cut
		}
		late, busy := ctx.Err() != nil, 0
		for _, c := range conns {
			c.goAway()
			switch idle := c.Parked(); {
			case idle > 0 && (late || min(time.Since(start), idle) > grace) && c.Unpark():
				if late || c.Quiet(true) {
					c.close()
				} else {
					c.Wake()
				}
			case late:
				busy++
				c.Interrupt(errStopped)
				(*breakage)(c).Wake()
			}
		}
		cut = max(cut, busy)
	}
}
