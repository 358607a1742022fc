package rt

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"
	"time"
)

var (
	errLate = errors.New("a callback was called after the function that it was passed to had returned")
	errBusy = errors.New("a callback is still running, and cannot be called again by a call that it made")
)

// busyPatience is how long another call of the host's waits for its turn at a callback. Go cannot tell whether that call was
// made by the running callback itself, which would wait for ever, or by another thread.
var busyPatience = 10 * time.Second

// AllowCallbacks says that the function has been given a callback.
func (t *Talk) AllowCallbacks() { t.asks = true }

// goroutine returns the calling goroutine's number.
func goroutine() string {
	var stack [32]byte
	number, _, _ := strings.Cut(string(stack[:runtime.Stack(stack[:], false)]), " [")
	return number
}

// takeTurn hands the host a request to run a callback.
func (t *Talk) takeTurn(e event) error {
	select {
	case t.events <- e:
		return nil
	default:
	}
	timer := time.NewTimer(busyPatience)
	defer timer.Stop()
	for {
		select {
		case t.events <- e:
			return nil
		case <-t.over:
			return errLate
		case <-timer.C:
			if guarded() && goroutine() != t.goroutine {
				return errBusy
			}
		}
	}
}

// Ask has the host run the callback that it passed as a parameter. Any goroutine may call it; they take turns.
func (t *Talk) Ask(parameter uint32, write, read func(*Call)) error {
	request := t.newCall()
	request.guard(func(c *Call) {
		c.status = statusCalling
		c.PutUint(t.id)
		c.put32(parameter)
		write(c)
	})
	e := event{reply: request, read: read, answered: make(chan error, 1)}
	if request.status != statusCalling { // the arguments cannot cross, and the host is told so in place of a result
		t.offer(event{reply: request})
		return errors.New("a callback's arguments cannot cross to the host")
	}
	if err := t.takeTurn(e); err != nil {
		request.discard()
		return err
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
		panic(refusal{statusBroken, err.Error()})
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
		frame, more = frames.Next()
		switch frame.Function {
		case prefix + "(*Call).guard", prefix + "(*Library).enterNumbers", prefix + "(*iterator).produce":
			return true
		}
	}
	return false
}
