package rt

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// tick is how often a waiting host gets its thread back, to look for signals.
const tick = 20 * time.Millisecond

// Talk is a call that runs on a goroutine of its own while the host attends to it: the host waits a tick at a time, runs
// the callbacks that Go asks for, and may cancel.
type Talk struct {
	id      uint64
	library *Library
	owner   *owner
	ctx     context.Context
	cancel  context.CancelFunc
	events  chan event
	over    chan struct{} // closed when the host no longer attends

	// These belong to the host's exchanges, of which there is one at a time.
	asked    event
	refused  error       // why Go could not read a callback's results
	outlived atomic.Bool // the results include handles, which may go on using the context
}

// event is a reply for the host: the function's own, or a request to run a callback.
type event struct {
	reply    *Call
	read     func(*Call) // the callback's results
	answered chan error
}

// Talk begins a talk, before the arguments are read.
func (c *Call) Talk() *Talk {
	t := &Talk{library: c.library, owner: c.owner, events: make(chan event), over: make(chan struct{})}
	t.ctx, t.cancel = context.WithCancel(context.Background())
	return t
}

// Context reads a timeout, which is negative if there is none, and returns the function's context.
func (t *Talk) Context(c *Call) context.Context {
	if timeout := time.Duration(c.Int()); timeout >= 0 {
		t.ctx, t.cancel = context.WithTimeout(context.Background(), timeout)
	}
	return t.ctx
}

func (t *Talk) newCall() *Call { return &Call{library: t.library, owner: t.owner, talk: t} }

// Run starts the function, and replies with the first thing that happens.
func (t *Talk) Run(c *Call, function func(*Call)) {
	t.id = t.owner.add(t, true)
	go func() {
		reply, returned := t.newCall(), false
		defer func() {
			if !returned {
				reply.discard()
				reply.panicked("the function called runtime.Goexit", nil)
			}
			t.offer(event{reply: reply})
		}()
		reply.guard(function)
		returned = true
	}()
	t.wait(c)
}

func (t *Talk) offer(e event) (taken bool) {
	select {
	case t.events <- e:
		return true
	case <-t.over:
		e.reply.discard()
		return false
	}
}

func (t *Talk) wait(c *Call) {
	timer := time.NewTimer(tick)
	defer timer.Stop()
	select {
	case <-timer.C:
		c.status = statusWaiting
		c.PutUint(t.id)
	case e := <-t.events:
		c.status, c.made = e.reply.status, append(c.made, e.reply.made...)
		c.out.data, c.out.blobs = append(c.out.data, e.reply.out.data...), append(c.out.blobs, e.reply.out.blobs...)
		if t.asked = e; e.answered != nil {
			return
		}
		t.outlived.Store(len(c.made) > 0 && t.refused == nil)
		if t.owner.release(t.id); t.refused != nil {
			refuse(statusBinding, "a callback's result: %v", t.refused)
		}
	}
}

func (t *Talk) drop() {
	if close(t.over); !t.outlived.Load() {
		t.cancel()
	}
}

// resume serves the exchanges of a talk after its first.
func (c *Call) resume(op uint32) {
	t, ok := c.owner.get(c.Uint()).(*Talk)
	switch {
	case ok && op == opWait && t.asked.answered == nil:
	case ok && op == opCancel && t.asked.answered == nil:
		t.cancel()
	case ok && op == opReturn && t.asked.answered != nil:
		err := t.readAnswer(c)
		if t.asked.answered <- err; err != nil {
			t.cancel()
		}
		t.asked = event{}
	default:
		malformed()
	}
	t.wait(c)
}

func (t *Talk) readAnswer(c *Call) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("%v", value)
			t.refused = err
		}
	}()
	if !c.Bool() {
		return errors.New(c.Text())
	}
	t.asked.read(c)
	c.End()
	return nil
}

var errLate = errors.New("a callback was called after the function that it was passed to had returned")

// Ask has the host run the callback that it passed as a parameter. Any goroutine may call it; they take turns.
func (t *Talk) Ask(parameter uint32, write, read func(*Call)) error {
	request := t.newCall()
	request.guard(func(c *Call) {
		c.status = statusCallback
		c.PutUint(t.id)
		c.put32(parameter)
		write(c)
	})
	e := event{reply: request, read: read, answered: make(chan error, 1)}
	if request.status != statusCallback { // the arguments cannot cross, and the host is told so in place of a result
		t.offer(event{reply: request})
		return errors.New("a callback's arguments cannot cross to the host")
	}
	if !t.offer(e) {
		return errLate
	}
	select {
	case err := <-e.answered:
		return err
	case <-t.over:
		return errLate
	}
}

var warnLate sync.Once

// Unwind deals with the failure of a callback that has no error result. It panics where the binding will recover, so
// that Go does not go on with made-up results. On a goroutine of the package's own a panic would end the process, so
// there it returns.
func Unwind(err error) {
	switch {
	case err == nil:
	case guarded():
		panic(refusal{statusBinding, err.Error()})
	case errors.Is(err, errLate):
		warnLate.Do(func() { fmt.Fprintf(os.Stderr, "graft: %v, and was not run\n", err) })
	}
}

// guarded reports whether the goroutine is one whose panics the binding recovers.
func guarded() bool {
	callers := make([]uintptr, 64)
	n := runtime.Callers(1, callers)
	for ; n == len(callers); n = runtime.Callers(1, callers) {
		callers = make([]uintptr, 2*n)
	}
	frames := runtime.CallersFrames(callers[:n])
	own, more := frames.Next()
	prefix := strings.TrimSuffix(own.Function, "guarded")
	for more {
		var frame runtime.Frame
		if frame, more = frames.Next(); frame.Function == prefix+"(*Call).guard" || frame.Function == prefix+"(*iterator).produce" {
			return true
		}
	}
	return false
}
