package h1

import (
	"strconv"

	"graft/internal/message"
)

// Output is where a Writer sends its bytes.
type Output interface {
	// WriteParts writes three slices as one, and returns how many bytes went.
	WriteParts(first, second, third []byte) (int, error)
}

// Writer encodes the messages of one connection. After a head it is the message.Sink of that message's body. It holds
// bytes back until Flush or End, so that a small message is one write.
type Writer struct {
	out     Output
	buffer  *buffer
	held    []byte // in buffer, unless a large head has outgrown it
	chunked bool
	sent    int64
}

// Reset drops all state and held bytes, and writes to out.
func (w *Writer) Reset(out Output) {
	w.release()
	*w = Writer{out: out}
}

// Sent returns how many bytes the Output has taken since the last head was written.
func (w *Writer) Sent() int64 { return w.sent }

// Chunked reports whether the body under way is sent in chunks.
func (w *Writer) Chunked() bool { return w.chunked }

// WriteRequest starts a request, always as HTTP/1.1. last announces that the connection ends with its response.
func (w *Writer) WriteRequest(req *message.Request, last bool) {
	b := append(w.begin(), req.Method...)
	b = append(append(append(b, ' '), req.Target...), " HTTP/1.1\r\n"...)
	b = appendFields(b, req.Header)
	if w.chunked = req.Length == message.Unknown; w.chunked {
		b = append(b, chunkedField...)
	}
	switch {
	case req.Upgrade:
		b = append(b, upgradeField...)
	case last:
		b = append(b, closeField...)
	}
	w.held, w.sent = append(b, "\r\n"...), 0
}

// WriteResponse starts a response to req. last announces that the connection ends with it. The result says whether
// it has to end, which it also does when nothing else can tell an HTTP/1.0 client where the body stops.
func (w *Writer) WriteResponse(resp *message.Response, req *message.Request, last bool) bool {
	status := resp.Status
	b := append(w.begin(), "HTTP/1.1 "...)
	b = append(b, byte('0'+status/100), byte('0'+status/10%10), byte('0'+status%10), ' ')
	b = append(append(b, resp.Reason...), "\r\n"...)
	b = appendFields(b, resp.Header)
	w.chunked = resp.Length == message.Unknown && !req.Old
	if w.chunked || resp.Chunked && !req.Old && status >= 200 && status != 204 {
		b = append(b, chunkedField...)
	}
	last = last || resp.Length == message.Unknown && req.Old
	switch {
	case status == 101:
		b = append(b, upgradeField...)
	case status < 200:
	case last:
		b = append(b, closeField...)
	case req.Old:
		b = append(b, "Connection: keep-alive\r\n"...)
	}
	w.held, w.sent = append(b, "\r\n"...), 0
	return last
}

const (
	chunkedField = "Transfer-Encoding: chunked\r\n"
	upgradeField = "Connection: Upgrade\r\n"
	closeField   = "Connection: close\r\n"
)

var crlf = []byte("\r\n")

// Write implements message.Sink.
func (w *Writer) Write(piece []byte) error {
	if len(piece) == 0 {
		return nil // as a chunk, it would end the body
	}
	var end []byte
	w.held = w.begin()
	if w.chunked {
		w.held, end = append(strconv.AppendInt(w.held, int64(len(piece)), 16), crlf...), crlf
	}
	// Room is left for the next size line or the last chunk.
	if len(w.held)+len(piece)+32 > smallBuffers.size {
		return w.wrote(w.out.WriteParts(w.held, piece, end))
	}
	w.held = append(append(w.held, piece...), end...)
	return nil
}

// Flush implements message.Sink.
func (w *Writer) Flush() error {
	if w.buffer == nil {
		return nil
	}
	return w.wrote(w.out.WriteParts(w.held, nil, nil))
}

// End implements message.Sink. Only chunks can carry a trailer.
func (w *Writer) End(trailer message.Header) error {
	if w.chunked {
		w.chunked = false
		w.held = append(appendFields(append(w.begin(), "0\r\n"...), trailer), crlf...)
	}
	if w.buffer == nil {
		return nil
	}
	return w.wrote(w.out.WriteParts(w.held, nil, nil))
}

// begin returns the held bytes, in a buffer.
func (w *Writer) begin() []byte {
	if w.buffer == nil {
		w.buffer = smallBuffers.get()
		w.held = w.buffer.bytes[:0]
	}
	return w.held
}

// wrote takes the result of writing the held bytes. Its callers write for themselves, since each function that is under way
// during a system call costs a mispredicted return.
func (w *Writer) wrote(n int, err error) error {
	w.sent += int64(n)
	w.release()
	return err
}

func (w *Writer) release() {
	if w.buffer != nil {
		w.buffer.release()
		w.buffer, w.held = nil, nil
	}
}

func appendFields(b []byte, header message.Header) []byte {
	for i := range header {
		if f := &header[i]; f.Line != nil {
			b = append(b, f.Line...)
		} else {
			b = append(append(append(b, f.Name...), ": "...), f.Value...)
		}
		b = append(b, "\r\n"...)
	}
	return b
}
