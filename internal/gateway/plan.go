package gateway

import (
	"fmt"
	"slices"

	"graft/internal/config"
	"graft/internal/migration"
	"graft/internal/route"
	"graft/internal/stage"
	"graft/internal/upstream"
)

// plan is a configuration with the live things that it names. It never changes: a request keeps the plan that it began
// with, and a reload makes a new one that shares whatever has stayed the same.
type plan struct {
	*config.Config
	upstreams  []*target   // by Upstream.Index
	migrations []*moving   // by Migration.Index
	identities []*identity // by listener
	access     access
	marks      []string // of all migrations
}

// target is an upstream: the pool that clients' requests use, and apart from it a lane of extra calls for each side
// that the upstream can be on.
type target struct {
	*upstream.Pool
	fingerprint string
	lanes       [2]*lane

	trouble, extraTrouble trouble
}

// moving is a migration with its configuration.
type moving struct {
	*migration.Migration
	config *config.Migration
	mark   []byte
	namer  *route.Namer
}

func (g *Gateway) newPlan(c *config.Config, old *plan) (p *plan, err error) {
	p = &plan{Config: c}
	datafile, err := flagSettings(c)
	if err != nil {
		return nil, err
	}
	if p.access, err = g.newAccess(c); err != nil {
		return nil, err
	}
	if err := g.configureObserver(c); err != nil {
		return nil, fmt.Errorf("the access log: %w", err)
	}
	for _, warning := range c.Warnings() {
		g.log.Warn(warning)
	}
	namers := map[string]*route.Namer{}
	for _, m := range old.migrations {
		namers[m.Name()] = m.namer
	}
	for _, settings := range c.Migrations {
		m := &moving{config: settings, mark: []byte(settings.Mark), namer: namers[settings.Name]}
		if m.Migration, err = g.migrations.Configure(settings.Settings); err != nil {
			return nil, err
		}
		if m.namer == nil {
			m.namer = new(route.Namer)
		}
		if settings.Mark != "" && !slices.Contains(p.marks, settings.Mark) {
			p.marks = append(p.marks, settings.Mark)
		}
		p.migrations = append(p.migrations, m)
	}
	g.migrations.Configured(p.all())
	g.webhook.url.Store(&c.Webhook)
	g.keepers.use(p)
	g.flags.use(datafile)
	for i := range c.Listeners {
		p.identities = append(p.identities, newIdentity(&c.Listeners[i]))
	}
	kept := old.targets()
	for _, u := range c.Upstreams {
		t := kept[u.Fingerprint]
		if t == nil {
			t = g.newTarget(u)
		}
		p.upstreams = append(p.upstreams, t)
	}
	return p, nil
}

func (p *plan) all() []*migration.Migration {
	migrations := make([]*migration.Migration, len(p.migrations))
	for i, m := range p.migrations {
		migrations[i] = m.Migration
	}
	return migrations
}

// targets returns the upstreams by their fingerprints.
func (p *plan) targets() map[string]*target {
	all := make(map[string]*target, len(p.upstreams))
	for _, t := range p.upstreams {
		all[t.fingerprint] = t
	}
	return all
}

// PoolSettings returns those of a pool for an upstream. Unlike the configuration's, they have any registered servers.
func (g *Gateway) PoolSettings(u *config.Upstream) upstream.Settings {
	settings := u.Settings
	if u.Registered != "" {
		settings.Source = g.registered.source(u.Registered)
	}
	return settings
}

func (g *Gateway) newTarget(u *config.Upstream) *target {
	settings := g.PoolSettings(u)
	settings.Health.Changed = func(server string, cause error) {
		if cause != nil {
			g.log.Warn("a server fails its health check", "upstream", u.Name, "server", server, "error", cause)
		} else {
			g.log.Info("a server passes its health check again", "upstream", u.Name, "server", server)
		}
	}
	t := &target{Pool: upstream.NewPool(settings), fingerprint: u.Fingerprint}
	for _, side := range []stage.Side{stage.LegacySide, stage.GoSide} {
		t.lanes[side] = newLane(&g.comparing, u, *t.Settings(), side, &t.extraTrouble)
	}
	return t
}

// retire lets go of what the next plan does not share. Requests that still hold p can finish.
func (p *plan) retire(next *plan) {
	kept := next.targets()
	for _, t := range p.upstreams {
		if kept[t.fingerprint] != t {
			t.Close()
			for _, l := range t.lanes {
				l.retire()
				l.pool.Close()
			}
		}
	}
}

// side returns the upstream on one side of a moving route.
func (p *plan) side(r *config.Route, side stage.Side) *target {
	if side == stage.GoSide {
		return p.upstreams[r.Migration.To.Index]
	}
	return p.upstreams[r.To.Index]
}
