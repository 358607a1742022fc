// Package rt is the Go half of every binding. `graft bind` copies its source beside the code that it generates, so it
// imports only the standard library and package compare, which is copied too.
//
// A call is one exchange: the host sends an operation and a message, and gets a status and a message. Exchanges arrive
// on the host's own thread (enter.go) or through a sidecar's shared memory (sidecar_linux.go), and nothing else differs between
// the modes. A function that takes a context or a callback is a talk of several exchanges (talk.go), so that no host
// code ever runs above Go's frames. Calls that are being cut over are followed by a watcher (watch_linux.go).
//
// The numbers and layouts here are those of kit/core/core.h. Both halves are always built together, and a fingerprint
// holds them to that.
package rt

import (
	"fmt"
	"runtime/debug"
	"sync"
)

// Library is the generated part of a binding.
type Library struct {
	Name        string
	Fingerprint string
	// Functions read their arguments from the call, and write their results to it.
	Functions []func(*Call)
	// Numeric has another form of those that take and return only numbers.
	Numeric []func(*Numbers)
	// Errors write an error's fields and report true, if it matches their sentinel or type.
	Errors []func(*Call, error) bool

	// The rest is for cutting over. Build tells one run of the generator from another.
	Build      string
	Signatures map[uint32]Signature // by index
	Types      []Type
	ErrorNames []string
}

// Operations other than a call, which is the index of its function.
const (
	opRelease = 1<<31 + iota
	opCount
	opWait
	opReturn
	opCancel
	opFailure
	opCheck
	opWatch
)

// Statuses of an exchange, and what their replies hold.
const (
	statusDone     = iota
	statusFailed   // text, Go type, matches
	statusPanicked // text, stack
	statusRefused  // text, index of the argument
	statusBroken   // text
	statusWaiting  // talk
	statusCalling  // talk, index of the parameter, arguments
)

// Call is one exchange. Its request is the host's memory, and is gone when the exchange ends.
type Call struct {
	// Argument is the index of the argument that is being read.
	Argument uint32

	library *Library
	owner   *owner
	talk    *Talk // of which this is the result, if any
	in, out message
	status  uint32
	depth   int
	carried int      // bytes in out's blobs
	inline  bool     // out may have no blobs
	made    []uint64 // handles in out, which are released if it is never delivered

	textCount uint8
	texts     [16]string // that were read last; see Text
}

// refusal is the panic by which reading or writing gives up.
type refusal struct {
	status uint32
	text   string
}

func (r refusal) Error() string { return r.text }

func refuse(status uint32, format string, args ...any) {
	panic(refusal{status, fmt.Sprintf(format, args...)})
}

// stackedPanic carries a panic's first stack across goroutines.
type stackedPanic struct {
	value any
	stack []byte
}

// exchange leaves the reply to c.in in c.out and c.status.
func (c *Call) exchange(op uint32) {
	switch functions := c.library.Functions; {
	case uint64(op) < uint64(len(functions)):
		c.guard(functions[op])
	case op == opRelease:
		c.guard(func(c *Call) { c.owner.release(c.Uint()) })
	case op == opCheck:
		c.guard(check)
	case op == opWatch:
		c.guard(watchHere)
	case op == opFailure:
		c.guard(failure)
	case op == opCount:
		c.guard(func(c *Call) { c.PutInt(c.owner.live.Load()) })
	default:
		c.guard(func(c *Call) { c.resume(op) })
	}
	// The reply ends with its handles, so that a host that cannot read all of it can still release them.
	for _, id := range c.made {
		c.PutUint(id)
	}
	c.put32(uint32(len(c.made)))
}

// guard runs f, and makes a reply of its panic.
func (c *Call) guard(f func(*Call)) {
	defer c.rescue()
	f(c)
	c.checkSize()
}

func (c *Call) rescue() {
	value := recover()
	if value == nil {
		return
	}
	c.discard()
	switch p := value.(type) {
	case refusal:
		c.fail(p.status, p.text)
		c.put32(c.Argument)
	case stackedPanic:
		c.panicked(p.value, p.stack)
	default:
		c.panicked(value, debug.Stack())
	}
}

// maxPanicText keeps the reply to a panic from being refused in its turn.
const maxPanicText = 1 << 20

func (c *Call) panicked(value any, stack []byte) {
	text := fmt.Sprint(value)
	c.fail(statusPanicked, text[:min(len(text), maxPanicText)])
	c.PutString(string(stack))
}

func (c *Call) fail(status uint32, text string) {
	c.status, c.inline = status, true
	c.PutString(text)
}

// discard takes back what has been written.
func (c *Call) discard() {
	for _, id := range c.made {
		c.owner.release(id)
	}
	c.reset()
}

func (c *Call) reset() {
	clear(c.out.blobs)
	c.out.data, c.out.blobs, c.made = c.out.data[:0], c.out.blobs[:0], c.made[:0]
	c.status, c.depth, c.carried, c.inline, c.textCount = statusDone, 0, 0, false, 0
}

var calls = sync.Pool{New: func() any { return new(Call) }}
