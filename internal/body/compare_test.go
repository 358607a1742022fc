package body

import (
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"testing"

	"graft/internal/compare"
	"graft/internal/message"
)

const (
	asJSON  = "200\nContent-Type: application/json\n\n"
	asText  = "200\nContent-Type: text/plain\n\n"
	asImage = "200\nContent-Type: image/png\n\n"
)

type failer interface {
	Helper()
	Fatalf(string, ...any)
}

// split reads a message written as a first line, header lines, an empty line and a body.
func split(text string) (first string, h message.Header, body []byte) {
	head, rest, _ := strings.Cut(text, "\n\n")
	lines := strings.Split(head, "\n")
	for _, line := range lines[1:] {
		name, value, _ := strings.Cut(line, ":")
		h = append(h, message.Field{Name: []byte(name), Value: message.Trim([]byte(value))})
	}
	return lines[0], h, []byte(rest)
}

func pairFrom(request, legacy, port string) *Pair {
	first, h, body := split(request)
	method, target, _ := strings.Cut(first, " ")
	p := &Pair{RequestBody: body, Route: "/", Mark: "X-Mark"}
	p.Request = message.Request{Method: []byte(method), Target: []byte(target), Host: []byte("shop.test"), Header: h}
	for side, text := range [...]string{legacy, port} {
		first, h, body := split(text)
		status, _ := strconv.Atoi(first)
		capture := p.sides()[side]
		capture.Reset(&message.Response{Status: status, Header: h})
		for piece := range slices.Chunk(body, 30_000+side*777) {
			capture.Write(piece)
		}
	}
	return p
}

func pack(coding, text string) string {
	var out bytes.Buffer
	var w io.WriteCloser
	switch coding {
	case "zlib":
		w = zlib.NewWriter(&out)
	case "flate":
		w, _ = flate.NewWriter(&out, flate.BestSpeed)
	default:
		w, _ = gzip.NewWriterLevel(&out, gzip.BestSpeed)
	}
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return out.String()
}

// with adds a header line to one of the heads above.
func with(head, line string) string { return strings.TrimSuffix(head, "\n") + line + "\n\n" }

func gzipped(head, text string) string {
	return with(head, "Content-Encoding: gzip") + pack("gzip", text)
}

func compile(t failer, list ...compare.Rule) *compare.Rules {
	t.Helper()
	rules, err := compare.Compile(list)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return rules
}

func causes(diffs []compare.Difference) string {
	var list []string
	for _, d := range diffs {
		list = append(list, d.Path+" "+d.Kind)
	}
	slices.Sort(list)
	return strings.Join(list, "; ")
}

// store compares a pair and takes its sample through JSON, checking that the sample gives the same causes.
func store(t failer, p *Pair, rules *compare.Rules, r *Redactor) (sample *Sample, encoded string) {
	t.Helper()
	var c Comparer
	diffs, err := c.Compare(p, rules, r)
	if err != nil {
		t.Fatalf("%v", err)
	}
	data, err := json.Marshal(r.Sample(p, diffs))
	if err = errors.Join(err, json.Unmarshal(data, &sample)); err != nil {
		t.Fatalf("%v", err)
	}
	if again, ok := sample.Recompare(rules); !ok || causes(again) != causes(diffs) {
		t.Fatalf("Compare gave %q, and Recompare %q, %v, on %s", causes(diffs), causes(again), ok, data)
	}
	return sample, string(data)
}

