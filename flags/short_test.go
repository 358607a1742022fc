package flags_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/twmb/murmur3"

	"graft/flags"
)

func asJSON(t *testing.T, value any) string {
	text, err := json.Marshal(value)
	same(t, err, nil)
	return string(text)
}

func TestShortForm(t *testing.T) {
	d := parse(t, read(t, forms[1]))
	same(t, d.Flags(), []string{"dark_mode", "greeting", "new_checkout", "old_search"})
	same(t, asJSON(t, d.Decide("dark_mode", user(""))), `{"enabled":true,"variation":"on","rule":"default","variables":{}}`)
	same(t, asJSON(t, d.Decide("old_search", user(""))), `{"enabled":false,"variation":"off","rule":"default","variables":{}}`)
	same(t, asJSON(t, d.Decide("gone", user(""))), `{"enabled":false,"variation":null,"rule":null,"variables":{}}`)
	same(t, d.Decide("greeting", user("1007")).Rule, "testers")
	same(t, d.Decide("greeting", user("bob")).Rule, "default")
	nordic := d.Decide("greeting", user("ann", flags.String("country", "NO"), flags.Number("age", 18)))
	same(t, asJSON(t, nordic), `{"enabled":true,"variation":"on","rule":"nordic-adults","variables":`+
		`{"text":"hei","limit":10,"ratio":1.0,"bold":false,"layout":{"columns":2,"tags":["a","b"]}}}`)
	same(t, nordic.Variable("ratio").Float(), 1)
	same(t, nordic.Variable("limit").Float(), 10)
	same(t, nordic.Variable("text").Int(), 0)
	same(t, nordic.Variable("gone"), flags.Variable{})
}

func TestReasonsOfTheShortForm(t *testing.T) {
	for flag, want := range map[string]string{
		"on":                                   "true everyone 0",
		"100%":                                 "true everyone 0",
		"0%":                                   "false everyone 0",
		"99.99 %":                              "true split 0",
		"{variables: {v: 1}}":                  "true everyone 1",
		"{enabled: false, variables: {v: 1}}":  "false disabled 1",
		"{rules: [{users: ann}]}":              "true targeted 0",
		"{rules: [{users: bob}]}":              "false everyone 0",
		"{rules: [{users: ann}], enabled: no}": "false disabled 0",
		"{rules: [{users: ann, serve: 0.01%, variables: {v: 2}}], default: on, variables: {v: 1}}": "false split 1",
	} {
		d := parse(t, "flags: {f: "+flag+"}").Decide("f", user("ann"))
		same(t, fmt.Sprint(flag, ": ", d.Enabled, " ", d.Reason, " ", d.Variable("v").Int()), flag+": "+want)
	}
}

// The formula is public, and is that of a migration's share.
func TestPercentagesFollowTheFormula(t *testing.T) {
	d := parse(t, "flags: {a: 25%, b: {default: 25%, salt: a}, c: {rules: [{when: {x: {exists: false}}, serve: 60.5%}], salt: a}}")
	for i := range 5000 {
		u := user(fmt.Sprint(strings.Repeat("é", i%7), i))
		bucket := uint64(murmur3.SeedStringSum32(1, u.ID+"a")) * 10000 >> 32
		same(t, [3]bool{d.Decide("a", u).Enabled, d.Decide("b", u).Enabled, d.Decide("c", u).Enabled}, [3]bool{bucket < 2500, bucket < 2500, bucket < 6050})
	}
}

