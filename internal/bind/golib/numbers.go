package golib

import (
	"cmp"

	"graft/internal/bind/model"
)

// numbers writes the form of a numeric function that takes rt.Numbers.
func (g *generator) numbers(f *model.Func) {
	g.line("%d: func(n *rt.Numbers) {", f.Index)
	for i, p := range f.Params {
		read := map[model.Kind]string{model.Bool: "n.Values[%d] != 0", model.Float: "n.Float(%d)"}[p.Type.Kind]
		g.line("a%d := (%s)("+cmp.Or(read, "n.Values[%d]")+")", i, g.spell(p.Type.Go), i)
	}
	g.invoke(f, "n")
	for i, r := range f.Results {
		write := map[model.Kind]string{model.Bool: "n.SetBool(%d, bool(r%[1]d))", model.Float: "n.SetFloat(%d, float64(r%[1]d))"}[r.Type.Kind]
		g.line(cmp.Or(write, "n.Values[%d] = uint64(r%[1]d)"), i)
	}
	g.line("n.Done()\n},")
}
