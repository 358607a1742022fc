package compare

import (
	"fmt"
	"strings"
	"testing"
)

func TestMapByWordsIsOneCause(t *testing.T) {
	var users strings.Builder
	for i := range 26 * 26 {
		fmt.Fprintf(&users, `"u%c.%c":{"score":N,"rank":N},`, 'a'+i%26, 'a'+i/26)
	}
	text := `{"users":{` + users.String() + `"z":{}},"total":N}`
	got := causes(diffJSON(t, strings.ReplaceAll(text, "N", "1"), strings.ReplaceAll(text, "N", "2"), nil))
	if got != "$.total value; $.users.*.rank value; $.users.*.score value" {
		t.Error(got)
	}
}

func TestCovers(t *testing.T) {
	for path, want := range map[string]bool{
		"$.a.b.c": true, "$.a.*.c": true, `$.a["x.\"["].c`: true, "$.a[*].c": false, "$.a.b.b.c": false, "$.a.b": false, "$.ab.b.c": false,
	} {
		if Covers("$.a.*.c", path) != want {
			t.Errorf("%s: want %v", path, want)
		}
	}
}
