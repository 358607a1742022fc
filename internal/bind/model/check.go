package model

import (
	"cmp"
	"errors"
	"fmt"
	"go/types"
	"slices"
	"strings"
)

// place is where a type stands, on which it depends whether it can cross.
type place int

const (
	inner place = iota
	parameter
	result
)

var (
	errorType      = types.Universe.Lookup("error").Type()
	errorInterface = errorType.Underlying().(*types.Interface)
)

func isNamed(t types.Type, path string, names ...string) bool {
	named, ok := types.Unalias(t).(*types.Named)
	return ok && named.Obj().Pkg() != nil && named.Obj().Pkg().Path() == path && slices.Contains(names, named.Obj().Name())
}

func isContext(t types.Type) bool { return isNamed(t, "context", "Context") }

func isError(t types.Type) bool { return types.Identical(t, errorType) }

// isErrorType reports whether t or *t is an error, and t is not an interface.
func isErrorType(t types.Type) bool {
	return !types.IsInterface(t) && t.Underlying() != types.Typ[types.Invalid] && types.Implements(types.NewPointer(t), errorInterface)
}

func isByte(t types.Type) bool { return types.Identical(t, types.Typ[types.Byte]) }

// sequence returns the types that t yields, if it has the shape of an iter.Seq or iter.Seq2.
func sequence(t types.Type) (*types.Tuple, bool) {
	outer, ok := t.Underlying().(*types.Signature)
	if !ok || outer.Params().Len() != 1 || outer.Results().Len() != 0 {
		return nil, false
	}
	yield, ok := outer.Params().At(0).Type().(*types.Signature)
	if !ok || yield.Results().Len() != 1 || !types.Identical(yield.Results().At(0).Type(), types.Typ[types.Bool]) {
		return nil, false
	}
	return yield.Params(), yield.Params().Len() == 1 || yield.Params().Len() == 2
}

func show(t types.Type) string { return types.TypeString(t, (*types.Package).Name) }

// nameable returns why generated code cannot spell a type's name, or nil.
func (b *builder) nameable(name *types.TypeName) error {
	if name.Pkg() == nil || b.spelling[name] != nil {
		return nil
	}
	if !name.Exported() || name.Parent() != name.Pkg().Scope() {
		return fmt.Errorf("%s is not exported", show(name.Type()))
	}
	if path := "/" + name.Pkg().Path() + "/"; b.bound[name.Pkg()] == nil && (strings.Contains(path, "/internal/") || strings.Contains(path, "/vendor/")) {
		return fmt.Errorf("%s is in an internal package", show(name.Type()))
	}
	return nil
}

// check returns why a type cannot cross, or nil. within has the named types that are being checked around it.
func (b *builder) check(t types.Type, at place, within []types.Type) error {
	t = types.Unalias(t)
	if items, ok := sequence(t); ok {
		if at != result {
			return fmt.Errorf("%s is an iterator, which can only be a result", show(t))
		}
		return b.checkAll(items, within, false)
	}
	switch t := t.(type) {
	case *types.Named:
		return b.checkNamed(t, at, within)
	case *types.Basic:
		if t.Kind() == types.Invalid {
			return errors.New("its type does not compile")
		}
		if t.Info()&(types.IsBoolean|types.IsInteger|types.IsFloat|types.IsString) == 0 {
			return fmt.Errorf("%s has no counterpart in the hosts", t)
		}
	case *types.Pointer:
		return b.check(t.Elem(), inner, within)
	case *types.Slice:
		return b.check(t.Elem(), inner, within)
	case *types.Array:
		return b.check(t.Elem(), inner, within)
	case *types.Map:
		if key, ok := t.Key().Underlying().(*types.Basic); !ok || key.Info()&(types.IsInteger|types.IsString) == 0 || isNamed(t.Key(), "time", "Duration") {
			return fmt.Errorf("the keys of %s are neither strings nor integers", show(t))
		}
		if err := b.check(t.Key(), inner, within); err != nil {
			return err
		}
		return b.check(t.Elem(), inner, within)
	case *types.Struct:
		for f := range t.Fields() {
			if !f.Exported() {
				return fmt.Errorf("a struct that has no name has the unexported field %s", f.Name())
			}
			if err := b.check(f.Type(), inner, within); err != nil {
				return err
			}
		}
	case *types.Interface:
		if !t.Empty() {
			return fmt.Errorf("%s is an interface that has no name", show(t))
		}
	case *types.Signature:
		if at != parameter {
			return fmt.Errorf("%s is a func, which can only be a parameter", show(t))
		}
		return b.checkCallback(t, within)
	case *types.Chan:
		return fmt.Errorf("%s is a channel", show(t))
	default:
		return fmt.Errorf("%s is generic", show(t))
	}
	return nil
}

func (b *builder) checkAll(list *types.Tuple, within []types.Type, oneContext bool) error {
	for v := range list.Variables() {
		if oneContext && isContext(v.Type()) {
			oneContext = false
		} else if err := b.check(v.Type(), inner, within); err != nil {
			return err
		}
	}
	return nil
}

func (b *builder) checkCallback(t *types.Signature, within []types.Type) error {
	return cmp.Or(b.checkAll(t.Params(), within, true), b.checkAll(t.Results(), within, false))
}

func (b *builder) checkNamed(t *types.Named, at place, within []types.Type) error {
	if t.TypeParams() != nil {
		return fmt.Errorf("%s is generic", show(t))
	}
	if err := b.nameable(t.Obj()); err != nil {
		return err
	}
	switch under := t.Underlying().(type) {
	case *types.Struct:
		if isErrorType(t) {
			return fmt.Errorf("%s is an error type, which can only be the last result", show(t))
		}
		return nil // as a value, or else as a handle
	case *types.Interface:
		if isContext(t) {
			return errors.New("a context can only be a parameter, and only one")
		}
		if !under.IsMethodSet() {
			return fmt.Errorf("%s is a constraint", show(t))
		}
		return nil
	case *types.Pointer:
		return fmt.Errorf("%s is a named pointer", show(t))
	}
	if slices.Contains(within, types.Type(t)) {
		if _, ok := t.Underlying().(*types.Signature); ok {
			return fmt.Errorf("%s refers to itself", show(t))
		}
		return nil
	}
	if b.isOpaqueFunc(t, within) {
		return nil
	}
	return b.check(t.Underlying(), at, append(slices.Clip(within), t))
}

// isOpaqueFunc reports whether t is a named func that hosts only pass around, as they do options.
func (b *builder) isOpaqueFunc(t *types.Named, within []types.Type) bool {
	signature, ok := t.Underlying().(*types.Signature)
	_, iterates := sequence(t)
	return ok && !iterates && (b.returned[t.Obj()] || b.checkCallback(signature, append(slices.Clip(within), t)) != nil)
}

// isObject reports whether t is a named struct that hosts hold by a handle: it hides a field, has one that cannot cross, or has a lock.
func (b *builder) isObject(t types.Type) bool {
	named, ok := types.Unalias(t).(*types.Named)
	fields, isStruct := t.Underlying().(*types.Struct)
	if !ok || !isStruct || isNamed(t, "time", "Time") || named.TypeParams() != nil {
		return false
	}
	for f := range fields.Fields() {
		if !f.Exported() || b.check(f.Type(), inner, nil) != nil || isNamed(f.Type(), "sync", "Mutex", "RWMutex", "WaitGroup", "Once", "Map") {
			return true
		}
	}
	return false
}
