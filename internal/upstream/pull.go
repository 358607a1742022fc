package upstream

import (
	"errors"
	"io"
	"net/http"
	"sync"

	"graft/internal/sock"
)

// puller is an Upload as the body of a net/http request, which reads it from a goroutine of its own.
type puller struct {
	upload  *Upload
	watch   *sock.Watch
	trailer http.Header
	earlier <-chan struct{}
	done    chan struct{}

	mu     sync.Mutex // held during a Read
	begun  bool
	closed bool
	piece  []byte
}

// keptForGoAway is how much is kept even of a write, which can be sent again if its server says that it did not take it.
const keptForGoAway = 64 << 10

// pull is start for a destination that reads. Nothing is taken from the source before the first Read, so a server that
// cannot be reached costs none of the body.
func (u *Upload) pull(watch *sock.Watch, trailer http.Header) io.ReadCloser {
	p := &puller{upload: u, watch: watch, trailer: trailer, earlier: u.done, done: make(chan struct{})}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.target, u.sent, u.replied, u.done, u.puller = p, false, false, p.done, p
	u.limit = max(u.limit, keptForGoAway)
	return p
}

func (p *puller) Read(to []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return 0, errCanceled
	}
	// Being asked for more means that the server has taken some, and it gets a whole timeout to take what it is given.
	p.watch.Renew()
	defer p.watch.Renew()
	p.begin()
	if len(p.piece) == 0 {
		var err error
		if p.piece, err = p.upload.next(p); err != nil {
			if errors.Is(err, io.EOF) && p.trailer != nil {
				p.upload.trailer.AddToMap(p.trailer, "")
			}
			return 0, err
		}
	}
	n := copy(to, p.piece)
	p.piece = p.piece[n:]
	return n, nil
}

func (p *puller) begin() {
	if p.begun {
		return
	}
	if p.begun = true; p.earlier != nil {
		<-p.earlier
	}
	p.upload.mu.Lock()
	p.piece = p.upload.kept
	p.upload.mu.Unlock()
}

// Close must not wait for a Read, which can be blocked on the client.
func (p *puller) Close() error {
	go func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if !p.closed {
			p.closed = true
			p.begin()
			close(p.done)
		}
	}()
	return nil
}

// abandon has nothing to do: the error from Read resets the stream.
func (*puller) abandon(error, bool) {}
