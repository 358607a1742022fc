package graftflags

import (
	"encoding/json"
	"hash/maphash"
	"slices"
	"sync/atomic"

	"graft/flags"
)

// converted is a decision's variables, as hosts get them. It is never changed once made.
type converted struct {
	from   []flags.Variable
	values map[string]any
}

// recent spares most decisions the building of a map. An entry is used only for exactly the variables that it was made
// from, so a new datafile needs no clearing, and a collision costs only the building.
var (
	recent [1024]atomic.Pointer[converted]
	seed   = maphash.MakeSeed()
)

func decision(d flags.Decision) Decision {
	variables, hash := make([]flags.Variable, 0, 8), uint64(0)
	for v := range d.Variables() {
		variables, hash = append(variables, v), 31*hash+uint64(len(v.Name))+maphash.String(seed, v.Text)
	}
	slot := &recent[hash%uint64(len(recent))]
	c := slot.Load()
	if c == nil || !slices.Equal(c.from, variables) {
		c = &converted{make([]flags.Variable, len(variables)), make(map[string]any, len(variables))}
		for i, v := range variables {
			c.from[i], c.values[v.Name] = v, value(v)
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
