package body

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"slices"
	"unicode/utf8"
)

// A short value occurs by chance, and removing it everywhere would leave nothing to read.
const (
	// From this length a secret is removed where it stands as a whole word.
	minWord = 4
	// From this length it is removed wherever it occurs.
	minAnywhere = 8
	// From this length it is removed in any case.
	minAnyCase = 16
)

// maxNeedle bounds the work at each position of a text. A longer secret is sought in pieces, whose matches join up.
const maxNeedle = 128

// Each secret takes many times its size, in all its spellings. Past these limits none is sought, and all text is taken for secret.
const (
	maxSecret      = 256 << 10
	maxNeedleBytes = 16 << 20
	// needleSize is the size of a needle without its text.
	needleSize = 40
)

// needle is one spelling of a secret.
type needle struct {
	text []byte
	// keep is how many leading bytes are a name, which tells a very short secret from chance and is left in place.
	keep int
	// word means that no letter or digit may adjoin it.
	word bool
	// common marks a cookie's value that is likely a mere word. Keys are not searched for it, or the cookie
	// view=items would split the group of $.items.
	common bool
	// anyCase marks a needle in lower case that is sought in a text in lower case too.
	anyCase bool
}

// needles finds many secrets in a text, in time that grows with the logarithm of their number.
type needles struct {
	list []needle
	// arena holds the texts of the latest needles, and earlier counts the bytes of the arenas before it.
	arena   []byte
	earlier int
	// flooded means that a secret was left out, for its size or for want of room.
	flooded bool
	// pairs is a filter on the first two bytes of the needles below eight bytes, and starts on the first eight of the rest.
	pairs  [64]uint64
	starts []uint64
	layers [2]layer
	// anyCase means that some needle is, and lowered is scratch for that.
	anyCase bool
	lowered []byte
}

func pairOf(b []byte) (word int, bit uint64) { return int(b[0] & 63), 1 << (b[1] & 63) }

// startOf takes eight bytes or more.
func (n *needles) startOf(b []byte) (word int, bit uint64) {
	hash := binary.LittleEndian.Uint64(b) * 0x9E3779B97F4A7C15
	return int(hash >> 32 * uint64(len(n.starts)) >> 32), 1 << (hash >> 26 & 63)
}

// mayStart reports whether a needle may start text, which has two bytes or more.
func (n *needles) mayStart(text []byte) bool {
	if word, bit := pairOf(text); n.pairs[word]&bit != 0 {
		return true
	}
	if len(text) < 8 {
		return false
	}
	word, bit := n.startOf(text)
	return n.starts[word]&bit != 0
}

func (n *needles) reset() {
	if cap(n.list) > 1024 {
		*n = needles{}
	}
	n.list, n.arena, n.pairs = n.list[:0], reuse(n.arena), [64]uint64{}
	n.earlier, n.flooded, n.anyCase, n.lowered = 0, false, false, reuse(n.lowered)
	releaseLayers(&n.layers)
}

func releaseLayers(layers *[2]layer) {
	for i := range layers {
		if cap(layers[i].text) > 4*maxReused {
			layers[i] = layer{}
		}
	}
}

// admits reports whether a secret may be added. After one that may not, none may.
func (n *needles) admits(secret []byte) bool {
	n.flooded = n.flooded || len(secret) > maxSecret || len(n.list)*needleSize+n.earlier > maxNeedleBytes
	return !n.flooded
}

// push makes a needle of what the arena has gained since start.
func (n *needles) push(start int, like needle) []byte {
	text := n.arena[start:len(n.arena):len(n.arena)]
	for at := 0; at < len(text) && len(text) >= 2; at += maxNeedle {
		end := min(at+maxNeedle, len(text))
		like.text = text[max(end-maxNeedle, 0):end]
		n.list = append(n.list, like)
	}
	if len(n.arena) > maxReused/2 { // an arena that grew would leave each of its copies alive, under the needles made till then
		n.arena, n.earlier = make([]byte, 0, maxReused), n.earlier+cap(n.arena)
	}
	return text
}

func (n *needles) copy(text []byte, like needle) []byte {
	start := len(n.arena)
	n.arena = append(n.arena, text...)
	return n.push(start, like)
}

// addNamed adds name=value, for a value too short to be sought alone.
func (n *needles) addNamed(name, value []byte) {
	if len(name) > maxFieldName {
		return
	}
	start := len(n.arena)
	n.arena = append(append(append(n.arena, name...), '='), value...)
	n.push(start, needle{keep: len(name) + 1, word: true, common: true})
}

// add adds a secret of at least minWord bytes, in the spellings that decoding the text does not cover.
func (n *needles) add(secret []byte, common bool) {
	secret = n.copy(secret, needle{word: len(secret) < minAnywhere, common: common})
	n.addEncoded(secret, common)
	if len(secret) >= minAnyCase {
		n.anyCase = true
		n.copy(n.lower(secret), needle{anyCase: true})
	}
	text := secret
	for i := 0; i < maxLayers && n.layers[i%2].decode(text, nil); i++ {
		if text = n.layers[i%2].text; len(bytes.TrimSpace(text)) >= minWord {
			n.copy(bytes.TrimSpace(text), needle{word: len(text) < minAnywhere, common: common})
			if i == 0 {
				n.addEncoded(text, common)
			}
		}
	}
}

