package body

import (
	"bytes"
	"slices"
	"strings"

	"graft/internal/compare"
	"graft/internal/message"
)

// attribute is one of a cookie's. Its value is empty, not nil, if it has none.
type attribute struct{ name, value []byte }

// cookieOf returns the name and value in a Set-Cookie line. Neither is nil.
func cookieOf(f *message.Field) (name, value []byte) {
	pair, _, _ := bytes.Cut(f.Value, []byte(";"))
	a := cutAttribute(pair)
	if !bytes.Contains(pair, []byte("=")) {
		// A browser takes this for a value with no name.
		return a.value, a.name
	}
	return a.name, a.value
}

func cutAttribute(text []byte) attribute {
	name, value, _ := bytes.Cut(text, []byte("="))
	a := attribute{message.Trim(name), message.Trim(value)}
	if a.name == nil {
		a.name = []byte{}
	}
	if a.value == nil {
		a.value = []byte{}
	}
	return a
}

// compareCookies takes Set-Cookie lines sorted by name. Each attribute is a cause of its own, so that accepting a
// random value hides no lost HttpOnly.
func (c *Comparer) compareCookies(header []byte, lines [2][]*message.Field, censor headerCensor) {
	differ := func(pair [2]*message.Field, name, attribute []byte, values [2][]byte) {
		s := &c.headers
		if !c.core.ExcusesCookie(name, attribute, values[0], values[1]) && !c.core.ExcusesHeader(header, s.join(0, lines[0]), s.join(1, lines[1])) {
			c.reportCookie(pair, name, attribute, values, censor)
		}
	}
	for rest := lines; len(rest[0])+len(rest[1]) > 0; {
		takes := [2]bool{len(rest[0]) > 0, len(rest[1]) > 0}
		if takes[0] && takes[1] {
			order := byName(rest[0][0], rest[1][0])
			takes = [2]bool{order <= 0, order >= 0}
		}
		var pair [2]*message.Field
		var name []byte
		var values [2][]byte
		for side := range takes {
			if takes[side] {
				pair[side], rest[side] = rest[side][0], rest[side][1:]
				name, values[side] = cookieOf(pair[side])
			}
		}
		if takes[0] != takes[1] || !bytes.Equal(values[0], values[1]) {
			differ(pair, name, nil, values)
		}
		if takes[0] != takes[1] {
			continue
		}
		for lists := c.headers.readAttributes(pair); len(lists[0])+len(lists[1]) > 0; {
			if attribute, values := nextAttribute(&lists); !sameAttribute(attribute, values[0], values[1]) {
				differ(pair, name, attribute, values)
			}
		}
	}
}

func (s *headerScratch) readAttributes(pair [2]*message.Field) [2][]attribute {
	for side, f := range pair {
		_, rest, _ := bytes.Cut(f.Value, []byte(";"))
		list := s.attributes[side][:0]
		for text := range bytes.SplitSeq(rest, []byte(";")) {
			if a := cutAttribute(text); len(a.name) > 0 {
				list = append(list, a)
			}
		}
		slices.SortStableFunc(list, func(a, b attribute) int { return compareFold(a.name, b.name) })
		s.attributes[side] = list
	}
	return s.attributes
}

// nextAttribute takes the first name from two sorted lists. Of repeats, the last counts (RFC 6265, section 5.3).
func nextAttribute(lists *[2][]attribute) (name []byte, values [2][]byte) {
	for _, list := range lists {
		if len(list) > 0 && (name == nil || compareFold(list[0].name, name) < 0) {
			name = list[0].name
		}
	}
	for side := range lists {
		for ; len(lists[side]) > 0 && compareFold(lists[side][0].name, name) == 0; lists[side] = lists[side][1:] {
			values[side] = lists[side][0].value
		}
	}
	return name, values
}

func sameAttribute(name, a, b []byte) bool {
	switch {
	case a == nil || b == nil:
		return false
	case message.EqualFold(name, "Domain"):
		// A leading dot is ignored (RFC 6265, section 5.2.3), and net/http drops it.
		return message.EqualFold(bytes.TrimPrefix(a, []byte(".")), bytes.TrimPrefix(b, []byte(".")))
	case message.EqualFold(name, "SameSite"):
		return message.EqualFold(a, b)
	case message.EqualFold(name, "Expires") && compare.SameTime(a, b):
		return true
	}
	return bytes.Equal(a, b)
}

func (c *Comparer) reportCookie(pair [2]*message.Field, name, attribute []byte, values [2][]byte, censor headerCensor) {
	censor.Prepare()
	spell := func(name []byte) string {
		if len(name) > maxName || !message.IsToken(name) || compare.IsID(name) || censor.SecretKey(name) {
			return "*"
		}
		return string(name)
	}
	path, kind, shown := "cookie:"+spell(name), compare.KindValue, &c.headers.normal
	if attribute != nil {
		path += ";" + strings.ToLower(spell(attribute))
	}
	for side, f := range pair {
		if shown[side] = shown[side][:0]; f == nil {
			shown[side] = append(shown[side], compare.Absent...)
		} else {
			shown[side] = censor.appendField(shown[side], f)
		}
		if values[side] == nil {
			kind = [...]string{compare.KindExtra, compare.KindMissing}[side]
		}
	}
	c.core.Watch(path, kind, values[0], values[1])
	c.core.Add(path, kind, shown[0], shown[1])
}
