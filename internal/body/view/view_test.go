package view

import (
	"encoding/json"
	"fmt"
	"html"
	"strconv"
	"strings"
	"testing"

	"github.com/fxamacker/cbor/v2"
	nethtml "golang.org/x/net/html"
	"pgregory.net/rapid"

	"graft/internal/compare"
)

var examples = []struct{ format, body, want string }{
	{"xml", `<?xml version="1.0"?><a xmlns:p="u" p:k='"' b="1">x<c/>y<?go on?></a>`, `{"a":{"@b":"1","@{u}k":"\"","#text":"x","c":"","#text":"y","?go":"on"}}`},
	{"xml", `<a/><b/>`, ""},
	{"html", `<table><tr><td>1<td><p>2<tr><td>3</table></p>`, `{"table":{"tr":{"td":"1","td":{"p":"2"}},"tr":{"td":"3"}},"/p":""}`},
	{"html", `<a href=?a=1&copy=2&amp;b hidden>1 < 2</a><svg><g/><g/></svg>`, `{"a":{"@hidden":"","@href":"?a=1&copy=2&b","#text":"1 < 2"},"svg":{"g":"","g":""}}`},
	{"html", `<pre> a <b> b </b></pre> c  d <title>a</b> &lt;</TITLE >`, `{"pre":{"#text":" a ","b":" b "},"#text":"c d","title":"a</b> <"}`},
	{"html", `<a href="x`, ""},
	{"form", "a=1&&a=%32+&b", `{"a":"1","a":"2 ","b":""}`},
	{"form", "a=%", ""},
	{"jsonl", "1\n\n[2]\n", "[1\n\n,[2]\n]"},
	// These are from RFC 8949, appendix A.
	{"cbor", "\x84\x3b\xff\xff\xff\xff\xff\xff\xff\xff\xc2\x49\x01\x00\x00\x00\x00\x00\x00\x00\x00\xf9\xc4\x00\xf9\xfc\x00", `[-18446744073709551616,18446744073709551616,-4,{"#float":"-Inf"}]`},
	{"cbor", "\xd9\x01\x02\x83\x08\xd9\x01\x02\x9f\x61b\x61a\xff\x03", `{"#tag258":[3,8,{"#tag258":["a","b"]}]}`},
	{"cbor", "\xa2\x01\xc1\x1a\x51\x4b\x67\xb0\x62#1\x83\xf7\xf6\x42\x01a", `{"#1":{"#tag1":1363896240},"##1":[{"#simple":23},null,{"#bytes":"\\x01a"}]}`},
	{"protobuf", "\x08\x96\x01\x12\x07testing\x1a\x02\x08\x01\x25\x01\x00\x00\x00\x2a\x01\xff", `{"1":150,"2":"testing","3":{"1":1},"4":{"#fixed32":1},"5":{"#bytes":"\\xff"}}`},
	{"protobuf", "\x0b\x0c", ""},
	{"grpc", "\x00\x00\x00\x00\x00\x80\x00\x00\x00\x03a:0", `[{},"a:0"]`},
}

func TestViews(t *testing.T) {
	for _, e := range examples {
		var v View
		if ok := v.Read(e.format, []byte(e.body)); ok != (e.want != "") || ok && string(v.JSON) != e.want {
			t.Errorf("%s %q: got %s, %v", e.format, e.body, v.JSON, ok)
		}
	}
}

// FuzzRead holds that a view is JSON, and that its spans are one to a scalar and within the body: redaction needs both.
func TestTooManyAttributesAreNotWritten(t *testing.T) {
	var v View
	if v.Read("html", []byte("<p"+strings.Repeat(" a", MaxValues+1)+">")) || !v.Crowded() || len(v.Spans) > 0 {
		t.Errorf("crowded is %v, with %d values written", v.Crowded(), len(v.Spans))
	}
}

