package body

import (
	"bytes"
	"cmp"
	"net/textproto"
	"slices"

	"graft/internal/compare"
	"graft/internal/message"
)

// headerCensor is a Censor that also knows which headers are secret by name.
type headerCensor interface {
	compare.Censor
	// appendField appends the value of a field without its secrets.
	appendField(dst []byte, f *message.Field) []byte
}

// maxName is the longest name of a header or a cookie that a path spells out.
const maxName = 100

type headerScratch struct {
	sorted     [2][]*message.Field
	joined     [2][]byte
	normal     [2][]byte
	members    [][]byte
	attributes [2][]attribute
}

// leftOut reports whether a field tells of the server or the transfer, rather than of the answer.
func leftOut(name []byte) bool {
	is := func(want string) bool { return message.EqualFold(name, want) }
	switch len(name) {
	case 2:
		return is("TE")
	case 4:
		return is("Date")
	case 6:
		return is("Server")
	case 7:
		return is("Trailer") || is("Upgrade")
	case 10:
		return is("Connection") || is("Keep-Alive")
	case 13:
		return is("Grpc-Encoding")
	case 14:
		return is("Content-Length")
	case 16:
		return is("Content-Encoding") || is("Proxy-Connection")
	case 17:
		return is("Transfer-Encoding")
	case 20:
		return is("Grpc-Accept-Encoding")
	}
	return false
}

func compareFold(a, b []byte) int {
	if string(a) == string(b) {
		return 0
	}
	for i := range min(len(a), len(b)) {
		if x, y := message.Lower(a[i]), message.Lower(b[i]); x != y {
			return cmp.Compare(x, y)
		}
	}
	return cmp.Compare(len(a), len(b))
}

// byName keeps lines of one name in their order, but for cookies of different names, whose order means nothing.
func byName(a, b *message.Field) int {
	if order := compareFold(a.Name, b.Name); order != 0 || !a.Is("Set-Cookie") {
		return order
	}
	x, _ := cookieOf(a)
	y, _ := cookieOf(b)
	return bytes.Compare(x, y)
}

// skipSame returns what follows the lines that are the same, in the same order, or that do not count.
func skipSame(a, b message.Header) (restA, restB message.Header) {
	for {
		switch {
		case len(a) > 0 && len(b) > 0 && string(a[0].Value) == string(b[0].Value) && string(a[0].Name) == string(b[0].Name):
			a, b = a[1:], b[1:]
		case len(a) > 0 && leftOut(a[0].Name):
			a = a[1:]
		case len(b) > 0 && leftOut(b[0].Name):
			b = b[1:]
		default:
			return a, b
		}
	}
}

func hasField(h message.Header, name []byte) bool {
	for i := range h {
		if message.EqualFold(h[i].Name, name) {
			return true
		}
	}
	return false
}

func (c *Comparer) compareFields(prefix string, legacy, port message.Header, censor headerCensor) {
	restA, restB := skipSame(legacy, port)
	if len(restA)+len(restB) == 0 {
		return
	}
	// Only the names in the rest can differ. If they are few, seeking them costs less than sorting all.
	many := len(restA)+len(restB) > 8
	s := &c.headers
	for side, h := range [...]message.Header{legacy, port} {
		list := s.sorted[side][:0]
		for i := range h {
			if name := h[i].Name; (many || hasField(restA, name) || hasField(restB, name)) && !leftOut(name) {
				list = append(list, &h[i])
			}
		}
		slices.SortStableFunc(list, byName)
		s.sorted[side] = list
	}
	for as, bs := s.sorted[0], s.sorted[1]; len(as) > 0 || len(bs) > 0; {
		var name []byte
		if len(bs) == 0 || len(as) > 0 && compareFold(as[0].Name, bs[0].Name) <= 0 {
			name = as[0].Name
		} else {
			name = bs[0].Name
		}
		lines := [2][]*message.Field{leading(as, name), leading(bs, name)}
		as, bs = as[len(lines[0]):], bs[len(lines[1]):]
		if slices.EqualFunc(lines[0], lines[1], func(a, b *message.Field) bool { return bytes.Equal(a.Value, b.Value) }) {
			continue
		}
		switch {
		case message.EqualFold(name, "Set-Cookie"):
			c.compareCookies(name, lines, censor)
		case s.equivalent(name, lines, codingsOf(legacy).any() != codingsOf(port).any()):
		case !c.core.ExcusesHeader(name, s.join(0, lines[0]), s.join(1, lines[1])):
			c.reportField(prefix, name, lines, censor)
		}
	}
}

func leading(fields []*message.Field, name []byte) []*message.Field {
	n := 0
	for n < len(fields) && compareFold(fields[n].Name, name) == 0 {
		n++
	}
	return fields[:n]
}

