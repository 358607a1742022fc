package body

import (
	"bytes"
	"math"
	"slices"
	"strconv"

	"graft/internal/compare"
	"graft/internal/message"
)

// secrets gathers the secrets of one pair, from wherever a name or the configuration marks them, so that they can
// be removed from wherever else they turn up. It does nothing until it is asked.
type secrets struct {
	redactor *Redactor
	pair     *Pair
	ready    bool
	glance   bool // only the start of each body is read
	// supplied has the secrets that were put back into a request that is replayed.
	supplied message.Header

	inflater inflater
	// bodies are legacy's, Go's and the request's.
	bodies [3]content

	needles needles
	// short has the secrets that occur by chance, being below minWord, a constant or a year. They count only under their own names.
	short map[shortSecret]struct{}
	// numbers has the secrets that are numbers, sorted, so that other notations and rounded copies are found too.
	numbers []float64

	// labels numbers the placeholders of a sample. Without it they are all alike.
	labels *labels
	layers [2]layer
	spans  []span
	out    []byte
}

type shortSecret struct{ name, value string }

const requestBody = 2

func (s *secrets) begin(r *Redactor, p *Pair) {
	if r == nil {
		r = &defaults
	}
	s.redactor, s.pair = r, p
}

func (s *secrets) end() {
	for i := range s.bodies {
		s.bodies[i].release()
	}
	if s.ready {
		s.needles.reset()
		releaseLayers(&s.layers)
		if s.out = reuse(s.out); cap(s.spans)+cap(s.numbers)+len(s.short) > 4096 {
			s.spans, s.numbers, s.short = nil, nil, nil
		}
		s.numbers = s.numbers[:0]
		clear(s.short)
	}
	s.redactor, s.pair, s.labels, s.supplied, s.ready, s.glance = nil, nil, nil, nil, false, false
}

// reply returns legacy's body (side 0) or Go's (side 1).
func (s *secrets) reply(side int) *content {
	c, capture := &s.bodies[side], s.pair.sides()[side]
	switch {
	case c.loaded:
	case s.pair.Request.IsHead():
		c.load(&s.inflater, nil, nil, 0)
	default:
		c.load(&s.inflater, capture.Head.Header, capture.kept, capture.size)
		c.message = s.pair.Schema.message(c.format, &s.pair.Request, capture.Head.Header, false)
	}
	return c
}

// Prepare gathers the secrets, and hides those in the parsed bodies.
func (s *secrets) Prepare() {
	if s.ready {
		return
	}
	s.ready = true
	p := s.pair
	for _, f := range s.supplied {
		s.gatherCredential(f.Name, f.Value)
	}
	for _, value := range p.Secrets {
		s.add(nil, value, false)
	}
	s.gatherText(p.Request.Target)
	s.gatherQuery(p.Request.Query())
	if p.Segments != nil {
		for _, name := range s.redactor.segments {
			for _, value := range p.Segments(name) {
				s.add([]byte(name), value, false)
			}
		}
	}
	s.gatherHeader(p.Request.Header)
	request := &s.bodies[requestBody]
	request.load(&s.inflater, p.Request.Header, p.RequestBody, int64(len(p.RequestBody)))
	request.message = p.Schema.message(request.format, &p.Request, p.Request.Header, true)
	s.gatherBody(request)
	for side, capture := range p.sides() {
		s.gatherHeader(capture.Head.Header)
		s.gatherHeader(capture.trailer.Header)
		s.gatherBody(s.reply(side))
	}
	s.needles.seal()
	slices.Sort(s.numbers)
	for i := range s.bodies {
		c := &s.bodies[i]
		if c.valid && len(s.short) > 0 {
			s.hideShort(c.tree.Root(), nil)
		}
		if c.viewed && c.format.numbered() {
			s.hideUnnamed(c)
		}
	}
}

func (s *secrets) add(name, value []byte, cookie bool) {
	value = bytes.TrimSpace(value)
	if len(value) == 0 || !s.needles.admits(value) {
		return
	}
	if len(value) < minWord || isConstant(value) || cookie && isYear(value) {
		if len(name) > 0 {
			if s.short == nil {
				s.short = make(map[shortSecret]struct{})
			}
			s.short[shortSecret{string(name), string(value)}] = struct{}{}
			s.needles.addNamed(name, value)
		}
		return
	}
	s.needles.add(value, cookie && isCommonWord(value))
	if f, ok := asFloat(value); ok && math.Abs(f) >= 1000 {
		s.numbers = append(s.numbers, f)
	}
	if bytes.IndexByte(value, '\n') >= 0 {
		// Text is shown a line at a time.
		for line := range bytes.Lines(value) {
			if line = bytes.TrimSpace(line); len(line) >= minAnywhere && s.needles.admits(line) {
				s.needles.add(line, false)
			}
		}
	}
}

func isConstant(value []byte) bool {
	return message.EqualFold(value, "true") || message.EqualFold(value, "false") || message.EqualFold(value, "null")
}

func isYear(value []byte) bool {
	return len(value) == 4 && (hasPrefixFold(value, "19") || hasPrefixFold(value, "20")) && isDigit(value[2]) && isDigit(value[3])
}

func isCommonWord(value []byte) bool {
	return len(value) < 16 && !slices.ContainsFunc(value, func(c byte) bool { return !isLetter(c) && c != '_' })
}

func asFloat(text []byte) (float64, bool) {
	if len(text) == 0 || !isDigit(text[len(text)-1]) || compare.Shape(text) != "number" {
		return 0, false
	}
	f, err := strconv.ParseFloat(string(text), 64)
	return f, err == nil
}

