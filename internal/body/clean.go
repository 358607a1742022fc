package body

import (
	"bytes"
	"slices"

	"graft/internal/body/view"
	"graft/internal/compare"
	"graft/internal/message"
)

// find returns the spans of the secrets in text, in order and apart, together with any that are in s.spans.
func (s *secrets) find(text []byte, where reach) []span {
	if s.needles.flooded && len(text) > 0 && (where != inKeys || !isPlainName(text)) {
		s.spans = append(s.spans[:0], span{0, len(text)})
		return s.spans
	}
	var origin []int32
	for i := 0; ; i++ {
		from := len(s.spans)
		s.spans = s.needles.appendMatches(s.spans, text, where)
		if where == inValues {
			s.spans = s.redactor.appendNamed(s.spans, text)
		}
		for k := from; k < len(s.spans) && origin != nil; k++ {
			s.spans[k] = span{int(origin[s.spans[k].start]), int(origin[s.spans[k].end])}
		}
		next := &s.layers[i%2]
		if i == maxLayers || !next.decode(text, origin) {
			break
		}
		text, origin = next.text, next.origin
	}
	slices.SortFunc(s.spans, func(a, b span) int { return a.start - b.start })
	merged := s.spans[:0]
	for _, at := range s.spans {
		if last := len(merged) - 1; last >= 0 && at.start <= merged[last].end {
			merged[last].end = max(merged[last].end, at.end)
		} else if at.end > at.start {
			merged = append(merged, at)
		}
	}
	return merged
}

// isPlainName reports whether a key is words, or too short to be sought. Hiding such keys would leave a cause without its path.
func isPlainName(key []byte) bool {
	other := func(c byte) bool { return !isLetter(c) && c != '_' && c != '-' && c != '@' && c != '#' }
	return len(key) < minWord || len(key) <= maxName && !slices.ContainsFunc(key, other) && !compare.IsID(key)
}

// appendClean appends text with a placeholder for each secret, and for each span that is known to be one.
func (s *secrets) appendClean(dst, text []byte, where reach, known ...span) []byte {
	s.spans = append(s.spans[:0], known...)
	spans := s.find(text, where)
	whole := trimmed(text, span{0, len(text)})
	// A rule reads a number, a UUID or a time whole, so its placeholder has to stand for all of it.
	if core := text[whole.start:whole.end]; len(spans) > 0 && compare.Shape(core) != "" || s.isSecretNumber(core) {
		spans = append(spans[:0], whole)
	}
	done := 0
	for _, at := range spans {
		dst = s.labels.appendText(append(dst, text[done:at.start]...), text[at.start:at.end], at == whole)
		done = at.end
	}
	return append(dst, text[done:]...)
}

// appendHidden appends a placeholder for all of text but the white space around it, which a rule may trim.
func (s *secrets) appendHidden(dst, text []byte) []byte {
	return s.appendClean(dst, text, inSyntax, trimmed(text, span{0, len(text)}))
}

func (s *secrets) isSecretNumber(text []byte) bool {
	if len(s.numbers) == 0 {
		return false
	}
	f, ok := asFloat(text)
	_, found := slices.BinarySearch(s.numbers, f)
	return ok && found
}

// SecretKey implements compare.Censor.
func (s *secrets) SecretKey(key []byte) bool {
	s.spans = s.spans[:0]
	return len(s.find(key, inKeys)) > 0 || hasPlaceholder(key)
}

// Clean implements compare.Censor.
func (s *secrets) Clean(text []byte) []byte {
	s.out = s.appendClean(s.out[:0], text, inValues)
	return s.out
}

// CleanLine implements compare.Censor.
func (s *secrets) CleanLine(side, number int, line []byte) []byte {
	c := s.reply(side)
	if !c.parse() && c.format != Form && !s.redactor.nameless && len(s.redactor.fields) == 0 {
		return s.Clean(line)
	}
	// A line alone does not show which field it is in.
	s.out = s.appendBody(s.out[:0], c)
	if bytes.Count(s.out, []byte("\n")) == bytes.Count(c.data, []byte("\n")) {
		for line := range bytes.Lines(s.out) {
			if number--; number == 0 {
				return line
			}
		}
	}
	return []byte(compare.Redacted)
}

