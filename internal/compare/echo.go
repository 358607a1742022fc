package compare

import "bytes"

// Added is a header that graft put into the request. A service that echoes it, on one side only or in another shape on
// each, does not differ for that.
//
// An echo is recognised narrowly: beside such names and values it may hold only punctuation, markup and a few words.
// So a real difference next to an echo is still seen.
type Added struct {
	Name  string
	Value []byte
}

// maxEcho returns how long the echoes of all added headers can be together.
func (c *Comparer) maxEcho() (n int) {
	for _, a := range c.call.Added {
		n += len(a.Name) + len(a.Value) + 128
	}
	return n
}

func isFiller(word []byte) bool {
	var buffer [8]byte
	if len(word) > len(buffer) {
		return false
	}
	for i, c := range word {
		buffer[i] = lower(c)
	}
	switch string(buffer[:len(word)]) {
	case "http", "header", "name", "key", "value", "values", "b", "r", "n", "quot", "34", "39", "x27", "gt",
		"tr", "td", "th", "li", "br", "dt", "dd", "p", "div", "span", "code", "strong":
		return true
	}
	return false
}

// nameEnd returns the end of the name if it starts at i, in any case and with or without "-" and "_", or -1.
func (a *Added) nameEnd(text []byte, i int) int {
	for k := range len(a.Name) {
		if want := a.Name[k]; want == '-' || want == '_' {
			if i < len(text) && (text[i] == '-' || text[i] == '_') {
				i++
			}
		} else if i++; i > len(text) || lower(text[i-1]) != lower(want) {
			return -1
		}
	}
	if i < len(text) && isAlnum(text[i]) {
		return -1
	}
	return i
}

// isAdded reports whether a name, after any prefix such as HTTP_ or X-Echo-, and a value are those of an added header.
func (c *Comparer) isAdded(name, value []byte) bool {
	for _, a := range c.call.Added {
		for i := 0; i < len(name) && string(value) == string(a.Value); i++ {
			if (i == 0 || !isAlnum(name[i-1])) && a.nameEnd(name, i) == len(name) {
				return true
			}
		}
	}
	return false
}

// addedEnd returns the end of the longest added name or value that starts at i, or i.
func (c *Comparer) addedEnd(text []byte, i int) (end int, isName bool) {
	end = i
	for _, a := range c.call.Added {
		if e := a.nameEnd(text, i); e > end {
			end, isName = e, true
		}
		if e := i + len(a.Value); e > end && bytes.HasPrefix(text[i:], a.Value) && (e == len(text) || !isAlnum(text[e])) {
			end, isName = e, false
		}
	}
	return end, isName
}

// scanEcho reports whether text holds an added name, and whether it holds nothing that an echo may not.
func (c *Comparer) scanEcho(text []byte) (named, pure bool) {
	if len(text) > c.maxEcho() {
		return false, false
	}
	for i := 0; i < len(text); {
		if end, isName := c.addedEnd(text, i); end > i {
			named, i = named || isName, end
			continue
		}
		start := i
		for i < len(text) && (isAlnum(text[i]) || text[i] >= 0x80) {
			i++
		}
		if i == start {
			i++
		} else if !isFiller(text[start:i]) {
			return false, false
		}
	}
	return named, true
}

func (c *Comparer) isEcho(text []byte) bool {
	named, pure := c.scanEcho(text)
	return named && pure
}

// differByEcho reports whether one text is the other with an echo put in.
func (c *Comparer) differByEcho(long, short []byte) bool {
	if len(long) < len(short) {
		long, short = short, long
	}
	gap := len(long) - len(short)
	if gap == 0 || gap > c.maxEcho() {
		return false
	}
	start := commonPrefix(long, short)
	if !bytes.Equal(long[start+gap:], short[start:]) {
		return false
	}
	// The insertion may have begun earlier, where its start looks like what follows it.
	for stop := max(start-gap, 0); !c.isEcho(long[start : start+gap]); start-- {
		if start == stop || long[start-1] != long[start-1+gap] {
			return false
		}
	}
	return true
}

// isEchoMember reports whether a member is an echo, such as "HTTP_X_MARK": "1".
func (c *Comparer) isEchoMember(v Value) bool {
	name := v.Key()
	if n := v.node(); n.typ == Array && n.size == 1 {
		v.index++
	}
	return c.isAdded(name, v.Text())
}

// isEchoElement reports whether an element is an echo, such as ["X-Mark", "1"] or {"name": "X-Mark", "value": "1"}.
func (c *Comparer) isEchoElement(t *Tree, index uint32) bool {
	end, found := t.nodes[index].next, false
	if end-index > 4 {
		return false
	}
	for i := index; i < end; i++ {
		v := Value{t, i}
		for _, text := range [...][]byte{v.Key(), v.Text()} {
			named, pure := c.scanEcho(text)
			if !pure {
				return false
			}
			found = found || named
		}
	}
	return found
}

// dropEchoes removes the echoes from a list of elements, in place.
func (c *Comparer) dropEchoes(t *Tree, elements []uint32) []uint32 {
	var echoed []byte // the name in the element before, if that was an echo
	kept := elements[:0]
	for _, n := range elements {
		// Some servers list names and values in turn in one flat array.
		switch text := (Value{t, n}).Text(); {
		case c.isAdded(echoed, text):
			echoed = nil
		case c.isEchoElement(t, n):
			echoed = text
		default:
			kept, echoed = append(kept, n), nil
		}
	}
	return kept
}
