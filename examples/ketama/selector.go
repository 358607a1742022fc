// Package ketama picks the same memcached server for a key as Perl's Cache::Memcached::Fast (0.14 and later), so that
// Go and Perl can share one cache.
package ketama

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"net"
	"slices"
	"strings"

	"github.com/bradfitz/gomemcache/memcache"
)

// Config holds the options of Cache::Memcached::Fast that decide where a key lives. Copy them as they are written.
type Config struct {
	// Servers are in the Perl client's order.
	Servers []Server
	// KetamaPoints is how many points on the ring a server of weight 1 has. With zero there is no ring, and keys are
	// spread as by Cache::Memcached.
	KetamaPoints int
	// Namespace is what the Perl client puts before every key.
	Namespace string
	// HashNamespace makes the namespace part of what is hashed.
	HashNamespace bool
}

// Server is one memcached.
type Server struct {
	// Address is host:port, or the path of a Unix socket. The ring hashes it as it is spelled, so localhost and
	// 127.0.0.1 are different servers.
	Address string
	// Weight is the server's relative share of the keys. Zero means 1.
	Weight float64
}

// Selector is a memcache.ServerSelector. It never changes, and is safe for concurrent use. Like the Perl client it has
// no failover: a dead server keeps its keys.
type Selector struct {
	servers  []net.Addr
	points   []point                 // ascending
	position func(crc uint32) uint32 // where among the points a key falls
	unhashed string                  // the prefix of a key that is not hashed
}

// New returns the selector for a configuration. It resolves no name and makes no connection.
func New(c Config) (*Selector, error) {
	if len(c.Servers) == 0 {
		return nil, memcache.ErrNoServers
	}
	if c.KetamaPoints < 0 {
		return nil, fmt.Errorf("ketama: %d points a server: want zero or more", c.KetamaPoints)
	}
	s := &Selector{}
	if !c.HashNamespace {
		s.unhashed = c.Namespace
	}
	servers := slices.Clone(c.Servers)
	for i, server := range servers {
		if server.Address == "" {
			return nil, errors.New("ketama: a server has no address")
		}
		if server.Weight < 0 || math.IsNaN(server.Weight) || math.IsInf(server.Weight, 0) {
			return nil, fmt.Errorf("ketama: %s has weight %v: want a positive number", server.Address, server.Weight)
		}
		servers[i].Weight = cmp.Or(server.Weight, 1)
		s.servers = append(s.servers, newAddr(server.Address))
	}

	var err error
	switch {
	case len(servers) == 1:
	case c.KetamaPoints > 0:
		s.points, err = ring(servers, c.KetamaPoints)
		s.position = func(crc uint32) uint32 { return crc }
	default:
		s.points, s.position, err = slots(servers)
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}

// Client returns a client that uses this selector. gomemcache knows no namespaces: put the namespace before each key.
func (s *Selector) Client() *memcache.Client {
	return memcache.NewFromSelector(s)
}

// PickServer returns the server of a key, which is given as it goes on the wire, with its namespace.
func (s *Selector) PickServer(key string) (net.Addr, error) {
	switch len(s.servers) {
	case 0:
		return nil, memcache.ErrNoServers
	case 1:
		return s.servers[0], nil
	}
	at := s.position(crc32.ChecksumIEEE([]byte(strings.TrimPrefix(key, s.unhashed))))
	// The search finds the first of equal points. Past the last, the ring wraps.
	i, _ := slices.BinarySearchFunc(s.points, at, func(p point, at uint32) int { return cmp.Compare(p.at, at) })
	return s.servers[s.points[i%len(s.points)].server], nil
}

// Each calls f for every server in order, until it returns an error.
func (s *Selector) Each(f func(net.Addr) error) error {
	for _, server := range s.servers {
		if err := f(server); err != nil {
			return err
		}
	}
	return nil
}

// addr is a net.Addr whose host is resolved when it is dialled.
type addr struct{ network, address string }

func (a addr) Network() string { return a.network }
func (a addr) String() string  { return a.address }

func newAddr(address string) net.Addr {
	host, port, ok := split(address)
	if !ok {
		return addr{"unix", address}
	}
	return addr{"tcp", net.JoinHostPort(strings.Trim(host, "[]"), port)}
}

// split cuts an address at its last colon, since Perl's IPv6 hosts have no brackets. A socket's path is all host.
func split(address string) (host, port string, ok bool) {
	i := strings.LastIndexByte(address, ':')
	if i < 0 {
		return address, "", false
	}
	return address[:i], address[i+1:], true
}
