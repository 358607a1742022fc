package compare

import (
	"strconv"
	"unicode/utf8"
)

const (
	// maxShown is about how many bytes a display has.
	maxShown = 120
	// context is how many bytes of a long text are shown before the first that differs.
	context  = 24
	ellipsis = "…"
)

// display shows node i of legacy and node j of Go. Secrets go before anything is cut, or half of one would remain.
func (c *Comparer) display(kind string, i, j uint32) (legacy, port string) {
	a, b := Value{c.legacy, i}, Value{c.port, j}
	switch {
	case kind == KindLength:
		return showLength(c.lengths[0]), showLength(c.lengths[1])
	case kind == KindValue && a.Type() == String:
		c.cleaned = append(c.cleaned[:0], c.clean(a)...)
		text := c.clean(b)
		from := excerptStart(c.cleaned, text)
		c.shown = appendExcerpt(c.shown[:0], c.cleaned, from, true)
		legacy = string(c.shown)
		c.shown = appendExcerpt(c.shown[:0], text, from, true)
		return legacy, string(c.shown)
	}
	return c.show(a), c.show(b)
}

func showLength(n int) string {
	if n == 1 {
		return "1 element"
	}
	return strconv.Itoa(n) + " elements"
}

func (c *Comparer) clean(v Value) []byte {
	switch {
	case v.Type() == Null:
	case v.Hidden():
		return []byte(Redacted)
	case c.call.Censor != nil && v.Type() != Bool:
		return c.call.Censor.Clean(v.Text())
	}
	return v.Text()
}

func (c *Comparer) show(v Value) string {
	if v.index == none {
		return Absent
	}
	c.shown = c.appendValue(c.shown[:0], v)
	return string(c.shown)
}

// appendValue appends v much as JSON, leaving out what does not fit.
func (c *Comparer) appendValue(dst []byte, v Value) []byte {
	if v.Type() < Array {
		return appendExcerpt(dst, c.clean(v), 0, v.Type() == String)
	}
	brackets := "[]"
	if v.Type() == Object {
		brackets = "{}"
	}
	dst = append(dst, brackets[0])
	for child := range v.Children() {
		if child.index != v.index+1 {
			dst = append(dst, ',')
		}
		if len(dst) >= maxShown*3/4 {
			dst = append(dst, ellipsis...)
			break
		}
		if key := child.Key(); v.Type() == Object {
			if c.secretKey(key) {
				key = []byte(Redacted)
			}
			dst = append(appendExcerpt(dst, key, 0, true), ':')
		}
		dst = c.appendValue(dst, child)
	}
	return append(dst, brackets[1])
}

// excerptStart returns where to start showing two texts so that their first difference is in view.
func excerptStart(a, b []byte) int {
	from := commonPrefix(a, b)
	if from < maxShown/2 || from == len(a) && from == len(b) {
		return 0
	}
	from -= context
	for i := 0; i < utf8.UTFMax && !utf8.RuneStart(a[from]); i++ {
		from--
	}
	return from
}

func (c *Comparer) excerpt(text []byte, from int) string {
	c.shown = appendExcerpt(c.shown[:0], text, from, false)
	return string(c.shown)
}

// appendExcerpt appends text[from:] until dst is full, as valid UTF-8 with no control characters.
func appendExcerpt(dst, text []byte, from int, quoted bool) []byte {
	if quoted {
		dst = append(dst, '"')
	}
	if from > 0 {
		dst = append(dst, ellipsis...)
	}
	for text = text[from:]; len(text) > 0 && len(dst) < maxShown; {
		r, size := utf8.DecodeRune(text)
		switch {
		case r == utf8.RuneError && size == 1:
			dst = append(dst, '\\', 'x', hexDigits[text[0]>>4], hexDigits[text[0]&15])
		case isControl(r):
			dst = appendEscape(dst, r)
		case quoted && (r == '"' || r == '\\'):
			dst = append(dst, '\\', byte(r))
		default:
			dst = append(dst, text[:size]...)
		}
		text = text[size:]
	}
	if len(text) > 0 {
		dst = append(dst, ellipsis...)
	}
	if quoted {
		dst = append(dst, '"')
	}
	return dst
}
