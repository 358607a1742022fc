package registry

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"net"
	"strings"
	"sync"
	"time"
)

const (
	connectPause  = 250 * time.Millisecond
	answerTimeout = 2 * time.Second
	pingInterval  = 5 * time.Second
)

// stayConnected makes one connection after another, to each server in turn.
func (r *Registry) stayConnected() {
	ctx, cancel := context.WithCancel(context.Background())
	r.running.Go(func() {
		<-r.stop
		cancel()
	})
	id, said, servers := "0-"+strings.ToLower(rand.Text()), time.Time{}, r.settings.Servers
	for turn, failed := mathrand.IntN(len(servers)), 0; ; turn++ {
		connected, err := r.listen(ctx, servers[turn%len(servers)], id)
		if ctx.Err() != nil {
			return
		}
		if failed++; connected {
			failed = 0
		} else if failed%len(servers) != 0 {
			continue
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
func (r *Registry) listen(ctx context.Context, server, id string) (connected bool, _ error) {
	var pinging sync.WaitGroup
	defer pinging.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s, err := connect(ctx, server, &r.settings)
	if err != nil {
		return false, err
	}
	defer r.session.Store(nil)
	greeting := r.greeting(id, s.conn.LocalAddr().String())
	// One subscription keeps registers and unregisters in order, and with no queue group each router hears them all. A
	// server that forbids it, or the credentials, says so before it answers the ping.
	s.send("SUB router.* 1\r\n")
	s.publish("router.start", greeting)
	s.ping()
	<-r.restored
	for {
		f, err := s.frames.next()
		if err != nil {
			return connected, fmt.Errorf("%s: %w", s.address, err)
		}
		switch f.kind {
		case frameMessage:
			r.handle(s, &f, greeting)
		case framePing:
			s.send("PONG\r\n")
		case framePong:
			if s.pongs.Add(1); !connected {
				connected = true
				s.established()
				r.session.Store(s)
				r.log.Info("connected to NATS", "server", s.address)
				pinging.Go(func() { s.keepPinging(ctx) })
			}
		case frameError:
			// Senders that cannot be greeted still register by their own clocks.
			if err = errors.New(string(f.payload)); !strings.Contains(err.Error(), "Violation for Publish") {
				return connected, fmt.Errorf("%s: %w", s.address, err)
			}
			r.log.Warn("NATS reported an error", "error", err)
		case frameInfo, frameOK:
		}
	}
}

func (r *Registry) handle(s *session, f *frame, greeting []byte) {
	switch string(f.subject) {
	case "router.register":
		r.register(f.payload)
	case "router.unregister":
		r.unregister(f.payload)
	case "router.start":
		r.endHandOver()
	case "router.greet":
		if len(f.reply) > 0 {
			s.publish(string(f.reply), greeting)
		}
	}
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
	s := r.session.Load()
	if s == nil {
		return false
	}
	for ping, start := s.ping(), time.Now(); s.pongs.Load() < ping; time.Sleep(readPause / 2) {
		if time.Since(start) > answerTimeout {
			return false
		}
	}
	return true
}

func (r *Registry) connected() bool { return r.session.Load() != nil }
