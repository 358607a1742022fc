// Package model describes Go packages as a binding sees them, with nothing of any host language. Names are still Go's.
package model

import (
	"crypto/sha256"
	"fmt"
	"go/constant"
	"go/token"
	"go/types"
	"io"
	"strconv"
	"strings"
)

// Library is the packages of one binding, which share a Go runtime.
type Library struct {
	Name     string // the first package's
	Packages []*Package
	// These are numbered by their place, for all packages together.
	Types  []*Type
	Funcs  []*Func
	Errors []*Error

	Skipped []Skipped

	spelling map[*types.TypeName]*types.TypeName // an exported alias for each type that has no other name outside
}

// Package becomes one module of the host's.
type Package struct {
	Name, Path, Doc string
	Constants       []*Constant
	Funcs           []*Func // without methods
	Types           []*Type // that have a name: its own, and those from elsewhere that it was the first to mention
	Errors          []*Error
}

// Kind is how a value crosses.
type Kind string

// The kinds. Their values are those of enum graft_kind.
const (
	Bool     Kind = "BOOL"
	Int      Kind = "INT"
	Uint     Kind = "UINT"
	Float    Kind = "FLOAT"
	Duration Kind = "DURATION"
	Time     Kind = "TIME"
	String   Kind = "STRING"
	Bytes    Kind = "BYTES"
	List     Kind = "LIST"
	Map      Kind = "MAP"
	Pointer  Kind = "POINTER" // to a value, which may be absent
	Struct   Kind = "STRUCT"
	Handle   Kind = "HANDLE"
	Iterator Kind = "ITERATOR"
	Callback Kind = "CALLBACK"
	Any      Kind = "ANY"
	Fault    Kind = "FAULT" // an error that is a value, and crosses as its text
)

// Type is a Go type that can cross.
type Type struct {
	Index int
	Kind  Kind
	Go    types.Type

	// Name is unique in Package. Structs, handles' classes and Go's named types have one.
	Name, Doc string
	Package   *Package

	Bits   int
	Fixed  bool // an array of Length
	Length int
	Key    *Type
	// Item is what a list, map or pointer holds. For a handle it is the class: itself, or *T for a T that is not a pointer.
	Item    *Type
	Fields  []*Field
	Func    *Func   // a callback's signature, or what steps an iterator
	Methods []*Func // with a handle's constructor, getters and setters
}

// Class reports whether t is the type of a host's objects.
func (t *Type) Class() bool { return t.Kind == Handle && t.Item == t }

// Interface reports whether t is a handle that takes an object of any class that has its methods.
func (t *Type) Interface() bool { return t.Kind == Handle && types.IsInterface(t.Go) }

// Stringer returns the method that gives an object's text, or nil.
func (t *Type) Stringer() *Func {
	for _, f := range t.Methods {
		if t.Class() && f.Role == Method && f.Name == "String" && len(f.Params) == 1 && len(f.Results) == 1 && f.Results[0].Type.Kind == String {
			return f
		}
	}
	return nil
}

// Numeric reports whether t takes a fixed, small room in a message and in a host.
func (t *Type) Numeric() bool {
	return t.Kind == Bool || t.Kind == Int || t.Kind == Uint || t.Kind == Float
}

// Holds reports whether t, or any type within it, passes a test. It does not look inside handles.
func (t *Type) Holds(test func(*Type) bool) bool { return t.holds(test, map[*Type]bool{}) }

func (t *Type) holds(test func(*Type) bool, seen map[*Type]bool) bool {
	if t == nil || seen[t] {
		return false
	}
	if seen[t] = true; test(t) {
		return true
	}
	for _, f := range t.Fields {
		if f.Type.holds(test, seen) {
			return true
		}
	}
	return t.Kind != Handle && (t.Key.holds(test, seen) || t.Item.holds(test, seen))
}

// Field is a field, a parameter or a result.
type Field struct {
	Name, Doc string
	Type      *Type
	// Changeable is a parameter whose changes Go can send back.
	Changeable bool
}

// Role is what a Func does in Go.
type Role int

// The roles.
const (
	Function  Role = iota
	Method         // its first parameter is the receiver, as for getters and setters
	Variable       // reads a package's variable
	Getter         // reads a handle's field
	Setter         // writes it; Name is the field's
	New            // makes a handle's zero value
	Next           // steps an iterator: its results are those of an item
	Signature      // is a callback's, and has no index
)

