package gateway

import (
	"graft/internal/config"
	"graft/internal/upstream"
)

// registered is the routes that come from NATS. It is nil without them.
type registered struct{}

// registeredCall is what an exchange knows of its registered route. It is zeroed before each request.
type registeredCall struct{}

func (g *Gateway) startRegistered(_ *config.Config) (*registered, error) { return nil, nil }

// reload returns an error if the change to `nats` takes a restart. r may be nil.
func (r *registered) reload(_, _ *config.Config) error { return nil }

// stop may be called on nil.
func (r *registered) stop() {}

// source returns the servers registered under a URI.
func (r *registered) source(_ string) upstream.Source { return nil }

// serveRegistered answers a request from the registered routes, and reports whether it did. It is called when no route
// with a host took the request; fallback says that one without a host would.
func (x *exchange) serveRegistered(_ bool) bool { return false }
