package gateway_test

import (
	"encoding/binary"
	"io"
	"testing"
)

// These tests write HTTP/2 frames by hand, to say what a well-behaved client never would.

const (
	headersFrame, resetFrame, settingsFrame = 1, 3, 4
	endStream, endHeaders                   = 1, 4
)

func (p *peer) frame(kind, flags byte, stream uint32, payload []byte) {
	head := binary.BigEndian.AppendUint32([]byte{0, byte(len(payload) >> 8), byte(len(payload)), kind, flags}, stream)
	_, err := p.conn.Write(append(head, payload...))
	must(p.t, err)
}

// requestHTTP2 opens the connection with one request that has no body. Its fields come as names and values in turn.
func (p *peer) requestHTTP2(fields ...string) {
	p.send("PRI * HTTP/2.0\n\nSM\n\n")
	p.frame(settingsFrame, 0, 0, nil)
	var block []byte
	for i, text := range append([]string{":scheme", "http"}, fields...) {
		if i%2 == 0 {
			block = append(block, 0) // a literal field, in HPACK
		}
		block = append(append(block, byte(len(text))), text...)
	}
	p.frame(headersFrame, endStream|endHeaders, 1, block)
}

// outcomeHTTP2 returns "reset", or the status if HPACK's static table has it.
func (p *peer) outcomeHTTP2() string {
	for {
		var head [9]byte
		_, err := io.ReadFull(p, head[:])
		must(p.t, err)
		payload := make([]byte, binary.BigEndian.Uint32(head[:])>>8)
		_, err = io.ReadFull(p, payload)
		must(p.t, err)
		switch head[3] {
		case headersFrame:
			return map[byte]string{0x88: "200", 0x8c: "400"}[payload[0]]
		case resetFrame:
			return "reset"
		}
	}
}

func TestHTTP2ToHTTP1(t *testing.T) {
	l := newLine(t, "")
	l.client.requestHTTP2(":method", "POST", ":authority", "h", ":path", "/a%2Fb",
		"cookie", "a=1", "x-z", "1", "cookie", "b=2", "content-length", "5")
	l.server = l.origin.accept()
	l.server.expect("POST /a%2Fb HTTP/1.1\nHost: h\nCookie: a=1; b=2\nX-Z: 1\nContent-Length: 0\n\n")
	l.server.send(ok)
	equal(t, "outcome", l.client.outcomeHTTP2(), "200")
}

func TestHTTP2CannotSmuggle(t *testing.T) {
	t.Parallel()
	o := newOrigin(t)
	r := start(t, bare, o)
	for _, c := range [][5]string{
		{"GET", "h", "/a HTTP/1.1", "a", "b"},
		{"GET / HTTP/1.1", "h", "/", "a", "b"},
		{"GET", "h h", "/", "a", "b"},
		{"GET", "h", "/", "a", "b\r\nContent-Length: 5"},
		{"GET", "h", "/", "a: b", "c"},
		{"POST", "h", "/", "transfer-encoding", "chunked"},
		{"POST", "h", "/", "content_length", "5"},
	} {
		client := r.dial()
		client.requestHTTP2(":method", c[0], ":authority", c[1], ":path", c[2], c[3], c[4])
		if got := client.outcomeHTTP2(); got != "400" && got != "reset" {
			t.Errorf("%q: %s", c, got)
		}
		client.close()
	}
	o.expectNone()
}
