package upstream

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"graft/internal/h1"
	"graft/internal/sock"
)

// An HTTP/2 connection pins no worker and is costly to make, so it is kept for longer than IdleTimeout would. A ping finds
// out one that has died under a silent stream; gRPC servers by default take pings more than five minutes apart, and close on more.
const (
	linkIdle = 90 * time.Second
	linkPing = 6 * time.Minute
)

// link is an HTTP/2 connection to a server. Links are not left to http.Transport, which sends a request again by rules of its
// own, even after a server may have run it.
type link struct {
	sock.Std
	client *http.ClientConn
	ip     netip.Addr
	reads  atomic.Uint64

	streams int // guarded by links.mu, as is retired
	retired bool
}

func (l *link) Read(p []byte) (int, error) {
	defer l.reads.Add(1)
	return l.Std.Read(p)
}

// links are the HTTP/2 connections to one server.
type links struct {
	mu      sync.Mutex
	list    []*link
	dialing *linkDial // one at a time, since a connection serves all who wait for it
}

type linkDial struct {
	done chan struct{}
	err  error
}

// link returns a connection with a stream reserved on it, to be released. reused is false if the caller had to wait for it.
func (s *server) link(ctx context.Context, connect, write time.Duration) (l *link, reused bool, err error) {
	for reused = true; ; reused = false {
		l, dial := s.reserve(connect, write)
		if l != nil {
			return l, reused, nil
		}
		select {
		case <-ctx.Done():
			return nil, false, context.Cause(ctx)
		case <-dial.done:
		}
		if dial.err != nil {
			return nil, false, dial.err
		}
	}
}

func (s *server) reserve(connect, write time.Duration) (*link, *linkDial) {
	ls := &s.links
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.retire(func(l *link) bool { return l.client.Err() != nil || !s.lists(l.ip) })
	for _, l := range ls.list {
		if l.client.Reserve() == nil {
			l.streams++
			return l, nil
		}
	}
	if ls.dialing == nil {
		dial := &linkDial{done: make(chan struct{})}
		ls.dialing = dial
		go func() {
			defer close(dial.done)
			l, err := s.dialLink(connect, write)
			ls.mu.Lock()
			defer ls.mu.Unlock()
			if ls.dialing, dial.err = nil, err; err == nil && l.client.Available() == 0 {
				dial.err = errNoHTTP2 // it closed at once, and dialling on would never end
				go l.client.Close()
			} else if err == nil {
				ls.list = append(ls.list, l)
			}
		}()
	}
	return nil, ls.dialing
}

func (s *server) dialLink(connect, write time.Duration) (*link, error) {
	socket, ip, err := s.dial(connect, true, func(*sock.Conn) {})
	if err != nil {
		return nil, err
	}
	socket.SetWriteTimeout(write)
	l := &link{Std: sock.Std{Conn: socket}, ip: ip}
	// net/http takes the connection to be clear text, since TLS is inside the socket.
	transport := &http.Transport{
		DialContext: func(context.Context, string, string) (net.Conn, error) { return l, nil },
		Protocols:   new(http.Protocols), DisableCompression: true, IdleConnTimeout: linkIdle, MaxResponseHeaderBytes: h1.MaxHead,
		HTTP2: &http.HTTP2Config{SendPingTimeout: linkPing, MaxReceiveBufferPerStream: 256 << 10},
	}
	transport.Protocols.SetUnencryptedHTTP2(true)
	if l.client, err = transport.NewClientConn(context.Background(), "http", "upstream:80"); err != nil {
		_ = socket.Close()
	}
	return l, err
}

// release ends a stream. With retire, the connection gets no more.
func (ls *links) release(l *link, retire bool) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if l.streams--; l.retired && l.streams == 0 {
		_ = l.Close()
	}
	ls.retire(func(other *link) bool { return retire && other == l })
}

// close has each connection end with its last stream.
func (ls *links) close() {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.retire(func(*link) bool { return true })
}

func (ls *links) retire(which func(*link) bool) {
	ls.list = slices.DeleteFunc(ls.list, func(l *link) bool {
		if l.retired = which(l); l.retired && l.streams == 0 {
			_ = l.Close()
		}
		return l.retired
	})
}
