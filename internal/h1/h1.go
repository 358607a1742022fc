// Package h1 is the HTTP/1.1 codec (RFC 9112). It turns bytes into messages and back, and knows no sockets.
//
// Fields keep their order, case and spacing. Framing does not pass through: it is decoded strictly and written
// afresh, so the next hop never gets a message that it could frame differently.
//
// A Reader or Writer borrows a buffer only while it has bytes in it, and allocates nothing once a message's own
// storage has grown to size.
package h1

import "sync"

// Limits on what a peer may send.
const (
	MaxLine   = 32 << 10  // a request line; past it, 414
	MaxHead   = 128 << 10 // a head or a trailer section; past it, 431
	MaxFields = 4096      // fields in either; past it, 431

	maxChunkLine = 4 << 10
)

// Error is a message that breaks the protocol or a limit. Its text holds nothing that the peer sent.
type Error struct {
	// Status is the answer that a request gets for it.
	Status int
	Cause  string
}

func (e *Error) Error() string { return e.Cause }

var (
	errRequestLine    = &Error{400, "malformed request line"}
	errTarget         = &Error{400, "malformed request target"}
	errStatusLine     = &Error{400, "malformed status line"}
	errField          = &Error{400, "malformed header field"}
	errFolded         = &Error{400, "header field folded over several lines"}
	errHost           = &Error{400, "missing, repeated or malformed Host"}
	errLength         = &Error{400, "malformed or conflicting Content-Length"}
	errBothFramings   = &Error{400, "both Content-Length and Transfer-Encoding"}
	errCoding         = &Error{400, "malformed Transfer-Encoding"}
	errDisguised      = &Error{400, "Content-Length or Transfer-Encoding spelt with an underscore"}
	errChunk          = &Error{400, "malformed chunk"}
	errLineTooLong    = &Error{414, "request line longer than 32 KB"}
	errHeadTooLarge   = &Error{431, "header fields larger than 128 KB"}
	errTooManyFields  = &Error{431, "more than 4096 header fields"}
	errUnknownCoding  = &Error{501, "transfer coding other than chunked"}
	errConnect        = &Error{501, "CONNECT is for forward proxies"}
	errUnknownVersion = &Error{505, "only HTTP/1.0 and HTTP/1.1 are spoken here"}
)

// ErrHTTP2 is the start of HTTP/2 in clear text. To a caller that does not speak it, it is an *Error like any other.
var ErrHTTP2 = &Error{505, "HTTP/2 is not spoken here"}

// bufferPool lends buffers of one size.
type bufferPool struct {
	size int
	pool sync.Pool
}

type buffer struct {
	bytes []byte
	home  *bufferPool
}

// Most messages fit a small buffer whole. A body that does not is read in large pieces, to save system calls.
var (
	smallBuffers = &bufferPool{size: 16 << 10}
	largeBuffers = &bufferPool{size: 64 << 10}
)

func (p *bufferPool) get() *buffer {
	if b, ok := p.pool.Get().(*buffer); ok {
		return b
	}
	return &buffer{make([]byte, p.size), p}
}

func (b *buffer) release() { b.home.pool.Put(b) }
