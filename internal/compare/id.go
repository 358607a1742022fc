package compare

// IsID reports whether a key or a path segment looks like one of an open-ended set, rather than like a name that a
// programmer chose: a number, a UUID, a date, an e-mail address, long hexadecimal or a long random token.
func IsID[T string | []byte](text T) bool {
	var digits, letters, hex, others, switches int
	at, dot := -1, -1
	for i := range len(text) {
		switch c := text[i]; {
		case isAlnum(c):
			if isDigit(c) {
				digits++
			} else {
				letters++
			}
			if isHex(c) {
				hex++
			}
			if i > 0 && isAlnum(text[i-1]) && startsRun(text[i-1], c) {
				switches++
			}
		case c == '@':
			at = i
		case c == '%' && i+2 < len(text) && text[i+1] == '4' && text[i+2] == '0':
			at = i
		case c == '.':
			dot = i
		case c != '-' && c != '_' && c != ':' && c != '+' && c != '=' && c != ',' && c != '~' && c != '%':
			others++
		}
	}
	switch {
	case at > 0 && dot > at+1 && dot+2 < len(text) && isLetter(text[len(text)-1]) && !hasForm(text[at:], "@0x."):
		return true
	case hasForm(text, "0000-00-00") || isUUID(text):
		return true
	case others > 0:
		return false
	case letters == 0:
		return digits > 0
	case hex == digits+letters:
		return hex >= 16 || hex >= 8 && digits >= 2
	}
	// Names change between letters and digits, or start a capitalised word, far less often than random text does.
	size := digits + letters
	return digits >= 5 && size >= 6 || size >= 16 && switches*4 >= size || size >= 20 && digits >= 3 && switches >= 4
}

func startsRun(before, c byte) bool {
	return isDigit(before) != isDigit(c) || before >= 'a' && c < 'a'
}

// isUUID accepts the usual form of any version, in either case, and the same without dashes.
func isUUID[T string | []byte](text T) bool {
	if len(text) != 32 && (len(text) != 36 || text[8] != '-' || text[13] != '-' || text[18] != '-' || text[23] != '-') {
		return false
	}
	digits := 0
	for i := range len(text) {
		digits += int(hexWeights[text[i]])
	}
	return digits == 32
}

// hexWeights is 1 for a hexadecimal digit. Summing it spares a branch that random digits would make unpredictable.
var hexWeights = func() (table [256]uint8) {
	for c := range table {
		if isHex(byte(c)) {
			table[c] = 1
		}
	}
	return table
}()

// hasForm reports whether text starts with form, in which 0 is any digit and a any letter.
func hasForm[T string | []byte](text T, form string) bool {
	if len(text) < len(form) {
		return false
	}
	for i := range len(form) {
		c := text[i]
		ok := c == form[i]
		switch form[i] {
		case '0':
			ok = isDigit(c)
		case 'a':
			ok = isLetter(c)
		}
		if !ok {
			return false
		}
	}
	return true
}

// Shape returns which of the rules "number", "uuid" and "time" could read text, the first if several, or "".
func Shape(text []byte) string {
	if isNumber(text) {
		return "number"
	}
	if isUUID(text) {
		return "uuid"
	}
	if _, ok := parseTime(text); ok {
		return "time"
	}
	return ""
}
