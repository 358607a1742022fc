package perl

import (
	"fmt"
	"go/doc/comment"
	"strings"

	"graft/internal/bind/model"
)

var podEscapes = strings.NewReplacer("<", "E<lt>", ">", "E<gt>")

// pod returns a doc comment as paragraphs. What Go indents is verbatim in both.
func pod(text string) string {
	printer := comment.Printer{TextCodePrefix: "    ", TextWidth: 100}
	paragraphs := strings.Split(strings.TrimRight(string(printer.Text(new(comment.Parser).Parse(text))), "\n"), "\n\n")
	for i, p := range paragraphs {
		if !strings.HasPrefix(p, " ") {
			paragraphs[i] = strings.ReplaceAll("\n"+podEscapes.Replace(p), "\n=", "\nE<61>")[1:]
		}
	}
	return strings.Join(paragraphs, "\n\n")
}

var words = map[model.Kind]string{
	model.Bool: "boolean", model.Float: "number", model.String: "string", model.Bytes: "bytes", model.Any: "any scalar, array or hash",
	model.Duration: "seconds", model.Time: "seconds since 1970", model.Fault: "error's text, or undef", model.Struct: "hash", model.Handle: "object",
}

func (n *names) describe(t *model.Type) string {
	switch {
	case t.Kind == model.Handle:
		return n.full[t.Item] + " object"
	case t.Name != "" && (t.Item != nil || t.Kind == model.Struct || t.Kind == model.Callback):
		return n.full[t]
	}
	return n.shape(t)
}

func (n *names) shape(t *model.Type) string {
	switch t.Kind {
	case model.Int, model.Uint:
		return fmt.Sprint(strings.ToLower(string(t.Kind)), t.Bits)
	case model.List:
		return "array of " + n.describe(t.Item)
	case model.Map:
		return "hash of " + n.describe(t.Item)
	case model.Pointer:
		return n.describe(t.Item) + ", or undef"
	case model.Iterator:
		return "iterator of (" + n.list(t.Func.Results) + ")"
	case model.Callback:
		return "sub that takes (" + n.list(t.Func.Params) + ") and returns (" + n.list(t.Func.Results) + ")"
	}
	return words[t.Kind]
}

func (n *names) list(fields []*model.Field) string {
	list := make([]string, len(fields))
	for i, f := range fields {
		list[i] = n.describe(f.Type)
	}
	return strings.Join(list, "; ")
}

// synopsis returns a call and the types of its variables, as a verbatim paragraph.
func (n *names) synopsis(f *model.Func) string {
	var notes string
	variables := func(fields []*model.Field, variadic bool) string {
		list := make([]string, len(fields))
		for i, field := range fields {
			if list[i] = "$" + n.short[field]; variadic && i == len(fields)-1 {
				list[i] = "@" + n.short[field]
			}
			notes += fmt.Sprintf("\n    # %s: %s", list[i], n.describe(field.Type))
		}
		return strings.Join(list, ", ")
	}
	var call string
	switch {
	case f.Role == model.New:
		call = n.full[f.Owner] + "->" + n.short[f]
	case f.Owner != nil && f.Owner.Class():
		call = "$" + model.Snake(f.Owner.Name) + "->" + n.short[f] + "(" + variables(f.Arguments(), f.Variadic) + ")"
	default:
		call = n.full[f] + "(" + variables(f.Params, f.Variadic) + ")"
	}
	if results := variables(f.Results, false); len(f.Results) > 1 {
		call = "my (" + results + ") = " + call
	} else if results != "" {
		call = "my " + results + " = " + call
	}
	if f.Fails != nil {
		notes += "\n    # throws"
	}
	return "    " + call + ";" + notes
}
