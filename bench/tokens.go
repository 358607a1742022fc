//go:build linux

package main

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"math/big"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const (
	seenTokens = 1000
	// unseenTokens is more than a contender is sent in its life. Past the last, requests go without one, and fail.
	unseenTokens = 100_000
)

var (
	graftJWT   = contender{name: "graft-jwt", conf: "graft.yaml", command: graftCommand, isGraft: true, carries: true, verifies: true}
	haproxyJWT = contender{name: "haproxy-jwt", conf: "haproxy.cfg", command: haproxyCommand, carries: true, verifies: true}
	// A plain route that is sent the tokens and ignores them, which shows what their bytes alone cost.
	graftCarrying = contender{name: "graft-carrying", conf: "graft.yaml", command: graftCommand, isGraft: true, carries: true}
	nginxCarrying = contender{name: "nginx-carrying", conf: nginx.conf, command: nginx.command, carries: true}
)

// tokens are RS256 tokens, all of one length, and the key that verifies them.
type tokens struct {
	File, Key string
	Count     int
	// Once means that none is sent twice.
	Once  bool
	spare string // is not in File
}

// tokens returns so many, which it signs when they are first wanted.
func (r *rig) tokens(count int) (*tokens, error) {
	if r.signed != nil && r.signed.Count == count {
		return r.signed, nil
	}
	t := &tokens{File: filepath.Join(r.dir, "tokens"), Key: filepath.Join(r.dir, "tokens.pem"), Count: count, Once: count == unseenTokens}
	key, err := newQuickKey()
	if err != nil {
		return nil, err
	}
	public, err := x509.MarshalPKIXPublicKey(&key.PublicKey)
	if err != nil {
		return nil, err
	}
	f, err := os.Create(t.File)
	if err != nil {
		return nil, err
	}
	lines := bufio.NewWriter(f)
	for user := range count {
		fmt.Fprintln(lines, key.token(user))
	}
	t.spare, r.signed = key.token(count), t
	return t, errors.Join(lines.Flush(), f.Close(), os.WriteFile(t.Key, pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: public}), 0o600))
}

// quickKey is an RSA key of 2048 bits with many small primes. That makes it useless as a secret and several times quicker to
// sign with. Whoever verifies sees only the modulus, and does the usual work.
type quickKey struct {
	rsa.PublicKey
	primes, exponents, weights []*big.Int
}

func newQuickKey() (*quickKey, error) {
	k := &quickKey{PublicKey: rsa.PublicKey{N: big.NewInt(1), E: 65537}}
	for k.N.BitLen() < 2048 {
		bits := 2048 - k.N.BitLen()
		if bits >= 192 {
			bits = 128
		}
		p, err := rand.Prime(rand.Reader, bits)
		if err != nil {
			return nil, err
		}
		product, d := new(big.Int).Mul(k.N, p), new(big.Int).ModInverse(big.NewInt(int64(k.E)), new(big.Int).Sub(p, big.NewInt(1)))
		if left := 2048 - product.BitLen(); d != nil && left == 1 { // no prime is that short
			return newQuickKey()
		} else if d != nil {
			k.N, k.primes, k.exponents = product, append(k.primes, p), append(k.exponents, d)
		}
	}
	for _, p := range k.primes { // by the Chinese remainder theorem
		others := new(big.Int).Div(k.N, p)
		k.weights = append(k.weights, others.Mul(others, new(big.Int).ModInverse(others, p)))
	}
	return k, nil
}

// padding comes before a SHA-256 digest in a signature of 256 bytes (RFC 8017, section 9.2).
var padding = slices.Concat([]byte{1}, bytes.Repeat([]byte{0xff}, 202), []byte("\x00\x30\x31\x30\x0d\x06\x09\x60\x86\x48\x01\x65\x03\x04\x02\x01\x05\x00\x04\x20"))

func (k *quickKey) token(user int) string {
	encode, now := base64.RawURLEncoding.EncodeToString, time.Now().Unix()
	text := encode([]byte(`{"alg":"RS256","typ":"JWT"}`)) + "." + encode(fmt.Appendf(nil,
		`{"iss":"https://id.example.com","aud":"shop","sub":"user-%06d","scope":"orders:read orders:write","iat":%d,"exp":%d}`, user, now, now+3600))
	digest := sha256.Sum256([]byte(text))
	message, sum, part := new(big.Int).SetBytes(slices.Concat(padding, digest[:])), new(big.Int), new(big.Int)
	for i, p := range k.primes {
		sum.Add(sum, part.Mul(part.Exp(part.Mod(message, p), k.exponents[i], p), k.weights[i]))
	}
	return text + "." + encode(sum.Mod(sum, k.N).FillBytes(make([]byte, 256)))
}

// bearer is a transport that adds its token to each request.
type bearer struct {
	http.RoundTripper
	token string
}

func (b bearer) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.Header.Set("Authorization", "Bearer "+b.token)
	return b.RoundTripper.RoundTrip(req)
}

// bearing returns c with a token in place of any that it has.
func bearing(c *http.Client, token string) *http.Client {
	transport := c.Transport
	if b, ok := transport.(bearer); ok {
		transport = b.RoundTripper
	}
	return &http.Client{Transport: bearer{transport, token}, Timeout: c.Timeout}
}

// checkVerifies makes sure that a contender refuses a token whose signature is another's.
func (t *turn) checkVerifies(ctx context.Context) error {
	token := t.setup.Tokens.spare
	forged := token[:strings.LastIndexByte(token, '.')+1] + strings.Repeat("A", 342)
	if _, err := get(ctx, bearing(t.client, forged), t.url(t.work.path), func(*http.Request) {}); err == nil || !strings.Contains(err.Error(), "401") {
		return fmt.Errorf("a forged token must get 401: %w", err)
	}
	return nil
}
