package body

import (
	"bytes"

	"graft/internal/compare"
	"graft/internal/message"
)

// bare returns the name of the field that a key stands for. A view marks an attribute with "@", and with "#" a part of
// the field that is called outer.
func bare(key, outer []byte) []byte {
	switch {
	case len(key) > 1 && key[0] == '#' && isLetter(key[1]) && len(outer) > 0 && !isCredential(key):
		return outer
	case len(key) > 1 && key[0] == '@':
		return key[max(1, bytes.LastIndexByte(key, '}')+1):]
	}
	return key
}

// hideInView hides what is secret in a view beyond what would be in JSON.
func (s *secrets) hideInView(c *content) {
	if paths := s.redactor.paths; paths != nil && (c.format == Lines || c.format == GRPC) {
		c.tree.HideInEach(paths)
	}
	if !c.format.spanned() {
		return
	}
	// A path is written with one format in mind. Its last key holds in these as it does in any text.
	for v := range c.tree.All() {
		switch {
		case v.Hidden():
		case c.format == Form && isQueryCredential(v.Key()), s.redactor.secretField(bare(v.Key(), nil)):
			v.Hide()
		case v.Type() == compare.Object:
			s.hideLabelled(v)
		}
	}
}

// hideLabelled hides the value in an element such as <input name="csrf" value="..."> or <param key="pin">...</param>.
func (s *secrets) hideLabelled(element compare.Value) {
	is := func(v compare.Value, names ...string) bool {
		return isAmong(bytes.TrimPrefix(v.Key(), []byte("@")), names)
	}
	labelled := false
	for member := range element.Children() {
		labelled = labelled || is(member, "name", "key") && s.redactor.secretField(member.Text()) ||
			is(member, "type") && message.EqualFold(member.Text(), "password")
	}
	for member := range element.Children() {
		if labelled && is(member, "value", "content", "#text") {
			member.Hide()
		}
	}
}

// hideUnnamed hides what may be secret in protobuf without a schema, where no name gives a secret away: bytes, and text
// that may be a token. If the configuration or a schema has names that could not be used, any value may be secret.
func (s *secrets) hideUnnamed(c *content) {
	named := c.named()
	if !named && (s.redactor.byName || c.message != nil) {
		c.tree.Root().Hide()
		return
	}
	for v := range c.tree.All() {
		if key := string(v.Key()); key == unknownKey || !named && (key == "#bytes" || mayBeToken(v.Text())) {
			v.Hide()
		}
	}
}

func mayBeToken(text []byte) bool {
	for word := range bytes.FieldsFuncSeq(text, func(r rune) bool { return r == ' ' || r == '.' || r == '/' }) {
		if len(word) >= minAnyCase && compare.IsID(word) && compare.Shape(text) == "" {
			return true
		}
	}
	return false
}

// secretSpans returns the parts of a body that its view shows to be secret, and that a search of the text might miss.
func (s *secrets) secretSpans(c *content) (known []span) {
	spans, shift := c.view.Spans, len(c.data)-len(c.source())
	for v := range c.tree.All() {
		if v.Type() != compare.String {
			continue
		}
		at := trimmed(c.data, span{spans[0].Start + shift, spans[0].End + shift})
		spans, s.spans = spans[1:], s.spans[:0]
		// Entities, CDATA and comments can spell a secret in ways that only the reader undoes.
		raw := c.data[at.start:at.end]
		respelled := !bytes.Equal(raw, bytes.TrimSpace(v.Text()))
		if v.Hidden() || respelled && len(s.find(v.Text(), inValues)) > 0 {
			known = append(known, at)
		}
	}
	return known
}
