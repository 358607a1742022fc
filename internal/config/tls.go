package config

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"os"
)

// KeyPair is a certificate and the files that it came from.
type KeyPair struct {
	CertFile, KeyFile string
	Certificate       *tls.Certificate
}

// Load reads the files as they are now.
func (p *KeyPair) Load() (*tls.Certificate, error) {
	certificate, err := tls.LoadX509KeyPair(p.CertFile, p.KeyFile)
	if err != nil {
		return nil, fmt.Errorf("the certificate %s with the key %s: %w", p.CertFile, p.KeyFile, err)
	}
	return &certificate, nil
}

// keyPair reads the `cert` and `key` of a mapping, whose other keys are in valid. It returns nil if there is neither.
func (d *decoder) keyPair(n *node, valid keys) *KeyPair {
	var p KeyPair
	problems := len(d.problems)
	valid["cert"], valid["key"] = parsed(d, &p.CertFile, d.parsePath), parsed(d, &p.KeyFile, d.parsePath)
	if d.fields(n, "tls", valid); p.CertFile == "" && p.KeyFile == "" {
		return nil
	}
	if d.require(n, "a certificate", "cert", "key"); len(d.problems) > problems {
		return nil
	}
	var err error
	if p.Certificate, err = p.Load(); !d.check(n, err) {
		return nil
	}
	return &p
}

func (d *decoder) parsePath(text string) (string, error) { return d.path(text), nil }

// clientTLS reads how servers are verified and what they are shown. What it reads from files is written to seen, so that a
// change to them can be told.
func (d *decoder) clientTLS(n *node, seen io.Writer) *tls.Config {
	c := new(tls.Config)
	authorities := func(file string) (*x509.CertPool, error) {
		text, err := os.ReadFile(d.path(file))
		_, _ = seen.Write(text)
		pool := x509.NewCertPool()
		if err == nil && !pool.AppendCertsFromPEM(text) {
			err = fmt.Errorf("%s holds no certificate in PEM", d.path(file))
		}
		return pool, err
	}
	pin := func(file string) (func(tls.ConnectionState) error, error) { return pinnedTo(d.path(file), seen) }
	if p := d.keyPair(n, keys{
		"pin":         parsed(d, &c.VerifyConnection, pin),
		"ca":          parsed(d, &c.RootCAs, authorities),
		"server_name": d.text(&c.ServerName),
		"insecure":    parsed(d, &c.InsecureSkipVerify, parseBool),
	}); p != nil {
		// It is shown whichever authorities the server names, so that a refusal comes from the server, with its reason.
		c.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return p.Certificate, nil }
		_, _ = seen.Write(bytes.Join(p.Certificate.Certificate, nil))
	}
	if c.VerifyConnection != nil {
		if c.RootCAs != nil || c.InsecureSkipVerify {
			d.fail(n, "pin takes the place of ca and insecure, so give only one")
		}
		c.InsecureSkipVerify = true // of names and authorities; VerifyConnection still runs
	}
	return c
}

// pinnedTo returns a check that a server holds the key of one of the certificates in a file.
func pinnedTo(file string, seen io.Writer) (func(tls.ConnectionState) error, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	_, _ = seen.Write(text)
	pinned := map[string]bool{}
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if c, err := x509.ParseCertificate(block.Bytes); err == nil {
			pinned[string(c.RawSubjectPublicKeyInfo)] = true
		}
	}
	if len(pinned) == 0 {
		return nil, fmt.Errorf("%s holds no certificate in PEM", file)
	}
	return func(s tls.ConnectionState) error {
		if !pinned[string(s.PeerCertificates[0].RawSubjectPublicKeyInfo)] {
			return fmt.Errorf("the server's key is not pinned in %s", file)
		}
		return nil
	}, nil
}
