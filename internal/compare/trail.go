package compare

import "unicode/utf8"

// trail is the way from the root to the values being compared. Entering a value only notes where it is. The rules
// that reach it and its written path are worked out on demand, and kept for as long as the walk stays inside it.
type trail struct {
	frames []frame
	// states and path hold the parts of the first matched frames and the first written frames, end to end.
	states           []int32
	path             []byte
	matched, written int
}

type frame struct {
	// The key is that of node in Go's tree if inPort is set, and else in legacy's.
	node   uint32
	inPort bool
	// list marks the members with one key, which each take no further step.
	list  bool
	place int32

	modes                 mode
	statesFrom, statesEnd int32
	pathEnd               int32
}

const (
	// A longer key is taken for data rather than a name.
	maxKey = 64
	// A longer path loses its start to "..".
	maxPath = 200
)

// startTrail expects the starting states of the active rules in c.states.
func (c *Comparer) startTrail() {
	c.frames = append(c.frames[:0], frame{modes: c.modesOf(c.states), statesEnd: int32(len(c.states)), pathEnd: 1})
	c.path = append(c.path[:0], '$')
	c.matched, c.written = 1, 1
}

func (t *trail) enter(node uint32, inPort bool, place int) {
	t.frames = append(t.frames, frame{node: node, inPort: inPort, place: int32(place)})
}

func (t *trail) leave() {
	n := len(t.frames) - 1
	t.frames, t.matched, t.written = t.frames[:n], min(t.matched, n), min(t.written, n)
}

func (c *Comparer) tree(inPort bool) *Tree {
	if inPort {
		return c.port
	}
	return c.legacy
}

func (c *Comparer) keyOf(f *frame) []byte { return Value{c.tree(f.inPort), f.node}.Key() }

// ruled reports whether a rule with one of the modes selects the current value. Ignoring extends to all inside.
func (c *Comparer) ruled(modes mode) bool {
	return c.bodyModes&modes != 0 && c.match().modes&modes != 0
}

// match brings the rule states up to date, and returns the current frame.
func (c *Comparer) match() *frame {
	for ; c.matched < len(c.frames); c.matched++ {
		parent, f := &c.frames[c.matched-1], &c.frames[c.matched]
		if parent.list {
			f.statesFrom, f.statesEnd, f.modes = parent.statesFrom, parent.statesEnd, parent.modes
			continue
		}
		c.states = c.rules.paths.advance(c.states[:parent.statesEnd], int(parent.statesFrom), c.keyOf(f), int(f.place))
		f.statesFrom, f.statesEnd = parent.statesEnd, int32(len(c.states))
		f.modes = parent.modes&asIgnored | c.modesOf(c.states[f.statesFrom:])
	}
	return &c.frames[len(c.frames)-1]
}

func (c *Comparer) modesOf(states []int32) (modes mode) {
	for _, state := range states {
		if s := &c.rules.paths.steps[state]; s.by == atEnd {
			modes |= c.rules.list[s.index].as
		}
	}
	return modes
}

// excused reports whether any rule on the current value lets two strings or two numbers agree.
func (c *Comparer) excused(a, b []byte) bool {
	if !c.ruled(asUUID | asTime | asNumber | asTrimmed) {
		return false
	}
	f := c.match()
	for _, state := range c.states[f.statesFrom:f.statesEnd] {
		if s := &c.rules.paths.steps[state]; s.by == atEnd && c.allows(&c.rules.list[s.index], a, b) {
			c.credit(s.index)
			return true
		}
	}
	return false
}

// cause returns the path of the current value, with all that varies between instances folded into wildcards.
func (c *Comparer) cause() []byte {
	for ; c.written < len(c.frames); c.written++ {
		f := &c.frames[c.written]
		c.path = c.path[:c.frames[c.written-1].pathEnd]
		switch key := c.keyOf(f); {
		case c.frames[c.written-1].list:
		case f.place != inObject:
			c.path = append(c.path, "[*]"...)
		case len(key) > maxKey || c.isDataKey(key) || !utf8.Valid(key) || c.secretKey(key):
			c.path = append(c.path, ".*"...)
		default:
			c.path = appendKeyStep(c.path, key)
		}
		f.pathEnd = int32(len(c.path))
	}
	last := len(c.frames) - 1
	path := c.path[:c.frames[last].pathEnd]
	if len(path) <= maxPath {
		return path
	}
	for last--; len(path)-int(c.frames[last].pathEnd) <= maxPath/2; {
		last--
	}
	// The last step may be that of a list, whose members add none.
	for last = min(last+1, len(c.frames)-2); int(c.frames[last].pathEnd) == len(path); {
		last--
	}
	tail := path[c.frames[last].pathEnd:]
	if tail[0] == '.' {
		tail = tail[1:]
	}
	return append([]byte("$.."), tail...)
}

func (c *Comparer) secretKey(key []byte) bool {
	return c.call.Censor != nil && c.call.Censor.SecretKey(key)
}