func (s *secrets) appendField(dst []byte, f *message.Field) []byte {
	switch {
	case isCookie(f.Name) && !isAmong(f.Name, s.redactor.headers):
		var values []span
		for rest := f.Value; len(rest) > 0; {
			base := len(f.Value) - len(rest)
			var at span
			at, rest = nextCookie(f.Name, rest)
			values = append(values, span{base + at.start, base + at.end})
		}
		return s.appendClean(dst, f.Value, inKeys, values...)
	case s.redactor.secretHeader(f.Name):
		return s.appendHidden(dst, f.Value)
	case f.Is("Content-Type") || f.Is("Content-Encoding") || f.Is("Allow") || f.Is("Vary") || hasPrefixFold(f.Name, "Accept"):
		return s.appendClean(dst, f.Value, inSyntax)
	}
	return s.appendClean(dst, f.Value, inValues, s.secretPath(f))
}

// secretPath returns where the path is in a field that names another URL, if any route has a secret segment. That URL may be
// of any route, so no part of its path can be trusted.
func (s *secrets) secretPath(f *message.Field) span {
	if len(s.redactor.segments) == 0 || !f.Is("Referer") && !f.Is("Location") && !f.Is("Content-Location") {
		return span{}
	}
	at := span{0, len(f.Value)}
	if end := bytes.IndexAny(f.Value, "?#"); end >= 0 {
		at.end = end
	}
	if scheme, rest, ok := bytes.Cut(f.Value[:at.end], []byte("//")); ok && bytes.IndexByte(scheme, '/') < 0 {
		_, path, _ := bytes.Cut(rest, []byte("/"))
		at.start = at.end - len(path)
	} else if bytes.HasPrefix(f.Value, []byte("/")) {
		at.start = 1
	}
	return at
}

func (s *secrets) appendTarget(dst []byte) []byte {
	request := &s.pair.Request
	var known []span
	at := 0
	for segment := range bytes.SplitSeq(request.Path(), []byte("/")) {
		if s.isSecretSegment(segment) {
			known = append(known, span{at, at + len(segment)})
		}
		at += len(segment) + 1
	}
	// A cookie that is a mere word should not cost the sample its path.
	dst = s.appendClean(dst, request.Path(), inKeys, s.redactor.appendNamed(known, request.Path())...)
	if len(request.Path()) < len(request.Target) {
		dst = s.appendQuery(append(dst, '?'), request.Query())
	}
	return dst
}

func (s *secrets) appendQuery(dst, query []byte) []byte {
	var known []span
	at := 0
	for parameter := range bytes.SplitSeq(query, []byte("&")) {
		if name, value, _ := bytes.Cut(parameter, []byte("=")); len(value) > 0 && s.secretParameter(name) {
			known = append(known, span{at + len(name) + 1, at + len(parameter)})
		}
		at += len(parameter) + 1
	}
	return s.appendClean(dst, query, inValues, known...)
}

// appendBody appends a readable body without its secrets.
func (s *secrets) appendBody(dst []byte, c *content) []byte {
	switch {
	case c.parse() && !c.viewed:
		return s.appendJSON(append(dst, c.data[:len(c.data)-len(c.source())]...), &c.tree, c.source())
	case c.viewed && c.format == Lines:
		return append(dst, view.Lines(s.appendJSON(nil, &c.tree, c.view.JSON))...)
	case s.redactor.nameless:
		return s.appendHidden(dst, c.data)
	case c.viewed && len(c.view.Spans) > 0:
		return s.appendClean(dst, c.data, inValues, s.secretSpans(c)...)
	case c.format == Form:
		return s.appendQuery(dst, c.data)
	}
	return s.appendClean(dst, c.data, inValues)
}

// appendJSON rewrites only the keys and scalars that hold a secret, so that the rest stays byte for byte.
func (s *secrets) appendJSON(dst []byte, tree *compare.Tree, source []byte) []byte {
	done := 0
	var clean []byte
	replace := func(start, end int) {
		dst, done = compare.AppendQuoted(append(dst, source[done:start]...), clean), end
	}
	for v := range tree.All() {
		keyAt, at := v.Offsets()
		if clean = s.appendClean(clean[:0], v.Key(), inKeys); !bytes.Equal(clean, v.Key()) {
			replace(keyAt-1, stringEnd(source, keyAt, '"')+1)
		}
		text := v.Text()
		switch v.Type() {
		case compare.String:
			if v.Hidden() {
				clean = s.appendHidden(clean[:0], text)
			} else {
				clean = s.appendClean(clean[:0], text, inValues)
			}
			if !bytes.Equal(clean, text) {
				replace(at-1, stringEnd(source, at, '"')+1)
			}
		case compare.Number, compare.Bool:
			s.spans = s.spans[:0]
			if v.Hidden() || v.Type() == compare.Number && (s.isSecretNumber(text) || len(s.find(text, inValues)) > 0) {
				clean = s.labels.appendScalar(clean[:0], v)
				replace(at, at+len(text))
			}
		}
	}
	return append(dst, source[done:]...)
}
