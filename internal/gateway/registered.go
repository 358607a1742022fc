package gateway

import (
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"reflect"
	"sync/atomic"
	"time"

	"graft/internal/config"
	"graft/internal/registry"
	"graft/internal/upstream"
)

// snapshotFile holds the registered routes, in the data folder.
const snapshotFile = "routes.snapshot"

// registered is the routes that come from NATS. It is nil without them.
type registered struct {
	routes *registry.Registry
	// target is the one pool that all the routes share, so that an endpoint has one set of connections.
	target atomic.Pointer[target]

	stopping, stopped chan struct{}
}

func (g *Gateway) startRegistered(c *config.Config) (*registered, error) {
	if c.NATS == nil {
		return nil, nil
	}
	settings := c.NATS.Registry
	settings.Snapshot = filepath.Join(c.Data, snapshotFile)
	for secret, name := range map[*string]string{&settings.Password: c.NATS.PasswordEnv, &settings.Token: c.NATS.TokenEnv} {
		if *secret = os.Getenv(name); name != "" && *secret == "" {
			return nil, fmt.Errorf("nats: the environment has no %s", name)
		}
	}
	r := &registered{routes: registry.Start(settings, g.log), stopping: make(chan struct{}), stopped: make(chan struct{})}
	r.target.Store(&target{Pool: upstream.NewPool(c.NATS.Endpoints)})
	go r.keepHouse(g, c.NATS.EndpointsID)
	return r, nil
}

// keepHouse reports failures, and gives the endpoints a new pool once a plan with other settings for them is in force.
func (r *registered) keepHouse(g *Gateway, endpointsID string) {
	defer close(r.stopped)
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for running := true; running; {
		select {
		case <-r.stopping:
			running = false
		case <-ticker.C:
		}
		t := r.target.Load()
		if p := g.plan.Load(); p != nil && p.NATS.EndpointsID != endpointsID {
			endpointsID = p.NATS.EndpointsID
			r.target.Swap(&target{Pool: upstream.NewPool(p.NATS.Endpoints)}).Close()
		}
		t.trouble.report(g.log, "requests to registered routes failed")
	}
}

// reload returns an error if the change to `nats` takes a restart. r may be nil.
func (r *registered) reload(old, c *config.Config) error {
	before, after := old.NATS, c.NATS
	if before == nil && after == nil || before != nil && after != nil && reflect.DeepEqual(before.Registry, after.Registry) &&
		before.PasswordEnv == after.PasswordEnv && before.TokenEnv == after.TokenEnv {
		return nil
	}
	return fmt.Errorf("%s: `nats` has changed in more than its cookies and endpoints, and that takes a restart, or an upgrade with SIGUSR2", c.File)
}

// stop may be called on nil.
func (r *registered) stop() {
	if r != nil {
		close(r.stopping)
		<-r.stopped
		r.routes.Stop()
		r.target.Load().Close()
	}
}

// source returns the servers registered under a URI.
func (r *registered) source(uri string) upstream.Source { return r.routes.Source(uri) }

// stats reports false on nil.
func (r *registered) stats() (registry.Stats, bool) {
	if r == nil {
		return registry.Stats{}, false
	}
	return r.routes.Stats(), true
}

// RegisteredRoutes yields each registered URI and its endpoints, in order.
func (g *Gateway) RegisteredRoutes() iter.Seq2[string, []registry.Listed] {
	return func(yield func(string, []registry.Listed) bool) {
		if g.registered != nil {
			g.registered.routes.List(yield)
		}
	}
}

// SaveRoutes brings the snapshot of the registered routes up to date, for a process that is about to take over.
func (g *Gateway) SaveRoutes() {
	if g.registered != nil {
		g.registered.routes.HandOver()
	}
}

// LeaveRoutes leaves that snapshot to the process that has taken over.
func (g *Gateway) LeaveRoutes() {
	if g.registered != nil {
		g.registered.routes.HandedOver()
	}
}
