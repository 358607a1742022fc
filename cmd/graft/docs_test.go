package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"graft/internal/config"
	"graft/internal/testrig"
)

// manual returns the text of each page, by its path.
func manual(t *testing.T) map[string]string {
	pages, _ := filepath.Glob("../../docs/*.md")
	examples, _ := filepath.Glob("../../examples/*/README.md")
	texts := map[string]string{}
	for _, page := range append(append(pages, examples...), "../../README.md") {
		text, err := os.ReadFile(page)
		testrig.Must(t, err)
		texts[page] = string(text)
	}
	return texts
}

// Examples are fragments, which name upstreams and files that they do not bring. So only their keys can be held to.
func TestKeysInTheManualExist(t *testing.T) {
	unknown, found := regexp.MustCompile(`.*unknown key.*`), 0
	if _, err := config.Parse("graft.yaml", []byte("lisen: 1")); err == nil || !unknown.MatchString(err.Error()) {
		t.Fatalf("a misspelt key gives %v", err)
	}
	for page, text := range manual(t) {
		for _, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(text, -1) {
			if !regexp.MustCompile(`^(listen|upstreams|routes|migrations|auth|nats|log|store|events|webhook):`).MatchString(block[1]) {
				continue
			}
			found++
			if _, err := config.Parse(page, []byte(block[1])); err != nil && unknown.MatchString(err.Error()) {
				t.Error(unknown.FindString(err.Error()))
			}
		}
	}
	if found < 10 {
		t.Errorf("only %d configurations were found", found)
	}
}

func TestLinksInTheManualLeadSomewhere(t *testing.T) {
	texts := manual(t)
	for page, text := range texts {
		for _, link := range regexp.MustCompile(`\]\(([\w./-]*)(?:#([\w-]+))?\)`).FindAllStringSubmatch(regexp.MustCompile("(?s)```.*?```|`[^`\n]*\\]\\([^`\n]*`").ReplaceAllString(text, ""), -1) {
			target := page
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			_, err := os.Stat(target)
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
