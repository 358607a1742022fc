// Package hosts has what the nginx module and the Optimizely drop-in need beyond the SDK. It is not for other programs,
// and may change in any release.
package hosts

import (
	"fmt"

	"graft/flags"
	"graft/sdk/internal/clients"
	"graft/sdk/internal/graftflags"
)

// Variable is a flag's variable as text.
type Variable struct{ Name, Kind, Text string }

// Variables returns whether a flag is on, and its variables. It records no impression.
func Variables(c graftflags.Client, flag, user string, attributes map[string]any) (enabled bool, variables []Variable, err error) {
	client, err := clients.Get(clients.Config(c))
	if err != nil {
		return false, nil, err
	}
	d := client.Datafile().Decide(flag, clients.Config(c).User(user, attributes, nil))
	if d.Reason == flags.NotFound {
		return false, nil, fmt.Errorf("the datafile has no feature %q", flag)
	}
	for v := range d.Variables() {
		variables = append(variables, Variable{v.Name, v.Type, v.Text})
	}
	return d.Enabled, variables, nil
}

// Variation returns a user's variation in an experiment, or nothing. It records no impression.
func Variation(c graftflags.Client, experiment, user string, attributes map[string]any) (string, error) {
	client, err := clients.Get(clients.Config(c))
	if err != nil {
		return "", err
	}
	return client.Datafile().Experiment(experiment, clients.Config(c).User(user, attributes, nil)).Variation, nil
}

// EnabledFlags returns the flags that are on for a user, sorted. It records an impression of each flag.
func EnabledFlags(c graftflags.Client, user string, attributes map[string]any) (keys []string, err error) {
	client, err := clients.Get(clients.Config(c))
	if err != nil {
		return nil, err
	}
	u := clients.Config(c).User(user, attributes, nil)
	for _, flag := range client.Datafile().Flags() {
		if client.Decide(flag, u).Enabled {
			keys = append(keys, flag)
		}
	}
	return keys, nil
}