func TestConditionsOfTheShortForm(t *testing.T) {
	type text string
	for _, c := range []struct {
		condition string
		met, not  []any
	}{
		{"NO", []any{"NO", text("NO")}, []any{"no", false, nil}},
		{"007", []any{"007", 7, text("007")}, []any{"7", text("7")}},
		{"true", []any{true, "true", text("1"), text("True")}, []any{false, 1, "1"}},
		{"yes", []any{true, "yes", text("true")}, []any{false, "no"}},
		{"[off, ON]", []any{false, "ON"}, []any{true}},
		{`"a, b"`, []any{"a, b"}, []any{"a"}},
		{"{is: <18}", []any{"<18"}, []any{17}},
		{"[1.10, x]", []any{"1.10", 1.1, "x"}, []any{"1.1", []int{1}}},
		{"[]", nil, []any{"", 0, nil}},
		{"{not: [a, b]}", []any{"c", 1, true}, []any{"a", "b", nil}},
		{"{contains: [foo, 12]}", []any{"a foo", "0123"}, []any{"FOO", 12}},
		{"{exists: yes}", []any{"", false, []int{}}, []any{nil}},
		{"{exists: false}", []any{nil}, []any{""}},
		{"{ge: 18, lt: 65}", []any{18, uint8(64), float32(64.5), text("18"), text("2e1")}, []any{17.9, 65, "18", text("0x12"), text("")}},
		{"{gt: 0}", []any{int64(1) << 53, text("9007199254740992")}, []any{int64(1)<<53 + 1, text("9007199254740993"), text("Inf"), true}},
		{"{semver_ge: 1.10}", []any{"1.10.0", text("2")}, []any{"1.9.9", 1.10, "v2"}},
	} {
		d := parse(t, "flags: {f: {rules: [{when: {a: "+c.condition+"}}]}}")
		for i, value := range append(c.met, c.not...) {
			attribute := flags.Any("a", value)
			if value, ok := value.(text); ok {
				attribute = flags.Text("a", string(value))
			}
			if got := d.Decide("f", user("ann", attribute)).Enabled; got != (i < len(c.met)) {
				t.Errorf("%s on %T %[2]v: %v", c.condition, value, got)
			}
		}
	}
}

func TestTextThatLooksLikeAnotherType(t *testing.T) {
	d := parse(t, `flags:
  f:
    variables:
      quoted: "off"
      tagged: !!str yes
      country: NO
      pages: 1,2,3
      mode: fast
      loud: true
    rules: [{users: ann, variables: {mode: off, loud: off}}]`)
	same(t, asJSON(t, d.Decide("f", user("ann"))), `{"enabled":true,"variation":"on","rule":"rule-1","variables":`+
		`{"quoted":"off","tagged":"yes","country":"NO","pages":"1,2,3","mode":"off","loud":false}}`)
}

func TestAnchorsAndMerges(t *testing.T) {
	d := parse(t, "version: 1\nflags:\n  a: &a {rules: [&staff {when: {staff: true}}], default: on}\n  b: {<<: *a, default: off}\n  no: {rules: *staff}\n")
	same(t, d.Decide("b", user("")).Enabled, false)
	same(t, d.Decide("b", user("", flags.Bool("staff", true))).Enabled, true)
	same(t, d.Decide("no", user("", flags.Bool("staff", true))).Rule, "rule-1")
}

func TestFilesAsWindowsSavesThem(t *testing.T) {
	u := user("ppid2", flags.String("country", "NO"), flags.Number("age", 30))
	for _, text := range []string{read(t, forms[0]), read(t, forms[1]), `{"flags": {"greeting": {"variables": {"text": "hei"}}}}`} {
		text = "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n")
		var little, big []byte
		for _, unit := range utf16.Encode([]rune(text)) {
			little, big = append(little, byte(unit), byte(unit>>8)), append(big, byte(unit>>8), byte(unit))
		}
		for _, saved := range []string{text, string(little), string(big)} {
			same(t, parse(t, saved).Decide("greeting", u).Variable("text").Text, "hei")
		}
	}
}

