package forktest

import (
	"context"
	"debug/elf"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"testing"

	"graft/internal/bind"
	"graft/internal/bind/kit"
)

// work holds what is built, once for all tests. Any user may read it.
var work string

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", fmt.Sprint(runtime.GOMAXPROCS(0)+1)) // the servers mostly wait between forks
	var err error
	if work, err = os.MkdirTemp("", "forktest"); err == nil {
		err = build()
	}
	status := 1
	if err == nil {
		status = m.Run()
	} else {
		fmt.Fprintln(os.Stderr, err)
	}
	_ = os.RemoveAll(work)
	os.Exit(status)
}

func in(parts ...string) string { return filepath.Join(work, filepath.Join(parts...)) }

func build() error {
	steps := []func() error{
		func() error { return os.Chmod(work, 0o755) },
		func() error { return bindProbe("probe", "probe", bind.Languages()...) },
		// Optimising is much of a build's time, so only the first binding has it.
		func() error { return os.Setenv("CFLAGS", "-O0") },
		func() error { return bindProbe("twin", "twin", bind.Languages()...) },
		func() error {
			return compile("probe", "-DTWIN", "-I"+in("twin/c/include"), "-L"+in("twin/c/lib"), "-Wl,-rpath,"+in("twin/c/lib"), "-ltwin")
		},
		func() error { return cc("-shared", "-fPIC", "-o", in("late.so"), "testdata/hosts/late.c") },
		// The compiler's settings come from the environment, so these cannot be built beside others.
		func() error {
			return with("CFLAGS", "-O0 -fsanitize=address -g", func() error {
				if err := bindProbe("sanitized", "probe", "c"); err != nil {
					return err
				}
				return compile("sanitized", "-fsanitize=address")
			})
		},
		func() error {
			return with("CC", "musl-gcc", func() error {
				if err := bindProbe("musl", "probe", "c"); err != nil {
					return fmt.Errorf("%w\n`make test` installs musl-gcc", err)
				}
				return compile("musl")
			})
		},
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func with(name, value string, f func() error) error {
	if old, was := os.LookupEnv(name); was {
		defer os.Setenv(name, old)
	} else {
		defer os.Unsetenv(name)
	}
	if err := os.Setenv(name, value); err != nil {
		return err
	}
	return f()
}

func bindProbe(folder, name string, languages ...string) error {
	return bind.Run(context.Background(), bind.Options{
		Packages: []string{name + "=./testdata/probe"}, Languages: languages, Output: in(folder), Version: "0.1.0",
	})
}

func cc(arguments ...string) error {
	command := append(append(kit.Compiler(), "-g", "-Wall", "-Wextra", "-Werror"), arguments...)
	_, err := kit.Run(context.Background(), "", nil, command[0], command[1:]...)
	return err
}

// compile builds the C host for a binding. LD_LIBRARY_PATH chooses which copy of that binding it uses.
func compile(folder string, flags ...string) error {
	return cc(append([]string{"-pthread", "-o", in(folder, "host"), "testdata/hosts/host.c",
		"-I" + in(folder, "c/include"), "-L" + in(folder, "c/lib"), "-lprobe", "-ldl"}, flags...)...)
}

// python is the interpreter itself, since python3 may be a slow script that chooses one.
var python = sync.OnceValues(func() (string, error) {
	return kit.Run(context.Background(), "", nil, "python3", "-c", "import sys; print(sys.executable)")
})

// importsOf returns the symbols that a library takes from others.
func importsOf(path string) (names []string, err error) {
	file, err := elf.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	symbols, err := file.ImportedSymbols()
	for _, s := range symbols {
		names = append(names, s.Name)
	}
	return names, err
}
