package compare

import "bytes"

// An echo of the mark is recognised narrowly: beside the mark's name it may hold only punctuation, markup and the
// words below. So a real difference next to an echo is still seen.

// maxEcho is how many bytes an echo may have beyond the name.
const maxEcho = 128

func isFiller(word []byte) bool {
	var buffer [8]byte
	if len(word) > len(buffer) {
		return false
	}
	for i, c := range word {
		buffer[i] = lower(c)
	}
	switch string(buffer[:len(word)]) {
	case "1", "http", "header", "name", "key", "value", "values", "b", "r", "n", "quot", "34", "39", "x27", "gt",
		"tr", "td", "th", "li", "br", "dt", "dd", "p", "div", "span", "code", "strong":
		return true
	}
	return false
}

// markEnd returns the end of the mark's name if it starts at i, in any case and with or without "-" and "_", or -1.
func (c *Comparer) markEnd(text []byte, i int) int {
	for k := range len(c.call.Mark) {
		if want := c.call.Mark[k]; want == '-' || want == '_' {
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

// namesMark reports whether a key or header name is that of the mark, after any prefix such as HTTP_ or X-Echo-.
func (c *Comparer) namesMark(name []byte) bool {
	for i := range name {
		if (i == 0 || !isAlnum(name[i-1])) && c.markEnd(name, i) == len(name) {
			return true
		}
	}
	return false
}

// scanEcho reports whether text holds the mark's name, and whether it holds nothing that an echo may not.
func (c *Comparer) scanEcho(text []byte) (named, pure bool) {
	if len(text) > len(c.call.Mark)+maxEcho {
		return false, false
	}
	for i := 0; i < len(text); {
		if end := c.markEnd(text, i); end > i {
			named, i = true, end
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
	return c.call.Mark != "" && named && pure
}

// differByEcho reports whether one text is the other with an echo put in.
func (c *Comparer) differByEcho(long, short []byte) bool {
	if len(long) < len(short) {
		long, short = short, long
	}
	gap := len(long) - len(short)
	if c.call.Mark == "" || gap == 0 || gap > len(c.call.Mark)+maxEcho {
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

// isEchoMember reports whether a member that only one side has is an echo, such as "HTTP_X_MARK": "1".
func (c *Comparer) isEchoMember(v Value) bool {
	if c.call.Mark == "" || !c.namesMark(v.Key()) {
		return false
	}
	if n := v.node(); n.typ == Array && n.size == 1 {
		v.index++
	}
	return string(v.Text()) == "1"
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

// dropEchoes removes up to surplus echoes from a list of elements, in place.
func (c *Comparer) dropEchoes(t *Tree, elements []uint32, surplus int) []uint32 {
	if c.call.Mark == "" {
		return elements
	}
	kept, afterEcho := elements[:0], false
	for _, n := range elements {
		// Some servers list names and values in turn in one flat array.
		isValue := afterEcho && string(Value{t, n}.Text()) == "1"
		if afterEcho = surplus > 0 && c.isEchoElement(t, n); afterEcho || isValue && surplus > 0 {
			surplus--
		} else {
			kept = append(kept, n)
		}
	}
	return kept
}
