package upstream

import (
	"errors"
	"io"
	"sync"

	"graft/internal/message"
)

// inlineSize is how much of a body is written together with its head, before the response is listened for. It is
// less than any socket holds, so that write cannot block on a server that answers without reading.
const inlineSize = 16 << 10

// destination is where an Upload is going.
type destination interface {
	// abandon tells it that the body will not be completed. It must not block.
	abandon(err error, replied bool)
}

// Upload is a request's body on its way to a server. It keeps the start of the body, so that the request can be sent
// again, and streams the rest from a goroutine while the response arrives. It can be reused after Wait.
type Upload struct {
	source message.Source
	limit  int
	empty  bool // there is no body, so no other goroutine has a part in it and the lock is not needed

	mu      sync.Mutex
	left    int64 // bytes still to come, if the length is known
	kept    []byte
	trailer message.Header
	lost    bool          // kept is not all that was read
	read    bool          // source has ended
	err     error         // why source failed
	reading bool          // a goroutine is waiting on source
	started bool          // source has yielded something
	sent    bool          // the whole body was written to target
	size    int64         // bytes read
	early   bool          // the response began before the body had been read
	target  destination   // where it goes; nil once that call is over
	puller  *puller       // the latest, if the destination reads
	replied bool          // the response has begun
	done    chan struct{} // closed when the last goroutine has ended; nil if none was started
}

// Reset begins a body of the given length, of which up to limit bytes are kept. What has already arrived is taken at
// once, so an error in it is returned before any server sees the request.
func (u *Upload) Reset(source message.Source, length int64, limit int) error {
	kept := u.kept[:0]
	if cap(kept) > 2*inlineSize {
		kept = nil
	}
	*u = Upload{source: source, limit: limit, empty: length == 0, left: length, kept: kept, read: length == 0}
	for !u.read && u.err == nil && source.Ready() {
		u.take(source.Next())
	}
	return u.err
}

// ResetTo begins a body that is already whole. The arguments must outlast Wait.
func (u *Upload) ResetTo(body []byte, trailer message.Header) {
	*u = Upload{kept: body[:len(body):len(body)], trailer: trailer, read: true, limit: len(body)}
}

// Fill reads the body before any call is made, until it has ended or more than limit bytes are kept. It returns what is
// kept, all of which is still sent.
func (u *Upload) Fill(limit int) (body []byte, whole bool, err error) {
	for !u.read && u.err == nil && len(u.kept) <= limit {
		u.take(u.source.Next())
	}
	return u.kept, u.read && len(u.kept) <= limit, u.err
}

func (u *Upload) take(piece []byte, err error) {
	u.started = true
	switch {
	case errors.Is(err, io.EOF):
		u.read, u.trailer = true, u.source.Trailer()
	case err != nil:
		u.err = err
	default:
		// The server can answer as soon as it has the last byte, and by then the body has to count as read.
		u.left, u.size = u.left-int64(len(piece)), u.size+int64(len(piece))
		if u.read = u.left == 0; !u.lost {
			u.kept = append(u.kept, piece...)
		}
	}
}

// Whole returns the body and its trailer, if all of it was read and kept.
func (u *Upload) Whole() (body []byte, trailer message.Header, ok bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.kept, u.trailer, u.read && !u.lost
}

// Read reports whether the sender has sent all of the body.
func (u *Upload) Read() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.read
}

// Size returns how many bytes of the body have been read.
func (u *Upload) Size() int64 {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.size
}

// Rewind reports whether the body can be sent from its start once more, and if so stops sending it to the last call.
func (u *Upload) Rewind() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.lost || u.err != nil {
		return false
	}
	u.target = nil
	return true
}

// Wait returns when the source is no longer being read.
func (u *Upload) Wait() {
	if u.done != nil {
		<-u.done
	}
}

// start sends the head that c holds, and the body after it. It returns an error only from that first write.
func (u *Upload) start(c *conn) error {
	if u.empty {
		err := c.writer.End(nil)
		u.sent = err == nil
		return err
	}
	u.mu.Lock()
	u.target, u.sent, u.replied = c, false, false
	inline := u.kept[:min(len(u.kept), inlineSize)]
	whole := u.read && len(inline) == len(u.kept)
	u.mu.Unlock()

	if err := c.writer.Write(inline); err != nil {
		return err
	}
	if whole {
		err := c.writer.End(u.trailer)
		u.setSent(c, err)
		return err
	}
	if err := c.writer.Flush(); err != nil {
		return err
	}
	earlier, done := u.done, make(chan struct{})
	u.done = done
	go func() {
		defer close(done)
		if earlier != nil {
			<-earlier // it may still be waiting on the source, and keeps what it gets
		}
		u.stream(c, len(inline))
	}()
	return nil
}

// stream writes the body from offset on. It stops quietly if a write fails: the response, or the lack of one, tells why.
func (u *Upload) stream(c *conn, offset int) {
	u.mu.Lock()
	piece := u.kept[offset:]
	u.mu.Unlock()
	for c.writer.Write(piece) == nil {
		if !u.Read() && !u.source.Ready() && c.writer.Flush() != nil {
			return
		}
		var err error
		if piece, err = u.next(c); err != nil {
			if errors.Is(err, io.EOF) {
				u.setSent(c, c.writer.End(u.trailer))
			}
			return
		}
	}
}

func (u *Upload) next(c destination) ([]byte, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	var piece []byte
	if !u.read && u.err == nil && u.target == c {
		u.lost = u.lost || len(u.kept) > u.limit || u.limit == 0
		u.reading = true
		u.mu.Unlock()
		got, err := u.source.Next()
		u.mu.Lock()
		u.reading, piece = false, got
		u.take(got, err)
	}
	switch {
	case u.target != c:
		return nil, errCanceled
	case u.err != nil:
		c.abandon(u.err, u.replied)
		return nil, u.err
	case len(piece) == 0:
		return nil, io.EOF
	}
	return piece, nil
}

func (u *Upload) setSent(c destination, err error) {
	u.mu.Lock()
	u.sent = err == nil && u.target == c
	u.mu.Unlock()
}

// awaited reports whether the server's silence is explained by the sender's. One that waits for a 100 is no excuse.
func (u *Upload) awaited(expecting bool) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.reading && (u.started || !expecting)
}

func (u *Upload) setReplied() {
	if u.empty {
		return
	}
	u.mu.Lock()
	u.replied, u.early = true, !u.read
	u.mu.Unlock()
}

// stop ends the sending. It returns the source's error if it had one, and whether the server is known to have had the
// whole body before it answered. If not, it may never read the body, and take it for the next request.
func (u *Upload) stop() (taken bool, err error) {
	if u.empty {
		return u.sent, nil
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.target = nil; u.puller != nil {
		_ = u.puller.Close() // net/http may never
		u.puller = nil
	}
	return u.sent && !u.early, u.err
}
