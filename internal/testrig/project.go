package testrig

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Root returns the project's folder. It goes by the working folder, since `make test` builds with -trimpath.
func Root(t testing.TB) string {
	t.Helper()
	folder, err := os.Getwd()
	Must(t, err)
	for ; folder != filepath.Dir(folder); folder = filepath.Dir(folder) {
		if _, err := os.Stat(filepath.Join(folder, "internal", "testrig")); err == nil {
			return folder
		}
	}
	t.Fatal("the working folder is outside the project")
	return ""
}

// Build compiles programs into a folder. They are static, as `make build` makes them, and so share its part of Go's cache.
// Leaving out the debug data halves the time to link.
func Build(t testing.TB, folder string, packages ...string) {
	t.Helper()
	build := exec.Command("go", append([]string{"build", "-ldflags=-w", "-o", folder + "/"}, packages...)...)
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", build, err, output)
	}
}
