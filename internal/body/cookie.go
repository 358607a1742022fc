package body

import (
	"bytes"

	"graft/internal/message"
)

// cookiesDiffer reports whether the Set-Cookie lines, which are sorted by name, differ in their cookies and in the
// attributes of those that both have. The two are apart so that accepting random values hides no lost HttpOnly.
func (s *headerScratch) cookiesDiffer(legacy, port []*message.Field) (values, attributes bool) {
	for len(legacy) > 0 && len(port) > 0 {
		switch order := byName(legacy[0], port[0]); {
		case order < 0:
			values, legacy = true, legacy[1:]
		case order > 0:
			values, port = true, port[1:]
		default:
			a, expiresA := s.readCookie(0, legacy[0].Value)
			b, expiresB := s.readCookie(1, port[0].Value)
			// The time of expiry is a value: it follows the clock.
			values = values || !bytes.Equal(a, b) || expiresA != nil && expiresB != nil && !bytes.Equal(expiresA, expiresB)
			attributes = attributes || !bytes.Equal(s.normal[0], s.normal[1])
			legacy, port = legacy[1:], port[1:]
		}
	}
	return values || len(legacy)+len(port) > 0, attributes
}

// readCookie returns a line's name=value and time of expiry, and leaves its attributes in s.normal[side], sorted and in
// lower case wherever case means nothing.
func (s *headerScratch) readCookie(side int, line []byte) (cookie, expires []byte) {
	s.joined[side], s.members = append(s.joined[side][:0], line...), s.members[:0]
	cookie, rest, _ := bytes.Cut(s.joined[side], []byte(";"))
	for attribute := range bytes.SplitSeq(rest, []byte(";")) {
		attribute = message.Trim(attribute)
		name, value, _ := bytes.Cut(attribute, []byte("="))
		switch lowerInPlace(name); string(name) {
		case "":
			continue
		case "expires":
			attribute, expires = name, value
		case "domain", "samesite":
			lowerInPlace(value)
		}
		s.members = append(s.members, attribute)
	}
	s.normal[side] = s.appendMembers(s.normal[side][:0])
	return message.Trim(cookie), expires
}
