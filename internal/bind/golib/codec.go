package golib

import (
	"fmt"
	"go/types"
	"slices"
	"strings"

	"graft/internal/bind/model"
)

// scalars has, for a kind, the methods of rt.Call that read and write it, and the type that they use.
var scalars = map[model.Kind][3]string{
	model.Bool:     {"Bool", "PutBool", "bool"},
	model.Int:      {"Int", "PutInt", "int64"},
	model.Duration: {"Int", "PutInt", "int64"},
	model.Uint:     {"Uint", "PutUint", "uint64"},
	model.Float:    {"Float", "PutFloat", "float64"},
	model.String:   {"Text", "PutString", "string"},
	model.Bytes:    {"Bytes", "PutBytes", ""},
	model.Time:     {"Time", "PutTime", ""},
	model.Any:      {"Any", "PutAny", ""},
	model.Fault:    {"Err", "PutErr", ""},
}

func (g *generator) codec(t *model.Type) {
	switch t.Kind {
	case model.Callback:
		g.callback(t)
	case model.Iterator:
		g.iterator(t)
	default:
		get, put := g.bodies(t)
		g.line("\nfunc get%d(c *rt.Call) (v %s) {\n%s\nreturn\n}", t.Index, g.spell(t.Go), get)
		g.line("\nfunc put%d(c *rt.Call, v %s) {\n%s\n}", t.Index, g.spell(t.Go), put)
	}
}

// bodies returns the statements that read and write v.
func (g *generator) bodies(t *model.Type) (get, put string) {
	f, name := fmt.Sprintf, g.spell(t.Go)
	switch {
	case t.Kind == model.Bytes && t.Fixed:
		return "c.Fill(v[:])", "c.PutBytes(v[:])"
	case t.Kind == model.List && t.Fixed:
		return f("rt.Array(c, v[:], get%d)", t.Item.Index), f("rt.PutSlice(c, v[:], put%d)", t.Item.Index)
	case t.Kind == model.List:
		return f("v = rt.Slice(c, get%d)", t.Item.Index), f("rt.PutSlice(c, v, put%d)", t.Item.Index)
	case t.Kind == model.Map:
		return f("v = rt.Map(c, get%d, get%d)", t.Key.Index, t.Item.Index), f("rt.PutMap(c, v, put%d, put%d)", t.Key.Index, t.Item.Index)
	case t.Kind == model.Pointer:
		return f("v = rt.Pointer(c, get%d)", t.Item.Index), f("rt.PutPointer(c, v, put%d)", t.Item.Index)
	case t.Class():
		return f("v = rt.Handle[%s](c)", name), "c.PutHandle(v, v != nil)"
	case t.Kind == model.Handle:
		return f("v = rt.Object[%s](c)", name), "c.PutHandle(&v, true)"
	case t.Kind == model.Struct && len(t.Fields) == 0: // every value takes a byte
		return "c.Bool()", "c.PutBool(false)"
	case t.Kind == model.Struct:
		for _, field := range t.Fields {
			get += f("v.%s = get%d(c)\n", field.Name, field.Type.Index)
			put += f("put%d(c, v.%s)\n", field.Type.Index, field.Name)
		}
		return "c.Enter()\n" + get + "c.Leave()", "c.Enter()\n" + put + "c.Leave()"
	}
	s := scalars[t.Kind]
	return f("v = (%s)(c.%s())", name, s[0]), f("c.%s(%s(v))", s[1], s[2])
}

func (g *generator) callback(t *model.Type) {
	f := t.Func
	var params, results []string
	var write, read string
	for i, p := range f.Params {
		name := g.spell(p.Type.Go)
		if f.Variadic && i == len(f.Params)-1 {
			name = "..." + strings.TrimPrefix(name, "[]")
		}
		params, write = append(params, fmt.Sprintf("a%d %s", i, name)), write+fmt.Sprintf("put%d(c, a%d)\n", p.Type.Index, i)
	}
	if f.Context() {
		params = slices.Insert(params, f.ContextAt, "_ "+g.spell(t.Go.Underlying().(*types.Signature).Params().At(f.ContextAt).Type()))
	}
	for i, r := range f.Results {
		results, read = append(results, fmt.Sprintf("r%d %s", i, g.spell(r.Type.Go))), read+fmt.Sprintf("r%d = get%d(c)\n", i, r.Type.Index)
	}
	ask := fmt.Sprintf("t.Ask(parameter, func(c *rt.Call) {\n%s}, func(c *rt.Call) {\n%s})", write, read)
	if f.Fails != nil {
		results, ask = append(results, "err error"), "err = "+ask
	} else {
		ask = "rt.Unwind(" + ask + ")"
	}
	// The literal's type is assignable to a named one.
	g.line("\nfunc get%d(c *rt.Call, t *rt.Talk, parameter uint32) (f func(%s) (%s)) {", t.Index, strings.Join(params, ", "), strings.Join(results, ", "))
	g.line("if !c.Bool() { return nil }\nt.AllowCallbacks()")
	g.line("return func(%s) (%s) {\n%s\nreturn\n}\n}", strings.Join(params, ", "), strings.Join(results, ", "), ask)
}

func (g *generator) iterator(t *model.Type) {
	var params []string
	var write string
	for i, item := range t.Func.Results {
		params, write = append(params, fmt.Sprintf("a%d %s", i, g.spell(item.Type.Go))), write+fmt.Sprintf("put%d(c, a%d)\n", item.Type.Index, i)
	}
	if t.Func.Fails != nil {
		params, write = append(params, "err error"), "if err != nil { c.Fail(err); return }\n"+write
	}
	g.line("\nfunc put%d(c *rt.Call, sequence func(func(%s) bool)) {", t.Index, strings.Join(params, ", "))
	g.line("c.PutIterator(func(yield func(func(*rt.Call)) bool) {\nif sequence != nil {")
	g.line("sequence(func(%s) bool {\nreturn yield(func(c *rt.Call) {\n%s})\n})\n}\n})\n}", strings.Join(params, ", "), write)
}
