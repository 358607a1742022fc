package model

import (
	"cmp"
	"errors"
	"fmt"
	"go/token"
	"go/types"
)

func tuple(name string, t types.Type) *types.Tuple {
	return types.NewTuple(types.NewParam(token.NoPos, nil, name, t))
}

// reader returns the signature of a function that reads a variable or field. An object is read in place, not copied.
func reader(t types.Type, object bool) *types.Signature {
	if object {
		t = types.NewPointer(t)
	}
	return types.NewSignatureType(nil, nil, nil, nil, tuple("", t), false)
}

// failure returns the type of the last result if that is an error which can be nil.
func (f *Func) failure(results *types.Tuple) types.Type {
	if results.Len() == 0 || f.Role == Variable || f.Role == Getter || f.Role == New || f.Role == Next && results.Len() == 1 {
		return nil
	}
	last := results.At(results.Len() - 1).Type()
	_, pointer := last.Underlying().(*types.Pointer)
	if isError(last) || f.Role != Signature && f.Role != Next && (pointer || types.IsInterface(last)) && types.Implements(last, errorInterface) {
		return last
	}
	return nil
}

func (b *builder) checkFunc(f *Func, s *types.Signature) error {
	if s.TypeParams() != nil {
		return errors.New("it is generic")
	}
	context, at := false, parameter
	if f.Role == Setter {
		at = inner
	}
	for i := range s.Params().Len() {
		p := s.Params().At(i)
		if isContext(p.Type()) && !context && f.Role != Setter {
			context = true
		} else if err := b.check(p.Type(), at, nil); err != nil {
			return fmt.Errorf("parameter %s: %w", cmp.Or(p.Name(), fmt.Sprint(i+1)), err)
		}
	}
	for i := range s.Results().Len() {
		if i == s.Results().Len()-1 && f.failure(s.Results()) != nil {
			break
		}
		if err := b.check(s.Results().At(i).Type(), result, nil); err != nil {
			return err
		}
	}
	return nil
}

// fill describes the parameters and results of a signature that has been checked.
func (b *builder) fill(f *Func, s *types.Signature) {
	hint := f.Name
	if f.Owner != nil {
		hint = f.Owner.Name + hint
	}
	field := func(v *types.Var, otherwise string) *Field {
		name := v.Name()
		if name == "" || name == "_" {
			name = otherwise
		}
		return &Field{Name: name, Type: b.describe(v.Type(), hint+Camel(name))}
	}
	f.ContextAt, f.Variadic, f.Fails = -1, s.Variadic(), f.failure(s.Results())
	for i := range s.Params().Len() {
		if v := s.Params().At(i); isContext(v.Type()) {
			f.ContextAt = i
		} else {
			f.Params = append(f.Params, field(v, fmt.Sprint("arg", i+1)))
		}
	}
	if f.Variadic && f.Params[len(f.Params)-1].Type.Kind == Bytes { // each is a number
		last := f.Params[len(f.Params)-1]
		last.Type = b.add(&Type{Kind: List, Item: b.describe(types.Typ[types.Byte], "")})
		last.Type.Go = types.NewSlice(types.Typ[types.Byte])
	}
	count := s.Results().Len()
	if f.Fails != nil {
		count--
	}
	for i := range count {
		otherwise := "result"
		if count > 1 {
			otherwise = fmt.Sprint("result", i+1)
		}
		f.Results = append(f.Results, field(s.Results().At(i), otherwise))
	}
}

// addFunc adds f, which stands for object, or returns why it cannot be bound. A receiver is already among its parameters.
func (b *builder) addFunc(f *Func, object types.Object, s *types.Signature) error {
	if err := b.checkFunc(f, s); err != nil {
		return err
	}
	f.Name, f.Doc, f.Package = object.Name(), b.docs.of(object), b.current
	b.fill(f, s)
	f.Index, b.Funcs = len(b.Funcs), append(b.Funcs, f)
	if f.Owner == nil {
		b.current.Funcs = append(b.current.Funcs, f)
	} else {
		f.Owner.Methods = append(f.Owner.Methods, f)
	}
	for i, p := range f.Params {
		spread := f.Variadic && i == len(f.Params)-1
		p.Changeable = f.Role <= Method && !spread && changeable(p.Type, f.Role == Method && i == 0)
	}
	return nil
}

