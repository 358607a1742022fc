package graftflags

import (
	"encoding/json"
	"sync/atomic"
	"unsafe"

	"graft/flags"
)

// converted is a decision's variables, as hosts get them. It is never changed once made.
type converted struct {
	from   []flags.Variable
	values map[string]any
}

// recent spares most decisions the building of a map. An entry is used only for exactly the variables that it was made
// from, so a new datafile needs no clearing, and a collision costs only the building.
var recent [1024]atomic.Pointer[converted]

func (c *converted) isOf(d *flags.Decision) bool {
	rest := c.from
	for v := range d.Variables() {
		if len(rest) == 0 || rest[0] != v {
			return false
		}
		rest = rest[1:]
	}
	return len(rest) == 0
}

func decision(d flags.Decision) Decision {
	var hash uint64
	for v := range d.Variables() { // within a datafile, where a text lies tells it from others
		hash = (hash + uint64(len(v.Name)) + uint64(uintptr(unsafe.Pointer(unsafe.StringData(v.Text))))) * 0x9e3779b97f4a7c15
	}
	slot := &recent[hash>>32%uint64(len(recent))]
	c := slot.Load()
	if c == nil || !c.isOf(&d) {
		c = &converted{values: map[string]any{}}
		for v := range d.Variables() {
			c.from, c.values[v.Name] = append(c.from, v), value(v)
		}
		slot.Store(c)
	}
	return Decision{Enabled: d.Enabled, Variation: d.Variation, Rule: d.Rule, Reason: string(d.Reason), Variables: c.values}
}

func value(v flags.Variable) any {
	switch v.Type {
	case "string":
		return v.Text
	case "boolean":
		return v.Bool()
	case "integer":
		return v.Int()
	case "double":
		return v.Float()
	case "json":
		return json.RawMessage(v.Text)
	}
	return nil
}
