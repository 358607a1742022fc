package bind

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"go/ast"
	"go/build"
	"go/parser"
	"go/token"
	"go/version"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/tools/go/packages"

	"graft/internal/bind/golib"
	"graft/internal/bind/kit"
	"graft/internal/bind/model"
)

// wanted is one argument.
type wanted struct{ as, pattern, version string }

var goodName = regexp.MustCompile(`^[a-z][a-z0-9_]{0,39}$`)

// load finds packages. Folders are found in their own module, and import paths in the present one. What that does not
// provide, or is asked for by version, is fetched into a module of our own.
func load(ctx context.Context, arguments []string, work string) ([]model.Root, golib.Site, error) {
	list, folder, err := parseArguments(arguments)
	if err != nil {
		return nil, golib.Site{}, err
	}
	site, err := mainModule(ctx, folder)
	if err != nil {
		return nil, site, err
	}
	if site.Folder == "" && folder != "" {
		return nil, site, fmt.Errorf("%s is not in a Go module: run `go mod init NAME` there", folder)
	}
	if folder == "" && (site.Folder == "" || !provides(ctx, site, list)) {
		if site, err = fetch(ctx, list, filepath.Join(work, "module"), site.GoFlags); err != nil {
			return nil, site, err
		}
	}
	roots, err := read(ctx, site, list)
	for _, root := range roots {
		// An internal package can only be imported from beside it.
		if at := strings.LastIndex(root.PkgPath+"/", "/internal/"); root.Module != nil && root.Module.Main && at >= len(root.Module.Path) &&
			(at > len(site.ImportPath) || !strings.HasPrefix(site.ImportPath+"/", root.PkgPath[:at]+"/")) {
			site.Folder, site.ImportPath = strings.TrimSuffix(root.Dir, root.PkgPath[at:]), root.PkgPath[:at]
		}
	}
	return roots, site, err
}

// parseArguments also returns the first folder among them, if any.
func parseArguments(arguments []string) (list []wanted, folder string, err error) {
	for _, argument := range arguments {
		w := wanted{pattern: argument}
		if as, pattern, ok := strings.Cut(argument, "="); ok && !strings.Contains(as, "/") {
			if w.as, w.pattern = as, pattern; !goodName.MatchString(as) {
				return nil, "", fmt.Errorf("%q cannot name a module: use up to 40 small letters, digits and _", as)
			}
		}
		if !build.IsLocalImport(w.pattern) && !filepath.IsAbs(w.pattern) {
			if w.pattern == "" || strings.HasPrefix(w.pattern, "-") {
				return nil, "", fmt.Errorf("%q is not a package", argument)
			}
			w.pattern, w.version, _ = strings.Cut(w.pattern, "@")
		} else if w.pattern, err = filepath.Abs(w.pattern); err != nil {
			return nil, "", err
		} else if info, err := os.Stat(strings.TrimSuffix(w.pattern, "/...")); err != nil || !info.IsDir() {
			return nil, "", fmt.Errorf("%s is not a folder", argument)
		} else {
			folder = cmp.Or(folder, strings.TrimSuffix(w.pattern, "/..."))
		}
		list = append(list, w)
	}
	if at := slices.IndexFunc(list, func(w wanted) bool { return w.version != "" }); at >= 0 && folder != "" {
		return nil, "", fmt.Errorf("beside a folder, versions are those of its module: run `go get %s` there, and leave out the version", arguments[at])
	}
	return list, folder, nil
}

// mainModule returns the module that holds a folder, or else the first of its workspace, or else a Site with no folder.
func mainModule(ctx context.Context, folder string) (site golib.Site, err error) {
	ask := func(answer any, arguments ...string) error {
		text, err := kit.Run(ctx, folder, nil, "go", arguments...)
		if err != nil {
			return err
		}
		return json.NewDecoder(strings.NewReader(text)).Decode(answer)
	}
	var env struct{ GoVersion, GoMod, GoWork, GoFlags string }
	if err := ask(&env, "env", "-json", "GOVERSION", "GOMOD", "GOWORK", "GOFLAGS"); err != nil {
		return site, err
	}
	site.GoFlags = env.GoFlags
	switch {
	case version.IsValid(env.GoVersion) && version.Compare(env.GoVersion, "go1.24") < 0:
		err = fmt.Errorf("bindings need Go 1.24 or later, and this is %s", env.GoVersion)
	case env.GoMod != "" && env.GoMod != os.DevNull:
		var mod struct{ Module struct{ Path string } }
		err = ask(&mod, "mod", "edit", "-json")
		site.Folder, site.ImportPath = filepath.Dir(env.GoMod), mod.Module.Path
	case env.GoWork != "" && env.GoWork != "off":
		var first struct{ Dir, Path string }
		err = ask(&first, "list", "-m", "-json")
		site.Folder, site.ImportPath = first.Dir, first.Path
	}
	return site, err
}

