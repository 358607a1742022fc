package body

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"runtime"
	"strings"
	"testing"

	"github.com/andybalholm/brotli"
	"github.com/fxamacker/cbor/v2"
	"github.com/klauspost/compress/zstd"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"

	"graft/internal/compare"
)

const (
	asXML   = "200\nContent-Type: application/xml\n\n"
	asHTML  = "200\nContent-Type: text/html\n\n"
	asForm  = "200\nContent-Type: application/x-www-form-urlencoded\n\n"
	asLines = "200\nContent-Type: application/x-ndjson\n\n"
	asCBOR  = "200\nContent-Type: application/cbor\n\n"
	asProto = "200\nContent-Type: application/x-protobuf\n\n"
	asGRPC  = "200\nContent-Type: application/grpc\n\n"
)

// wire encodes field numbers and their values as protobuf.
func wire(fields ...any) string {
	var b []byte
	for i := 0; i < len(fields); i += 2 {
		number := protowire.Number(fields[i].(int))
		switch v := fields[i+1].(type) {
		case int:
			b = protowire.AppendVarint(protowire.AppendTag(b, number, protowire.VarintType), uint64(v))
		case float64:
			b = protowire.AppendFixed64(protowire.AppendTag(b, number, protowire.Fixed64Type), math.Float64bits(v))
		case string:
			b = protowire.AppendString(protowire.AppendTag(b, number, protowire.BytesType), v)
		}
	}
	return string(b)
}

func frame(flags byte, content string) string {
	return string(binary.BigEndian.AppendUint32([]byte{flags}, uint32(len(content)))) + content
}

func inCBOR(value any) string {
	data, _ := cbor.Marshal(value)
	return string(data)
}

type object = map[string]any

