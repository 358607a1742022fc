// Package gotest writes Go tests from the samples of a migration: one file that needs only the standard library.
//
// All that came from traffic or from the configuration is written as a quoted string, and never in a comment.
package gotest

import (
	"bytes"
	"errors"
	"fmt"
	"go/format"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"graft/internal/body"
	"graft/internal/compare"
)

// Suite is a migration.
type Suite struct {
	// Server is the address of its Go side.
	Server string
	Rules  []compare.Rule
	Causes []Cause
	// Accepted are the causes that are no mismatch.
	Accepted []compare.Difference
}

// Cause becomes one test.
type Cause struct {
	ID, Path, Kind string
	Samples        []Sample
}

// Sample is a stored mismatch.
type Sample struct {
	*body.Sample
	At time.Time
	// Writes means that the request may have an effect.
	Writes bool
}

const preamble = `// These tests were written by graft diffs --go-test. Each repeats stored requests against the Go side, and fails while
// the answer differs from legacy's in one way. Start the Go side, and run go test.
//
//	GRAFT_GO_URL       where the Go side is, if not at the Server below
//	GRAFT_HEADER_NAME  the value of a header that was redacted, as in GRAFT_HEADER_AUTHORIZATION

//go:build go1.24

package main_test

`

// Source returns the file, and for each cause whose test can only skip, why.
func (s *Suite) Source() (source []byte, skipped []string, err error) {
	rules, err := compare.Compile(s.Rules)
	imports, carried, unreadable := support()
	if err = errors.Join(err, unreadable); err != nil {
		return nil, nil, err
	}
	w := bytes.NewBufferString(preamble)
	fmt.Fprintf(w, "import (\n%s\n)\n\nvar suite = Suite{\nServer: %q,\nRules: []Rule{\n", strings.Join(imports, "\n"), s.Server)
	for _, r := range s.Rules {
		when := members("Status", r.When.Status, "Method", r.When.Method, "Route", r.When.Route)
		if when != "" {
			when = "When: When{" + when + "}"
		}
		fmt.Fprintf(w, "{%s%s},\n", members("Path", r.Path, "Header", r.Header, "Cookie", r.Cookie, "Attribute", r.Attribute, "As", r.As, "Within", r.Within), when)
	}
	w.WriteString("},\n")
	writePairs(w, "Accepted", causesOf(s.Accepted))
	w.WriteString("}\n")
	for _, c := range s.Causes {
		if reason := c.write(w, rules); reason != nil {
			skipped = append(skipped, fmt.Sprintf("%s: %v", c.testName(), reason))
		}
	}
	w.WriteString("\n// The rest is graft's own comparison, so that these tests judge as the gateway does.\n")
	w.Write(carried)
	source, err = format.Source(w.Bytes())
	return source, skipped, err
}

var word = regexp.MustCompile(`[A-Za-z0-9]+`)

func (c *Cause) testName() string {
	const maxWords = 8
	name, words := "Test", word.FindAllString(c.Path+" "+c.Kind, -1)
	for _, w := range words[max(0, len(words)-maxWords):] {
		name += strings.ToUpper(w[:1]) + w[1:]
	}
	return name + "_" + word.FindString(c.ID)
}

// write returns why the test skips, if no sample can be used.
func (c *Cause) write(w *bytes.Buffer, rules *compare.Rules) (reason error) {
	fmt.Fprintf(w, "\nfunc %s(t *testing.T) {\n", c.testName())
	defer w.WriteString("}\n")
	reason, written := errors.New("no sample was kept"), false
	for _, s := range c.Samples {
		if reason = c.usable(s, rules); reason == nil {
			c.writeCase(w, s)
			written = true
		}
	}
	if written {
		return nil
	}
	fmt.Fprintf(w, "t.Skip(%q)\n", reason)
	return reason
}

func (c *Cause) usable(s Sample, rules *compare.Rules) error {
	inBody := strings.HasPrefix(c.Path, "$")
	_, field, _ := strings.Cut(c.Path, ":")
	switch {
	case s.Writes:
		return errors.New("the request is a write, which is never sent")
	case s.Repeatable() != nil:
		return s.Repeatable()
	case s.Hides(compare.Difference{Path: c.Path, Kind: c.Kind}, rules):
		return errors.New("legacy's value was redacted or too large to keep")
	case !inBody && c.Path != "status" && (field == "" || field == "*" && !strings.HasPrefix(c.Path, "cookie:") || strings.HasSuffix(field, ";*")):
		return errors.New("the cause names no one field")
	case inBody && s.Legacy.Body.Named:
		return errors.New("the body needs its protobuf schema: use graft replay")
	case c.Kind == compare.KindCoding, c.Kind == compare.KindCorrupt && (s.Legacy.Body.Format == body.Corrupt || !isGzip(s.Go.Headers)):
		return errors.New("the fault is in a content coding that the test cannot undo: use graft replay")
	}
	return nil
}

