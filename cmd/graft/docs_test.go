package main

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"graft/internal/testrig"
)

// manual returns the text of each page, by its path from the project's folder.
func manual(t *testing.T) map[string]string {
	texts := map[string]string{}
	for _, pattern := range []string{"README.md", "docs/*.md", "examples/*/README.md"} {
		pages, err := fs.Glob(os.DirFS(testrig.Root(t)), pattern)
		must(t, err)
		for _, page := range pages {
			texts[page] = testrig.Page(t, page)
		}
	}
	return texts
}

func TestLinksInTheManualLeadSomewhere(t *testing.T) {
	t.Parallel()
	texts := manual(t)
	for page, text := range texts {
		_, prose := testrig.Blocks(text)
		prose = regexp.MustCompile("`[^`\n]*\\]\\([^`\n]*`").ReplaceAllString(prose, "")
		for _, link := range regexp.MustCompile(`\]\(([\w./-]*)(?:#([\w-]+))?\)`).FindAllStringSubmatch(prose, -1) {
			target := page
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			_, err := os.Stat(filepath.Join(testrig.Root(t), target))
			if err != nil || link[2] != "" && !hasHeading(texts[target], link[2]) {
				t.Errorf("%s: %s leads nowhere", page, link[0][1:])
			}
		}
	}
}

var notInAnchor = regexp.MustCompile(`[^\w -]`)

func hasHeading(text, anchor string) bool {
	for line := range strings.Lines(text) {
		marks, heading, _ := strings.Cut(line, " ")
		if marks != "" && strings.Trim(marks, "#") == "" && strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(heading), ""), " ", "-") == anchor {
			return true
		}
	}
	return false
}
