// Package bind makes Go packages callable from C, Perl and Python:
//
//  1. Load. The go command finds the packages, and go/types reads them (load.go).
//  2. Describe. They become a neutral model, and what cannot cross is listed (package model).
//  3. Build Go. Generated code and package rt become a library and a sidecar (package golib).
//  4. Meanwhile, build each host. Its templates and glue, on the C core of package kit, become a module and a package to ship.
//
// Nothing is written to the output folder until all of it has been built.
package bind

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"sync"

	"graft/internal/bind/c"
	"graft/internal/bind/golib"
	"graft/internal/bind/kit"
	"graft/internal/bind/model"
	"graft/internal/bind/perl"
	"graft/internal/bind/python"
)

var languages = map[string]func() kit.Language{
	"c":      func() kit.Language { return new(c.Language) },
	"perl":   func() kit.Language { return new(perl.Language) },
	"python": func() kit.Language { return new(python.Language) },
}

// Languages returns the names of the hosts.
func Languages() []string { return slices.Sorted(maps.Keys(languages)) }

// Usage says how to use what was built for a host in the folder DIR.
func Usage(language string) string { return languages[language]().Usage() }

// Options says what to bind.
type Options struct {
	// Packages are import paths, folders or patterns. One may have `@version` after it, and `name=` before it.
	Packages  []string
	Languages []string // from Languages
	Output    string
	Version   string
	// Described is called once it is known what will be bound, before the slow part.
	Described func(*model.Library)
}

// Run builds a binding.
func Run(ctx context.Context, o Options) error {
	hosts := map[string]kit.Language{}
	for _, name := range o.Languages {
		hosts[name] = languages[name]()
	}
	if err := checkTools(ctx, hosts); err != nil {
		return err
	}
	work, err := os.MkdirTemp("", "graft-bind-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)
	if work, err = filepath.Abs(work); err != nil {
		return err
	}

	roots, site, err := load(ctx, o.Packages, work)
	if err != nil {
		return err
	}
	library := model.Build(roots)
	if o.Described != nil {
		o.Described(library)
	}
	job := &kit.Job{Library: library, Fingerprint: library.Fingerprint(golib.Runtime()), Version: o.Version, Work: work}
	if err := job.WriteCore(); err != nil {
		return err
	}
	if err := compile(ctx, job, site, hosts); err != nil {
		return err
	}
	files, err := kit.Read(os.DirFS(filepath.Join(work, "out")))
	if err != nil {
		return err
	}
	return kit.Write(o.Output, files...)
}

// compile fills the folder out of the job's work. The glue is compiled while Go links, as those are the two slow steps.
func compile(ctx context.Context, job *kit.Job, site golib.Site, hosts map[string]kit.Language) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	job.AwaitGo = sync.OnceValue(func() error {
		err := golib.Build(ctx, job, site)
		if err != nil {
			cancel()
		}
		return err
	})
	awaitCore := sync.OnceValue(func() error { return job.CompileCore(ctx) })
	steps := []func() error{awaitCore, func() error { return copySidecar(job, filepath.Join(job.Work, "out", "bin")) }}
	for name, host := range hosts {
		steps = append(steps, func() error {
			if err := awaitCore(); err != nil {
				return err
			}
			return host.Build(ctx, job, filepath.Join(job.Work, "out", name))
		})
	}
	err := together(steps...)
	return cmp.Or(job.AwaitGo(), awaitCore(), err) // the first two would each be told by every host
}

// copySidecar puts the sidecar where a person finds it, to run as a service.
func copySidecar(job *kit.Job, folder string) error {
	if err := cmp.Or(job.AwaitGo(), os.MkdirAll(folder, 0o777)); err != nil {
		return err
	}
	return os.Link(job.GoFiles()[1], filepath.Join(folder, filepath.Base(job.GoFiles()[1])))
}

func together(steps ...func() error) error {
	var running sync.WaitGroup
	failures := make([]error, len(steps))
	for i, step := range steps {
		running.Go(func() { failures[i] = step() })
	}
	running.Wait()
	return errors.Join(failures...)
}

// checkTools names all that is missing at once.
func checkTools(ctx context.Context, hosts map[string]kit.Language) error {
	if runtime.GOOS != "linux" || runtime.GOARCH != "amd64" && runtime.GOARCH != "arm64" {
		return fmt.Errorf("bindings are built on Linux for amd64 and arm64, and this is %s on %s", runtime.GOOS, runtime.GOARCH)
	}
	var missing []error
	if _, err := exec.LookPath("go"); err != nil {
		missing = append(missing, errors.New("the go command is missing: install Go 1.24 or later from https://go.dev/dl"))
	}
	if _, err := exec.LookPath(kit.Compiler()[0]); err != nil {
		return errors.Join(append(missing, kit.Missing("the C compiler "+kit.Compiler()[0], "build-essential", "gcc"))...)
	}
	if !kit.HasHeader(ctx, "pthread.h") {
		return errors.Join(append(missing, kit.Missing("the header pthread.h", "libc6-dev", "glibc-devel"))...)
	}
	for _, name := range slices.Sorted(maps.Keys(hosts)) {
		missing = append(missing, hosts[name].Check(ctx))
	}
	return errors.Join(missing...)
}