// changeable reports whether Go's changes to an argument can be sent back. A map's are not unless it is the receiver: Go may
// have kept it, and reading one that a goroutine writes would end the process.
func changeable(t *Type, receiver bool) bool {
	if t.Kind == Pointer {
		if t = t.Item; t.Kind != Struct && t.Kind != List && t.Kind != Map && t.Kind != Bytes {
			return false
		}
	} else if t.Fixed || t.Kind != List && t.Kind != Bytes && (t.Kind != Map || !receiver) {
		return false
	}
	// What `any` holds, or whether a handle is the same, is not known until it has crossed.
	return !t.Holds(func(t *Type) bool { return t.Kind == Handle || t.Kind == Any })
}

// stepper returns the function that steps an iterator. An error as the second of a pair is raised.
func (b *builder) stepper(t *Type, items *types.Tuple, hint string) *Func {
	f := &Func{Role: Next, Name: hint, Package: b.current, Params: []*Field{{Name: "self", Type: t}}}
	b.fill(f, types.NewSignatureType(nil, nil, nil, nil, items, false))
	for i, item := range f.Results {
		item.Name = [][]string{{"item"}, {"key", "value"}}[len(f.Results)-1][i]
	}
	f.Index, b.Funcs = len(b.Funcs), append(b.Funcs, f)
	return f
}

// addMethods gives their methods to the named types that pass a test, those that it meets on the way included.
func (b *builder) addMethods(wanted func(*Type) bool) {
	for i := 0; i < len(b.Types); i++ {
		t := b.Types[i]
		if t.Name == "" || t.Kind == Callback || t.Kind == Any || b.declared(t.Go) == nil || !wanted(t) {
			continue
		}
		b.current = t.Package
		note := func(object types.Object, reason error) {
			if b.own(t) {
				b.skip(object, t.Name+".", reason)
			}
		}
		receiver := t.Go
		if t.Kind != Handle {
			receiver = types.NewPointer(t.Go)
		}
		for selection := range types.NewMethodSet(receiver).Methods() {
			if method := selection.Obj(); method.Exported() {
				note(method, b.addMethod(t, method.(*types.Func)))
			}
		}
		if pointer, ok := t.Go.(*types.Pointer); ok {
			b.addFields(t, pointer.Elem().Underlying().(*types.Struct), note)
		}
	}
}

func (b *builder) addMethod(t *Type, method *types.Func) error {
	self := t
	if t.Kind != Handle && types.NewMethodSet(t.Go).Lookup(method.Pkg(), method.Name()) == nil {
		self = b.describe(types.NewPointer(t.Go), "")
		if t.Kind != Struct && !changeable(self, true) {
			return fmt.Errorf("it changes a %s in place, and hosts have only a copy", t.Name)
		}
	}
	return b.addFunc(&Func{Role: Method, Owner: t, Params: []*Field{{Name: "self", Type: self}}}, method, method.Signature())
}

// addFields gives a handle a constructor, and a getter and a setter for each exported field.
func (b *builder) addFields(t *Type, fields *types.Struct, note func(types.Object, error)) {
	_ = b.addFunc(&Func{Role: New, Owner: t}, types.NewVar(token.NoPos, nil, "New", t.Go), reader(t.Go, false))
	t.Methods[len(t.Methods)-1].Doc = fmt.Sprintf("New returns Go's zero %s.", t.Name)
	for field := range fields.Fields() {
		if !field.Exported() {
			continue
		}
		self := func() []*Field { return []*Field{{Name: "self", Type: t}} }
		object := b.isObject(field.Type())
		err := b.check(field.Type(), inner, nil)
		if err == nil {
			err = b.addFunc(&Func{Role: Getter, Owner: t, Params: self()}, field, reader(field.Type(), object))
		}
		if err == nil && !object {
			setter := types.NewSignatureType(nil, nil, nil, tuple("value", field.Type()), nil, false)
			err = b.addFunc(&Func{Role: Setter, Owner: t, Params: self()}, field, setter)
		}
		note(field, err)
	}
}
