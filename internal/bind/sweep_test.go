//go:build linux

package bind

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"

	"graft/internal/bind/golib"
	"graft/internal/bind/model"
)

type importer map[string]*types.Package

func (i importer) Import(path string) (*types.Package, error) {
	if i[path] == nil {
		return nil, fmt.Errorf("%s was not loaded", path)
	}
	return i[path], nil
}

// TestStandardLibrary binds each package of the standard library, and package edges, as far as Go that type-checks: alone,
// and all together.
func TestStandardLibrary(t *testing.T) {
	t.Parallel()
	const runtime = "graft/internal/bind/rt"
	var site golib.Site
	loaded, err := packages.Load(&packages.Config{
		Env: site.Environment(), BuildFlags: site.Flags(), ParseFile: parseDeclarations,
		Mode: packages.NeedName | packages.NeedImports | packages.NeedDeps | packages.NeedSyntax | packages.NeedTypes,
	}, "std", runtime, "./testdata/edges")
	if err != nil {
		t.Fatal(err)
	}
	known := importer{}
	packages.Visit(loaded, nil, func(p *packages.Package) { known[p.PkgPath] = p.Types })
	check := func(roots ...model.Root) *model.Library {
		library := model.Build(roots)
		source, err := golib.Generate(library, "", runtime)
		files := token.NewFileSet()
		var file *ast.File
		if err == nil {
			file, err = parser.ParseFile(files, "binding.go", source, parser.SkipObjectResolution)
		}
		if err == nil {
			_, err = (&types.Config{Importer: known, GoVersion: "go1.24"}).Check("binding", files, []*ast.File{file}, nil)
		}
		if err != nil {
			t.Errorf("%s and %d others: %v", roots[0].PkgPath, len(roots)-1, err)
		}
		return library
	}
	var all []model.Root
	for _, p := range loaded {
		if parts := strings.Split(p.PkgPath, "/"); p.Name == "edges" || !slices.Contains(parts, "internal") && parts[0] != "vendor" {
			all = append(all, model.Root{Package: p, As: strings.Join(parts, "_")})
			check(all[len(all)-1])
		}
	}
	if library := check(all...); len(library.Funcs) < 5000 {
		t.Errorf("only %d functions of %d packages were bound", len(library.Funcs), len(all))
	}
}

func TestSkippedSymbolsHavePositionAndReason(t *testing.T) {
	t.Parallel()
	roots, _, err := load(t.Context(), []string{"./testdata/edges"}, t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	var got, wanted []string
	for _, s := range model.Build(roots).Skipped {
		got = append(got, fmt.Sprintf("%s:%d: %s", filepath.Base(s.Position.Filename), s.Position.Line, s.Reason))
	}
	for _, group := range roots[0].Syntax[0].Comments {
		if reason, ok := strings.CutPrefix(strings.TrimSpace(group.Text()), "skipped: "); ok {
			wanted = append(wanted, fmt.Sprintf("edges.go:%d: %s", roots[0].Fset.Position(group.Pos()).Line, reason))
		}
	}
	if len(wanted) == 0 || !slices.Equal(got, wanted) {
		t.Errorf("got:\n%s\nwanted:\n%s", strings.Join(got, "\n"), strings.Join(wanted, "\n"))
	}
}
