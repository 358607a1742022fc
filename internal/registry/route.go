package registry

import (
	"bytes"
	"hash/maphash"
	"slices"
	"strings"
	"sync/atomic"

	"graft/internal/message"
	"graft/internal/upstream"
)

// Route is a URI and its endpoints, of which it has at least one. It never changes: the table gets a new one instead.
type Route struct {
	Key       string
	Endpoints []*Endpoint
	// Refused means that an endpoint asked for protection that graft does not enforce. No endpoint of the route may
	// then be called, and no other route may answer in its place.
	Refused bool

	balancing balancing
	h2c       bool
	// These are made on first use, since most routes of a large table see no request.
	addresses atomic.Pointer[[]upstream.Address]
	group     atomic.Pointer[upstream.Group]

	place int          // in the index's list, which alone reads and changes it
	only  [1]*Endpoint // holds Endpoints if there is one, which saves an allocation
}

// Path returns the route's context path, or "/".
func (r *Route) Path() string {
	if i := strings.IndexByte(r.Key, '/'); i >= 0 {
		return r.Key[i:]
	}
	return "/"
}

// LeastConnections reports whether the route asked for that balancing.
func (r *Route) LeastConnections() bool { return r.balancing == leastConnections }

// Addresses returns where the endpoints are, in their order, and always the same slice. A refused route has none.
func (r *Route) Addresses() []upstream.Address {
	if r.addresses.Load() == nil {
		var addresses []upstream.Address
		for _, e := range r.Endpoints {
			if !r.Refused {
				addresses = append(addresses, e.server(r.h2c))
			}
		}
		r.addresses.CompareAndSwap(nil, &addresses)
	}
	return *r.addresses.Load()
}

func (e *Endpoint) server(h2c bool) upstream.Address {
	a := upstream.Address{Host: e.field(fieldHost), Port: e.port(), TLS: e.TLS(), HTTP2: e.http2() && (e.TLS() || h2c)}
	if a.TLS {
		a.Name = e.field(fieldName)
	}
	return a
}

// Group returns the endpoints, in their order, as members of a pool.
func (r *Route) Group(pool *upstream.Pool) *upstream.Group {
	g := r.group.Load()
	if !g.Of(pool) {
		g = pool.NewGroup(r.Addresses(), r.LeastConnections())
		r.group.Store(g)
	}
	return g
}

// find returns the place of the endpoint that has e's address, or -1.
func (r *Route) find(e *Endpoint) int { return slices.IndexFunc(r.Endpoints, e.sameAddress) }

// maxHost is the longest name that DNS allows, and a little.
const maxHost = 256

// Lookup returns the route for a request's Host and path, or nil. The host decides first: itself, and then wildcards
// from the longest. Within a host, the longest path by whole segments wins. It does not allocate.
func (t *table) Lookup(host, path []byte) *Route { return t.Find(host, path, nil, nil) }

// Expect says that a Host will soon be looked up. In a large table the wait for its slot then overlaps other work.
func (t *table) Expect(host []byte) {
	if x := t.large.Load(); x != nil {
		at := int(uint32(maphash.Bytes(t.seed, withoutPort(host)))) & (len(x.marks) - 1)
		prefetch(&x.marks[at], &x.slots[at])
	}
}

func withoutPort(host []byte) []byte {
	for i := len(host) - 1; i >= 0 && host[i] != ']'; i-- {
		if host[i] == ':' {
			return host[:i]
		}
	}
	return host
}

// Find is Lookup that also fills in an empty Brief, for a pool that has no Source, if the route has one. b may be nil.
func (t *table) Find(host, path []byte, pool *upstream.Pool, b *Brief) *Route {
	host = bytes.TrimSuffix(withoutPort(host), []byte("."))
	host = host[max(len(host)-maxHost, 0):] // only a wildcard can match what is longer
	if len(path) > 0 && path[0] != '/' {
		path = nil
	}
	var room [maxHost + MaxURI + 1]byte
	key := room[:len(host)]
	for i, c := range host {
		key[i] = message.Lower(c)
	}

	t.reading.RLock()
	defer t.reading.RUnlock()
	// Segments below the deepest route's cannot matter.
	depth := t.depth
	for _, c := range path[:min(len(path), MaxURI+1)] {
		if c == '/' {
			if depth--; depth < 0 {
				break
			}
		}
		key = append(key, message.Lower(c))
	}
	for start, label := 0, 0; ; {
		for end := len(key); end >= len(host); end = bytes.LastIndexByte(key[:end], '/') {
			if at, _, found := t.routes.search(key[start:end]); found {
				s := &t.routes.slots[at]
				if s.brief && b != nil {
					s.tell(b, pool)
				}
				return s.route
			} else if end == len(host) {
				break
			}
		}
		dot := bytes.IndexByte(key[label:len(host)], '.')
		if dot < 0 || t.wildcards == 0 {
			return nil
		}
		if label += dot + 1; label > 1 {
			start = label - 2
			key[start] = '*'
		}
	}
}

// Exact returns the route with a key, or nil.
func (t *table) Exact(key string) *Route {
	t.reading.RLock()
	defer t.reading.RUnlock()
	return t.routes.get(key)
}

// Source returns the servers that are registered under exactly that key, for an upstream.
func (t *table) Source(key string) upstream.Source { return source{t, key} }

type source struct {
	table *table
	key   string
}

func (s source) Addresses() []upstream.Address {
	if r := s.table.Exact(s.key); r != nil {
		return r.Addresses()
	}
	return nil
}

// Listed is an endpoint as Gorouter's /routes shows it. Refused is graft's own: the field that asked for protection.
type Listed struct {
	Address   string            `json:"address"`
	Zone      string            `json:"availability_zone"`
	Protocol  string            `json:"protocol"`
	TLS       bool              `json:"tls"`
	TTL       int               `json:"ttl"`
	Tags      map[string]string `json:"tags"`
	Segment   string            `json:"isolation_segment,omitempty"`
	Instance  string            `json:"private_instance_id,omitempty"`
	Name      string            `json:"server_cert_domain_san,omitempty"`
	Balancing string            `json:"load_balancing_algorithm,omitempty"`
	Refused   string            `json:"refused,omitempty"`
}

// List yields each route's key and endpoints, in order of key. It holds no lock while it yields.
func (t *table) List(yield func(string, []Listed) bool) {
	t.writing.Lock()
	routes := t.routes.all()
	t.writing.Unlock()
	slices.SortFunc(routes, func(a, b *Route) int { return strings.Compare(a.Key, b.Key) })
	for _, r := range routes {
		listed := make([]Listed, len(r.Endpoints))
		for i, e := range r.Endpoints {
			listed[i] = Listed{
				Address: e.address(), Zone: e.field(fieldZone), Protocol: "http1", TLS: e.TLS(),
				TTL: int(e.threshold(t.settings.StaleThreshold).Seconds()), Tags: e.tags(), Segment: e.field(fieldSegment),
				Instance: e.Instance(), Name: e.field(fieldName), Balancing: balancings[r.balancing], Refused: e.field(fieldRefusal),
			}
			if e.http2() {
				listed[i].Protocol = "http2"
			}
		}
		if !yield(r.Key, listed) {
			return
		}
	}
}
