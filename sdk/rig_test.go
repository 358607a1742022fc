//go:build linux

package sdk

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"graft/internal/testrig"
)

// out is where the SDKs are built. nginx's workers, which may be another user, can read it.
var out string

func TestMain(m *testing.M) {
	var err error
	if out, err = os.MkdirTemp("", "graft-sdk-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(out)
	m.Run()
}

var build = sync.OnceValue(func() error {
	graft := filepath.Join(out, "graft")
	for _, command := range [][]string{
		{"env", "CGO_ENABLED=0", "go", "build", "-o", graft, "graft/cmd/graft"},
		{"./build.sh", graft, out},
		{"../nginx/build.sh", out},
		{"chmod", "-R", "a+rX", out},
	} {
		if output, err := exec.Command(command[0], command[1:]...).CombinedOutput(); err != nil {
			return fmt.Errorf("%v: %w\n%s", command, err, output)
		}
	}
	return nil
})

// begin builds the SDKs if need be, and returns a folder of the test's own that any user can read.
func begin(t *testing.T) string {
	t.Parallel()
	testrig.Must(t, build())
	folder, err := os.MkdirTemp(out, "test-")
	testrig.Must(t, err)
	testrig.Must(t, os.Chmod(folder, 0o755))
	return folder
}

// run fails the test unless a host program succeeds, and returns what it wrote.
func run(t *testing.T, folder string, environment []string, command ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
	cmd.Env = append(append(os.Environ(), "XDG_CACHE_HOME="+folder, "PYTHONPATH="+out+"/python", "PERL5LIB="+out+"/perl/lib"), environment...)
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", command, err, output)
	}
	return string(output)
}

func compile(t *testing.T, folder, source, library string) string {
	program := filepath.Join(folder, "host")
	run(t, folder, nil, "cc", "-Wall", "-Wextra", "-Werror", "-pthread", "-fsanitize=undefined", "-fno-sanitize-recover", source, "-o", program,
		"-I", out+"/c/include", "-L", out+"/c/lib", "-l"+library, "-Wl,-rpath,"+out+"/c/lib")
	return program
}

func replace(t *testing.T, path, content string) {
	testrig.Must(t, os.WriteFile(path+".new", []byte(content), 0o644))
	testrig.Must(t, os.Rename(path+".new", path))
}

func read(t *testing.T, path string) string {
	content, err := os.ReadFile(path)
	testrig.Must(t, err)
	return string(content)
}

// service serves a datafile, and takes events at any path. While the datafile is empty, requests for it hang.
type service struct {
	URL      string
	datafile atomic.Value
	events   testrig.Log
}

func serve(t *testing.T, datafile string) *service {
	s := new(service)
	s.datafile.Store(datafile)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			body, _ := io.ReadAll(r.Body)
			_, _ = s.events.Write(body)
		} else if text := s.datafile.Load().(string); text != "" {
			_, _ = io.WriteString(w, text)
		} else {
			select {
			case <-r.Context().Done():
			case <-t.Context().Done():
			}
		}
	}))
	t.Cleanup(server.Close)
	s.URL = server.URL
	return s
}

func wantIn(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}
