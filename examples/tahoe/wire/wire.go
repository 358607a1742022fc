// Package wire serves HTTPS with few system calls. crypto/tls writes each record of 16 KB by itself, which for a large
// body costs more than encrypting it.
package wire

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"sync"
	"time"
)

const (
	// batch is how many bytes of a body go to the kernel at once.
	batch = 256 << 10
	// patience is how long a client may take over a request's head, or over one batch.
	patience = time.Minute
	// maxConnections bounds those that are open, and so the buffers. Further ones wait in the kernel's queue.
	maxConnections = 4096
)

// buffers have room for a batch with its records' overhead, and the response's head.
var buffers = sync.Pool{New: func() any { return new([batch + 16<<10]byte) }}

// conn is beneath TLS. While it has a buffer, writes go there.
type conn struct {
	net.Conn
	mu     sync.Mutex
	buffer []byte
	// release gives its place to another, and may be called many times.
	release func()
}

func (c *conn) Close() error {
	c.release()
	return c.Conn.Close()
}

func (c *conn) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.buffer != nil {
		c.buffer = append(c.buffer, p...)
		return len(p), nil
	}
	_ = c.SetWriteDeadline(time.Now().Add(patience)) // the write fails as well
	return c.Conn.Write(p)
}

// gather turns the writes that f makes into one.
func (c *conn) gather(f func() error) error {
	buffer := buffers.Get().(*[batch + 16<<10]byte)
	defer buffers.Put(buffer)
	c.mu.Lock()
	c.buffer = buffer[:0]
	c.mu.Unlock()
	err := f()
	c.mu.Lock()
	defer c.mu.Unlock()
	_ = c.SetWriteDeadline(time.Now().Add(patience))
	_, unsent := c.Conn.Write(c.buffer)
	c.buffer = nil
	return errors.Join(err, unsent)
}

// listener has as many connections open as open has room for. It stops waiting for room when done is closed.
type listener struct {
	net.Listener
	open chan struct{}
	done <-chan struct{}
}

func (l listener) Accept() (net.Conn, error) {
	select {
	case l.open <- struct{}{}:
	case <-l.done:
		return nil, net.ErrClosed
	}
	c, err := l.Listener.Accept()
	if err != nil {
		<-l.open
		return nil, err
	}
	return &conn{Conn: c, release: sync.OnceFunc(func() { <-l.open })}, nil
}

type connKey struct{}

// Serve answers HTTP/1.1 over TLS until ctx ends, and then gives the requests under way five seconds.
func Serve(ctx context.Context, l net.Listener, identity tls.Certificate, handler http.Handler) error {
	server := &http.Server{
		Handler: handler, ReadHeaderTimeout: patience, IdleTimeout: 2 * patience, MaxHeaderBytes: 64 << 10,
		ConnContext: func(ctx context.Context, c net.Conn) context.Context {
			return context.WithValue(ctx, connKey{}, c.(*tls.Conn).NetConn())
		},
	}
	l = listener{l, make(chan struct{}, maxConnections), ctx.Done()}
	failed := make(chan error, 1)
	go func() {
		failed <- server.Serve(tls.NewListener(l, &tls.Config{Certificates: []tls.Certificate{identity}, DynamicRecordSizingDisabled: true}))
	}()
	select {
	case err := <-failed:
		if ctx.Err() == nil {
			return err
		}
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	_ = server.Shutdown(grace) // Close ends what is left
	return server.Close()
}

// Write sends the next piece of the body of a response, whose request came through Serve.
func Write(w http.ResponseWriter, r *http.Request, piece []byte) error {
	c := r.Context().Value(connKey{}).(*conn)
	for len(piece) > 0 {
		n := min(len(piece), batch)
		err := c.gather(func() error {
			if _, err := w.Write(piece[:n]); err != nil {
				return err
			}
			return http.NewResponseController(w).Flush()
		})
		if err != nil {
			return err
		}
		piece = piece[n:]
	}
	return nil
}
