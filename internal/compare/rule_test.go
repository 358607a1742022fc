package compare

import (
	"strings"
	"testing"
)

func TestCheckNamesTheCause(t *testing.T) {
	for want, r := range map[string]Rule{
		"needs a path":              {As: "uuid"},
		"not both":                  {Path: "$", Header: "A", As: "uuid"},
		"not a header name":         {Header: "A b", As: "uuid"},
		"must start with $":         {Path: "id", As: "uuid"},
		`at "[-1]"`:                 {Path: "$.a[-1]", As: "uuid"},
		`at ".."`:                   {Path: "$..", As: "uuid"},
		`at ".a*"`:                  {Path: "$.a*", As: "uuid"},
		"quoted key":                {Path: `$["a]`, As: "uuid"},
		"needs as":                  {Path: "$"},
		"use ignored, uuid":         {Path: "$", As: "ignore"},
		"goes with time or number":  {Path: "$", As: "uuid", Within: "1"},
		`"2" is not a duration`:     {Path: "$", As: "time", Within: "2"},
		`"-1" is not an amount`:     {Path: "$", As: "number", Within: "-1"},
		`"%" is not an amount`:      {Path: "$", As: "number", Within: "%"},
		`status "30x"`:              {Path: "$", As: "uuid", When: When{Status: "30x"}},
		`method "GET, PUT"`:         {Path: "$", As: "uuid", When: When{Method: "GET, PUT"}},
		`route "prices" is not a r`: {Path: "$", As: "uuid", When: When{Route: "prices"}},
	} {
		if err := r.Check(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", r, err, want)
		}
	}
}

func TestWhen(t *testing.T) {
	call := Call{Status: 302, Method: []byte("GET"), Route: "/a/{id}"}
	for when, want := range map[When]bool{
		{}: true, {Status: "302"}: true, {Status: "3XX"}: true, {Method: "get"}: true, {Route: "/a/{id}"}: true,
		{Status: "301"}: false, {Status: "2xx"}: false, {Status: "3xx", Method: "PUT"}: false, {Route: "/a"}: false,
	} {
		rules, err := Compile([]Rule{{Path: "$", As: "ignored", When: when}})
		if err != nil {
			t.Fatal(err)
		}
		var c Comparer
		if c.Begin(rules, call); c.IgnoresBody() != want {
			t.Errorf("%+v: want %v", when, want)
		}
	}
}

func TestFingerprint(t *testing.T) {
	of := func(text string) string { return rulesOf(t, text).Fingerprint() }
	if (*Rules)(nil).Fingerprint() != of("") || of("$.a uuid; $.b time") != of("$.b time; $.a uuid") {
		t.Error("the same rules have different fingerprints")
	}
	if of("$.a time 1s") == of("$.a time 2s") || of("$.a time") == of("") {
		t.Error("different rules have the same fingerprint")
	}
}

// FuzzPath holds that any text is a path or an error, and that the path reported for any key selects that key.
func FuzzPath(f *testing.F) {
	for _, seed := range []string{"$", "$..a[0].*", `$['a\'"']..["\u0000"][*]`, "a.b", "*", "", "\xff", "\u2028", `\`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if rules, err := Compile([]Rule{{Path: text, As: "ignored"}}); err == nil {
			diffJSON(t, `{"a":[1,{"a":2}]}`, `{"a":[{"b":2}]}`, rules)
		}
		key := string(AppendQuoted(nil, []byte(text)))
		legacy, port := `[{`+key+`:{`+key+`:1}}]`, `[{`+key+`:{`+key+`:2}}]`
		path := diffJSON(t, legacy, port, nil)[0].Path
		rules, err := Compile([]Rule{{Path: path, As: "number"}})
		if err != nil || diffJSON(t, legacy, port, rules) != nil {
			t.Errorf("%s does not select %s: %v", path, key, err)
		}
	})
}
