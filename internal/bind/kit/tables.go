package kit

import (
	"fmt"
	"strings"

	"graft/internal/bind/model"
)

// Names is what a language calls the things in a library. It is keyed by the model's *Package, *Type, *Func, *Field,
// *Constant and *Error.
type Names map[any]string

// Quote returns text as a C string literal.
func Quote(text string) string {
	var b strings.Builder
	b.WriteByte('"')
	for _, c := range []byte(text) {
		if c < ' ' || c > '~' || c == '"' || c == '\\' || c == '?' {
			fmt.Fprintf(&b, `\%03o`, c)
		} else {
			b.WriteByte(c)
		}
	}
	return b.String() + `"`
}

// Tables returns the C that defines the tables of core.h. full names types, functions and errors as the glue looks them up
// and reports them, and fields plainly. docs has text for the functions that need it at run time.
func (j *Job) Tables(full, docs Names) []byte {
	var b strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&b, format+"\n", args...) }
	refer := func(t *model.Type) string {
		if t == nil {
			return "NULL"
		}
		return fmt.Sprintf("&graft_types[%d]", t.Index)
	}
	fields := func(list []*model.Field) string {
		if len(list) == 0 {
			return "NULL"
		}
		text := "(const graft_field[]){"
		for _, f := range list {
			text += fmt.Sprintf("{%s, %d, %t, %s}, ", Quote(full[f]), len(full[f]), f.Changeable, refer(f.Type))
		}
		return text + "}"
	}
	function := func(f *model.Func) string {
		return fmt.Sprintf("{%s, %s, %s, %s, %d, %d, %d, %t, %t, %t, %t, %t, %t, %t, %t}", Quote(full[f]), Quote(docs[f]), fields(f.Params), fields(f.Results),
			f.Index, len(f.Params), len(f.Results), f.Variadic, f.Context() && f.Role != model.Signature, f.Talks(), f.Numeric(), f.Changes(), f.Role == model.New, f.Role == model.Method, f.Cuttable())
	}

	line("/* %s */\n#include \"core.h\"\n", j.Generated())
	line("const char graft_name[] = %s, graft_fingerprint[] = %s;", Quote(j.Name), Quote(j.Fingerprint))
	line("const uint32_t graft_type_count = %d, graft_function_count = %d, graft_error_count = %d;", len(j.Types), len(j.Funcs), len(j.Errors))
	line("\nconst graft_type graft_types[] = {")
	for _, t := range j.Types {
		signature := "NULL"
		switch t.Kind {
		case model.Callback:
			signature = "&(const graft_function)" + function(t.Func)
		case model.Iterator:
			signature = fmt.Sprintf("&graft_functions[%d]", t.Func.Index)
		}
		line("    {GRAFT_%s, %d, %s, %d, %t, %d, %d, %s, %s, %s, %s},", t.Kind, t.Index, Quote(full[t]), t.Bits, t.Fixed, t.Length, len(t.Fields),
			refer(t.Key), refer(t.Item), fields(t.Fields), signature)
	}
	line("    {0}\n};\n\nconst graft_function graft_functions[] = {")
	for _, f := range j.Funcs {
		line("    %s,", function(f))
	}
	line("    {0}\n};\n\nconst graft_error_class graft_errors[] = {")
	for _, e := range j.Errors {
		line("    {%s, %s},", Quote(full[e]), refer(e.Fields))
	}
	line("    {0}\n};")
	return []byte(b.String())
}

// NameFields names every field, parameter and result in snake case. A struct's fields avoid the words of its scope, which is
// returned by type so that methods can avoid them in turn.
func (n Names) NameFields(l *model.Library, forStructs, forErrors, forParams string) map[*model.Type]model.Scope {
	scopes := map[*model.Type]model.Scope{}
	structs, errors, params := model.NewScope(forStructs), model.NewScope(forStructs, forErrors), model.NewScope(forParams)
	name := func(scope model.Scope, fields []*model.Field) {
		for _, f := range fields {
			n[f] = scope.Take(model.Snake(f.Name))
		}
	}
	signature := func(f *model.Func) {
		scope := params.Fresh()
		name(scope, f.Params)
		name(scope, f.Results)
	}
	for _, t := range l.Types {
		if scopes[t] = structs.Fresh(); t.Go == nil {
			scopes[t] = errors.Fresh()
		}
		if name(scopes[t], t.Fields); t.Kind == model.Callback {
			signature(t.Func)
		}
	}
	for _, f := range l.Funcs {
		signature(f)
	}
	return scopes
}
