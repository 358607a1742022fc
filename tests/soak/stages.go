//go:build linux

package main

import (
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/twmb/murmur3"
)

// migrations are those of the configuration.
var migrations = []struct{ Name, Start, To string }{
	{"shadowed", "shadow", "go"},   // whose Go side differs now and then
	{"held", "50%", "go"},          // which is rolled back once, at the start
	{"orders", "25%", "go"},        // which a person moves and rolls back
	{"prices", "50%", ""},          // likewise, with functions
	{"guarded", "50%", "go-alone"}, // which the guard rolls back when its only server is killed
}

// state is where a migration stands, as the status has it.
type state struct {
	Stage string
	Held  bool
}

// side works out who answers a key from the published formula, with none of graft's code.
func (s state) side(key, migration string) string {
	var percent uint64
	if strings.HasSuffix(s.Stage, "%") {
		_, _ = fmt.Sscanf(s.Stage, "%d", &percent)
	}
	if bucket := uint64(murmur3.SeedStringSum32(1, key+migration)) * 10000 >> 32; bucket < 100*percent || s.Stage == "done" {
		return "go"
	}
	return "legacy"
}

func (s state) rolledBack() state {
	if s.Stage == "legacy" {
		return state{s.Stage, true}
	}
	return state{"shadow", true}
}

// period is a state with the time from which any replica may have it, and until which each may.
type period struct {
	state
	from  time.Time
	until map[string]time.Time
}

// stages is what the migrations have been told. It is safe for concurrent use.
type stages struct {
	mu      sync.Mutex
	periods map[string][]period
}

// expect notes that a change is about to be asked for.
func (s *stages) expect(migration string, next state) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.periods == nil {
		s.periods = map[string][]period{}
	}
	s.periods[migration] = append(s.periods[migration], period{next, time.Now(), map[string]time.Time{}})
}

// withdraw notes that the last change was refused, so that it may never show.
func (s *stages) withdraw(migration string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.periods[migration] = s.periods[migration][:len(s.periods[migration])-1]
}

// settle notes that a replica has the last change, and so may never go back.
func (s *stages) settle(migration, replica string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	periods := s.periods[migration]
	for _, p := range periods[:len(periods)-1] {
		if p.until[replica].IsZero() {
			p.until[replica] = time.Now()
		}
	}
}

// last returns the last change, and whether a replica is known to have it.
func (s *stages) last(migration, replica string) (last state, settled bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	periods := s.periods[migration]
	n := len(periods)
	return periods[n-1].state, n == 1 || !periods[n-2].until[replica].IsZero()
}

// sides returns who may answer a request, by each state that its replica may have had meanwhile.
func (s *stages) sides(x *exchange) (sides []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	sent := x.sent
	if x.upstream == "function" { // a host is told a moment after its gateway
		sent = sent.Add(-time.Second)
	}
	for _, p := range s.periods[x.migration] {
		if until := p.until[x.replica]; !p.from.After(x.ended) && (until.IsZero() || until.After(sent)) {
			sides = append(sides, p.side(x.key, x.migration))
		}
	}
	return sides
}
