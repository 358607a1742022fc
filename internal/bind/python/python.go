// Package python makes a binding for CPython 3.10 and later: a module with stubs for each package, one private package that
// holds the glue and Go, and a wheel of them all.
package python

import (
	"cmp"
	"context"
	"embed"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"

	"graft/internal/bind/kit"
)

//go:embed all:glue templates
var files embed.FS

// Language implements kit.Language.
type Language struct {
	python struct {
		Version  []int
		Include  string
		Platform string
		Standard []string // modules
	}
}

const probe = `import json, sys, sysconfig
print(json.dumps({"version": sys.version_info[:2], "include": sysconfig.get_path("include"),
    "platform": sysconfig.get_platform(), "standard": list(getattr(sys, "stdlib_module_names", []))}))`

// Check implements kit.Language.
func (l *Language) Check(ctx context.Context) error {
	command := cmp.Or(os.Getenv("PYTHON"), "python3")
	if _, err := exec.LookPath(command); err != nil {
		return kit.Missing(command, "python3-dev", "python3-devel")
	}
	text, err := kit.Run(ctx, "", nil, command, "-I", "-c", probe)
	if err == nil {
		err = json.Unmarshal([]byte(text), &l.python)
	}
	switch v := l.python.Version; {
	case err != nil || len(v) != 2 || v[0] == 3 && v[1] < 10:
		return fmt.Errorf("%s is not Python 3.10 or later: set PYTHON to one that is", command)
	case !kit.HasHeader(ctx, "Python.h", "-I", l.python.Include):
		return kit.Missing("the header Python.h", "python3-dev", "python3-devel")
	}
	return nil
}

// Usage implements kit.Language.
func (*Language) Usage() string { return "Python: PYTHONPATH=DIR, or pip install DIR/dist/*.whl" }

// Build implements kit.Language.
func (l *Language) Build(ctx context.Context, job *kit.Job, folder string) error {
	n := newNames(job, l.python.Standard)
	out, sources := kit.NewRenderer(files, n.functions()), filepath.Join(job.Work, "python")
	for _, p := range job.Packages {
		out.Render(n.short[p]+"/__init__.py", "module", n.module(p, false))
		out.Render(n.short[p]+"/__init__.pyi", "module", n.module(p, true))
		out.Add(n.short[p]+"/py.typed", nil)
	}
	out.Add(n.support+"/py.typed", nil)
	glue := []kit.File{{Name: "tables.c", Content: job.Tables(n.full, n.docs)}}
	for _, f := range kit.Files(files) {
		switch name := path.Base(f.Name); path.Ext(name) {
		case ".py", ".pyi":
			out.Add(n.support+"/"+name, f.Content)
		case ".c", ".h":
			glue = append(glue, kit.File{Name: name, Content: f.Content})
		}
	}
	private := filepath.Join(folder, n.support)
	err := out.Write(folder)
	if err == nil {
		err = job.Link(ctx, filepath.Join(private, "native.abi3.so"), sources, glue, "-isystem", l.python.Include, "-DGRAFT_PACKAGE="+kit.Quote(n.support))
	}
	if err := cmp.Or(err, job.CopyGoFiles(private)); err != nil {
		return err
	}
	return writeWheel(folder, n.short[job.Packages[0]], job, l.python.Platform)
}
