package gotest

import (
	"embed"
	"go/parser"
	"go/token"
	"io/fs"
	"regexp"
	"slices"
	"strings"

	"graft/internal/body/view"
	"graft/internal/compare"
)

//go:embed harness/harness.go
var harness embed.FS

// qualifier is how the three packages refer to each other, which they no longer need to in one file.
var qualifier = regexp.MustCompile(`\b(?:compare|view)\.([A-Z])`)

// support returns the imports and the declarations that the tests run on.
func support() (imports []string, code []byte, err error) {
	for _, files := range [...]embed.FS{harness, view.Source, compare.Source} {
		err = fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			text, err := files.ReadFile(name)
			if err != nil {
				return err
			}
			file, err := parser.ParseFile(token.NewFileSet(), name, text, parser.ImportsOnly)
			if err != nil {
				return err
			}
			// In a set of one file, a position is an offset plus one.
			end := file.Name.End()
			for _, declaration := range file.Decls {
				end = declaration.End()
			}
			for _, spec := range file.Imports {
				if !strings.HasPrefix(spec.Path.Value, `"graft/`) {
					imports = append(imports, string(text[spec.Pos()-1:spec.End()-1]))
				}
			}
			code = append(code, qualifier.ReplaceAll(text[end-1:], []byte("$1"))...)
			return nil
		})
		if err != nil {
			return nil, nil, err
		}
	}
	slices.Sort(imports)
	return slices.Compact(imports), code, nil
}