func squeeze(coding, text string) string {
	var out bytes.Buffer
	if coding == "br" {
		w := brotli.NewWriterLevel(&out, 1)
		_, _ = w.Write([]byte(text))
		_ = w.Close()
	} else {
		w, _ := zstd.NewWriter(&out, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
		_, _ = w.Write([]byte(text))
		_ = w.Close()
	}
	return with(asJSON, "Content-Encoding: "+coding) + out.String()
}

func TestFormats(t *testing.T) {
	br, zs := squeeze("br", `{"a": [1, 2, 3]}`), squeeze("zstd", `{"a": [1, 2, 3]}`)
	// The rule, if there is one, is "PATH AS [WITHIN]", and must make the sides agree.
	for _, c := range []struct{ name, legacy, port, want, rule string }{
		{"XML spelling", asXML + "<?xml version='1.0' encoding='ISO-8859-1'?>\n<p:a xmlns:p='u' y='2' x='1'>\n <!-- c --><p:b>&#60;</p:b><p:c/></p:a>",
			asXML + `<a x="1" y="2" xmlns="u"><b><![CDATA[<]]></b><c></c></a>`, "", ""},
		{"XML namespace", asXML + `<a xmlns="u"/>`, asXML + `<a xmlns="v"/>`, "$.a.@xmlns value", "$.a.@xmlns ignored"},
		{"XML value", asXML + "<o><i><p>1.0</p></i><i><p>2</p></i></o>", asXML + "<o><i><p>1.0</p></i><i><p>2.001</p></i></o>", "$.o.i.p value", "$.o.i.p number 0.01"},
		{"XML with one item", asXML + "<o><i><p>2</p></i></o>", asXML + "<o><i><p>2.001</p></i></o>", "$.o.i.p value", "$.o.i.p number 0.01"},
		{"XML text", asXML + `<a n="1">x </a>`, asXML + `<a n="1">x</a>`, "$.a.#text value", "$.a.#text trimmed"},
		{"XML gap", asXML + "<o><i>1</i><i>2</i><i>3</i></o>", asXML + "<o><i>1</i><i>3</i></o>", "$.o.i length", "$.o.i ignored"},
		{"XML repeats in another order", asXML + "<o><i>1</i><i>2</i></o>", asXML + "<o><i>2</i><i>1</i></o>", "$.o.i order", "$.o.i unordered"},
		{"XML names in another order", asXML + "<o><a/><b/></o>", asXML + "<o><b/><a/></o>", "$.o order", "$.o unordered"},
		{"XML presence", asXML + "<o><a/><c/></o>", asXML + "<o><b/><c/></o>", "$.o.a missing; $.o.b extra", "$.o.* ignored"},
		{"XML cut off", asXML + "<o><a/></o>", asXML + "<o><a/>", "$ line", ""},
		{"XML entities", asXML + `<!DOCTYPE a [<!ENTITY e "x">]><a>&e;</a>`, asXML + `<a>x</a>`, "$ line", ""},
		{"HTML spelling", asHTML + "<!doctype html><UL class=a id='b'>\n<li>x  &eacute;<li>y<br></UL><!-- 3 ms -->",
			asHTML + `<!DOCTYPE html><ul id="b" class="a"><li>x é</li><li>y<br/></li></ul>`, "", ""},
		{"HTML value", asHTML + `<body><a href="/1">x</a><p>1`, asHTML + `<body><a href="/2">x</a><p>1`, "$.body.a.@href value", "$..@href ignored"},
		{"HTML pre", asHTML + "<pre>a  b</pre>", asHTML + "<pre>a b</pre>", "$.pre value", ""},
		{"HTML script", asHTML + `<script>a<b; "<!--1-->"</script>`, asHTML + `<script>a<b; "<!--2-->"</script>`, "$.script value", ""},
		{"HTML echo", asHTML + "<ul><li>A: b</li></ul>", asHTML + "<ul><li>A: b</li><li>X-Mark: 1</li></ul>", "", ""},
		{"HTML that is text", asHTML + "a", asHTML + "b", "$ line", ""},
		{"JSON sent as HTML", asHTML + `{"a":"<b>"}`, asJSON + `{"a": "<b>"}`, "header:Content-Type value", ""},
		{"form spelling", asForm + "a=x+y&b=%31", asForm + "b=1&a=x%20y", "", ""},
		{"form", asForm + "a=1&a=2", asForm + "a=2&a=1", "$.a order", "$.a unordered"},
		{"lines spelling", asLines + "{\"a\":1,\"b\":2}\r\n\n[1]", asLines + "{\"b\":2.0,\"a\":1}\n[1]\n", "", ""},
		{"lines", asLines + "{\"a\":1}\n{\"a\":2}\n", asLines + "{\"a\":1}\n{\"a\":3}\n", "$[*].a value", "$[*].a number 1"},
		{"lines run together", asLines + "1\n2\n", asLines + "1,2\n", "$ line", ""},
		{"CBOR spelling", asCBOR + "\xa2\x61a\x01\x61b\x82\xf9\x3e\x00\x61x", asCBOR + "\xbf\x61b\x9f\xfb\x3f\xf8\x00\x00\x00\x00\x00\x00\x7f\x61x\xff\xff\x61a\x18\x01\xff", "", ""},
		{"CBOR", asCBOR + inCBOR(object{"n": int64(1<<53 + 1)}), asCBOR + inCBOR(object{"n": int64(1 << 53)}), "$.n precision", "$.n number 1"},
		{"CBOR bytes", asCBOR + inCBOR(object{"n": []byte("a")}), asCBOR + inCBOR(object{"n": "a"}), "$.n type", ""},
		{"CBOR cut off", asCBOR + "\x82\x01\x02", asCBOR + "\x82\x01", "$ bytes", ""},
		{"protobuf order", asProto + wire(1, 5, 2, wire(1, "a", 3, 1)), asProto + wire(2, wire(3, 1, 1, "a"), 1, 5), "", ""},
		{"protobuf", asProto + wire(2, wire(3, 1.5)), asProto + wire(2, wire(3, 1.51)), "$.2.3.#double value", "$.2.3.* number 1%"},
		{"protobuf map", asProto + wire(4, wire(1, "a", 2, 1), 4, wire(1, "b", 2, 2)), asProto + wire(4, wire(1, "b", 2, 2), 4, wire(1, "a", 2, 1)), "$.4 order", "$.4 unordered"},
		{"protobuf defaults", asProto + wire(1, 5), asProto, "$.1 missing", "$.1 ignored"},
		{"gRPC compressed", with(asGRPC, "grpc-encoding: gzip") + frame(1, pack("gzip", wire(1, 5))), asGRPC + frame(0, wire(1, 5)), "", ""},
		{"gRPC", asGRPC + frame(0, wire(1, 5)) + frame(0, wire(1, 6)), asGRPC + frame(0, wire(1, 5)) + frame(0, wire(1, 7)), "$[*].1 value", "$[*].1 number"},
		{"gRPC cut off", asGRPC + frame(0, wire(1, 5)), asGRPC + frame(0, wire(1, 5))[:6], "$ bytes", ""},
		{"brotli and zstd", br, zs, "", ""},
		{"inside them", br, squeeze("zstd", `{"a":[1,2,4]}`), "$.a[*] value", "$.a[2] ignored"},
		{"cut brotli", br[:len(br)-1], zs, "$ corrupt", ""},
		{"cut zstd", br, zs[:len(zs)-1], "$ corrupt", ""},
		{"bytes after brotli", br + "x", zs, "$ corrupt", ""},
		{"bytes after zstd", br, zs + "x", "$ corrupt", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			p := pairFrom("GET /", c.legacy, c.port)
			sample, _ := store(t, p, nil, nil)
			if causes(sample.Differences) != c.want {
				t.Errorf("got %v, want %q", sample.Differences, c.want)
			}
			if f := append(strings.Fields(c.rule), ""); c.rule != "" {
				rules := compile(t, compare.Rule{Path: f[0], As: f[1], Within: f[2]})
				previewed, ok := sample.Recompare(rules)
				ruled, _ := store(t, p, rules, nil)
				if applied, _ := rules.Applied(); !ok || previewed != nil || ruled.Differences != nil || applied[0] != 1 {
					t.Errorf("with the rule: %v, previewed as %v, %v, and applied %v", ruled.Differences, previewed, ok, applied)
				}
			}
		})
	}
}

