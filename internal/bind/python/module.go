package python

import (
	"slices"
	"strconv"
	"strings"

	"graft/internal/bind/model"
)

// module is what the template of one package's module sees.
type module struct {
	*names
	Package                         *model.Package
	Stub                            bool
	Generated, Fingerprint, Support string
	Siblings                        []*model.Package
	Functions                       []*model.Func
	Exported                        []string
}

func (n *names) module(p *model.Package, stub bool) *module {
	m := &module{
		names: n, Package: p, Stub: stub, Generated: n.job.Generated(), Fingerprint: n.job.Fingerprint, Support: n.support,
		Siblings:  slices.DeleteFunc(slices.Clone(n.job.Packages), func(other *model.Package) bool { return other == p }),
		Functions: functionsOf(p), Exported: []string{"BindingError", "GoError", "GoPanic", "cutover", "graft_live_handles", "graft_mode", "graft_set_mode"},
	}
	m.Exported = slices.Concat(m.Exported, namesOf(n, p.Constants), namesOf(n, p.Errors), namesOf(n, p.Types), namesOf(n, m.Functions))
	return m
}

func namesOf[T any](n *names, things []*T) (list []string) {
	for _, thing := range things {
		list = append(list, n.short[thing])
	}
	return list
}

// builtin returns the name of a built-in type, in full if something of Go's may hide it.
func (m *module) builtin(name string) string {
	if m.used[name] {
		return "_builtins." + name
	}
	return name
}

// Named returns how this module refers to a type that has a name.
func (m *module) Named(t *model.Type) string {
	if t.Package != m.Package {
		return "_" + m.short[t.Package] + "_module." + m.short[t]
	}
	return m.short[t]
}

// Out returns the annotation of a value that comes from Go. A handle may be None, but to say so would have every caller of a
// constructor check; `| Any` allows a check without demanding one, as typeshed does.
func (m *module) Out(t *model.Type) string {
	switch {
	case t.Kind == model.Handle:
		return m.Named(t.Item) + " | _typing.Any"
	case t.Name != "":
		return m.Named(t)
	}
	return m.shape(t)
}

// Alias returns what a named type that is not a class stands for. Only a plain one can be evaluated where it is declared.
func (m *module) Alias(t *model.Type) string {
	if m.Stub || t.Item == nil && t.Func == nil {
		return m.shape(t)
	}
	return strconv.Quote(m.shape(t))
}

var plain = map[model.Kind]string{
	model.Bool: "bool", model.Int: "int", model.Uint: "int", model.Float: "float", model.String: "str", model.Bytes: "bytes",
}

func (m *module) shape(t *model.Type) string {
	switch t.Kind {
	case model.Duration:
		return "_datetime.timedelta"
	case model.Time:
		return "_datetime.datetime"
	case model.Any:
		return "_typing.Any"
	case model.Fault:
		return m.builtin("str") + " | None"
	case model.List:
		return m.builtin("list") + "[" + m.Out(t.Item) + "]"
	case model.Map:
		return m.builtin("dict") + "[" + m.Out(t.Key) + ", " + m.Out(t.Item) + "]"
	case model.Pointer:
		return m.Out(t.Item) + " | None"
	case model.Iterator:
		return "_go.GoIterator[" + m.results(t.Func, m.Out) + "]"
	case model.Callback:
		params, results := "...", m.builtin("object")
		if !t.Func.Variadic {
			params = "[" + join(t.Func.Params, m.Out) + "]"
		}
		if len(t.Func.Results) > 0 {
			results = m.results(t.Func, m.in)
		}
		return "_abc.Callable[" + params + ", " + results + "]"
	}
	return m.builtin(plain[t.Kind])
}

// in returns the annotation of a value that goes to Go, which takes more than it gives.
func (m *module) in(t *model.Type) string {
	nilable := " | None"
	if t.Fixed {
		nilable = ""
	}
	switch {
	case t.Interface():
		return "_native.Handle | None"
	case t.Class():
		return m.Named(t) + " | None"
	case t.Kind == model.Handle:
		return m.Named(t.Item)
	case t.Kind == model.Bytes:
		return m.builtin("bytes") + " | " + m.builtin("bytearray") + " | " + m.builtin("memoryview") + nilable
	case t.Kind == model.List:
		return "_abc.Iterable[" + m.Out(t.Item) + "]" + nilable
	case t.Kind == model.Map:
		return "_abc.Mapping[" + m.Out(t.Key) + ", " + m.Out(t.Item) + "] | None"
	case t.Kind == model.Callback:
		return m.Out(t) + " | None"
	case t.Kind == model.Fault:
		return m.builtin("BaseException") + " | " + m.Out(t)
	}
	return m.Out(t)
}

// item returns the annotation of one of a variadic function's last arguments.
func (m *module) item(list *model.Type) string { return m.in(list.Item) }

func join(fields []*model.Field, annotate func(*model.Type) string) string {
	list := make([]string, len(fields))
	for i, f := range fields {
		list[i] = annotate(f.Type)
	}
	return strings.Join(list, ", ")
}

func (m *module) results(f *model.Func, annotate func(*model.Type) string) string {
	switch len(f.Results) {
	case 0:
		return "None"
	case 1:
		return annotate(f.Results[0].Type)
	}
	return m.builtin("tuple") + "[" + join(f.Results, annotate) + "]"
}

// Signature returns what follows a def's name.
func (m *module) Signature(f *model.Func) string {
	if f.Role == model.New {
		return "(cls) -> " + m.Named(f.Owner)
	}
	return "(" + m.parameters(f, m) + ") -> " + m.results(f, m.Out)
}

// Zero returns a field's default, which is Go's zero value.
func (m *module) Zero(t *model.Type) string {
	if t.Kind == model.List || t.Kind == model.Map || t.Kind == model.Struct {
		return "_dataclasses.field(default_factory=lambda: " + m.zero(t) + ")"
	}
	return m.zero(t)
}

var zeros = map[model.Kind]string{
	model.Bool: "False", model.Int: "0", model.Uint: "0", model.Float: "0.0", model.String: `""`, model.Bytes: `b""`, model.List: "[]",
	model.Map: "{}", model.Duration: "_datetime.timedelta()", model.Time: "_go.ZERO_TIME",
}

func (m *module) zero(t *model.Type) string {
	switch {
	case t.Kind == model.Struct:
		return m.Named(t) + "()"
	case t.Kind == model.Bytes && t.Fixed:
		return "_builtins.bytes(" + strconv.Itoa(t.Length) + ")"
	case t.Fixed:
		return "[" + m.zero(t.Item) + " for _ in _builtins.range(" + strconv.Itoa(t.Length) + ")]"
	case zeros[t.Kind] != "":
		return zeros[t.Kind]
	}
	return "None"
}
