package rt

import (
	"context"
	"iter"
	"runtime/debug"
	"sync"
	"time"
)

// iterator runs a sequence one step for each step of the host's, and never ahead of it. It is only ever touched from
// ordinary goroutines: iter.Pull must not be used on a host's thread, to which Go is locked.
type iterator struct {
	sequence iter.Seq[func(*Call)] // yields what writes each item
	cancel   func()                // of the context that the sequence was made with

	mu      sync.Mutex
	next    func() (func(*Call), bool)
	stop    func()
	failure any
}

// PutIterator writes a handle to a sequence.
func (c *Call) PutIterator(sequence func(yield func(write func(*Call)) bool)) {
	it := &iterator{sequence: sequence, cancel: func() {}}
	if c.talk != nil {
		it.cancel = c.talk.cancel
	}
	c.PutHandle(it, true)
}

func (it *iterator) produce(yield func(func(*Call)) bool) {
	defer func() {
		switch value := recover().(type) {
		case nil:
		case refusal:
			it.failure = value
		default:
			it.failure = stackedPanic{value, debug.Stack()}
		}
	}()
	it.sequence(yield)
}

// Next is the function that steps any iterator. It replies with whether there is an item, and the item.
func Next(c *Call) {
	t, it := c.Talk(), Handle[*iterator](c)
	if c.End(); it == nil { // closed
		c.PutBool(false)
		return
	}
	t.Run(c, func(c *Call) {
		defer context.AfterFunc(t.ctx, it.cancel)()
		it.mu.Lock()
		defer it.mu.Unlock()
		if it.next == nil {
			it.next, it.stop = iter.Pull(it.produce)
		}
		write, more := it.next()
		if failure := it.failure; failure != nil {
			it.failure = nil
			panic(failure)
		}
		if c.PutBool(more); more {
			write(c)
		}
	})
}

// dropPatience is how long a host that drops an iterator waits for the sequence's deferred calls.
const dropPatience = 100 * time.Millisecond

func (it *iterator) drop() {
	it.cancel()
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		it.mu.Lock()
		defer it.mu.Unlock()
		if it.stop != nil {
			it.stop()
		}
	}()
	select {
	case <-stopped:
	case <-time.After(dropPatience):
	}
}