func TestCookieRules(t *testing.T) {
	rules := compile(t, compare.Rule{Cookie: "sid", As: "ignored"}, compare.Rule{Cookie: "*", Attribute: "Expires", As: "time", Within: "2s"})
	for _, c := range [][3]string{
		{"sid=1; Expires=Fri, 01-Mar-2024 00:00:00 GMT; Domain=.A.test", "sid=2; domain=a.test; expires=Fri, 01 Mar 2024 00:00:02 GMT", ""},
		{"sid=1; Expires=Fri, 01 Mar 2024 00:00:00 GMT", "sid=2; Expires=Fri, 01 Mar 2024 01:00:00 GMT", "cookie:sid;expires value"},
		{"sid=1; HttpOnly; Path=/", "sid=2; Secure; Path=/a", "cookie:sid;httponly missing; cookie:sid;path value; cookie:sid;secure extra"},
		{"a=1; Path=/x; Path=/", "a=1; Path=/", ""},
		{"Kd93jfLq", "Zx81pwTt", "cookie:* value"},
	} {
		sample, encoded := store(t, pairFrom("GET /", "200\nSet-Cookie: "+c[0], "200\nSet-Cookie: "+c[1]), rules, nil)
		if causes(sample.Differences) != c[2] || strings.Contains(encoded, "Kd93") {
			t.Errorf("%s: got %s", c[0], encoded)
		}
	}
}

