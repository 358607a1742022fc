package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"graft/internal/sock"
)

// Address is where a server listens: a host and port, or the path of a Unix socket.
type Address struct {
	Host string
	Port uint16
	Path string
}

// ParseAddress reads "http://host:port", "host:port" or "unix:/path".
func ParseAddress(text string) (Address, error) {
	if path, ok := strings.CutPrefix(text, "unix:"); ok {
		if strings.HasPrefix(path, "///") {
			path = path[2:]
		}
		if path == "" {
			return Address{}, errors.New("unix: needs the path of a socket, as in unix:/run/app.sock")
		}
		return Address{Path: path}, nil
	}
	full := text
	if !strings.Contains(text, "://") {
		full = "http://" + text
	}
	u, err := url.Parse(full)
	switch {
	case strings.Contains(text, "@"):
		return Address{}, errors.New("a server's address cannot hold a user or password")
	case err != nil || u.Hostname() == "" || strings.Trim(u.Hostname(), "0123456789") == "":
		return Address{}, fmt.Errorf("%q is not a server: write http://HOST:PORT or unix:/PATH", text)
	case u.Scheme != "http":
		return Address{}, fmt.Errorf("server %q: only http:// and unix: are supported", text)
	case strings.Trim(u.Path, "/") != "" || u.RawQuery != "" || u.Fragment != "":
		return Address{}, fmt.Errorf("server %q cannot have a path: it gets the path that the client sent", text)
	}
	port, err := strconv.ParseUint(cmp.Or(u.Port(), "80"), 10, 16)
	if err != nil || port == 0 {
		return Address{}, fmt.Errorf("server %q: the port must be from 1 to 65535", text)
	}
	return Address{Host: u.Hostname(), Port: uint16(port)}, nil
}

func (a Address) String() string {
	if a.Path != "" {
		return "unix:" + a.Path
	}
	return "http://" + net.JoinHostPort(a.Host, strconv.Itoa(int(a.Port)))
}

// nameLife is how long the addresses of a name are used before it is looked up again.
const nameLife = 10 * time.Second

// dialer connects to one server.
type dialer struct {
	Address

	mu      sync.Mutex
	ips     []netip.Addr // replaced, never changed in place
	expires time.Duration
}

func (d *dialer) dial(timeout time.Duration) (*sock.Conn, error) {
	if d.Path != "" {
		return sock.DialUnix(d.Path, timeout)
	}
	ips, err := d.resolve(timeout)
	for _, ip := range ips {
		var c *sock.Conn
		if c, err = sock.Dial(netip.AddrPortFrom(ip, d.Port), timeout/time.Duration(len(ips))); err == nil {
			return c, nil
		}
	}
	return nil, err
}

// resolve returns the server's addresses. Once it has any, a slow or failing resolver holds up no request: the old
// ones serve while the name is looked up in the background.
func (d *dialer) resolve(timeout time.Duration) ([]netip.Addr, error) {
	d.mu.Lock()
	ips := d.ips
	if ips != nil && d.expires != 0 && sock.Now() > d.expires {
		d.expires = sock.Now() + nameLife
		go func() { _, _ = d.lookUp(timeout) }()
	}
	d.mu.Unlock()
	if ips != nil {
		return ips, nil
	}
	return d.lookUp(timeout)
}

func (d *dialer) lookUp(timeout time.Duration) ([]netip.Addr, error) {
	ip, err := netip.ParseAddr(d.Host)
	ips, expires := []netip.Addr{ip}, time.Duration(0)
	if err != nil {
		ctx, cancel := context.WithTimeout(context.Background(), timeout)
		defer cancel()
		if ips, err = net.DefaultResolver.LookupNetIP(ctx, "ip", d.Host); err != nil {
			return nil, err
		}
		expires = sock.Now() + nameLife
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.ips, d.expires = ips, expires
	return ips, nil
}
