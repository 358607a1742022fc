package main

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// layers is the layout in docs/architecture.md. Imports run down it, never up or along a line.
var layers = [][]string{
	{"cmd/graft"},
	{"internal/admin"},
	{"internal/gateway"},
	{"internal/config"},
	{"internal/migration", "internal/registry"},
	{"internal/upstream", "internal/route", "internal/body"},
	{"internal/h1", "internal/store", "internal/accesslog", "internal/trace"},
	{"internal/message", "internal/stage", "internal/compare", "internal/sock"},
}

// banned are, for a package, the imports that would give it a job that is not its own. "." is any other module.
var banned = map[string][]string{
	"internal/stage":     {"."},
	"internal/compare":   {"."},
	"internal/h1":        {"net", "graft/internal/sock"},
	"internal/migration": {"net", "net/http", "graft/internal/message", "graft/internal/body", "graft/internal/route"},
}

func TestImportsRunDownward(t *testing.T) {
	list, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "graft/cmd/...", "graft/internal/...").Output()
	if err != nil {
		t.Fatal(err)
	}
	layer := func(path string) int {
		return slices.IndexFunc(layers, func(line []string) bool { return slices.Contains(line, strings.TrimPrefix(path, "graft/")) })
	}
	for line := range strings.Lines(string(list)) {
		paths := strings.Fields(line)
		from, bans := paths[0], banned[strings.TrimPrefix(paths[0], "graft/")]
		if layer(from) < 0 {
			t.Errorf("%s has no place in the layout", from)
		}
		for _, to := range paths[1:] {
			host, _, _ := strings.Cut(to, "/")
			if host == "graft" && layer(to) <= layer(from) || slices.Contains(bans, to) || slices.Contains(bans, ".") && strings.Contains(host, ".") {
				t.Errorf("%s must not import %s", from, to)
			}
		}
	}
}
