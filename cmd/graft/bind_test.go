//go:build linux

package main

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// TestBindScripts runs the transcripts in testdata/bind, with the usual build cache and with nothing to download from.
func TestBindScripts(t *testing.T) {
	t.Parallel()
	places, err := exec.Command("go", "env", "GOCACHE", "GOROOT").Output()
	if err != nil {
		t.Fatal(err)
	}
	cache, root, _ := strings.Cut(strings.TrimSpace(string(places)), "\n")
	testscript.Run(t, testscript.Params{
		Dir: "testdata/bind",
		Setup: func(env *testscript.Env) error {
			env.Vars = append(env.Vars, "GOCACHE="+cache, "GOPATH="+env.WorkDir+"/.gopath", "GOPROXY=off", "GOTOOLCHAIN=local", "CFLAGS=-O0", "GORACE=atexit_sleep_ms=0")
			env.Setenv("GOFLAGS", os.Getenv("GOFLAGS")) // with -trimpath, a build in a new folder is found in the cache
			env.Setenv("PATH", root+"/bin:"+env.Getenv("PATH"))
			return nil
		},
	})
}
