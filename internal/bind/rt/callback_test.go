package rt

import (
	"errors"
	"testing"
	"time"
)

// A callback that calls Go, which calls the same callback, would wait for itself. The talk's own goroutine only has to wait.
func TestBusyCallbackRefusesOnlyOtherCalls(t *testing.T) {
	defer func(usual time.Duration) { busyPatience = usual }(busyPatience)
	busyPatience = time.Millisecond
	var ask func() error
	var inner error
	busy, own := make(chan struct{}), make(chan error, 1)
	library := &Library{Functions: []func(*Call){
		func(c *Call) {
			talk := c.Talk()
			talk.AllowCallbacks()
			ask = func() error { return talk.Ask(0, func(*Call) {}, func(*Call) {}) }
			talk.Run(c, func(*Call) {
				go func() { _ = ask() }()
				<-busy
				own <- ask()
			})
		},
		func(*Call) { inner = ask() },
	}}
	o := newOwner()
	c, reply := exchanged(library, o, 0, message{})
	id := reply.data[:8:8]
	for c.status == statusWaiting {
		c, _ = exchanged(library, o, opWait, message{data: id})
	}
	close(busy)
	for range 20 {
		if exchanged(library, o, 1, message{}); !errors.Is(inner, errBusy) {
			t.Fatalf("the inner call got %v", inner)
		}
	}
	for c.status != statusDone {
		if c.status == statusCalling {
			c, _ = exchanged(library, o, opReturn, message{data: append(id, answerPlain)})
		} else {
			c, _ = exchanged(library, o, opWait, message{data: id})
		}
	}
	if err := <-own; err != nil {
		t.Errorf("the function's own turn: %v", err)
	}
}
