package compare

import (
	"bytes"
	"strconv"
)

// Text compares two texts as the body, and reports whether they agree. It reports the first line that differs:
// texts have no fields, so all lines have one cause, and no alignment of the rest is needed.
func (c *Comparer) Text(legacy, port []byte) bool {
	if bytes.Equal(legacy, port) || c.excuse(asIgnored) || c.excused(trimSpace(legacy), trimSpace(port)) {
		return true
	}
	kind := KindLine
	texts, numbers := [2][]byte{legacy, port}, [2]int{1, 1}
	if bytes.Equal(trimSpace(legacy), trimSpace(port)) {
		kind = KindSpacing
	} else if c.ruled(asTrimmed) {
		for side, text := range texts {
			texts[side] = trimSpace(text)
			numbers[side] += bytes.Count(text[:bytes.Index(text, texts[side])], newline)
		}
	}
	if c.differByEcho(texts[0], texts[1]) {
		return true
	}
	same := true
	for len(texts[0]) > 0 || len(texts[1]) > 0 {
		lines := [2][]byte{firstLine(texts[0]), firstLine(texts[1])}
		from, to := 0, 2
		switch {
		case bytes.Equal(lines[0], lines[1]), c.differByEcho(lines[0], lines[1]), c.Fits(lines[0], lines[1]):
		case c.isEcho(lines[0]):
			to = 1
		case c.isEcho(lines[1]):
			from = 1
		case c.call.Watch == nil:
			c.reportLine(kind, lines, numbers)
			return false
		default:
			c.watchLine(kind, lines, numbers)
			c.reportLine(kind, lines, numbers)
			same = false
		}
		for side := from; side < to; side++ {
			texts[side] = texts[side][len(lines[side]):]
			numbers[side]++
		}
	}
	return same
}

var newline = []byte("\n")

// firstLine includes the line's end.
func firstLine(text []byte) []byte {
	if i := bytes.IndexByte(text, '\n'); i >= 0 {
		return text[:i+1]
	}
	return text
}

func (c *Comparer) reportLine(kind string, lines [2][]byte, numbers [2]int) {
	if !c.isNew([]byte("$"), kind) {
		return
	}
	if censor := c.call.Censor; censor != nil {
		censor.Prepare()
		for side, line := range lines {
			if len(line) > 0 {
				lines[side] = bytes.Clone(censor.CleanLine(side, numbers[side], line))
			}
		}
	}
	from := excerptStart(lines[0], lines[1])
	var shown [2]string
	for side, line := range lines {
		text := []byte(Absent)
		if len(line) > 0 {
			c.shown = appendExcerpt(c.shown[:0], line, from, true)
			text = c.shown
		}
		shown[side] = "line " + strconv.Itoa(numbers[side]) + ": " + string(text)
	}
	c.found = append(c.found, Difference{"$", kind, shown[0], shown[1]})
}
