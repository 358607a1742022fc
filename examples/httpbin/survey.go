package main

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"sync/atomic"
)

// passes is enough for an endpoint to reach the 100 comparisons that make it ready.
const passes = 110

// survey sends the traffic through the catch-all migration, and shows what graft found.
func survey(ctx context.Context, g *graft, port *goPort) error {
	fmt.Printf("Sending %d kinds of request, %d times each, with varied ids and users.\n", len(traffic), passes)
	writes, err := sendTraffic(ctx, g)
	if err != nil {
		return err
	}
	all, err := g.await(ctx, "all", migration.settled)
	if err != nil {
		return err
	}
	if n := port.writes.Load(); n > 0 {
		return fmt.Errorf("%d writes reached Go in shadow", n)
	}
	fmt.Printf("Python answered them all. None of the %d writes reached Go.\n", writes)

	if err := g.show(ctx, "status"); err != nil {
		return err
	}
	if err := g.show(ctx, "diffs", "all", "--top", "5"); err != nil {
		return err
	}
	if err := checkNoSecrets(ctx, g); err != nil {
		return err
	}
	return checkKnownEndpoints(all)
}

func checkNoSecrets(ctx context.Context, g *graft) error {
	samples, err := g.command(ctx, "diffs", "all", "--json", "--top", "1000").Output()
	if err != nil {
		return fmt.Errorf("graft diffs --json: %w", err)
	}
	if i := bytes.Index(samples, []byte(secret)); i >= 0 {
		return fmt.Errorf("a credential was kept in a sample: %.200s", samples[max(0, i-100):])
	}
	return nil
}

// sendTraffic stops at the first request that Python does not answer.
func sendTraffic(ctx context.Context, g *graft) (writes int64, err error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var sent atomic.Int64
	spread(ctx, func(n int) bool {
		if n >= passes*len(traffic) {
			return false
		}
		method, path, headers, body := traffic[n%len(traffic)].fill(n / len(traffic))
		if isWrite(method) {
			sent.Add(1)
		}
		r, err := send(ctx, method, g.url(path), headers, body)
		if err == nil && r.server != pythonServer {
			err = fmt.Errorf("got %d from server %q, not from Python", r.status, r.server)
		}
		if err != nil {
			fail(fmt.Errorf("%s %s: %w", method, path, err))
		}
		return true
	})
	return sent.Load(), context.Cause(ctx)
}

// checkKnownEndpoints holds graft's findings against what the pinned versions of
// the two services are known to do.
func checkKnownEndpoints(m migration) error {
	for path, agrees := range map[string]bool{
		"/json":      true,  // the same value, laid out differently
		"/image/png": true,  // the same bytes
		"/get":       false, // Go lists each header's values, and Python joins them
		"/brotli":    false, // go-httpbin answers it with 501
		"/uuid":      false, // random: a mismatch, and then noise, until a rule says so
	} {
		i := slices.IndexFunc(m.Endpoints, func(e endpoint) bool { return e.Method == "GET" && e.Path == path })
		if i < 0 || m.Endpoints[i].Compared == 0 {
			return fmt.Errorf("GET %s was never compared", path)
		}
		e := m.Endpoints[i]
		want := e.Compared
		if agrees {
			want = 0
		}
		if e.Mismatched+e.Noise != want {
			return fmt.Errorf("GET %s: %d of %d comparisons differed, want %d", path, e.Mismatched+e.Noise, e.Compared, want)
		}
	}
	return nil
}
