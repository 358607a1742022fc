package view

import (
	"bytes"
	"html"
	"slices"
	"strings"
)

// The sets of elements below follow the HTML standard, sections 13.1.2 and 13.1.2.4.
var (
	voidElements = strings.Fields("area base br col embed hr img input link meta param source track wbr")
	// rawElements hold text in which "<" begins no tag.
	rawElements = strings.Fields("script style textarea title")
	// impliedEnds has, for an element whose end tag may be left out, the start tags that end it.
	impliedEnds = map[string][]string{
		"p": strings.Fields(`address article aside blockquote dd details div dl dt fieldset figcaption figure footer form
			h1 h2 h3 h4 h5 h6 header hr li main menu nav ol p pre section table td th tr ul`),
		"li": {"li"}, "dt": {"dt", "dd"}, "dd": {"dt", "dd"}, "head": {"body"},
		"option": {"option", "optgroup"}, "optgroup": {"optgroup"},
		"td": {"td", "th", "tr", "tbody", "tfoot"}, "th": {"td", "th", "tr", "tbody", "tfoot"},
		"tr": {"tr", "tbody", "tfoot"}, "thead": {"tbody", "tfoot"}, "tbody": {"tbody", "tfoot"},
	}
)

// htmlReader reads tags as a browser does, but invents and moves no element: pages that a browser would have to repair
// in different ways differ.
type htmlReader struct {
	markup
	data []byte
	at   int
}

// readHTML leaves a text with no element in it to be compared as text.
func (v *View) readHTML(data []byte) bool {
	h := htmlReader{markup: markup{View: v, collapse: true}, data: data}
	v.put("{")
	tagged := false
	for h.at < len(data) {
		start, rest, ok := h.at, data[h.at:], true
		switch {
		case len(rest) > 1 && rest[0] == '<' && startsName(rest[1]):
			h.at++
			tagged, ok = true, h.startTag()
		case len(rest) > 2 && rest[0] == '<' && rest[1] == '/' && startsName(rest[2]):
			h.at += 2
			ok = h.endTag()
		case bytes.HasPrefix(rest, []byte("<!--")):
			h.at += 2
			ok = h.skipPast("-->")
		case bytes.HasPrefix(rest, []byte("<!")), bytes.HasPrefix(rest, []byte("<?")):
			ok = h.skipPast(">")
			text := string(data[start:h.at])
			if strings.EqualFold(text, "<!doctype html>") {
				text = "<!DOCTYPE html>"
			}
			h.member("#doctype", text, Span{start, h.at})
		default:
			h.at++
			h.until("<")
			h.addText([]byte(html.UnescapeString(string(data[start:h.at]))), Span{start, h.at})
		}
		if !ok || v.overflows() {
			return false
		}
	}
	h.endFrom(0)
	h.flush()
	v.shut('}')
	return tagged
}

func startsName(c byte) bool { return (c|0x20)-'a' < 26 }

// until moves to the next of the stops, or to the end, and returns what it passed.
func (h *htmlReader) until(stops string) string {
	start := h.at
	for h.at < len(h.data) && strings.IndexByte(stops, h.data[h.at]) < 0 {
		h.at++
	}
	return string(h.data[start:h.at])
}

// skip moves past any of the bytes in set, and returns the next, or 0 at the end.
func (h *htmlReader) skip(set string) byte {
	for ; h.at < len(h.data); h.at++ {
		if strings.IndexByte(set, h.data[h.at]) < 0 {
			return h.data[h.at]
		}
	}
	return 0
}

func (h *htmlReader) skipPast(end string) bool {
	n := bytes.Index(h.data[h.at:], []byte(end))
	if n >= 0 {
		h.at += n + len(end)
	}
	return n >= 0
}

// lowerName leaves all but ASCII alone, so that no two names become one.
func lowerName(name string) string {
	lowered := []byte(name)
	for i, c := range lowered {
		if startsName(c) {
			lowered[i] |= 0x20
		}
	}
	return string(lowered)
}

// endFrom ends the open elements from the given depth on.
func (h *htmlReader) endFrom(depth int) {
	for len(h.open) > depth {
		h.end()
		h.collapse = !slices.Contains(h.open, "pre")
	}
}

func (h *htmlReader) endTag() bool {
	name := lowerName(h.until(markupSpace + "/>"))
	for depth, open := range slices.Backward(h.open) {
		if open == name {
			h.endFrom(depth)
			return h.skipPast(">")
		}
	}
	// A browser makes elements of some end tags that close nothing, such as </p> and </br>.
	h.member("/"+name, "", Span{})
	return h.skipPast(">")
}

func (h *htmlReader) startTag() bool {
	name := lowerName(h.until(markupSpace + "/>"))
	attributes, ok := h.attributes()
	for ok && len(h.open) > 0 && slices.Contains(impliedEnds[h.open[len(h.open)-1]], name) {
		h.endFrom(len(h.open) - 1)
	}
	if !ok || !h.begin(name, attributes) {
		return false
	}
	isRaw := slices.Contains(rawElements, name)
	h.collapse = h.collapse && name != "pre" && (!isRaw || name == "title")
	switch {
	case slices.Contains(voidElements, name),
		h.data[h.at-2] == '/' && (slices.Contains(h.open, "svg") || slices.Contains(h.open, "math")):
		h.endFrom(len(h.open) - 1)
	case isRaw:
		h.rawText(name)
	}
	return true
}

// attributes reads the rest of a start tag. It is not ok if the page ends first, or if they are too many.
func (h *htmlReader) attributes() (list []attribute, ok bool) {
	for h.hasRoom(len(list)) {
		switch h.skip(markupSpace + "/") {
		case 0:
			return nil, false
		case '>':
			h.at++
			return list, true
		}
		h.at++
		a := attribute{name: lowerName(string(h.data[h.at-1:h.at]) + h.until(markupSpace+"/>="))}
		if h.skip(markupSpace) == '=' {
			h.at++
			quote, stops := h.skip(markupSpace), markupSpace+">"
			if quote == '"' || quote == '\'' {
				h.at, stops = h.at+1, string(quote)
			}
			a.from.Start = h.at
			a.value = unescapeAttribute(h.until(stops))
			a.from.End = h.at
			if len(stops) == 1 {
				h.at = min(h.at+1, len(h.data))
			}
		}
		list = append(list, a)
	}
	return nil, false
}

// unescapeAttribute leaves a name with no semicolon alone, as in the link ?a=1&copy=2 (section 13.2.5.73).
func unescapeAttribute(value string) string {
	before, rest, found := strings.Cut(value, "&")
	if !found {
		return value
	}
	text := []byte(before)
	for part := range strings.SplitSeq(rest, "&") {
		if name, _, closed := strings.Cut(part, ";"); closed && !strings.Contains(name, "=") {
			text = append(text, html.UnescapeString("&"+part)...)
		} else {
			text = append(append(text, '&'), part...)
		}
	}
	return string(text)
}

func (h *htmlReader) rawText(name string) {
	start := h.at
	for {
		if !h.skipPast("</") {
			h.at = len(h.data)
			break
		}
		rest := h.data[h.at:]
		if n := len(name); len(rest) > n && lowerName(string(rest[:n])) == name && strings.IndexByte(markupSpace+"/>", rest[n]) >= 0 {
			h.at -= 2
			break
		}
	}
	text := h.data[start:h.at]
	if name == "title" || name == "textarea" {
		text = []byte(html.UnescapeString(string(text)))
	}
	h.addText(text, Span{start, h.at})
}
