//go:build linux

package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"
)

// exchange is a request, with what it should get and what it got.
type exchange struct {
	kind, id, key, protocol string
	replica                 string
	// upstream is "legacy", "function" or a registered application. With a migration, Go may answer in its place.
	upstream, migration string
	write               bool
	sent, ended         time.Time

	want, got reply
	// err is why got is not whole.
	err error
}

type reply struct {
	status int
	origin string // empty in graft's own replies, whose bodies are not checked
	body   []byte
}

func (x *exchange) String() string {
	return fmt.Sprintf("%s %s over %s to %s, key %s, from %s to %s",
		x.kind, x.id, x.protocol, x.replica, x.key, x.sent.Format(clock), x.ended.Format(clock))
}

const clock = "15:04:05.000"

// excuse is a time in which a fault may fail some requests, and have legacy answer others in Go's place.
type excuse struct {
	fault  string
	covers func(*exchange) bool
	// fallbacksOnly excuses no failure.
	fallbacksOnly bool
	from, until   time.Time // until is zero while it lasts
}

// aftermath is how long an excuse outlasts its fault: a peer has yet to notice that a connection is closed.
const aftermath = 500 * time.Millisecond

// judge decides whether replies are right, and counts them. It is safe for concurrent use.
type judge struct {
	stages stages

	mu      sync.Mutex
	excuses []*excuse
	right   map[string]int    // by kind, protocol and replica alike
	excused map[string]int    // by fault
	writes  map[string]string // the origin that answered each write, or "" if none did
	bytes   int
}

func newJudge() *judge {
	return &judge{right: map[string]int{}, excused: map[string]int{}, writes: map[string]string{}}
}

// excuse begins an excuse, and returns what ends it.
func (j *judge) excuse(e excuse) (end func()) {
	j.mu.Lock()
	defer j.mu.Unlock()
	e.from, j.excuses = time.Now(), append(j.excuses, &e)
	return func() {
		j.mu.Lock()
		defer j.mu.Unlock()
		e.until = time.Now().Add(aftermath)
	}
}

func (j *judge) excuseFor(x *exchange, failure bool) *excuse {
	for _, e := range j.excuses {
		if !e.from.After(x.ended) && (e.until.IsZero() || e.until.After(x.sent)) && e.covers(x) && (!failure || !e.fallbacksOnly) {
			return e
		}
	}
	return nil
}

// check returns an error for a wrong reply, which nothing excuses, and for a failure that no fault does.
func (j *judge) check(x *exchange) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	failure := x.err
	if x.got.status >= http.StatusBadGateway && x.got.status <= http.StatusGatewayTimeout {
		failure = fmt.Errorf("status %d: %.200q", x.got.status, x.got.body)
	} else if x.got.status != 0 {
		if err := cmp.Or(x.checkContent(), j.checkSide(x)); err != nil {
			return fmt.Errorf("a wrong reply: %v: %w", x, err)
		}
	}
	if failure == nil {
		j.right[x.kind]++
		j.right[x.protocol]++
		j.right[x.replica]++
		j.bytes += len(x.got.body)
		if x.write {
			j.writes[x.id] = x.got.origin
		}
		return nil
	}
	e := j.excuseFor(x, true)
	if e == nil {
		return fmt.Errorf("a failure that no fault excuses: %v: %w", x, failure)
	}
	if j.excused[e.fault]++; x.write {
		j.writes[x.id] = ""
	}
	return nil
}

// checkContent holds a reply that was cut short to as much as came of it.
func (x *exchange) checkContent() error {
	want, got := x.want, x.got
	switch {
	case got.status != want.status:
		return fmt.Errorf("status %d, not %d: %.200q", got.status, want.status, got.body)
	case want.body == nil && got.origin != "":
		return fmt.Errorf("it reached %s", got.origin)
	case want.body == nil:
		return nil
	case !bytes.HasPrefix(want.body, got.body):
		return fmt.Errorf("the body is %.120q, not %.120q", got.body, want.body)
	case x.err == nil && len(got.body) < len(want.body):
		return errors.New("the body was cut short, and passed for whole")
	}
	return nil
}

func (j *judge) checkSide(x *exchange) error {
	if x.want.body == nil {
		return nil
	}
	sides := []string{x.upstream}
	if x.migration != "" {
		sides = j.stages.sides(x)
		if j.excuseFor(x, false) != nil {
			sides = append(sides, "legacy")
		}
	}
	if !slices.Contains(sides, sideOf(x.got.origin)) {
		return fmt.Errorf("%q answered, not one of %v", x.got.origin, sides)
	}
	return nil
}

// journalFile has a line "ID ORIGIN" for each write that an origin has begun.
const journalFile = "writes"

// checkWrites holds the journal against the writes that were sent, once all have ended.
func (j *judge) checkWrites(journal []byte) error {
	done := map[string]string{}
	for line := range bytes.Lines(journal) {
		var id, origin string
		if _, err := fmt.Sscan(string(line), &id, &origin); err != nil {
			return fmt.Errorf("the journal has the line %q", line)
		}
		if first, twice := done[id]; twice {
			return fmt.Errorf("write %s was done twice, by %s and %s", id, first, origin)
		}
		if _, sent := j.writes[id]; !sent {
			return fmt.Errorf("%s did write %s, which was never sent or was refused", origin, id)
		}
		done[id] = origin
	}
	for id, origin := range j.writes {
		if origin != "" && done[id] != origin {
			return fmt.Errorf("write %s was answered by %s, and done by %q", id, origin, done[id])
		}
	}
	return nil
}
