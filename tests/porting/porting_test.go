package porting

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/big"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// TestPage runs each language once. A runner evaluates every claim many times, and prints a line for each: the value
// as JSON, "fails", or "varies" if the runs disagree.
func TestPage(t *testing.T) {
	p := readPage(t)
	for language, command := range map[string]func(*testing.T, string, []claim) *exec.Cmd{
		"perl":   interpreter("perl", "testdata/run.pl"),
		"python": interpreter("python3", "testdata/run.py"),
		"go":     goProgram,
	} {
		t.Run(language, func(t *testing.T) {
			t.Parallel()
			claims := p.claims[language]
			cmd := command(t, p.blocks[language], claims)
			var stderr bytes.Buffer
			cmd.Stderr = &stderr
			out, err := cmd.Output()
			if err != nil {
				t.Fatalf("%v\n%s", err, &stderr)
			}
			results := strings.Split(strings.TrimSpace(string(out)), "\n")
			if len(results) != len(claims) {
				t.Fatalf("%d results for %d expressions:\n%s", len(results), len(claims), out)
			}
			for i, c := range claims {
				if !same(results[i], c.gives) {
					t.Errorf("porting.md:%d: %s %s gives %s, and the page says %s", c.Line, c.Setup, c.Value, results[i], c.gives)
				}
			}
			t.Logf("%d expressions", len(claims))
		})
	}
}

// interpreter hands a runner the page's code and claims as JSON.
func interpreter(name, runner string) func(*testing.T, string, []claim) *exec.Cmd {
	return func(t *testing.T, code string, claims []claim) *exec.Cmd {
		input, err := json.Marshal(map[string]any{"code": code, "claims": claims})
		if err != nil {
			t.Fatal(err)
		}
		// go test caches a result until a file that the test itself looked at changes.
		if _, err := os.Stat(runner); err != nil {
			t.Fatal(err)
		}
		cmd := exec.CommandContext(t.Context(), name, runner)
		cmd.Stdin = bytes.NewReader(input)
		return cmd
	}
}

// imports are the packages that the page's Go may name.
var imports = []string{
	"cmp", "crypto/md5", "fmt", "maps", "math", "math/big", "regexp", "slices", "strconv", "strings", "sync/atomic",
	"unicode/utf8", "golang.org/x/text/cases", "golang.org/x/text/language",
}

// goProgram builds the page's code and claims with the runner. The compiler's errors name lines of the page.
func goProgram(t *testing.T, code string, claims []claim) *exec.Cmd {
	body := code + "func main() {\n"
	for _, c := range claims {
		body += fmt.Sprintf("//line porting.md:%d\nreport(func() any { %s return %s })\n", c.Line, c.Setup, c.Value)
	}
	head := "package main\n"
	for _, name := range imports {
		if strings.Contains(body, path.Base(name)+".") {
			head += fmt.Sprintf("import %q\n", name)
		}
	}
	runner, err := os.ReadFile("testdata/run.go")
	if err != nil {
		t.Fatal(err)
	}
	dir, args := t.TempDir(), []string{"run"}
	for name, text := range map[string]string{"page.go": head + body + "}\n", "run.go": string(runner)} {
		file := filepath.Join(dir, name)
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		args = append(args, file)
	}
	return exec.CommandContext(t.Context(), "go", args...)
}

// same reports whether two results are one word, or one JSON value however it is spelled.
func same(a, b string) bool {
	if !json.Valid([]byte(a)) || !json.Valid([]byte(b)) {
		return a == b
	}
	return slices.Equal(tokens(a), tokens(b))
}

// exact is a number as a fraction in lowest terms.
type exact string

func tokens(text string) (list []json.Token) {
	d := json.NewDecoder(strings.NewReader(text))
	d.UseNumber()
	for {
		token, err := d.Token()
		if err != nil {
			return list
		}
		if n, ok := token.(json.Number); ok {
			r, _ := new(big.Rat).SetString(n.String())
			token = exact(r.String())
		}
		list = append(list, token)
	}
}

func TestSame(t *testing.T) {
	for _, c := range []struct {
		a, b string
		want bool
	}{
		{`[2.0, "\u00e9"]`, `[2,"é"]`, true},
		{`9007199254740993`, `9007199254740992`, false},
		{`0.30000000000000004`, `0.3`, false},
		{`"1"`, `1`, false},
		{`[]`, `null`, false},
		{`fails`, `varies`, false},
		{`fails`, `"fails"`, false},
	} {
		if got := same(c.a, c.b); got != c.want {
			t.Errorf("same(%s, %s) = %t", c.a, c.b, got)
		}
	}
}
