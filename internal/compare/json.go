package compare

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/bits"
	"unicode/utf16"
	"unicode/utf8"
)

// MaxDepth is how deeply arrays and objects may nest.
const MaxDepth = 200

// The errors of ParseJSON carry no position, so that a body that is not JSON costs no allocation.
var (
	ErrSyntax = errors.New("not valid JSON")
	ErrLimit  = errors.New("JSON is nested too deeply or is too long")
)

// padding follows the copied source, so that eight bytes can be read at any position. NUL is valid nowhere in
// JSON, so every loop stops at it with no check of length.
const padding = "\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"

// ParseJSON makes t the value of one JSON text (RFC 8259), and keeps no reference to src.
//
// Nothing is repaired, since that would make different texts equal. Repeated keys are all kept. Bytes that are not
// UTF-8 stay as they are. An escaped lone surrogate becomes the three bytes that UTF-8 would give it, and those
// bytes are refused unescaped. A byte order mark is refused.
func (t *Tree) ParseJSON(src []byte) error {
	t.nodes, t.Layout = t.nodes[:0], Plain
	if len(src) > 1<<30 {
		return ErrLimit
	}
	if hasRawSurrogate(src) {
		return ErrSyntax
	}
	t.text = append(append(t.text[:0], src...), padding...)
	err := t.parse(len(src))
	if err != nil {
		t.nodes = t.nodes[:0]
	}
	return err
}

// parse is one loop with its state in locals, because a call for each value would be much of its cost. While a
// container is open, its next holds the index of its parent.
func (t *Tree) parse(size int) error {
	text, nodes := t.text, t.nodes
	var i, depth int
	var open uint32
	member := false
	for {
		nodes = append(nodes, node{})
		n := &nodes[len(nodes)-1]
		i = skipSpace(text, i)
		if member {
			if text[i] != '"' {
				return ErrSyntax
			}
			start := i + 1
			end := plainEnd(text, start)
			if i = end + 1; text[end] != '"' {
				if end, i = unescape(text, end); end < 0 {
					return ErrSyntax
				}
			}
			n.keyAt, n.keyLen, n.tag = uint32(start), uint32(end-start), keyTag(text, start, end)
			if i = skipSpace(text, i); text[i] != ':' {
				return ErrSyntax
			}
			i = skipSpace(text, i+1)
		}
		n.next = uint32(len(nodes))
		start, end := i, 0
		switch c := text[i]; c {
		case '"':
			start++
			end = plainEnd(text, start)
			if i = end + 1; text[end] != '"' {
				end, i = unescape(text, end)
			}
			n.typ = String
		case '{', '[':
			if depth == MaxDepth {
				return ErrLimit
			}
			if n.typ = Array; c == '{' {
				n.typ = Object
			}
			// In ASCII each closing bracket is two after its opening one.
			if i = skipSpace(text, i+1); text[i] != c+2 {
				n.next, open, member = open, uint32(len(nodes)-1), c == '{'
				depth++
				continue
			}
			end, i = start, i+1
		case 't':
			n.typ, end = Bool, wordEnd(text, i, "true")
			i = end
		case 'f':
			n.typ, end = Bool, wordEnd(text, i, "false")
			i = end
		case 'n':
			n.typ, end = Null, wordEnd(text, i, "null")
			i = end
		default:
			n.typ, end = Number, numberEnd(text, i)
			i = end
		}
		if end < 0 {
			return ErrSyntax
		}
		n.at, n.size = uint32(start), uint32(end-start)

		for {
			i = skipSpace(text, i)
			if depth == 0 {
				if t.nodes = nodes; i != size {
					return ErrSyntax
				}
				return nil
			}
			parent := &nodes[open]
			parent.size++
			member = parent.typ == Object
			c := text[i]
			i++
			if c == ',' {
				break
			}
			if member && c != '}' || !member && c != ']' {
				return ErrSyntax
			}
			open, parent.next = parent.next, uint32(len(nodes))
			depth--
		}
	}
}

func skipSpace(text []byte, i int) int {
	for c := text[i]; c <= ' ' && (c == ' ' || c == '\n' || c == '\t' || c == '\r'); c = text[i] {
		i++
	}
	return i
}

