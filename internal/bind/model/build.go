package model

import (
	"cmp"
	"errors"
	"fmt"
	"go/constant"
	"go/token"
	"go/types"
	"math"
	"slices"

	"golang.org/x/tools/go/packages"
	"golang.org/x/tools/go/types/typeutil"
)

// Root is a package to bind, loaded with the syntax and types of all that it imports.
type Root struct {
	*packages.Package
	As string // its name in the hosts
}

type builder struct {
	*Library
	files   *token.FileSet
	docs    *docs
	bound   map[*types.Package]*Package
	current *Package // which gets the types from elsewhere that are met
	known   typeutil.Map
	taken   map[*Package]map[string]bool // names
	// returned has the named func types that a bound function returns, as options are. They are handles, not callbacks.
	returned map[*types.TypeName]bool
}

// Build describes packages.
func Build(roots []Root) *Library {
	b := &builder{
		Library: &Library{Name: roots[0].As, spelling: map[*types.TypeName]*types.TypeName{}},
		files:   roots[0].Fset, docs: newDocs(roots),
		bound: map[*types.Package]*Package{}, taken: map[*Package]map[string]bool{}, returned: map[*types.TypeName]bool{},
	}
	for _, root := range roots {
		p := &Package{Name: root.As, Path: root.PkgPath, Doc: packageDoc(root.Package)}
		b.Packages, b.bound[root.Types], b.taken[p] = append(b.Packages, p), p, map[string]bool{}
		for _, object := range exported(root.Types) {
			b.taken[p][object.Name()] = true
			b.survey(object)
		}
	}
	for _, root := range roots {
		b.current = b.bound[root.Types]
		for _, object := range exported(root.Types) {
			b.skip(object, "", b.symbol(object))
		}
	}
	b.addMethods(func(t *Type) bool { return b.own(t) })
	// Types from elsewhere get their methods too. Those that only such methods mention are opaque, or a binding would soon
	// hold most of the standard library.
	mentioned := len(b.Types)
	b.addMethods(func(t *Type) bool { return !b.own(t) && t.Index < mentioned })
	b.addCommonSentinels(roots)
	slices.SortStableFunc(b.Skipped, func(x, y Skipped) int {
		return cmp.Or(cmp.Compare(x.Position.Filename, y.Position.Filename), x.Position.Line-y.Position.Line)
	})
	return b.Library
}

func exported(p *types.Package) (objects []types.Object) {
	for _, name := range p.Scope().Names() {
		if token.IsExported(name) {
			objects = append(objects, p.Scope().Lookup(name))
		}
	}
	return objects
}

// survey notes what must be known before any type is described.
func (b *builder) survey(object types.Object) {
	named, _ := types.Unalias(object.Type()).(*types.Named)
	switch object := object.(type) {
	case *types.TypeName:
		if object.IsAlias() && named != nil && named.TypeArgs() == nil && b.nameable(named.Obj()) != nil {
			b.spelling[named.Obj()] = object
		}
	case *types.Func:
		for result := range object.Signature().Results().Variables() {
			if named, ok := types.Unalias(result.Type()).(*types.Named); ok {
				b.returned[named.Obj()] = true
			}
		}
	}
}

func (b *builder) skip(object types.Object, owner string, reason error) {
	if reason != nil {
		b.Skipped = append(b.Skipped, Skipped{b.files.Position(object.Pos()), b.current.Name + "." + owner + object.Name(), reason.Error()})
	}
}

func (b *builder) symbol(object types.Object) error {
	switch object := object.(type) {
	case *types.Const:
		return b.constant(object)
	case *types.Var:
		if types.Implements(object.Type(), errorInterface) {
			b.addError(object, object.Name())
			return nil
		}
		return b.addFunc(&Func{Role: Variable, Object: object}, object, reader(object.Type(), b.isObject(object.Type())))
	case *types.Func:
		return b.addFunc(&Func{Role: Function, Object: object}, object, object.Signature())
	case *types.TypeName:
		if generic, ok := object.Type().(interface{ TypeParams() *types.TypeParamList }); ok && generic.TypeParams() != nil {
			return errors.New("it is generic")
		}
		if isErrorType(object.Type()) {
			b.addError(object, object.Name())
			if _, ok := object.Type().Underlying().(*types.Struct); ok {
				b.skipMethods(object, "hosts get an error as an exception", "Error", "Unwrap", "Is", "As")
				return nil
			}
		}
		at := parameter
		if _, iterates := sequence(object.Type()); iterates {
			at = result
		}
		if err := b.check(object.Type(), at, nil); err != nil {
			return err
		}
		switch b.describe(object.Type(), object.Name()).Kind {
		case Time, Duration:
			b.skipMethods(object, "hosts have times and durations of their own")
		case Callback, Iterator:
			b.skipMethods(object, "hosts have funcs and iterators of their own")
		}
	}
	return nil
}