func TestCompare(t *testing.T) {
	rules := compile(t,
		compare.Rule{Header: "etag", As: "ignored"},
		compare.Rule{Header: "Expires", As: "time", Within: "2s"},
		compare.Rule{Header: "X-List", As: "unordered"},
		compare.Rule{Path: "$", As: "ignored", When: compare.When{Status: "3xx"}})
	coded := func(coding string) string { return with(asJSON, "Content-Encoding: "+coding) }
	whole := pack("gzip", "[1]")
	for _, c := range []struct{ name, legacy, port, want string }{
		{"status alone", asJSON + "1", "500\nA: b\n\nno", "status 200-vs-500"},
		{"left out", "200\nDate: a\nServer: a\nContent-Length: 0\nConnection: close", "200\ndate: b\nKeep-Alive: 1", ""},
		{"case and order of names", "200\nA: 1\nb: 2", "200\nB: 2\na: 1", ""},
		{"header kinds", "200\nx-a: 1\nX-B: 1\nX-E:", "200\nX-A: 2\nx-c: 1",
			"header:X-A value; header:X-B missing; header:X-C extra; header:X-E missing"},
		{"implied charset", asJSON + "1", "200\ncontent-type: Application/JSON;Charset=\"UTF-8\"\n\n1", ""},
		{"other charset", asJSON, "200\nContent-Type: application/json; charset=latin1", "header:Content-Type value"},
		{"charset of text", asText, "200\nContent-Type: text/plain; charset=utf-8", "header:Content-Type value"},
		{"parameter order", "200\nContent-Type: a/b; x=1; y=2", "200\nContent-Type: a/b;Y=2;x=1", ""},
		{"sets", "200\nAllow: GET, PUT\nVary: A, b", "200\nAllow: PUT\nAllow: GET,GET\nVary: B,a", ""},
		{"other sets", "200\nAllow: GET, PUT\nVary: A", "200\nAllow: GET", "header:Allow value; header:Vary missing"},
		{"joined lines", "200\nA: 1\nA: 2", "200\nA: 1,2", ""},
		{"order of lines", "200\nA: 1\nA: 2", "200\nA: 2\nA: 1", "header:A value"},
		{"quoted comma", "200\nA: \"1, 2\"", "200\nA: \"1,2\"", "header:A value"},
		{"cookies in any order", "200\nSet-Cookie: a=1\nSet-Cookie: b=2", "200\nSet-Cookie: b=2\nSet-Cookie: a=1", ""},
		{"cookies joined", "200\nSet-Cookie: a=1\nSet-Cookie: b=2", "200\nSet-Cookie: a=1, b=2", "cookie:a value; cookie:b missing"},
		{"cookie attributes in any case and order", "200\nSet-Cookie: a=1; Path=/; HttpOnly; SameSite=Lax", "200\nSet-Cookie: a=1;httponly; samesite=lax; path=/;", ""},
		{"cookie attribute lost", "200\nSet-Cookie: a=1; HttpOnly", "200\nSet-Cookie: a=2", "cookie:a value; cookie:a;httponly missing"},
		{"cookie expiry", "200\nSet-Cookie: a=1; Expires=x", "200\nSet-Cookie: a=1; expires=y", "cookie:a;expires value"},
		{"cookie values", "200\nSet-Cookie: a=1", "200\nSet-Cookie: a=2", "cookie:a value"},
		{"header rules", "200\nETag: a\nX-List: a, b\nExpires: Fri, 01 Mar 2024 00:00:00 GMT",
			"200\nX-List: b,a\nExpires: Fri, 01 Mar 2024 00:00:02 GMT", ""},
		{"a rule needs both", "200\nX-List: a", "200", "header:X-List missing"},
		{"echoed mark", "200\nSeen: a, b", "200\nx-mark: 1\nX-Echo-X-Mark: 1\nSeen: a, x-mark, b", ""},
		{"ignored body", "302\nContent-Encoding: br\n\n\x00", "302\n\nFound", ""},

		{"JSON", asJSON + `{"a":1,"b":2}`, asJSON + `{"b":2.0,"a":"1"}`, "$.a type"},
		{"+json", "200\nContent-Type: a/b+json\n\n[1]", "200\nContent-Type: a/b+json\n\n[ 1 ]", ""},
		{"JSON declared once", asJSON + "[1]", asText + "[ 1 ]", "header:Content-Type value"},
		{"JSON never declared", asText + "[1]", asText + "[ 1 ]", "$ line"},
		{"invalid JSON", asJSON + "[1]", asJSON + "[1", "$ line"},
		{"no body", asJSON + "null", asJSON, "$ line"},
		{"one BOM", asJSON + bom + "[1]", asJSON + "[1]", "$ line"},
		{"two BOMs", asJSON + bom + "[1]", asJSON + bom + "[ 1 ]", ""},
		{"Latin-1", asText + "\xe9", asText + "\xe8", "$ line"},
		{"binary", asImage + "a", asImage + "b", "$ bytes"},
		{"text against binary", asImage + "a", asText + "b", "$ bytes; header:Content-Type value"},
		{"the same as text and binary", asImage + "a", gzipped(asText, "a"), "header:Content-Type value"},

		{"gzip", gzipped(with(asJSON, "Vary: Accept-Encoding"), "[ 1 ]"), asJSON + "[1]", ""},
		{"Vary with no coding", with(asJSON, "Vary: Accept-Encoding"), asJSON, "header:Vary missing"},
		{"members", coded("X-GZIP") + pack("gzip", "[1") + pack("gzip", "]"), coded("identity") + "[1]", ""},
		{"deflate", coded("deflate") + pack("zlib", "[1]"), coded("deflate") + pack("flate", "[1]"), ""},
		{"two codings", coded("deflate, gzip") + pack("gzip", pack("zlib", "[1]")), asJSON + "[1]", ""},
		{"gzip of binary", gzipped(asImage, "a"), asImage + "a", ""},
		{"coding of nothing", coded("br"), asJSON, ""},
		{"cut gzip", coded("gzip") + whole[:len(whole)-1], asJSON + "[1]", "$ corrupt"},
		{"bytes after gzip", coded("gzip") + whole + "x", asJSON + "[1]", "$ corrupt"},
		{"false gzip", coded("gzip") + "[1]", asJSON + "[1]", "$ corrupt"},
		{"same unknown coding", coded("lz") + "a", coded("LZ") + "a", ""},
		{"other bytes in it", coded("lz") + "a", coded("lz") + "b", "$ bytes"},
		{"one side in it", coded("lz") + "[1]", asJSON + "[1]", "$ coding"},
	} {
		t.Run(c.name, func(t *testing.T) {
			if sample, _ := store(t, pairFrom("GET /", c.legacy, c.port), rules, nil); causes(sample.Differences) != c.want {
				t.Errorf("got %v, want %q", sample.Differences, c.want)
			}
		})
	}
}

