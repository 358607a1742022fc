package compare

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

const (
	uuidA = "0b9f1c52-6a0e-4d0b-9c55-3f1e2d7a8b90"
	uuidB = "F47AC10B-58CC-4372-A567-0E02B2C3D479"
)

type failer interface {
	Helper()
	Fatalf(string, ...any)
}

// rulesOf reads rules written as "PATH AS [WITHIN]; ...".
func rulesOf(t failer, text string) *Rules {
	t.Helper()
	var list []Rule
	for line := range strings.SplitSeq(text, ";") {
		if f := append(strings.Fields(line), ""); len(f) > 1 {
			list = append(list, Rule{Path: f[0], As: f[1], Within: f[2]})
		}
	}
	rules, err := Compile(list)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return rules
}

func parse(t failer, text string) Value {
	t.Helper()
	var tree Tree
	if err := tree.ParseJSON([]byte(text)); err != nil {
		t.Fatalf("%.80s: %v", text, err)
	}
	return tree.Root()
}

func diffJSON(t failer, legacy, port string, rules *Rules) []Difference {
	t.Helper()
	var c Comparer
	c.Begin(rules, Call{Added: added})
	same := c.Values(parse(t, legacy), parse(t, port))
	diffs := c.End()
	if same != (diffs == nil) {
		t.Fatalf("Values returned %v with %v", same, diffs)
	}
	return diffs
}

func causes(diffs []Difference) string {
	var list []string
	for _, d := range diffs {
		list = append(list, d.Path+" "+d.Kind)
	}
	slices.Sort(list)
	return strings.Join(list, "; ")
}