// skipMethods lists the methods of a type that hosts never hold as Go's.
func (b *builder) skipMethods(name *types.TypeName, reason string, except ...string) {
	if name.IsAlias() {
		return
	}
	for selection := range types.NewMethodSet(types.NewPointer(name.Type())).Methods() {
		if method := selection.Obj(); method.Exported() && !slices.Contains(except, method.Name()) {
			b.skip(method, name.Name()+".", errors.New(reason))
		}
	}
}

func (b *builder) constant(object *types.Const) error {
	c := &Constant{Name: object.Name(), Doc: b.docs.of(object), Value: object.Val()}
	basic, _ := object.Type().Underlying().(*types.Basic)
	switch {
	case basic == nil || basic.Info()&types.IsComplex != 0 || c.Value.Kind() == constant.Unknown:
		return errors.New("it is neither a real number, a string nor a bool")
	case isNamed(object.Type(), "time", "Duration"):
		c.Kind = Duration
	case basic.Info()&types.IsBoolean != 0:
		c.Kind = Bool
	case basic.Info()&types.IsString != 0:
		c.Kind = String
	case basic.Info()&types.IsInteger != 0:
		_, signed := constant.Int64Val(c.Value)
		if _, unsigned := constant.Uint64Val(c.Value); !signed && !unsigned {
			return errors.New("it does not fit in 64 bits")
		}
		c.Kind = Int
	default:
		if v, _ := constant.Float64Val(c.Value); math.IsInf(v, 0) {
			return errors.New("it does not fit in a float64")
		}
		c.Kind = Float
	}
	b.current.Constants = append(b.current.Constants, c)
	return nil
}

func (b *builder) addError(object types.Object, name string) {
	e := &Error{Index: len(b.Errors), Name: name, Doc: b.docs.of(object), Object: object, Package: b.current}
	e.Fields = b.add(&Type{Kind: Struct})
	b.Errors, b.current.Errors = append(b.Errors, e), append(b.current.Errors, e)
	if e.Sentinel() {
		return
	}
	// An exception owns no handles, since nothing would free those of a match that the host ignores.
	offer := func(name, doc string, t types.Type) {
		if b.check(t, inner, nil) == nil && !b.describe(t, e.Name+name).Holds(isHandle) {
			e.Fields.Fields = append(e.Fields.Fields, &Field{Name: name, Doc: doc, Type: b.describe(t, "")})
		}
	}
	switch t := object.Type().Underlying().(type) {
	case *types.Struct:
		for f := range t.Fields() {
			if f.Exported() {
				offer(f.Name(), b.docs.of(f), f.Type())
			}
		}
	default:
		offer("Value", "", t)
	}
}

func isHandle(t *Type) bool { return t.Kind == Handle }

// addCommonSentinels gives the first package the errors that any function may return without declaring them.
func (b *builder) addCommonSentinels(roots []Root) {
	b.current = b.Packages[0]
	for _, common := range [][2]string{{"context", "Canceled"}, {"context", "DeadlineExceeded"}, {"io", "EOF"}} {
		if !slices.ContainsFunc(roots, func(r Root) bool { return r.PkgPath == common[0] }) {
			object := types.NewVar(token.NoPos, types.NewPackage(common[0], common[0]), common[1], errorType)
			b.addError(object, b.unique(common[1], object.Pkg()))
			b.Errors[len(b.Errors)-1].Doc = fmt.Sprintf("Go's %s.%s.", common[0], common[1])
		}
	}
}

// unique takes a name in the current package for something that it does not declare.
func (b *builder) unique(name string, from *types.Package) string {
	taken := b.taken[b.current]
	if taken[name] && from != nil {
		name = Camel(from.Name()) + name
	}
	for base, n := name, 2; taken[name]; n++ {
		name = fmt.Sprint(base, n)
	}
	taken[name] = true
	return name
}
