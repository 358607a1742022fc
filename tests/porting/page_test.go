// Package porting runs the tables of docs/porting.md, so that the page cannot say what the languages do not do.
package porting

import (
	"os"
	"strings"
	"testing"
)

const pagePath = "../../docs/porting.md"

// claim is one expression of the page, and what the page says that it gives: JSON, "fails" or "varies".
type claim struct {
	Line  int    `json:"line"`
	Setup string `json:"setup"` // statements that run first
	Value string `json:"value"`
	gives string
}

// page holds the claims and the code blocks, each by the language's name in lower case.
type page struct {
	claims map[string][]claim
	blocks map[string]string
}

func readPage(t *testing.T) page {
	text, err := os.ReadFile(pagePath)
	if err != nil {
		t.Fatal(err)
	}
	p := page{map[string][]claim{}, map[string]string{}}
	block := ""
	for i, line := range strings.Split(string(text), "\n") {
		switch {
		case strings.HasPrefix(line, "```"):
			block = line[3:]
		case block != "":
			p.blocks[block] += line + "\n"
		case strings.HasPrefix(line, "|") && !strings.HasPrefix(line, "| From |") && !strings.HasPrefix(line, "|---"):
			p.addRow(t, i+1, line)
		}
	}
	return p
}

func (p page) addRow(t *testing.T, line int, row string) {
	cells := strings.Split(row[1:len(row)-1], "|")
	if len(cells) != 6 {
		t.Fatalf("porting.md:%d: %d cells, want 6", line, len(cells))
	}
	for i, cell := range cells {
		cell = strings.TrimSpace(cell)
		if cells[i] = strings.Trim(cell, "`"); cells[i] == cell {
			cells[i] = strings.Trim(cell, "*")
		}
	}
	from, legacy, gives, obvious, wrong, faithful := cells[0], cells[1], cells[2], cells[3], cells[4], cells[5]
	languages := map[string][]string{"Perl": {"perl"}, "Python": {"python"}, "Both": {"perl", "python"}}[from]
	if languages == nil {
		t.Fatalf("porting.md:%d: from %q, want Perl, Python or Both", line, from)
	}
	for _, language := range languages {
		p.add(language, line, legacy, gives)
	}
	if gives == "varies" {
		return // there is no answer for Go to match
	}
	if same(gives, wrong) {
		t.Errorf("porting.md:%d: no trap: the obvious Go gives what legacy gives", line)
	}
	p.add("go", line, obvious, wrong)
	p.add("go", line, faithful, gives)
}

// add cuts code at its last semicolon outside braces. What follows is the value.
func (p page) add(language string, line int, code, gives string) {
	start, depth := 0, 0
	for i, c := range code {
		switch {
		case c == '{':
			depth++
		case c == '}':
			depth--
		case c == ';' && depth == 0:
			start = i + 1
		}
	}
	p.claims[language] = append(p.claims[language], claim{line, code[:start], strings.TrimSpace(code[start:]), gives})
}
