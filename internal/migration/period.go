package migration

import (
	"maps"
	"slices"
	"sync"

	"graft/internal/stage"
	"graft/internal/store"
)

// Limits on the evidence of one migration.
const (
	// MaxEndpoints is how many endpoints are counted apart. Calls to further ones are counted under Other.
	MaxEndpoints = 2000
	// maxEndpointGroups is how many causes an endpoint remembers.
	maxEndpointGroups = 100
	// MaxSubjects is how far the different subjects of an endpoint are counted.
	MaxSubjects = 5
)

// Other stands for the endpoints or causes that are past a limit.
const Other = "(other)"

// Skip is why an eligible call was not compared.
type Skip string

// The reasons for a skip. They are public, as keys in the status.
const (
	SkipSample        Skip = "sample"         // the sample did not pick it
	SkipQueueFull     Skip = "queue_full"     // too many extra calls were waiting
	SkipQueueSlow     Skip = "queue_slow"     // it waited so long that the data may have changed
	SkipMemory        Skip = "memory"         // the answers waiting to be compared had filled their memory
	SkipTooLarge      Skip = "too_large"      // the request or an answer was too large to keep
	SkipStream        Skip = "stream"         // the answer does not end
	SkipDeclined      Skip = "declined"       // Go left it to legacy
	SkipCaller        Skip = "caller"         // the caller left, or did not send its whole request
	SkipGoError       Skip = "go_error"       // Go gave no answer
	SkipGoTimeout     Skip = "go_timeout"     // Go gave none in time
	SkipLegacyError   Skip = "legacy_error"   // legacy gave no answer
	SkipLegacyTimeout Skip = "legacy_timeout" // legacy gave none in time
	SkipRefused       Skip = "refused"        // the write was answered with 400 or more, so there is nothing to read back
	SkipNoRead        Skip = "no_read"        // the write's reply makes no read that may be sent
	SkipOverwritten   Skip = "overwritten"    // a later write may have come before the read
	SkipStopped       Skip = "stopped"        // graft stopped first
	SkipInternal      Skip = "internal"       // comparing failed; the log says why
)

// SkipFailed returns the reason for a side that gave no answer.
func SkipFailed(side stage.Side, timeout bool) Skip {
	switch {
	case side == stage.GoSide && timeout:
		return SkipGoTimeout
	case side == stage.GoSide:
		return SkipGoError
	case timeout:
		return SkipLegacyTimeout
	}
	return SkipLegacyError
}

// Evidence is the plain totals of a period. Its JSON form is stored.
type Evidence struct {
	// Eligible counts calls without effect, and read-backs, at a stage that compares. Each ends up compared or skipped.
	Eligible   int64          `json:"eligible"`
	Compared   int64          `json:"compared"`
	Mismatched int64          `json:"mismatched"`
	Skipped    map[Skip]int64 `json:"skipped"`
	Answered   struct {
		Legacy int64 `json:"legacy"`
		Go     int64 `json:"go"`
	} `json:"answered"`
	// Fallbacks counts the calls that legacy was given because Go had failed them.
	Fallbacks int64 `json:"fallbacks"`
	// Noise counts the comparisons that found noise and no mismatch.
	Noise int64 `json:"noise"`
}

// Endpoint is the evidence for one endpoint. Its JSON form is stored.
type Endpoint struct {
	Requests   int64 `json:"requests"`
	Writes     bool  `json:"writes,omitempty"`
	Compared   int64 `json:"compared,omitempty"`
	Mismatched int64 `json:"mismatched,omitempty"`
	Noise      int64 `json:"noise,omitempty"`
	// Succeeded counts the comparisons in which neither side refused or failed, and Subjects their different subjects.
	Succeeded int64          `json:"succeeded,omitempty"`
	Subjects  int            `json:"subjects,omitempty"`
	Skipped   map[Skip]int64 `json:"skipped,omitempty"`
	// Failed counts the calls that Go gave no whole answer to.
	Failed int64 `json:"failed,omitempty"`
	// Groups are the ids of the causes seen here.
	Groups []string `json:"groups,omitempty"`
	// Function means that it has been declared. Only a function has Times, which are by stage.Side.
	Function bool     `json:"function,omitempty"`
	Times    [2]Times `json:"times,omitzero"`

	subjects []uint64 // since this process started
}

// Call is a call whose answers were compared.
type Call struct {
	Endpoint []byte
	// Subject is equal for calls about the same thing, such as those with one path. It is never stored.
	Subject uint64
	// Succeeded means that neither side refused or failed. Two errors agree without showing that the port works.
	Succeeded bool
	// Noise, unless it is nil, says which of the differences are.
	Noise []bool
	// Outcome, if it is not nil, is for the guard.
	Outcome *Outcome
}

// Period is a stretch of time at one stage under one set of rules. Its exported fields never change.
type Period struct {
	store.State
	rules string
	*tally
}

type tally struct {
	mu        sync.Mutex
	evidence  Evidence
	endpoints map[string]*Endpoint
	dirty     bool
	inbox     []Outcome
	meters    [2]meter

	// booking is never taken by a request.
	booking sync.Mutex
	book    book
}

