// Package upstream sends requests to a named pool of servers: it picks a server, keeps connections alive, streams
// the request's body while the response arrives, and tries again where that is safe.
package upstream

import (
	"crypto/tls"
	"time"
)

// Settings describe an upstream.
type Settings struct {
	Name    string
	Servers []Address
	// Source, if set, stands in for Servers.
	Source Source
	// LeastConnections picks the server with the fewest requests in flight. Otherwise they take turns.
	LeastConnections bool
	// MaxConnections caps the connections to each server; 0 is no cap. Past it, calls wait.
	MaxConnections int
	// MaxRequests caps the calls in flight or waiting, for each server; 0 is no cap. Past it, calls fail at once.
	MaxRequests    int
	KeepAlive      bool
	IdleTimeout    time.Duration
	ConnectTimeout time.Duration
	// TLS is for the servers that have it; nil trusts the system's authorities.
	TLS *tls.Config
	// RetryBudget is how many calls in 10,000 may be sent a second time; 0 is DefaultRetryBudget.
	RetryBudget int
	// Health is zero without active checks.
	Health Health
}

// Source tells a pool its servers, when they change while it runs.
type Source interface {
	// Addresses is called for each request. It returns the same slice for as long as the servers are the same.
	Addresses() []Address
}
