package body

import (
	"strings"
	"testing"
	"time"

	"graft/internal/compare"
)

func TestSuppliedSecretsRestoreTheRequest(t *testing.T) {
	given := Supplied{
		Headers: map[string]string{"authorization": "Bearer Kd93jfLq", "X-Other": "1"},
		Values:  map[string]string{"id": "Qz", "pin": "a&$1 b", "sid": "Zx81pwTt", "card": "987"},
	}
	for contentType, content := range map[string]string{
		"application/json": `{"pin": "a&$1 b", "card": 987}`, "text/xml": "<a><pin>a&amp;$1 b</pin></a>",
		"application/x-www-form-urlencoded": "n=1&pin=a%26%241+b",
	} {
		original := pairFrom("POST /users/Qz?pin=a%26%241+b\nAuthorization: Bearer Kd93jfLq\nCookie: sid=Zx81pwTt\nContent-Type: "+contentType+"\n\n"+content, "200", "500")
		original.Route, original.Segments = "/users/{id}", func(string) [][]byte { return [][]byte{[]byte("Qz")} }
		sample, _ := store(t, original, nil, configured(t))
		if _, missing := sample.Pair(Supplied{}); strings.Join(missing, ", ") != "Authorization, Cookie, the URL, the body" {
			t.Errorf("%s: missing %q", contentType, missing)
		}
		p, missing := sample.Pair(given)
		for _, name := range []string{"Authorization", "Cookie", "X-Other"} {
			if got := p.Request.Header.Get(name); string(got) != string(original.Request.Header.Get(name)) {
				t.Errorf("%s is %s", name, got)
			}
		}
		if missing != nil || string(p.RequestBody) != content || string(p.Request.Target) != string(original.Request.Target) {
			t.Errorf("got %s %s, missing %q", p.Request.Target, p.RequestBody, missing)
		}
	}
}

func TestASuppliedSegmentGoesToItsOwnPlace(t *testing.T) {
	for _, c := range []struct{ target, given, want string }{
		{"/users/7/cards/[redacted-1]/x", "user card", "/users/7/cards/CARD/x"},
		{"/users/[redacted-1]/cards/[redacted-2]", "card", "/users/[redacted-1]/cards/CARD"},
		{"/[redacted-1]/cards/[redacted-2]", "user card", "/USER/cards/CARD"},
	} {
		values := map[string]string{}
		for _, name := range strings.Fields(c.given) {
			values[name] = strings.ToUpper(name)
		}
		sample := Sample{Route: "/users/{user}/cards/{card}", Target: Text(c.target)}
		if p, _ := sample.Pair(Supplied{Values: values}); string(p.Request.Target) != c.want {
			t.Errorf("%+v: got %s", c, p.Request.Target)
		}
	}
}

func TestReplay(t *testing.T) {
	rules := compile(t, compare.Rule{Path: "$.at", As: "time", Within: "1s"})
	given := Supplied{Headers: map[string]string{"X-Trace": "Tt57Tt57Tt57"}}
	for _, c := range []struct{ name, legacy, today, want string }{
		{"placeholders", asJSON + `{"card":987,"e":"is Kd93jfLq!","Kd93jfLq":1,"n":1}`, asJSON + `{"card":5,"e":"is other!","n":1,"other":1}`, ""},
		{"their types", asJSON + `{"card":987,"token":"a"}`, asJSON + `{"card":"5","token":1}`, "$.card type; $.token type"},
		{"the text around them", asJSON + `{"e":"is Kd93jfLq!"}`, asJSON + `{"e":"is Tt57Tt57Tt57?"}`, "$.e value"},
		{"an hour on", asJSON + `{"at":"2024-03-01T00:00:00Z"}`, asJSON + `{"at":"2024-03-01T01:00:01Z"}`, ""},
		{"two hours on", asJSON + `{"at":"2024-03-01T00:00:00Z"}`, asJSON + `{"at":"2024-03-01T02:00:00Z"}`, "$.at value"},
		{"cookies", "200\nSet-Cookie: s=1; Secure", "200\nSet-Cookie: s=2", "cookie:s;secure missing"},
		{"XML", asXML + "<a><token>x</token><n>1</n></a>", asXML + "<a><token>y</token><n>2</n></a>", "$.a.n value"},
		{"protobuf", asProto + wire(1, 1, 2, 2), asProto + wire(2, 3, 1, 4), ""},
		{"CBOR against nothing", asCBOR + "\x01", asCBOR, "$ bytes"},
		{"bytes", asImage + "a", asImage + "a", ""},
		{"other bytes", asImage + "a", asImage + "b", "$ bytes"},
		{"no body", "200", "200\n\na", "$ line"},
	} {
		sample, _ := store(t, pairFrom("GET /\nX-Key: Kd93jfLq", c.legacy, "500"), rules, configured(t))
		p, _ := sample.Pair(given)
		p.Go = pairFrom("GET /", c.today, "200").Legacy
		diffs, err := new(Comparer).Replay(sample, p, given, time.Hour, rules, configured(t))
		if err != nil || causes(diffs) != c.want || len(diffs) > 0 && strings.Contains(diffs[0].Go, "Tt57") {
			t.Errorf("%s: got %v, %v", c.name, diffs, err)
		}
	}
}

func TestASecretThatDiffersCannotBeJudged(t *testing.T) {
	sample, _ := store(t, pairFrom("GET /", asJSON+`{"token":"a","n":1,"secret":"1"}`, asJSON+`{"token":"b","n":2,"secret":1}`), nil, nil)
	for _, d := range sample.Differences {
		if sample.Hides(d, nil) != (d.Path == "$.token") {
			t.Errorf("wrong about %v", d)
		}
	}
}
