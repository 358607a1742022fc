package view

import (
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"
)

// The major types of CBOR (RFC 8949, section 3.1).
const (
	cborUnsigned = iota
	cborNegative
	cborBytes
	cborText
	cborArray
	cborMap
	cborTag
	cborSimple
)

const (
	cborIndefinite = 31
	cborBreak      = 0xFF
	// maxBignum bounds the bytes of an integer that is written in decimal, which takes more than linear time.
	maxBignum = 256
	// maxSet bounds the view of a set that is put in order, since sets within sets are moved once for each.
	maxSet = 1 << 20
)

type cborHead struct {
	major, info byte
	argument    uint64
}

func readCBORHead(data []byte) (h cborHead, rest []byte, ok bool) {
	if len(data) == 0 {
		return h, nil, false
	}
	h.major, h.info, rest = data[0]>>5, data[0]&31, data[1:]
	switch {
	case h.info < 24:
		h.argument = uint64(h.info)
		return h, rest, true
	case h.info == cborIndefinite:
		return h, rest, cborBytes <= h.major && h.major <= cborMap
	case h.info > 27 || len(rest) < 1<<(h.info-24):
		return h, nil, false
	}
	size := 1 << (h.info - 24)
	for _, c := range rest[:size] {
		h.argument = h.argument<<8 | uint64(c)
	}
	return h, rest[size:], true
}

// content returns the string that a head begins, with its chunks joined.
func (h cborHead) content(data []byte) (text, rest []byte, ok bool) {
	if h.info != cborIndefinite {
		if h.argument > uint64(len(data)) {
			return nil, nil, false
		}
		return data[:h.argument], data[h.argument:], true
	}
	for len(data) == 0 || data[0] != cborBreak {
		chunk, after, ok := readCBORHead(data)
		if !ok || chunk.major != h.major || chunk.info == cborIndefinite {
			return nil, nil, false
		}
		var piece []byte
		if piece, data, ok = chunk.content(after); !ok {
			return nil, nil, false
		}
		text = append(text, piece...)
	}
	return text, data[1:], true
}

// readCBOR writes one item. How its lengths and numbers were encoded leaves no trace.
func (v *View) readCBOR(data []byte, depth int) (rest []byte, ok bool) {
	h, rest, ok := readCBORHead(data)
	if !ok || depth > maxNesting || v.overflows() {
		return nil, false
	}
	var text []byte
	switch h.major {
	case cborUnsigned, cborNegative:
		v.put(h.integer())
	case cborBytes:
		text, rest, ok = h.content(rest)
		v.putBytes(text)
	case cborText:
		text, rest, ok = h.content(rest)
		v.putText(text)
	case cborArray, cborMap:
		return v.readCBORItems(h, rest, depth, false)
	case cborTag:
		return v.readCBORTagged(h.argument, rest, depth)
	default:
		v.putCBORSimple(h)
		ok = h.info != 24 || h.argument >= 32
	}
	return rest, ok
}

func (h cborHead) integer() string {
	if h.major == cborUnsigned {
		return strconv.FormatUint(h.argument, 10)
	}
	n := new(big.Int).SetUint64(h.argument)
	return n.Not(n).String()
}

func (v *View) readCBORItems(h cborHead, data []byte, depth int, set bool) (rest []byte, ok bool) {
	brackets := "[]"
	if h.major == cborMap {
		brackets = "{}"
	}
	v.put(brackets[:1])
	start := len(v.JSON)
	var items []string
	for n := uint64(0); h.info == cborIndefinite || n < h.argument; n++ {
		if h.info == cborIndefinite && len(data) > 0 && data[0] == cborBreak {
			data = data[1:]
			break
		}
		if h.major == cborMap {
			if data, ok = v.readCBORKey(data); !ok {
				return nil, false
			}
		}
		from := len(v.JSON)
		if data, ok = v.readCBOR(data, depth+1); !ok {
			return nil, false
		}
		if set = set && len(v.JSON)-start <= maxSet; set {
			items = append(items, strings.TrimPrefix(string(v.JSON[from:]), ","))
		}
	}
	if set {
		slices.Sort(items)
		copy(v.JSON[start:], strings.Join(items, ","))
	}
	v.shut(brackets[1])
	return data, true
}

// readCBORKey takes texts, byte strings and integers. Only a key that is not a text starts with a single "#".
func (v *View) readCBORKey(data []byte) (rest []byte, ok bool) {
	h, rest, ok := readCBORHead(data)
	if !ok || h.major > cborText {
		return nil, false
	}
	if h.major <= cborNegative {
		v.putKey("#" + h.integer())
		return rest, true
	}
	text, rest, ok := h.content(rest)
	switch {
	case h.major == cborBytes:
		v.putKey("#bytes-" + string(text))
	case len(text) > 0 && text[0] == '#':
		v.putKey("#" + string(text))
	default:
		v.putKey(string(text))
	}
	return rest, ok
}

func (v *View) readCBORTagged(tag uint64, data []byte, depth int) (rest []byte, ok bool) {
	const positive, negative, set, selfDescribed = 2, 3, 258, 55799
	if tag == selfDescribed {
		return v.readCBOR(data, depth+1)
	}
	if h, after, ok := readCBORHead(data); ok && h.major == cborBytes && (tag == positive || tag == negative) {
		if digits, rest, ok := h.content(after); ok && len(digits) <= maxBignum {
			n := new(big.Int).SetBytes(digits)
			if tag == negative {
				n.Not(n)
			}
			v.put(n.String())
			return rest, true
		}
	}
	v.put("{")
	v.putKey("#tag" + strconv.FormatUint(tag, 10))
	if h, after, read := readCBORHead(data); read && tag == set && h.major == cborArray && depth < maxNesting {
		rest, ok = v.readCBORItems(h, after, depth+1, true)
	} else {
		rest, ok = v.readCBOR(data, depth+1)
	}
	v.shut('}')
	return rest, ok
}

func (v *View) putCBORSimple(h cborHead) {
	var f float64
	switch h.info {
	case 20, 21, 22:
		v.put([...]string{"false", "true", "null"}[h.info-20])
		return
	case 25:
		f = halfFloat(uint16(h.argument))
	case 26:
		f = float64(math.Float32frombits(uint32(h.argument)))
	case 27:
		f = math.Float64frombits(h.argument)
	default:
		v.putWrapped("#simple", strconv.FormatUint(h.argument, 10))
		return
	}
	if text := strconv.FormatFloat(f, 'g', -1, 64); math.IsNaN(f) || math.IsInf(f, 0) {
		v.putWrapped("#float", `"`+text+`"`)
	} else {
		v.put(text)
	}
}

// halfFloat decodes IEEE 754's binary16.
func halfFloat(half uint16) float64 {
	exponent, fraction, sign := int(half>>10&31), float64(half&1023), 1-2*float64(half>>15)
	switch {
	case exponent == 0:
		return sign * math.Ldexp(fraction, -24)
	case exponent < 31:
		return sign * math.Ldexp(fraction+1024, exponent-25)
	case fraction == 0:
		return math.Inf(int(sign))
	}
	return math.NaN()
}