// plainEnd returns the position of the first quote, backslash or control byte from i on, reading eight at a time.
func plainEnd(text []byte, i int) int {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for ; ; i += 8 {
		w := binary.LittleEndian.Uint64(text[i : i+8])
		// Flipping bit 1 puts the quote just above the control bytes, so that one subtraction finds both.
		if found := ((w ^ ones*2 - ones*0x21) | (w ^ ones*'\\' - ones)) &^ w & highs; found != 0 {
			return i + bits.TrailingZeros64(found)>>3
		}
	}
}

func keyTag(text []byte, start, end int) uint16 {
	if start == end {
		return 0
	}
	return uint16(text[start]) + uint16(text[end-1])<<8 + uint16(end-start)*1237
}

func wordEnd(text []byte, i int, word string) int {
	if string(text[i:i+len(word)]) != word {
		return -1
	}
	return i + len(word)
}

// unescape decodes the rest of a string in place, which works because no escape is shorter than its meaning. It
// returns the end of the decoded text, or -1, and the position after the closing quote.
func unescape(text []byte, i int) (end, next int) {
	const escapes, meanings = `"\/bfnrt`, "\"\\/\b\f\n\r\t"
	for end = i; text[i] == '\\'; {
		if k := bytes.IndexByte([]byte(escapes), text[i+1]); k >= 0 {
			text[end] = meanings[k]
			end, i = end+1, i+2
		} else {
			r := codeUnit(text[i:])
			if i += 6; r < 0 {
				return -1, 0
			}
			if !utf16.IsSurrogate(r) {
				end += utf8.EncodeRune(text[end:], r)
			} else if pair := utf16.DecodeRune(r, codeUnit(text[i:])); pair != utf8.RuneError {
				end, i = end+utf8.EncodeRune(text[end:], pair), i+6
			} else {
				text[end], text[end+1], text[end+2] = 0xED, 0x80|byte(r>>6)&0x3F, 0x80|byte(r)&0x3F
				end += 3
			}
		}
		stop := plainEnd(text, i)
		end, i = end+copy(text[end:], text[i:stop]), stop
	}
	if text[i] != '"' {
		return -1, 0
	}
	return end, i + 1
}

// codeUnit returns the value of the \uXXXX that starts text, or -1.
func codeUnit(text []byte) (r rune) {
	if text[0] != '\\' || text[1] != 'u' {
		return -1
	}
	for _, c := range text[2:6] {
		if !isHex(c) {
			return -1
		}
		r = r<<4 | rune(c&0xF+c>>6*9)
	}
	return r
}

func hasRawSurrogate(src []byte) bool {
	for {
		i := bytes.IndexByte(src, 0xED)
		if i < 0 {
			return false
		}
		if startsSurrogate(src[i:]) {
			return true
		}
		src = src[i+1:]
	}
}

func startsSurrogate(b []byte) bool {
	return len(b) >= 3 && b[0] == 0xED && b[1]&0xE0 == 0xA0 && b[2]&0xC0 == 0x80
}

// AppendQuoted appends the JSON string that ParseJSON reads as text.
func AppendQuoted(dst, text []byte) []byte {
	dst = append(dst, '"')
	for i := 0; i < len(text); {
		r, size := utf8.DecodeRune(text[i:])
		switch {
		case r == '"' || r == '\\':
			dst = append(dst, '\\', byte(r))
		case startsSurrogate(text[i:]):
			dst, size = appendEscape(dst, 0xD000|rune(text[i+1]&0x3F)<<6|rune(text[i+2]&0x3F)), 3
		case isControl(r):
			dst = appendEscape(dst, r)
		default:
			dst = append(dst, text[i:i+size]...)
		}
		i += size
	}
	return append(dst, '"')
}

// isControl reports whether a terminal might act on r, or show nothing for it.
func isControl(r rune) bool {
	return r < ' ' || 0x7F <= r && r < 0xA0 || 0x2028 <= r && r <= 0x202E || 0x2066 <= r && r <= 0x2069 || r == 0xFEFF
}

const hexDigits = "0123456789abcdef"

func appendEscape(dst []byte, r rune) []byte {
	switch r {
	case '\n':
		return append(dst, `\n`...)
	case '\r':
		return append(dst, `\r`...)
	case '\t':
		return append(dst, `\t`...)
	}
	return append(dst, '\\', 'u', hexDigits[r>>12], hexDigits[r>>8&15], hexDigits[r>>4&15], hexDigits[r&15])
}
