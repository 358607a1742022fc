package upstream

import (
	"container/list"
	"context"
	"slices"
	"sync"
	"time"

	"graft/internal/sock"
)

// MaxWaiting is how many calls may wait for a connection to a capped upstream.
const MaxWaiting = 8192

// Pool holds the connections to an upstream. It is safe for concurrent use.
type Pool struct {
	settings     Settings
	stopChecking context.CancelFunc

	mu      sync.Mutex
	servers map[Address]*server
	sweepAt int
	group   *Group
	waiting list.List // of *waiter, oldest first
	budget  budget
	closed  bool
	second  time.Duration // of the last hang-up
	hangUps int           // in that second
}

// claim is a call's place at a server. Over HTTP/1 it is also the right to a connection: conn, or a new one if that is nil.
type claim struct {
	server *server
	member int // of the call's group
	http2  bool
	conn   *conn
}

// wish is what a call asks of a pool.
type wish struct {
	group   *Group // nil until claim has filled in the pool's own
	prefer  int    // as in Options
	tried   []*server
	upgrade bool // only HTTP/1 will do
}

type waiter struct {
	*wish
	claim chan claim
}

// NewPool returns a pool that has no connection yet. One with health checks needs Close.
func NewPool(settings Settings) *Pool {
	p := &Pool{settings: settings, servers: map[Address]*server{}, sweepAt: minSweep, stopChecking: func() {}}
	p.group = p.newGroup(settings.Servers, settings.LeastConnections)
	if settings.Health.Path != "" {
		var ctx context.Context
		ctx, p.stopChecking = context.WithCancel(context.Background())
		go p.check(ctx)
	}
	return p
}

// Settings returns what the pool was made from.
func (p *Pool) Settings() *Settings { return &p.settings }

// Close closes the idle connections, and each other one when its call ends. Calls still work afterwards.
func (p *Pool) Close() {
	p.stopChecking()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	for _, s := range p.servers {
		for _, c := range s.idle {
			_ = c.Close()
		}
		s.open, s.idle = s.open-len(s.idle), nil
		s.links.close()
	}
}

// claim picks a server that was not tried, waiting for room if it must.
func (p *Pool) claim(w *wish, timeout time.Duration, canceled <-chan struct{}) (claim, error) {
	p.mu.Lock()
	if w.group == nil {
		w.group = p.own()
	}
	p.budget.earn(p.settings.RetryBudget)
	member, err := p.pick(w)
	if member >= 0 {
		cl := p.take(w, member)
		p.mu.Unlock()
		return cl, nil
	} else if err != nil {
		p.mu.Unlock()
		return claim{}, err
	}
	waiting := &waiter{w, make(chan claim, 1)}
	place := p.waiting.PushBack(waiting)
	p.mu.Unlock()

	timer := time.NewTimer(timeout)
	defer timer.Stop()
	select {
	case cl := <-waiting.claim:
		return cl, nil
	case <-timer.C:
		err = errQueueSlow
	case <-canceled:
		err = errCanceled
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(waiting.claim) > 0 {
		return <-waiting.claim, nil
	}
	p.waiting.Remove(place)
	return claim{}, err
}

// pick returns a member of the group, or -1: with an error, or with none if the call has to wait. A server that is being
// avoided is picked only when all the untried ones are, since it may be the checks that are wrong.
func (p *Pool) pick(w *wish) (int, error) {
	g := w.group
	if i := w.prefer - 1; i >= 0 && !slices.Contains(w.tried, g.servers[i]) && !g.servers[i].avoided() && p.room(g.servers[i], w) {
		return i, nil
	}
	best, fallback, full, inFlight, untried := -1, -1, false, 0, 0
	for k := range g.servers {
		i := (g.next + k) % len(g.servers)
		s := g.servers[i]
		if slices.Contains(w.tried, s) {
			continue
		}
		untried, inFlight = untried+1, inFlight+s.inFlight
		switch room := p.room(s, w); {
		case s.avoided():
			if room && fallback < 0 {
				fallback = i
			}
		case !room:
			full = true
		case best < 0 || s.inFlight < g.servers[best].inFlight:
			best = i
		}
		if best >= 0 && !g.least {
			break
		}
	}
	if best < 0 && !full {
		best = fallback
	}
	switch limit := p.settings.MaxRequests; {
	case best >= 0:
		g.next = best + 1
		return best, nil
	case untried == 0:
		return -1, errNoServers
	case limit > 0 && (p.settings.MaxConnections == 0 || limit <= p.settings.MaxConnections || inFlight+p.waiting.Len() >= limit*untried):
		return -1, errTooManyRequests
	case p.waiting.Len() == MaxWaiting:
		return -1, errQueueFull
	}
	return -1, nil
}

func (p *Pool) room(s *server, w *wish) bool {
	if limit := p.settings.MaxRequests; limit > 0 && s.inFlight >= limit {
		return false
	}
	// Over HTTP/2 a stream stands for a connection.
	if limit := p.settings.MaxConnections; s.speaksHTTP2(w) {
		return limit == 0 || s.inFlight < limit
	}
	return len(s.idle) > 0 || p.settings.MaxConnections == 0 || s.open < p.settings.MaxConnections
}

func (p *Pool) take(w *wish, member int) claim {
	s := w.group.servers[member]
	cl := claim{server: s, member: member, http2: s.speaksHTTP2(w)}
	s.inFlight, s.used = s.inFlight+1, true
	if s.resting != 0 && !s.avoided() { // this call finds out whether it is back, and the others keep away meanwhile
		s.resting = sock.Now() + p.settings.ConnectTimeout
	}
	switch last := len(s.idle) - 1; {
	case cl.http2:
	case last < 0:
		s.open++
	default:
		cl.conn, s.idle[last], s.idle = s.idle[last], nil, s.idle[:last]
	}
	return cl
}

// giveUp ends a claim, keeping its connection if it has one, and lets the oldest call that waits for the server have it.
func (p *Pool) giveUp(cl claim, o outcome) {
	s, c := cl.server, cl.conn
	p.mu.Lock()
	defer p.mu.Unlock()
	s.inFlight--
	s.note(o)
	switch {
	case cl.http2:
		if p.closed && s.inFlight == 0 {
			s.links.close()
		}
	case c != nil && (!p.closed || p.waiting.Len() > 0) && (c.ParkAfterRead(c, p.settings.IdleTimeout) || c.Quiet(false) && c.Park(c)):
		s.idle = append(s.idle, c)
	default:
		if s.open--; c != nil {
			_ = c.Close()
		}
	}
	p.serveWaiter(s)
}

func (p *Pool) serveWaiter(s *server) {
	for e := p.waiting.Front(); e != nil; e = e.Next() {
		w := e.Value.(*waiter)
		if !slices.Contains(w.group.servers, s) || slices.Contains(w.tried, s) || !p.room(s, w.wish) {
			continue
		}
		if member, _ := p.pick(w.wish); member >= 0 { // none, if s is being avoided
			p.waiting.Remove(e)
			w.claim <- p.take(w.wish, member)
		}
		return
	}
}
