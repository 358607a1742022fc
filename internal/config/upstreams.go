package config

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"graft/internal/stage"
	"graft/internal/upstream"
)

// maxSocketPath is the longest path of a Unix socket that every supported system takes.
const maxSocketPath = 103

func (d *decoder) upstream(c *Config, e entry) {
	u := &Upstream{Index: len(c.Upstreams), Settings: upstream.Settings{
		Name: e.key, KeepAlive: true, ConnectTimeout: 5 * time.Second,
		// gunicorn and Starlet close after 2 s. Closing first means that no write is sent into their close.
		IdleTimeout: 1500 * time.Millisecond,
	}}
	c.Upstreams, c.upstreams[u.Name] = append(c.Upstreams, u), u
	servers := each(d, &u.Servers, func(text string) (upstream.Address, error) { return d.parseServer(c, text) })
	problems, seen, http2 := len(d.problems), sha256.New(), false
	if e.value != nil && e.value.kind == mapping {
		d.fields(e.value, e.key, keys{
			"servers":         servers,
			"registered":      d.registered(c, u),
			"balance":         parsed(d, &u.LeastConnections, oneOf(map[string]bool{"round-robin": false, "least-connections": true})),
			"protocol":        parsed(d, &http2, oneOf(map[string]bool{"http1": false, "http2": true})),
			"tls":             func(_ string, n *node) { u.TLS = d.clientTLS(n, seen) },
			"health":          func(_ string, n *node) { d.health(&u.Health, n) },
			"max_connections": parsed(d, &u.MaxConnections, parseCount),
			"max_requests":    parsed(d, &u.MaxRequests, parseCount),
			"retry_budget":    parsed(d, &u.RetryBudget, parseBudget),
			"keepalive":       parsed(d, &u.KeepAlive, parseBool),
			"idle_timeout":    parsed(d, &u.IdleTimeout, parseDuration),
			"connect_timeout": parsed(d, &u.ConnectTimeout, parseDuration),
			"extra_calls":     parsed(d, &u.ExtraCalls, parseCount),
		})
	} else {
		servers(e.key, e.value)
	}
	switch {
	case len(d.problems) > problems:
		return
	case len(u.Servers) == 0 && u.Registered == "":
		d.failAt(e.line, "upstream %q has no servers", e.key)
		return
	case len(u.Servers) > 0 && u.Registered != "":
		d.failAt(e.line, "upstream %q has both `servers` and `registered`", e.key)
	case http2 && u.Registered != "":
		d.failAt(e.line, "upstream %q: registered endpoints name their own protocol", e.key)
	case u.TLS != nil && slices.ContainsFunc(u.Servers, func(a upstream.Address) bool { return !a.TLS }):
		d.failAt(e.line, "upstream %q has `tls`, and a server that is not https://", e.key)
	}
	for i := range u.Servers {
		u.Servers[i].HTTP2 = http2
	}
	if u.Registered != "" { // it takes settings from there too
		fmt.Fprint(seen, c.NATS.EndpointsID)
	}
	fmt.Fprintf(seen, "%q %#v", e.key, e.value.plain())
	u.Fingerprint = string(seen.Sum(nil))
}

func (d *decoder) parseServer(c *Config, text string) (upstream.Address, error) {
	address, err := upstream.ParseAddress(text)
	switch {
	case !strings.Contains(text, ":") && (strings.HasSuffix(text, ".sock") || strings.IndexAny(text, "./") == 0):
		err = fmt.Errorf("a socket is written unix:%s", text)
	case err != nil && misspeltScheme.MatchString(text):
		err = fmt.Errorf("%q is not a server: write http://HOST:PORT", text)
	case err != nil:
	case address.Path != "":
		if address.Path = d.path(address.Path); len(address.Path) > maxSocketPath {
			err = fmt.Errorf("the socket's path %s is longer than %d bytes", address.Path, maxSocketPath)
		}
	case !isHost(address.Host):
		err = fmt.Errorf("%q is neither an IP address nor a host name in ASCII", address.Host)
	case listensOn(c.Listen, address):
		err = fmt.Errorf("%s is graft's own listen address", text)
	}
	return address, err
}

// misspeltScheme has no @, since such an address is not repeated.
var misspeltScheme = regexp.MustCompile(`^https?(:/[^/@]|//|://https?:)[^@]*$`)

// isHost reports whether text is an IP address, or a name that could be looked up.
func isHost(text string) bool {
	if _, err := netip.ParseAddr(text); err == nil {
		return true
	}
	_, err := parseHost(text)
	return err == nil && strings.Trim(text, "0123456789.") != ""
}

func parseBudget(text string) (int, error) {
	share, err := stage.ParseShare(text)
	if err == nil && share == 0 {
		err = errors.New("it must be above 0%")
	}
	return share, err
}

// health reads a path, or a mapping with one.
func (d *decoder) health(h *upstream.Health, n *node) {
	h.Interval, h.Timeout = 2*time.Second, 2*time.Second
	path := parsed(d, &h.Path, func(text string) (string, error) {
		if !strings.HasPrefix(text, "/") || strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' }) {
			return "", fmt.Errorf("%q is not a path such as /healthz", text)
		}
		return text, nil
	})
	if n.kind != mapping {
		path("health", n)
		return
	}
	d.fields(n, "health", keys{
		"path": path, "host": parsed(d, &h.Host, parseHost),
		"interval": parsed(d, &h.Interval, parseDuration), "timeout": parsed(d, &h.Timeout, parseDuration),
	})
	d.require(n, "health", "path")
}

// listensOn reports whether requests to a server would plainly come back to the gateway.
func listensOn(listen []string, server upstream.Address) bool {
	local := func(host string) string { return strings.Replace(host, "localhost", "127.0.0.1", 1) }
	return slices.ContainsFunc(listen, func(address string) bool {
		host, port, _ := net.SplitHostPort(address)
		if host == "" || host == "0.0.0.0" || host == "::" {
			host = "127.0.0.1"
		}
		return port == strconv.Itoa(int(server.Port)) && local(host) == local(server.Host)
	})
}

// upstreamRef returns the reader of an upstream's name.
func (d *decoder) upstreamRef(c *Config, to **Upstream) func(string, *node) {
	return parsed(d, to, func(name string) (*Upstream, error) { return find("upstream", name, c.upstreams) })
}