func TestRedactionInEveryFormat(t *testing.T) {
	const request = "GET /\nAuthorization: Bearer Kd93jfLq0x"
	// Each body holds the bearer token, a password Zx81 and its echo, and a card of 987 and Tt57. The word hat is no secret.
	for _, c := range []struct{ head, body, path string }{
		{asXML, `<o t="Kd93jfLq0x"><e>Kd93<![CDATA[jfLq]]>0x</e><password>Zx81</password><m>is Zx81</m><card n="Tt57"><cvv>987</cvv></card><x>hat</x></o>`, "$.o.card"},
		{asXML, `<o><i><c k="987"/></i><i><c k="Tt57"/></i><p name="api_key">Zx81</p><!-- Zx81 token=Kd93jfLq0x -->hat</o>`, "$.o.i[*].c.@k"},
		{asHTML, `<p>Kd93&#106;fLq0x<input value=Zx81 name=csrf_token><textarea name="card">987</textarea><input type=password value='Tt57'><b>Zx81</b>hat`, "$..card"},
		{asForm, "e=Kd93jfLq0x&p%61ssword=Zx81&m=is+Zx81&user%5Bcard%5D=987&card=Tt57&x=hat", "$..card"},
		{asLines, "{\"e\":\"Kd93jfLq0x\",\"password\":\"Zx81\"}\n{\"m\":\"Zx81\",\"card\":{\"cvv\":987,\"n\":\"Tt57\"},\"x\":\"hat\"}\n", "$.card"},
		{asCBOR, inCBOR(object{"e": []byte("\x00Kd93jfLq0x"), "password": []byte("Zx81"), "m": "Zx81", "card": object{"cvv": 987, "n": "Tt57"}, "x": "hat"}), "$.card"},
		{asProto, wire(1, "Kd93jfLq0x", 2, wire(1, 987, 2, "Tt57"), 3, "is Tt57", 4, "Zx81a8Bk29dLq0Pz7", 5, "hat"), "$.2"},
		{asGRPC, frame(0, wire(1, "\xffKd93jfLq0x", 2, wire(1, 987), 2, wire(1, "Tt57"), 5, "hat")), "$.2.1"},
		{asGRPC, frame(0, wire(2, wire(4, 65, 5, 66, 6, 67)+"Tt57", 5, "hat")), "$[*].2.4"},
	} {
		r := redactor(t, Redaction{Path: c.path})
		empty := map[string]string{asXML: "<o><y/></o>", asHTML: "<p><i>", asForm: "y=1", asLines: "{}\n{}", asCBOR: "\xa0", asGRPC: frame(0, "")}[c.head]
		asRequest := request + strings.TrimPrefix(c.head, "200") + c.body
		for _, p := range []*Pair{
			pairFrom(request, c.head+c.body, c.head+empty), pairFrom(request, asText+"other", c.head+c.body), pairFrom(asRequest, "200", "500"),
		} {
			sample, _ := store(t, p, nil, r)
			var all strings.Builder
			for _, b := range []Body{sample.Body, sample.Legacy.Body, sample.Go.Body} {
				all.WriteString(string(b.Text + b.View))
			}
			for _, d := range sample.Differences {
				all.WriteString(d.Path + strings.Split(d.Legacy+d.Go, "CRC")[0])
			}
			for _, secret := range strings.Fields("Kd93 jfLq Zx81 987 Tt57 hat") {
				if strings.Contains(all.String(), secret) != (secret == "hat") {
					t.Errorf("%q: wrong about %s in %q", c.body, secret, all.String())
				}
			}
		}
	}
	_, encoded := store(t, pairFrom("GET /", asProto+wire(1, 987), asProto+wire(1, "Tt57")), nil, configured(t))
	if strings.Contains(encoded, "987") || strings.Contains(encoded, "Tt57") {
		t.Errorf("a field that may be the card is in %s", encoded)
	}
}

func TestSchemaNamesFields(t *testing.T) {
	var set descriptorpb.FileDescriptorSet
	err := prototext.Unmarshal([]byte(`file {name: "s.proto" package: "shop" syntax: "proto3"
		message_type {name: "Price" field {name: "cents" number: 1 type: TYPE_INT32} field {name: "password" number: 2 type: TYPE_STRING}}
		service {name: "Prices" method {name: "Get" input_type: ".shop.Price" output_type: ".shop.Price"}}}`), &set)
	data, _ := proto.Marshal(&set)
	schema, bad := ParseSchema(data)
	if _, refused := ParseSchema([]byte("syntax")); err != nil || bad != nil || refused == nil {
		t.Fatal(err, bad, refused)
	}
	typed := "200\nContent-Type: application/x-protobuf; messageType=shop.Price\n\n"
	for _, c := range [][4]string{
		{"/shop.Prices/Get", asGRPC + frame(0, wire(1, 5, 2, "Zx81")), asGRPC + frame(0, wire(2, "Zx81")), "$[*].cents value"},
		{"/", typed + wire(1, 0), typed, ""},
		{"/", typed + wire(1, 5, 9, 1), typed + wire(1, 5, 9, 2), "$.#unknown[*].fields.* value"},
		{"/", typed + wire(1, 5), typed + wire(1, 5, 9, "Zx81"), "$.#unknown extra"},
	} {
		p := pairFrom("POST "+c[0], c[1], c[2])
		p.Schema = schema
		if sample, encoded := store(t, p, nil, nil); causes(sample.Differences) != c[3] || strings.Contains(encoded, "Zx81") {
			t.Errorf("want %q: %s", c[3], encoded)
		}
	}
}

