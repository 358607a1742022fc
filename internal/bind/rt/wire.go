package rt

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"time"
	"unsafe"
)

// message is values in a row, little-endian and untagged: both halves know their types. Numbers take eight bytes and
// lengths four. Long strings and bytes travel beside the row as blobs, in order, so that they are not copied into it.
type message struct {
	data  []byte
	blobs [][]byte
}

const (
	maxMessage = 1 << 30
	maxDepth   = 10000
	minBlob    = 4096

	// In place of a length.
	lengthNil  = math.MaxUint32
	lengthBlob = math.MaxUint32 - 1
)

// malformed is a plain panic, so that what calls it can be inlined.
func malformed() { panic(refusal{statusBroken, "the host sent a malformed message"}) }

func (c *Call) take(n uint32) []byte {
	if uint64(n) > uint64(len(c.in.data)) {
		malformed()
	}
	taken := c.in.data[:n]
	c.in.data = c.in.data[n:]
	return taken
}

func (c *Call) get32() uint32  { return binary.LittleEndian.Uint32(c.take(4)) }
func (c *Call) put32(v uint32) { c.out.data = binary.LittleEndian.AppendUint32(c.out.data, v) }

// End checks that the request has been read to its end.
func (c *Call) End() {
	if len(c.in.data) != 0 || len(c.in.blobs) != 0 {
		malformed()
	}
}

func (c *Call) checkSize() {
	if len(c.out.data)+c.carried > maxMessage {
		panic(refusal{statusBroken, "a value from Go is larger than the limit of 1 GiB"})
	}
}

var tooDeep = refusal{statusBroken, fmt.Sprintf("a value is nested more than %d deep, or contains itself", maxDepth)}

// Enter begins a value that holds others.
func (c *Call) Enter() {
	if c.depth++; c.depth > maxDepth {
		panic(tooDeep)
	}
	c.checkSize()
}

// Leave ends what Enter began.
func (c *Call) Leave() { c.depth-- }

// Bool reads a bool.
func (c *Call) Bool() bool { return c.take(1)[0] != 0 }

// PutBool writes a bool.
func (c *Call) PutBool(v bool) {
	var b byte
	if v {
		b = 1
	}
	c.out.data = append(c.out.data, b)
}

// Uint reads an unsigned integer. The host has checked its range.
func (c *Call) Uint() uint64 { return binary.LittleEndian.Uint64(c.take(8)) }

// PutUint writes an unsigned integer.
func (c *Call) PutUint(v uint64) { c.out.data = binary.LittleEndian.AppendUint64(c.out.data, v) }

// Int reads a signed integer.
func (c *Call) Int() int64 { return int64(c.Uint()) }

// PutInt writes a signed integer.
func (c *Call) PutInt(v int64) { c.PutUint(uint64(v)) }

// Float reads a float.
func (c *Call) Float() float64 { return math.Float64frombits(c.Uint()) }

// PutFloat writes a float.
func (c *Call) PutFloat(v float64) { c.PutUint(math.Float64bits(v)) }

// view returns bytes of the request, which Go code must never be given.
func (c *Call) view() (content []byte, present bool) {
	switch n := c.get32(); n {
	case lengthNil:
		return nil, false
	case lengthBlob:
		if len(c.in.blobs) == 0 {
			malformed()
		}
		content, c.in.blobs = c.in.blobs[0], c.in.blobs[1:]
		return content, true
	default:
		return c.take(n), true
	}
}

// Bytes reads a copy of bytes.
func (c *Call) Bytes() []byte {
	content, present := c.view()
	if !present {
		return nil
	}
	return append([]byte{}, content...)
}

// Fill reads exactly len(to) bytes.
func (c *Call) Fill(to []byte) {
	content, _ := c.view()
	if len(content) != len(to) {
		malformed()
	}
	copy(to, content)
}

// PutBytes writes bytes, which may be read until the host has its reply. Hosts get nil as empty.
func (c *Call) PutBytes(v []byte) {
	if len(v) < minBlob || c.inline {
		c.put32(uint32(len(v)))
		c.out.data = append(c.out.data, v...)
	} else {
		c.put32(lengthBlob)
		c.out.blobs, c.carried = append(c.out.blobs, v), c.carried+len(v)
	}
	c.checkSize()
}

// maxRemembered is the longest string that is kept for another call.
const maxRemembered = 128

// Text reads a string. Names, keys and settings come again in call after call, so one that equals the string in the same place
// of an earlier call is not allocated again.
func (c *Call) Text() string {
	content, _ := c.view()
	if len(content) == 0 || len(content) > maxRemembered {
		return string(content)
	}
	earlier := &c.texts[c.textCount%uint8(len(c.texts))]
	if c.textCount++; *earlier != string(content) {
		*earlier = string(content)
	}
	return *earlier
}

// PutString writes a string.
func (c *Call) PutString(v string) { c.PutBytes(unsafe.Slice(unsafe.StringData(v), len(v))) }

// Time reads seconds since 1970, nanoseconds, and an offset from UTC in seconds.
func (c *Call) Time() time.Time {
	t := time.Unix(c.Int(), c.Int())
	if offset := c.Int(); offset != 0 {
		return t.In(time.FixedZone("", int(offset)))
	}
	return t.UTC()
}

// PutTime writes a time.
func (c *Call) PutTime(v time.Time) {
	_, offset := v.Zone()
	c.PutInt(v.Unix())
	c.PutInt(int64(v.Nanosecond()))
	c.PutInt(int64(offset))
}

// Err reads an error that is a value, such as a field. It crosses as its text.
func (c *Call) Err() error {
	if !c.Bool() {
		return nil
	}
	return errors.New(c.Text())
}

// PutErr writes an error that is a value.
func (c *Call) PutErr(v error) {
	if c.PutBool(v != nil); v != nil {
		c.PutString(v.Error())
	}
}
