package yamltext

import (
	"bytes"

	"go.yaml.in/yaml/v4"
)

// What the parser holds at its peak, in bytes. tests/limits tries these under a real cap.
const (
	perValue = 190
	// perHeld is for the tokens of a value in brackets. The parser holds them until the outermost close.
	perHeld = 500
	// perByte is for the copies of a long string or comment.
	perByte = 4
	// perLine is for explaining an error.
	perLine = 16
)

// A census counts the values of a YAML text by the signs that introduce them, at a small part of the cost of parsing. What it
// does not understand, such as the later lines of a quoted string, it counts as if it were structure.
type census struct {
	// values includes keys, collections and comments, which cost alike. held is the most in one pair of brackets.
	values, held, lines int64

	open      []byte // '[', '{', or ':' for a '{' whose latest entry has had its colon
	heldFrom  int64
	commented bool // the line before was a comment
	// In a block scalar, parent is the column of its key, and indent that of its text, or 0 before the first line.
	inBlock        bool
	parent, indent int
}

// maxOpen is the parser's own limit on nesting.
const maxOpen = 10_000

func count(text []byte) census {
	c := census{values: 1}
	for line := range bytes.FieldsFuncSeq(text, isBreak) {
		if len(c.open) > maxOpen {
			break
		}
		c.line(line)
	}
	c.lines = int64(bytes.Count(text, []byte("\n")))
	if len(c.open) > 0 {
		c.release()
	}
	return c
}

func isBreak(r rune) bool {
	return r == '\n' || r == '\r' || r == '\u0085' || r == '\u2028' || r == '\u2029'
}

func (c *census) line(line []byte) {
	at := len(line) - len(bytes.TrimLeft(line, " \t"))
	if at == len(line) {
		return
	}
	if c.inBlock && at > c.parent && at >= c.indent {
		if c.indent == 0 {
			c.indent = at
		}
		return
	}
	continued := c.commented && line[at] == '#'
	if c.inBlock, c.commented = false, line[at] == '#'; continued {
		return
	}
	blank := func(i int) bool { return i < 0 || i >= len(line) || line[i] == ' ' || line[i] == '\t' }
	// start is the column of the latest scalar, and plain means that it has no quotes and goes on.
	start, parent, plain := at, at, false
	for i := at; i < len(line) && len(c.open) <= maxOpen; i++ {
		switch b, flow := line[i], len(c.open) > 0; {
		case b == ' ' || b == '\t':
		case b == '#' && blank(i-1):
			c.values++
			return
		case b == ':' && (blank(i+1) || flow && !plain), b == '?' && !plain && blank(i+1):
			c.values += 2
			parent, plain = start, false
			if flow && c.open[len(c.open)-1] == '{' {
				c.open[len(c.open)-1] = ':'
			}
		case flow && (b == ',' || b == ']' || b == '}'):
			c.endEntry(b != ',')
			plain = false
		case (b == '[' || b == '{') && (flow || !plain):
			if !flow {
				c.heldFrom = c.values
			}
			c.open, plain = append(c.open, b), false
		case plain:
		case b == '-' && blank(i+1), i == 0 && bytes.HasPrefix(line, []byte("---")) && blank(3):
			c.values++
			for parent = i; !blank(i + 1); {
				i++
			}
		case b == '&' || b == '!':
			for c.values++; !blank(i+1) && bytes.IndexByte([]byte(",]}"), line[i+1]) < 0; {
				i++
			}
		case (b == '|' || b == '>') && !flow:
			c.inBlock, c.parent, c.indent = true, parent, 0
			return
		case b == '"' || b == '\'':
			start, i = i, endOfQuotes(line, i)
		default:
			start, plain = i, true
		}
	}
}

// endEntry counts an item of a list, or a key that had no colon.
func (c *census) endEntry(closes bool) {
	switch last := &c.open[len(c.open)-1]; *last {
	case '[':
		c.values++
	case '{':
		c.values += 2
	default:
		*last = '{'
	}
	if !closes {
		return
	}
	if c.open = c.open[:len(c.open)-1]; len(c.open) == 0 {
		c.release()
	}
}

func (c *census) release() { c.held = max(c.held, c.values-c.heldFrom) }

// endOfQuotes returns where the quote at an index closes, or the end of the line. Two single quotes pass as two strings.
func endOfQuotes(line []byte, at int) int {
	quote := line[at]
	for at++; at < len(line) && line[at] != quote; at++ {
		if line[at] == '\\' && quote == '"' {
			at++
		}
	}
	return at
}

// cost returns about the most memory that is in use while a text is parsed and its reader keeps so much for each value. The
// parser's tokens are garbage by then. largest is the most that the parser may allocate at once.
func cost(text []byte, kept int64) (peak, largest int64) {
	c, size := count(text), int64(len(text))
	return c.values*perValue + max(c.held*perHeld, c.values*kept) + c.lines*perLine + size*perByte, max(c.held*perHeld*2/3, size*5/4)
}

// expansion weighs a document with its aliases expanded, without expanding them.
type expansion struct {
	kept    int64 // for each value
	anchors map[*yaml.Node]int64
}

// weigh returns the bytes that a reader keeps for a value.
func (e *expansion) weigh(n *yaml.Node) int64 {
	const most = 1 << 50 // aliases of aliases would overflow
	if n.Kind == yaml.AliasNode {
		return e.anchors[n.Alias]
	}
	weight := e.kept + int64(len(n.Value))
	for _, child := range n.Content {
		weight = min(weight+e.weigh(child), most)
	}
	if n.Anchor != "" {
		e.anchors[n] = weight
	}
	return weight
}
