package golib

import (
	"fmt"

	"graft/internal/bind/model"
)

// schema writes the fields of rt.Library that a watcher needs, for the functions that can be cut over.
func (g *generator) schema() {
	fields := func(list []*model.Field) string {
		text := "[]rt.Field{"
		for _, f := range list {
			text += fmt.Sprintf("{Name: %q, Type: %d, Changeable: %t}, ", model.Snake(f.Name), f.Type.Index, f.Changeable)
		}
		return text + "}"
	}
	index := func(t *model.Type) int {
		if t == nil {
			return 0
		}
		return t.Index
	}
	g.line("Signatures: map[uint32]rt.Signature{")
	for _, f := range g.Funcs {
		if f.Cuttable() {
			g.line("%d: {Name: %q, Context: %t, Params: %s, Results: %s},", f.Index, f.Package.Name+"."+f.Name, f.Context(), fields(f.Params), fields(f.Results))
		}
	}
	g.line("}, Types: []rt.Type{")
	for _, t := range g.Types {
		g.line("{Kind: %q, Bits: %d, Key: %d, Item: %d, Fields: %s},", t.Kind, t.Bits, index(t.Key), index(t.Item), fields(t.Fields))
	}
	g.line("}, ErrorNames: []string{")
	for _, e := range g.Errors {
		g.line("%q,", model.ASCII(e.Name))
	}
	g.line("},")
}
