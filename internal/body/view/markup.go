package view

import (
	"bytes"
	"encoding/xml"
	"errors"
	"io"
	"slices"
	"strings"
)

const markupSpace = " \t\r\n\f"

// markup writes the view of XML or HTML. An element that holds only text is that text. Any other is an object of its
// "@attributes", and then its elements and "#text" in the order written.
type markup struct {
	*View
	// open has the names of the elements that have begun and not ended.
	open []string
	// leaf means that the innermost has shown only text so far, and that its value has not been begun.
	leaf bool
	// text is what has been read since the last tag, and from is where.
	text []byte
	from Span
	// collapse means that each run of white space in text counts as one space, and as none at its ends.
	collapse bool
}

type attribute struct {
	name, value string
	from        Span
}

func (m *markup) addText(text []byte, from Span) {
	if len(m.text) == 0 {
		m.from.Start = from.Start
	}
	m.text, m.from.End = append(m.text, text...), from.End
}

func (m *markup) putPending() {
	if len(m.text) == 0 {
		m.from = Span{}
	}
	text := m.text
	if m.collapse {
		text = make([]byte, 0, len(m.text))
		for word := range bytes.FieldsFuncSeq(m.text, func(r rune) bool { return strings.ContainsRune(markupSpace, r) }) {
			text = append(append(text, word...), ' ')
		}
		text = bytes.TrimSuffix(text, []byte(" "))
	}
	m.putFrom(text, m.from)
}

// flush makes the innermost element an object, and writes the text before a tag unless it is only layout.
func (m *markup) flush() {
	if m.leaf {
		m.put("{")
	}
	if len(bytes.Trim(m.text, markupSpace)) > 0 {
		m.putKey("#text")
		m.putPending()
	}
	m.leaf, m.text = false, m.text[:0]
}

func (m *markup) member(key, text string, from Span) {
	m.flush()
	m.putKey(key)
	m.putFrom([]byte(text), from)
}

func (m *markup) begin(name string, attributes []attribute) bool {
	m.flush()
	m.putKey(name)
	m.open, m.leaf = append(m.open, name), true
	slices.SortStableFunc(attributes, func(a, b attribute) int { return strings.Compare(a.name, b.name) })
	for _, a := range attributes {
		m.member("@"+a.name, a.value, a.from)
	}
	return len(m.open) <= maxNesting && !m.overflows()
}

func (m *markup) end() {
	if m.leaf {
		m.putPending()
		m.leaf, m.text = false, m.text[:0]
	} else {
		m.flush()
		m.shut('}')
	}
	m.open = m.open[:len(m.open)-1]
}

// readXML expands no entity that a document defines, and fetches nothing: a document that uses one has no view.
func (v *View) readXML(data []byte) bool {
	decoder := xml.NewDecoder(bytes.NewReader(data))
	// Whatever the declared encoding, bytes that are not UTF-8 are then an error.
	decoder.CharsetReader = func(_ string, r io.Reader) (io.Reader, error) { return r, nil }
	m := markup{View: v}
	v.put("{")
	spaces, roots := []string{""}, 0
	for {
		from := Span{Start: int(decoder.InputOffset())}
		token, err := decoder.Token()
		from.End = int(decoder.InputOffset())
		if err != nil {
			m.flush()
			v.shut('}')
			return errors.Is(err, io.EOF) && roots == 1
		}
		switch t := token.(type) {
		case xml.StartElement:
			if !v.hasRoom(len(t.Attr)) {
				return false
			}
			if len(m.open) == 0 {
				roots++
			}
			attributes, ok := xmlAttributes(t, spaces[len(spaces)-1], data[:from.End], from.Start)
			if spaces = append(spaces, t.Name.Space); !ok || !m.begin(t.Name.Local, attributes) {
				return false
			}
		case xml.EndElement:
			spaces = spaces[:len(spaces)-1]
			m.end()
		case xml.CharData:
			m.addText(t, from)
		case xml.Directive:
			m.member("#doctype", string(t), from)
		case xml.ProcInst:
			if t.Target != "xml" {
				m.member("?"+t.Target, string(t.Inst), from)
			}
		}
	}
}

// xmlAttributes puts namespaces in place of their prefixes, which mean nothing. The tag is data[at:].
func xmlAttributes(t xml.StartElement, outerSpace string, data []byte, at int) (list []attribute, ok bool) {
	if t.Name.Space != outerSpace {
		list = append(list, attribute{name: "xmlns", value: t.Name.Space})
	}
	size := 0
	for _, a := range t.Attr {
		// In a tag that is well formed, quotes stand only around values.
		start := at + bytes.IndexAny(data[at:], `"'`) + 1
		at = start + bytes.IndexByte(data[start:], data[start-1]) + 1
		name := a.Name.Local
		switch {
		case a.Name.Space == "xmlns", a.Name.Space == "" && name == "xmlns":
			continue
		case a.Name.Space != "":
			name = "{" + a.Name.Space + "}" + name
		}
		if size += len(name); size > MaxView {
			return nil, false
		}
		list = append(list, attribute{name, a.Value, Span{start, at - 1}})
	}
	return list, true
}