func (s *secrets) gatherHeader(h message.Header) {
	for i := range h {
		if f := &h[i]; s.redactor.secretHeader(f.Name) {
			s.gatherCredential(f.Name, f.Value)
		} else {
			s.gatherText(f.Value)
			// Such a URL may be echoed. It is sought with any host that it has, and never within the request's own path.
			if at := s.secretPath(f); at.end > at.start && !bytes.Contains(s.pair.Request.Path(), f.Value[:at.end]) {
				s.add(nil, f.Value[:at.end], false)
			}
		}
	}
}

// gatherQuery reads a real query or form, in which only "&" ends a value and names may be escaped.
func (s *secrets) gatherQuery(query []byte) {
	for parameter := range bytes.SplitSeq(query, []byte("&")) {
		if name, value, _ := bytes.Cut(parameter, []byte("=")); s.secretParameter(name) {
			s.add(name, value, false)
			s.out = message.AppendUnescaped(s.out[:0], name)
			cut := len(s.out)
			if s.out = message.AppendUnescaped(s.out, value); len(s.out)-cut < minWord {
				s.add(s.out[:cut], s.out[cut:], false)
			}
		}
	}
}

func (s *secrets) secretParameter(name []byte) bool {
	var buffer [maxFieldName]byte
	name = append(buffer[:0], name...)
	for i, c := range name {
		if c == '+' {
			name[i] = ' '
		}
	}
	name = message.AppendUnescaped(name[:0], name)
	return isQueryCredential(name) || s.redactor.secretField(name)
}

func (s *secrets) gatherText(text []byte) {
	for i := 0; ; i++ {
		s.spans = s.redactor.appendNamed(s.spans[:0], text)
		for _, at := range s.spans {
			value := text[at.start:at.end]
			s.add(nil, value, true)
			if hasPrefixFold(value, "Bearer ") {
				s.add(nil, value[len("Bearer "):], true)
			}
		}
		if i == maxLayers || s.needles.flooded || !s.layers[i%2].decode(text, nil) {
			return
		}
		text = s.layers[i%2].text
	}
}

func (s *secrets) gatherBody(c *content) {
	if s.glance {
		c.data = c.data[:min(len(c.data), maxGlance)]
	}
	switch {
	case len(c.data) == 0 || c.format == Coded || c.format == Corrupt:
	case c.parse():
		if s.redactor.paths != nil {
			c.tree.Hide(s.redactor.paths)
		}
		if s.hideInCall(c); c.viewed {
			s.hideInView(c)
		}
		s.gatherValue(c.tree.Root(), nil)
		if c.viewed && c.format.spanned() {
			// A view leaves out comments.
			s.gatherText(c.data)
		}
	case c.format.readable() || c == &s.bodies[requestBody]:
		// A form with a file in it is binary, and still has fields.
		s.gatherText(c.data)
	}
	if c.format == Form && (c.viewed || !c.valid) {
		s.gatherQuery(c.data)
	}
}

// gatherValue takes the key of v, or for an element that of its array.
func (s *secrets) gatherValue(v compare.Value, name []byte) {
	switch v.Type() {
	case compare.String, compare.Number:
		if v.Hidden() {
			s.gatherCredential(name, v.Text())
		} else if v.Type() == compare.String {
			s.gatherText(v.Text())
		}
	case compare.Array:
		for element := range v.Children() {
			s.gatherValue(element, name)
		}
	case compare.Object:
		label := s.secretLabel(v)
		for member := range v.Children() {
			key := bare(member.Key(), name)
			if label != nil && (message.EqualFold(key, "value") || message.EqualFold(key, "values")) {
				key = label
			}
			// A number under a plural, as in "total_tokens", is a count.
			isCount := member.Type() == compare.Number && !isOneCredential(key) && !isAmong(key, s.redactor.headers)
			if !v.Hidden() && !isCount && s.redactor.secretHeader(key) {
				member.Hide()
			} else if v.Hidden() && compare.IsID(key) {
				s.add(nil, key, false)
			}
			s.gatherValue(member, key)
		}
	}
}

// secretLabel returns the secret name in an object such as {"name": "api_key", "value": ...}, or nil.
func (s *secrets) secretLabel(object compare.Value) []byte {
	for member := range object.Children() {
		isLabel := message.EqualFold(member.Key(), "name") || message.EqualFold(member.Key(), "key")
		if isLabel && member.Type() == compare.String && s.redactor.secretHeader(member.Text()) {
			return member.Text()
		}
	}
	return nil
}

func (s *secrets) hideShort(v compare.Value, name []byte) {
	if text := v.Text(); len(text) > 0 && len(text) <= len("false") {
		if _, ok := s.short[shortSecret{string(name), string(text)}]; ok {
			v.Hide()
		}
	}
	for child := range v.Children() {
		key := name
		if v.Type() == compare.Object {
			key = bare(child.Key(), name)
		}
		s.hideShort(child, key)
	}
}

func (s *secrets) isSecretSegment(segment []byte) bool {
	if s.pair.Segments == nil || len(segment) == 0 {
		return false
	}
	return slices.ContainsFunc(s.redactor.segments, func(name string) bool {
		return slices.ContainsFunc(s.pair.Segments(name), func(value []byte) bool {
			return bytes.Equal(message.AppendUnescaped(nil, value), message.AppendUnescaped(nil, segment))
		})
	})
}
