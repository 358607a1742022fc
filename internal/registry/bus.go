package registry

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"net"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	connectTimeout = 2 * time.Second
	connectPause   = 250 * time.Millisecond
	answerTimeout  = 2 * time.Second
	pingInterval   = 5 * time.Second

	// While more than slowAbove bytes wait to be handled, the socket is left unread, and NATS holds the rest.
	slowAbove = 4 << 20
	// Waking for a message costs several times as much as handling it, so messages are left to gather for up to
	// readPause. The pause shrinks while more than batchSize bytes gather, or a full socket would hold up a burst.
	readPause = 20 * time.Millisecond
	batchSize = 56 << 10
)

// bus is the connection to NATS.
type bus struct {
	conn         atomic.Pointer[nats.Conn]
	subscription atomic.Pointer[nats.Subscription]
	connected    atomic.Bool
}

// stayConnected makes one connection after another. The client's own reconnection is not used, as it gives up for good
// on some errors.
func (r *Registry) stayConnected() {
	ctx, cancel := context.WithCancel(context.Background())
	r.running.Go(func() {
		<-r.stop
		cancel()
	})
	id, said := "0-"+strings.ToLower(rand.Text()), time.Time{}
	for {
		connected, err := r.listen(ctx, id)
		if ctx.Err() != nil {
			return
		}
		r.missed.Store(true)
		if connected || time.Since(said) > time.Minute {
			said = time.Now()
			r.log.Warn("NATS is out of reach, so routes are kept as they are", "error", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(connectPause):
		}
	}
}

// listen handles messages until the connection or ctx ends.
func (r *Registry) listen(ctx context.Context, id string) (connected bool, err error) {
	closed := make(chan struct{})
	conn, err := nats.Connect(strings.Join(r.settings.Servers, ","), r.options(ctx, closed)...)
	if err != nil {
		return false, err
	}
	defer conn.Close()
	greeting := r.greeting(id, conn.LocalAddr())
	// One subscription keeps registers and unregisters in order, and with no queue group each router hears them all.
	subscription, err := conn.Subscribe("router.*", func(m *nats.Msg) {
		switch m.Subject {
		case "router.register":
			r.register(m.Data)
		case "router.unregister":
			r.unregister(m.Data)
		case "router.greet":
			_ = m.Respond(greeting)
		}
	})
	if err != nil {
		return false, err
	}
	r.bus.subscription.Store(subscription)
	// A server that forbids the subscription says so before it answers the flush.
	if err := errors.Join(conn.FlushTimeout(answerTimeout), conn.LastError()); err != nil {
		return false, err
	}
	if err := conn.Publish("router.start", greeting); err != nil {
		return false, err
	}
	r.bus.conn.Store(conn)
	r.bus.connected.Store(true)
	defer r.bus.connected.Store(false)
	r.log.Info("connected to NATS", "server", conn.ConnectedAddr())
	select {
	case <-ctx.Done():
	case <-closed:
	}
	return true, conn.LastError()
}

func (r *Registry) options(ctx context.Context, closed chan struct{}) []nats.Option {
	s := &r.settings
	options := []nats.Option{
		nats.Name("graft"), nats.NoReconnect(), nats.NoEcho(), nats.IgnoreDiscoveredServers(), nats.SkipHostLookup(),
		nats.Timeout(connectTimeout), nats.PingInterval(pingInterval), nats.SetCustomDialer(dialer{ctx, &r.bus}),
		nats.UserInfo(s.User, s.Password), nats.Token(s.Token),
		nats.ClosedHandler(func(*nats.Conn) { close(closed) }),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			if errors.Is(err, nats.ErrSlowConsumer) {
				r.missed.Store(true)
			}
			r.log.Warn("NATS reported an error", "error", err)
		}),
	}
	if s.TLS {
		options = append(options, nats.Secure())
	}
	if s.CA != "" {
		options = append(options, nats.RootCAs(s.CA))
	}
	if s.Cert != "" {
		options = append(options, nats.ClientCert(s.Cert, s.Key))
	}
	return options
}

// greeting returns what tells senders how often to register.
func (r *Registry) greeting(id, local string) []byte {
	host, _, _ := net.SplitHostPort(local)
	seconds := func(d time.Duration) int { return max(int(d.Seconds()), 1) }
	text, _ := json.Marshal(map[string]any{
		"id": id, "hosts": []string{host},
		"minimumRegisterIntervalInSeconds": seconds(r.settings.RegisterInterval),
		"pruneThresholdInSeconds":          seconds(r.settings.StaleThreshold),
	})
	return text
}

// caughtUp reports whether NATS answers, and returns once the messages before its answer have been handled.
func (r *Registry) caughtUp() bool {
	conn, handled := r.bus.conn.Load(), make(chan struct{})
	if conn.FlushTimeout(answerTimeout) != nil || conn.Barrier(func() { close(handled) }) != nil {
		return false
	}
	select {
	case <-handled:
		return true
	case <-time.After(answerTimeout):
		return false
	}
}

// behind reports whether too many messages wait to be handled.
func (b *bus) behind() bool {
	subscription := b.subscription.Load()
	if subscription == nil {
		return false
	}
	_, size, _ := subscription.Pending()
	return size > slowAbove
}

// dialer makes paced connections, until its context ends.
type dialer struct {
	ctx context.Context
	bus *bus
}

func (d dialer) Dial(network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: connectTimeout}).DialContext(d.ctx, network, address)
	if err != nil {
		return nil, err
	}
	raw, err := conn.(syscall.Conn).SyscallConn()
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return &paced{Conn: conn, raw: raw, bus: d.bus}, nil
}

// paced is a connection that is read in batches, and no faster than its messages are handled.
type paced struct {
	net.Conn
	raw     syscall.RawConn
	bus     *bus
	pause   time.Duration
	batch   int  // bytes since the last pause
	drained bool // the last read emptied the socket
}

func (p *paced) Read(b []byte) (int, error) {
	if p.drained {
		p.pause = min(max(p.pause, readPause/100)*batchSize/time.Duration(max(p.batch, batchSize/2)), readPause)
		p.batch = 0
		// Each message that arrived during the pause would still wake the runtime's poller.
		p.wakeAt(4 * batchSize)
		time.Sleep(p.pause)
		p.wakeAt(1)
	}
	for p.bus.behind() {
		time.Sleep(readPause)
	}
	n, err := p.Conn.Read(b)
	p.batch, p.drained = p.batch+n, n < len(b)
	return n, err
}

// wakeAt sets how many bytes make the socket readable.
func (p *paced) wakeAt(bytes int) {
	_ = p.raw.Control(func(fd uintptr) { _ = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVLOWAT, bytes) })
}
