package h1

import (
	"strings"
	"testing"
)

func TestCarriageReturnOnlyEndsLines(t *testing.T) {
	for _, text := range []string{"A: b\r\nCd:e\nF: g\r\n\r\n", "A : b\r\n c\n\td\r\nE: f\n\n"} {
		lenient := strings.HasPrefix(text, "A :")
		if _, _, err := parseFields(nil, []byte(text), lenient); err != nil {
			t.Fatalf("%q: %v", text, err)
		}
		for i := range len(text) {
			changed := text[:i] + "\r" + text[i:] + "\n" // it still ends in an empty line
			stray := strings.Contains(strings.ReplaceAll(changed, "\r\n", "\n"), "\r")
			if _, _, err := parseFields(nil, []byte(changed), lenient); (err != nil) != stray {
				t.Errorf("%q: %v", changed, err)
			}
		}
	}
}