func (n *needles) lower(text []byte) []byte {
	n.lowered = append(n.lowered[:0], text...)
	lowerInPlace(n.lowered)
	return n.lowered
}

func (n *needles) addEncoded(secret []byte, common bool) {
	like := needle{word: len(secret) < minAnywhere, common: common}
	if slices.ContainsFunc(secret, func(c byte) bool { return c >= utf8.RuneSelf }) {
		// WSGI and PSGI servers read the bytes of a header as Latin-1.
		start := len(n.arena)
		for _, c := range secret {
			n.arena = utf8.AppendRune(n.arena, rune(c))
		}
		n.push(start, like)
	}
	n.addBase64(secret, like, base64.RawStdEncoding)
	if like.word {
		return
	}
	// Inside longer base64 a secret starts at one of three offsets. Its whole groups of three bytes give it away.
	for skip := range 3 {
		inner := secret[skip:]
		if inner = inner[:len(inner)/3*3]; len(inner) < len(secret) {
			n.addBase64(inner, like, base64.RawStdEncoding)
		}
	}
}

func (n *needles) addBase64(secret []byte, like needle, encoding *base64.Encoding) {
	start := len(n.arena)
	n.arena = encoding.AppendEncode(n.arena, secret)
	text := n.push(start, like)
	if encoding == base64.RawStdEncoding && bytes.ContainsAny(text, "+/") {
		n.addBase64(secret, like, base64.RawURLEncoding)
		// Decoding turns a plus into a space, at times before it has undone the escape of a slash.
		n.copy(bytes.ReplaceAll(text, []byte("+"), []byte(" ")), like)
	}
}

// seal ends the adding. Of equal needles it keeps the one that matches most.
func (n *needles) seal() {
	weakness := func(x needle) (w int) {
		if x.anyCase {
			return -1
		}
		if x.word {
			w++
		}
		if x.common {
			w += 2
		}
		return w + x.keep
	}
	slices.SortFunc(n.list, func(a, b needle) int {
		if order := bytes.Compare(a.text, b.text); order != 0 {
			return order
		}
		return weakness(a) - weakness(b)
	})
	n.list = slices.CompactFunc(n.list, func(a, b needle) bool { return bytes.Equal(a.text, b.text) })
	n.starts = append(n.starts[:0], make([]uint64, len(n.list))...)
	for _, x := range n.list {
		if len(x.text) < 8 {
			word, bit := pairOf(x.text)
			n.pairs[word] |= bit
		} else {
			word, bit := n.startOf(x.text)
			n.starts[word] |= bit
		}
	}
}

// reach says which needles a search uses.
type reach uint8

const (
	inValues reach = iota
	// inKeys leaves out common words.
	inKeys
	// inSyntax leaves out short secrets too. It is for headers such as Content-Type, whose words have a meaning.
	inSyntax
	// inLowered uses only the needles that are sought in any case.
	inLowered
)

// appendMatches appends the spans of the secrets in text. They may overlap.
func (n *needles) appendMatches(spans []span, text []byte, where reach) []span {
	if n.anyCase {
		spans = n.appendExact(spans, n.lower(text), inLowered)
	}
	return n.appendExact(spans, text, where)
}

func (n *needles) appendExact(spans []span, text []byte, where reach) []span {
	first := len(spans)
	for i := 0; i+1 < len(text) && len(n.list) > 0; i++ {
		if !n.mayStart(text[i:]) {
			continue
		}
		x := n.longestAt(text, i, where)
		if x == nil {
			continue
		}
		at := span{i + x.keep, i + len(x.text)}
		if last := len(spans) - 1; last >= first && spans[last].start <= at.start && at.start <= spans[last].end {
			spans[last].end = max(spans[last].end, at.end)
		} else {
			spans = append(spans, at)
		}
	}
	return spans
}

func (n *needles) longestAt(text []byte, i int, where reach) *needle {
	for rest, list := text[i:], n.list; len(rest) >= 2; {
		at, exact := slices.BinarySearchFunc(list, rest, func(x needle, rest []byte) int {
			return bytes.Compare(x.text, rest)
		})
		if !exact {
			if at--; at < 0 {
				return nil
			}
		}
		// Any needle that starts rest also starts the greatest needle that is not above rest.
		x, shared := &list[at], 0
		for shared < min(len(x.text), len(rest)) && x.text[shared] == rest[shared] {
			shared++
		}
		if shared == len(x.text) {
			end := i + shared
			adjoined := i > 0 && isAlnum(text[i-1]) || end < len(text) && isAlnum(text[end])
			spared := x.common && where != inValues || x.word && (adjoined || where == inSyntax)
			if !spared && (x.anyCase || where != inLowered) {
				return x
			}
			shared--
		}
		rest, list = rest[:shared], list[:at]
	}
	return nil
}
