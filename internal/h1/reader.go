package h1

import (
	"bytes"
	"errors"
	"io"

	"graft/internal/message"
)

// Input is where a Reader gets its bytes. Waiting is apart from reading so that no buffer is held meanwhile.
type Input interface {
	// WaitRead blocks until TryRead is worth calling.
	WaitRead() error
	// TryRead returns 0 and no error if nothing has arrived.
	TryRead(p []byte) (int, error)
}

// Reader decodes the messages of one connection. Between two heads it is the message.Source of the first one's body.
//
// After a timeout of its Input, the same call can be made again and goes on where it stopped. Any other error is final.
type Reader struct {
	in      Input
	buffer  *buffer
	unread  []byte // the end of what was read into buffer
	section section
	body    body
	// sip makes the next read a small one. A server that sent one large body is likely to send another, and all of that
	// which is read with the head has to be copied.
	sip bool
}

const sipSize = 2 << 10

// Reset drops all state and buffered bytes, and reads from in.
func (r *Reader) Reset(in Input) {
	r.unread = nil
	r.releaseIfEmpty()
	*r = Reader{in: in, body: body{trailer: r.body.trailer[:0], storage: r.body.storage}}
}

// Buffered returns how many bytes have been read from the Input and not yet decoded.
func (r *Reader) Buffered() int { return len(r.unread) }

// Unread returns a copy of the bytes that Buffered counts, for a caller that takes the connection over.
func (r *Reader) Unread() []byte { return bytes.Clone(r.unread) }

// Poll reports whether the next request has begun to arrive, without waiting for it. Empty lines before a request
// are passed over (RFC 9112, section 2.2).
func (r *Reader) Poll() (bool, error) {
	for {
		if r.skipEmptyLines(); len(r.unread) > 0 {
			return true, nil
		}
		if n, err := r.tryFill(smallBuffers); n == 0 {
			return false, err
		}
	}
}

// HasHead reports, after Poll, that ReadRequest will not have to wait. It is quick, and errs by saying no.
func (r *Reader) HasHead() bool {
	n := len(r.unread)
	return n > 4 && string(r.unread[n-4:]) == "\r\n\r\n"
}

func (r *Reader) skipEmptyLines() {
	for len(r.unread) > 0 && (r.unread[0] == '\r' || r.unread[0] == '\n') {
		r.unread = r.unread[1:]
	}
}

// fill waits for more bytes.
func (r *Reader) fill(pool *bufferPool) error {
	r.releaseIfEmpty()
	for {
		if err := r.in.WaitRead(); err != nil {
			return err
		}
		if n, err := r.tryFill(pool); n > 0 || err != nil {
			return err
		}
	}
}

func (r *Reader) tryFill(pool *bufferPool) (int, error) {
	if r.buffer == nil {
		r.buffer = pool.get()
	}
	kept := copy(r.buffer.bytes, r.unread) // at most a part of a chunk's size line
	room := r.buffer.bytes[kept:]
	if r.sip {
		room = room[:sipSize]
	}
	n, err := r.in.TryRead(room)
	r.sip = r.sip && n == 0
	r.unread = r.buffer.bytes[:kept+n]
	r.releaseIfEmpty()
	return n, err
}

func (r *Reader) releaseIfEmpty() {
	if len(r.unread) == 0 && r.buffer != nil {
		r.buffer.release()
		r.buffer, r.unread = nil, nil
	}
}

// section tracks a head or a trailer section while it arrives.
type section struct {
	begun bool
	line  int // where the unfinished line starts
	first int // the length of the first line with its end; 0 until it is whole
}

// gather moves buffered bytes to *text, up to the empty line that ends a section, and reports whether it got there.
func (r *Reader) gather(text *[]byte) bool {
	s := &r.section
	if !s.begun {
		*text, *s = (*text)[:0], section{begun: true}
	}
	offset, taken := len(*text), 0
	for s.begun {
		i := bytes.IndexByte(r.unread[taken:], '\n')
		if i < 0 {
			taken = len(r.unread)
			break
		}
		taken += i + 1
		switch length := offset + taken - s.line; {
		case length == 1, length == 2 && i == 1 && r.unread[taken-2] == '\r', length == 2 && i == 0 && (*text)[offset-1] == '\r':
			s.begun = false
		case s.first == 0:
			s.first = length
		}
		s.line = offset + taken
	}
	*text = append(*text, r.unread[:taken]...)
	r.unread = r.unread[taken:]
	return !s.begun
}

// usualHead is how much of the input is tried as a whole head. A larger try would copy more of a body for nothing.
const usualHead = 2 << 10

// takeUsual moves a head to *text and parses its fields in the same pass, if it is sound, of a usual size and all there. If not,
// it takes nothing, and gather has to find the head's end before parseFields can say what is wrong.
func (r *Reader) takeUsual(text *[]byte, header *message.Header, lenient bool) bool {
	if r.section.begun {
		return false
	}
	head := append((*text)[:0], r.unread[:min(len(r.unread), usualHead)]...)
	end, first := lineEnd(head, 0)
	if *text = head; end <= 0 {
		return false
	}
	fields, size, err := parseFields(*header, head[first:], lenient)
	if err != nil {
		return false
	}
	*text, *header, r.unread, r.section.first = head[:first+size], fields, r.unread[first+size:], first
	return true
}

// firstLine returns the first line of a head, without its end.
func (r *Reader) firstLine(head []byte) []byte {
	end := r.section.first - 1
	if end > 0 && head[end-1] == '\r' {
		end--
	}
	return head[:end:end]
}

// unexpected makes an end of input inside a message an error.
func unexpected(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
