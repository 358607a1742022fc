// Package golib builds the Go half of a binding: a library for hosts to load, and a sidecar's program.
package golib

import (
	"context"
	"embed"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"graft/internal/bind/kit"
	"graft/internal/bind/rt"
	"graft/internal/compare"
)

//go:embed entry
var entry embed.FS

// Site is where in the user's module the generated packages seem to be. They are only laid over it, so it stays untouched,
// while its go.mod, replacements, vendor folder and internal packages all count.
type Site struct {
	Folder, ImportPath string
	GoFlags            string // the user's GOFLAGS
	Own                bool   // it is a module that graft made, so the user's workspace and vendor folder do not apply
}

// Flags returns the go command's flags, for reading packages and building them alike. The tags keep Go from calling the C
// library's resolver and user database, whose locks a forked child could inherit. They replace the user's, so those are repeated.
func (s Site) Flags() []string {
	theirs := ""
	for flag := range strings.FieldsSeq(s.GoFlags) {
		if tags, ok := strings.CutPrefix(strings.TrimLeft(flag, "-"), "tags="); ok {
			theirs = "," + tags
		}
	}
	return []string{"-tags=netgo,osusergo" + theirs}
}

// Environment is what the go command runs in.
func (s Site) Environment() []string {
	environment := append(os.Environ(), "CGO_ENABLED=1")
	if s.Own {
		environment = append(environment, "GOWORK=off", "GOFLAGS="+s.GoFlags+" -mod=mod")
	}
	return environment
}

// Runtime returns the source of the fixed parts of both halves, for the fingerprint.
func Runtime() string {
	var all strings.Builder
	for _, files := range []fs.FS{rt.Source, entry, kit.Core} {
		for _, f := range kit.Files(files) {
			if isRuntime(f.Name) {
				all.Write(f.Content)
			}
		}
	}
	return all.String()
}

func isRuntime(name string) bool {
	return name != "source.go" && name != "watch_other.go" && !strings.HasSuffix(name, "_test.go")
}

// Build writes the job's GoFiles.
func Build(ctx context.Context, job *kit.Job, site Site) error {
	folder := filepath.Join(job.Work, "go")
	importPath := path.Join(site.ImportPath, "graft_binding")
	generated, err := Generate(job.Library, job.Fingerprint, importPath+"/rt")
	if err != nil {
		return fmt.Errorf("the generated Go is malformed, which is a fault in graft: %w", err)
	}
	laid := []kit.File{{Name: "binding.go", Content: generated}}
	for _, f := range kit.Files(rt.Source) {
		if isRuntime(f.Name) {
			content := strings.Replace(string(f.Content), `"graft/internal/compare"`, fmt.Sprintf("%q", importPath+"/compare"), 1)
			laid = append(laid, kit.File{Name: "rt/" + f.Name, Content: []byte(content)})
		}
	}
	for _, f := range kit.Files(compare.Source) {
		laid = append(laid, kit.File{Name: "compare/" + f.Name, Content: f.Content})
	}
	var files []kit.File
	built := time.Now().UTC().Format(time.RFC3339)
	overlay := map[string]string{}
	for _, f := range laid {
		// The constraint gives these files a newer language than the user's go.mod may ask for.
		files = append(files, kit.File{Name: "laid/" + f.Name, Content: append([]byte("//go:build go1.24\n\n"), f.Content...)})
		overlay[filepath.Join(site.Folder, "graft_binding", f.Name)] = filepath.Join(folder, "laid", f.Name)
	}
	text, _ := json.Marshal(map[string]any{"Replace": overlay})
	files = append(files, kit.File{Name: "overlay.json", Content: text})
	for _, f := range kit.Files(entry) {
		content := strings.NewReplacer("BINDING", importPath, "BUILD", built).Replace(string(f.Content))
		files = append(files, kit.File{Name: strings.TrimSuffix(path.Base(f.Name), ".txt"), Content: []byte(content)})
	}
	if err := kit.Write(folder, files...); err != nil {
		return err
	}
	return link(ctx, job, site, folder)
}

var plainPath = regexp.MustCompile(`^[\w/.+@-]+$`)

func link(ctx context.Context, job *kit.Job, site Site, folder string) error {
	if !plainPath.MatchString(folder) {
		return fmt.Errorf("the linker cannot be given the path %s: set TMPDIR to a folder with a plainer name", folder)
	}
	in := func(name string) string { return filepath.Join(folder, name) }
	if err := job.CC(ctx, "-c", in("library.c"), "-o", in("library.o"), fmt.Sprintf("-DGRAFT_FINGERPRINT=%q", job.Fingerprint)); err != nil {
		return err
	}
	flags := in("library.o") + " -Wl,-T," + in("start.ld") + ",--version-script=" + in("exports.map")
	for _, name := range []string{"pthread_create", "pthread_key_create", "sigaction", "setenv", "unsetenv", "clearenv"} {
		flags += ",--wrap=" + name
	}
	// Both modes compile packages alike, so the second build only links. Without debug data a library is half as large, and
	// forked workers copy it.
	for i, build := range [][]string{
		{"-buildmode=c-shared", "-ldflags=-w -extldflags '" + flags + "'", in("library.go")},
		{"-buildmode=pie", "-ldflags=-w -linkmode=external", in("sidecar.go")},
	} {
		arguments := slices.Concat([]string{"build", "-overlay", in("overlay.json"), "-o", job.GoFiles()[i]}, site.Flags(), build)
		if _, err := kit.Run(ctx, site.Folder, site.Environment(), "go", arguments...); err != nil {
			return err
		}
	}
	return nil
}
