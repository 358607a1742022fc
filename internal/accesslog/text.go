package accesslog

import (
	"bytes"
	"strconv"
)

type text interface{ string | []byte }

// plainInText and plainInWord are the bytes that stand for themselves inside quotes, and in a field that a space ends.
var plainInText, plainInWord = func() (inText, inWord [256]bool) {
	for c := ' '; c <= '~'; c++ {
		inText[c] = c != '"' && c != '\\'
		inWord[c] = inText[c] && c != ' '
	}
	return inText, inWord
}()

// appendEscaped writes what is not plain in a way that JSON, Go's quoting and Apache's all read alike: a quote or a
// backslash gets a backslash, and any other byte is percent-encoded, as it would be in a URL.
func appendEscaped[T text](b []byte, s T, plain *[256]bool) []byte {
	const hex = "0123456789ABCDEF"
	start := 0
	for i := range len(s) {
		c := s[i]
		if plain[c] {
			continue
		}
		if b, start = append(b, s[start:i]...), i+1; c == '"' || c == '\\' {
			b = append(b, '\\', c)
		} else {
			b = append(b, '%', hex[c>>4], hex[c&15])
		}
	}
	return append(b, s[start:]...)
}

func appendText[T text](b []byte, s T) []byte { return appendEscaped(b, s, &plainInText) }

func appendWord[T text](b []byte, s T) []byte {
	if len(s) == 0 {
		return append(b, '-')
	}
	return appendEscaped(b, s, &plainInWord)
}

// appendQuoted appends a field that every line has. opening ends with the first quote.
func appendQuoted[T text](b []byte, opening string, s T) []byte {
	if b = append(b, opening...); len(s) == 0 {
		return append(b, '-', '"')
	}
	return append(appendText(b, s), '"')
}

// appendIfAny appends a field unless it is empty.
func appendIfAny[T text](b []byte, opening string, s T) []byte {
	if len(s) == 0 {
		return b
	}
	return appendQuoted(b, opening, s)
}

// appendNumber is quick for the statuses, sizes and times that most lines have.
func appendNumber(b []byte, n int64) []byte {
	switch u := uint64(n); {
	case u < 10:
		return append(b, '0'+byte(u))
	case u < 100:
		return append(b, '0'+byte(u/10), '0'+byte(u%10))
	case u < 1000:
		return append(b, '0'+byte(u/100), '0'+byte(u/10%10), '0'+byte(u%10))
	}
	return strconv.AppendInt(b, n, 10)
}

// appendFraction appends a point, and n with zeros before it to make up to nine digits.
func appendFraction(b []byte, n int64, digits int) []byte {
	b = append(b, ".000000000"[:1+digits]...)
	for i := len(b) - 1; n > 0; i, n = i-1, n/10 {
		b[i] = '0' + byte(n%10)
	}
	return b
}

func isIPv6(address []byte) bool { return bytes.IndexByte(address, ':') >= 0 }
