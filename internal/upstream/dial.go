package upstream

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"graft/internal/sock"
)

// A name's addresses are used for nameLife before it is looked up again. Tests change both of these.
var (
	nameLife   = 10 * time.Second
	lookUpName = net.DefaultResolver.LookupNetIP
)

// nameTimeout limits a look-up in the background.
const nameTimeout = 10 * time.Second

// dialer connects to one server.
type dialer struct {
	Address
	base *tls.Config

	resolved atomic.Pointer[resolved]
	turn     atomic.Uint32 // new connections take a name's addresses in turn

	once    sync.Once
	configs map[bool]*tls.Config // by whether they ask for HTTP/2
}

type resolved struct {
	ips     []netip.Addr
	expires time.Duration // 0 for a literal address
}

// handshakeError is a failure to set up TLS on a connection that was made.
type handshakeError struct{ error }

func (e handshakeError) Unwrap() error { return e.error }

// dial returns a connection that is ready for HTTP, and the address that it reached. Each that it has to wait for is first
// shown to begun, which may interrupt it.
func (d *dialer) dial(timeout time.Duration, http2 bool, begun func(*sock.Conn)) (*sock.Conn, netip.Addr, error) {
	c, ip, err := d.connect(timeout, begun)
	if err != nil || !d.TLS {
		return c, ip, err
	}
	begun(c)
	c.SetBudget(timeout)
	if err = c.StartTLS(tls.Client, d.config(http2)); err != nil {
		_ = c.Close()
		return nil, ip, handshakeError{err}
	}
	if http2 && c.Protocol() != "h2" {
		_ = c.Close()
		return nil, ip, errOnlyHTTP1
	}
	c.SetTimeout(0)
	return c, ip, nil
}

func (d *dialer) config(http2 bool) *tls.Config {
	d.once.Do(func() {
		d.configs = map[bool]*tls.Config{}
		for http2, protocols := range map[bool][]string{false: {"http/1.1"}, true: {"h2", "http/1.1"}} {
			c := cmp.Or(d.base, new(tls.Config)).Clone()
			c.ServerName, c.NextProtos = cmp.Or(d.Name, c.ServerName, d.Host), protocols
			c.ClientSessionCache, c.DynamicRecordSizingDisabled = tls.NewLRUClientSessionCache(1), true
			d.configs[http2] = c
		}
	})
	return d.configs[http2]
}

func (d *dialer) connect(timeout time.Duration, begun func(*sock.Conn)) (c *sock.Conn, ip netip.Addr, err error) {
	if d.Path != "" {
		c, err = sock.DialUnix(d.Path, timeout)
		return c, ip, err
	}
	r := d.current()
	if r == nil {
		if r, err = d.lookUp(timeout); err != nil {
			return nil, ip, err
		}
	}
	first := int(d.turn.Add(1) % uint32(len(r.ips)))
	for i := range r.ips {
		ip = r.ips[(first+i)%len(r.ips)]
		c, err = sock.Dial(netip.AddrPortFrom(ip, d.Port), timeout/time.Duration(len(r.ips)), begun)
		if err == nil || errors.Is(err, errCanceled) {
			break
		}
	}
	return c, ip, err
}

// lists reports whether an address that a connection reached is still the server's.
func (d *dialer) lists(ip netip.Addr) bool {
	r := d.current()
	return r == nil || slices.Contains(r.ips, ip)
}

// current returns the server's addresses, or nil if there are none yet. Once there are, a slow or failing resolver holds
// up no request: the old ones serve while the name is looked up in the background.
func (d *dialer) current() *resolved {
	r := d.resolved.Load()
	if r != nil && r.expires != 0 && sock.Now() > r.expires && d.resolved.CompareAndSwap(r, &resolved{r.ips, sock.Now() + nameLife}) {
		go func() { _, _ = d.lookUp(nameTimeout) }()
	}
	return r
}

func (d *dialer) lookUp(timeout time.Duration) (*resolved, error) {
	ip, err := netip.ParseAddr(d.Host)
	r := &resolved{ips: []netip.Addr{ip}}
	if err != nil {
		ctx, cancel := context.WithTimeout(context.Background(), timeout)
		defer cancel()
		if r.ips, err = lookUpName(ctx, "ip", d.Host); err != nil {
			return nil, err
		}
		r.expires = sock.Now() + nameLife
	}
	d.resolved.Store(r)
	return r, nil
}
