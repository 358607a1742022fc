package compare

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestSuggestsTheNarrowestRule(t *testing.T) {
	const id = "0b9f1c52-6a0e-4d0b-9c55-3f1e2d7a8b9"
	for pairs, want := range map[string]string{
		id + "0|" + id + "1":                        "uuid",
		id + "0|" + id + "1,a|b":                    "ignored",
		"2024-03-01T00:00:00Z|2024-03-01T00:00:02Z": "time, within: 5s",
		"2024-03-01|2025-03-01":                     "time",
		"1709251200000|1709251200004":               "time, within: 1s",
		"1709251200|1709251201,5|6":                 "number, within: 2",
		"1.00|1.01,2|2.004":                         "number, within: 0.02",
		"10|10.1,10000|10090":                       "number, within: 2%",
		"1e400|-1e400":                              "number",
		"a | a":                                     "trimmed",
	} {
		var whole Summary
		for pair := range strings.SplitSeq(pairs, ",") {
			var one, stored Summary
			a, b, _ := strings.Cut(pair, "|")
			one.Observe(KindValue, []byte(a), []byte(b))
			if text, err := json.Marshal(one); err != nil || json.Unmarshal(text, &stored) != nil {
				t.Fatal(pairs, err)
			}
			whole.Merge(&stored)
		}
		if rule, ok := whole.Suggest("$.a"); !ok || rule.YAML() != "{path: $.a, as: "+want+"}" {
			t.Errorf("%s: got %s, %v", pairs, rule.YAML(), ok)
		}
	}
	for _, path := range []string{"status", "header:*"} {
		if rule, ok := (&Summary{Pairs: 1}).Suggest(path); ok {
			t.Errorf("got %v", rule)
		}
	}
}

func TestASuggestionCoversAllThatWasSeen(t *testing.T) {
	value := rapid.StringMatching(`-?[1-9][0-9]{0,19}(\.[0-9]{1,20})?(e-?[0-9]{1,2})?|0|1709251[0-9]{3}`)
	rapid.Check(t, func(t *rapid.T) {
		var s Summary
		var sides [2][]string
		for range rapid.IntRange(1, 4).Draw(t, "pairs") {
			a, b := value.Draw(t, "a"), value.Draw(t, "b")
			sides[0], sides[1] = append(sides[0], a), append(sides[1], b)
			s.Observe(KindValue, []byte(a), []byte(b))
		}
		rule, _ := s.Suggest("$[*]")
		rules, err := Compile([]Rule{rule})
		array := func(side int) string { return fmt.Sprintf("[%s]", strings.Join(sides[side], ",")) }
		if err != nil || diffJSON(t, array(0), array(1), rules) != nil {
			t.Fatalf("%s does not cover %v: %v", rule.YAML(), sides, err)
		}
	})
}

func TestSourceHasEveryFileThatComparingNeeds(t *testing.T) {
	files, _ := filepath.Glob("*.go")
	for _, name := range files {
		_, err := fs.Stat(Source, name)
		if leftOut := strings.HasSuffix(name, "_test.go") || slices.Contains([]string{"source.go", "field.go", "noise.go", "suggest.go"}, name); leftOut != (err != nil) {
			t.Errorf("%s: %v", name, err)
		}
	}
}
