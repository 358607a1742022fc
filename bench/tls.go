//go:build linux

package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"
)

// cipher is the one that every contender must use. It belongs to TLS 1.3 alone.
const cipher = tls.TLS_AES_128_GCM_SHA256

// certificate is the self-signed P-256 certificate that every contender serves.
type certificate struct {
	Cert, Key   string // files; HAProxy finds the key by adding ".key" to the certificate's name
	opensslConf string // holds wrk, which has no flag for it, to the cipher
	roots       *x509.CertPool
}

// Cipher names the cipher as OpenSSL does.
func (*certificate) Cipher() string { return tls.CipherSuiteName(cipher) }

func newCertificate(dir string) (*certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "localhost"}, DNSNames: []string{"localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(1, 0, 0),
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})
	c := &certificate{Cert: filepath.Join(dir, "cert.pem"), Key: filepath.Join(dir, "cert.pem.key"), roots: x509.NewCertPool()}
	c.roots.AppendCertsFromPEM(certPEM)
	c.opensslConf, err = writeConf(dir, "openssl.cnf", c)
	return c, errors.Join(err,
		os.WriteFile(c.Cert, certPEM, 0o600),
		os.WriteFile(c.Key, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), 0o600))
}

// client accepts only this certificate, the cipher and one version of HTTP.
func (c *certificate) client(http2 bool) *http.Client {
	var protocols http.Protocols
	protocols.SetHTTP1(!http2)
	protocols.SetHTTP2(http2)
	verify := func(state tls.ConnectionState) error {
		if state.CipherSuite != cipher {
			return fmt.Errorf("the cipher is %s, want %s", tls.CipherSuiteName(state.CipherSuite), c.Cipher())
		}
		if http2 && state.NegotiatedProtocol != "h2" {
			return errors.New("HTTP/2 was not offered")
		}
		return nil
	}
	return &http.Client{Timeout: client.Timeout, Transport: &http.Transport{
		DisableKeepAlives: true, Protocols: &protocols,
		TLSClientConfig: &tls.Config{RootCAs: c.roots, VerifyConnection: verify},
	}}
}