func newPeriod(state store.State, rules string) *Period {
	return &Period{state, rules, &tally{
		evidence: Evidence{Skipped: map[Skip]int64{}}, endpoints: map[string]*Endpoint{}, dirty: true, book: book{},
	}}
}

// changed returns the period that follows p in a new state. A hold that leaves the stage as it is keeps the evidence.
func (p *Period) changed(state store.State) *Period {
	if state.Stage == p.Stage && state.Since.Equal(p.Since) {
		return &Period{state, p.rules, p.tally}
	}
	return newPeriod(state, p.rules)
}

// Eligible counts a call that is then owed one Skip or one Migration.Compared.
func (t *tally) Eligible() {
	t.lock()
	t.evidence.Eligible++
	t.mu.Unlock()
}

// Skip counts an eligible call that was not compared.
func (t *tally) Skip(reason Skip) {
	t.lock()
	t.evidence.Skipped[reason]++
	t.mu.Unlock()
}

// SkippedAt notes the endpoint of a call that Skip counts, which may be known only later.
func (t *tally) SkippedAt(endpoint []byte, reason Skip) {
	t.lock()
	e := t.endpoint(endpoint)
	if e.Skipped == nil {
		e.Skipped = map[Skip]int64{}
	}
	e.Skipped[reason]++
	t.mu.Unlock()
}

// GoFailed counts a call to an endpoint that Go gave no whole answer to.
func (t *tally) GoFailed(endpoint []byte) {
	t.lock()
	t.endpoint(endpoint).Failed++
	t.mu.Unlock()
}

// Answered counts a call by the side whose answer its caller gets.
func (t *tally) Answered(side stage.Side, fallback bool) {
	t.lock()
	if side == stage.GoSide {
		t.evidence.Answered.Go++
	} else {
		t.evidence.Answered.Legacy++
	}
	if fallback {
		t.evidence.Fallbacks++
	}
	t.mu.Unlock()
}

func (t *tally) compared(call Call, groups []string, mismatched, noisy bool) {
	t.lock()
	defer t.mu.Unlock()
	e := t.endpoint(call.Endpoint)
	t.evidence.Compared++
	e.Compared++
	t.meters[stage.GoSide].compared++
	if o := call.Outcome; o != nil {
		o.agreed, o.mismatched, o.noisy = call.Succeeded && !mismatched && !noisy, mismatched, noisy && call.Succeeded
		t.observe(o)
	}
	if call.Succeeded {
		e.Succeeded++
		if e.Subjects < MaxSubjects && !slices.Contains(e.subjects, call.Subject) {
			e.subjects = append(e.subjects, call.Subject)
			e.Subjects = max(e.Subjects, len(e.subjects))
		}
	}
	if noisy {
		t.evidence.Noise++
		e.Noise++
	}
	if mismatched {
		t.evidence.Mismatched++
		e.Mismatched++
		t.meters[stage.GoSide].mismatched++
	}
	for _, id := range groups {
		if len(e.Groups) >= maxEndpointGroups && !slices.Contains(e.Groups, id) {
			id = overflowID
		}
		if !slices.Contains(e.Groups, id) {
			e.Groups = append(e.Groups, id)
		}
	}
}

// lock locks t for a change.
func (t *tally) lock() {
	t.mu.Lock()
	t.dirty = true
}

func (t *tally) endpoint(name []byte) *Endpoint {
	e := t.endpoints[string(name)]
	if e == nil && len(t.endpoints) >= MaxEndpoints {
		name = []byte(Other)
		e = t.endpoints[Other]
	}
	if e == nil {
		e = new(Endpoint)
		t.endpoints[string(name)] = e
	}
	return e
}

// Evidence returns a copy of the totals, and of those of each endpoint by name.
func (t *tally) Evidence() (Evidence, map[string]*Endpoint) {
	t.mu.Lock()
	defer t.mu.Unlock()
	evidence, endpoints := t.evidence, make(map[string]*Endpoint, len(t.endpoints))
	evidence.Skipped = maps.Clone(evidence.Skipped)
	for name, e := range t.endpoints {
		clone := *e
		clone.Groups = slices.Clip(e.Groups) // only ever appended to
		clone.Skipped = maps.Clone(e.Skipped)
		clone.Times = [2]Times{maps.Clone(e.Times[0]), maps.Clone(e.Times[1])}
		endpoints[name] = &clone
	}
	return evidence, endpoints
}

func (t *tally) copyBook() book {
	t.booking.Lock()
	defer t.booking.Unlock()
	return book{}.add(t.book, 1)
}

// add takes in the totals of another process. t.mu is held.
func (t *tally) add(e *storedEvidence) {
	t.evidence.add(&e.Evidence, 1)
	for name, more := range e.Endpoints {
		endpoint := t.endpoint([]byte(name))
		endpoint.add(more, 1)
		endpoint.Writes = endpoint.Writes || more.Writes
		for _, id := range more.Groups {
			if len(endpoint.Groups) < maxEndpointGroups && !slices.Contains(endpoint.Groups, id) {
				endpoint.Groups = append(endpoint.Groups, id)
			}
		}
	}
}

// setDirty notes whether there are changes to store, and returns whether there were.
func (t *tally) setDirty(dirty bool) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	dirty, t.dirty = t.dirty, dirty
	return dirty
}
