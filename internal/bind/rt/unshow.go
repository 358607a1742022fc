package rt

import (
	"encoding/base64"
	"slices"
	"strconv"
	"time"

	"graft/internal/compare"
)

// putShown writes the value that a shower made some JSON of. It refuses what does not fit, such as a redacted number.
func (c *Call) putShown(index int, v compare.Value) {
	t, text := c.library.typeAt(index), string(v.Text())
	var err error
	switch t.Kind {
	case "POINTER", "FAULT":
		if c.PutBool(v.Type() != compare.Null); v.Type() != compare.Null && t.Kind == "FAULT" {
			c.PutString(text)
		} else if v.Type() != compare.Null {
			c.putShown(t.Item, v)
		}
	case "ANY":
		tag := tagOf(v)
		if c.tag(byte(tag)); tag != anyNil {
			c.putShown(-1-tag, v)
		}
	case "LIST", "MAP", "STRUCT":
		c.putShownContainer(t, v)
	case "BYTES":
		var content []byte
		if content, err = base64.StdEncoding.DecodeString(text); v.Type() == compare.Null {
			c.put32(lengthNil)
		} else {
			c.PutBytes(content)
		}
	default:
		err = c.putShownScalar(t, text)
	}
	if err != nil {
		refuse(statusRefused, "%s was redacted or too long to keep, or has another type now", v.Key())
	}
}

func tagOf(v compare.Value) int {
	if _, err := strconv.ParseInt(string(v.Text()), 10, 64); v.Type() == compare.Number && err == nil {
		return anyInt
	}
	return map[compare.Type]int{compare.Bool: anyBool, compare.Number: anyFloat, compare.String: anyString, compare.Array: anyList, compare.Object: anyMap}[v.Type()]
}

func (c *Call) putShownScalar(t Type, text string) error {
	switch t.Kind {
	case "BOOL":
		v, err := strconv.ParseBool(text)
		c.PutBool(v)
		return err
	case "INT", "DURATION":
		v, err := strconv.ParseInt(text, 10, t.Bits)
		c.PutInt(v)
		return err
	case "UINT":
		v, err := strconv.ParseUint(text, 10, t.Bits)
		c.PutUint(v)
		return err
	case "FLOAT":
		v, err := strconv.ParseFloat(text, t.Bits)
		c.PutFloat(v)
		return err
	case "TIME":
		v, err := time.Parse(time.RFC3339Nano, text)
		c.PutTime(v)
		return err
	}
	c.PutString(text)
	return nil
}

func (c *Call) putShownContainer(t Type, v compare.Value) {
	children := slices.Collect(v.Children())
	switch {
	case t.Kind == "STRUCT":
		if len(t.Fields) == 0 {
			c.PutBool(false)
		}
		c.putShownFields(t.Fields, v)
	case v.Type() == compare.Null:
		c.put32(lengthNil)
	case v.Type() != compare.Array && v.Type() != compare.Object:
		refuse(statusRefused, "%s was redacted, or has another type now", v.Key())
	default:
		c.put32(uint32(len(children)))
		for _, child := range children {
			if t.Kind == "MAP" && c.putShownScalar(c.library.typeAt(t.Key), string(child.Key())) != nil {
				refuse(statusRefused, "a key of %s was redacted", v.Key())
			}
			c.putShown(t.Item, child)
		}
	}
}

func (c *Call) putShownFields(fields []Field, v compare.Value) {
	children := slices.Collect(v.Children())
	for _, f := range fields {
		at := slices.IndexFunc(children, func(child compare.Value) bool { return string(child.Key()) == f.Name })
		if at < 0 {
			refuse(statusRefused, "the sample has no %s", f.Name)
		}
		if f.Changeable {
			c.PutBool(false)
		}
		c.putShown(f.Type, children[at])
	}
}
