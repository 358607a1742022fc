package migration

import (
	"time"

	"graft/internal/stage"
)

// Result is how a call to one side ended.
type Result uint8

// The results.
const (
	// Unknown is a side that was not called, or a call that ended by no doing of its own.
	Unknown Result = iota
	Worked
	// Failed is an error of the side's own, such as a 5xx or a panic, or no whole answer.
	Failed
	// Unreachable is a failure that no caller can have caused.
	Unreachable
)

// Attempt is a call to one side.
type Attempt struct {
	Result Result
	// Told means that an earlier Outcome had this attempt, so that it is here only for the other to be held against.
	Told bool
	// Took is the time until the answer began.
	Took time.Duration
}

func (a Attempt) failed() bool { return a.Result >= Failed }
func (a Attempt) news() bool   { return a.Result != Unknown && !a.Told }

// Outcome is what the guard learns of a call. It holds no memory of the caller's, and making one allocates nothing.
type Outcome struct {
	// Part is the name of the route or function.
	Part string
	// Key is from KeyOf.
	Key uint32
	// Call is equal for repeats of one call. It is never stored.
	Call uint64
	// Sides are by stage.Side.
	Sides [2]Attempt
	// Continued means that the other side is yet to be called, and that a second Outcome will have both.
	Continued bool
	// Abandoned means that Go would have been called too, had legacy given an answer.
	Abandoned bool
	// Function means that Part is one. Its build is always named, and says nothing of the routes'.
	Function bool

	build     [maxBuildName]byte
	buildSize uint8

	// These are set by Compared.
	agreed, mismatched, noisy bool
	groups                    []string
}

const (
	maxBuildName = 64
	// keyBits is enough to tell a few hundred keys apart, and too few to tell what they were.
	keyBits = 22
	// maxInbox is how many outcomes wait for the guard, which takes them 20 times a second. It does without further ones.
	maxInbox = 8192
)

// KeyOf returns what stands for a caller's key in the evidence. It is the same in every process.
func KeyOf(key []byte) uint32 { return digest(key) >> (32 - keyBits) }

func digest(text []byte) uint32 {
	hash := uint64(14695981039346656037) // FNV-1a, whose high bits need the last step
	for _, c := range text {
		hash = (hash ^ uint64(c)) * 1099511628211
	}
	return uint32((hash ^ hash>>32) * 0x9e3779b97f4a7c15 >> 32)
}

// SetBuild notes which build of the Go side answered.
func (o *Outcome) SetBuild(name []byte) {
	o.buildSize = uint8(copy(o.build[:], name))
	for i, c := range o.build[:o.buildSize] {
		if c < ' ' || c > '~' {
			o.build[i] = '?'
		}
	}
	if len(name) > maxBuildName { // long names may differ only at their ends
		for i, hash := 1, digest(name); i <= 8; i, hash = i+1, hash>>4 {
			o.build[maxBuildName-i] = "0123456789abcdef"[hash&15]
		}
	}
}

// Observe gives the guard an outcome that neither Served nor Migration.Compared has had.
func (t *tally) Observe(o *Outcome) {
	t.lock()
	t.observe(o)
	t.mu.Unlock()
}

// Served counts a call to an endpoint that a side has answered, and leaves its outcome for the guard. All judging is
// done later, so that the caller's path takes no lock for it.
func (t *tally) Served(endpoint []byte, writes bool, side stage.Side, o *Outcome) {
	t.lock()
	e := t.endpoint(endpoint)
	e.Requests++
	e.Writes = e.Writes || writes
	t.meters[side].answered++
	t.observe(o)
	t.mu.Unlock()
}

func (t *tally) observe(o *Outcome) {
	for side, a := range o.Sides {
		if a.news() {
			t.meters[side].count(a)
		}
	}
	if o.Part != "" && len(t.inbox) < maxInbox {
		t.inbox = append(t.inbox, *o)
	}
}

// take returns what has been observed since the last call, in exchange for memory to go on with.
func (t *tally) take(spare []Outcome) (inbox []Outcome, meters [2]meter) {
	t.mu.Lock()
	defer t.mu.Unlock()
	inbox, meters = t.inbox, t.meters
	t.inbox, t.meters = spare[:0], [2]meter{}
	return inbox, meters
}
