package route

import (
	"bytes"
	"slices"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"graft/internal/message"
)

// Readings stands for all the paths that a server might take a request's path for. Servers and frameworks variously decode
// once or more, split at an encoded slash or a backslash, cut at ";" or NUL, resolve dot segments or leave them, ignore case
// and trailing dots, read ".json" as a format, and take what follows "//" for a host.
//
// Rather than try each combination, the path is cut into the smallest words that any of them would find, and the words that
// some would drop are marked optional. That errs towards a match. Readings is reused without allocating, for ASCII.
type Readings struct {
	text    []byte
	words   []word
	scratch [2][]byte
	// plain is how many segments, from the first, are one word to every server. whole means that all are.
	plain int
	whole bool
}

type word struct {
	start, end int32
	optional   bool
	joined     bool // it is in the same segment as the word before
}

// maxDecodings is one for the server, one for the framework, and one for a proxy between.
const maxDecodings = 3

// Parse sets r to the readings of raw.
func (r *Readings) Parse(raw []byte) {
	r.text, r.words, r.plain, r.whole = r.text[:0], r.words[:0], 0, true
	cut, climbed := false, 0
	for rest := raw[min(1, len(raw)):]; len(rest) > 0; {
		var segment []byte
		segment, rest, _ = bytes.Cut(rest, []byte("/"))
		first, start := len(r.words), len(r.text)
		end := func() {
			text := bytes.TrimRight(r.text[start:], ". ")
			if len(text) == 0 && bytes.Count(r.text[start:], []byte(".")) > 1 {
				climbed = len(r.words) + 1
			}
			r.words = append(r.words, word{int32(start), int32(start + len(text)), cut || len(text) == 0, len(r.words) > first})
			start = len(r.text)
		}
		for _, c := range r.decode(segment) {
			switch {
			case c == '/' || c == '\\':
				end()
			case c == ';' || c == '?' || c == '#' || c == 0:
				end()
				cut = true
			case c > ' ' || c == ' ' && len(r.text) > start:
				r.text = append(r.text, message.Lower(c))
			}
		}
		end()
		if r.whole = r.whole && len(r.words) == first+1 && !r.words[first].optional; r.whole {
			r.plain++
		}
	}
	if climbed > 0 {
		r.plain = 0
	}
	if len(r.words) > 1 && r.words[0].start == r.words[0].end { // "//host/path"
		climbed = max(climbed, 1+slices.IndexFunc(r.words, func(w word) bool { return w.start < w.end }))
	}
	for i := range climbed {
		r.words[i].optional = true
	}
}

func (r *Readings) decode(segment []byte) []byte {
	for i := 0; i < maxDecodings && bytes.IndexByte(segment, '%') >= 0; i++ {
		r.scratch[i%2] = message.AppendUnescaped(r.scratch[i%2][:0], segment)
		segment = r.scratch[i%2]
	}
	if !slices.ContainsFunc(segment, func(c byte) bool { return c >= utf8.RuneSelf }) {
		return segment
	}
	// Python's http.server reads the request line as Latin-1, and splits it at these two spaces as well.
	for len(segment) > 0 {
		last := segment[len(segment)-1]
		if _, size := utf8.DecodeLastRune(segment); size > 1 || last != 0x85 && last != 0xa0 {
			break
		}
		segment = segment[:len(segment)-1]
	}
	return bytes.Map(func(c rune) rune {
		if unicode.IsSpace(c) || c == '\ufeff' { // which JavaScript trims
			return ' '
		}
		return unicode.ToLower(unicode.ToUpper(c))
	}, norm.NFKC.Bytes(segment))
}

// Loose is a rule's path, in the form that Readings are held against.
type Loose struct {
	parts []part
	exact bool
}

// Loose returns the rule's path for May.
func (r *Rule) Loose() Loose {
	l := Loose{exact: r.Exact}
	for _, p := range r.Path.parts {
		if p.named {
			l.parts = append(l.parts, p)
			continue
		}
		var literal Readings
		literal.Parse([]byte("/x/" + p.text))
		for _, w := range literal.words[1:] {
			if !w.optional {
				l.parts = append(l.parts, part{text: string(literal.text[w.start:w.end])})
			}
		}
	}
	if most := 63; len(l.parts) > most { // a bit of a word for each
		l.parts, l.exact = l.parts[:most], false
	}
	return l
}

// May reports whether some reading matches a path.
func (r *Readings) May(l *Loose) bool {
	matched, all := uint64(1), uint64(1)<<len(l.parts) // bit i: the words so far can be the first i parts
	for _, w := range r.words {
		if matched == 0 || matched&all != 0 && !l.exact {
			break
		}
		var next uint64
		if w.optional {
			next = matched
		}
		text := r.text[w.start:w.end]
		for i, p := range l.parts {
			if p.named && w.joined {
				next |= matched & (2 << i)
			}
			if matched&(1<<i) == 0 {
				continue
			}
			withFormat := i == len(l.parts)-1 && len(text) > len(p.text) && text[len(p.text)] == '.' && string(text[:len(p.text)]) == p.text
			if p.named || string(text) == p.text || withFormat {
				next |= 2 << i
			}
		}
		matched = next
	}
	return matched&all != 0
}

// Settled reports whether every reading matches a rule, given that the normalised view does.
func (r *Readings) Settled(rule *Rule) bool {
	return r.plain >= rule.Path.Len() && (r.whole || !rule.Exact)
}

// Outranks reports whether a request that both rules of one host take goes to r.
func (r *Rule) Outranks(other *Rule) bool {
	if r.Path.Len() != other.Path.Len() {
		return r.Path.Len() > other.Path.Len()
	}
	for i, p := range r.Path.parts {
		if q := other.Path.parts[i]; p.named != q.named || !p.named && p.text != q.text {
			return !p.named
		}
	}
	return r.precedence() < other.precedence()
}

// Overlaps reports whether some request of one host matches both r and a rule whose path is no longer.
func (r *Rule) Overlaps(shorter *Rule) bool {
	for i, p := range shorter.Path.parts {
		if q := r.Path.parts[i]; !p.named && !q.named && p.text != q.text {
			return false
		}
	}
	return (!shorter.Exact || shorter.Path.Len() == r.Path.Len()) && (r.Methods == nil || shorter.Methods == nil ||
		slices.ContainsFunc(r.Methods, func(m string) bool { return shorter.Lists([]byte(m)) }))
}

// AppendPrefix appends a path that the first n segments of a pattern match.
func (p Pattern) AppendPrefix(to []byte, n int) []byte {
	for _, part := range p.parts[:n] {
		to = append(append(to, '/'), part.text...)
	}
	return to
}
