// Package gateway has the listeners and the life of a request, in these phases:
//
//  1. Accept. A connection waits for its next request with no goroutine and no buffer (server.go, workers.go).
//  2. Decode. A worker reads any PROXY header and TLS handshake (greet.go), and the head into the neutral message
//     (http1.go, http2.go). No later phase knows the protocol.
//  3. Route. The current plan gives the route (exchange.go, plan.go), or else NATS has registered one (registered*.go).
//     The request then passes the gates of `auth`, `limit` and `login`, or is refused (gates.go, auth.go, login.go).
//  4. Rewrite. Forwarding headers are set, marks removed, claims added and the prefix stripped (rewrite.go).
//  5. Choose. On a moving route, the stage, the caller's key and any flag pick the side (side.go, flags.go).
//  6. Call. The request goes to that side; if Go declines it or fails it harmlessly, to legacy (side.go, package upstream).
//     A request that has been sent whole over HTTP/1 waits for its answer with no goroutine (http1.go).
//  7. Relay. The answer streams to the client, and is copied if it is to be compared (relay.go, tunnel.go).
//  8. Compare. Off the client's path, the other side gets an extra call, and the outcome is counted (pair.go, lane.go).
//     The guard is told how each side did (outcome.go), and judges that on a goroutine of its own.
//  9. Log. The request is counted, traced and logged (observe.go, metrics.go, traffic.go).
//
// Phases 1 to 7 allocate nothing for an ordinary request, and wait for nothing but its client and its server.
package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"graft/internal/config"
	"graft/internal/functions"
	"graft/internal/migration"
	"graft/internal/sock"
	"graft/internal/store"
)

// Gateway is a running proxy.
type Gateway struct {
	log        *slog.Logger
	migrations *migration.Set
	shared     *store.Shared // nil without replicas
	webhook    *webhook
	functions  *functions.Hub
	plan       atomic.Pointer[plan]
	server     server
	workers    workers[*conn]
	http1s     sync.Pool
	env        Environment
	observer   observer
	registered *registered
	comparing  comparing
	traffic    Traffic
	keepers    keepers
	flags      flagKeeper

	changing sync.Mutex // serialises Reload and Stop
	stop     chan struct{}
	stopped  chan struct{}
}

// Environment is what a gateway needs of its process.
type Environment struct {
	// Store stays the caller's, and must stay open until Stop returns.
	Store *store.Store
	Log   *slog.Logger
	// Stdout is for the access log.
	Stdout io.Writer
	// Listen binds an address, or takes it over from an earlier process. The gateway keeps a copy of the socket and
	// closes the listener. If it is nil, net.Listen does.
	Listen func(network, address string) (net.Listener, error)
}

// Start binds the listeners and serves.
func Start(c *config.Config, env Environment) (*Gateway, error) {
	log := env.Log
	g := &Gateway{log: log, env: env, stop: make(chan struct{}), stopped: make(chan struct{})}
	g.workers = workers[*conn]{hire: g.newHTTP1Worker, spent: sock.Flush, running: new(sync.WaitGroup)}
	g.comparing.init(log)
	g.flags.log = log
	if err := g.server.listen(g, c.Listen); err != nil {
		return nil, err
	}
	err := g.openMigrations(c)
	if err != nil {
		g.server.closeListeners()
		return nil, err
	}
	var p *plan
	if g.registered, err = g.startRegistered(c); err == nil {
		p, err = g.newPlan(c, new(plan))
	}
	if err != nil {
		g.registered.stop()
		g.server.closeListeners()
		g.closeObserver()
		return nil, errors.Join(err, g.closeMigrations())
	}
	g.plan.Store(p)
	g.traffic.start(env.Store, log)
	g.functions = functions.Start(c, p.all(), log)
	g.server.start()
	go g.keepHouse()
	return g, nil
}

// Addresses returns where the gateway listens.
func (g *Gateway) Addresses() []string { return g.server.addresses() }

// Migrations returns the configuration in force, and its migrations in the same order.
func (g *Gateway) Migrations() (*config.Config, []*migration.Migration) {
	p := g.plan.Load()
	return p.Config, p.all()
}

// Functions returns what publishes stages to the workers of cut-over functions, and takes their reports.
func (g *Gateway) Functions() *functions.Hub { return g.functions }

// Findings returns the set that stores the migrations' evidence, for handing it over to another process.
func (g *Gateway) Findings() *migration.Set { return g.migrations }

// Traffic returns the counts of requests by endpoint.
func (g *Gateway) Traffic() *Traffic { return &g.traffic }

// Shared returns the Redis that the replicas share, or nil. It is open from before the first plan until Stop returns.
func (g *Gateway) Shared() *store.Shared { return g.shared }