func isGzip(fields []body.Field) bool {
	return slices.ContainsFunc(fields, func(f body.Field) bool { return strings.EqualFold(f.Name, "Content-Encoding") && f.Value == "gzip" })
}

func (c *Cause) writeCase(w *bytes.Buffer, s Sample) {
	p, _ := s.Pair(body.Supplied{})
	fmt.Fprintf(w, "suite.Check(t, Case{\n%s\n", members("Path", c.Path, "Kind", c.Kind))
	writePairs(w, "Others", causesOf(slices.DeleteFunc(slices.Clone(s.Differences), func(d compare.Difference) bool {
		return d.Kind == c.Kind && compare.Covers(c.Path, d.Path)
	})))
	fmt.Fprintln(w, members("Method", s.Method, "Target", string(s.Target), "Host", string(s.Host), "Route", s.Route))
	var headers [][2]string
	for _, f := range p.Request.Header {
		if !f.Is("Host") && !f.Is("Content-Length") {
			headers = append(headers, [2]string{string(f.Name), string(f.Value)})
		}
	}
	added := s.Added
	if s.Mark != "" {
		headers, added = append(headers, [2]string{s.Mark, string(body.MarkValue)}), append(slices.Clip(added), s.Mark)
	}
	writePairs(w, "Headers", headers)
	if s.Body.Text != "" {
		fmt.Fprintln(w, members("Body", string(s.Body.Text)))
	}
	if added != nil {
		fmt.Fprintf(w, "Added: %#v,\n", added)
	}
	fmt.Fprintf(w, "At: %d, Status: %d,\n", s.At.Unix(), s.Legacy.Status)
	switch b := s.Legacy.Body; {
	case strings.HasPrefix(c.Path, "trailer:"):
		writePairs(w, "Fields", pairsOf(s.Legacy.Trailers))
	case c.Path == "status":
	case !strings.HasPrefix(c.Path, "$"):
		writePairs(w, "Fields", pairsOf(s.Legacy.Headers))
	case b.View != "":
		fmt.Fprintln(w, members("Format", string(b.Format), "Want", string(b.View)))
	case b.Text == "" && b.SHA256 != "":
		fmt.Fprintln(w, members("Format", "sha256", "Want", b.SHA256))
	case b.Format == body.JSON:
		fmt.Fprintln(w, members("Format", "json", "Want", string(b.Text)))
	default:
		fmt.Fprintln(w, members("Format", "text", "Want", string(b.Text)))
	}
	w.WriteString("})\n")
}

// members writes, of names and texts in turn, those whose text is not empty.
func members(pairs ...string) (text string) {
	for pair := range slices.Chunk(pairs, 2) {
		if pair[1] != "" {
			text += pair[0] + ": " + literal(pair[1]) + ", "
		}
	}
	return text
}

// literal uses back quotes where they spare escapes, and the text has nothing that would hide in them.
func literal(text string) string {
	hides := func(r rune) bool { return !strconv.IsPrint(r) }
	if strings.Contains(text, `"`) && strconv.CanBackquote(text) && !strings.ContainsFunc(text, hides) {
		return "`" + text + "`"
	}
	return strconv.Quote(text)
}

func writePairs(w *bytes.Buffer, name string, pairs [][2]string) {
	if len(pairs) == 0 {
		return
	}
	fmt.Fprintf(w, "%s: [][2]string{\n", name)
	for _, pair := range pairs {
		fmt.Fprintf(w, "{%s, %s},\n", literal(pair[0]), literal(pair[1]))
	}
	w.WriteString("},\n")
}

func causesOf(differences []compare.Difference) (pairs [][2]string) {
	for _, d := range differences {
		pairs = append(pairs, [2]string{d.Path, d.Kind})
	}
	return pairs
}

func pairsOf(fields []body.Field) (pairs [][2]string) {
	for _, f := range fields {
		pairs = append(pairs, [2]string{f.Name, string(f.Value)})
	}
	return pairs
}