func TestBombsAllocateWithinBounds(t *testing.T) {
	huge := strings.Repeat("0", 2*MaxKept)
	laughs := `<!DOCTYPE a [<!ENTITY a "ha"><!ENTITY b "&a;&a;&a;&a;"><!ENTITY c "&b;&b;&b;&b;">]><a>&c;</a>`
	for name, c := range map[string]struct {
		body string
		err  error
	}{
		"brotli":      {squeeze("br", huge), ErrTooLarge},
		"zstd":        {squeeze("zstd", huge), ErrTooLarge},
		"zstd window": {with(asJSON, "Content-Encoding: zstd") + "\x28\xb5\x2f\xfd\x00\xa0\x09\x00\x001", ErrTooLarge},
		"gRPC":        {with(asGRPC, "grpc-encoding: gzip") + strings.Repeat(frame(1, pack("gzip", huge[:1<<20])), 500), ErrTooLarge},
		"entities":    {asXML + laughs, nil},
		"namespaces":  {asXML + `<a xmlns:p="` + huge[:1<<18] + `">` + strings.Repeat("<p:b/>", 20_000) + "</a>", nil},
		"secrets":     {asText + strings.Repeat("pwd=é%2525abcd1234%2f?? ", 20_000), nil},
		"deep XML":    {asXML + strings.Repeat("<a>", 100_000), nil},
		"deep HTML":   {asHTML + strings.Repeat("<a>", 100_000), nil},
		"deep CBOR":   {asCBOR + strings.Repeat("\x81", 100_000), nil},
		"long CBOR":   {asCBOR + "\x9b\x7f\xff\xff\xff\xff\xff\xff\xff", nil},
	} {
		head, _, _ := strings.Cut(c.body, "\n\n")
		p := pairFrom("GET /", c.body, head+"\n\n")
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		diffs, err := new(Comparer).Compare(p, nil, nil)
		runtime.ReadMemStats(&after)
		if used := (after.TotalAlloc - before.TotalAlloc) >> 20; !errors.Is(err, c.err) || err == nil && diffs == nil || used > 160 {
			t.Errorf("%s: %v, %v, %d MB", name, diffs, err, used)
		}
	}
}

// FuzzFormats holds that in every format a credential is never stored, and that the sample can be compared again.
func FuzzFormats(f *testing.F) {
	const secret = "Kd93jfLq0xZx81pw"
	long := strings.Repeat("<abcdefghijklmnopqrstuvwxyz>", 9)
	for _, seed := range [][2]string{
		{`<a k="S"><card>1</card><b>S</b><b/></a>`, "<a><b>2</b></a>"}, {"a=S&card=1", "a=2&a=3"}, {"{\"S\":\"S\"}\n1", "[]"},
		{"\xa1\x61a\x70S", "\x80"}, {"\x0a\x10S", "\x08\x01"}, {frame(0, wire(1, 2)), frame(0, "")}, {long + "<p>1<p>2", long + "<p>1<p>3"},
	} {
		f.Add(seed[0], seed[1])
	}
	r := configured(f)
	f.Fuzz(func(t *testing.T, legacy, port string) {
		legacy, port = strings.ReplaceAll(legacy, "S", secret), strings.ReplaceAll(port, "S", secret)
		for _, head := range []string{asXML, asHTML, asForm, asLines, asCBOR, asProto, asGRPC} {
			p := pairFrom("GET /\nX-Key: "+secret+strings.TrimPrefix(head, "200")+port, head+legacy, head+port)
			diffs, err := new(Comparer).Compare(p, nil, r)
			sample := r.Sample(p, diffs)
			again, ok := sample.Recompare(nil)
			if all := fmt.Sprint(sample); err != nil || strings.Contains(all, secret) || ok && diffs != nil && again == nil {
				t.Fatalf("%q: %v, and then %v, in %q", head, err, again, all)
			}
		}
	})
}
