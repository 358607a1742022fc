package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"graft/internal/testrig"
)

// layers is the layout in docs/architecture.md. Imports run down it, never up or along a line.
var layers = [][]string{
	{"cmd/graft", "sdk"},
	{"internal/admin"},
	{"internal/gateway"},
	{"internal/functions"},
	{"internal/bind", "internal/ramp"},
	{"internal/config"},
	{"internal/migration", "internal/auth", "internal/limit", "internal/registry"},
	{"internal/upstream", "internal/route", "internal/events", "internal/body"},
	{"internal/h1", "internal/store", "internal/accesslog", "internal/trace"},
	{"internal/message", "internal/stage", "internal/compare", "internal/sock", "internal/memory", "internal/testrig", "flags"},
	{"internal/yamltext"},
}

// banned are, for a package, the imports that would give it a job that is not its own. "." is any other module.
var banned = map[string][]string{
	"internal/stage":     {"."},
	"internal/compare":   {"."},
	"internal/h1":        {"net", "graft/internal/sock"},
	"internal/migration": {"net", "net/http", "graft/internal/message", "graft/internal/body", "graft/internal/route"},
}

// family returns the name in the layout of a package, which it shares with the packages in its subfolders.
func family(path string) string {
	parts := strings.Split(strings.TrimPrefix(path, "graft/"), "/")
	if parts[0] == "flags" || parts[0] == "sdk" {
		return parts[0]
	}
	return strings.Join(parts[:min(2, len(parts))], "/")
}

func TestTheArchitectureIsThatOfTheCode(t *testing.T) {
	t.Parallel()
	page := testrig.Page(t, "docs/architecture.md")
	for _, line := range layers {
		if row := "\n| `" + strings.ReplaceAll(strings.Join(line, "`, `"), "internal/", "") + "` |"; !strings.Contains(page, row) {
			t.Errorf("the page lacks the row %s", row)
		}
	}
	for _, file := range regexp.MustCompile("`([\\w/]+\\.(?:go|c))`").FindAllStringSubmatch(page, -1) {
		if !slices.ContainsFunc([]string{".", "internal/gateway", "internal/bind"}, func(folder string) bool {
			_, err := os.Stat(filepath.Join(testrig.Root(t), folder, file[1]))
			return err == nil
		}) {
			t.Errorf("there is no %s", file[1])
		}
	}
}

func TestImportsRunDownward(t *testing.T) {
	t.Parallel()
	list, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "graft/cmd/...", "graft/internal/...", "graft/flags/...", "graft/sdk/...").Output()
	if err != nil {
		t.Fatal(err)
	}
	layer := func(path string) int {
		return slices.IndexFunc(layers, func(line []string) bool { return slices.Contains(line, family(path)) })
	}
	for line := range strings.Lines(string(list)) {
		paths := strings.Fields(line)
		from, bans := paths[0], banned[strings.TrimPrefix(paths[0], "graft/")]
		if layer(from) < 0 {
			t.Errorf("%s has no place in the layout", from)
		}
		for _, to := range paths[1:] {
			host, _, _ := strings.Cut(to, "/")
			// A package of helpers for tests, such as memorytest, may stand on the rig from any line.
			rigged := strings.HasSuffix(from, "test") && to == "graft/internal/testrig"
			across := host == "graft" && family(to) != family(from) && !rigged
			// The SDKs are loaded into other programs, and use flags as any Go program would.
			public := family(from) != "sdk" || family(to) == "flags"
			if across && (layer(to) <= layer(from) || !public) || slices.Contains(bans, to) || slices.Contains(bans, ".") && strings.Contains(host, ".") {
				t.Errorf("%s must not import %s", from, to)
			}
		}
	}
}
