package ketama

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/bradfitz/gomemcache/memcache"
)

// shown returns what a pattern's group matches in the README, with the test's own folders and servers in it.
func shown(t *testing.T, pattern string, swaps ...string) string {
	t.Helper()
	text, err := os.ReadFile("README.md")
	found := regexp.MustCompile(pattern).FindSubmatch(text)
	if err != nil || found == nil {
		t.Fatalf("the README has no %s (%v)", pattern, err)
	}
	return strings.NewReplacer(swaps...).Replace(string(found[1]))
}

func TestREADME(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	build := exec.CommandContext(t.Context(), "go", "build", "-C", "../..", "-ldflags=-w", "-o", dir, "./cmd/graft")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	run(t, build)
	run(t, exec.CommandContext(t.Context(), "sh", "-c", shown(t, `(.*graft bind \..*)`, "../../bin", dir)))

	for _, mode := range []string{"inprocess", "sidecar"} {
		t.Run(mode, func(t *testing.T) {
			demo := exec.CommandContext(t.Context(), "sh", "-c", shown(t, `(perl .* demo.pl)`, "../../bin", dir))
			demo.Env = append(os.Environ(), "GRAFT_MODE="+mode)
			out := run(t, demo)
			rows := regexp.MustCompile(`(?m) 1000 +1000 +1000 +(\d+)$`).FindAllStringSubmatch(out, -1)
			if len(rows) != 6 {
				t.Fatalf("want 6 rows in which Go finds all 1000 keys:\n%s", out)
			}
			for _, row := range rows {
				// Chance is a third. A selector that found many more would make the other columns prove nothing.
				if n, _ := strconv.Atoi(row[1]); n < 200 || n > 500 {
					t.Errorf("the default selector found %d keys, want about 333:\n%s", n, out)
				}
			}
		})
	}

	t.Run("use", func(t *testing.T) {
		servers := []string{startMemcached(t, false), startMemcached(t, false)}
		for _, server := range servers {
			if err := memcache.New(server).Set(&memcache.Item{Key: "shop:user:1", Value: []byte("ann")}); err != nil {
				t.Fatal(err)
			}
		}
		example := func(language string) string {
			code := shown(t, "(?s)```"+language+"\n(.*?)```", "10.0.0.1:11211", servers[0], "10.0.0.2:11211", servers[1])
			if strings.Contains(code, ":11211") {
				t.Fatalf("a server is not the test's own:\n%s", code)
			}
			return code
		}
		program := filepath.Join(dir, "main.go")
		if err := os.WriteFile(program, []byte(`package main
			import ("os"; "graft/examples/ketama")
			func main() { if err := run(); err != nil { panic(err) } }
			func run() error {`+example("go")+"if err == nil { _, err = os.Stdout.Write(item.Value) }; return err }"), 0o600); err != nil {
			t.Fatal(err)
		}
		for _, command := range [][]string{
			{"go", "run", program},
			{"perl", "-I", dir + "/ketama/perl/lib", "-Mstrict", "-e", example("perl") + "print $value"},
		} {
			if got := run(t, exec.CommandContext(t.Context(), command[0], command[1:]...)); got != "ann" {
				t.Errorf("%s got %q", command[0], got)
			}
		}
	})
}