// Func is something that a host can call.
type Func struct {
	Index     int
	Role      Role
	Name, Doc string
	Object    types.Object // of a function or variable
	Package   *Package
	Owner     *Type // whose method it is
	// A context and a last error are not among these.
	Params, Results []*Field
	Variadic        bool
	ContextAt       int        // among Go's parameters, or -1
	Fails           types.Type // of the last result, if that is an error
}

// Context reports whether f takes a timeout.
func (f *Func) Context() bool { return f.ContextAt >= 0 }

// Talks reports whether the host has to attend to f while it runs.
func (f *Func) Talks() bool {
	return f.Context() || f.Role == Next || anyOf(f.Params, func(p *Field) bool { return p.Type.Kind == Callback })
}

// Changes reports whether f has a changeable parameter.
func (f *Func) Changes() bool { return anyOf(f.Params, func(p *Field) bool { return p.Changeable }) }

// Numeric reports whether f takes and returns only a few numbers.
func (f *Func) Numeric() bool {
	other := func(p *Field) bool { return !p.Type.Numeric() }
	return !f.Talks() && !anyOf(f.Params, other) && !anyOf(f.Results, other) && max(len(f.Params), len(f.Results)) <= 8
}

// Cuttable reports whether legacy code can be cut over to f: all that it takes and returns can be copied and compared.
func (f *Func) Cuttable() bool {
	live := func(p *Field) bool {
		return p.Type.Holds(func(t *Type) bool { return t.Kind == Handle || t.Kind == Iterator || t.Kind == Callback })
	}
	return f.Role == Function && !anyOf(f.Params, live) && !anyOf(f.Results, live)
}

// Snake returns f's name in snake case, with set_ before a setter's.
func (f *Func) Snake() string {
	if f.Role == Setter {
		return "set_" + Snake(f.Name)
	}
	return Snake(f.Name)
}

// Arguments returns the parameters without a receiver.
func (f *Func) Arguments() []*Field {
	if f.Role == Method || f.Role == Getter || f.Role == Setter {
		return f.Params[1:]
	}
	return f.Params
}

func anyOf(fields []*Field, test func(*Field) bool) bool {
	for _, f := range fields {
		if test(f) {
			return true
		}
	}
	return false
}

// Constant is written into each host's module as a literal.
type Constant struct {
	Name, Doc string
	Kind      Kind // Bool, Int, Float, String or Duration
	Value     constant.Value
}

// Number returns an Int, a Duration's nanoseconds or a Float as a literal that C, Perl and Python all read alike.
func (c *Constant) Number() string {
	if c.Kind != Float {
		return constant.ToInt(c.Value).ExactString()
	}
	v, _ := constant.Float64Val(c.Value)
	text := strconv.FormatFloat(v, 'g', -1, 64)
	if !strings.ContainsAny(text, ".e") {
		text += ".0"
	}
	return text
}

// Error is a sentinel or an error type, against which an exception can be matched.
type Error struct {
	Index     int
	Name, Doc string
	Object    types.Object
	Package   *Package
	// Fields is a struct that has no Go type: the exported fields of an error type, or `Value` if it is not a struct.
	Fields *Type
}

// Sentinel reports whether e is a variable.
func (e *Error) Sentinel() bool { _, ok := e.Object.(*types.Var); return ok }

// Timeout reports whether e is context.DeadlineExceeded.
func (e *Error) Timeout() bool {
	return e.Object.Pkg().Path() == "context" && e.Object.Name() == "DeadlineExceeded"
}

// Skipped is a symbol that cannot be bound.
type Skipped struct {
	Position     token.Position
	Name, Reason string
}

// Fingerprint sums up all that the halves of the binding must agree on. runtime is the source of their fixed parts.
func (l *Library) Fingerprint(runtime string) string {
	h := sha256.New()
	fmt.Fprintln(h, l.Name, runtime)
	for _, t := range l.Types {
		fmt.Fprintln(h, t.Kind, t.Go, t.Bits, t.Length)
		describe(h, t.Fields)
		if t.Func != nil {
			describe(h, t.Func.Params, t.Func.Results)
		}
	}
	for _, f := range l.Funcs {
		fmt.Fprintln(h, f.Role, f.Package.Path, f.Name, f.Context())
		describe(h, f.Params, f.Results)
	}
	for _, e := range l.Errors {
		fmt.Fprintln(h, e.Object)
	}
	return fmt.Sprintf("%x", h.Sum(nil)[:16])
}

func describe(w io.Writer, lists ...[]*Field) {
	for _, fields := range lists {
		for _, f := range fields {
			fmt.Fprint(w, f.Name, " ", f.Type.Kind, f.Type.Index, f.Changeable, ",")
		}
		fmt.Fprintln(w)
	}
}