func TestHeadAndTrailers(t *testing.T) {
	p := pairFrom("HEAD /", asText+"a", asText+"b")
	_, trailer, _ := split("\ngrpc-status: 0")
	p.Legacy.SetTrailer(trailer)
	trailer[0].Value[0] = '2'
	p.Go.SetTrailer(trailer)
	if sample, _ := store(t, p, nil, nil); causes(sample.Differences) != "trailer:Grpc-Status value" {
		t.Errorf("got %v", sample.Differences)
	}
}

func TestLargeBodies(t *testing.T) {
	full := strings.Repeat("x", MaxKept)
	bomb := gzipped(asText, "") + strings.Repeat(pack("gzip", full), 50)
	for _, c := range []struct {
		name, legacy, port, want string
		err                      error
	}{
		{"at the limit", gzipped(asText, full), asText + full, "", nil},
		{"same", asJSON + full + "a", asJSON + full + "a", "", nil},
		{"other end", asText + full + "a", asText + full + "b", "$ bytes", nil},
		{"other start", asImage + "a" + full, asImage + "b" + full, "$ bytes", nil},
		{"one is small", asText + full + "a", asText, "$ bytes", nil},
		{"JSON", asJSON + full + "a", with(asJSON, "A: b") + full + "b", "", ErrTooLarge},
		{"coded", gzipped(asText, full+"a"), asText + full + "a", "", ErrTooLarge},
		{"bomb", bomb, asText + "a", "", ErrTooLarge},
	} {
		var comparer Comparer
		p := pairFrom("GET /", c.legacy, c.port)
		diffs, err := comparer.Compare(p, nil, nil)
		if causes(diffs) != c.want || !errors.Is(err, c.err) {
			t.Errorf("%s: got %v, %v", c.name, diffs, err)
		}
		if _, ok := (*Redactor)(nil).Sample(p, diffs).Recompare(nil); ok {
			t.Errorf("%s: the bodies were kept", c.name)
		}
		if p.Go.Reset(&p.Legacy.Head); p.Go.Held() > maxReused || !p.Legacy.whole() && p.Legacy.Held() > maxReused {
			t.Errorf("%s: %d and %d bytes held", c.name, p.Legacy.Held(), p.Go.Held())
		}
	}
}

func TestSixCausesMakeSixGroups(t *testing.T) {
	groups := map[string]bool{}
	var c Comparer
	for i := range 1200 {
		legacy := asJSON + fmt.Sprintf(`{"users":{"%d":{"age":%d}},"items":[%s{"price":%d,"tags":[]}],"n":%d}`,
			i, i, strings.Repeat("{},", i%7), i, i)
		fault := [][2]string{
			{`"age":`, `"age":-1`}, {`"price":`, `"price":-1`}, {"[]", "null"}, {`"n":`, `"m":1,"n":`},
			{"200", "500"}, {"\n\n", fmt.Sprintf("\nX-Id: %d\n\n", i)},
		}[i%6]
		request := fmt.Sprintf("GET /%d\nCookie: a=%d; view=%s", i, i, []string{"items", "users", "price"}[i%5%3])
		diffs, _ := c.Compare(pairFrom(request, legacy, strings.Replace(legacy, fault[0], fault[1], 1)), nil, nil)
		groups[causes(diffs)] = true
	}
	if len(groups) != 6 {
		t.Errorf("got %v", groups)
	}
}

