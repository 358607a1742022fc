package python

import (
	"fmt"
	"go/constant"
	"slices"
	"strconv"
	"strings"
	"text/template"
	"unicode/utf8"

	"graft/internal/bind/kit"
	"graft/internal/bind/model"
)

const (
	keywords = `False None True and as assert async await break class continue def del elif else except finally for from global
		if import in is lambda nonlocal not or pass raise return try while with yield`
	reserved = `GoError GoPanic BindingError cutover graft_mode graft_set_mode graft_live_handles annotations`
)

// names is what a library's parts are called in Python.
type names struct {
	job         *kit.Job
	support     string    // the private package
	short, full kit.Names // in its own scope, and as the glue reports it
	docs        kit.Names
	used        map[string]bool // by anything, anywhere
}

func newNames(job *kit.Job, standard []string) *names {
	n := &names{job: job, short: kit.Names{}, full: kit.Names{}, docs: kit.Names{}, used: map[string]bool{}}
	members := n.short.NameFields(job.Library, keywords, "args with_traceback add_note go_type", keywords)
	for _, f := range job.Funcs {
		scope := model.NewScope(keywords)
		if f.Context() {
			scope = model.NewScope(keywords, "timeout cancel")
		}
		for _, p := range f.Params {
			name := model.Snake(p.Name)
			if strings.HasPrefix(name, "_") { // as the module's own helpers do
				name = "arg" + name
			}
			n.short[p] = scope.Take(name)
		}
	}
	for key, name := range n.short {
		n.full[key] = name
	}
	modules := model.NewScope(keywords, "dist", strings.Join(standard, " "))
	for _, p := range job.Packages {
		n.short[p] = modules.Take(p.Name)
		n.namePackage(p, members)
	}
	n.support = "_" + job.Name + "_go"
	for _, name := range n.short {
		n.used[name] = true
	}
	return n
}

func (n *names) namePackage(p *model.Package, members map[*model.Type]model.Scope) {
	scope := model.NewScope(keywords, reserved)
	take := func(key any, name string) {
		n.short[key] = scope.Take(name)
		n.full[key] = n.short[p] + "." + n.short[key]
	}
	for _, f := range p.Funcs {
		take(f, model.Snake(f.Name))
	}
	for _, e := range p.Errors {
		take(e, model.ASCII(e.Name))
	}
	for _, t := range p.Types {
		take(t, model.ASCII(t.Name))
		for i, f := range t.Methods {
			switch {
			case !isClass(t):
				take(f, model.Snake(t.Name)+"_"+model.Snake(f.Name))
				continue
			case f.Role == model.New:
				n.short[f] = "__new__"
			case f.Role == model.Setter:
				n.short[f] = n.short[t.Methods[i-1]]
			default:
				n.short[f] = members[t].Take(model.Snake(f.Name))
			}
			n.full[f] = n.full[t] + "." + n.short[f]
		}
	}
	for _, c := range p.Constants {
		take(c, model.Upper(c.Name))
	}
	for _, f := range functionsOf(p) { // the form from which `inspect` takes a built-in function's signature
		n.docs[f] = fmt.Sprintf("%s(%s)\n--\n\n%s", n.short[f], n.parameters(f, nil), strings.ToValidUTF8(f.Doc, "?"))
	}
}

func isClass(t *model.Type) bool { return t.Class() || t.Kind == model.Struct }

// functionsOf returns a module's functions. Python's own types have no room for Go's methods, so those are among them.
func functionsOf(p *model.Package) []*model.Func {
	funcs := slices.Clone(p.Funcs)
	for _, t := range p.Types {
		if !isClass(t) {
			funcs = append(funcs, t.Methods...)
		}
	}
	return funcs
}

// parameters returns what stands between a def's brackets, with types if m is given.
func (n *names) parameters(f *model.Func, m *module) string {
	var list []string
	add := func(name string, annotation func() string, otherwise string) {
		switch {
		case m != nil && otherwise != "":
			name += ": " + annotation() + " = " + otherwise
		case m != nil:
			name += ": " + annotation()
		case otherwise != "":
			name += "=" + otherwise
		}
		list = append(list, name)
	}
	params := f.Params
	if f.Role == model.New {
		list = []string{"cls"}
	} else if f.Owner != nil && isClass(f.Owner) {
		list, params = []string{"self"}, f.Arguments()
	}
	for i, p := range params {
		if f.Variadic && i == len(params)-1 {
			add("*"+n.short[p], func() string { return m.item(p.Type) }, "")
		} else {
			add(n.short[p], func() string { return m.in(p.Type) }, "")
		}
	}
	if f.Context() {
		if !f.Variadic {
			list = append(list, "*")
		}
		add("timeout", func() string { return m.builtin("float") + " | _datetime.timedelta | None" }, "None")
		add("cancel", func() string { return "_go.Cancel | None" }, "None")
	}
	return strings.Join(list, ", ")
}

func (n *names) functions() template.FuncMap {
	return template.FuncMap{
		"name":    func(key any) string { return n.short[key] },
		"full":    func(key any) string { return n.full[key] },
		"isClass": isClass, "doc": docstring, "literal": literal, "closer": closer,
		"decorator": func(f *model.Func) string {
			return map[model.Role]string{model.Getter: "@_builtins.property", model.Setter: "@" + n.short[f] + ".setter"}[f.Role]
		},
		"forward": func(f *model.Func) string {
			var list []string
			for _, p := range f.Params {
				list = append(list, n.short[p])
			}
			if f.Variadic {
				list[len(list)-1] = "*" + list[len(list)-1]
			}
			if f.Context() {
				list = append(list, "timeout=timeout", "cancel=cancel")
			}
			return strings.Join(list, ", ")
		},
	}
}

// closer returns the method that lets a handle stand in a `with`, or nil.
func closer(t *model.Type) *model.Func {
	for _, f := range t.Methods {
		if t.Class() && f.Role == model.Method && f.Name == "Close" && len(f.Params) == 1 {
			return f
		}
	}
	return nil
}

// escape returns text as it stands between double quotes. A byte that is not UTF-8 becomes its surrogate.
func escape(text string) string {
	var b strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if quoted := strconv.Quote(string(r)); size == 1 && r == utf8.RuneError {
			fmt.Fprintf(&b, `\udc%02x`, text[0])
		} else {
			b.WriteString(quoted[1 : len(quoted)-1])
		}
		text = text[size:]
	}
	return b.String()
}

func docstring(text string, depth int) string {
	indent := strings.Repeat("    ", depth)
	lines := strings.Split(strings.ReplaceAll(text, "\t", "    "), "\n")
	for i, line := range lines {
		if lines[i] = escape(line); i > 0 && line != "" {
			lines[i] = indent + lines[i]
		}
	}
	if len(lines) > 1 {
		lines = append(lines, indent)
	}
	return indent + `"""` + strings.Join(lines, "\n") + `"""`
}

func literal(c *model.Constant) string {
	switch c.Kind {
	case model.Bool:
		return model.Camel(c.Value.String())
	case model.String:
		return `"` + escape(constant.StringVal(c.Value)) + `"`
	case model.Duration:
		return "_go.to_duration(" + c.Number() + ")"
	}
	return c.Number()
}
