package body

import "bytes"

// span is a range of a text.
type span struct{ start, end int }

// maxFieldName bounds the look back from a delimiter, which keeps the scan linear.
const maxFieldName = 80

var isDelimiter = [256]bool{'=': true, ':': true, '>': true}

// appendNamed appends the spans of the values that stand under a secret name in text of any format. It reads
// name=value, "name": value, {name: value}, Name: value on a line of its own, <name>value, HTML's input and meta
// elements, the parts of a multipart form, and the password in a URL.
func (r *Redactor) appendNamed(spans []span, text []byte) []span {
	for i := 0; i < len(text); i++ {
		if !isDelimiter[text[i]] {
			continue
		}
		if value := r.valueAfter(text, i); value.end > value.start {
			spans, i = append(spans, value), max(i, value.end-1)
		}
	}
	return spans
}

func (r *Redactor) valueAfter(text []byte, i int) span {
	if bytes.HasPrefix(text[i:], []byte("://")) {
		return urlPassword(text, i+3)
	}
	if text[i] == '>' {
		return r.elementText(text, i)
	}
	end := i
	if end > 0 && text[end-1] == ' ' {
		end--
	}
	quoted := end > 0 && isQuote(text[end-1])
	if quoted {
		end--
	}
	start := end
	for start > 0 && end-start < maxFieldName && isNameByte(text[start-1]) {
		start--
	}
	name := text[start:end]
	switch {
	case len(name) == 0:
	case text[i] == '=' && string(name) == "name":
		return r.namedElement(text, i+1)
	case text[i] == '=' && isQueryCredential(name) && start > 0 && (text[start-1] == '&' || text[start-1] == '?'):
		return until(text, i+1, "& \t\r\n\"<#")
	case !r.secretField(name):
	case quoted || end < i:
		return literal(text, i+1)
	case text[i] == '=' && i+1 < len(text) && isQuote(text[i+1]):
		return literal(text, i+1)
	case text[i] == '=' && (start == 0 || text[start-1] == '&' || text[start-1] == '?'):
		// Encoders leave quotes, commas and semicolons bare in a query often enough.
		return until(text, i+1, "& \t\r\n\"<#")
	case text[i] == '=':
		return until(text, i+1, "& \t\r\n\"<#;',")
	default:
		return afterBareName(text, start, i)
	}
	return span{}
}

// afterBareName returns the value in YAML, a header or JavaScript, given where its name starts and the colon is.
func afterBareName(text []byte, start, colon int) span {
	before, after := bytes.TrimRight(text[:start], " \t-"), bytes.TrimLeft(text[colon+1:], " \t")
	switch {
	case len(after) > 0 && isQuote(after[0]):
		return literal(text, colon+1)
	case len(before) == 0 || before[len(before)-1] == '\n':
		return trimmed(text, until(text, colon+1, "\r\n"))
	case before[len(before)-1] == '{' || before[len(before)-1] == ',':
		return literal(text, colon+1)
	}
	return span{}
}

// maxTag bounds the look along a tag.
const maxTag = 512

// tagStart returns the position after the "<" of the tag that i is in, or -1.
func tagStart(text []byte, i int) int {
	for k := i - 1; k >= max(0, i-maxTag) && text[k] != '>'; k-- {
		if text[k] == '<' {
			return k + 1
		}
	}
	return -1
}

// elementText returns what follows the tag that ends at i, if it opens an element with a secret name.
func (r *Redactor) elementText(text []byte, i int) span {
	start := tagStart(text, i)
	if start < 0 || text[start] == '/' || text[i-1] == '/' {
		return span{}
	}
	name := text[start:until(text[:i], start, " \t\r\n").end]
	if !r.secretField(name[bytes.LastIndexByte(name, ':')+1:]) {
		return span{}
	}
	if data, ok := bytes.CutPrefix(bytes.TrimLeft(text[i+1:], " \t\r\n"), []byte("<![CDATA[")); ok {
		value, _, _ := bytes.Cut(data, []byte("]]>"))
		return trimmed(text, span{len(text) - len(data), len(text) - len(data) + len(value)})
	}
	return trimmed(text, until(text, i+1, "<"))
}

func isQuote(c byte) bool { return c == '"' || c == '\'' }

func isNameByte(c byte) bool {
	return isAlnum(c) || c == '_' || c == '-' || c == '.' || c == '[' || c == ']' || c >= 0x80
}

func until(text []byte, start int, stops string) span {
	if n := bytes.IndexAny(text[start:], stops); n >= 0 {
		return span{start, start + n}
	}
	return span{start, len(text)}
}

func trimmed(text []byte, s span) span {
	rest := bytes.TrimLeft(text[s.start:s.end], " \t\r\n")
	s.start = s.end - len(rest)
	return span{s.start, s.start + len(bytes.TrimRight(rest, " \t\r\n"))}
}

// literal returns the inside of the string or brackets, or the bare word, that comes next. It may be cut short.
func literal(text []byte, i int) span {
	i = len(text) - len(bytes.TrimLeft(text[i:], "> \t\r\n"))
	switch {
	case i == len(text):
		return span{}
	case isQuote(text[i]):
		return span{i + 1, stringEnd(text, i+1, text[i])}
	case text[i] != '{' && text[i] != '[':
		if s := until(text, i, ",}] \t\r\n"); string(text[s.start:s.end]) != "null" {
			return s
		}
		return span{}
	}
	for end, depth := i, 0; end < len(text); end++ {
		switch text[end] {
		case '"':
			end = stringEnd(text, end+1, '"')
		case '{', '[':
			depth++
		case '}', ']':
			if depth--; depth == 0 {
				return span{i + 1, end}
			}
		}
	}
	return trimmed(text, span{i + 1, len(text)})
}

// stringEnd returns the position of the quote that closes a string, or the end of text.
func stringEnd(text []byte, i int, quote byte) int {
	for ; i < len(text) && text[i] != quote; i++ {
		if text[i] == '\\' {
			i++
		}
	}
	return min(i, len(text))
}

// namedElement finds the value that goes with the name="..." whose quote is at i.
func (r *Redactor) namedElement(text []byte, i int) span {
	if i == len(text) || !isQuote(text[i]) {
		return span{}
	}
	near := text[:min(i+maxTag, len(text))]
	end := stringEnd(near, i+1, text[i])
	if !r.secretField(text[i+1 : end]) {
		return span{}
	}
	tag := until(near, end, ">\r")
	if start := tagStart(text, i); start >= 0 {
		tag = span{start, until(near, end, ">").end}
	}
	for _, attribute := range [...]string{" value=", " content="} {
		if n := bytes.Index(text[tag.start:tag.end], []byte(attribute)); n >= 0 {
			return literal(text, tag.start+n+len(attribute))
		}
	}
	_, part, ok := bytes.Cut(near[end:], []byte("\r\n\r\n"))
	if !ok || !bytes.HasSuffix(text[:i], []byte("; name=")) {
		return span{}
	}
	start := len(near) - len(part)
	value, _, _ := bytes.Cut(text[start:], []byte("\r\n--"))
	return trimmed(text, span{start, start + len(value)})
}

func urlPassword(text []byte, start int) span {
	authority := until(text[:min(start+512, len(text))], start, "/?# \t\r\n\"<")
	at := bytes.LastIndexByte(text[start:authority.end], '@')
	colon := bytes.IndexByte(text[start:authority.end], ':')
	if colon < 0 || at < colon {
		return span{}
	}
	return span{start + colon + 1, start + at}
}
