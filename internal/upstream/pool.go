// Package upstream sends requests to a named pool of servers: it picks a server, keeps connections alive, streams
// the request's body while the response arrives, and tries again where that is safe.
package upstream

import (
	"container/list"
	"slices"
	"sync"
	"time"

	"graft/internal/h1"
	"graft/internal/sock"
)

// MaxWaiting is how many calls may wait for a connection to a capped upstream.
const MaxWaiting = 8192

// restAfterFailure is how long a server that took no connection is passed over, while another is there to try.
const restAfterFailure = time.Second

// Settings describe an upstream.
type Settings struct {
	Name    string
	Servers []Address
	// MaxConnections caps the connections to each server; 0 is no cap.
	MaxConnections int
	KeepAlive      bool
	IdleTimeout    time.Duration
	ConnectTimeout time.Duration
}

// Pool holds the connections to an upstream. It is safe for concurrent use.
type Pool struct {
	settings Settings
	servers  []*server

	mu      sync.Mutex
	next    int       // where the round-robin stands
	waiting list.List // of *waiter, oldest first
	closed  bool
	second  time.Duration // of the last hang-up
	hangUps int           // in that second
}

// server is guarded by its pool's lock, apart from the dialer.
type server struct {
	dialer
	open    int     // connections, counting those being made
	idle    []*conn // the last was used most recently, so that surplus ones age and close
	resting time.Duration
}

// conn is a connection to a server, used by one call at a time.
type conn struct {
	*sock.Conn
	pool   *Pool
	server *server
	reused bool
	reader h1.Reader
	writer h1.Writer
}

// claim is the right to one of a server's connections: conn, or a new one if that is nil.
type claim struct {
	server *server
	conn   *conn
}

type waiter struct {
	tried []*server
	claim chan claim
}

// NewPool returns a pool that has no connection yet.
func NewPool(settings Settings) *Pool {
	p := &Pool{settings: settings}
	for _, address := range settings.Servers {
		p.servers = append(p.servers, &server{dialer: dialer{Address: address}})
	}
	return p
}

// Settings returns what the pool was made from.
func (p *Pool) Settings() *Settings { return &p.settings }

// Close closes the idle connections, and each other one when its call ends. Calls still work afterwards.
func (p *Pool) Close() {
	p.mu.Lock()
	p.closed = true
	var idle []*conn
	for _, s := range p.servers {
		idle, s.idle = append(idle, s.idle...), nil
	}
	p.mu.Unlock()
	for _, c := range idle {
		c.discard()
	}
}

// claim picks the next server that was not tried and has room, waiting for room if it must. At least one is untried.
func (p *Pool) claim(tried []*server, timeout time.Duration, canceled <-chan struct{}) (claim, error) {
	p.mu.Lock()
	if s := p.pick(tried); s != nil {
		c := s.take()
		p.mu.Unlock()
		return c, nil
	}
	if p.waiting.Len() == MaxWaiting {
		p.mu.Unlock()
		return claim{}, errQueueFull
	}
	w := &waiter{tried, make(chan claim, 1)}
	place := p.waiting.PushBack(w)
	p.mu.Unlock()

	timer := time.NewTimer(timeout)
	defer timer.Stop()
	err := errQueueSlow
	select {
	case c := <-w.claim:
		return c, nil
	case <-timer.C:
	case <-canceled:
		err = errCanceled
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(w.claim) > 0 {
		return <-w.claim, nil
	}
	p.waiting.Remove(place)
	return claim{}, err
}

// pick returns nil if the call has to wait. A resting server is picked only when all the untried ones are resting.
func (p *Pool) pick(tried []*server) *server {
	var resting *server
	full := false
	for range p.servers {
		s := p.servers[p.next]
		if p.next++; p.next == len(p.servers) {
			p.next = 0
		}
		room := len(s.idle) > 0 || p.settings.MaxConnections == 0 || s.open < p.settings.MaxConnections
		switch {
		case slices.Contains(tried, s):
		case s.resting != 0 && sock.Now() < s.resting:
			if room {
				resting = s
			}
		case !room:
			full = true
		default:
			if s.resting != 0 { // this call finds out whether it is back, and the others keep away meanwhile
				s.resting = sock.Now() + p.settings.ConnectTimeout
			}
			return s
		}
	}
	if full {
		return nil
	}
	return resting
}

func (s *server) take() claim {
	last := len(s.idle) - 1
	if last < 0 {
		s.open++
		return claim{server: s}
	}
	c := s.idle[last]
	s.idle[last], s.idle = nil, s.idle[:last]
	s.resting = 0
	return claim{s, c}
}

// connect turns a claim into a connection. A kept one is used unless fresh is set or the server has closed it;
// certain asks the kernel about that. On failure the claim is given up.
func (p *Pool) connect(cl claim, fresh, certain bool) (*conn, error) {
	if c := cl.conn; c != nil {
		c.Unpark()
		if !fresh && c.Quiet(certain) {
			c.reused = true
			return c, nil
		}
		_ = c.Close()
	}
	s := cl.server
	socket, err := s.dial(p.settings.ConnectTimeout)
	p.mu.Lock()
	if s.resting = 0; err != nil {
		s.resting = sock.Now() + restAfterFailure
	}
	p.mu.Unlock()
	if err != nil {
		p.giveUp(claim{server: s})
		return nil, err
	}
	c := &conn{Conn: socket, pool: p, server: s}
	c.reader.Reset(socket)
	c.writer.Reset(socket)
	return c, nil
}

// giveUp passes a claim to the oldest call that waits for it, or else ends it, keeping its connection if it has one.
func (p *Pool) giveUp(cl claim) {
	s, c := cl.server, cl.conn
	p.mu.Lock()
	defer p.mu.Unlock()
	for e := p.waiting.Front(); e != nil; e = e.Next() {
		if w := e.Value.(*waiter); !slices.Contains(w.tried, s) {
			p.waiting.Remove(e)
			w.claim <- cl
			return
		}
	}
	if c != nil {
		if !p.closed && (c.Park(c) || c.Quiet(false) && c.Park(c)) {
			s.idle = append(s.idle, c)
			return
		}
		_ = c.Close()
	}
	s.open--
}

// keep returns a connection on which both messages have ended.
func (c *conn) keep() {
	c.SetTimeout(c.pool.settings.IdleTimeout)
	c.pool.giveUp(claim{c.server, c})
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
	c.discard()
}

func (c *conn) discard() {
	_ = c.Close()
	c.pool.giveUp(claim{server: c.server})
}

// Wake drops an idle connection that the server closed or wrote to, or that has been idle too long.
func (c *conn) Wake() {
	p, s := c.pool, c.server
	p.mu.Lock()
	i := slices.Index(s.idle, c)
	if i < 0 || c.Quiet(false) && c.Park(c) { // a call took it first, or the event was for bytes read long ago
		p.mu.Unlock()
		return
	}
	s.idle = slices.Delete(s.idle, i, i+1)
	p.mu.Unlock()
	c.discard()
}
