package yamltext

import (
	"errors"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func read(file string) (value string, err error) {
	text, err := Decode([]byte(file))
	if err != nil {
		return "", err
	}
	root, err := Parse(text, 0)
	if root == nil || len(root.Content) < 2 {
		return "", err
	}
	for _, n := range root.Content {
		if cause := Pasted(n); cause != "" {
			return "", &Error{n.Line, cause}
		}
	}
	return root.Content[1].Value, nil
}

func TestFilesAsTheyAreSaved(t *testing.T) {
	const plain = "a: hé 😀\nb: 1\n"
	little, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)
	big, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(plain)
	for _, file := range []string{
		plain, little, big, "\ufeff" + plain, strings.ReplaceAll(plain, "\n", "\r\n"), strings.ReplaceAll(plain, "\n", "\r"),
		"---\n" + plain + "---\n", "a:\thé 😀\t# note", "{\n\t\"a\": \"h\\u00e9 \\ud83d\\ude00\"\n}",
	} {
		if got, err := read(file); got != "hé 😀" {
			t.Errorf("%q is read as %q, %v", file, got, err)
		}
	}
	for file, want := range map[string]string{`{"a": "\\ud83d\\ude00"}`: `\ud83d\ude00`, "a: '“x”\u200b'": "“x”\u200b", "a: l’été": "l’été", "a: 5\u00a0%": "5\u00a0%"} {
		if got, err := read(file); got != want {
			t.Errorf("%q is read as %q, %v", file, got, err)
		}
	}
}

var mistakes = map[string]string{
	"a: 1\nb: caf\xe9":             "2: this is not UTF-8",
	"a\x00:\x00 \x001\x00":         "1: this is not UTF-8",
	"a: 1\n---\nb: 2":              "3: a second YAML document",
	"a:\r\n\tb: 1":                 "2: YAML is indented with spaces",
	"```yaml\na: 1":                "1: this line is Markdown",
	"<<<<<<< HEAD\na: 1":           "1: this line is the mark of a merge conflict",
	"<!DOCTYPE html>\n<p>a: b</p>": "1: this is HTML",
	"{\n  // note\n  \"a\": 1\n}":  "2: a comment starts with #",
	"a:\u00a01\nb: 2":              "1: this line has a no-break space",
	"a:\n  – b: 1\n    c: 2":       "2: an item of a list starts with a plain -",
	"a: 1\nb = 2\n":                "2: a key is followed by a colon",
	"a: 1\nb:2\n":                  "2: a key needs a space after its colon",
	"a: {path: /a/{id}}":           "1: a path with { or [",
	"a: *:80":                      "1: a value that starts like this one needs quotes",
	"a: >= 18":                     "1: a value that starts like this one needs quotes",
	"a: [::1]:80":                  "1: a value that starts like this one needs quotes",
	"a: header: X-User":            "1: a value with a colon before a space",
	"{\n\t\"a\": 1\n\t\"b\": [\n}": "3: this is not YAML",
	"a: [1\nb: 2":                  "2: this is not YAML",
	"a: “x”":                       "1: this line has curly quotes",
	"a: ‘x’":                       "1: this line has curly quotes",
	"a: x\u00a0":                   "1: this line has a no-break space",
	"a: x\u200by":                  "1: this line has the invisible character U+200B",
}

func TestMistakesAreNamed(t *testing.T) {
	for file, want := range mistakes {
		if _, err := read(file); err == nil || !strings.HasPrefix(err.Error(), "line "+want) {
			t.Errorf("%q: got %v, want line %s", file, err, want)
		}
	}
}

func FuzzErrorsHaveALine(f *testing.F) {
	for file := range mistakes {
		f.Add(file)
	}
	f.Fuzz(func(t *testing.T, file string) {
		_, err := read(file)
		if located, ok := errors.AsType[*Error](err); err != nil && (!ok || located.Line < 1) {
			t.Errorf("%q: %v", file, err)
		}
	})
}
