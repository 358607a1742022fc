package compare

import (
	"bytes"
	"strings"
)

func isDigit(c byte) bool  { return c-'0' <= 9 }
func isLetter(c byte) bool { return (c|0x20)-'a' < 26 }
func isAlnum(c byte) bool  { return isDigit(c) || isLetter(c) }
func isHex(c byte) bool    { return isDigit(c) || (c|0x20)-'a' < 6 }

func lower(c byte) byte {
	if c-'A' < 26 {
		return c | 0x20
	}
	return c
}

// equalLower reports whether text, in any ASCII case, is want, which is in lower case.
func equalLower(text []byte, want string) bool {
	if len(text) != len(want) {
		return false
	}
	for i, c := range text {
		if lower(c) != want[i] {
			return false
		}
	}
	return true
}

// isToken reports whether s can be a method or a header name (RFC 9110, section 5.6.2).
func isToken(s string) bool {
	for i := range len(s) {
		if !isAlnum(s[i]) && strings.IndexByte("!#$%&'*+-.^_`|~", s[i]) < 0 {
			return false
		}
	}
	return s != ""
}

func trimSpace(b []byte) []byte { return bytes.TrimSpace(b) }

// commonPrefix returns how many leading bytes a and b share.
func commonPrefix(a, b []byte) int {
	const block = 64
	n, i := min(len(a), len(b)), 0
	for i+block <= n && string(a[i:i+block]) == string(b[i:i+block]) {
		i += block
	}
	for i < n && a[i] == b[i] {
		i++
	}
	return i
}