func (g *Gateway) openMigrations(c *config.Config) (err error) {
	if g.shared, err = c.Store.Open(); err != nil {
		return err
	}
	if g.migrations, err = migration.NewSet(g.env.Store, g.shared, g.log); err != nil {
		return errors.Join(err, g.closeShared())
	}
	g.webhook = startWebhook(c.Webhook, g.log)
	g.migrations.Subscribe(g.webhook.tell)
	g.migrations.Subscribe(g.keepers.tell)
	return nil
}

func (g *Gateway) closeMigrations() error {
	err := g.migrations.Close()
	g.webhook.stop()
	return errors.Join(err, g.keepers.close(), g.closeShared())
}

func (g *Gateway) closeShared() error {
	if g.shared == nil {
		return nil
	}
	return g.shared.Close()
}

// Reload puts a new configuration in force for the requests that follow. No connection closes. After an error the old
// one is still serving.
func (g *Gateway) Reload(c *config.Config) error {
	g.changing.Lock()
	defer g.changing.Unlock()
	old := g.plan.Load()
	if c.Data != old.Data {
		return fmt.Errorf("%s: `data` has changed, and that takes a restart", c.File)
	}
	for key, changed := range map[string]bool{
		"listen": !slices.Equal(c.Listen, old.Listen), "admin": c.Admin != old.Admin, "store": c.Store != old.Store,
	} {
		if changed {
			return fmt.Errorf("%s: `%s` has changed, and that takes a restart, or an upgrade with SIGUSR2", c.File, key)
		}
	}
	if err := g.registered.reload(old.Config, c); err != nil {
		return err
	}
	p, err := g.newPlan(c, old)
	if err != nil {
		return err
	}
	g.plan.Store(p)
	g.functions.Configure(c, p.all())
	old.retire(p)
	return nil
}

// Stop takes no more connections, lets the requests under way finish, and stores the evidence. What is left after the
// stop timeout, or when ctx ends, is cut off.
func (g *Gateway) Stop(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, g.plan.Load().Timeouts.Stop)
	defer cancel()
	return g.end(ctx, stopGrace)
}

// Retire is Stop for a gateway whose listeners another process has taken over. It closes no connection that is in use,
// however long that takes, unless ctx ends; an idle one closes after its next request, or by its timeout.
func (g *Gateway) Retire(ctx context.Context) error { return g.end(ctx, g.plan.Load().Timeouts.Idle) }

func (g *Gateway) end(ctx context.Context, grace time.Duration) error {
	g.changing.Lock()
	defer g.changing.Unlock()
	p := g.plan.Load()
	if cut := g.server.stop(ctx, grace); cut > 0 {
		g.log.Warn("connections were cut off", "count", cut)
	}
	g.workers.retire()
	g.workers.running.Wait()
	g.traffic.close()
	g.registered.stop()
	g.closeObserver()
	p.retire(new(plan))
	g.comparing.stop(ctx)
	g.functions.Close()
	close(g.stop)
	<-g.stopped
	g.flags.close()
	return g.closeMigrations()
}

// keepHouse does what must not hold up a request: even a line to the log can block.
func (g *Gateway) keepHouse() {
	defer close(g.stopped)
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for tick, running := 1, true; running; tick++ {
		select {
		case <-g.stop:
			running = false
		case <-ticker.C:
		}
		if tick%10 == 0 {
			g.trim()
		}
		g.tickObserver()
		g.flags.check(g.plan.Load().Config)
		for _, id := range g.plan.Load().identities {
			id.refresh(g.log)
		}
		g.server.trouble.report(g.log, "connections were turned away")
		g.keepers.trouble.report(g.log, "credentials or logins could not be handled")
		for _, u := range g.plan.Load().upstreams {
			u.trouble.report(g.log, "requests failed", "upstream", u.Settings().Name)
			u.extraTrouble.report(g.log, "extra calls failed", "upstream", u.Settings().Name)
		}
	}
}

func (g *Gateway) trim() {
	g.workers.trim()
	for _, u := range g.plan.Load().upstreams {
		for _, l := range u.lanes {
			l.trim()
		}
	}
}

// trouble gathers failures of one kind, so that a flood of them is one line a second.
type trouble struct {
	mu    sync.Mutex
	count int
	last  error
}

func (t *trouble) note(err error) {
	t.mu.Lock()
	t.count, t.last = t.count+1, err
	t.mu.Unlock()
}

func (t *trouble) report(log *slog.Logger, text string, args ...any) {
	t.mu.Lock()
	count, last := t.count, t.last
	t.count = 0
	t.mu.Unlock()
	if count > 0 {
		log.Warn(text, append(args, "count", count, "last", last)...)
	}
}
