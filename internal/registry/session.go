package registry

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	// connectTimeout limits the dial, and each silence until the server has taken the subscription.
	connectTimeout = 2 * time.Second
	// deadAfter limits silence after that, and each write.
	deadAfter = 3 * pingInterval

	// Waking for a message costs several times as much as handling it, so messages are left to gather for up to
	// readPause. The pause shrinks while more than batchSize bytes gather, or a full socket would hold up a burst.
	readPause = 20 * time.Millisecond
	batchSize = 56 << 10
)

// session is one connection to a NATS server. Messages are handled as they are read, so the server holds whatever
// waits. One goroutine reads, and any may send.
type session struct {
	address string
	socket  *paced
	conn    net.Conn // the socket, or TLS over it
	frames  *frames

	writing sync.Mutex
	pings   uint64 // guarded by writing
	pongs   atomic.Uint64
}

// connect returns a session that has presented its credentials. The connection lasts until ctx ends, which it must.
func connect(ctx context.Context, server string, settings *Settings) (*session, error) {
	u, err := url.Parse(server)
	if err != nil {
		return nil, errors.New("a server's URL is malformed") // the error would quote its password
	}
	address := net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "4222"))
	conn, err := (&net.Dialer{Timeout: connectTimeout}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	raw, err := conn.(syscall.Conn).SyscallConn()
	if err != nil {
		return nil, err
	}
	socket := &paced{Conn: conn, raw: raw}
	s := &session{address: address, socket: socket, conn: socket, frames: newFrames(socket)}
	if err := s.introduce(u, settings); err != nil {
		return nil, fmt.Errorf("%s: %w", address, err)
	}
	return s, nil
}

func (s *session) introduce(u *url.URL, settings *Settings) error {
	f, err := s.frames.next()
	if err != nil {
		return err
	}
	var info struct {
		Required  bool `json:"tls_required"`
		Available bool `json:"tls_available"`
	}
	if f.kind != frameInfo || json.Unmarshal(f.payload, &info) != nil {
		return fmt.Errorf("the server began with %.60q", f.payload)
	}
	secure := settings.TLS || u.Scheme == "tls" || info.Required
	if secure && !info.Required && !info.Available {
		return errors.New("the server does not offer TLS")
	} else if secure {
		if err := s.startTLS(u.Hostname(), settings); err != nil {
			return err
		}
	}
	user, password, token := settings.User, settings.Password, settings.Token
	if inURL, ok := u.User.Password(); ok {
		user, password, token = u.User.Username(), inURL, ""
	} else if u.User != nil {
		user, password, token = "", "", u.User.Username()
	}
	text, _ := json.Marshal(map[string]any{
		"name": "graft", "lang": "go", "protocol": 1, "verbose": false, "pedantic": false, "echo": false, "tls_required": secure,
		"user": user, "pass": password, "auth_token": token,
	})
	s.send("CONNECT " + string(text) + "\r\n")
	return nil
}

func (s *session) startTLS(host string, settings *Settings) error {
	config := &tls.Config{ServerName: host}
	if settings.CA != "" {
		text, err := os.ReadFile(settings.CA)
		if err != nil {
			return err
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(text) {
			return fmt.Errorf("%s holds no certificate in PEM", settings.CA)
		}
	}
	if settings.Cert != "" {
		pair, err := tls.LoadX509KeyPair(settings.Cert, settings.Key)
		if err != nil {
			return err
		}
		config.Certificates = []tls.Certificate{pair}
	}
	conn := tls.Client(s.socket, config)
	s.conn = conn
	s.frames.in.Reset(conn) // which drops anything that came in the clear
	return conn.Handshake()
}

// established is called by the reader once the server has taken the subscription.
func (s *session) established() { s.socket.steady = true }

// send leaves a failure for the reader to find, which may first have the server's reason to read.
func (s *session) send(text string) {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.write(text)
}

func (s *session) write(text string) {
	_ = s.conn.SetWriteDeadline(time.Now().Add(deadAfter))
	if _, err := s.conn.Write([]byte(text)); errors.Is(err, os.ErrDeadlineExceeded) {
		_ = s.socket.Close() // it may hold half a frame
	}
}

func (s *session) publish(subject string, payload []byte) {
	s.send(fmt.Sprintf("PUB %s %d\r\n%s\r\n", subject, len(payload), payload))
}

// ping returns what pongs will be once the server has answered.
func (s *session) ping() uint64 {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.write("PING\r\n")
	s.pings++
	return s.pings
}

// keepPinging gives a server that is well no reason to be silent for deadAfter.
func (s *session) keepPinging(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pingInterval):
			s.ping()
		}
	}
}

// paced is a connection that is read in batches once it is steady, and whose reads fail after a silence.
type paced struct {
	net.Conn
	raw     syscall.RawConn
	steady  bool
	pause   time.Duration
	batch   int  // bytes since the last pause
	drained bool // the last read emptied the socket
}

func (p *paced) Read(b []byte) (int, error) {
	silence := connectTimeout
	if p.steady {
		silence = deadAfter
	}
	if p.steady && p.drained {
		p.pause = min(max(p.pause, readPause/100)*batchSize/time.Duration(max(p.batch, batchSize/2)), readPause)
		p.batch = 0
		// Each message that arrived during the pause would still wake the runtime's poller.
		p.wakeAt(4 * batchSize)
		time.Sleep(p.pause)
		p.wakeAt(1)
	}
	_ = p.SetReadDeadline(time.Now().Add(silence))
	n, err := p.read(b)
	p.batch, p.drained = p.batch+n, n < len(b)
	return n, err
}

func (p *paced) read(b []byte) (n int, err error) {
	waitErr := p.raw.Read(func(fd uintptr) bool {
		n, err = readSocket(fd, b)
		return !errors.Is(err, syscall.EAGAIN)
	})
	if err = cmp.Or(waitErr, err); n == 0 && err == nil {
		err = io.EOF
	}
	return n, err
}

// wakeAt sets how many bytes make the socket readable.
func (p *paced) wakeAt(bytes int32) { _ = p.raw.Control(func(fd uintptr) { setLowWater(fd, bytes) }) }