func isStandard(path string) bool {
	host, _, _ := strings.Cut(path, "/")
	return !strings.Contains(host, ".")
}

// provides reports whether the packages are to be taken from a module: it has one of them, and no version is asked for.
func provides(ctx context.Context, site golib.Site, list []wanted) bool {
	arguments := []string{"list", "-e", "-find", "-f", "{{if not .Standard}}{{.Dir}}{{end}}"}
	for _, w := range list {
		if arguments = append(arguments, w.pattern); w.version != "" {
			return false
		}
	}
	folders, err := kit.Run(ctx, site.Folder, nil, "go", arguments...)
	return err != nil || folders != "" // a broken module is reported when it is read
}

func fetch(ctx context.Context, list []wanted, folder, goFlags string) (golib.Site, error) {
	site := golib.Site{Folder: folder, ImportPath: "graft.invalid/bind", GoFlags: goFlags, Own: true}
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return site, err
	}
	get := []string{"get"}
	for _, w := range list {
		if !isStandard(w.pattern) {
			get = append(get, w.pattern+"@"+cmp.Or(w.version, "latest"))
		}
	}
	_, err := kit.Run(ctx, folder, site.Environment(), "go", "mod", "init", site.ImportPath)
	if err == nil && len(get) > 1 {
		_, err = kit.Run(ctx, folder, site.Environment(), "go", get...)
	}
	return site, err
}

// read checks types from source, which works with any version of Go and gives the comments of other packages too.
func read(ctx context.Context, site golib.Site, list []wanted) (roots []model.Root, err error) {
	config := &packages.Config{
		Context: ctx, Dir: site.Folder, Env: site.Environment(), BuildFlags: site.Flags(), ParseFile: parseDeclarations,
		Mode: packages.NeedName | packages.NeedFiles | packages.NeedModule,
	}
	var paths, names []string
	for _, w := range list {
		found, err := packages.Load(config, w.pattern)
		if err != nil {
			return nil, err
		}
		if strings.Contains(w.pattern, "...") {
			found = slices.DeleteFunc(found, func(p *packages.Package) bool { return p.Name == "main" || len(p.GoFiles) == 0 })
		}
		if err := suitable(w, found); err != nil {
			return nil, err
		}
		for _, p := range found {
			name := cmp.Or(w.as, model.Snake(p.Name))
			if slices.Contains(paths, p.PkgPath) {
				continue
			} else if at := slices.Index(names, name); at >= 0 {
				return nil, fmt.Errorf("%s and %s are both named %s: give one another name, as in other=%[2]s", paths[at], p.PkgPath, name)
			}
			paths, names = append(paths, p.PkgPath), append(names, name)
		}
	}

	config.Mode |= packages.NeedImports | packages.NeedDeps | packages.NeedSyntax | packages.NeedTypes
	loaded, err := packages.Load(config, paths...)
	if err != nil {
		return nil, err
	}
	for i, path := range paths {
		at := slices.IndexFunc(loaded, func(p *packages.Package) bool { return p.PkgPath == path })
		roots = append(roots, model.Root{Package: loaded[at], As: names[i]})
	}
	var problems []error
	packages.Visit(loaded, nil, func(p *packages.Package) { problems = append(problems, unreadable(p)) })
	return roots, errors.Join(problems...)
}

func suitable(w wanted, found []*packages.Package) error {
	switch {
	case len(found) == 0:
		return fmt.Errorf("%s matches no package", w.pattern)
	case len(found) > 1 && w.as != "":
		return fmt.Errorf("%s matches %d packages, which cannot all be named %s", w.pattern, len(found), w.as)
	case found[0].Name == "main":
		return fmt.Errorf("%s is a program, and cannot be imported: move what is to be bound into a package", w.pattern)
	}
	return unreadable(found[0])
}

// unreadable returns a package's first problem. Those of its types are left to the compiler, which sees the whole source.
func unreadable(p *packages.Package) error {
	for _, problem := range p.Errors {
		if problem.Kind != packages.TypeError {
			return errors.New(strings.TrimPrefix(problem.Error(), "-: "))
		}
	}
	return nil
}

// parseDeclarations leaves out the bodies of functions, which are most of the work of checking types.
func parseDeclarations(files *token.FileSet, name string, source []byte) (*ast.File, error) {
	file, err := parser.ParseFile(files, name, source, parser.ParseComments|parser.SkipObjectResolution)
	if file != nil {
		for _, declaration := range file.Decls {
			if f, ok := declaration.(*ast.FuncDecl); ok {
				f.Body = nil
			}
		}
	}
	return file, err
}
