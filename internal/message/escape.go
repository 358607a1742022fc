package message

// AppendUnescaped appends b with its percent escapes decoded. A "%" that starts no escape stands for itself, as it
// does for the lenient servers behind the gateway.
func AppendUnescaped(dst, b []byte) []byte { return appendUnescaped(dst, b, '+') }

// QueryValue appends the decoded value of the first parameter of a query with the given name.
func QueryValue(dst, query []byte, name string) []byte {
	start := len(dst)
	for pair := range Split(query, '&') {
		key, value := cut(pair, '=')
		if dst = appendUnescaped(dst[:start], key, ' '); string(dst[start:]) == name {
			return appendUnescaped(dst[:start], value, ' ')
		}
	}
	return dst[:start]
}

func appendUnescaped(dst, b []byte, plus byte) []byte {
	for i := 0; i < len(b); i++ {
		c := b[i]
		switch {
		case c == '+':
			c = plus
		case c == '%' && i+2 < len(b) && Hex(b[i+1]) >= 0 && Hex(b[i+2]) >= 0:
			c = byte(Hex(b[i+1])<<4 | Hex(b[i+2]))
			i += 2
		}
		dst = append(dst, c)
	}
	return dst
}

// Hex returns the value of a hexadecimal digit, or -1.
func Hex(c byte) int {
	switch c = Lower(c); {
	case '0' <= c && c <= '9':
		return int(c - '0')
	case 'a' <= c && c <= 'f':
		return int(c-'a') + 10
	}
	return -1
}

// NotInName is the punctuation that stands around the name of a cookie or a query parameter, or between two. A name that a person
// has written with any of it would never be found.
const NotInName = "?=&;,"
