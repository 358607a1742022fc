package rt

import (
	"bytes"
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"strconv"
)

// Tags of an `any`.
const (
	anyNil = iota
	anyBool
	anyInt
	anyUint
	anyFloat
	anyString
	anyBytes
	anyList
	anyMap
)

// Any reads nil, bool, int, uint64 (above int's range), float64, string, []byte, []any or map[string]any.
func (c *Call) Any() any {
	switch c.take(1)[0] {
	case anyNil:
		return nil
	case anyBool:
		return c.Bool()
	case anyInt:
		return int(c.Int())
	case anyUint:
		return c.Uint()
	case anyFloat:
		return c.Float()
	case anyString:
		return c.Text()
	case anyBytes:
		return c.Bytes()
	case anyList:
		return Slice(c, (*Call).Any)
	case anyMap:
		return Map(c, (*Call).Text, (*Call).Any)
	}
	malformed()
	return nil
}

func (c *Call) tag(tag byte) { c.out.data = append(c.out.data, tag) }

// PutAny writes a value of any type. One that has no direct form crosses as encoding/json would write it.
func (c *Call) PutAny(v any) {
	switch v := v.(type) {
	case nil:
		c.tag(anyNil)
	case string:
		c.tag(anyString)
		c.PutString(v)
	case []any:
		c.tag(anyList)
		PutSlice(c, v, (*Call).PutAny)
	case map[string]any:
		c.tag(anyMap)
		PutMap(c, v, (*Call).PutString, (*Call).PutAny)
	case bool, int, int64, float64: // spared the search for methods
		c.putByKind(reflect.ValueOf(v))
	case json.Number:
		c.PutAny(number(string(v)))
	case json.Marshaler, encoding.TextMarshaler:
		c.putAsJSON(v)
	case error: // of which JSON would keep nothing
		c.PutAny(fmt.Sprint(v))
	default:
		c.putByKind(reflect.ValueOf(v))
	}
}

func number(text string) any {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return n
	}
	if n, err := strconv.ParseUint(text, 10, 64); err == nil {
		return n
	}
	if f, err := strconv.ParseFloat(text, 64); err == nil {
		return f
	}
	return text
}

func (c *Call) putByKind(v reflect.Value) {
	switch kind := v.Kind(); {
	case kind == reflect.Bool:
		c.tag(anyBool)
		c.PutBool(v.Bool())
	case v.CanInt():
		c.tag(anyInt)
		c.PutInt(v.Int())
	case v.CanUint():
		c.tag(anyUint)
		c.PutUint(v.Uint())
	case v.CanFloat():
		c.tag(anyFloat)
		c.PutFloat(v.Float())
	case kind == reflect.String:
		c.tag(anyString)
		c.PutString(v.String())
	case kind == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8:
		c.tag(anyBytes)
		c.PutBytes(v.Bytes())
	case kind == reflect.Slice || kind == reflect.Array:
		list := make([]any, v.Len())
		for i := range list {
			list[i] = v.Index(i).Interface()
		}
		c.PutAny(list)
	case kind == reflect.Map && v.Type().Key().Kind() == reflect.String:
		m := make(map[string]any, v.Len())
		for entry := v.MapRange(); entry.Next(); {
			m[entry.Key().String()] = entry.Value().Interface()
		}
		c.PutAny(m)
	default:
		c.putAsJSON(v.Interface())
	}
}

func (c *Call) putAsJSON(v any) {
	var plain any
	text, err := json.Marshal(v)
	if err == nil {
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.UseNumber()
		err = decoder.Decode(&plain)
	}
	if err != nil {
		refuse(statusBroken, "a %T cannot cross as `any`: %v", v, err)
	}
	c.PutAny(plain)
}
