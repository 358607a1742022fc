package rt

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"graft/internal/compare"
)

// Type describes a type of a function that can be cut over, so that its messages can be shown as JSON and made from it.
type Type struct {
	Kind      string // as in package model
	Bits      int
	Key, Item int // in Library.Types
	Fields    []Field
}

// Field is a field, a parameter or a result.
type Field struct {
	Name       string
	Type       int
	Changeable bool
}

// Signature describes a function that can be cut over.
type Signature struct {
	Name            string
	Context         bool
	Params, Results []Field
}

// Longer bytes are shown by their hash. Arguments are kept longer, for replay.
const (
	maxResultBytes   = 1 << 10
	maxArgumentBytes = 64 << 10
)

// anyTypes has the type that follows each tag of an `any`. An index below zero is -1 - tag.
var anyTypes = [...]Type{
	anyNil: {Kind: "ANY"}, anyBool: {Kind: "BOOL"}, anyInt: {Kind: "INT", Bits: 64}, anyUint: {Kind: "UINT", Bits: 64}, anyFloat: {Kind: "FLOAT", Bits: 64},
	anyString: {Kind: "STRING"}, anyBytes: {Kind: "BYTES"}, anyList: {Kind: "LIST", Item: -1}, anyMap: {Kind: "MAP", Key: -1 - anyString, Item: -1},
}

func (l *Library) typeAt(index int) Type {
	if index < 0 {
		return anyTypes[-1-index]
	}
	return l.Types[index]
}

// shower turns a message into JSON, such that values which a host could not tell apart are equal texts.
type shower struct {
	*Call
	maxBytes int
}

func (s shower) fields(to []byte, fields []Field) []byte {
	s.Enter()
	to = append(to, '{')
	for i, f := range fields {
		if f.Changeable {
			s.Bool()
		}
		to = s.value(append(compare.AppendQuoted(comma(to, i), []byte(f.Name)), ':'), f.Type)
	}
	s.Leave()
	return append(to, '}')
}

func comma(to []byte, i int) []byte {
	if i > 0 {
		return append(to, ',')
	}
	return to
}

func (s shower) value(to []byte, index int) []byte {
	switch t := s.library.typeAt(index); t.Kind {
	case "BOOL":
		return strconv.AppendBool(to, s.Bool())
	case "INT", "DURATION": // C leaves the high bits empty
		return strconv.AppendInt(to, s.Int()<<(64-t.Bits)>>(64-t.Bits), 10)
	case "UINT":
		return strconv.AppendUint(to, s.Uint(), 10)
	case "FLOAT":
		v := s.Float()
		if math.IsNaN(v) || math.IsInf(v, 0) {
			return fmt.Appendf(to, `"%v"`, v)
		}
		return strconv.AppendFloat(to, v, 'g', -1, t.Bits)
	case "TIME":
		return append(s.Time().UTC().Truncate(time.Microsecond).AppendFormat(append(to, '"'), time.RFC3339Nano), '"')
	case "STRING":
		text, _ := s.view()
		return compare.AppendQuoted(to, text)
	case "BYTES":
		return s.bytes(to)
	case "LIST", "MAP":
		return s.entries(to, t)
	case "STRUCT":
		if len(t.Fields) == 0 {
			s.Bool()
		}
		return s.fields(to, t.Fields)
	case "ANY":
		if tag := int(s.take(1)[0]); tag >= len(anyTypes) {
			malformed()
		} else if tag != anyNil {
			return s.value(to, -1-tag)
		}
	case "FAULT":
		if s.Bool() {
			return s.value(to, -1-anyString)
		}
	default:
		if s.Bool() {
			return s.value(to, t.Item)
		}
	}
	return append(to, "null"...)
}

func (s shower) bytes(to []byte) []byte {
	content, present := s.view()
	if !present {
		return append(to, "null"...)
	}
	if len(content) > s.maxBytes {
		return fmt.Appendf(to, `"%d bytes with the SHA-256 %x"`, len(content), sha256.Sum256(content))
	}
	return append(base64.StdEncoding.AppendEncode(append(to, '"'), content), '"')
}

func (s shower) entries(to []byte, t Type) []byte {
	n, present := s.count()
	if !present {
		return append(to, "null"...)
	}
	s.Enter()
	defer s.Leave()
	if t.Kind == "LIST" {
		to = append(to, '[')
		for i := range n {
			to = s.value(comma(to, i), t.Item)
		}
		return append(to, ']')
	}
	var members [][]byte
	for range n {
		key := s.value(nil, t.Key)
		if key[0] != '"' {
			key = compare.AppendQuoted(nil, key)
		}
		members = append(members, s.value(append(key, ':'), t.Item))
	}
	slices.SortFunc(members, bytes.Compare)
	return append(append(append(to, '{'), bytes.Join(members, []byte{','})...), '}')
}

// results shows as much of a function's results as a caller sees. Where that is a list's length, Go has sent the list.
func (s shower) results(f Signature, view string, gos bool) []byte {
	switch {
	case view == "none" || len(f.Results) == 0:
		return []byte("null")
	case view == "count" && gos:
		n, _ := s.count()
		return strconv.AppendInt(nil, int64(n), 10)
	case view == "count":
		return s.value(nil, -1-anyInt)
	case view == "first" || len(f.Results) == 1:
		return s.value(nil, f.Results[0].Type)
	}
	to := []byte{'['}
	for i, r := range f.Results {
		to = s.value(comma(to, i), r.Type)
	}
	return append(to, ']')
}
