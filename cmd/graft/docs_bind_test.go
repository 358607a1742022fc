//go:build linux

package main

import (
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"graft/internal/testrig"
)

// The command is built with the race detector, which internal/bind's tests are not. So this also watches it build three hosts at once.
func TestManualBindsAndCutsOver(t *testing.T) {
	t.Parallel()
	r := testrig.NewReader(t, "docs/bindings.md", "/run/pricing", "run", "plackup", "plackup --listen "+testrig.FreeAddr(t))
	files, err := txtar.ParseFile("testdata/manual/pricing.txtar")
	must(t, err)
	write := func(example string) {
		for _, f := range files.Files {
			r.Write(f.Name, strings.Replace(string(f.Data), "EXAMPLE", example, 1))
		}
	}
	write("")
	r.Env = append(r.Env, "GOPROXY=off", "CFLAGS=-O0", "PYTHONPATH=out/python", "PERL5LIB=out/perl/lib", "PKG_CONFIG_PATH=out/c/lib/pkgconfig")
	r.Follow("graft bind ./pricing")

	write(r.Example("python", "except"))
	r.Run("python3 errors.py", "100\n")

	r.Follow("mkdir")
	log, _ := r.Start(r.Command("pricing-sidecar -listen").Text)
	log.Await(t, "serving")
	r.Follow("GRAFT_SIDECAR=", "8 from a sidecar")

	r.Env = append(r.Env, "GRAFT_CUTOVER=check")
	for _, c := range []struct{ page, language, command string }{
		{"README.md", "python", "python3 cutover.py"},
		{"docs/functions.md", "python", "python3 cutover.py"},
		{"docs/functions.md", "perl", "perl cutover.pl"},
		{"docs/functions.md", "c", "cc -Wall -Wextra -Werror cutover.c $(pkg-config --cflags --libs pricing) && ./a.out"},
	} {
		r.Page = c.page
		write(strings.Replace(r.Example(c.language, "cutover"), "): ...", "): return order.cents", 1))
		r.Run(c.command, "prices: pricing.TotalPrice differs from legacy", "8 in Go")
	}
}
