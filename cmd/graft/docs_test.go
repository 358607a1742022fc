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

func hasHeading(text, anchor string) bool {
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(strings.ToLower(text), -1) {
		if strings.ReplaceAll(regexp.MustCompile(`[^\w -]`).ReplaceAllString(heading[1], ""), " ", "-") == anchor {
			return true
		}
	}
	return false
}