// order returns about 1 KB of JSON, with its keys in one of two orders.
func order(reversed bool, id string) string {
	object := func(members ...string) string {
		if reversed {
			slices.Reverse(members)
		}
		return "{" + strings.Join(members, ",") + "}"
	}
	var items []string
	for i := range 6 {
		items = append(items, object(fmt.Sprintf(`"sku":"SKU-10%d"`, i), `"name":"Stainless steel water bottle, 750 ml"`,
			fmt.Sprintf(`"quantity":%d`, i), `"price":19.95`, `"in_stock":true`))
	}
	return object(`"request_id":"0b9f1c52-6a0e-4d0b-9c55-3f1e2d7a8b9`+id+`"`, `"created":"2024-03-01T00:00:0`+id+`Z"`,
		`"customer":`+object(`"id":102938`, `"name":"Ann Example"`, `"email":"ann@example.org"`,
			`"address":"12 Long Street, Springfield, 40210"`),
		`"items":[`+strings.Join(items, ",")+"]", `"total":299.25`, `"currency":"EUR"`, `"coupon":null`,
		`"note":"Please leave the parcel with the neighbour if nobody is at home."`)
}

type workload struct {
	name   string
	pair   *Pair
	rules  *compare.Rules
	agrees bool
}

func workloads(t failer) []workload {
	const request = "GET /orders/1\nAuthorization: Bearer 7f3kQ9zLm2Xw8Rt5Vb1N\nCookie: sid=a81Kd93jfLq0; lang=en"
	head := with(asJSON, "Date: today\nServer: a\nContent-Length: 1024\nCache-Control: no-store")
	pair := func(port string) *Pair { return pairFrom(request, head+order(false, "0"), port) }
	rules := compile(t, compare.Rule{Path: "$.request_id", As: "uuid"},
		compare.Rule{Path: "$..created", As: "time", Within: "2s"}, compare.Rule{Header: "ETag", As: "ignored"})
	return []workload{
		{"same", pair(head + order(false, "0")), nil, true},
		{"reordered", pair(head + order(true, "0")), nil, true},
		{"rules", pair(with(head, "ETag: 1") + order(true, "1")), rules, true},
		{"charset", pair(strings.Replace(head, "json", "json; charset=utf-8", 1) + order(false, "0")), nil, true},
		{"gzip", pair(gzipped(with(head, "Vary: Accept-Encoding"), order(true, "0"))), nil, true},
		{"deflate", pair(with(head, "Content-Encoding: deflate") + pack("zlib", order(true, "0"))), nil, true},
		{"mismatch", pair(head + order(true, "1")), nil, false},
	}
}

func TestAgreementAllocatesNothing(t *testing.T) {
	for _, w := range workloads(t) {
		var c Comparer
		head, data := w.pair.Go.Head, bytes.Clone(w.pair.Go.kept)
		w.pair.Go = Capture{}
		n := testing.AllocsPerRun(20, func() {
			w.pair.Go.Reset(&head)
			w.pair.Go.Write(data)
			if diffs, err := c.Compare(w.pair, w.rules, nil); err != nil || (diffs == nil) != w.agrees {
				t.Fatalf("%s: %v, %v", w.name, diffs, err)
			}
		})
		if w.agrees && n > 0 || n > 12 {
			t.Errorf("%s: %v allocations", w.name, n)
		}
	}
}

// BenchmarkFormats compares about 1 KB in each format with the same value spelled in another way.
func BenchmarkFormats(b *testing.B) {
	item := wire(1, "Stainless steel water bottle, 750 ml", 2, 1995)
	for _, c := range [][4]string{
		{"xml", asXML, "<o>" + strings.Repeat(`<item sku="1"><name>Stainless steel water bottle</name><price>19.95</price></item>`, 12) + "</o>", "\n"},
		{"html", asHTML, strings.Repeat(`<li class="item"><a href="/1">Stainless steel water bottle</a> <b>19.95</b></li>`, 12), "\n"},
		{"lines", asLines, order(false, "0"), "\n"},
		{"protobuf", asProto, strings.Repeat(wire(1, item), 24), ""},
	} {
		p := pairFrom("GET /", c[1]+c[2], c[1]+c[2]+c[3])
		if c[3] == "" {
			p = pairFrom("GET /", c[1]+wire(2, 1)+c[2], c[1]+c[2]+wire(2, 1))
		}
		b.Run(c[0], func(b *testing.B) {
			var comparer Comparer
			b.ReportAllocs()
			for b.Loop() {
				if diffs, err := comparer.Compare(p, nil, nil); diffs != nil || err != nil {
					b.Fatal(diffs, err)
				}
			}
		})
	}
}

func BenchmarkCompare(b *testing.B) {
	for _, w := range workloads(b) {
		b.Run(w.name, func(b *testing.B) {
			var c Comparer
			b.SetBytes(w.pair.Legacy.size)
			b.ReportAllocs()
			for b.Loop() {
				_, _ = c.Compare(w.pair, w.rules, nil)
			}
		})
	}
}
