package body

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"graft/internal/compare"
	"graft/internal/message"
)

// maxReadValue is the longest value that is put into a read.
const maxReadValue = 1024

// Read is the target of a read-back, with holes for values from the write's path and reply.
type Read struct{ pieces []readPiece }

// readPiece is a text and the hole that follows it, if one does.
type readPiece struct {
	text            string
	segment, header string
	field           compare.Field
	inBody, inQuery bool
}

// ParseRead reads a target such as /orders/{id}?v={$.version}&at={header:ETag}. known says which segments the write has.
func ParseRead(text string, known func(segment string) bool) (*Read, error) {
	if !strings.HasPrefix(text, "/") {
		return nil, errors.New("a read starts with /")
	}
	r, inQuery := new(Read), false
	for rest := text; rest != ""; {
		literal, after, opens := strings.Cut(rest, "{")
		name, after, closes := strings.Cut(after, "}")
		if strings.ContainsFunc(literal, func(c rune) bool { return c <= ' ' || c > '~' || c == '#' || c == '}' }) {
			return nil, fmt.Errorf("%q has a character that needs a percent escape", literal)
		}
		inQuery = inQuery || strings.Contains(literal, "?")
		piece := readPiece{text: literal, inQuery: inQuery}
		var err error
		switch header, isHeader := strings.CutPrefix(name, "header:"); {
		case !opens:
		case !closes:
			err = errors.New("a { is not closed")
		case strings.HasPrefix(name, "$"):
			piece.inBody = true
			piece.field, err = compare.ParseField(name)
		case isHeader && message.IsToken(strings.TrimSpace(header)):
			piece.header = strings.TrimSpace(header)
		case known(name):
			piece.segment = name
		default:
			err = fmt.Errorf("{%s} is not a segment of the route's path, a field of the reply such as {$.id}, or a header of it such as {header:X-Id}", name)
		}
		if err != nil {
			return nil, err
		}
		r.pieces, rest = append(r.pieces, piece), after
	}
	return r, nil
}

// Target fills the holes from a write, whose reply is write.Legacy, and also returns the values that are secret. It is
// not ok if one is absent, empty, too long or no string or number, or if it would climb the path.
func (r *Read) Target(write *Pair, redactor *Redactor) (target []byte, secret [][]byte, ok bool) {
	s := secretsPool.Get().(*secrets)
	defer secretsPool.Put(s)
	s.begin(redactor, write)
	defer s.end()
	s.Prepare()
	for i := range r.pieces {
		piece := &r.pieces[i]
		if target = append(target, piece.text...); !piece.inBody && piece.segment == "" && piece.header == "" {
			continue
		}
		value, hidden := piece.value(s)
		if len(value) == 0 || len(value) > maxReadValue || !piece.inQuery && Climbs(value) {
			return nil, nil, false
		}
		if hidden || s.isSecretSegment(value) || s.SecretKey(value) {
			secret = append(secret, slices.Clone(value))
		}
		target = appendPercentEscaped(target, value)
	}
	return target, secret, true
}

func (p *readPiece) value(s *secrets) (value []byte, hidden bool) {
	switch {
	case p.header != "":
		return s.pair.Legacy.Head.Header.Get(p.header), false
	case p.segment != "":
		return message.AppendUnescaped(nil, s.pair.Segments(p.segment)[0]), false
	}
	if reply := s.reply(0); reply.parse() {
		if v, ok := p.field.Find(reply.tree.Root()); ok && (v.Type() == compare.String || v.Type() == compare.Number) {
			return v.Text(), v.Hidden()
		}
	}
	return nil, false
}

// Climbs reports whether a decoded path has a dot segment. No escape makes one safe: many servers decode a path
// before they resolve it, and some take a backslash for a slash or drop a ;parameter.
func Climbs(path []byte) bool {
	return slices.ContainsFunc(strings.FieldsFunc(string(path), func(c rune) bool { return c == '/' || c == '\\' }), func(segment string) bool {
		segment, _, _ = strings.Cut(segment, ";")
		return segment == "." || segment == ".."
	})
}

// appendPercentEscaped leaves only the unreserved characters as they are (RFC 3986, section 2.3).
func appendPercentEscaped(to, value []byte) []byte {
	for _, c := range value {
		if isAlnum(c) || strings.IndexByte("-._~", c) >= 0 {
			to = append(to, c)
		} else {
			to = fmt.Appendf(to, "%%%02X", c)
		}
	}
	return to
}
