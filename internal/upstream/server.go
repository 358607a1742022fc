package upstream

import (
	"slices"
	"time"

	"graft/internal/sock"
)

// A server that fails rests: it is passed over while another is there to try.
const (
	// restAfterRefusal follows a connection that could not be made.
	restAfterRefusal = time.Second
	// restAfterFailures follows maxFailures requests in a row that it took and did not answer. A 5xx is an answer.
	restAfterFailures = 5 * time.Second
	maxFailures       = 3
)

// server is guarded by its pool's lock, apart from the dialer.
type server struct {
	dialer
	label    string
	open     int     // HTTP/1 connections, counting those being made
	idle     []*conn // the last was used most recently, so that surplus ones age and close
	links    links
	inFlight int
	failures int // in a row
	resting  time.Duration
	sick     bool // by its active check
	declined bool
	used     bool // since the last sweep
	alone    *Group
}

func (s *server) avoided() bool { return s.sick || s.resting != 0 && sock.Now() < s.resting }

// speaksHTTP2 reports whether a call goes to s over HTTP/2.
func (s *server) speaksHTTP2(w *wish) bool { return s.HTTP2 && !s.declined && !w.upgrade }

// note records how a call to s went.
func (s *server) note(o outcome) {
	switch o {
	case answered:
		s.failures, s.resting = 0, 0
	case refused:
		s.resting, s.declined = sock.Now()+restAfterRefusal, false // another program may come up in its place
	case declined:
		s.declined = true
	case unanswered:
		if s.failures++; s.failures >= maxFailures {
			s.resting = sock.Now() + restAfterFailures
		}
	case neutral:
	}
}

// outcome is what a call says of its server's health.
type outcome uint8

const (
	neutral outcome = iota
	answered
	refused
	unanswered
	declined // HTTP/2, by ALPN
)

// Group is some servers of a pool, among which a call chooses. Groups share their servers' connections and health.
type Group struct {
	pool      *Pool
	addresses []Address
	servers   []*server
	least     bool
	next      int // where the round-robin stands; guarded by the pool's lock
}

// NewGroup returns a group whose members are numbered as the addresses are. It keeps the slice.
func (p *Pool) NewGroup(addresses []Address, leastConnections bool) *Group {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.newGroup(addresses, leastConnections)
}

// Only returns the group of one server, which all who ask for it share.
func (p *Pool) Only(address Address) *Group {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s := p.servers[address]; s != nil && s.alone != nil {
		s.used = true
		return s.alone
	}
	g := p.newGroup([]Address{address}, false)
	g.servers[0].alone = g
	return g
}

// Of reports whether a group is the pool's. g may be nil.
func (g *Group) Of(p *Pool) bool { return g != nil && g.pool == p }

func (p *Pool) newGroup(addresses []Address, leastConnections bool) *Group {
	if len(p.servers) > p.sweepAt {
		p.sweep()
	}
	g := &Group{pool: p, addresses: addresses, least: leastConnections, servers: make([]*server, len(addresses))}
	for i, address := range addresses {
		s := p.servers[address]
		if s == nil {
			s = &server{dialer: dialer{Address: address, base: p.settings.TLS}, label: address.String()}
			p.servers[address] = s
		}
		g.servers[i], s.used = s, true
	}
	return g
}

// sweep forgets the servers that have not been used since the last sweep, so that ones that have gone take no memory. A
// group that has one goes on using it, unshared.
func (p *Pool) sweep() {
	for address, s := range p.servers {
		if !s.used && s.open+s.inFlight == 0 && (p.group == nil || !slices.Contains(p.group.servers, s)) {
			delete(p.servers, address)
		}
		s.used = false
	}
	p.sweepAt = len(p.servers)*3/2 + minSweep
}

const minSweep = 1000

// own returns the group that the pool's settings name. p.mu is held.
func (p *Pool) own() *Group {
	if p.settings.Source != nil {
		now, before := p.settings.Source.Addresses(), p.group.addresses
		if len(now) != len(before) || len(now) > 0 && &now[0] != &before[0] {
			p.group = p.newGroup(now, p.settings.LeastConnections)
		}
	}
	return p.group
}

// HTTP2 reports whether a group's servers, or with nil the pool's own, are spoken to in HTTP/2. The first stands for all.
func (p *Pool) HTTP2(g *Group) bool {
	addresses := p.settings.Servers
	if g != nil {
		addresses = g.addresses
	} else if p.settings.Source != nil {
		addresses = p.settings.Source.Addresses()
	}
	return len(addresses) > 0 && addresses[0].HTTP2
}

// ServerStats is a server's state, for metrics.
type ServerStats struct {
	Address              string
	Open, Idle, InFlight int
	Up                   bool
}

// Stats returns the state of the servers that the pool's settings name.
func (p *Pool) Stats() (stats []ServerStats) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, s := range p.own().servers {
		stats = append(stats, ServerStats{s.label, s.open, len(s.idle), s.inFlight, !s.avoided()})
	}
	return stats
}
