package body

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	"graft/internal/compare"
)

func TestNoise(t *testing.T) {
	id := func(digit string) string { return `"0b9f1c52-6a0e-4d0b-9c55-3f1e2d7a8b9` + digit + `"` }
	// Left is the causes that noise does not explain, and rules what is suggested for the fields that legacy changed.
	for _, c := range []struct{ name, head, legacy, again, port, left, rules string }{
		{"beside a fault", asJSON, `{"id":` + id("0") + `,"n":1}`, `{"id":` + id("1") + `,"n":1}`, `{"id":` + id("2") + `,"n":2}`, "$.n value", "{path: $.id, as: uuid}"},
		{"a number against text", asJSON, `{"r":17}`, `{"r":18}`, `{"r":"19"}`, "$.r type", "{path: $.r, as: number, within: 2}"},
		{"null and absent", asJSON, `{"a":"x","b":"x"}`, `{"a":"y","b":"y"}`, `{"a":null}`, "$.a null; $.b missing", "{path: $.a, as: ignored} {path: $.b, as: ignored}"},
		{"a type that legacy changes too", asJSON, `[1]`, `["1"]`, `["2"]`, "$[*] type", ""},
		{"no longer a UUID", asJSON, id("0"), id("1"), `"7"`, "$ value", "{path: $, as: uuid}"},
		{"left empty", asJSON, `"a"`, `"b"`, `""`, "$ value", "{path: $, as: ignored}"},
		{"another element", asJSON, `["a","b"]`, `["x","b"]`, `["y","c"]`, "$[*] value", `{path: "$[*]", as: ignored}`},
		{"shuffled", asJSON, `[1,2,3]`, `[3,1,2]`, `[2,3,1]`, "", "{path: $, as: unordered}"},
		{"shuffled, and wrong in Go", asJSON, `[1,2,3]`, `[3,1,2]`, `[1,2,4]`, "$[*] value", "{path: $, as: unordered}"},
		{"steady", asJSON, `1`, `1`, `2`, "$ value", ""},
		{"HTML", asHTML, "<p>10:00<p>a", "<p>10:01<p>a", "<p>10:02<p>a", "", "{path: $.p, as: ignored}"},
		{"a later line", asText, "1\na", "2\na", "3\nb", "$ line", "{path: $, as: number, within: 2}"},
		{"that line alone", asText, "x1\na", "x2\na", "x3\na", "", "{path: $, as: ignored}"},
		{"headers and cookies", "200\n", "X-At: 1709251200\nSet-Cookie: s=Kd93; Secure", "X-At: 1709251201\nSet-Cookie: s=Zx81; Secure", "X-At: 1709251203\nSet-Cookie: s=Tt57",
			"cookie:s;secure missing", "{cookie: s, as: ignored} {header: X-At, as: time, within: 2s}"},
	} {
		var comparer Comparer
		p := pairFrom("GET /", c.head+c.legacy, c.head+c.port)
		diffs, _ := comparer.Compare(p, nil, nil)
		noise, err := comparer.Noise(p, &pairFrom("GET /", c.head+c.again, "200").Legacy, nil, nil)
		if err != nil || diffs == nil {
			t.Fatal(c.name, diffs, err)
		}
		var rules []string
		for _, path := range slices.Sorted(maps.Keys(noise.Fields)) {
			rule, _ := noise.Fields[path].Suggest(path)
			rules = append(rules, rule.YAML())
		}
		kept, _ := json.Marshal(noise.Fields)
		left := causes(slices.DeleteFunc(diffs, noise.Explains))
		if left != c.left || strings.Join(rules, " ") != c.rules || strings.Contains(string(kept), "Kd93") {
			t.Errorf("%s: left %q, suggested %s, kept %s", c.name, left, rules, kept)
		}
	}
	p := pairFrom("GET /", "200", "500")
	if _, err := new(Comparer).Noise(p, &p.Go, nil, nil); !errors.Is(err, ErrOtherStatus) {
		t.Errorf("got %v", err)
	}
}

func TestRulesCountComparisonsThatNeededThem(t *testing.T) {
	rules := compile(t, compare.Rule{Path: "$.a[*]", As: "number"}, compare.Rule{Path: "$.b", As: "unordered"},
		compare.Rule{Header: "ETag", As: "ignored"}, compare.Rule{Path: "$.c", As: "ignored"}, compare.Rule{Path: "$", As: "trimmed"})
	const legacy = asJSON + `{"a":[1,2],"b":[1,2],"c":{"d":1}}`
	for _, port := range []string{legacy, asJSON + `{"a":[3,4],"b":[1,2],"c":{"d":1}}`, with(asJSON, "ETag: 1") + `{"a":[3,2],"b":[2,1],"c":{"d":"1"}}`} {
		store(t, pairFrom("GET /", legacy, port), rules, nil)
	}
	if counts, _ := rules.Applied(); !slices.Equal(counts, []int64{2, 1, 1, 1, 0}) {
		t.Errorf("got %v", counts)
	}
}
