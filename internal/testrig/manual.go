package testrig

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// Page returns the text of a page of the manual, by its path from the project's folder.
func Page(t testing.TB, page string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(Root(t), page))
	Must(t, err)
	return string(text)
}

// Block is a fenced example.
type Block struct {
	Line           int // of its fence
	Language, Text string
}

// Blocks returns a page's examples, and the text around them.
func Blocks(text string) (blocks []Block, prose string) {
	var around strings.Builder
	inside := false
	for i, line := range strings.Split(text, "\n") {
		if language, fence := strings.CutPrefix(strings.TrimSpace(line), "```"); fence {
			if inside = !inside; inside {
				blocks = append(blocks, Block{Line: i + 1, Language: language})
			}
		} else if inside {
			blocks[len(blocks)-1].Text += line + "\n"
		} else {
			around.WriteString(line + "\n")
		}
	}
	return blocks, around.String()
}

// Example returns a page's first example in a language that has some text in it.
func Example(t testing.TB, page, language, part string) string {
	t.Helper()
	blocks, _ := Blocks(Page(t, page))
	for _, b := range blocks {
		if b.Language == language && strings.Contains(b.Text, part) {
			return b.Text
		}
	}
	t.Fatalf("%s has no example in %s with %q", page, language, part)
	return ""
}

// Command is a command of an example, on one line and without its comment, and the output that is shown for it.
type Command struct{ Text, Output string }

var (
	continued = regexp.MustCompile(`(?:\\|( \|))\n\s*`)
	comment   = regexp.MustCompile(`(?:^|\s)#(?: .*)?$`)
)

// Commands returns those of an example in sh, or in console, where they follow a prompt.
func (b Block) Commands() (commands []Command) {
	if b.Language != "sh" && b.Language != "console" {
		return nil
	}
	for line := range strings.Lines(continued.ReplaceAllString(b.Text, "$1 ")) {
		if text, prompted := strings.CutPrefix(line, "$ "); prompted || b.Language == "sh" {
			if text = strings.TrimSpace(comment.ReplaceAllString(strings.TrimSpace(text), "")); text != "" {
				commands = append(commands, Command{Text: text})
			}
		} else if len(commands) > 0 {
			commands[len(commands)-1].Output += line
		}
	}
	return commands
}
