package config

import (
	"cmp"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"time"

	"graft/internal/registry"
	"graft/internal/upstream"
)

// NATS is the `nats` section.
type NATS struct {
	// Registry lacks what depends on the process: its secrets, and the path of the snapshot.
	Registry registry.Settings
	// PasswordEnv and TokenEnv name the variables that hold those secrets, or are "".
	PasswordEnv, TokenEnv string
	// Endpoints is for the pool that all registered routes share.
	Endpoints upstream.Settings
	// EndpointsID is the same in two configurations if Endpoints is, its certificates included.
	EndpointsID string
	// Attempts is the most endpoints that a request tries.
	Attempts int
	// StickyCookies are the names of the cookies that tie a client to an instance.
	StickyCookies []string
	SecureCookies bool
}

func (d *decoder) nats(c *Config, n *node) {
	s := &NATS{
		Registry:  registry.Settings{StaleThreshold: 120 * time.Second},
		Endpoints: upstream.Settings{Name: "nats", KeepAlive: true, ConnectTimeout: 5 * time.Second, IdleTimeout: 90 * time.Second},
		Attempts:  3, StickyCookies: []string{"JSESSIONID"},
	}
	c.NATS = s
	r, problems := &s.Registry, len(d.problems)
	d.fields(n, "nats", keys{
		"servers":            each(d, &r.Servers, parseNATSServer),
		"user":               d.text(&r.User),
		"password_env":       parsed(d, &s.PasswordEnv, parseVariable),
		"token_env":          parsed(d, &s.TokenEnv, parseVariable),
		"tls":                func(key string, n *node) { d.natsTLS(r, key, n) },
		"stale_threshold":    parsed(d, &r.StaleThreshold, parseSeconds),
		"register_interval":  parsed(d, &r.RegisterInterval, parseSeconds),
		"isolation_segments": each(d, &r.Segments, parseSegment),
		"sticky_cookies":     each(d, &s.StickyCookies, parseCookieName),
		"secure_cookies":     parsed(d, &s.SecureCookies, parseBool),
		"endpoints":          func(_ string, n *node) { d.natsEndpoints(s, n) },
	})
	if r.RegisterInterval == 0 {
		r.RegisterInterval = max(min(20*time.Second, r.StaleThreshold/3), time.Second)
	}
	switch {
	case len(d.problems) > problems:
	case len(r.Servers) == 0:
		d.fail(n, "nats needs `servers`, such as [nats://127.0.0.1:4222]")
	case r.RegisterInterval > r.StaleThreshold:
		d.fail(n, "register_interval is longer than stale_threshold, so routes would expire between their refreshes")
	case (r.User == "") != (s.PasswordEnv == ""):
		d.fail(n, "nats needs both `user` and `password_env`, or neither")
	case r.Segments != nil && len(r.Segments) == 0:
		d.fail(n, "isolation_segments is empty, so no route would be served")
	}
}

// parseNATSServer never quotes its text, which may hold a password.
func parseNATSServer(text string) (string, error) {
	if !strings.Contains(text, "://") {
		text = "nats://" + text
	}
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "nats" && u.Scheme != "tls" || u.Hostname() == "" || strings.Trim(u.Path, "/") != "" ||
		strings.ContainsAny(text, ",?#") {
		return "", errors.New("a server is nats://HOST:PORT or tls://HOST:PORT, with any punctuation in USER:PASSWORD@ escaped, as in %2C")
	}
	return text, nil
}

func parseSeconds(text string) (time.Duration, error) {
	duration, err := parseDuration(text)
	if err == nil && duration < time.Second {
		err = fmt.Errorf("%q is less than a second, which is the unit that senders are told", text)
	}
	return duration, err
}

func parseSegment(text string) (string, error) {
	if text == "shared" {
		return "", nil
	}
	return text, nil
}

func (d *decoder) natsTLS(r *registry.Settings, key string, n *node) {
	if n.kind == scalar {
		parsed(d, &r.TLS, parseBool)(key, n)
		return
	}
	r.TLS = true
	authorities := func(file string) (string, error) {
		text, err := os.ReadFile(d.path(file))
		if err == nil && !x509.NewCertPool().AppendCertsFromPEM(text) {
			err = fmt.Errorf("%s holds no certificate in PEM", d.path(file))
		}
		return d.path(file), err
	}
	if p := d.keyPair(n, keys{"ca": parsed(d, &r.CA, authorities)}); p != nil {
		r.Cert, r.Key = p.CertFile, p.KeyFile
	}
}

func (d *decoder) natsEndpoints(s *NATS, n *node) {
	e, seen := &s.Endpoints, sha256.New()
	d.fields(n, "endpoints", keys{
		"tls":             func(_ string, n *node) { e.TLS = d.clientTLS(n, seen) },
		"max_requests":    parsed(d, &e.MaxRequests, parseCount),
		"attempts":        parsed(d, &s.Attempts, parseCount),
		"keepalive":       parsed(d, &e.KeepAlive, parseBool),
		"idle_timeout":    parsed(d, &e.IdleTimeout, parseDuration),
		"connect_timeout": parsed(d, &e.ConnectTimeout, parseDuration),
		"h2c":             parsed(d, &s.Registry.H2C, parseBool),
	})
	fmt.Fprintf(seen, "%#v", n.plain())
	s.EndpointsID = string(seen.Sum(nil))
}

// registered returns the reader of an upstream's `registered` key. With no `tls` of its own, the upstream takes that of
// the registered endpoints.
func (d *decoder) registered(c *Config, u *Upstream) func(string, *node) {
	return parsed(d, &u.Registered, func(uri string) (string, error) {
		switch {
		case c.NATS == nil:
			return "", errors.New("this needs a `nats` section")
		case strings.Contains(uri, "://"):
			return "", fmt.Errorf("%q has a scheme: write HOST or HOST/PATH, as it is registered", uri)
		}
		u.TLS = cmp.Or(u.TLS, c.NATS.Endpoints.TLS)
		return registry.Key(uri)
	})
}
