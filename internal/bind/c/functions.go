package c

import (
	"cmp"
	"fmt"
	"strings"

	"graft/internal/bind/model"
)

// byAddress reports whether an argument is passed as a pointer to it.
func byAddress(t *model.Type) bool { return t.Kind == model.Struct || t.Fixed }

// inPlace is in_place in call.c.
func inPlace(t *model.Type) bool {
	return t.Kind == model.Bytes || t.Kind != model.Map && isFlat(t.Item)
}

func givesChangedReceiver(f *model.Func) bool {
	return f.Role == model.Method && f.Params[0].Changeable && !inPlace(f.Params[0].Type)
}

func (a *api) parameters(f *model.Func) (list []string) {
	if f.Context() && f.Role != model.Signature {
		list = append(list, "const graft_context *context")
	}
	for _, p := range f.Params {
		switch t := p.Type; {
		case byAddress(t):
			list = append(list, a.readOnly(t)+a.names[p])
		case t.Kind == model.Pointer && p.Changeable && inPlace(t):
			list = append(list, a.spell(t.Item)+"*"+a.names[p])
		case t.Interface() && f.Role != model.Signature: // any object that has the methods
			list = append(list, "void *"+a.names[p])
		default:
			list = append(list, a.spell(t)+a.names[p])
		}
	}
	for _, r := range f.Results {
		list = append(list, a.spell(r.Type)+"*"+a.names[r])
	}
	if givesChangedReceiver(f) {
		list = append(list, a.spell(f.Params[0].Type)+"*changed")
	}
	return list
}

// forward returns the arguments of graft_c_call after the first.
func (a *api) forward(f *model.Func) string {
	context, arguments, results := "NULL", "", ""
	if f.Context() {
		context = "context"
	}
	for _, p := range f.Params {
		if !byAddress(p.Type) {
			arguments += "&"
		}
		arguments += a.names[p] + ", "
	}
	for _, r := range f.Results {
		results += a.names[r] + ", "
	}
	if givesChangedReceiver(f) {
		results += "changed, "
	}
	return fmt.Sprintf("%s, (const void *[]){%sNULL}, (void *[]){%sNULL}", context, arguments, results)
}

// Member returns the member of graft_number that holds a type.
func (*api) Member(t *model.Type) string {
	return cmp.Or(map[model.Kind]string{model.Int: "integer", model.Float: "real"}[t.Kind], "natural")
}

// invocation returns the arguments with which a callback is called.
func (a *api) invocation(t *model.Type) string {
	list := []string{"c->data"}
	for i, p := range t.Func.Params {
		if byAddress(p.Type) {
			list = append(list, fmt.Sprintf("a[%d]", i))
		} else {
			list = append(list, fmt.Sprintf("*(%s*)a[%d]", a.spell(p.Type), i))
		}
	}
	for i := range t.Func.Results {
		list = append(list, fmt.Sprintf("r[%d]", i))
	}
	return strings.Join(list, ", ")
}

// CutoverPrototype returns the form of a function that moves from legacy to it.
func (a *api) CutoverPrototype(f *model.Func) string {
	own := a.parameters(f)
	legacy := fmt.Sprintf("int (*legacy_)(%s)", cmp.Or(strings.Join(own, ", "), "void"))
	return fmt.Sprintf("int %s(%s)", a.cutovers[f], strings.Join(append([]string{"graft_cutover *cutover_", "graft_string key_", legacy}, own...), ", "))
}

// LegacyArguments returns the arguments with which legacy is called, from their addresses.
func (a *api) LegacyArguments(f *model.Func) string {
	var list []string
	if f.Context() {
		list = append(list, "context")
	}
	for i, p := range f.Params {
		switch {
		case byAddress(p.Type):
			list = append(list, fmt.Sprintf("a[%d]", i))
		case isPointer(p.Type):
			list = append(list, fmt.Sprintf("*(void *const *)a[%d]", i))
		default:
			list = append(list, fmt.Sprintf("*(%s)a[%d]", a.readOnly(p.Type), i))
		}
	}
	for i := range f.Results {
		list = append(list, fmt.Sprintf("r[%d]", i))
	}
	return strings.Join(list, ", ")
}
