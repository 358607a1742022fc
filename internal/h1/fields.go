package h1

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"

	"graft/internal/message"
)

// parseFields appends the fields that text begins with, and returns the size of them and of the empty line that ends them. Text
// that ends before that line is malformed.
//
// A request is held to the letter. In a response, folded lines are joined and space before a colon is removed, as
// RFC 9112 asks of a proxy in sections 5.1 and 5.2: old servers send both, and their users cannot mend them.
func parseFields(header message.Header, text []byte, lenient bool) (_ message.Header, size int, _ error) {
	for start := 0; ; {
		if start+1 < len(text) && text[start] == '\r' && text[start+1] == '\n' {
			return header, start + 2, nil
		}
		name := start + message.TokenLen(text[start:])
		end, next := lineEnd(text, name)
		for ; end > start && next < len(text) && isSpace(text[next]); end, next = lineEnd(text, next) {
			if !lenient {
				return header, 0, errFolded
			}
			text[end], text[next-1] = ' ', ' '
		}
		if end == start {
			return header, next, nil
		}
		colon := name
		for lenient && colon < end && isSpace(text[colon]) {
			colon++
		}
		if name == start || colon >= end || text[colon] != ':' {
			return header, 0, errField
		}
		if len(header) == MaxFields {
			return header, 0, errTooManyFields
		}
		// A Field is filled in where it lies, since copying one costs as much as parsing it.
		header = slices.Grow(header, 1)[:len(header)+1]
		f := &header[len(header)-1]
		f.Name, f.Value, f.Line = text[start:name:name], message.Trim(text[colon+1:end:end]), text[start:end:end]
		if colon > name {
			f.Line = nil
		}
		start = next
	}
}

func isSpace(c byte) bool { return c == ' ' || c == '\t' }

// lineEnd returns where the line that holds text[i] ends, and where the next begins. A bare LF ends a line too (RFC 9112,
// section 2.2); it is never sent on. end is -1 if the line has no end, or has a NUL or a CR from i on: of the control bytes only
// those are dangerous (RFC 9110, section 5.5), and others occur in real cookies.
func lineEnd(text []byte, i int) (end, next int) {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for ; i < len(text); i++ {
		// Most lines are too short for a call of bytes.IndexByte to pay. The lowest bit that is found is in the first byte up to CR.
		for ; i < len(text)-16; i += 16 {
			pair := (*[16]byte)(text[i : i+16])
			a, b := binary.LittleEndian.Uint64(pair[:8]), binary.LittleEndian.Uint64(pair[8:])
			if a, b = (a-('\r'+1)*ones)&^a&highs, (b-('\r'+1)*ones)&^b&highs; a|b != 0 {
				skip := bits.TrailingZeros64(a)
				if a == 0 {
					skip += bits.TrailingZeros64(b)
				}
				i += skip / 8
				break
			}
		}
		for i < len(text)-1 && text[i] > '\r' {
			i++
		}
		switch c := text[i]; {
		case c == '\r' && i+1 < len(text) && text[i+1] == '\n':
			return i, i + 2
		case c == '\n':
			return i, i + 1
		case c == '\r', c == 0:
			return -1, 0
		}
	}
	return -1, 0
}

// role is what a field means to the codec.
type role uint8

const (
	endToEnd role = iota
	roleHost
	roleLength
	roleExpect
	roleUpgrade
	roleTE
	roleCoding
	roleConnection
	roleHop // is for one hop and tells the codec nothing
)

// roles are the fields that mean something to the codec.
var roles = [...]struct {
	name string
	role role
}{
	{"Host", roleHost}, {"Content-Length", roleLength}, {"Connection", roleConnection}, {"Transfer-Encoding", roleCoding},
	{"Keep-Alive", roleHop}, {"Expect", roleExpect}, {"Upgrade", roleUpgrade}, {"TE", roleTE},
	{"Proxy-Connection", roleHop}, {"Proxy-Authenticate", roleHop}, {"Proxy-Authorization", roleHop},
}

// roleInitials has, for each length, a bit for each letter that a name with a role starts with. Most names need no other look.
var roleInitials = func() (table [20]uint32) {
	for _, r := range roles {
		table[len(r.name)] |= 1 << (r.name[0] % 32)
	}
	return table
}()

// HopByHop reports whether a field, named as by another protocol, is one that no message may hold.
func HopByHop(name string) bool {
	r := roleOf([]byte(name))
	return r == roleUpgrade || r >= roleCoding
}

// disguised reports whether a field would frame the message for a server that reads "_" as "-", as Starlet does, though
// it does not for this codec.
func disguised(f *message.Field) bool {
	return (message.SameVariable(f.Name, "content-length") || message.SameVariable(f.Name, "transfer-encoding")) && roleOf(f.Name) == endToEnd
}

