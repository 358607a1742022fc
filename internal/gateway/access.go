package gateway

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"graft/internal/auth"
	"graft/internal/config"
	"graft/internal/events"
	"graft/internal/limit"
	"graft/internal/message"
	"graft/internal/store"
)

// keepers are what gates and events keep from one plan to the next. Each is opened when a configuration first needs it, so
// a gateway without them has none of their files.
type keepers struct {
	auth     *auth.Service
	counters *limit.Counters
	outbox   *events.Outbox
	// telling is outbox while the configuration has events. It is set before the first plan is in force.
	telling atomic.Pointer[events.Outbox]

	trouble trouble
	refused [len(refusalStatuses)]atomic.Uint64
	logins  [limit.Succeeded + 1]atomic.Uint64
}

// refusalStatuses are those that a gate answers with.
var refusalStatuses = [...]int{400, 401, 403, 413, 415, 429, 503}

// access is a plan's part of them.
type access struct {
	gates     []*gate
	providers []*auth.Provider // by Auth.Index
	published []string         // the paths of key sets
	// reserved are the fields that no request may bring.
	reserved []string
	counters *limit.Counters
	outbox   *events.Outbox // nil without events
}

// pathFields make some servers take a request for another path: Symfony, Zend and IIS the first two, gunicorn the third.
var pathFields = []string{"X-Original-URL", "X-Rewrite-URL", "Script-Name"}

func (g *Gateway) newAccess(c *config.Config) (a access, err error) {
	k := &g.keepers
	if c.Auth != nil && k.auth == nil {
		if k.auth, err = auth.Open(c.Data, g.redis(), g.log); err != nil {
			return a, err
		}
	}
	for _, settings := range c.Auth {
		provider, err := k.auth.Provider(&settings.Settings)
		if err != nil {
			return a, err
		}
		a.providers = append(a.providers, provider)
		for _, f := range settings.Forward {
			a.reserved = append(a.reserved, string(f.Header))
		}
		if settings.Sign != nil {
			a.published = append(a.published, settings.Sign.Publish)
		}
	}
	for _, r := range c.Routes {
		counts := r.Login != nil || r.Limit != nil
		if counts || r.Auth != nil {
			a.gates = append(a.gates, &gate{r, r.Loose(), []byte(r.Host)})
		}
		if counts && k.counters == nil {
			if k.counters, err = limit.Open(c.Data, g.redis(), g.log); err != nil {
				return a, err
			}
		}
	}
	if a.counters = k.counters; a.gates != nil {
		a.reserved = append(a.reserved, pathFields...)
	}
	if c.Events == nil {
		return a, nil
	}
	if name := c.Events.PasswordEnv; name != "" && os.Getenv(name) == "" {
		return a, fmt.Errorf("events: the environment has no %s", name)
	}
	if k.outbox == nil {
		k.outbox, err = events.Open(c.Data, eventSettings(c), g.log)
		if g.plan.Load() == nil { // a reload may yet fail
			k.telling.Store(k.outbox)
		}
	}
	a.outbox = k.outbox
	return a, err
}

func eventSettings(c *config.Config) events.Settings {
	s := c.Events.Settings
	s.Kafka.Password = os.Getenv(c.Events.PasswordEnv)
	return s
}

// use is called when a plan is certain to come into force.
func (k *keepers) use(p *plan) {
	if k.auth != nil {
		k.auth.Use(p.access.providers)
	}
	if k.telling.Store(p.access.outbox); p.Events != nil {
		k.outbox.Configure(eventSettings(p.Config))
	}
}

func (k *keepers) tell(c store.Change) {
	k.telling.Load().Record(events.Event{
		Type: events.StageChanged, Time: c.At, Migration: c.Migration, From: c.From.String(), Stage: c.Stage.String(), Held: c.Held, By: c.By, Reason: c.Reason,
	})
}

// redis returns nil without replicas.
func (g *Gateway) redis() *redis.Client {
	if g.shared == nil {
		return nil
	}
	return g.shared.Client()
}

func (k *keepers) close() (err error) {
	if k.auth != nil {
		err = k.auth.Close()
	}
	if k.counters != nil {
		err = errors.Join(err, k.counters.Close())
	}
	if k.outbox != nil {
		err = errors.Join(err, k.outbox.Close())
	}
	return err
}

// reserves reports whether a field is one that no request may bring. Servers make a variable's name of a field's by
// replacing "-", or in PHP and CGI any punctuation, so all punctuation is alike here.
func (a *access) reserves(name []byte) bool {
	plain := func(c byte) byte {
		if c = message.Lower(c); 'a' <= c && c <= 'z' || '0' <= c && c <= '9' {
			return c
		}
		return '-'
	}
	for _, reserved := range a.reserved {
		same := len(name) == len(reserved)
		for i := 0; same && i < len(name); i++ {
			same = plain(name[i]) == plain(reserved[i])
		}
		if same {
			return true
		}
	}
	return false
}

// Lockouts returns those in force.
func (g *Gateway) Lockouts() ([]limit.Lockout, error) {
	if counters := g.plan.Load().access.counters; counters != nil {
		return counters.Lockouts()
	}
	return nil, nil
}

// Lift forgets the failed logins of an account or an address, and returns the counters that had any.
func (g *Gateway) Lift(name string) ([]limit.Lockout, error) {
	a := &g.plan.Load().access
	var hosts []string
	for _, gate := range a.gates {
		if gate.Login != nil && !slices.Contains(hosts, gate.Host) {
			hosts = append(hosts, gate.Host)
		}
	}
	if hosts == nil {
		return nil, nil
	}
	lifted, err := a.counters.Lift(hosts, name)
	for _, l := range lifted {
		e := events.Event{Type: events.LockoutLifted, Host: l.Host, Locked: l.Kind, Account: l.Name}
		if l.Kind == limit.Address {
			e.Account, e.Address = "", l.Name
		}
		a.outbox.Record(e)
	}
	return lifted, err
}

func (s scrape) access(k *keepers, a *access) {
	if a.gates != nil {
		refused := s.counter("gate_refusals_total", "Requests that auth, require, login or limit refused.", "status")
		for i, status := range refusalStatuses {
			refused(float64(k.refused[i].Load()), fmt.Sprint(status))
		}
	}
	if a.counters != nil {
		logins := s.counter("logins_total", "Login attempts that an upstream was given.", "outcome")
		for outcome, name := range [...]string{limit.Undecided: "undecided", limit.Failed: "failed", limit.Succeeded: "succeeded"} {
			logins(float64(k.logins[outcome].Load()), name)
		}
		s.gauge("counters_shared", "1 while login counters and rates are shared through Redis.")(oneIf(a.counters.Sharing()))
	}
	if a.outbox != nil {
		stats := a.outbox.Stats()
		s.counter("events_recorded_total", "Events that were put in the outbox.")(float64(stats.Recorded))
		s.counter("events_delivered_total", "Events that Kafka or the file has taken.")(float64(stats.Delivered))
		s.counter("events_dropped_total", "Events that the outbox was too full for, or failed to take.")(float64(stats.Dropped))
		s.gauge("events_waiting", "Events in the outbox.")(float64(stats.Waiting))
	}
}
