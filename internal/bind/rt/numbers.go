package rt

import (
	"math"
	"runtime/debug"
)

// opNumbers marks a frame as Numbers, beside the index of its function.
const opNumbers = 1 << 30

// Numbers is graft_numbers: a call that takes and returns only numbers, made in the host's own process. Writing and reading
// messages would add a third to it, so it has none. Its arguments are in Values, and are replaced by its results.
type Numbers struct {
	op, done uint32
	Values   [8]uint64
}

// Float reads a float.
func (n *Numbers) Float(i int) float64 { return math.Float64frombits(n.Values[i]) }

// SetFloat writes a float.
func (n *Numbers) SetFloat(i int, v float64) { n.Values[i] = math.Float64bits(v) }

// SetBool writes a bool.
func (n *Numbers) SetBool(i int, v bool) {
	if n.Values[i] = 0; v {
		n.Values[i] = 1
	}
}

// Fail keeps an error for the host, which fetches it with opFailure. Done is the only other way for a call to end.
func (n *Numbers) Fail(err error) { n.Values[0] = process.add(err, true) }

// Done marks the results as written.
func (n *Numbers) Done() { n.done = 1 }

func (l *Library) enterNumbers(n *Numbers) {
	defer func() {
		if n.done == 0 {
			if value := recover(); value != nil {
				n.Values[0] = process.add(stackedPanic{value, debug.Stack()}, true)
			}
		}
	}()
	l.Numeric[n.op&^opNumbers](n)
}

// failure replies as a call with messages would have.
func failure(c *Call) {
	id := c.Uint()
	kept := c.owner.get(id)
	c.owner.release(id)
	p, _ := kept.(stackedPanic)
	if err, ok := kept.(error); ok {
		c.Fail(err)
		return
	} else if refused, ok := p.value.(refusal); ok {
		panic(refused)
	}
	panic(kept)
}
