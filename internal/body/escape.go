package body

import (
	"bytes"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"

	"graft/internal/message"
)

// A secret has too many escaped spellings to list, as each encoder picks its own characters and case. So text is
// decoded instead, and searched again.

// maxLayers is how many times over a text is decoded: JSON inside a URL inside HTML takes three.
const maxLayers = 3

// layer is a text with one round of percent, backslash and HTML escapes undone.
type layer struct {
	text []byte
	// origin has, for each byte of text and for its end, the position in the text that was first given.
	origin []int32
}

// decode makes l the decoding of text, and reports whether that changed anything. Origin is that of text, or nil.
// A plus becomes a space, so that it does not matter whether a form encoder meant one.
func (l *layer) decode(text []byte, origin []int32) bool {
	if !hasEscape(text) {
		return false
	}
	l.text, l.origin = l.text[:0], l.origin[:0]
	for i := 0; i <= len(text); {
		at := int32(i)
		if origin != nil {
			at = origin[i]
		}
		if i == len(text) {
			l.origin = append(l.origin, at)
			break
		}
		size := 0
		if startsEscape[text[i]] {
			l.text, size = appendUnescaped(l.text, text[i:])
		}
		if size == 0 {
			l.text, size = append(l.text, text[i]), 1
		}
		for i += size; len(l.origin) < len(l.text); {
			l.origin = append(l.origin, at)
		}
	}
	return !bytes.Equal(l.text, text)
}

var startsEscape = [256]bool{'%': true, '\\': true, '&': true, '+': true}

func hasEscape(text []byte) bool {
	for _, c := range text {
		if startsEscape[c] {
			return true
		}
	}
	return false
}

// appendUnescaped decodes the escape that starts text, and returns its length, or zero if there is none.
func appendUnescaped(dst, text []byte) ([]byte, int) {
	switch text[0] {
	case '+':
		return append(dst, ' '), 1
	case '%':
		if c := hexValue(text[1:], 2); c >= 0 {
			return append(dst, byte(c)), 3
		}
	case '&':
		if r, size := entity(text); size > 0 {
			return utf8.AppendRune(dst, r), size
		}
	case '\\':
		return appendBackslashed(dst, text)
	}
	return dst, 0
}

func appendBackslashed(dst, text []byte) ([]byte, int) {
	if len(text) < 2 {
		return dst, 0
	}
	if i := bytes.IndexByte([]byte(`"'\/bfnrt`), text[1]); i >= 0 {
		return append(dst, "\"'\\/\b\f\n\r\t"[i]), 2
	}
	if c := hexValue(text[2:], 2); text[1] == 'x' && c >= 0 {
		return append(dst, byte(c)), 4
	}
	r := hexValue(text[2:], 4)
	if text[1] != 'u' || r < 0 {
		return dst, 0
	}
	if bytes.HasPrefix(text[6:], []byte(`\u`)) {
		if pair := utf16.DecodeRune(r, hexValue(text[8:], 4)); pair != utf8.RuneError {
			return utf8.AppendRune(dst, pair), 12
		}
	}
	return utf8.AppendRune(dst, r), 6
}

// hexValue returns the value of the n digits that start text, or -1.
func hexValue(text []byte, n int) (r rune) {
	if len(text) < n {
		return -1
	}
	for _, c := range text[:n] {
		digit := message.Hex(c)
		if digit < 0 {
			return -1
		}
		r = r<<4 | rune(digit)
	}
	return r
}

var entities = map[string]rune{
	"amp": '&', "lt": '<', "gt": '>', "quot": '"', "apos": '\'', "sol": '/', "plus": '+', "equals": '=',
}

func entity(text []byte) (r rune, size int) {
	end := bytes.IndexByte(text[:min(len(text), len("&#x10FFFF;"))], ';')
	if end < 3 {
		return 0, 0
	}
	if text[1] != '#' {
		if r, ok := entities[string(text[1:end])]; ok {
			return r, end + 1
		}
		return 0, 0
	}
	digits, base := text[2:end], 10
	if digits[0]|0x20 == 'x' {
		digits, base = digits[1:], 16
	}
	n, err := strconv.ParseUint(string(digits), base, 21)
	if err != nil {
		return 0, 0
	}
	return rune(n), end + 1
}
