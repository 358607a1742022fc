package accesslog

import (
	"bytes"
	"encoding/json"
	"regexp"
	"testing"
	"time"
)

func example() *Entry {
	return &Entry{
		Began: time.Date(2026, 1, 5, 10, 29, 59, 999000007, time.FixedZone("", 3600)), Took: 2060 * time.Microsecond,
		Client: []byte("10.1.2.3"), Peer: []byte("::1"), Port: 4711,
		Method: []byte("GET"), Host: []byte("shop"), Path: []byte("/prices/7"), Protocol: "HTTP/1.1",
		Status: 200, Whole: true, Received: 5, Sent: 312, Upstream: "prices", Migration: "all", Side: "go",
		RequestID: []byte("r1"), UserAgent: []byte("curl/8 (x)"), ForwardedFor: []byte("10.1.2.3, ::1"),
		ForwardedProto: []byte("http"), Server: "10.0.0.9:6000",
	}
}

func TestFormats(t *testing.T) {
	var f Formatter
	for format, want := range map[Format]string{
		JSON: `{"time":"2026-01-05T09:30:00.001Z","client":"10.1.2.3","method":"GET","host":"shop","path":"/prices/7",` +
			`"status":200,"bytes":312,"whole":true,"ms":2.060,"upstream":"prices","migration":"all","side":"go","request_id":"r1"}`,
		Combined: `10.1.2.3 - - [05/Jan/2026:09:30:00 +0000] "GET /prices/7 HTTP/1.1" 200 312 "-" "curl/8 (x)" ` +
			`upstream="prices" migration="all" side="go" request_id="r1"`,
		Gorouter: `shop - [2026-01-05T09:29:59.999000007Z] "GET /prices/7 HTTP/1.1" 200 5 312 "-" "curl/8 (x)" "[::1]:4711" ` +
			`"10.0.0.9:6000" x_forwarded_for:"10.1.2.3, ::1" x_forwarded_proto:"http" vcap_request_id:"-" response_time:0.002060 ` +
			`gorouter_time:"-" app_id:"-" app_index:"-" instance_id:"-" x_cf_routererror:"-" upstream:"prices" migration:"all" ` +
			`side:"go" request_id:"r1"`,
	} {
		if got := string(f.Line(format, example())); got != want+"\n" {
			t.Errorf(" got %swant %s", got, want)
		}
	}
}

func FuzzTextStaysText(f *testing.F) {
	for _, seed := range []string{"", `" side="go`, "a\r\nb c", `\`, "\x1b[2J\xff\u2028"} {
		f.Add([]byte(seed))
	}
	const quoted, word = `"(?:[ !#-\[\]-~]|\\["\\])*"`, `(?:[!#-\[\]-~]|\\["\\])+`
	const request = ` \[[^]]+\] "` + word + ` ` + word + ` HTTP/1.1" 200 `
	combined := regexp.MustCompile(`^\S+ - -` + request + `312 ` + quoted + ` ` + quoted + ` upstream="prices" migration="all" side="go" request_id="r1"\n$`)
	gorouter := regexp.MustCompile(`^` + word + ` -` + request + `5 312( ` + quoted + `){4} x_forwarded_for:` + quoted + ` x_forwarded_proto:"http" [ -~]*\n$`)
	f.Fuzz(func(t *testing.T, text []byte) {
		var f Formatter
		e := example()
		e.Method, e.Host, e.Path, e.Referer, e.UserAgent, e.ForwardedFor = text, text, text, text, text, text
		var fields map[string]any
		if line := f.Line(JSON, e); json.Unmarshal(line, &fields) != nil || len(fields) != 13 || bytes.Count(line, []byte("\n")) != 1 {
			t.Errorf("%s", line)
		}
		for format, shape := range map[Format]*regexp.Regexp{Combined: combined, Gorouter: gorouter} {
			if line := f.Line(format, e); !shape.Match(line) {
				t.Errorf("%s", line)
			}
		}
	})
}
