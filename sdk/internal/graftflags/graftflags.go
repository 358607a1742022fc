// Package graftflags decides feature flags from a datafile: Optimizely's JSON, or graft's short form in YAML.
package graftflags

import (
	"graft/flags"
	"graft/sdk/internal/clients"
)

// Client is a configuration, which each process opens on first use and then keeps current in the background. So one
// that was made before a fork works after it. Equal clients share one poller. Only the datafile is needed.
type Client struct {
	// Datafile is a path, or an http or https URL.
	Datafile string
	// Token is sent as a bearer token with requests for the datafile.
	Token string
	// Cache is the folder that keeps the last good datafile, or "off". Empty means graft/flags in the user's cache folder.
	Cache string
	// Events is the URL that gets impressions and tracked events. If it is empty, none is sent.
	Events string
	// Poll is the seconds between checks for a new datafile. Zero means 60.
	Poll float64
	// Flush is the most seconds that an event waits for its batch. Zero means 10.
	Flush float64
	// NoWait keeps even the first use from waiting for a URL. It starts on the cached copy, or fails until the datafile arrives.
	NoWait bool
	// Untyped lets each condition read a string or a number as the type that it compares, so "33" is 33 and 1 is true.
	// Track then reads the tag "revenue" in that way too.
	Untyped bool
}

// Decision is what a user gets.
type Decision struct {
	Enabled bool
	// Variation is empty if no rule decided.
	Variation string
	// Rule is the key of the rule, experiment or holdout that decided.
	Rule string
	// Reason is how the decision came about, such as "split" or "not-found".
	Reason string
	// Variables have their own types. A flag that is off has their defaults.
	Variables map[string]any
}

// Status is a client's health in this process.
type Status struct {
	// Digest identifies the datafile in use, and is the same in every process.
	Digest string
	// Problem is why the latest poll failed, or empty.
	Problem string
	// Sent counts the events that were delivered.
	Sent int64
	// Dropped counts the events that were given up.
	Dropped int64
}

// usualAttributes is how many attributes fit on the stack.
const usualAttributes = 8

// Open loads the datafile now, which otherwise the first use does. It fails if there is neither a good one nor a cached
// copy. So do the other calls, at once, until a retry in the background succeeds.
func (c Client) Open() error {
	_, err := clients.Get(clients.Config(c))
	return err
}

// Decide returns what a user gets of a flag, and records an impression. An unknown flag is off.
func (c Client) Decide(flag, user string, attributes map[string]any) (Decision, error) {
	client, err := clients.Get(clients.Config(c))
	if err != nil {
		return Decision{}, err
	}
	return decision(client.Decide(flag, clients.Config(c).User(user, attributes, make([]flags.Attribute, 0, usualAttributes)))), nil
}

// Enabled is Decide, for when only on or off matters.
func (c Client) Enabled(flag, user string, attributes map[string]any) (bool, error) {
	client, err := clients.Get(clients.Config(c))
	if err != nil {
		return false, err
	}
	return client.Decide(flag, clients.Config(c).User(user, attributes, make([]flags.Attribute, 0, usualAttributes))).Enabled, nil
}

// Experiment returns a user's variation in one of Optimizely's experiments, named by its own key, and records an impression.
func (c Client) Experiment(key, user string, attributes map[string]any) (Decision, error) {
	client, err := clients.Get(clients.Config(c))
	if err != nil {
		return Decision{}, err
	}
	return decision(client.Experiment(key, clients.Config(c).User(user, attributes, nil))), nil
}

// Track records that a user did something. An integer "revenue" and a numeric "value" among the tags are Optimizely's metrics.
func (c Client) Track(event, user string, attributes, tags map[string]any) error {
	client, err := clients.Get(clients.Config(c))
	if err != nil {
		return err
	}
	return client.Track(event, clients.Config(c).User(user, attributes, nil), clients.Config(c).Tags(tags))
}

// Flags returns the keys of the flags, sorted.
func (c Client) Flags() ([]string, error) {
	client, err := clients.Get(clients.Config(c))
	if err != nil {
		return nil, err
	}
	return client.Datafile().Flags(), nil
}

// Status returns the client's health in this process.
func (c Client) Status() (Status, error) {
	client, err := clients.Get(clients.Config(c))
	if err != nil {
		return Status{}, err
	}
	now := client.Status()
	status := Status{Digest: client.Datafile().Digest(), Sent: now.Sent, Dropped: now.Dropped}
	if now.Err != nil {
		status.Problem = now.Err.Error()
	}
	return status, nil
}

// Close stops this process's polling and sends the events that wait, for five seconds at most. Nothing else sends them
// when a process ends. A later use opens the client again.
func (c Client) Close() error { return clients.Close(clients.Config(c)) }
