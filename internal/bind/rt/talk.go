package rt

import (
	"context"
	"errors"
	"fmt"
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

	asks      bool   // the function has a callback
	goroutine string // that runs it, if so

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
		if t.asks {
			t.goroutine = goroutine()
		}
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

func (t *Talk) offer(e event) {
	select {
	case t.events <- e:
	case <-t.over:
		e.reply.discard()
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
			refuse(statusBroken, "a callback's result: %v", t.refused)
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

// How the answer to a callback begins.
const (
	answerRaised = iota
	answerPlain
	answerAndCancel
)

func (t *Talk) readAnswer(c *Call) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("%v", value)
			t.refused = err
		}
	}()
	switch c.take(1)[0] {
	case answerRaised:
		return errors.New(c.Text())
	case answerAndCancel:
		t.cancel()
	}
	t.asked.read(c)
	c.End()
	return nil
}
