package view

import (
	"bytes"
	"encoding/binary"
	"math"
	"strconv"
	"unicode/utf8"
)

// The wire types of protobuf. Groups, which are obsolete, are not read.
const (
	wireVarint  = 0
	wireFixed64 = 1
	wireBytes   = 2
	wireFixed32 = 5
)

// maxMessages is how deeply messages nest. Each level is scanned once to tell what it is, and deeper ones are bytes.
const maxMessages = 32

type wireField struct {
	number, wire, value uint64
	content             []byte
}

// readVarint refuses padding, which no encoder writes: bytes that are no message must not read as equal ones.
func readVarint(data []byte) (value uint64, rest []byte, ok bool) {
	value, n := binary.Uvarint(data)
	if n <= 0 || n > 1 && data[n-1] == 0 {
		return 0, nil, false
	}
	return value, data[n:], true
}

func readWireField(data []byte) (f wireField, rest []byte, ok bool) {
	tag, rest, ok := readVarint(data)
	if f.number, f.wire = tag>>3, tag&7; !ok || f.number == 0 || f.number >= 1<<29 {
		return f, nil, false
	}
	var size uint64
	switch f.wire {
	case wireVarint:
		f.value, rest, ok = readVarint(rest)
	case wireBytes:
		size, rest, ok = readVarint(rest)
	case wireFixed64:
		size = 8
	case wireFixed32:
		size = 4
	default:
		ok = false
	}
	if !ok || size > uint64(len(rest)) {
		return f, nil, false
	}
	f.content = rest[:size]
	return f, rest[size:], true
}

// readMessage writes an object keyed by field number. If data is no message, it writes nothing.
func (v *View) readMessage(data []byte, depth int) bool {
	for rest := data; len(rest) > 0; {
		var ok bool
		if _, rest, ok = readWireField(rest); !ok {
			return false
		}
	}
	v.put("{")
	for len(data) > 0 && !v.overflows() {
		var f wireField
		f, data, _ = readWireField(data)
		v.putKey(strconv.FormatUint(f.number, 10))
		switch f.wire {
		case wireVarint:
			v.put(strconv.FormatInt(int64(f.value), 10))
		case wireFixed64:
			n := binary.LittleEndian.Uint64(f.content)
			v.putFixed(n, math.Float64frombits(n), 64, "#double")
		case wireFixed32:
			n := binary.LittleEndian.Uint32(f.content)
			v.putFixed(uint64(n), float64(math.Float32frombits(n)), 32, "#float")
		default:
			v.putDelimited(f.content, depth)
		}
	}
	v.shut('}')
	return true
}

// putFixed takes the bits for a floating-point number if they make one of a likely size.
func (v *View) putFixed(n uint64, f float64, width int, floatKey string) {
	if size := math.Abs(f); n == 0 || 1e-20 < size && size < 1e20 {
		v.putWrapped(floatKey, strconv.FormatFloat(f, 'g', -1, width))
	} else {
		v.putWrapped("#fixed"+strconv.Itoa(width), strconv.FormatUint(n, 10))
	}
}

// putDelimited has to guess. Text comes first, since a secret that was taken for a message would not be recognised. But
// a line feed at the start is also how field 1 of a message begins.
func (v *View) putDelimited(data []byte, depth int) {
	isText := !bytes.ContainsFunc(data, func(r rune) bool { return r < ' ' && r != '\n' && r != '\r' && r != '\t' }) && utf8.Valid(data)
	switch {
	case isText && (len(data) == 0 || data[0] >= ' '):
		v.putText(data)
	case depth < maxMessages && v.readMessage(data, depth+1):
	case isText:
		v.putText(data)
	default:
		v.putBytes(data)
	}
}

// The flags of a gRPC frame.
const (
	FrameCompressed = 1
	// frameTrailers marks gRPC-Web's last frame, which holds header lines.
	frameTrailers = 0x80
)

// NextFrame cuts the first frame from a gRPC body.
func NextFrame(data []byte) (flags byte, content, rest []byte, ok bool) {
	if len(data) < 5 || uint64(binary.BigEndian.Uint32(data[1:])) > uint64(len(data)-5) {
		return 0, nil, nil, false
	}
	end := 5 + int(binary.BigEndian.Uint32(data[1:]))
	return data[0], data[5:end], data[end:], true
}

func (v *View) readFrames(data []byte) bool {
	v.put("[")
	for len(data) > 0 {
		flags, content, rest, ok := NextFrame(data)
		if ok && flags == frameTrailers {
			v.putText(content)
		} else if !ok || flags != 0 || !v.readMessage(content, 0) {
			return false
		}
		data = rest
	}
	v.shut(']')
	return true
}
