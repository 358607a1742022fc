package registry

import (
	"encoding/binary"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Endpoint is one registered server. What its methods return never changes.
//
// A large table is mostly endpoints, and the garbage collector visits each pointer in it. So all that was registered
// is packed into one string, which is also what the snapshot holds.
type Endpoint struct {
	// packed is the port (2 bytes), the flags (1), the threshold asked for in seconds (4), each text field behind a
	// byte of length, and then the tags.
	packed string

	// The rest is guarded by the table's writing lock.
	payload uint64 // hash of the message that refreshes it
	terms   uint64 // hash of that message's URIs and balancing
	seen    time.Duration
	unheard bool // it is known only from the snapshot
}

const (
	fixedSize = 7
	maxField  = 255

	flagTLS   = 1
	flagHTTP2 = 2
)

// The text fields, with those that every request needs first.
const (
	fieldApp = iota
	fieldIndex
	fieldInstance
	fieldHost
	fieldName
	fieldProcess
	fieldZone
	fieldSegment
	fieldRefusal
	fieldCount
)

// usualTags are on each of a platform's routes, and are packed as one byte: their place here, plus one. The snapshot's
// version fixes the order.
var usualTags = []string{
	"component", "app_id", "app_name", "instance_id", "organization_id", "organization_name",
	"process_id", "process_instance_id", "process_type", "source_id", "space_id", "space_name",
}

func (m *registration) pack() string { return m.packAfter("") }

func (m *registration) packAfter(prefix string) string {
	var flags byte
	if m.tls {
		flags |= flagTLS
	}
	if m.http2 {
		flags |= flagHTTP2
	}
	b := binary.BigEndian.AppendUint16(append(make([]byte, 0, 1024), prefix...), m.port)
	b = binary.BigEndian.AppendUint32(append(b, flags), m.threshold)
	for _, text := range m.fields {
		b = append(append(b, byte(len(text))), text...)
	}
	for _, tag := range m.tags {
		if i := slices.Index(usualTags, tag.name); i >= 0 {
			b = append(b, byte(i+1))
		} else {
			b = append(b, tag.name...)
		}
		// Several tags repeat a field's id, and are packed as that field's number, plus one.
		if i := slices.Index(m.fields[:], tag.text); i >= 0 {
			b = append(b, 0, byte(i+1), 0)
		} else {
			b = append(append(append(b, 0), tag.text...), 0)
		}
	}
	return string(b)
}

// wellPacked reports whether the methods of an Endpoint can read a string.
func wellPacked(packed string) bool {
	at := fixedSize
	for range fieldCount {
		if at >= len(packed) {
			return false
		}
		at += 1 + int(packed[at])
	}
	return at <= len(packed)
}

// from returns what is packed from a field's length onwards.
func (e *Endpoint) from(field int) string {
	rest := e.packed[fixedSize:]
	for range field {
		rest = rest[1+int(rest[0]):]
	}
	return rest
}

func (e *Endpoint) field(field int) string {
	rest := e.from(field)
	return rest[1 : 1+int(rest[0])]
}

// App returns the id of the endpoint's application. Like all texts here, it is free of control characters.
func (e *Endpoint) App() string { return e.field(fieldApp) }

// Index returns which of the application's instances it is.
func (e *Endpoint) Index() string { return e.field(fieldIndex) }

// Instance returns the instance's id.
func (e *Endpoint) Instance() string { return e.field(fieldInstance) }

// Process returns the id of its process.
func (e *Endpoint) Process() string { return e.field(fieldProcess) }

// TLS reports whether it is spoken to in TLS.
func (e *Endpoint) TLS() bool { return e.packed[2]&flagTLS != 0 }

func (e *Endpoint) http2() bool { return e.packed[2]&flagHTTP2 != 0 }

func (e *Endpoint) port() uint16 { return uint16(e.packed[0])<<8 | uint16(e.packed[1]) }

func (e *Endpoint) address() string {
	return net.JoinHostPort(e.field(fieldHost), strconv.Itoa(int(e.port())))
}

// sameAddress is what makes two endpoints of a route the same one.
func (e *Endpoint) sameAddress(other *Endpoint) bool {
	return e.port() == other.port() && e.field(fieldHost) == other.field(fieldHost)
}

func (e *Endpoint) refused() bool { return e.field(fieldRefusal) != "" }

// threshold returns how long it lasts without a refresh. An endpoint can only shorten the router's.
func (e *Endpoint) threshold(longest time.Duration) time.Duration {
	if asked := binary.BigEndian.Uint32([]byte(e.packed[3:fixedSize])); asked > 0 {
		return min(time.Duration(asked)*time.Second, longest)
	}
	return longest
}

// ages reports whether silence removes it. A TLS endpoint proves who it is on each connection, so it stays until it
// fails to. A refused one is never put to that proof, and an unheard one may have been unregistered while nothing listened.
func (e *Endpoint) ages() bool { return !e.TLS() || e.refused() || e.unheard }

func (e *Endpoint) tags() map[string]string {
	var tags map[string]string
	for parts := strings.Split(e.from(fieldCount), "\x00"); len(parts) > 1; parts = parts[2:] {
		name, value := parts[0], parts[1]
		if len(value) == 1 && value[0]-1 < fieldCount {
			value = e.field(int(value[0] - 1))
		}
		if len(name) == 1 && int(name[0]-1) < len(usualTags) {
			name = usualTags[name[0]-1]
		}
		if tags == nil {
			tags = map[string]string{}
		}
		tags[name] = value
	}
	return tags
}