func TestValues(t *testing.T) {
	ids := strings.NewReplacer("UA", uuidA, "UB", uuidB)
	for _, c := range []struct{ legacy, port, rules, want string }{
		{`{"a":1,"b":[true,null]}`, "{ \"b\" : [ true , null ] ,\n\t\"a\" : 1 }\n", "", ""},
		{`{"é/":"😀\n"}`, `{"\u00e9\/":"\ud83d\uDE00\u000a"}`, "", ""},
		{`[1,1,0,100,0.5,1e999999999]`, `[1.0,10e-1,-0.0e5,1E+2,0.05e1,10e999999998]`, "", ""},
		{`1e100000000000000000000`, `0.1e100000000000000000001`, "", ""},
		{`1e-1000000000000000000`, `0.1e-999999999999999999`, "", ""},
		{`1e100000000000000000000`, `1e100000000000000000001`, "", "$ value"},
		{`1e100000000000000000000`, `1e-100000000000000000000`, "", "$ value"},
		{`9007199254740993`, `9007199254740992`, "", "$ precision"},
		{`[1]`, `[-1]`, "", "$[*] value"},
		{`{"a":"1"}`, `{"a":1}`, "", "$.a type"},
		{`{"a":{}}`, `{"a":[]}`, "", "$.a type"},
		{`{"a":[]}`, `{"a":null}`, "", "$.a null"},
		{`{"a":[]}`, `{}`, "", "$.a missing"},
		{`{"a":null}`, `{}`, "", "$.a missing-null"},
		{`{}`, `{"a":0,"b":null}`, "", "$.a extra; $.b extra-null"},

		// Nothing is repaired.
		{`"\ud800"`, `"\ud801"`, "", "$ value"},
		{`"\ud800"`, `"\ufffd"`, "", "$ value"},
		{"\"\xe9\"", `"é"`, "", "$ value"},
		{"{\"a\":\"\xe9\",\"b\":1}", "{\"b\":1,\"a\":\"\xe9\"}", "", ""},
		{`{"a":1,"a":2}`, `{"a":2}`, "", "$.a missing; $.a value"},
		{`{"a":1,"a":2}`, `{"a":2,"a":1}`, "", "$.a value"},
		{`{"b":0,"a":1,"a":2}`, `{"a":1,"a":2,"b":0}`, "", ""},

		// One fault is one cause.
		{`[{"p":1},{"p":2}]`, `[{"p":3},{"p":4}]`, "", "$[*].p value"},
		{`[{"a":1,"b":1},{"a":2,"b":2}]`, `[{"a":2,"b":2}]`, "", "$ length"},
		{`[{"a":1},{"a":2}]`, `[{"a":"1"}]`, "", "$ length; $[*].a type"},
		{`{"l":[{"a":1,"b":1},{"a":2,"b":2}]}`, `{"l":[{"a":2,"b":2},{"a":1,"b":1}]}`, "", "$.l order"},
		{`{"17":1,"UA":1,"a@b.org":1,"2024-01-02":1}`, `{"17":2,"UA":2,"a@b.org":2,"2024-01-02":2}`, "", "$.* value"},
		{`{"a.b":{"*":{"":{"\n":1}}}}`, `{"a.b":{"*":{"":{"\n":2}}}}`, "", `$["a.b"]["*"][""]["\n"] value`},

		{`{"a":{"b":1}}`, `{"a":[]}`, "$.a ignored", ""},
		{`{"a":{"b":1}}`, `{"a":{"c":[]}}`, "$.a ignored", ""},
		{`{"a":1}`, `{"b":1}`, "$.a ignored", "$.b extra"},
		{`{"a":{"b":1}}`, `{}`, "$.a.b ignored", "$.a missing"},
		{`{"t":1,"x":[{"t":1}]}`, `{"t":2,"x":[{}]}`, "$..t ignored", ""},
		{`[1,2]`, `[3,4]`, "$[0] ignored", "$[*] value"},
		{`[1,2]`, `[3,2]`, "$[0] ignored", ""},
		{`[1,2]`, `[3]`, "$[*] ignored", ""},
		{`{"a.b":1,"it's":1}`, `{}`, `$['a.b'] ignored; $['it\'s'] ignored`, ""},

		{`{"id":"UA"}`, `{"id":"UB"}`, "$.id uuid", ""},
		{`{"id":"same"}`, `{"id":"same"}`, "$.id uuid", ""},
		{`{"id":"UA"}`, `{"id":""}`, "$.id uuid", "$.id value"},
		{`{"id":"UA"}`, `{"id":7}`, "$.id uuid", "$.id type"},
		{`{"id":"UA"}`, `{}`, "$.id uuid", "$.id missing"},
		{`{"id":{"x":"UA"}}`, `{"id":{"x":"UB"}}`, "$.id uuid", "$.id.x value"},

		{`"2024-03-01T00:00:01Z"`, `"2024-02-29T18:29:59.000-05:30"`, "$ time 2s", ""},
		{`"2024-03-01T00:00:01.001Z"`, `"2024-02-29 23:59:59"`, "$ time 2s", "$ value"},
		{`"Fri, 01 Mar 2024 00:00:00 GMT"`, `"2024-03-01"`, "$ time 0s", ""},
		{`"0001-01-01T00:00:00Z"`, `"9999-01-01T00:00:00Z"`, "$ time 1h", "$ value"},
		{`"1999-01-01T00:00:00Z"`, `"2024-03-01T00:00:00Z"`, "$ time", ""},
		{`"2024-02-30T00:00:00Z"`, `"2024-03-01T00:00:00Z"`, "$ time", "$ value"},
		{`1709251200.25`, `1709251202.25`, "$ time 2s", ""},
		{`1709251200000`, `1709251202001`, "$ time 2s", "$ value"},
		{`1709251200`, `"2024-03-01T00:00:00Z"`, "$ time", "$ type"},

		{`1`, `1e9`, "$ number", ""},
		{`1`, `"2"`, "$ number", "$ type"},
		{`"1.50"`, `"1.5"`, "$ number 0", ""},
		{`1`, `1.01`, "$ number 0.01", ""},
		{`1`, `1.0100000000000000000001`, "$ number 0.01", "$ value"},
		{`-200`, `-202`, "$ number 1%", ""},
		{`200`, `202.01`, "$ number 1%", "$ value"},
		{`9007199254740993`, `9007199254740992`, "$ number 0.5", "$ precision"},
		{`1e999999999`, `2e999999999`, "$ number 1", "$ value"},
		{`" a\n"`, `"a"`, "$ trimmed", ""},
		{`"a b"`, `"ab"`, "$ trimmed", "$ value"},

		{`[1,"a",{"x":1,"y":2},2.0]`, `[{"y":2,"x":1},2,"a",1]`, "$ unordered", ""},
		{`[1,1,2]`, `[1,2,2]`, "$ unordered", "$[*] value"},
		{`[1,2,3]`, `[3,1]`, "$ unordered", "$ length"},
		{`[[1,2],[3]]`, `[[3],[2,1]]`, "$ unordered", "$[*] order"},
		{`[[1,2],[3]]`, `[[3],[2,1]]`, "$ unordered; $[*] unordered", ""},
		{`[{"k":1,"id":"UA","t":1},{"k":2,"id":"UA"}]`, `[{"k":2,"id":"UB"},{"k":1,"id":"UB"}]`,
			"$ unordered; $..id uuid; $..t ignored", ""},
		{`[3.0,1.0,2.0]`, `[2.9,3.9,1.9]`, "$ unordered; $[*] number 1", ""},
		{`[{"k":1,"n":"a","p":5},{"k":2,"n":"b","p":6}]`, `[{"k":2,"n":"b","p":7},{"k":1,"n":"a","p":8}]`,
			"$ unordered", "$[*].p value"},

		{`{"Host":"a"}`, `{"X-Mark":"1","Host":"a"}`, "", ""},
		{`{"HTTP_X_MARK":"1","xMark":1,"x-mark":["1"]}`, `{}`, "", ""},
		{`[["Host","a"]]`, `[["x-mark","1"],["Host","a"]]`, "", ""},
		{`[["X-Forwarded-Proto","http"],["Host","a"]]`, `[["X-Forwarded-Proto","http"],["Host","a"],["X-Mark","1"]]`, "", ""},
		{`["X-Forwarded-For","10.0.0.1","X-Mark","1"]`, `["X-Forwarded-For","10.0.0.1"]`, "", ""},
		{`[{"name":"X-Forwarded-Proto","value":"http"},{"name":"X-Mark","value":"1"}]`, `[{"name":"X-Forwarded-Proto","value":"http"}]`, "", ""},
		{`[["X-Forwarded-For","10.0.0.2"]]`, `[["X-Forwarded-For","10.0.0.1"],["X-Mark","1"]]`, "", "$ length"},
		{`["Host","a"]`, `["X-Mark","1","Host","a"]`, "", ""},
		{`[]`, `[{"name":"X-Mark","value":"1"},"X-Mark: 1"]`, "", ""},
		{`"A: b\r\nX-Other: c\r\n"`, `"A: b\r\nX-Mark: 1\r\nX-Other: c\r\n"`, "", ""},
		{`[{"a":1},{"a":2}]`, `[{"a":2,"X-Mark":"1"},{"a":1,"X-Mark":"1"}]`, "$ unordered", ""},
		{`{}`, `{"X-Forwarded-For":["10.0.0.1"],"HTTP_X_FORWARDED_PROTO":"http"}`, "", ""},
		{`{"X-Forwarded-For":"10.0.0.1"}`, `{"X-Forwarded-For":["10.0.0.1"]}`, "", ""},
		{`"A: b\n"`, `"A: b\nX-Forwarded-For: 10.0.0.1\nX-Forwarded-Proto: http\nX-Mark: 1\n"`, "", ""},
		{`{"X-Forwarded-For":"10.0.0.1"}`, `{"X-Forwarded-For":"10.0.0.2"}`, "", "$.X-Forwarded-For value"},
		{`{}`, `{"origin":"10.0.0.1","X-Forwarded-For":"http"}`, "", "$.X-Forwarded-For extra; $.origin extra"},
		{`{}`, `{"X-Mark":"2","X-Marker":"1"}`, "", "$.X-Mark extra; $.X-Marker extra"},
		{`[]`, `[{"X-Mark":"1","admin":true}]`, "", "$ length"},
	} {
		legacy, port := ids.Replace(c.legacy), ids.Replace(c.port)
		if got := causes(diffJSON(t, legacy, port, rulesOf(t, c.rules))); got != c.want {
			t.Errorf("%s and %s with %q: got %q, want %q", c.legacy, c.port, c.rules, got, c.want)
		}
	}
}

