package model

import (
	"go/types"
)

func (b *builder) add(t *Type) *Type {
	t.Index, b.Types = len(b.Types), append(b.Types, t)
	if t.Go != nil {
		b.known.Set(t.Go, t)
	}
	return t
}

// declared returns the name by which a named type, or a pointer to one, is known outside its package.
func (b *builder) declared(t types.Type) *types.TypeName {
	if pointer, ok := t.(*types.Pointer); ok {
		t = types.Unalias(pointer.Elem())
	}
	named, ok := t.(*types.Named)
	if !ok {
		return nil
	}
	if alias := b.spelling[named.Obj()]; alias != nil {
		return alias
	}
	return named.Obj()
}

func (b *builder) own(t *Type) bool {
	name := b.declared(t.Go)
	return name != nil && b.bound[name.Pkg()] != nil
}

// name gives t its name and its package. hint is for a struct that has no name in Go.
func (b *builder) name(t *Type, hint string) {
	t.Package = b.current
	switch name := b.declared(t.Go); {
	case name == nil:
		t.Name = b.unique(hint, nil)
	case b.bound[name.Pkg()] != nil:
		t.Name, t.Doc, t.Package = name.Name(), b.docs.of(name), b.bound[name.Pkg()]
	default:
		t.Name, t.Doc = b.unique(name.Name(), name.Pkg()), b.docs.of(name)
	}
	t.Package.Types = append(t.Package.Types, t)
}

// describe returns the Type of a Go type that has passed check.
func (b *builder) describe(goType types.Type, hint string) *Type {
	goType = types.Unalias(goType)
	if t, ok := b.known.At(goType).(*Type); ok {
		return t
	}
	t := b.add(&Type{Go: goType})
	named, _ := goType.(*types.Named)
	pointer, _ := goType.(*types.Pointer)
	items, iterates := sequence(goType)
	switch {
	case isError(goType):
		t.Kind = Fault
	case isNamed(goType, "time", "Duration"):
		t.Kind, t.Bits = Duration, 64
	case isNamed(goType, "time", "Time"):
		t.Kind = Time
	case iterates:
		t.Kind = Iterator
		t.Func = b.stepper(t, items, hint)
	case b.isObject(goType):
		t.Kind = Handle
		t.Item = b.describe(types.NewPointer(goType), "")
	case pointer != nil && b.isObject(pointer.Elem()),
		named != nil && (types.IsInterface(named) && named.Underlying().(*types.Interface).NumMethods() > 0 || b.isOpaqueFunc(named, nil)):
		t.Kind, t.Item = Handle, t
		b.name(t, "")
	default:
		if fields, ok := goType.(*types.Struct); ok && fields.NumFields() == 0 {
			hint = "Empty"
		}
		if _, ok := goType.Underlying().(*types.Struct); ok || named != nil {
			b.name(t, hint)
			hint = t.Name
		}
		b.describeValue(t, hint)
	}
	return t
}

// Bindings are built for 64-bit machines.
var sizes = types.SizesFor("gc", "amd64")

func (b *builder) describeValue(t *Type, hint string) {
	list := func(item types.Type) {
		if t.Kind = Bytes; !isByte(item) {
			t.Kind = List
			t.Item = b.describe(item, hint+"Item")
		}
	}
	switch under := t.Go.Underlying().(type) {
	case *types.Basic:
		t.Kind, t.Bits = basicKind(under.Info()), 8*int(sizes.Sizeof(under))
	case *types.Slice:
		list(under.Elem())
	case *types.Array:
		t.Fixed, t.Length = true, int(under.Len())
		list(under.Elem())
	case *types.Map:
		t.Kind = Map
		t.Key, t.Item = b.describe(under.Key(), ""), b.describe(under.Elem(), hint+"Item")
	case *types.Pointer:
		t.Kind = Pointer
		t.Item = b.describe(under.Elem(), hint)
	case *types.Struct:
		t.Kind = Struct
		for f := range under.Fields() {
			t.Fields = append(t.Fields, &Field{Name: f.Name(), Doc: b.docs.of(f), Type: b.describe(f.Type(), hint+f.Name())})
		}
	case *types.Interface:
		t.Kind = Any
	case *types.Signature:
		t.Kind, t.Func = Callback, &Func{Role: Signature, Name: hint, Package: b.current}
		b.fill(t.Func, under)
	}
}

func basicKind(info types.BasicInfo) Kind {
	switch {
	case info&types.IsBoolean != 0:
		return Bool
	case info&types.IsUnsigned != 0:
		return Uint
	case info&types.IsInteger != 0:
		return Int
	case info&types.IsFloat != 0:
		return Float
	}
	return String
}
