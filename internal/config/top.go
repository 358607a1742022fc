package config

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"
)

// config reads the top level. Sections are read in the order in which they refer to each other, not that of the file.
func (d *decoder) config(c *Config, root *node) {
	c.Listen, c.Listeners = []string{DefaultListen}, []Listener{{}}
	c.upstreams, c.migrations = map[string]*Upstream{}, map[string]*Migration{}
	c.Timeouts = Timeouts{
		Header: 10 * time.Second, Client: time.Minute, Idle: 75 * time.Second,
		Upstream: time.Minute, Stream: time.Hour, Stop: 25 * time.Second,
	}
	valid := keys{
		"listen":    func(_ string, n *node) { d.listen(c, n) },
		"admin":     parsed(d, &c.Admin, parseListen),
		"forwarded": func(_ string, n *node) { d.forwarded(&c.Forwarded, n) },
		"timeouts":  func(_ string, n *node) { d.timeouts(&c.Timeouts, n) },
		"data":      nil, "upstreams": nil, "migrations": nil, "routes": nil, "redact": nil, "auth": nil, "events": nil, "flags": nil,
		"store":   func(_ string, n *node) { d.store(&c.Store, n) },
		"webhook": parsed(d, &c.Webhook, parseWebURL),
		"nats":    func(_ string, n *node) { d.nats(c, n) },
	}
	maps.Copy(valid, d.observing(&c.Observing))
	d.fields(root, "the file", valid)
	if slices.Contains(c.Listen, c.Admin) && !strings.HasSuffix(c.Admin, ":0") && c.Admin != "" {
		d.fail(root.get("admin"), "admin and listen cannot both be %s", c.Admin)
	}
	c.Data = d.data(root.get("data"))
	d.datafile(c, root.get("flags"))
	for _, e := range d.entries(root.get("upstreams"), "upstreams") {
		d.upstream(c, e)
	}
	for _, e := range d.entries(root.get("auth"), "auth") {
		d.auth(c, e)
	}
	for _, e := range d.entries(root.get("migrations"), "migrations") {
		d.migration(c, e)
	}
	for _, n := range d.items(root.get("routes")) {
		d.route(c, n)
	}
	d.events(c, root.get("events"))
	d.redact(c, root.get("redact"))
}

func (d *decoder) data(n *node) string {
	dir := DefaultData
	if d.is(n, scalar, "data") && n.text != "" {
		dir = n.text
	}
	return d.path(dir)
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
	valid := keys{"drain": parsed(d, &t.Drain, parsePause)}
	for key, to := range map[string]*time.Duration{
		"header": &t.Header, "client": &t.Client, "idle": &t.Idle, "upstream": &t.Upstream, "stream": &t.Stream, "stop": &t.Stop,
	} {
		valid[key] = parsed(d, to, parseDuration)
	}
	d.fields(n, "timeouts", valid)
}