func FuzzRead(f *testing.F) {
	for _, e := range examples {
		f.Add([]byte(e.body))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, format := range strings.Fields("xml html form jsonl cbor protobuf grpc") {
			var v View
			var tree compare.Tree
			if !v.Read(format, data) {
				continue
			}
			if !json.Valid(v.JSON) {
				t.Fatalf("%s: %s", format, v.JSON)
			}
			if err := cbor.Wellformed(data); format == "cbor" && err != nil && !strings.Contains(err.Error(), "max") {
				t.Fatalf("read as %s, but: %v", v.JSON, err)
			}
			if format == "jsonl" && string(Lines(v.JSON)) != string(data) {
				t.Fatalf("came back as %q", Lines(v.JSON))
			}
			if format != "xml" && format != "html" && format != "form" || tree.ParseJSON(v.JSON) != nil {
				continue
			}
			scalars := 0
			for value := range tree.All() {
				if value.Type() < compare.Array {
					scalars++
				}
			}
			for _, at := range v.Spans {
				_ = data[at.Start:at.End:len(data)]
			}
			if scalars != len(v.Spans) {
				t.Fatalf("%s: %d spans for %s", format, len(v.Spans), v.JSON)
			}
		}
	})
}

func drawValue(t *rapid.T, depth int) any {
	switch rapid.IntRange(0, 3+2*min(depth, 1)).Draw(t, "type") {
	case 0:
		return rapid.Int64().Draw(t, "integer")
	case 1:
		return float64(rapid.Float32Range(-7e4, 7e4).Draw(t, "float"))
	case 2:
		return rapid.String().Draw(t, "text")
	case 3:
		return nil
	case 4:
		return []any{drawValue(t, depth-1), drawValue(t, depth-1)}
	}
	return map[string]any{"k" + rapid.String().Draw(t, "key"): drawValue(t, depth-1), "b": true}
}

func TestCBORReadsAsTheSameValueInJSON(t *testing.T) {
	encoder, _ := cbor.CoreDetEncOptions().EncMode()
	rapid.Check(t, func(t *rapid.T) {
		value := drawValue(t, 3)
		data, _ := encoder.Marshal(value)
		text, _ := json.Marshal(value)
		var v View
		var a, b compare.Tree
		var c compare.Comparer
		if c.Begin(nil, compare.Call{}); !v.Read("cbor", data) || a.ParseJSON(text) != nil || b.ParseJSON(v.JSON) != nil || !c.Values(a.Root(), b.Root()) {
			t.Fatalf("%s came out as %s", text, v.JSON)
		}
	})
}

func drawHTML(t *rapid.T, depth int) string {
	text := html.EscapeString(rapid.StringMatching(`[ a<&"'é\n]{0,4}`).Draw(t, "text"))
	if depth == 0 {
		return text
	}
	forms := []string{
		"<DIV id='%[1]s' class=c>%[2]s</div>", "<ul><li>%[1]s<li title=\"%[1]s\">%[2]s</ul>", "<div><p>%[1]s<p>b<hr/>%[2]s</div>",
		"%[1]s<!-- <b> -->%[2]s<br>", "<script>%[1]s<b></script>%[2]s", "<table><tbody><tr><td>%[1]s<tr><td>%[2]s</table>",
	}
	return fmt.Sprintf(rapid.SampledFrom(forms).Draw(t, "form"), text, drawHTML(t, depth-1))
}

func TestHTMLReadsAsAConformingParserRewritesIt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		page := "<html><head></head><body>" + drawHTML(t, 4) + "</body></html>"
		document, err := nethtml.Parse(strings.NewReader(page))
		var rewritten strings.Builder
		if err != nil || nethtml.Render(&rewritten, document) != nil {
			t.Fatal(strconv.Quote(page), err)
		}
		var a, b View
		if !a.Read("html", []byte(page)) || !b.Read("html", []byte(rewritten.String())) || string(a.JSON) != string(b.JSON) {
			t.Fatalf("%q:\n%s\n%s", page, a.JSON, b.JSON)
		}
	})
}
