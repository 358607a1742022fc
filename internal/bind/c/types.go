package c

import (
	"fmt"
	"go/types"
	"strings"

	"graft/internal/bind/model"
)

// stem returns a name for a type that is made of its parts, such as string_int_map.
func stem(t *model.Type) string {
	switch {
	case t.Name != "":
		return model.Snake(t.Name)
	case t.Kind == model.Handle:
		return stem(t.Item)
	case t.Kind == model.Bytes && t.Fixed:
		return fmt.Sprint("bytes", t.Length)
	case t.Fixed:
		return fmt.Sprint(stem(t.Item), "_array", t.Length)
	case t.Kind == model.List:
		return stem(t.Item) + "_list"
	case t.Kind == model.Map:
		return stem(t.Key) + "_" + stem(t.Item) + "_map"
	case t.Kind == model.Pointer:
		return stem(t.Item) + "_ptr"
	case t.Kind == model.Iterator:
		return stems(t.Func.Results) + "iterator"
	case t.Kind == model.Callback && len(t.Func.Results) > 0:
		return stems(t.Func.Params) + "to_" + stems(t.Func.Results) + "func"
	case t.Kind == model.Callback:
		return stems(t.Func.Params) + "func"
	}
	if basic, ok := t.Go.(*types.Basic); ok {
		return types.Typ[basic.Kind()].Name()
	}
	return map[model.Kind]string{model.Bytes: "bytes", model.Time: "time", model.Duration: "duration", model.Any: "value", model.Fault: "error"}[t.Kind]
}

func stems(fields []*model.Field) (text string) {
	for _, f := range fields {
		text += stem(f.Type) + "_"
	}
	return text
}

// isPointer reports whether a value of t is a pointer in C.
func isPointer(t *model.Type) bool {
	return t.Kind == model.Pointer || t.Kind == model.Handle || t.Kind == model.Iterator
}

// isComposite reports whether t is a struct of its own in C.
func isComposite(t *model.Type) bool {
	return t.Fixed || t.Kind == model.List || t.Kind == model.Map || t.Kind == model.Callback || t.Kind == model.Struct
}

// isFlat is graft_c_flat.
func isFlat(t *model.Type) bool {
	return !t.Holds(func(t *model.Type) bool {
		return !t.Numeric() && !t.Fixed && t.Kind != model.Struct && t.Kind != model.Time && t.Kind != model.Duration
	})
}

func (a *api) declare(t *model.Type) {
	if t.Go == nil && len(t.Fields) == 0 {
		a.defined[t] = true // a sentinel's
		return
	}
	opaque := t.Class() || t.Kind == model.Iterator
	if a.names[t] == "" && (isComposite(t) || opaque) {
		a.names[t] = a.scope.Take(a.Prefix + "_" + stem(t))
	}
	switch name, doc := a.names[t], comment(t.Doc, ""); {
	case isComposite(t):
		a.Declarations = append(a.Declarations, fmt.Sprintf("typedef struct %s %[1]s;", name))
	case opaque:
		a.Declarations = append(a.Declarations, strings.TrimSpace(fmt.Sprintf("%s\ntypedef struct %s %[2]s;", doc, name)))
	case name != "":
		a.Declarations = append(a.Declarations, strings.TrimSpace(fmt.Sprintf("%s\ntypedef %s %s;", doc, builtin(t), name)))
	}
	switch {
	case t.Kind == model.Callback:
		a.Callbacks = append(a.Callbacks, t)
	case t.Kind == model.Pointer:
		a.Freed, a.freers[t] = append(a.Freed, t), a.scope.Take(a.Prefix+"_"+stem(t)+"_free")
	case opaque || isComposite(t) && !isFlat(t):
		a.Freed, a.freers[t] = append(a.Freed, t), a.scope.Take(a.names[t]+"_free")
	}
	if t.Kind == model.Iterator {
		a.Iterators, a.names[t.Func] = append(a.Iterators, t.Func), a.scope.Take(a.names[t]+"_next")
	}
}

func builtin(t *model.Type) string {
	switch t.Kind {
	case model.Int, model.Uint:
		return fmt.Sprint(strings.ToLower(string(t.Kind)), t.Bits, "_t")
	case model.Float:
		return map[int]string{32: "float", 64: "double"}[t.Bits]
	case model.Bool:
		return "bool"
	case model.Any:
		return "graft_value"
	case model.Fault:
		return "graft_string"
	}
	return "graft_" + strings.ToLower(string(t.Kind))
}

// spell returns a type as it stands before a name.
func (a *api) spell(t *model.Type) string {
	switch {
	case t.Kind == model.Handle:
		return a.names[t.Item] + " *"
	case t.Kind == model.Iterator:
		return a.names[t] + " *"
	case t.Kind == model.Pointer:
		return a.readOnly(t.Item)
	case a.names[t] != "":
		return a.names[t] + " "
	}
	return builtin(t) + " "
}

// readOnly returns a pointer to a constant t.
func (a *api) readOnly(t *model.Type) string {
	if isPointer(t) {
		return a.spell(t) + "const *"
	}
	return "const " + a.spell(t) + "*"
}

// define writes a struct, after those that it holds in itself.
func (a *api) define(t *model.Type) {
	if a.defined[t] || !isComposite(t) {
		return
	}
	a.defined[t] = true
	var members []string
	switch {
	case t.Kind == model.Bytes:
		members = []string{fmt.Sprintf("uint8_t data[%d];", max(t.Length, 1))}
	case t.Fixed:
		a.define(t.Item)
		members = []string{fmt.Sprintf("%sitems[%d];", a.spell(t.Item), max(t.Length, 1))}
	case t.Kind == model.List:
		members = []string{a.readOnly(t.Item) + "items;", "size_t length;", "bool writable;"}
	case t.Kind == model.Map:
		members = []string{a.readOnly(t.Key) + "keys;", a.readOnly(t.Item) + "values;", "size_t length;"}
	case t.Kind == model.Callback:
		members = []string{"int (*call)(" + strings.Join(append([]string{"void *data_"}, a.parameters(t.Func)...), ", ") + ");", "void *data;"}
	case len(t.Fields) == 0:
		members = []string{"char unused;"}
	}
	for _, f := range t.Fields {
		a.define(f.Type)
		members = append(members, strings.TrimSpace(comment(f.Doc, "    ")+"\n    "+a.spell(f.Type)+a.names[f]+";"))
	}
	a.Definitions = append(a.Definitions, strings.TrimSpace(fmt.Sprintf("%s\nstruct %s {\n    %s\n};", comment(t.Doc, ""), a.names[t], strings.Join(members, "\n    "))))
}
