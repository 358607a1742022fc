package config

import (
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"graft/internal/upstream"
)

// config reads the top level. Sections are read in the order in which they refer to each other, not that of the file.
func (d *decoder) config(c *Config, root *node) {
	c.Listen = []string{DefaultListen}
	c.Timeouts = Timeouts{
		Header: 10 * time.Second, Client: time.Minute, Idle: 75 * time.Second,
		Upstream: time.Minute, Stream: time.Hour, Stop: 25 * time.Second,
	}
	valid := keys{
		"listen":    func(_ string, n *node) { d.listen(c, n) },
		"admin":     parsed(d, &c.Admin, parseListen),
		"forwarded": func(_ string, n *node) { d.forwarded(&c.Forwarded, n) },
		"timeouts":  func(_ string, n *node) { d.timeouts(&c.Timeouts, n) },
		"data":      nil, "upstreams": nil, "migrations": nil, "routes": nil, "redact": nil,
		"nats": func(_ string, n *node) { d.nats(c, n) },
	}
	maps.Copy(valid, d.observing(&c.Observing))
	d.fields(root, "the file", valid)
	if slices.Contains(c.Listen, c.Admin) && !strings.HasSuffix(c.Admin, ":0") && c.Admin != "" {
		d.fail(root.get("admin"), "admin and listen cannot both be %s", c.Admin)
	}
	c.Data = d.data(root.get("data"))
	for _, e := range d.entries(root.get("upstreams"), "upstreams") {
		d.upstream(c, e)
	}
	for _, e := range d.entries(root.get("migrations"), "migrations") {
		d.migration(c, e)
	}
	for _, n := range d.items(root.get("routes")) {
		d.route(c, n)
	}
	d.redact(c, root.get("redact"))
}

func (d *decoder) data(n *node) string {
	dir := DefaultData
	if d.is(n, scalar, "data") && n.text != "" {
		dir = n.text
	}
	return d.path(dir)
}

func (d *decoder) listen(c *Config, n *node) {
	c.Listen = nil
	for _, item := range d.items(n) {
		var address string
		if read := parsed(d, &address, parseListen); item.kind == mapping {
			d.fields(item, "listen", keys{"address": read})
			d.require(item, "an entry of listen", "address")
		} else {
			read("listen", item)
		}
		if slices.Contains(c.Listen, address) && !strings.HasSuffix(address, ":0") && address != "" {
			d.fail(item, "listen has %s twice", address)
		}
		c.Listen = append(c.Listen, address)
	}
	if c.Listen == nil {
		d.fail(n, "listen needs an address, such as %s", DefaultListen)
	}
}

// require notes the keys that a mapping lacks, unless a misspelt key may already have been reported in their place.
func (d *decoder) require(n *node, what string, keys ...string) {
	for _, key := range keys {
		misspelt := slices.ContainsFunc(n.entries, func(e entry) bool { return e.key != key && distance(e.key, key) < 2 })
		if n.kind == mapping && n.get(key) == nil && (!misspelt || len(d.problems) == 0) {
			d.fail(n, "%s needs `%s`", what, key)
		}
	}
}

func parseListen(text string) (string, error) {
	_, port, err := net.SplitHostPort(text)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil || strings.ContainsAny(text, "/ ") {
		return "", fmt.Errorf("%q is not HOST:PORT, such as 127.0.0.1:8080, or :8080 for every interface", text)
	}
	return text, nil
}

func (d *decoder) forwarded(f *Forwarded, n *node) {
	d.fields(n, "forwarded", keys{
		"trusted":   each(d, &f.Trusted, parseNetwork),
		"untouched": parsed(d, &f.Untouched, parseBool),
	})
}

func parseNetwork(text string) (netip.Prefix, error) {
	if ip, err := netip.ParseAddr(text); err == nil {
		return netip.PrefixFrom(ip.Unmap(), ip.Unmap().BitLen()), nil
	}
	network, err := netip.ParsePrefix(text)
	if err != nil {
		return network, fmt.Errorf("%q is neither an IP address nor a network such as 10.0.0.0/8", text)
	}
	return network.Masked(), nil
}

func (d *decoder) timeouts(t *Timeouts, n *node) {
	valid := keys{}
	for key, to := range map[string]*time.Duration{
		"header": &t.Header, "client": &t.Client, "idle": &t.Idle, "upstream": &t.Upstream, "stream": &t.Stream, "stop": &t.Stop,
		"drain": &t.Drain,
	} {
		valid[key] = parsed(d, to, parseDuration)
	}
	d.fields(n, "timeouts", valid)
}

// maxSocketPath is the longest path of a Unix socket that every supported system takes.
const maxSocketPath = 103

func (d *decoder) upstream(c *Config, e entry) {
	u := &Upstream{Index: len(c.Upstreams), Settings: upstream.Settings{
		Name: e.key, KeepAlive: true, ConnectTimeout: 5 * time.Second,
		// gunicorn and Starlet close after 2 s. Closing first means that no write is sent into their close.
		IdleTimeout: 1500 * time.Millisecond,
	}}
	c.Upstreams = append(c.Upstreams, u)
	servers := each(d, &u.Servers, func(text string) (upstream.Address, error) {
		address, err := upstream.ParseAddress(text)
		switch {
		case err != nil:
		case address.Path != "":
			if address.Path = d.path(address.Path); len(address.Path) > maxSocketPath {
				err = fmt.Errorf("the socket's path %s is longer than %d bytes", address.Path, maxSocketPath)
			}
		case listensOn(c.Listen, address):
			err = fmt.Errorf("%s is graft's own listen address", text)
		}
		return address, err
	})
	problems := len(d.problems)
	if e.value != nil && e.value.kind == mapping {
		d.fields(e.value, e.key, keys{
			"servers":         servers,
			"balance":         parsed(d, new(bool), oneOf(map[string]bool{"round-robin": true})),
			"max_connections": parsed(d, &u.MaxConnections, parseCount),
			"keepalive":       parsed(d, &u.KeepAlive, parseBool),
			"idle_timeout":    parsed(d, &u.IdleTimeout, parseDuration),
			"connect_timeout": parsed(d, &u.ConnectTimeout, parseDuration),
			"registered":      d.registered(c, u),
			"extra_calls":     parsed(d, &u.ExtraCalls, parseCount),
		})
	} else {
		servers(e.key, e.value)
	}
	if len(u.Servers) == 0 && u.Registered == "" && len(d.problems) == problems {
		d.failAt(e.line, "upstream %q has no servers", e.key)
	}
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
	return parsed(d, to, func(name string) (*Upstream, error) {
		var names []string
		for _, u := range c.Upstreams {
			if u.Name == name {
				return u, nil
			}
			names = append(names, u.Name)
		}
		return nil, fmt.Errorf("%s", Unknown("upstream", name, names))
	})
}
