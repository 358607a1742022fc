// Package trace has request ids, W3C trace context, and the export of spans over OTLP/HTTP.
//
// It does without the OpenTelemetry SDK, which allocates for every span and would cost memory even when unused.
package trace

import (
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"
)

// Flags of a Context.
const (
	Sampled = 1 << iota
	// Random says that the trace id is random in at least its last seven bytes.
	Random
)

// Context is the content of a traceparent field (https://www.w3.org/TR/trace-context-2/).
type Context struct {
	Trace [16]byte
	Span  [8]byte
	Flags byte
}

// Size is the length of a Context as text.
const Size = 55

// Parse reads a traceparent. A later version may have more after a dash, and flags that are not known are dropped.
func Parse(text []byte) (c Context, ok bool) {
	if len(text) < Size || text[2] != '-' || text[35] != '-' || text[52] != '-' {
		return Context{}, false
	}
	var version, flags [1]byte
	ok = decode(version[:], text) && decode(c.Trace[:], text[3:]) && decode(c.Span[:], text[36:]) && decode(flags[:], text[53:])
	if !ok || version[0] == 0xff || len(text) > Size && (version[0] == 0 || text[Size] != '-') ||
		c.Trace == [16]byte{} || c.Span == [8]byte{} {
		return Context{}, false
	}
	c.Flags = flags[0] & (Sampled | Random)
	return c, true
}

// decode fills to from the start of text. Unlike package hex, the standard takes no capitals.
func decode(to, text []byte) bool {
	for i, c := range text[:2*len(to)] {
		switch {
		case '0' <= c && c <= '9':
			c -= '0'
		case 'a' <= c && c <= 'f':
			c -= 'a' - 10
		default:
			return false
		}
		to[i/2] = to[i/2]<<4 | c
	}
	return true
}

// New starts a trace.
func New(sampled bool) Context {
	c := Context{Flags: Random}
	if sampled {
		c.Flags |= Sampled
	}
	fill(c.Trace[:8])
	fill(c.Trace[8:])
	return c.Child()
}

// Child returns a new span of the same trace.
func (c Context) Child() Context {
	fill(c.Span[:])
	return c
}

// fill makes eight random bytes that are not all zero. The runtime's generator is ChaCha8, seeded by the system.
func fill(to []byte) { binary.BigEndian.PutUint64(to, max(rand.Uint64(), 1)) }

// Append appends c as a traceparent.
func (c *Context) Append(b []byte) []byte {
	b = hex.AppendEncode(append(b, "00-"...), c.Trace[:])
	b = hex.AppendEncode(append(b, '-'), c.Span[:])
	return hex.AppendEncode(append(b, '-'), []byte{c.Flags})
}

// ID returns the trace id in a valid traceparent.
func ID(traceparent []byte) []byte { return traceparent[3:35] }

// AppendRequestID appends a random UUID (RFC 9562, version 4).
func AppendRequestID(b []byte) []byte {
	var id [16]byte
	fill(id[:8])
	fill(id[8:])
	id[6], id[8] = id[6]&0x0f|0x40, id[8]&0x3f|0x80
	b = hex.AppendEncode(b, id[:4])
	for _, part := range [...][]byte{id[4:6], id[6:8], id[8:10], id[10:]} {
		b = hex.AppendEncode(append(b, '-'), part)
	}
	return b
}

// maxRequestID is the longest request id that is taken from a client.
const maxRequestID = 200

// IsRequestID reports whether a client's id is fit for the logs of every service that it will reach.
func IsRequestID(text []byte) bool {
	for _, c := range text {
		switch {
		case '0' <= c && c <= '9', 'a' <= c|0x20 && c|0x20 <= 'z':
		case c == '-', c == '_', c == '.', c == ':', c == '=', c == '+', c == '/', c == ';', c == '@', c == '|':
		default:
			return false
		}
	}
	return len(text) > 0 && len(text) <= maxRequestID
}
