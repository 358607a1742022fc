package body

import (
	"bytes"
	"encoding/base64"
	"slices"
	"strings"

	"graft/internal/message"
)

// gatherCredential adds a value that is secret by its name, and the parts of it that a service may echo alone.
func (s *secrets) gatherCredential(name, value []byte) {
	if isCookie(name) {
		for rest := value; len(rest) > 0; {
			var at span
			cookie := rest
			at, rest = nextCookie(name, cookie)
			key := bytes.TrimRight(bytes.TrimSpace(cookie[:at.start]), `= "`)
			s.add(key, cookie[at.start:at.end], true)
			s.gatherCookieParts(cookie[at.start:at.end])
		}
		return
	}
	s.add(name, value, false)
	if !hasSuffixFold(name, "authorization") && !hasPrefixFold(value, "Bearer ") {
		return
	}
	scheme, token, _ := bytes.Cut(value, []byte(" "))
	token = message.Trim(token)
	s.add(nil, token, false)
	if !message.EqualFold(scheme, "Basic") {
		s.gatherParameters(token)
		return
	}
	// What decodes before an error is as secret as the rest.
	plain, _ := base64.RawStdEncoding.AppendDecode(s.out[:0], bytes.TrimRight(token, "="))
	user, password, _ := bytes.Cut(plain, []byte(":"))
	s.add(nil, plain, false)
	s.add([]byte("password"), password, false)
	if len(password) < minWord || len(user) >= 20 {
		// Some APIs take their key as the user's name.
		s.add(nil, user, true)
	}
	s.out = plain
}

// gatherCookieParts adds the values inside a cookie that holds several, as in sid=X&lang=en, escaped or not.
func (s *secrets) gatherCookieParts(value []byte) {
	s.out = message.AppendUnescaped(s.out[:0], value)
	for part := range bytes.FieldsFuncSeq(s.out, func(r rune) bool { return strings.ContainsRune(`&,;|" `, r) }) {
		if _, after, _ := bytes.Cut(part, []byte("=")); len(bytes.TrimRight(after, "=")) > 0 {
			part = after
		}
		if len(part) >= minAnywhere && len(part) < len(s.out) {
			s.add(nil, part, true)
		}
	}
}

// publicParameters are those of Digest, OAuth and signatures that only describe the request.
var publicParameters = strings.Fields("uri realm qop nc algorithm headers method version timestamp created expires")

// gatherParameters adds the values in credentials such as token="X", nonce=Y.
func (s *secrets) gatherParameters(list []byte) {
	for more := true; more; {
		var parameter []byte
		parameter, list, more = cutUnquoted(list, ',')
		name, value, _ := bytes.Cut(parameter, []byte("="))
		name, value = message.Trim(name), bytes.Trim(value, `"' `)
		public := slices.ContainsFunc(publicParameters, func(ending string) bool { return hasSuffixFold(name, ending) })
		if isCredential(name) || !public && len(value) >= minAnywhere {
			s.add(name, value, false)
		}
	}
}

func isCookie(name []byte) bool { return hasSuffixFold(name, "Cookie") }

// nextCookie returns where the first cookie's value is, and the cookies after it. Set-Cookie has only one.
func nextCookie(name, text []byte) (value span, rest []byte) {
	pair, rest, _ := bytes.Cut(text, []byte(";"))
	if hasSuffixFold(name, "Set-Cookie") {
		rest = nil
	}
	value = trimmed(text, span{bytes.IndexByte(pair, '=') + 1, len(pair)})
	if value.end-value.start >= 2 && text[value.start] == '"' && text[value.end-1] == '"' {
		value = span{value.start + 1, value.end - 1}
	}
	return value, rest
}
