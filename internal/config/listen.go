package config

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// Listener is how one address in Config.Listen is served.
type Listener struct {
	// Certificates are empty in clear text. The first is for clients whose server name none covers.
	Certificates []*KeyPair
	// HTTP1Only turns HTTP/2 off.
	HTTP1Only bool
	// Proxies are the peers that start each connection with a PROXY header.
	Proxies []netip.Prefix
}

func (d *decoder) listen(c *Config, n *node) {
	c.Listen, c.Listeners = nil, nil
	for _, item := range d.items(n) {
		var address string
		var l Listener
		if read := parsed(d, &address, parseListen); item.kind == mapping {
			http2 := true
			d.fields(item, "listen", keys{
				"address":        read,
				"tls":            func(_ string, n *node) { l.Certificates = d.certificates(n) },
				"http2":          parsed(d, &http2, parseBool),
				"proxy_protocol": each(d, &l.Proxies, parseNetwork),
			})
			d.require(item, "an entry of listen", "address")
			if l.HTTP1Only = !http2; slices.ContainsFunc(item.entries, func(e entry) bool { return e.key == "tls" && e.value == nil && !e.blank }) {
				d.fail(item, "tls is empty, and this address would be served in clear text")
			}
		} else {
			read("listen", item)
		}
		if slices.Contains(c.Listen, address) && !strings.HasSuffix(address, ":0") && address != "" {
			d.fail(item, "listen has %s twice", address)
		}
		c.Listen, c.Listeners = append(c.Listen, address), append(c.Listeners, l)
	}
	if c.Listen == nil {
		d.fail(n, "listen needs an address, such as %s", DefaultListen)
	}
}

func (d *decoder) certificates(n *node) (pairs []*KeyPair) {
	problems := len(d.problems)
	for _, item := range d.items(n) {
		pairs = append(pairs, d.keyPair(item, keys{}))
	}
	if len(d.problems) == problems && (pairs == nil || slices.Contains(pairs, nil)) {
		d.fail(n, "tls needs `cert` and `key`")
	}
	return pairs
}

func parseListen(text string) (string, error) {
	host, port, err := net.SplitHostPort(text)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil || host != "" && !isHost(host) {
		return "", fmt.Errorf("%q is not HOST:PORT, such as 127.0.0.1:8080, or :8080 for every interface", text)
	}
	return text, nil
}
