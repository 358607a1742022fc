package storage

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/fxamacker/cbor/v2"
)

// Node is a storage node as its clients see it, be it Tahoe's own or a Server.
type Node struct {
	Address string

	authorization string
	transport     *http.Transport
}

// Pin returns the identity that a NURL gives to the holder of a certificate.
func Pin(c *x509.Certificate) string {
	hash := sha256.Sum256(c.RawSubjectPublicKeyInfo)
	return base64.RawURLEncoding.EncodeToString(hash[:])
}

// Pinned returns the TLS settings that trust only the node with a Pin.
func Pinned(pin string) *tls.Config {
	return &tls.Config{
		InsecureSkipVerify: true, // No authority vouches for a node. Its key is pinned instead.
		VerifyConnection: func(state tls.ConnectionState) error {
			c := state.PeerCertificates[0]
			if now := time.Now(); now.Before(c.NotBefore) || now.After(c.NotAfter) {
				return errors.New("the node's certificate is not valid now")
			}
			if Pin(c) != pin {
				return errors.New("the node's key is not the one in its NURL")
			}
			return nil
		},
	}
}

// NewNode takes a NURL: pb://PIN@HOST:PORT/SWISSNUM#v=1. It connects when it is first used.
func NewNode(nurl string) (*Node, error) {
	u, err := url.Parse(strings.Replace(nurl, "@tcp:", "@", 1))
	if err != nil || u.Scheme != "pb" || u.Fragment != "v=1" || u.User.Username() == "" || u.Port() == "" || len(u.Path) < 2 {
		return nil, errors.New("a NURL must look like pb://PIN@HOST:PORT/SWISSNUM#v=1") // it is secret, and so not quoted
	}
	return &Node{Address: u.Host, authorization: authorization(u.Path[1:]), transport: &http.Transport{
		TLSClientConfig: Pinned(u.User.Username()), TLSHandshakeTimeout: 10 * time.Second, DisableCompression: true,
		MaxIdleConnsPerHost: 64, IdleConnTimeout: 30 * time.Second, MaxResponseHeaderBytes: 64 << 10,
	}}, nil
}

func (n *Node) get(ctx context.Context, path, field, value string) (*http.Response, error) {
	r, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+n.Address+prefix+path, nil)
	if err != nil {
		return nil, err
	}
	r.Header = http.Header{"Authorization": {n.authorization}, field: {value}}
	return n.transport.RoundTrip(r)
}

// Shares returns the numbers of the node's shares of a file.
func (n *Node) Shares(ctx context.Context, index string) (numbers []int, err error) {
	resp, err := n.get(ctx, index+"/shares", "Accept", cborType)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, 4<<10))
	if err != nil {
		return nil, err
	}
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the node answered %d", resp.StatusCode)
	}
	if err := cbor.Unmarshal(body, &numbers); err != nil {
		return nil, fmt.Errorf("the node's list of shares: %w", err)
	}
	return numbers, nil
}

// Read streams some bytes of a share, or fewer where it ends.
func (n *Node) Read(ctx context.Context, index string, share int, offset, length int64) (io.ReadCloser, error) {
	resp, err := n.get(ctx, fmt.Sprint(index, "/", share), "Range", fmt.Sprintf("bytes=%d-%d", offset, offset+length-1))
	if err != nil {
		return nil, err
	}
	if resp.StatusCode != http.StatusPartialContent && resp.StatusCode != http.StatusNoContent {
		resp.Body.Close()
		return nil, fmt.Errorf("the node answered %d", resp.StatusCode)
	}
	return resp.Body, nil
}