func TestText(t *testing.T) {
	for _, c := range []struct{ legacy, port, rules, want string }{
		{"a\nb\nc", "a\nB\nC", "", `line: line 2: "b\n" | line 2: "B\n"`},
		{"a\n", "a\nb", "", `line: line 2: (absent) | line 2: "b"`},
		{"a\r\nb", "a\nb", "", `line: line 1: "a\r\n" | line 1: "a\n"`},
		{"a", "a\n", "", `spacing: line 1: "a" | line 1: "a\n"`},
		{"\xe9\x1b", "é", "", `line: line 1: "\xe9\u001b" | line 1: "é"`},
		{" a", "a\n", "$ trimmed", ""},
		{"\na\nb", "a\nc", "$ trimmed", `line: line 3: "b" | line 2: "c"`},
		{"a", "b", "$ ignored", ""},
		{uuidA + "\n", uuidB + "\n", "$ uuid", ""},
		{"A: b\n", "A: b\nX-Mark: 1\n", "", ""},
		{"HTTP_X_MARK=1\nA=b\nx-mark: 1\n", "A=b\n", "", ""},
		{"{'A': 'b'}", "{'A': 'b', 'X-Mark': '1'}", "", ""},
		{"<td>A</td>\n", "<td>X-Mark</td>\n<td>1</td>\n<td>A</td>\n", "", ""},
		{"A: b\n", "X-Mark: 1\nA: c\n", "", `line: line 1: "A: b\n" | line 2: "A: c\n"`},
		{"", "X-Mark: 1 oops", "", `line: line 1: (absent) | line 1: "X-Mark: 1 oops"`},
	} {
		var comparer Comparer
		comparer.Begin(rulesOf(t, c.rules), Call{Added: added})
		comparer.Text([]byte(c.legacy), []byte(c.port))
		got := ""
		for _, d := range comparer.End() {
			got += d.Kind + ": " + d.Legacy + " | " + d.Go
		}
		if got != c.want {
			t.Errorf("%q and %q: got %s, want %s", c.legacy, c.port, got, c.want)
		}
	}
}

