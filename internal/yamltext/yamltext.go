// Package yamltext reads YAML as people save and type it, for graft.yaml and for datafiles. Its errors name the cause in
// the writer's terms, where the parser's would only say what it expected. It refuses a file whose reading would not fit
// in memory.
package yamltext

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode/utf8"

	// goccy/go-yaml reads {servers: [http://host:1]} as a list of mappings.
	"go.yaml.in/yaml/v4"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Error is the type of every error of this package, but for those of a reader.
type Error struct {
	// Line is 0 for the file as a whole.
	Line  int
	Cause string
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return e.Cause
	}
	return fmt.Sprintf("line %d: %s", e.Line, e.Cause)
}

// Decode returns a file as UTF-8 with no byte order mark. With a mark, it may be UTF-16. Without one, it is not copied.
func Decode(file []byte) (text []byte, err error) {
	if text = file; len(file) > 0 && (file[0] == 0xef || file[0] >= 0xfe) {
		if err := Fits(3 * int64(len(file))); err != nil {
			return nil, err
		}
		if text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), file); err != nil {
			return nil, &Error{1, err.Error()}
		}
	}
	number := 0
	for line := range bytes.Lines(text) {
		if number++; !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, &Error{number, "this is not UTF-8: save the file as UTF-8"}
		}
	}
	return text, nil
}

// Parse returns the one document in what Decode gave, or nil if there is none. It fails unless there is room to parse it,
// and for the caller then to keep so many bytes for each key and value, with aliases expanded.
func Parse(text []byte, kept int64) (*yaml.Node, error) {
	peak, largest := cost(text, kept)
	if err := Fits(peak); err != nil {
		return nil, err
	}
	root, err := parse(text, largest)
	if root == nil {
		return nil, err
	}
	e := expansion{kept: kept, anchors: map[*yaml.Node]int64{}}
	if weight := e.weigh(root); len(e.anchors) > 0 {
		if err := Fits(weight); err != nil {
			return nil, err
		}
	}
	return root, nil
}

func parse(text []byte, largest int64) (root *yaml.Node, err error) {
	text = joinSurrogates(text)
	for documents := yaml.NewDecoder(&sweeper{text: bytes.NewReader(text), largest: largest}); ; {
		var document yaml.Node
		switch err := documents.Decode(&document); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, explain(text, err)
		case len(document.Content) == 0 || IsNull(document.Content[0]):
		case root != nil:
			return nil, &Error{document.Content[0].Line, "a second YAML document: graft reads one"}
		default:
			root = document.Content[0]
		}
	}
}

// joinSurrogates writes out the characters that JSON escapes in two halves, as Python does an emoji. YAML has no such escape.
func joinSurrogates(text []byte) []byte {
	if !bytes.Contains(text, []byte(`\u`)) || !json.Valid(text) {
		return text
	}
	return regexp.MustCompile(`\\\\|\\u(?i:d[89ab]..)\\u(?i:d[c-f]..)`).ReplaceAllFunc(text, func(escape []byte) []byte {
		var character string
		if escape[1] != 'u' || json.Unmarshal(fmt.Appendf(nil, `"%s"`, escape), &character) != nil {
			return escape
		}
		return []byte(character)
	})
}

// IsNull reports whether a value is empty, ~ or null.
func IsNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

const notAComment = "a comment starts with #"

// slips are what a line that the parser trips over may have in it. They are compiled only when one does.
var slips = [][2]string{
	{`^ *\t`, "YAML is indented with spaces, and this line has a tab"},
	{"^```", "this line is Markdown, not YAML: remove it"},
	{`^(<{7}|={7}|>{7})`, "this line is the mark of a merge conflict"},
	{`(?i)^\s*<(!doctype|html|\?xml)`, "this is HTML or XML, not YAML"},
	{`^\s*(//|/\*|;)`, notAComment},
	{`\x{a0}`, "this line has a no-break space, where YAML needs a plain one"},
	{`^\s*[–—•] `, "an item of a list starts with a plain -"},
	{`^\s*(- )?\w+ *=`, "a key is followed by a colon and a space, not by ="},
	{`^\s*(- )?\w+:[^\s/]\S*\s*$`, "a key needs a space after its colon"},
	{`[{,]\s*path:\s*[^"'\s][^\s,]*[{\[]`, `a path with { or [ in it needs quotes here, as in path: "/prices/{id}"`},
	{"^\\s*(- )?\\w+: +([*%@`]|[>|][^-+\\d\\s]|[>|] +[^#\\s]|\\[[\\da-f:]+\\]:)", "a value that starts like this one needs quotes"},
	{`^\s*(- )?\w+: +[^"'{\[\s#][^#]*:( |$)`, "a value with a colon before a space needs quotes, or no space"},
}

// explain looks at the line where the parser stopped, and at the one before: a slip often shows only in what follows it.
func explain(text []byte, err error) *Error {
	located, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return &Error{1, "this is not YAML: " + err.Error()}
	}
	lines, at := strings.Split(string(text), "\n"), max(located.Mark.Line, 1)
	if bytes.HasPrefix(text, []byte("//")) || bytes.HasPrefix(text, []byte("/*")) { // it runs on, to far below
		return &Error{1, notAComment}
	}
	likely := slips
	if bytes.HasPrefix(text, []byte("{")) { // JSON may be indented with tabs
		likely = slips[1:]
	}
	for _, slip := range likely {
		pattern := regexp.MustCompile(slip[0])
		for _, line := range []int{at, at - 1} {
			if line >= 1 && line <= len(lines) && pattern.MatchString(lines[line-1]) {
				return &Error{line, slip[1]}
			}
		}
	}
	cause := "this is not YAML: " + located.Message
	if from := located.ContextMark.Line; from > 0 && from < at {
		cause += fmt.Sprintf(" (%s that begins on line %d)", located.ContextMsg, from)
	}
	return &Error{at, cause}
}

// IsPlain reports whether n is a single value with no quotes. Quotes are the writer's word that it is meant as it stands.
func IsPlain(n *yaml.Node) bool {
	return n.Kind == yaml.ScalarNode && n.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle|yaml.LiteralStyle|yaml.FoldedStyle) == 0
}

// Pasted returns what a word processor, a web page or another language has left in a plain name or value, which would keep it from ever
// matching, or "". It does not repeat the value, which may be a secret.
func Pasted(n *yaml.Node) string {
	if !IsPlain(n) {
		return ""
	}
	if strings.HasPrefix(n.Value, "// ") { // in braces, it has run on into the next key
		return notAComment
	}
	for i, r := range n.Value {
		switch {
		case r < utf8.RuneSelf:
		case strings.ContainsRune("“”„", r) || i == 0 && r == '‘':
			return "this line has curly quotes, where YAML needs straight ones"
		case r == '\u00a0' && (i == 0 || i+len("\u00a0") == len(n.Value)):
			return "this line has a no-break space, where YAML needs a plain one"
		case strings.ContainsRune("\u00ad\u200b\u200e\u200f\u202a\u202c\u2060\ufeff", r):
			return fmt.Sprintf("this line has the invisible character %U: remove it", r)
		}
	}
	return ""
}

// Unbracketed is what to say of a plain value with a comma, where a list may stand.
const Unbracketed = "a list needs brackets, as in [a, b], and one value with a comma needs quotes"
