package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
)

const (
	users          = 500
	answersPerUser = 4 // watched at each stage, to see that a user keeps to one side
)

// answers counts who answered one user.
type answers struct{ fromPython, fromGo int }

func (a answers) count() int { return a.fromPython + a.fromGo }

// load is the users calling /uuid in turn, without a pause.
type load struct {
	stopping atomic.Bool
	stopped  chan struct{}

	mu       sync.Mutex // covers the rest, and what seen points to
	sent     int
	failures []error
	seen     *[users]answers
}

func startLoad(ctx context.Context, url string) *load {
	l := &load{stopped: make(chan struct{}), seen: new([users]answers)}
	go func() {
		defer close(l.stopped)
		spread(ctx, func(n int) bool {
			l.call(ctx, url, n%users)
			return !l.stopping.Load()
		})
	}()
	return l
}

// stop lets the requests in flight end, and returns the totals. It may be called again.
func (l *load) stop() (sent int, failures []error) {
	l.stopping.Store(true)
	<-l.stopped
	return l.sent, l.failures
}

// watch returns who answered each user, among requests sent after it was called.
// It ends early when any request of the load has failed.
func (l *load) watch(ctx context.Context) (seen [users]answers, err error) {
	l.mu.Lock()
	l.seen = new([users]answers)
	l.mu.Unlock()

	err = waitFor(ctx, "every user to be answered", func() (bool, error) {
		l.mu.Lock()
		defer l.mu.Unlock()
		if len(l.failures) > 0 {
			return false, fmt.Errorf("%d of %d requests failed, the first with: %w", len(l.failures), l.sent, l.failures[0])
		}
		seen = *l.seen
		return !slices.ContainsFunc(seen[:], func(a answers) bool { return a.count() < answersPerUser }), nil
	})
	return seen, err
}

func (l *load) call(ctx context.Context, url string, user int) {
	// Taken before sending, so that a request from before a move is not counted after it.
	l.mu.Lock()
	seen := &l.seen[user]
	l.mu.Unlock()

	r, err := send(ctx, http.MethodGet, url, []string{"X-User-Id: " + userName(user)}, "")

	l.mu.Lock()
	defer l.mu.Unlock()
	l.sent++
	switch {
	case err != nil:
		l.failures = append(l.failures, err)
	case hasUUID(r) && r.server == pythonServer:
		seen.fromPython++
	case hasUUID(r) && r.server == goServer:
		seen.fromGo++
	default:
		l.failures = append(l.failures, fmt.Errorf("got %d from server %q: %.100q", r.status, r.server, r.body))
	}
}

func hasUUID(r reply) bool {
	var body struct{ UUID string }
	return r.status == http.StatusOK && json.Unmarshal(r.body, &body) == nil && len(body.UUID) == 36
}