var mistakes = map[string]string{
	"":                                   "the datafile is empty",
	"{}":                                 "has no `flags`",
	"flags:":                             "line 1: flags has no value",
	"f: on":                              `unknown key "f": a datafile takes flags, version`,
	"version: 2\nflags: {}":              `version "2" of the short form is unknown`,
	"```yaml\nflags: {}":                 "line 1: this line is Markdown",
	"flags:\n  a:\u00a0on\n  b: on":      "has a no-break space",
	"flags: [a]":                         "flags must be a mapping",
	"flags:\n  a: on\n  a: off":          `line 3: "a" is already set on line 2`,
	"flags:\n  a:":                       "line 2: \"\" is not on, off",
	"flags:\n\ta: on":                    "line 2: YAML is indented with spaces",
	"flags: {}\n---\nflags: {}":          "line 3: a second YAML document",
	"flags:\n  caf\xe9: on":              "line 2: this is not UTF-8",
	"flags: {a: 25}":                     `"25" is not on, off, or a percentage`,
	"flags: {a: 101%}":                   `"101%" is not`,
	"flags: {a: 0.001%}":                 `"0.001%" is not`,
	"flags: {a: NaN%}":                   `"NaN%" is not`,
	"flags: {a: {enabled: 5%}}":          "enabled must be true or false",
	"flags: {a: {rule: []}}":             `unknown key "rule": a flag takes default, rules`,
	"flags: {a: {rules: [{serve: on}]}}": "a rule needs `when` or `users`",
	"flags: {a: {rules: [{when: , users: a}]}}":                                 "when has no value",
	"flags: {a: {rules: [{when: {x: }}]}}":                                      "x needs a single value",
	"flags: {a: {rules: [{when: {x: {}}}]}}":                                    "x needs a single value",
	"flags: {a: {rules: [{when: {x: !a }}]}}":                                   "there is no tag !a",
	"flags: {a: {rules: [{when: {x: {gte: 1}}}]}}":                              `unknown key "gte"`,
	"flags: {a: {rules: [{when: {x: {gt: a}}}]}}":                               `gt needs a number within 2^53, not "a"`,
	"flags: {a: {rules: [{when: {x: {semver_eq: v1}}}]}}":                       "semver_eq needs a version",
	"flags: {a: {rules: [{users: a, name: default}]}}":                          `already has a rule named "default"`,
	"flags: {a: {rules: [{users: a, variables: {v: 1}}]}}":                      `variable "v" needs a default`,
	"flags: {a: {variables: {v: 1}, rules: [{users: a, variables: {v: 1.5}}]}}": `variable "v" is of type integer, and "1.5" is not`,
	"flags: {a: {variables: {zip: 01234}}}":                                     "put the default in quotes",
	"flags: {a: {variables: {v: 99999999999999999999}}}":                        "is of type integer",
	"flags: {a: {variables: {v: [.inf]}}}":                                      "is of type double",
	"flags: {a: {variables: {v: }}}":                                            "needs a single value",
	"flags: {a: {variables: {banner: off}}}":                                    `variable "banner": off may be a boolean or text: write false`,
	"flags: {a: {variables: {v: {bold: Yes}}}}":                                 `variable "bold": Yes may be a boolean or text: write true`,
	"flags:\n a:\n  variables:\n   v: 0,5":                                      `line 4: variable "v": 0,5 may be a number or text`,
	"flags:\n a:\n  variables:\n   v: 1,000,000":                                "may be a number or text",
	"flags: {a:on}":                                                   `"a:on" needs a space after its colon`,
	"flags:\n  a\u200b: on":                                           "line 2: this line has the invisible character U+200B",
	"flags:\n a:\n  rules:\n  - users: ann, bob":                      "line 4: users: a list needs brackets",
	"flags:\n a:\n  rules:\n  - users:\n     ann\n     bob":           "line 5: users: a list needs brackets",
	"flags:\n a:\n  rules:\n  - when:\n     x: NO, SE":                "line 5: x: a list needs brackets",
	"flags: {a: {rules: [{when: {x: [NO; SE]}}]}}":                    "x: a list needs brackets",
	"flags: {a: {rules: [{when: {x: [NO,\u00a0SE]}}]}}":               "has a no-break space",
	"flags: {a: {rules: [{when: {x: {contains: “b”}}}]}}":             "has curly quotes",
	"flags: {a: {rules: [{when: {x: '>= 18'}}]}}":                     "x: a comparison is written as in {ge: 18}",
	"flags: {a: {rules: [{users: a, name: n}, {users: b, name: n}]}}": `already has a rule named "n"`,
	"flags: &a {a: *a}":                                               "with its aliases expanded",
}

func TestMistakesAreNamed(t *testing.T) {
	for text, want := range mistakes {
		if _, err := flags.Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got error %v, want one with %q", text, err, want)
		}
	}
	_, err := flags.Parse([]byte("flags:\n  a: of\n  b: onn"))
	same(t, strings.Count(err.Error(), "line "), 2)
}

func TestAliasesCannotMultiplyWithoutBound(t *testing.T) {
	text := "flags:\n  f:\n    variables:\n      v0: &v0 [" + strings.Repeat("x", 6400) + "]\n"
	for i := range 40 {
		text += fmt.Sprintf("      v%d: &v%[1]d [*v%d, *v%[2]d]\n", i+1, i)
	}
	_, err := flags.Parse([]byte(text))
	failsWith(t, err, "with its aliases expanded")
}