func list(n int, item func(i int) string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = item(i)
	}
	return strings.Join(items, ",")
}

func TestReportsAreBounded(t *testing.T) {
	many := "{" + list(100, func(i int) string { return fmt.Sprintf(`"k%d":{"k%[1]d":1}`, i) }) + "}"
	if n := len(diffJSON(t, many, strings.ReplaceAll(many, ":1", ":2"), nil)); n != MaxDifferences {
		t.Errorf("%d differences", n)
	}

	long := strings.Repeat("é", 5000)
	d := diffJSON(t, `"`+long+`old`+long+`"`, `"`+long+`new`+long+`"`, nil)[0]
	if len(d.Go) > 2*maxShown || !utf8.ValidString(d.Go) || !strings.Contains(d.Go, "new") {
		t.Errorf("long string shown as %s", d.Go)
	}

	before, after := strings.Repeat(`{"level":[`, MaxDepth/2), strings.Repeat("]}", MaxDepth/2)
	d = diffJSON(t, before+"1"+after, before+"2"+after, nil)[0]
	if len(d.Path) > maxPath || diffJSON(t, before+"1"+after, before+"2"+after, rulesOf(t, d.Path+" number")) != nil {
		t.Errorf("deep path written as %s", d.Path)
	}
	if d = diffJSON(t, before+"1"+after, "1", nil)[0]; len(d.Legacy) > 2*maxShown {
		t.Errorf("deep value shown as %s", d.Legacy)
	}
}

