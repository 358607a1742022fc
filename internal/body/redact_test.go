package body

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"html"
	"net/url"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"graft/internal/compare"
)

func redactor(t failer, entries ...Redaction) *Redactor {
	t.Helper()
	r, err := NewRedactor(entries)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return r
}

func configured(t failer) *Redactor {
	return redactor(t, Redaction{Path: "$..card"}, Redaction{Header: "X-Key"}, Redaction{Query: "pin"},
		Redaction{Segment: "id"})
}

func quoted(text string) string { return string(compare.AppendQuoted(nil, []byte(text))) }

func encode(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func TestRedaction(t *testing.T) {
	const (
		form     = "POST /\nContent-Type: application/x-www-form-urlencoded\n\n"
		postJSON = "POST /\nContent-Type: application/json\n\n"
	)
	// Gone and kept are lists of what the stored sample must not and must hold.
	for _, c := range []struct{ name, request, legacy, gone, kept string }{
		{"basic", "GET /\nAuthorization: Basic " + encode("ann:hunter2"), asText + "ann hunter2 ann:hunter2",
			"hunter2 " + encode("ann:hunter2")[:12], "ann"},
		{"cookies", "GET /\nCookie: a=Qz; sid=\"Kd93jfLq0x\"", asJSON + `{"c":{"a":"Qz"},"h":"a=Qz","s":"Kd93jfLq0x"}`,
			"Qz Kd93", "sid="},
		{"short values stay put", "GET /v1/1?n=1\nCookie: a=1; f=json; v=items", asJSON + `{"items":[1,"1 of 11"]}`,
			"a=1", `/v1/1?n=1 application/json $.items \"items\":[1,\"1`},
		{"set-cookie", "GET /", with(asText, "Set-Cookie: s=Kd93jfLq0x; Path=/") + "Kd93jfLq0x", "Kd93", "Path=/"},
		{"query", "GET /?p%69n=Qz&api_key=Kd93%2FjfLq&q=hat",
			asJSON + `{"pin":["Qz"],"k":"Kd93\/jfLq"}`, "Qz Kd93", "q=hat"},
		{"referer", "GET /\nReferer: http://u:Zx81pw@a.test/?next=%2F%3Ftoken%3DKd93jfLq",
			asText + "Kd93jfLq", "Kd93 Zx81", "next="},
		{"segment", "GET /users/Qz/x", "200", "Qz", "/users/[redacted-1]/x"},
		{"another URL's segment", "GET /users/x\nReferer: http://a.test/users/Kd93?q=hat",
			with(asText, "Location: /users/Zx81") + "from http://a.test/users/Kd93 to /users/Zx81", "Kd93 Zx81", "/users/x q=hat"},
		{"the request's own path", "GET /users/x/orders", with(asText, "Location: /users") + "moved", "", "/users/x/orders"},
		{"form", form + "user%5Bpassword%5D=Kd93+jfLq&user[card]=Qz&n=ann", asText + "Kd93 jfLq", "Kd93 jfLq Qz", "n=ann"},
		{"multipart", "POST /\nContent-Type: multipart/form-data\n\n--b\r\nContent-Disposition: form-data; " +
			"name=\"password\"\r\n\r\nKd93 jfLq\r\n--b--", asText + "Kd93 jfLq", "Kd93 jfLq", "form-data"},
		{"markup", "GET /", asText + `<input name="csrf_token" value="Kd93jfLq"><password>Zx81</password>`,
			"Kd93 Zx81", "input"},
		{"number", postJSON + `{"card":4111111111111111111}`,
			asJSON + `{"a":4111111111111111111,"b":"no 4111111111111111111","c":4.111111111111111e18}`, "11111", "number"},
		{"object", postJSON + `{"card":{"cvv":987,"ok":true,"4000123412341234":1}}`, "200", "987 true 40001234", "cvv"},
		{"invalid JSON", "GET /", asJSON + "{\"n\":1,\"card\": {\n\"cvv\":987,\"no\":\"Kd93", "987 Kd93", "card"},
		{"JSON as text", "GET /", asText + "{\"card\":[\n987]}", "987", "card"},
		{"JSON in JSON", "GET /", asJSON + `{"data":"{\"card\": 987, \"n\": 5}"}`, "987", "data"},
		{"key", "GET /\nX-Key: opensesame", asJSON + `{"opensesame":{"x":1}}`, "sesame", "$.*"},
		{"header name", "GET /\nX-Key: opensesame", "200\nX-opensesame: 1", "sesame", "header:*"},
		{"reply's own token", "GET /", with(asJSON, "Location: /Kd93jfLq") + `{"accessToken":"Kd93jfLq"}`,
			"Kd93", "accessToken"},
		{"Latin-1", "GET /\nX-Key: Kd93\xe9jfLq", asJSON + `"Kd93\u00e9jfLq"`, "Kd93", "X-Key"},
		{"lines", postJSON + `{"private_key":"Kd93jfLq0\nZx81pwTt5"}`, asText + "Kd93jfLq0\nZx81pwTt5", "Kd93 Zx81", "line"},
		{"binary", "GET /\nX-Key: Kd93jfLq", asImage + "Kd93jfLq", "Kd93", "sha256"},
		{"parameters", "GET /about/hats\nAuthorization: Token token=\"Kd93jfLq\", nonce=Zx81pwTt, uri=\"/about/hats\"",
			asText + "Kd93jfLq Zx81pwTt", "Kd93 Zx81", "/about/hats"},
		{"cookie's parts", "GET /\nCookie: p=sid=Kd93jfLq&l=en; q=%7B%22s%22%3A%22Zx81pwTt%22%7D",
			asText + "Kd93jfLq Zx81pwTt en", "Kd93 Zx81", "en"},
		{"XML", "GET /", asText + `<w:Password Type="a:b">Kd93</w:Password>hat<token> <![CDATA[Zx<81]]></token><token/>cap`,
			"Kd93 Zx", "hat cap"},
		{"bare names", "GET /", asText + "db:\n  - password: Kd93\n  user: ann\nf({apiKey: \"Zx81\", secret: Qz})",
			"Kd93 Zx81 Qz", "ann"},
		{"value before name", "GET /", asText + `<input value="hat" name="q"><input value="Kd93" name="csrf_token">`, "Kd93", "hat"},
		{"labelled", "GET /", asJSON + `[{"value":"Kd93","name":"api_key"},{"name":"q","value":"hat"}]`, "Kd93", "hat api_key"},
		{"query's own names", "GET /?key=Kd93&sig=Zx81&session=Qz\nReferer: /?a&key=Tt57", asJSON + `{"key":"hat"}`,
			"Kd93 Zx81 Qz Tt57", "hat"},
		{"plurals", "GET /", asJSON + `{"tokens":["Kd93"],"total_tokens":7654}`, "Kd93", "7654"},
		{"another case", "GET /\nX-Key: Kd93jfLq0xZx81pw", asText + "KD93JFLQ0XZX81PW kd93jflq0xzx81pW", "93J 93j", "X-Key"},
		{"plain cookies", "GET /2024?all=true\nAccept: application/json\nCookie: consent=true; since=2024; fmt=json",
			asText + "a", "consent=true since=2024", "/2024?all=true application/json"},
		{"a year under its own name", "GET /\nCookie: born=1987", asJSON + `{"born":1987,"n":2001}`, "1987", "2001"},
		{"not secret", "GET /", "200\nAccess-Control-Allow-Credentials: true", "redacted", "true"},
	} {
		t.Run(c.name, func(t *testing.T) {
			port := asText + "{\"card\":[\n1]}"
			if strings.Contains(c.legacy, "json") {
				port = asJSON + "{}"
			} else if c.gone == "redacted" {
				port = "200"
			}
			p := pairFrom(c.request, c.legacy, port)
			if c.name == "segment" {
				p.Segments = func(string) [][]byte { return [][]byte{[]byte("Qz")} }
			}
			_, encoded := store(t, p, nil, configured(t))
			for _, text := range strings.Fields(c.gone) {
				if strings.Contains(encoded, text) {
					t.Errorf("%s is in %s", text, encoded)
				}
			}
			for _, text := range strings.Fields(c.kept) {
				if !strings.Contains(encoded, text) {
					t.Errorf("%s is not in %s", text, encoded)
				}
			}
		})
	}
}

// With quadratic work this would take hundreds of times as long.
func TestManyAndLongSecrets(t *testing.T) {
	long := strings.Repeat("a", 60_000) + "b"
	var tokens strings.Builder
	for i := range 2000 {
		fmt.Fprintf(&tokens, "token=eyJhbGciOi%06d ", i)
	}
	p := pairFrom("GET /\nX-Api-Key: "+long, asText+"<"+long+">", asText+tokens.String()+strings.Repeat("a", 70_000))
	var c Comparer
	diffs, _ := c.Compare(p, nil, nil)
	if len(diffs) != 1 || diffs[0].Legacy != `line 1: "<[redacted]>"` || strings.Contains(diffs[0].Go, "eyJ") {
		t.Errorf("got %v", diffs)
	}
}

func TestPastTheLimitsOnSecretsAllTextIsSecret(t *testing.T) {
	many := func(n int) string {
		var list strings.Builder
		for i := range n {
			fmt.Fprintf(&list, "pwd=%%C3%%A9%%2525%08x%%2f?? ", i)
		}
		return list.String()
	}
	for name, c := range map[string]struct {
		request string
		flooded bool
	}{
		"many": {many(10_000), true}, "fewer": {many(300), false},
		"long": {"pwd=" + strings.Repeat("7", maxSecret+1), true}, "shorter": {"pwd=" + strings.Repeat("7", maxSecret), false},
	} {
		p := pairFrom("POST /\n\n"+c.request+" token=Kd93jfLq0", with(asJSON, "X-Echo: Kd93jfLq0")+`{"a":"Kd93jfLq0 hat","Kd93jfLq0":1}`, asJSON+`{"a":""}`)
		sample, encoded := store(t, p, nil, nil)
		if strings.Contains(encoded, "Kd93") || strings.Contains(string(sample.Legacy.Body.Text), "hat") == c.flooded {
			t.Errorf("%s: %.1000s", name, encoded)
		}
		if got := causes(sample.Differences); got != "$.* missing; $.a value; header:X-Echo missing" {
			t.Errorf("%s: %s", name, got)
		}
	}
}

func TestFindSecret(t *testing.T) {
	p := &Pair{Request: pairFrom("GET /?token=Kd93/jfLq\nCookie: a=1; view=items", "200", "200").Request}
	p.Segments = func(string) [][]byte { return [][]byte{[]byte("me")} }
	for text, want := range map[string]bool{"Kd93%2fjfLq.png": true, "me": true, "1": false, "items": false, "": false} {
		var got [1]bool
		if configured(t).FindSecret(p, got[:], func(int) []byte { return []byte(text) }); got[0] != want {
			t.Errorf("%q: want %v", text, want)
		}
	}
}

func TestFingerprint(t *testing.T) {
	a, b := Redaction{Query: "a"}, Redaction{Header: "a"}
	if redactor(t, a, b).Fingerprint() != redactor(t, b, a).Fingerprint() || redactor(t, a).Fingerprint() == redactor(t, b).Fingerprint() {
		t.Error("the fingerprint does not follow from the set of entries")
	}
}

func TestCheck(t *testing.T) {
	for _, e := range []Redaction{{}, {Path: "$", Query: "a"}, {Path: "card"}, {Header: "a b"}, {Segment: "{id}"}} {
		if _, err := NewRedactor([]Redaction{e}); err == nil {
			t.Errorf("%+v was accepted", e)
		}
	}
}

func TestNoSecretSurvives(t *testing.T) {
	spellings := []func(string) string{
		strings.Clone, url.QueryEscape, url.PathEscape, html.EscapeString,
		func(s string) string { b, _ := json.Marshal(s); return strings.ReplaceAll(string(b), "/", `\/`) },
	}
	rapid.Check(t, func(t *rapid.T) {
		// No escaping changes the two ends, so they show a leak in any spelling.
		secret := "Kd93j" + rapid.StringMatching(`[a-z0-9/+=&<>"'%\\é ]{0,12}`).Draw(t, "middle") + "Zx81p"
		request := rapid.SampledFrom([]string{
			"GET /\nAuthorization: Bearer " + secret,
			"GET /\nProxy-Authorization: Basic " + encode("ann:"+secret),
			"GET /\nCookie: a=1; sid=" + secret,
			"GET /\nx_key: " + secret,
			"GET /?pin=" + url.QueryEscape(secret),
			"POST /\nContent-Type: application/x-www-form-urlencoded\n\npassword=" + url.QueryEscape(secret),
			"POST /\nContent-Encoding: gzip\n\n" + pack("gzip", `[{"card":`+quoted(secret)+"}]"),
		}).Draw(t, "request")

		echo, leaks := secret, []string{"Kd93j", "Zx81p"}
		if rapid.Bool().Draw(t, "base64") {
			offset := rapid.IntRange(0, 2).Draw(t, "offset")
			echo = encode("abc"[:offset] + secret + "!")
			leaks = append(leaks, echo[4:12])
		}
		for range 2 {
			echo = rapid.SampledFrom(spellings).Draw(t, "spelling")(echo)
		}
		echo = strings.Repeat(".", rapid.IntRange(0, 130).Draw(t, "padding")) + echo

		place := rapid.IntRange(0, 4).Draw(t, "place")
		reply := func(text string) string {
			return [...]string{
				asJSON + `{"a":[` + quoted(text) + "]}", asJSON + "{" + quoted(text) + ":1}",
				with(asText, "Location: "+text), asText + "a\n" + text, gzipped(asText, text),
			}[place]
		}
		other := rapid.SampledFrom([]string{echo, echo + "!", secret, "other"}).Draw(t, "other")
		sample, encoded := store(t, pairFrom(request, reply(echo), reply(other)), nil, configured(t))
		for _, leak := range leaks {
			if strings.Contains(encoded+sample.Curl(""), leak) {
				t.Fatalf("%s is in %s", leak, encoded)
			}
		}
	})
}

// store fails unless Recompare finds the causes that Compare found.
func TestRedactionKeepsCauses(t *testing.T) {
	value := rapid.SampledFrom([]string{
		"null", "true", "false", "7", "7.0", `"7"`, "9007199254740993", "9007199254740992", `"9007199254740993"`,
		`""`, `"Kd93jfLq"`, `" Kd93jfLq"`, `"\u004bd93jfLq"`, `["Kd93jfLq",7]`, `[7,"Kd93jfLq"]`, `{"Kd93jfLq":1}`,
		`"0b9f1c52-6a0e-4d0b-9c55-3f1e2d7a8b90"`, `"0b9f1c52-6a0e-4d0b-9c55-3f1e2d7a8b91"`,
		`"2024-03-01T00:00:00Z"`, `"2025-03-01T00:00:00Z"`,
	})
	rapid.Check(t, func(t *rapid.T) {
		as := rapid.SampledFrom([]string{"uuid", "time", "number", "unordered", "trimmed"}).Draw(t, "as")
		rules := compile(t, compare.Rule{Path: "$.*", As: as})
		for range 10 {
			reply := func() string {
				return asJSON + fmt.Sprintf(`{"card":%s,"other":%s}`, value.Draw(t, "card"), value.Draw(t, "other"))
			}
			store(t, pairFrom("GET /\nCookie: y=2024; s=Kd93jfLq", reply(), reply()), rules, configured(t))
		}
	})
}

// FuzzSample holds that no request or reply makes comparing or redacting panic, or gives a sample that cannot be stored.
func FuzzSample(f *testing.F) {
	f.Add("/?token=a%2", "a=\"b\"; c", `{"card":["\ud800",1e5],"u":"a://b:c@d"}`, `<a name="token" value='&#x41;\u00`)
	f.Add("*", "=", "X-Mark: 1\npassword: a", "'card' => [\"")
	f.Fuzz(func(t *testing.T, target, cookie, legacy, port string) {
		p := pairFrom("POST "+target+"\nCookie: "+cookie+"\n\n"+port, asJSON+legacy, asJSON+port)
		var c Comparer
		diffs, _ := c.Compare(p, nil, configured(t))
		sample := configured(t).Sample(p, diffs)
		sample.Recompare(nil)
		if _, err := json.Marshal(sample); err != nil || !isPrintable(sample.Curl("")) {
			t.Fatalf("%v, %q", err, sample.Curl(""))
		}
	})
}
