package gateway_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"io"
	"log"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

var quietLog = log.New(io.Discard, "", 0)

// authority is a certificate authority that lasts for one test.
type authority struct {
	t    *testing.T
	dir  string
	root *issued
	file string
	pool *x509.CertPool
}

// issued is a certificate, also in files.
type issued struct {
	tls.Certificate
	certFile, keyFile string
}

// String returns the files as the configuration names them.
func (c *issued) String() string { return "{cert: " + c.certFile + ", key: " + c.keyFile + "}" }

func newAuthority(t *testing.T) *authority {
	ca := &authority{t: t, dir: shortDir(t), pool: x509.NewCertPool()}
	ca.root = ca.issue(rand.Text())
	ca.file = ca.root.certFile
	ca.pool.AddCert(ca.root.Leaf)
	return ca
}

// issue returns a certificate for a name or an address. The first is the authority's own.
func (ca *authority) issue(name string) *issued {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(ca.t, err)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, NotAfter: time.Now().Add(time.Hour), BasicConstraintsValid: true}
	parent, signer := template, any(key)
	if ca.root != nil {
		parent, signer = ca.root.Leaf, ca.root.PrivateKey
	}
	if ip := net.ParseIP(name); ip != nil {
		template.IPAddresses = []net.IP{ip}
	} else {
		template.DNSNames, template.IsCA = []string{name}, ca.root == nil
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	must(ca.t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	must(ca.t, err)
	base := filepath.Join(ca.dir, rand.Text())
	c := &issued{certFile: base + ".crt", keyFile: base + ".key"}
	must(ca.t, os.WriteFile(c.certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o600))
	must(ca.t, os.WriteFile(c.keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), 0o600))
	c.Certificate, err = tls.LoadX509KeyPair(c.certFile, c.keyFile)
	must(ca.t, err)
	return c
}
