package h1

import (
	"bytes"
	"errors"
	"io"

	"graft/internal/message"
)

// position is where in a body a Reader stands.
type position uint8

const (
	ended position = iota
	counted
	untilClose
	chunkSize
	chunkData
	chunkEnd
	trailerSection
)

type body struct {
	position position
	left     int64 // bytes of the counted body or of the chunk
	err      error
	trailer  message.Header
	storage  []byte // of trailer
}

func (b *body) start(at position, length int64) {
	if at == counted && length == 0 {
		at = ended
	}
	b.position, b.left, b.err, b.trailer = at, length, nil, b.trailer[:0]
}

// Next implements message.Source. A body that is cut short gives io.ErrUnexpectedEOF, and bad chunks an *Error.
func (r *Reader) Next() ([]byte, error) {
	b := &r.body
	switch err := r.Await(); {
	case err != nil:
		return nil, err
	case b.position == ended:
		return nil, io.EOF
	}
	piece := r.unread
	if b.position != untilClose {
		piece = piece[:min(int64(len(piece)), b.left)]
		r.skip(int64(len(piece)))
	}
	r.unread = r.unread[len(piece):]
	return piece, nil
}

// Await returns when Next would not wait, with the error that it would give, unless that is io.EOF.
func (r *Reader) Await() error {
	b := &r.body
	for !r.Ready() {
		pool := largeBuffers
		if b.position == counted && b.left <= int64(smallBuffers.size) {
			pool = smallBuffers
		}
		if err := r.fill(pool); b.position == untilClose && errors.Is(err, io.EOF) {
			b.position = ended
		} else if err != nil {
			return unexpected(err)
		}
	}
	return b.err
}

// Ready implements message.Source.
func (r *Reader) Ready() bool {
	b := &r.body
	for more := true; more && b.err == nil && b.position >= chunkSize && b.position != chunkData; {
		more, b.err = r.readFraming()
	}
	r.releaseIfEmpty()
	switch b.position {
	case counted, untilClose, chunkData:
		return len(r.unread) > 0
	}
	return b.position == ended || b.err != nil
}

// Trailer implements message.Source.
func (r *Reader) Trailer() message.Header { return r.body.trailer }

// Ended reports whether the whole body has been read.
func (r *Reader) Ended() bool { return r.body.position == ended }

// Direct returns how many bytes of the body come next on the Input with no framing and nothing buffered before them.
// A caller that takes them from the Input itself reports so with Taken.
func (r *Reader) Direct() int64 {
	if r.body.position != counted || len(r.unread) > 0 {
		return 0
	}
	return r.body.left
}

// Taken counts n bytes of the body as read.
func (r *Reader) Taken(n int64) {
	r.skip(n)
	r.sip = n > 0
}

func (r *Reader) skip(n int64) {
	b := &r.body
	if b.left -= n; b.left > 0 {
		return
	}
	if b.position == chunkData {
		b.position = chunkEnd
	} else {
		b.position = ended
	}
}

// Upgrade makes all further input one body, for a connection that has switched protocols.
func (r *Reader) Upgrade() { r.body.start(untilClose, 0) }

// readFraming decodes one piece of chunk framing if it is buffered, and reports whether it was. Lines end in CRLF
// alone here: peers that disagree on a bare LF in chunks are a known way to smuggle a request.
func (r *Reader) readFraming() (bool, error) {
	b := &r.body
	switch b.position {
	case chunkEnd:
		n := min(len(r.unread), 2)
		if string(r.unread[:n]) != "\r\n"[:n] {
			return false, errChunk
		}
		if n == 2 {
			r.unread, b.position = r.unread[2:], chunkSize
		}
		return n == 2, nil
	case chunkSize:
		i := bytes.IndexByte(r.unread, '\n')
		if i < 0 && len(r.unread) <= maxChunkLine {
			return false, nil
		}
		if i < 1 || i > maxChunkLine || r.unread[i-1] != '\r' {
			return false, errChunk
		}
		if b.left = parseChunkSize(r.unread[:i-1]); b.left < 0 {
			return false, errChunk
		}
		if r.unread, b.position = r.unread[i+1:], chunkData; b.left == 0 {
			b.position = trailerSection
		}
		return true, nil
	}
	return false, r.readTrailer()
}

// parseChunkSize returns the size on a chunk's first line, or -1. Extensions are for one hop, and are dropped.
func parseChunkSize(line []byte) int64 {
	var size int64
	digits := 0
	for ; digits < len(line) && message.Hex(line[digits]) >= 0; digits++ {
		if size >= 1<<58 {
			return -1
		}
		size = size<<4 | int64(message.Hex(line[digits]))
	}
	extensions := message.Trim(line[digits:])
	if digits == 0 || len(extensions) > 0 && line[digits] != ';' {
		return -1
	}
	for _, c := range extensions {
		if c < ' ' && c != '\t' || c == 0x7f {
			return -1
		}
	}
	return size
}

func (r *Reader) readTrailer() (err error) {
	b := &r.body
	whole := r.gather(&b.storage)
	switch {
	case len(b.storage) > MaxHead:
		return errHeadTooLarge
	case !whole:
		return nil
	case bytes.Count(b.storage, []byte("\n")) != bytes.Count(b.storage, []byte("\r\n")):
		return errChunk
	}
	if b.trailer, _, err = parseFields(b.trailer, b.storage, false); err != nil {
		return err
	}
	b.trailer, b.position = CleanTrailer(b.trailer), ended
	return nil
}

// CleanTrailer removes the fields of framing and routing, which a recipient that merges a trailer into the head must not
// find there (RFC 9110, section 6.5.1).
func CleanTrailer(trailer message.Header) message.Header {
	return trailer.Delete(func(f *message.Field) bool { return roleOf(f.Name) != endToEnd || disguised(f) })
}
