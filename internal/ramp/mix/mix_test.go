package mix

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"graft/internal/accesslog"
	"graft/internal/message"
)

func read(t *testing.T, text string, options Options) (requests []string, m *Mix) {
	t.Helper()
	m, err := Read(strings.NewReader(text), options)
	if err != nil {
		t.Fatalf("%.200q: %v", text, err)
	}
	for _, r := range m.Requests {
		requests = append(requests, strings.TrimSpace(fmt.Sprintf("%s %s %d %v %s", r.Method, r.Target, r.Status, r.Header, r.Body)))
	}
	slices.Sort(requests)
	return requests, m
}

func TestLogsOfManyServers(t *testing.T) {
	for line, want := range map[string]string{
		`10.0.0.1 - ann [05/Jan/2026:09:30:00 +0000] "GET /a%2Fb?x=1;2 HTTP/1.0" 404 12`:                           "GET /a%2Fb?x=1;2 404",
		`shop:80 ::1 - - [05/Jan/2026:09:30:00 +0000] "HEAD / HTTP/2.0" 200 0 "-" "\"GET /no HTTP/1.1\" {}"`:       "HEAD / 200",
		`::1 - - [05/Jan/2026:09:30:00 +0000] "GET /caf\xC3\xa9/\"q\"\x5C a\x0d HTTP/1.1" 200 1`:                   `GET /caf%C3%A9/"q"\%20a%0D 200`,
		`Jan  5 lb haproxy[7]: ::1:5 [05/Jan/2026:09:30:00.1] in app/a 0/0/0/1/1 200 9 - - {x} "GET /a HTTP/1.1"`:  "GET /a 0",
		`https 2026-01-05T09:30:00Z app/lb ::1:5 ::1:80 0 0 0 200 200 1 9 "GET https://shop:443/a?b HTTP/1.1" "x"`: "GET /a?b 0",
		`{"remote_addr":"::1","request":"GET /a?b HTTP/1.1","status":"403"}`:                                       "GET /a?b 403",
		`{"request_method":"GET","uri":"/a","args":"b=1","status":200}`:                                            "GET /a?b=1 200",
		`{"request_method":"GET","uri":"/index.php","request_uri":"/a?b"}`:                                         "GET /a?b 0",
		`{"msg":"handled request","request":{"method":"GET","uri":"/a?b"},"status":200}`:                           "GET /a?b 200",
		`{"RequestMethod":"get","RequestPath":"/a","DownstreamStatus":410}`:                                        "GET /a 410",
		`<134>1 2026-01-05T09:30:00Z host graft - - - {"method":"GET","path":"/a","status":200}`:                   "GET /a 200",
		`{"log":"::1 - - [05/Jan/2026:09:30:00 +0000] \"GET /a HTTP/1.1\" 200 1\n","stream":"stdout"}`:             "GET /a 200",
		`/a?b`:                     "GET /a?b 0",
		`OPTIONS http://shop?x=/y`: "OPTIONS /?x=/y 0",
	} {
		if got, _ := read(t, line, Options{}); !slices.Equal(got, []string{want + " []"}) {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}

func TestTheGatewaysOwnLogs(t *testing.T) {
	for _, format := range []accesslog.Format{accesslog.JSON, accesslog.Combined, accesslog.Gorouter} {
		var log []byte
		for _, request := range []string{`GET /a"b\é`, "GET /users/{id}", "DELETE /a"} {
			method, path, _ := strings.Cut(request, " ")
			entry := &accesslog.Entry{Method: []byte(method), Path: []byte(path), Protocol: "HTTP/1.1", Status: 404}
			log = append(log, new(accesslog.Formatter).Line(format, entry)...)
		}
		got, m := read(t, "# a comment\n\n"+string(log)+"worker 7 started\n", Options{})
		notes := []string{
			"left out 1, the first at line 5: " + skipWrite, "left out 1, the first at line 6: " + skipUnread, "left out 1, the first at line 4: " + skipRedacted,
		}
		if !slices.Equal(got, []string{`GET /a"b\%C3%A9 404 []`}) || !slices.Equal(m.Notes(), notes) {
			t.Errorf("format %d: got %q and %q", format, got, m.Notes())
		}
	}
}

func shopHAR(t testing.TB) string {
	text, err := os.ReadFile("testdata/shop.har")
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestAHARFile(t *testing.T) {
	reads := []string{"GET /?q=caf%C3%A9 200 [{accept-encoding gzip, br} {cookie a=1; b=2}]", "GET /favicon.ico 404 [{Accept image/*}]"}
	got, m := read(t, shopHAR(t), Options{Hosts: []string{"", "127.0.0.1:80"}})
	if !slices.Equal(got, reads) || m.Host != "shop.example" {
		t.Errorf("got %q of %s", got, m.Host)
	}
	for reason, want := range map[string]int{skipWrite: 2, skipCached: 2, skipUpgrade: 1, skipHost: 1, skipBody: 1} {
		if m.Skipped[reason] == nil || m.Skipped[reason].Count != want {
			t.Errorf("%s: got %v, want %d", reason, m.Skipped[reason], want)
		}
	}
	want := append(reads, `POST /cart 201 [{Content-Type application/json}] {"sku":7}`, "POST /login 302 [{Content-Type application/x-www-form-urlencoded}] user=a+b%26")
	if got, _ := read(t, shopHAR(t), Options{Writes: true}); !slices.Equal(got, want) {
		t.Errorf("with writes: %q", got)
	}
	if got, _ := read(t, shopHAR(t), Options{Hosts: []string{"ADS.example"}}); !slices.Equal(got, []string{"GET /pixel 0 [{Cookie id=7}]"}) {
		t.Errorf("of another host: %q", got)
	}
}

func TestAFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	for _, text := range []string{shopHAR(t), "/é\nHEAD /b\n/c\n"} {
		want, _ := read(t, text, Options{})
		wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		fmt.Fprint(w, text)
		w.Close()
		for i, saved := range []string{
			"\ufeff" + text, "\n\n" + text, strings.ReplaceAll(text, "\n", "\r\n"), strings.ReplaceAll(text, "\n", "\r"), wide, packed.String(),
		} {
			if got, _ := read(t, saved, Options{}); !slices.Equal(got, want) {
				t.Errorf("form %d: got %q, want %q", i, got, want)
			}
		}
	}
}

func TestAnUnusableFileSaysWhy(t *testing.T) {
	har := shopHAR(t)
	for text, want := range map[string]string{
		"":                                    "no request to send",
		"a,b\n1,2\n":                          "left out 2, the first at line 1: no request found",
		"POST /a\n":                           "--writes was not given",
		"/a\n/" + strings.Repeat("a", 2<<20):  "line 2: longer than 1 MB",
		har[:len(har)/2]:                      "entry 3",
		har[:strings.LastIndex(har, "]")]:     "cut short",
		`{"log": {"version": "1.2"}}`:         `no "entries"`,
		`{"log":{"entries":[{"request":1}]}}`: "entry 1",
	} {
		if _, err := Read(strings.NewReader(text), Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", text, err, want)
		}
	}
}

func TestALongLogIsSampledEvenlyAndShuffled(t *testing.T) {
	m, err := Read(strings.NewReader(strings.Repeat("/a\n", MaxRequests)+strings.Repeat("/b\n", MaxRequests/4)), Options{})
	if err != nil || len(m.Requests) != MaxRequests || m.Found != MaxRequests*5/4 {
		t.Fatal(err)
	}
	late := 0
	for _, r := range m.Requests[:5000] {
		late += strings.Count(r.Target, "b")
	}
	if late < 900 || late > 1100 {
		t.Errorf("%d of the first 5,000 are from the last fifth of the file", late)
	}
}

// FuzzRead holds that nothing in a file can add a line to a request, or get a write sent unasked.
func FuzzRead(f *testing.F) {
	f.Add(shopHAR(f))
	f.Add(`::1 - - [x] "GET /a\x0a HTTP/1.1" 200 1` + "\n" + `{"method":"GET","path":"/ \r\n"}` + "\nPUT /b")
	f.Fuzz(func(t *testing.T, text string) {
		m, err := Read(strings.NewReader(text), Options{})
		if err != nil {
			return
		}
		for _, r := range m.Requests {
			if !slices.Contains([]string{"GET", "HEAD", "OPTIONS"}, r.Method) || r.Target[0] != '/' || strings.ContainsAny(r.Target, " \t\r\n\x00") {
				t.Errorf("%q %q", r.Method, r.Target)
			}
			for _, field := range r.Header {
				if !message.IsToken(field.Name) || strings.ContainsAny(field.Value, "\r\n\x00") {
					t.Errorf("%q", field)
				}
			}
		}
	})
}
