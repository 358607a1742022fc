package h1

import (
	"bytes"
	"errors"
	"io"
	"os"

	"graft/internal/message"
)

// trickle is an Input that yields its bytes a few at a time. If it stalls, every other wait times out.
type trickle struct {
	rest            []byte
	step            int
	stalls, stalled bool
}

func (t *trickle) WaitRead() error {
	if t.stalled = t.stalls && !t.stalled; t.stalled {
		return os.ErrDeadlineExceeded
	}
	return nil
}

func (t *trickle) TryRead(p []byte) (int, error) {
	if len(t.rest) == 0 {
		return 0, io.EOF
	}
	n := copy(p, t.rest[:min(t.step, len(t.rest))])
	t.rest = t.rest[n:]
	return n, nil
}

type sink struct{ bytes.Buffer }

func (s *sink) WriteParts(first, second, third []byte) (int, error) {
	return s.Write(bytes.Join([][]byte{first, second, third}, nil))
}

// persist repeats a call for as long as it times out.
func persist(call func() error) error {
	for {
		if err := call(); !errors.Is(err, os.ErrDeadlineExceeded) {
			return err
		}
	}
}

// relayed is what became of the first message of some input on its way through a Reader and a Writer.
type relayed struct {
	err     error
	body    string
	encoded string
	rest    int // bytes of input after the message
}

// relay reads a head with start, which also writes it, and then passes the body on as one piece.
func relay(input []byte, step int, stalls bool, start func(*Reader, *Writer) error) (out relayed) {
	in := &trickle{rest: input, step: step, stalls: stalls}
	var r Reader
	var w Writer
	var encoded sink
	r.Reset(in)
	w.Reset(&encoded)
	if out.err = persist(func() error { return start(&r, &w) }); out.err != nil {
		return out
	}
	var body []byte
	for out.err == nil {
		out.err = persist(func() error {
			piece, err := r.Next()
			body = append(body, piece...)
			return err
		})
	}
	if !errors.Is(out.err, io.EOF) {
		return relayed{err: out.err}
	}
	err := errors.Join(w.Write(body), w.End(r.Trailer()))
	return relayed{err, string(body), encoded.String(), len(in.rest) + r.Buffered()}
}

func relayRequest(input []byte, step int, stalls bool) (*message.Request, relayed) {
	req := new(message.Request)
	return req, relay(input, step, stalls, func(r *Reader, w *Writer) error {
		err := r.ReadRequest(req)
		if err == nil {
			w.WriteRequest(req, false)
		}
		return err
	})
}

func relayResponse(input []byte, step int, stalls bool) (*message.Response, relayed) {
	resp := new(message.Response)
	return resp, relay(input, step, stalls, func(r *Reader, w *Writer) error {
		err := r.ReadResponse(resp, false)
		if err == nil {
			w.WriteResponse(resp, new(message.Request), false)
		}
		return err
	})
}
