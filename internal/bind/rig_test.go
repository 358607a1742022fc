//go:build linux

package bind

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"
)

const strict = "-Wall -Wextra -Werror"

var (
	modes = []string{"inprocess", "sidecar"}
	// scratch has what is built once for all tests.
	scratch string
)

func TestMain(m *testing.M) {
	var err error
	if scratch, err = os.MkdirTemp("", "bind-test-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(scratch)
	for _, name := range []string{"GRAFT_MODE", "GRAFT_SIDECAR"} {
		_ = os.Unsetenv(name)
	}
	_ = flag.Set("test.parallel", fmt.Sprint(runtime.GOMAXPROCS(0)+1)) // some tests wait for a timeout
	m.Run()
}

// bindings builds the fixture, the package of awkward names, and the fixture again for C with AddressSanitizer.
var bindings = sync.OnceValue(func() error {
	defer os.Unsetenv("CFLAGS")
	for _, b := range []struct {
		folder, pattern, flags string
		languages              []string
	}{
		{"fixture", "./testdata/fixture/...", "", Languages()},
		{"awkward", "./testdata/awkward", "-O0", Languages()},
		{"sanitized", "./testdata/fixture/...", "-O1 -g1 " + sanitize, []string{"c"}},
	} {
		_ = os.Setenv("CFLAGS", strict+" "+b.flags)
		o := Options{Packages: []string{b.pattern}, Languages: b.languages, Output: filepath.Join(scratch, b.folder), Version: "1.2.3"}
		if err := Run(context.Background(), o); err != nil {
			return fmt.Errorf("%s: %w", b.folder, err)
		}
	}
	return nil
})

const sanitize = "-fsanitize=address,undefined -fno-sanitize-recover=all"

// built returns a path within the bindings, and lets the test run beside others from there on.
func built(t *testing.T) func(path string) string {
	t.Helper()
	if err := bindings(); err != nil {
		t.Fatal(err)
	}
	t.Parallel()
	return func(path string) string { return filepath.Join(scratch, path) }
}

// try runs a shell script, after any settings of variables, and returns all that it printed.
func try(t *testing.T, script string, variables ...string) (string, error) {
	ctx, cancel := context.WithTimeout(t.Context(), 4*time.Minute)
	defer cancel()
	command := exec.CommandContext(ctx, "bash", "-euc", script)
	command.Env, command.WaitDelay = append(os.Environ(), append(variables, "PYTHONDONTWRITEBYTECODE=1")...), 10*time.Second
	output, err := command.CombinedOutput()
	return strings.TrimSpace(string(output)), err
}

func run(t *testing.T, script string, variables ...string) string {
	t.Helper()
	output, err := try(t, script, variables...)
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return output
}

func mustMention(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}
