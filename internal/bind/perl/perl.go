// Package perl makes a binding for Perl 5.26 and later: a module with POD for each package, one support module whose XS holds
// the glue, and a tarball in CPAN's form. Perl's ABI differs between builds, so the tarball has the glue as source, and Go built.
package perl

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"embed"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"graft/internal/bind/kit"
)

//go:embed glue templates
var files embed.FS

// Language implements kit.Language.
type Language struct {
	flags []string
}

const probe = `print join "\n", $] >= 5.026 && $Config{ivsize} == 8 ? "ok" : "old", "$Config{archlibexp}/CORE", $Config{ccflags}`

// Check implements kit.Language.
func (l *Language) Check(ctx context.Context) error {
	command := cmp.Or(os.Getenv("PERL"), "perl")
	if _, err := exec.LookPath(command); err != nil {
		return kit.Missing(command, "perl", "perl-devel")
	}
	text, err := kit.Run(ctx, "", nil, command, "-MConfig", "-e", probe)
	lines := strings.Split(text, "\n")
	if err != nil || len(lines) != 3 || lines[0] != "ok" {
		return fmt.Errorf("%s is not Perl 5.26 or later with 64-bit integers: set PERL to one that is", command)
	}
	l.flags = append(strings.Fields(lines[2]), "-isystem", lines[1])
	if !kit.HasHeader(ctx, "EXTERN.h", l.flags...) {
		return kit.Missing("the header perl.h", "perl", "perl-devel")
	}
	if !kit.HasHeader(ctx, "perl.h", append(l.flags, "-include", "EXTERN.h")...) {
		return kit.Missing("a header that perl.h needs", "libcrypt-dev", "libxcrypt-devel")
	}
	return nil
}

// Usage implements kit.Language.
func (*Language) Usage() string { return "Perl: PERL5LIB=DIR/lib, or cpanm DIR/dist/*.tar.gz" }

// distribution is what the templates of the tarball see.
type distribution struct {
	Generated, Support, Distribution, Version, Machine string
	Modules, GoFiles                                   []string
}

// Build implements kit.Language.
func (l *Language) Build(ctx context.Context, job *kit.Job, folder string) error {
	n := newNames(job)
	first := n.short[job.Packages[0]]
	out := kit.NewRenderer(files, n.functions())
	for _, p := range job.Packages {
		out.Render("lib/"+n.short[p]+".pm", "module", n.module(p))
	}
	glue := []kit.File{
		{Name: "tables.c", Content: job.Tables(n.full, nil)},
		{Name: "package.h", Content: fmt.Appendf(nil, "#define GRAFT_PACKAGE %s\n#define GRAFT_BOOT boot_%s__Graft\n", kit.Quote(n.support), first)},
	}
	for _, f := range kit.Files(files) {
		switch path.Ext(f.Name) {
		case ".pm":
			out.Add("lib/"+first+"/Graft.pm", bytes.ReplaceAll(f.Content, []byte("Binding::Graft"), []byte(n.support)))
		case ".h":
			glue = append(glue, kit.File{Name: path.Base(f.Name), Content: f.Content})
		case ".c": // the core has a call.c too
			glue = append(glue, kit.File{Name: "perl_" + path.Base(f.Name), Content: f.Content})
		}
	}
	auto := filepath.Join(folder, "lib", "auto", first, "Graft")
	if err := out.Write(folder); err != nil {
		return err
	}
	if err := cmp.Or(job.Link(ctx, filepath.Join(auto, "Graft.so"), filepath.Join(job.Work, "perl"), glue, l.flags...), job.CopyGoFiles(auto)); err != nil {
		return err
	}

	d := distribution{Generated: job.Generated(), Support: n.support, Distribution: first, Version: job.Version,
		Machine: map[string]string{"amd64": "x86_64", "arm64": "aarch64"}[runtime.GOARCH]}
	for _, f := range out.Files {
		d.Modules = append(d.Modules, strings.TrimPrefix(f.Name, "lib/"))
	}
	out.Files = append(out.Files, glue...)
	for _, f := range kit.Files(kit.Core) {
		out.Add(path.Base(f.Name), f.Content)
	}
	for _, file := range job.GoFiles() {
		content, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		d.GoFiles = append(d.GoFiles, filepath.Base(file))
		out.Files = append(out.Files, kit.File{Name: "go/" + filepath.Base(file), Content: content, Executable: true})
	}
	out.Render("Makefile.PL", "makefile", d)
	out.Render("t/load.t", "test", d)
	return cmp.Or(out.Err, writeTarball(folder, first+"-v"+job.Version, out.Files))
}

func writeTarball(folder, release string, files []kit.File) error {
	manifest := []string{"MANIFEST"}
	for _, f := range files {
		manifest = append(manifest, f.Name)
	}
	slices.Sort(manifest)
	var tarball bytes.Buffer
	compressed, _ := gzip.NewWriterLevel(&tarball, gzip.BestSpeed) // the level is valid
	archive := tar.NewWriter(compressed)
	// A minute ago, since make complains of files from the future.
	written := time.Now().Add(-time.Minute)
	for _, f := range append(files, kit.File{Name: "MANIFEST", Content: []byte(strings.Join(manifest, "\n") + "\n")}) {
		err := archive.WriteHeader(&tar.Header{Name: release + "/" + f.Name, Mode: int64(f.Mode()), Size: int64(len(f.Content)), ModTime: written})
		if err == nil {
			_, err = archive.Write(f.Content)
		}
		if err != nil {
			return err
		}
	}
	if err := cmp.Or(archive.Close(), compressed.Close()); err != nil {
		return err
	}
	return kit.Write(folder, kit.File{Name: "dist/" + release + ".tar.gz", Content: tarball.Bytes()})
}
