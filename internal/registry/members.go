package registry

import (
	"encoding/json"
	"iter"
	"strings"
)

// A table of 100,000 routes arrives in one burst. Decoded into maps, its messages leave ten times as much garbage as table,
// which doubles the peak of memory and takes most of the time. So encoding/json only judges that a message is valid, and
// its values are then picked out in place.

// value is valid JSON, with no space around it.
type value string

const jsonSpace = " \t\r\n"

// elements yields what a list holds, or an object's names and values in turn.
func (v value) elements() iter.Seq[value] {
	return func(yield func(value) bool) {
		for rest := string(v[1 : len(v)-1]); ; {
			if rest = strings.TrimLeft(rest, jsonSpace+",:"); rest == "" {
				return
			}
			size := valueSize(rest)
			if !yield(value(rest[:size])) {
				return
			}
			rest = rest[size:]
		}
	}
}

// members yields an object's names and values, in their order and with any repeats.
func (v value) members() iter.Seq2[string, value] {
	return func(yield func(string, value) bool) {
		var name value
		for element := range v.elements() {
			if name == "" {
				name = element
			} else if !yield(name.unquoted(), element) {
				return
			} else {
				name = ""
			}
		}
	}
}

// valueSize returns the length of the value that text begins with.
func valueSize(text string) int {
	depth := 0
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '"':
			for i++; text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		case ',', ':', ' ', '\t', '\r', '\n':
			if depth == 0 {
				return i
			}
		}
	}
	return len(text)
}

// unquoted returns the content of a string.
func (v value) unquoted() string {
	if strings.IndexByte(string(v), '\\') < 0 {
		return string(v[1 : len(v)-1])
	}
	var text string
	_ = json.Unmarshal([]byte(v), &text)
	return text
}
