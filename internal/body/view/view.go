// Package view reads a body that is not JSON, and writes the JSON that stands for it: its view. Rules, causes and
// redaction then work on every format as they do on JSON.
//
// It imports only the standard library and package compare, because generated tests carry a copy of it. That is why it
// has readers of its own for HTML, CBOR and protobuf.
package view

import (
	"bytes"
	"encoding/json"
	"net/url"

	"graft/internal/compare"
)

// Limits on a view. A body past one has none.
const (
	// MaxView is its length, which escapes and repeated namespaces can make many times that of the body.
	MaxView = 16 << 20
	// MaxValues bounds what it takes to compare a body, in any format. A value can be one byte, and takes dozens in memory.
	MaxValues = 500_000
	// maxNesting leaves room below compare.MaxDepth for what wraps a scalar.
	maxNesting = compare.MaxDepth - 8
)

// Span is a range of the body.
type Span struct{ Start, End int }

// View is the view of one body, in memory that the next use reuses. The zero View is ready.
type View struct {
	JSON []byte
	// Spans has, for XML, HTML and forms, where each scalar of JSON came from, in order.
	Spans  []Span
	values int
}

// Read makes v the view of a body in the named format, and reports whether it has one. The messages of "grpc" must
// not be compressed.
func (v *View) Read(format string, data []byte) (ok bool) {
	v.JSON, v.Spans, v.values = v.JSON[:0], v.Spans[:0], 0
	switch format {
	case "xml":
		ok = v.readXML(data)
	case "html":
		ok = v.readHTML(data)
	case "form":
		ok = v.readForm(data)
	case "jsonl":
		ok = v.readLines(data)
	case "cbor":
		rest, read := v.readCBOR(data, 0)
		ok = read && len(rest) == 0
	case "protobuf":
		ok = v.readMessage(data, 0)
	case "grpc":
		ok = v.readFrames(data)
	}
	return ok && !v.overflows()
}

// LayoutOf returns how the members in a view of the named format are compared.
func LayoutOf(format string) compare.Layout {
	switch format {
	case "xml", "html":
		return compare.Markup
	case "form", "protobuf", "grpc":
		return compare.Repeats
	}
	return compare.Plain
}

func (v *View) overflows() bool { return len(v.JSON) > MaxView || v.Crowded() }

// Crowded reports whether the last Read gave up at MaxValues.
func (v *View) Crowded() bool { return v.values > MaxValues }

// hasRoom reports whether n more values would fit. If not, the view is Crowded.
func (v *View) hasRoom(n int) bool {
	if v.values+n > MaxValues {
		v.values += n
	}
	return !v.Crowded()
}

// put appends a token, after a comma if one is due.
func (v *View) put(token string) {
	if !bytes.HasSuffix(v.JSON, []byte(":")) { // a member was counted with its key
		v.values++
	}
	if n := len(v.JSON); n > 0 && v.JSON[n-1] != '{' && v.JSON[n-1] != '[' && v.JSON[n-1] != ':' {
		v.JSON = append(v.JSON, ',')
	}
	v.JSON = append(v.JSON, token...)
}

func (v *View) shut(bracket byte) { v.JSON = append(v.JSON, bracket) }

func (v *View) putText(text []byte) {
	v.put("")
	v.JSON = compare.AppendQuoted(v.JSON, text)
}

func (v *View) putKey(key string) {
	v.putText([]byte(key))
	v.JSON = append(v.JSON, ':')
}

func (v *View) putFrom(text []byte, from Span) {
	v.putText(text)
	v.Spans = append(v.Spans, from)
}

// putWrapped appends an object of one member, for a value that JSON has no type for.
func (v *View) putWrapped(key, token string) {
	v.put("{")
	v.putKey(key)
	v.put(token)
	v.shut('}')
}

// putBytes leaves printable bytes as they are, where base64 would hide part of a secret among them.
func (v *View) putBytes(data []byte) {
	const digits = "0123456789abcdef"
	text := make([]byte, 0, len(data))
	for _, c := range data {
		if c < ' ' || c > '~' || c == '\\' {
			text = append(text, '\\', 'x', digits[c>>4], digits[c&15])
		} else {
			text = append(text, c)
		}
	}
	v.putWrapped("#bytes", string(compare.AppendQuoted(nil, text)))
}

func (v *View) readForm(data []byte) bool {
	v.put("{")
	at := 0
	for field := range bytes.SplitSeq(data, []byte("&")) {
		end := at + len(field)
		if at = end + 1; len(field) == 0 {
			continue
		}
		name, value, _ := bytes.Cut(field, []byte("="))
		key, badKey := url.QueryUnescape(string(name))
		text, badText := url.QueryUnescape(string(value))
		if badKey != nil || badText != nil || v.overflows() {
			return false
		}
		v.putKey(key)
		v.putFrom([]byte(text), Span{end - len(value), end})
	}
	v.shut('}')
	return true
}

// readLines only adds brackets, and commas at the starts of lines, so that Lines can undo it.
func (v *View) readLines(data []byte) bool {
	v.put("[")
	first := true
	for line := range bytes.Lines(data) {
		if len(bytes.Trim(line, " \t\r\n")) > 0 {
			if !json.Valid(line) {
				return false
			}
			if !first {
				v.JSON = append(v.JSON, ',')
			}
			first = false
		}
		v.JSON = append(v.JSON, line...)
	}
	v.shut(']')
	return true
}

// Lines returns the JSON Lines that a view was made from. Its scalars may have been replaced.
func Lines(view []byte) []byte {
	return bytes.ReplaceAll(view[1:len(view)-1], []byte("\n,"), []byte("\n"))
}