// With quadratic work any of these would take a thousand times as long.
func TestLargeInputs(t *testing.T) {
	const n = 10_000
	both := func(brackets, format string, shift float64) (string, string) {
		write := func(f func(int) float64) string {
			return brackets[:1] + list(n, func(i int) string { return fmt.Sprintf(format, f(i)) }) + brackets[1:]
		}
		return write(func(i int) float64 { return float64(i) }), write(func(i int) float64 { return float64(n-1-i) + shift })
	}
	for _, c := range []struct {
		brackets, format string
		shift            float64
		rules, want      string
	}{
		{"{}", `"k%06.0fk":1`, 0, "", ""},
		{"{}", `"%.0f":1`, n, "", "$.* extra; $.* missing"},
		{"{}", `"same":%.0f`, 0, "", "$.same value"},
		{"[]", `{"a":%.0f}`, 0, "", "$ order"},
		{"[]", `{"a":%.0f}`, 0, "$ unordered", ""},
		{"[]", `{"a":%.0f}`, n, "$ unordered", "$[*].a value"},
		{"[]", `{"a":%.1f}`, 0.5, "$ unordered; $..a number 0.5", ""},
		{"[]", `{"a":%.1f}`, -30, "$ unordered; $..a number 30", ""},
		{"[]", `{"a":%.1f}`, 0.5, "$ unordered; $..a number 0.1", "$[*].a value"},
	} {
		legacy, port := both(c.brackets, c.format, c.shift)
		if got := causes(diffJSON(t, legacy, port, rulesOf(t, c.rules))); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

// With work that multiplied at each level, these would never end.
func TestNestedUnorderedArrays(t *testing.T) {
	var thread func(depth, width int, leaf string) string
	thread = func(depth, width int, leaf string) string {
		if depth == 0 {
			return `{"n":` + leaf + `}`
		}
		inner := thread(depth-1, width, leaf)
		return `{"r":[` + list(width, func(int) string { return inner }) + `]}`
	}
	rules := rulesOf(t, "$..r unordered; $..n number 1")
	for _, c := range []struct{ depth, width int }{{40, 1}, {8, 2}} {
		for leaf, want := range map[string]int{"2": 0, "9": 1} {
			if got := diffJSON(t, thread(c.depth, c.width, "1"), thread(c.depth, c.width, leaf), rules); len(got) != want {
				t.Errorf("%+v, 1 against %s: got %v", c, leaf, got)
			}
		}
	}
}

func TestAgreementAllocatesNothing(t *testing.T) {
	legacy := []byte(`{"id":"` + uuidA + `","t":"2024-03-01T00:00:01+01:30","p":1.00,"l":[{"a":1},"\u00e9",2],"x":1}`)
	port := []byte(`{"l":[2,"é",{"a":1.0}],"p":1.01,"t":"2024-03-01T00:00:02+01:30","id":"` + uuidB + `","X-Mark":"1"}`)
	rules := rulesOf(t, "$.id uuid; $..t time 2s; $.p number 1%; $.l unordered; $.x ignored")
	var c Comparer
	var a, b Tree
	if n := testing.AllocsPerRun(20, func() {
		c.Begin(rules, Call{Added: added})
		if a.ParseJSON(legacy) != nil || b.ParseJSON(port) != nil || !c.Values(a.Root(), b.Root()) || c.End() != nil {
			t.Fatal("no agreement")
		}
		if !IsID(uuidA) || IsID(legacy) {
			t.Fatal("wrong IsID")
		}
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestIsID(t *testing.T) {
	for want, texts := range map[bool]string{
		true: uuidA + ` 0 123 -5 1.5 2024-01-02 2024-01-02T10:00:00Z 507f1f77bcf86cd799439011 a3f9c2e1 ann@example.org
			ann%40example.org 10.0.0.1 01ARZ3NDEKTSV4RRFFQ69G5FAV cus_NffrFeUfNV2Hib V1StGXR8_Z5jdHi6B-myT ORD-102938
			dQw4w9WgXcQdQw4w9WgXcQ== deadbeefdeadbeef`,
		false: `v1 v2 v1beta1 utf8 oauth2 base64 s3 sha256 md5 x509 i18n ipv4 ec2 iso8601 ed25519 users feedface @type - ..
			internationalization getUserAccountSettings oauth2-authorization-server address_line_1 logo@2x.png p99_ms
			X-Amz-Content-Sha256 isTwoFactorAuthOn shippingAddressLine1 robots.txt last30Days`,
	} {
		for _, text := range strings.Fields(texts) {
			if IsID(text) != want {
				t.Errorf("IsID(%q) is not %v", text, want)
			}
		}
	}
}

var added = []Added{{"X-Mark", []byte("1")}, {"X-Forwarded-For", []byte("10.0.0.1")}, {"X-Forwarded-Proto", []byte("http")}}