func roleOf(name []byte) role {
	if n := len(name); n == 0 || n >= len(roleInitials) || roleInitials[n]&(1<<(name[0]%32)) == 0 {
		return endToEnd
	}
	return findRole(name)
}

func findRole(name []byte) role {
	switch string(name) { // as nearly every message spells them
	case "Host":
		return roleHost
	case "Content-Length":
		return roleLength
	case "Connection":
		return roleConnection
	}
	for i := range roles {
		if message.EqualFold(name, roles[i].name) {
			return roles[i].role
		}
	}
	return endToEnd
}

// maxOptions bounds the names in Connection, each of which is looked for in every field.
const maxOptions = 32

// hop is what the fields of a head say about this connection and this message's framing.
type hop struct {
	length     int64 // message.Unknown without a Content-Length
	coded      bool  // there is a Transfer-Encoding
	layered    bool  // it lists more than one coding
	chunked    bool  // the last coding is chunked
	close      bool
	keepAlive  bool
	upgrade    bool // Connection lists upgrade
	hasUpgrade bool // there is an Upgrade field
	expect     bool
	hosts      int
	host       []byte
}

// read fills h from header, and removes the hop-by-hop fields (RFC 9110, section 7.6.1) but for Upgrade.
func (h *hop) read(header message.Header) (message.Header, error) {
	var space [4][]byte
	options := space[:0]
	h.length = message.Unknown
	kept := 0
	for i := range header {
		f := &header[i]
		switch roleOf(f.Name) {
		case roleHost:
			h.hosts++
			h.host = f.Value
		case roleLength:
			length, repeated := parseLength(f.Value), h.length != message.Unknown
			if length < 0 || repeated && length != h.length {
				return header, errLength
			}
			if h.length = length; repeated {
				continue
			}
		case roleExpect:
			h.expect = h.expect || message.EqualFold(f.Value, "100-continue")
		case roleUpgrade:
			h.hasUpgrade = true
		case roleTE:
			if !keepTrailers(f) {
				continue
			}
		case roleCoding:
			comma := bytes.LastIndexByte(f.Value, ',')
			h.layered = h.layered || h.coded || comma >= 0
			h.coded, h.chunked = true, message.EqualFold(message.Trim(f.Value[comma+1:]), "chunked")
			continue
		case roleConnection:
			if options = h.readConnection(f.Value, options); len(options) > maxOptions {
				return header, errField
			}
			continue
		case roleHop:
			continue
		}
		if kept != i {
			header[kept] = *f
		}
		kept++
	}
	header = header[:kept]
	for _, option := range options {
		header = header.Delete(func(f *message.Field) bool { return message.EqualFold(f.Name, option) })
	}
	return header, nil
}

// readConnection appends the names of the fields that a Connection field declares to be for this hop.
func (h *hop) readConnection(value []byte, options [][]byte) [][]byte {
	if string(value) == "keep-alive" { // as in most messages
		h.keepAlive = true
		return options
	}
	for option := range message.Split(value, ',') {
		switch {
		case message.EqualFold(option, "keep-alive"):
			h.keepAlive = true
		case message.EqualFold(option, "close"):
			h.close = true
		case message.EqualFold(option, "upgrade"):
			h.upgrade = true
		case roleOf(option) == endToEnd: // naming Content-Length or Host must not remove it
			options = append(options, option)
		}
	}
	return options
}

var trailers = []byte("trailers")

// keepTrailers cuts a TE field down to "trailers", which gRPC servers need to see, and reports whether it has that.
func keepTrailers(f *message.Field) bool {
	for member := range message.Split(f.Value, ',') {
		if message.EqualFold(member, trailers) {
			if len(member) != len(f.Value) {
				f.Value, f.Line = trailers, nil
			}
			return true
		}
	}
	return false
}

func deleteRole(header message.Header, r role) message.Header {
	return header.Delete(func(f *message.Field) bool { return roleOf(f.Name) == r })
}

// parseLength returns the value of a run of digits, or -1.
func parseLength(digits []byte) int64 {
	if len(digits) == 0 || len(digits) > 18 {
		return -1
	}
	var n int64
	for _, c := range digits {
		if c-'0' > 9 {
			return -1
		}
		n = n*10 + int64(c-'0')
	}
	return n
}

// parseVersion reports whether a version is HTTP/1.0. A later minor version is read as 1.1 (RFC 9110, section 2.5).
func parseVersion(version []byte, malformed *Error) (old bool, err error) {
	if len(version) != 8 || string(version[:5]) != "HTTP/" || version[5]-'0' > 9 || version[6] != '.' || version[7]-'0' > 9 {
		return false, malformed
	}
	if version[5] != '1' {
		return false, errUnknownVersion
	}
	return version[7] == '0', nil
}