// join returns the lines of one name as one value (RFC 9110, section 5.3), or nil if there are none.
func (s *headerScratch) join(side int, lines []*message.Field) []byte {
	if len(lines) == 0 {
		return nil
	}
	joined := slices.Grow(s.joined[side][:0], 1)
	for i, f := range lines {
		if i > 0 {
			joined = append(joined, ", "...)
		}
		joined = append(joined, f.Value...)
	}
	s.joined[side] = joined
	return joined
}

// equivalent reports whether lines that are not the same mean the same.
func (s *headerScratch) equivalent(name []byte, lines [2][]*message.Field, oneCoded bool) bool {
	isVary := message.EqualFold(name, "Vary")
	if !isVary && (len(lines[0]) == 0 || len(lines[1]) == 0) {
		return false
	}
	for side := range lines {
		value, dst := s.join(side, lines[side]), s.normal[side][:0]
		switch {
		case isVary:
			lowerInPlace(value)
			dst = s.appendSet(dst, value, oneCoded)
		case message.EqualFold(name, "Allow"):
			dst = s.appendSet(dst, value, false)
		case message.EqualFold(name, "Content-Type"):
			dst = s.appendMediaType(dst, value)
		default:
			for more := true; more; {
				var member []byte
				member, value, more = cutUnquoted(value, ',')
				dst = append(append(dst, member...), '\n')
			}
		}
		s.normal[side] = dst
	}
	return bytes.Equal(s.normal[0], s.normal[1])
}

// appendSet appends the distinct members of a list in order. When only one side compressed, its
// "Vary: Accept-Encoding" is part of the content coding, which is left out.
func (s *headerScratch) appendSet(dst, list []byte, oneCoded bool) []byte {
	s.members = s.members[:0]
	for member := range message.Split(list, ',') {
		if !oneCoded || string(member) != "accept-encoding" {
			s.members = append(s.members, member)
		}
	}
	return s.appendMembers(dst)
}

func (s *headerScratch) appendMembers(dst []byte) []byte {
	slices.SortFunc(s.members, bytes.Compare)
	for _, member := range slices.CompactFunc(s.members, bytes.Equal) {
		dst = append(append(dst, member...), '\n')
	}
	return dst
}

// appendMediaType appends a normal form of value (RFC 9110, section 8.3.1), and overwrites value.
func (s *headerScratch) appendMediaType(dst, value []byte) []byte {
	media, rest, more := cutUnquoted(value, ';')
	lowerInPlace(media)
	s.members = s.members[:0]
	for more {
		var parameter []byte
		parameter, rest, more = cutUnquoted(rest, ';')
		parameter = slices.DeleteFunc(parameter, func(c byte) bool { return c == '"' })
		name, _, _ := bytes.Cut(parameter, []byte("="))
		if lowerInPlace(name); string(name) == "charset" {
			lowerInPlace(parameter)
		}
		implied := isJSON(media) && (string(parameter) == "charset=utf-8" || string(parameter) == "charset=utf8")
		if len(parameter) > 0 && !implied {
			s.members = append(s.members, parameter)
		}
	}
	return s.appendMembers(append(append(dst, media...), '\n'))
}

// cutUnquoted cuts at the first separator outside a quoted string, and trims what comes before it.
func cutUnquoted(b []byte, separator byte) (before, after []byte, found bool) {
	quoted := false
	for i := 0; i < len(b); i++ {
		switch {
		case b[i] == '"':
			quoted = !quoted
		case b[i] == '\\' && quoted:
			i++
		case b[i] == separator && !quoted:
			return message.Trim(b[:i]), b[i+1:], true
		}
	}
	return message.Trim(b), nil, false
}

func lowerInPlace(b []byte) {
	for i, c := range b {
		b[i] = message.Lower(c)
	}
}

func (c *Comparer) reportField(prefix string, name []byte, lines [2][]*message.Field, censor headerCensor) {
	censor.Prepare()
	kind, shown := compare.KindValue, &c.headers.normal
	for side := range lines {
		shown[side] = shown[side][:0]
		for i, f := range lines[side] {
			if i > 0 {
				shown[side] = append(shown[side], ", "...)
			}
			shown[side] = censor.appendField(shown[side], f)
		}
	}
	if len(lines[0]) == 0 {
		kind, shown[0] = compare.KindExtra, append(shown[0], compare.Absent...)
	} else if len(lines[1]) == 0 {
		kind, shown[1] = compare.KindMissing, append(shown[1], compare.Absent...)
	}
	path := prefix + "*"
	if len(name) <= maxName && !censor.SecretKey(name) {
		path = prefix + textproto.CanonicalMIMEHeaderKey(string(name))
	}
	c.core.Watch(path, kind, c.headers.join(0, lines[0]), c.headers.join(1, lines[1]))
	c.core.Add(path, kind, shown[0], shown[1])
}
