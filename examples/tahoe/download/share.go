package download

import (
	"bytes"
	"context"
	"errors"
	"io"
	"time"

	"graft/examples/tahoe/chk"
)

var errSilent = errors.New("the node is too slow")

// share is one that a read has picked.
type share struct {
	*chk.Share // nil until it is open
	place
	index    string
	ctx      context.Context
	cancel   context.CancelCauseFunc
	patience time.Duration

	// opening gives the stream of blocks, once begin has asked for it.
	opening chan stream
	stream  stream
}

type stream struct {
	body  io.ReadCloser
	err   error
	first int64 // segment
}

func (r *reading) newShare(p place) *share {
	s := &share{place: p, index: r.index, patience: r.patience}
	s.ctx, s.cancel = context.WithCancelCause(r.ctx)
	return s
}

// watch gives up the share unless what it returns is called in time. So time spent on a slow client is not held against a node.
func (s *share) watch() (stop func() bool) {
	return time.AfterFunc(s.patience, func() { s.cancel(errSilent) }).Stop
}

// fetch is a chk.Source.
func (s *share) fetch(offset, length int64) ([]byte, error) {
	defer s.watch()()
	body, err := s.node.Read(s.ctx, s.index, s.number, offset, length)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	// Reading up to the body's end keeps its connection.
	data := bytes.NewBuffer(make([]byte, 0, length+bytes.MinRead))
	_, err = data.ReadFrom(io.LimitReader(body, length+1))
	return data.Bytes()[:min(int64(data.Len()), length)], err
}

// begin asks for the blocks of some segments, unless they are on their way.
func (s *share) begin(first, last int64) {
	if s.opening != nil || s.stream.body != nil {
		return
	}
	offset, length := s.Blocks(first, last)
	if held := s.Held(offset, length); held != nil {
		s.stream = stream{body: io.NopCloser(bytes.NewReader(held)), first: first}
		return
	}
	opening := make(chan stream, 1)
	s.opening = opening
	go func() {
		body, err := s.node.Read(s.ctx, s.index, s.number, offset, length)
		opening <- stream{body, err, first}
	}()
}

// readBlock reads and verifies the block of a segment, which follows that of the last call.
func (s *share) readBlock(segment, last int64, block []byte) error {
	err := s.receive(segment, last, block)
	if err != nil && s.stream.body != nil && s.stream.first < segment && s.ctx.Err() == nil {
		// A node may hang up on a stream that a slow client holds back. One that got somewhere is taken up again.
		s.stream.body.Close()
		s.stream = stream{}
		err = s.receive(segment, last, block)
	}
	if err != nil {
		return err
	}
	return s.CheckBlock(segment, block)
}

func (s *share) receive(segment, last int64, block []byte) error {
	defer s.watch()()
	if s.begin(segment, last); s.opening != nil {
		s.stream, s.opening = <-s.opening, nil
	}
	if s.stream.err != nil {
		return s.stream.err
	}
	_, err := io.ReadFull(s.stream.body, block)
	if err == nil && segment == last {
		_, _ = s.stream.body.Read(make([]byte, 1)) // meeting the end keeps the connection
	}
	return err
}

// close ends the share's requests, including a stream that is still being opened.
func (s *share) close() {
	s.cancel(nil)
	if s.stream.body != nil {
		s.stream.body.Close()
	}
}
