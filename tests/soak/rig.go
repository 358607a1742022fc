//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	// callers each send a request, wait for its reply and pause, which makes up to 200 requests a second.
	callers = 12
	pause   = 60 * time.Millisecond
	talkers = 3 // over WebSockets
)

// rig is all that runs. The steady replica is never restarted or upgraded, so that it can show growth.
type rig struct {
	*judge
	random           *rand.Rand // for episodes
	servers          map[string]*process
	steady, restless *replica
	protocols        []*protocol
	gauges           []*gauge
	began            time.Time
	done             map[string]int // outages and acts, by name

	// These say which outages are under way.
	redisAway, starved bool
	full               map[*replica]bool
}

func (g *rig) replicas() []*replica { return []*replica{g.steady, g.restless} }

func (g *rig) say(format string, args ...any) {
	fmt.Printf("%s  %s\n", time.Now().Format(clock), fmt.Sprintf(format, args...))
}

func startRig(seed uint64) (g *rig, err error) {
	g = &rig{judge: newJudge(), random: rand.New(rand.NewPCG(seed, 0)), gauges: newGauges(), done: map[string]int{}, full: map[*replica]bool{}}
	g.servers = map[string]*process{
		"redis": {args: []string{"redis-server", "--bind", "127.0.0.1", "--port", strconv.Itoa(ports["redis"]), "--save", ""}},
		"nats":  {args: []string{"nats-server", "-a", "127.0.0.1", "-p", strconv.Itoa(ports["nats"])}},
	}
	for _, name := range []string{"legacy-1", "legacy-2", "go-1", "go-2", "go-alone", "shop-1", "shop-2", "blog-1"} {
		g.servers[name] = &process{args: []string{"/proc/self/exe", name}, env: []string{roleVariable + "=origin"}}
	}
	for name, p := range g.servers {
		p.name = name
		if err := p.start(); err != nil {
			return nil, err
		}
	}
	if g.steady, err = newReplica("steady"); err != nil {
		return nil, err
	}
	if g.restless, err = newReplica("restless"); err != nil {
		return nil, err
	}
	for _, m := range migrations {
		g.stages.expect(m.Name, state{Stage: m.Start})
	}
	for _, r := range g.replicas() {
		if err := r.start(); err != nil {
			return nil, err
		}
		if err := r.host.start(); err != nil {
			return nil, err
		}
	}
	if g.protocols, err = newProtocols(); err != nil {
		return nil, err
	}
	if err := register(); err != nil {
		return nil, err
	}
	if err := errors.Join(g.rollBack("held", g.steady), g.awaitHealth()); err != nil {
		return nil, err
	}
	logout := kind{name: "logout", shape: func(c *call) { c.path, c.user, c.write = "logout", loggedOut, true; c.bear(token(loggedOut, secret)) }}
	return g, g.check(newCall(g.random, logout, "logout").send(g.protocols[0], g.steady))
}

// register keeps the applications registered. It also has routes come and go, which must leave nothing behind.
func register() error {
	bus, err := nats.Connect(loopback(ports["nats"]), nats.MaxReconnects(-1), nats.ReconnectWait(100*time.Millisecond),
		nats.ReconnectBufSize(-1), nats.NoCallbacksAfterClientClose())
	if err != nil {
		return err
	}
	publish := func(subject, origin, uri string, threshold int) {
		const message = `{"host": "127.0.0.1", "port": %d, "uris": [%q], "stale_threshold_in_seconds": %d}`
		_ = bus.Publish(subject, fmt.Appendf(nil, message, ports[origin], uri, threshold)) // while NATS is down, it is lost
	}
	go func() {
		for n := 0; ; n++ {
			for _, origin := range []string{"shop-1", "shop-2", "blog-1"} {
				publish("router.register", origin, sideOf(origin)+".test", 60)
			}
			for i := range 20 {
				publish("router.register", "blog-1", fmt.Sprintf("passing-%d-%d.test", n, i), 5)
				publish("router.unregister", "blog-1", fmt.Sprintf("passing-%d-%d.test", n-1, 2*i), 5)
			}
			time.Sleep(250 * time.Millisecond)
		}
	}()
	return nil
}

// startTraffic calls fail at the first bad reply. The function that it returns ends the traffic.
func (g *rig) startTraffic(seed uint64, fail func(error)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var sending sync.WaitGroup
	for caller := range callers + talkers {
		sending.Go(func() {
			random := rand.New(rand.NewPCG(seed, uint64(1+caller)))
			for n := 0; ctx.Err() == nil; n++ {
				id, r := strconv.Itoa(1000+100*n+caller), pick(random, g.replicas()...)
				var x *exchange
				if caller < callers {
					x = newCall(random, pickKind(random), id).send(pick(random, g.protocols...), r)
				} else {
					x = converse(random, id, pick(random, g.protocols[:2]...), r)
				}
				if err := g.check(x); err != nil {
					fail(err)
					return
				}
				time.Sleep(time.Duration(random.Int64N(int64(2 * pause))))
			}
		})
	}
	return func() {
		cancel()
		sending.Wait()
		for _, p := range g.protocols {
			p.client.Transport.(*http.Transport).CloseIdleConnections()
		}
	}
}

// awaitHealth waits until both replicas have Redis, NATS and the last of every stage.
func (g *rig) awaitHealth() error {
	for _, r := range g.replicas() {
		err := r.await(func() error {
			status, err := r.status()
			if err != nil {
				return err
			}
			metrics, err := r.metrics()
			if err == nil && (status.StoreError != "" || metrics["graft_counters_shared"] == 0) {
				err = fmt.Errorf("%s is not back with Redis: %s", r.name, status.StoreError)
			}
			if err == nil && (metrics["graft_registry_connected"] == 0 || metrics["graft_registry_routes"] < 10) {
				err = fmt.Errorf("%s is not back with NATS", r.name)
			}
			return err
		})
		if err = errors.Join(err, g.awaitStages(r)); err != nil {
			return err
		}
	}
	return nil
}

// awaitStages waits until a replica has the last of every stage.
func (g *rig) awaitStages(r *replica) error {
	var lost error
	err := r.await(func() (behind error) {
		behind, lost = g.checkStages(r)
		if lost != nil {
			return nil
		}
		return behind
	})
	return errors.Join(err, lost)
}

// checkStages returns why a replica is not yet known to have the last changes, and which it has had and lost.
func (g *rig) checkStages(r *replica) (behind, lost error) {
	status, behind := r.status()
	for _, m := range status.Migrations {
		want, settled := g.stages.last(m.Name, r.name)
		switch err := fmt.Errorf("%s has %s at %+v (%s), not %+v", r.name, m.Name, m.state, m.Reason, want); {
		case m.Mismatched > 0 && m.Name != "shadowed":
			lost = fmt.Errorf("%s has %d mismatches of %s, whose sides agree", r.name, m.Mismatched, m.Name)
		case m.state == want:
			g.stages.settle(m.Name, r.name)
		case settled:
			lost = fmt.Errorf("a lost stage or hold: %w", err)
		default:
			behind = err
		}
	}
	return behind, lost
}
