package gateway

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync/atomic"

	"graft/internal/config"
	"graft/internal/sock"
)

// greet reads what comes before HTTP on a connection, a PROXY header and then a TLS handshake, and reports whether it can go on.
func (c *conn) greet(p *plan) bool {
	c.greeted = true
	settings := &p.Listeners[c.listener]
	proxied := within(settings.Proxies, c.peer.Addr())
	if !proxied && settings.Certificates == nil {
		return true
	}
	if c.WaitRead() != nil {
		return false
	}
	c.SetBudget(p.Timeouts.Header)
	var err error
	if proxied {
		var client netip.AddrPort
		if client, err = sock.ReadProxyHeader(c.Conn); client.IsValid() {
			c.peer, c.address = client, client.Addr().AppendTo(nil)
		}
	}
	if err == nil && settings.Certificates != nil {
		err = c.StartTLS(tls.Server, c.server.tls[c.listener])
	}
	// A connection that is opened and closed is a load balancer's check.
	if err != nil && !errors.Is(err, io.EOF) {
		c.server.trouble.note(fmt.Errorf("%s: %w", c.address, err))
	}
	return err == nil
}

func within(networks []netip.Prefix, ip netip.Addr) bool {
	return slices.ContainsFunc(networks, func(network netip.Prefix) bool { return network.Contains(ip) })
}

// lasting returns the TLS configuration of a listener for all its life. It holds the keys of session tickets, so that they
// outlast a reload, and leaves the rest to the plan in force.
func (g *Gateway) lasting(listener int) *tls.Config {
	return &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		return g.plan.Load().identities[listener].config, nil
	}}
}

// identity is the certificates of a listener.
type identity struct {
	config       *tls.Config
	certificates []*certificate
}

// certificate follows its files.
type certificate struct {
	*config.KeyPair
	current atomic.Pointer[tls.Certificate]
	// These describe the files when they were last loaded, and last failed to. They belong to refresh.
	stamp, failed string
}

func newIdentity(l *config.Listener) *identity {
	id := new(identity)
	for _, pair := range l.Certificates {
		c := &certificate{KeyPair: pair}
		c.current.Store(pair.Certificate)
		id.certificates = append(id.certificates, c)
	}
	// Small records would cost a system call each.
	id.config = &tls.Config{GetCertificate: id.choose, NextProtos: []string{"h2", "http/1.1", "http/1.0"}, DynamicRecordSizingDisabled: true}
	if l.HTTP1Only {
		id.config.NextProtos = id.config.NextProtos[1:]
	}
	return id
}

// choose prefers a certificate that names the server to one that covers it by a wildcard, and either to the first.
func (id *identity) choose(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	var wildcard *tls.Certificate
	for _, c := range id.certificates {
		switch current := c.current.Load(); {
		case hello.SupportsCertificate(current) != nil:
		case hello.ServerName == "" || slices.Contains(current.Leaf.DNSNames, strings.ToLower(hello.ServerName)):
			return current, nil
		case wildcard == nil:
			wildcard = current
		}
	}
	if wildcard != nil {
		return wildcard, nil
	}
	return id.certificates[0].current.Load(), nil
}

// refresh takes up the certificates whose files have changed. A pair that does not match, as when only one of them has been
// replaced so far, leaves the old one in use.
func (id *identity) refresh(log *slog.Logger) {
	for _, c := range id.certificates {
		stamp := "files:"
		for _, file := range []string{c.CertFile, c.KeyFile} {
			if info, err := os.Stat(file); err == nil {
				stamp += fmt.Sprint(info.ModTime().UnixNano(), info.Size(), ";")
			}
		}
		if stamp == c.stamp {
			continue
		}
		loaded, err := c.Load()
		if err != nil { // it is tried again, since mending a file's owner changes no stamp
			if c.failed != stamp {
				log.Warn("a certificate's files have changed, and the old one is still in use", "error", err)
			}
			c.failed = stamp
			continue
		}
		c.stamp = stamp
		if old := c.current.Swap(loaded); !old.Leaf.Equal(loaded.Leaf) {
			log.Info("certificate reloaded", "file", c.CertFile, "expires", loaded.Leaf.NotAfter)
		}
	}
}
