// Package flags decides feature flags from a datafile: Optimizely's JSON, version 4, or a short form in YAML.
//
//	client, err := flags.Open(ctx, flags.Config{Datafile: "flags.yaml"})
//	...
//	defer client.Close()
//	user := flags.User{ID: "ann", Attributes: []flags.Attribute{flags.String("country", "NO")}}
//	if client.Decide("new_checkout", user).Enabled {
//		...
//	}
//
// A [Client] keeps a datafile current and reports events. A [Datafile] is one unchanging version, which only decides.
// Both are safe for concurrent use.
//
// A decision never waits on the network, never fails, and allocates nothing but room in a batch of events. It keeps no
// part of its arguments, which may lie in buffers that the caller reuses.
//
// Decisions on Optimizely's datafiles agree with its Python SDK, version 5.7.0.
package flags
