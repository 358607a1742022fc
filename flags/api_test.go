package flags_test

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"graft/flags"
)

// Whatever is exported is promised for good. So testdata/api.txt only grows, and only on purpose.
func TestTheAPIIsAsPromised(t *testing.T) {
	paths, err := filepath.Glob("*.go")
	same(t, err, nil)
	var api []string
	for _, path := range paths {
		if !strings.HasSuffix(path, "_test.go") {
			file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
			same(t, err, nil)
			api = append(api, exported(file)...)
		}
	}
	slices.Sort(api)
	if got := strings.Join(api, "\n") + "\n"; got != read(t, "testdata/api.txt") {
		t.Errorf("the API is not that of testdata/api.txt, but:\n%s", got)
	}

	// This one is an alias, so its members are declared elsewhere.
	attribute := reflect.TypeFor[flags.Attribute]()
	same(t, reflect.PointerTo(attribute).NumMethod(), 0)
	same(t, slices.ContainsFunc(reflect.VisibleFields(attribute), reflect.StructField.IsExported), false)
}

// exported returns a line for each exported name of a file.
func exported(file *ast.File) (lines []string) {
	add := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	ast.FileExports(file)
	ast.Inspect(file, func(node ast.Node) bool {
		switch n := node.(type) {
		case *ast.FuncDecl:
			name := n.Name.Name
			if n.Recv != nil {
				name = "(" + types.ExprString(n.Recv.List[0].Type) + ")." + name
			}
			add("func %s%s", name, strings.TrimPrefix(types.ExprString(n.Type), "func"))
			return false
		case *ast.TypeSpec:
			add("type %s %s", n.Name, types.ExprString(n.Type))
		case *ast.ValueSpec:
			line := fmt.Sprint("value ", n.Names)
			for _, value := range n.Values {
				line += " " + types.ExprString(value)
			}
			add("%s", line)
		}
		return true
	})
	return lines
}
