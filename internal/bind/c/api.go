package c

import (
	"cmp"
	"fmt"
	"go/constant"
	"go/types"
	"strings"
	"text/template"

	"graft/internal/bind/kit"
	"graft/internal/bind/model"
)

// keywords are those of C and C++, and the macros of their libraries that are in small letters.
const keywords = `alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await co_return co_yield compl
	complex concept const const_cast consteval constexpr constinit continue decltype default delete do double dynamic_cast else enum
	errno explicit export extern false float for friend goto if imaginary inline int linux long mutable namespace new noexcept noreturn
	not not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires restrict return short signed
	size_t sizeof static static_assert static_cast stderr stdin stdout struct switch template this thread_local throw true try typedef
	typeid typename typeof union unix unsigned using virtual void volatile wchar_t while xor xor_eq si_pid si_uid si_value si_addr
	si_status sa_handler st_atime st_ctime st_mtime`

// api is a library as C sees it, for the templates.
type api struct {
	*kit.Job
	Prefix, Library, Header   string
	Declarations, Definitions []string
	Freed, Callbacks          []*model.Type
	Iterators                 []*model.Func

	names, freers kit.Names
	scope         model.Scope // C has one, for all packages
	defined       map[*model.Type]bool
}

func newAPI(job *kit.Job) *api {
	a := &api{Job: job, Prefix: job.Name, names: kit.Names{}, freers: kit.Names{}, scope: model.NewScope(keywords, "time_t"), defined: map[*model.Type]bool{}}
	a.names.NameFields(job.Library, keywords, "", keywords+" context changed data_")
	for name := range strings.FieldsSeq(`error_class error_message error_go_type error_stack error_is graft_mode graft_set_mode
		graft_live_handles string_free bytes_free value_free cutover`) {
		a.scope.Take(a.Prefix + "_" + name)
	}
	// Functions choose first, since theirs are the names that people write.
	for _, p := range job.Packages {
		for _, f := range p.Funcs {
			a.names[f] = a.scope.Take(p.Name + "_" + f.Snake())
		}
		for _, c := range p.Constants {
			a.names[c] = a.scope.Take(strings.ToUpper(p.Name) + "_" + model.Upper(c.Name))
		}
		for _, e := range p.Errors {
			a.names[e] = a.scope.Take(strings.ToUpper(p.Name) + "_" + model.Upper(e.Name))
		}
	}
	for _, p := range job.Packages {
		for _, t := range p.Types {
			a.names[t] = a.scope.Take(p.Name + "_" + model.Snake(t.Name))
			for _, f := range t.Methods {
				a.names[f] = a.scope.Take(p.Name + "_" + model.Snake(t.Name) + "_" + f.Snake())
			}
		}
		for _, e := range p.Errors {
			if len(e.Fields.Fields) > 0 {
				a.names[e.Fields] = a.scope.Take(p.Name + "_" + model.Snake(e.Name))
			}
		}
	}
	for _, t := range job.Types {
		a.declare(t)
	}
	for _, t := range job.Types {
		a.define(t)
	}
	return a
}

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

func (a *api) functions() template.FuncMap {
	return template.FuncMap{
		"name":  func(key any) string { return a.names[key] },
		"upper": strings.ToUpper, "comment": comment, "literal": literal, "isPointer": isPointer, "forward": a.forward, "invocation": a.invocation,
		"asName": func(e *model.Error) string { return strings.TrimPrefix(a.names[e.Fields], a.Prefix+"_") },
		"prototype": func(f *model.Func) string {
			return "int " + a.names[f] + "(" + cmp.Or(strings.Join(a.parameters(f), ", "), "void") + ")"
		},
		"freer": func(t *model.Type) string {
			if isPointer(t) {
				return "void " + a.freers[t] + "(" + a.spell(t) + "value)"
			}
			return "void " + a.freers[t] + "(" + a.spell(t) + "*value)"
		},
	}
}

// commentEscapes keeps text from ending its comment, or drawing a warning.
var commentEscapes = strings.NewReplacer("*/", "* /", "/*", "/ *", "??", "? ?", "\t", "    ", "\r", "")

func comment(text, indent string) string {
	if text == "" {
		return ""
	}
	text = commentEscapes.Replace(commentEscapes.Replace(text))
	return strings.ReplaceAll(indent+"/* "+strings.ReplaceAll(text, "\n", "\n"+indent+" * ")+" */", "* \n", "*\n")
}

func literal(c *model.Constant) string {
	switch number := c.Number; {
	case c.Kind == model.Bool:
		return c.Value.String()
	case c.Kind == model.String:
		return kit.Quote(constant.StringVal(c.Value))
	case c.Kind == model.Float:
		return "(" + number() + ")"
	case number() == "-9223372036854775808":
		return "INT64_MIN"
	default:
		if _, signed := constant.Int64Val(constant.ToInt(c.Value)); !signed {
			return number() + "u"
		}
		return "(" + number() + ")"
	}
}
