package gateway_test

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	otlp "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"graft/internal/testrig"
)

const (
	sentTrace  = "0af7651916cd43dd8448eb211c80319c"
	sentSpan   = "b7ad6b7169203331"
	sentParent = "00-" + sentTrace + "-" + sentSpan + "-01"
)

// tellsIDs returns a server that answers with the ids that it got.
func tellsIDs(t *testing.T) string {
	return testrig.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Header["X-Request-Id"], r.Header["X_request_id"], r.Header["Traceparent"], r.Header["Tracestate"])
	})
}

func matches(t *testing.T, what, got, pattern string) {
	t.Helper()
	if !regexp.MustCompile(pattern).MatchString(got) {
		t.Errorf("%s: got %s, want %s", what, got, pattern)
	}
}

func TestEveryFormatNamesTheSideAndNoSecret(t *testing.T) {
	t.Parallel()
	for format, want := range map[string]string{
		"json":     `"path":"/reset/\{id\}","status":200,.*"upstream":"port","migration":"m","side":"go","request_id":"r1","trace_id":"` + sentTrace,
		"combined": `^127.0.0.1 - - .* "GET /reset/\{id\} HTTP/1.1" 200 2 "https://shop" "a\\"b" upstream="port" migration="m" side="go" request_id="r1"`,
		"gorouter": `"GET /reset/\{id\} HTTP/1.1" 200 5 2 "https://shop" "a\\"b" "127.0.0.1:[1-9]\d+" "127.0.0.1:\d+" x_forwarded_for:"127.0.0.1" .* side:"go"`,
	} {
		r := start(t, `
upstreams: {app: %s, port: %s}
routes: [{path: "/reset/{id}", to: app, migration: m}]
migrations: {m: {to: port, start: done}}
redact: [{segment: id}]
request_id: on
tracing: on
log: {access: stdout, format: %s}`, dead(t), says(t, "go"), format)
		r.do("GET", "/reset/secret?secret", "hello", "Referer", "https://shop/reset/secret?secret", "User-Agent", `a"b`,
			"X-Request-Id", "r1", "Traceparent", sentParent)
		r.stop()
		matches(t, format, r.stdout.String(), want)
		equal(t, "a secret is logged", strings.Contains(r.stdout.String(), "secret"), false)
	}
}

func TestRefererLosesItsSecrets(t *testing.T) {
	t.Parallel()
	r := start(t, bare+"log: {access: stdout, format: combined}", says(t, "ok"))
	for _, referer := range []string{"https://shop/cart?secret", "https://ann:secret@shop/", "/cart#secret"} {
		r.get("/", "Referer", referer)
	}
	r.stop()
	matches(t, "the log", r.stdout.String(), `"https://shop/cart"`)
	equal(t, "a secret is logged", strings.Contains(r.stdout.String(), "secret"), false)
}

func TestIDsAreContinuedOrReplaced(t *testing.T) {
	t.Parallel()
	off := start(t, bare, tellsIDs(t))
	equal(t, "by default", off.get("/", "Traceparent", "bad"), "[] [] [bad] []")

	const made = `^\[[0-9a-f-]{36}\] \[\] \[00-[0-9a-f]{32}-[0-9a-f]{16}-02\] \[\]$`
	r := start(t, bare+"request_id: X-Request-Id\ntracing: {sample: 0%%}", tellsIDs(t))
	equal(t, "valid", r.get("/", "X-Request-Id", "r1", "Traceparent", sentParent, "Tracestate", "a=b"), "[r1] [] ["+sentParent+"] [a=b]")
	matches(t, "none", r.get("/"), made)
	matches(t, "invalid", r.get("/", "X-Request-Id", "a b", "Traceparent", "bad", "Tracestate", "a=b"), made)
	matches(t, "twice", r.get("/", "X-Request-Id", "a", "X_Request_Id", "b", "Traceparent", sentParent, "Traceparent", sentParent), made)
	first := r.get("/")
	equal(t, "ids repeat", r.get("/") == first, false)
}

func TestBothSidesGetTheSameIDs(t *testing.T) {
	t.Parallel()
	got := make(chan string, 2)
	side := testrig.Serve(t, func(_ http.ResponseWriter, r *http.Request) {
		got <- r.Header.Get("X-Request-Id") + " " + r.Header.Get("Traceparent")
	})
	r := start(t, "request_id: on\ntracing: on"+moving+"{to: port}", side, side, "")
	r.get("/")
	equal(t, "compared", r.settle().Compared, 1)
	first := <-got
	matches(t, "ids", first, `^\S{36} \S{55}$`)
	equal(t, "the other side's", <-got, first)
}

func TestSpansReachACollector(t *testing.T) {
	t.Parallel()
	got := make(chan string, 10)
	collector := testrig.Serve(t, func(_ http.ResponseWriter, r *http.Request) {
		content, _ := io.ReadAll(r.Body)
		var data otlp.TracesData // which is defined to be the same as an export request on the wire
		if err := proto.Unmarshal(content, &data); err != nil || r.URL.Path != "/v1/traces" || r.Header.Get("Content-Type") != "application/x-protobuf" {
			t.Error(err, r.URL, r.Header)
			return
		}
		resource := data.GetResourceSpans()[0]
		equal(t, "service", resource.GetResource().GetAttributes()[0].GetValue().GetStringValue(), "edge")
		for _, s := range resource.GetScopeSpans()[0].GetSpans() {
			text := fmt.Sprintf("%s %x %x %v %v %v", s.GetName(), s.GetTraceId(), s.GetParentSpanId(), s.GetKind(), s.GetStatus().GetCode(),
				s.GetEndTimeUnixNano() > s.GetStartTimeUnixNano() && s.GetStartTimeUnixNano() > 1e18)
			for _, a := range s.GetAttributes() {
				text += fmt.Sprintf(" %s=%s%.0d", a.GetKey(), a.GetValue().GetStringValue(), a.GetValue().GetIntValue())
			}
			got <- text + " " + hex.EncodeToString(s.GetSpanId())
		}
	})
	r := start(t, `
upstreams: {app: %s, down: %s}
routes: [{path: "/users/{id}", to: app}, {path: /down, to: down}]
tracing: {otlp: %s, service: edge}`, tellsIDs(t), dead(t), collector)
	unsampled := strings.TrimSuffix(sentParent, "1") + "0"
	equal(t, "unsampled", r.get("/users/1", "Traceparent", unsampled), "[] [] ["+unsampled+"] []")
	child := strings.Split(r.get("/users/7?secret", "Traceparent", sentParent), "-")
	r.do("ODD", "/down", "")
	r.stop()
	if len(got) != 2 {
		t.Fatal("spans: ", len(got))
	}
	spans := <-got + "\n" + <-got
	equal(t, "the upstream's trace", child[1], sentTrace)
	matches(t, "the span", spans, `(?m)^GET /users/\{id\} `+sentTrace+" "+sentSpan+` SPAN_KIND_SERVER STATUS_CODE_UNSET true `+
		`http.request.method=GET http.route=/users/\{id\} url.scheme=http graft.upstream=app http.response.status_code=200 `+child[2]+"$")
	matches(t, "the failure's", spans, `(?m)^HTTP /down \w{32}  SPAN_KIND_SERVER STATUS_CODE_ERROR true http.request.method=_OTHER .*=502 `)
}

func TestRegisteredRoutesAreLoggedAndShareOneLabel(t *testing.T) {
	bus := newNATS(t)
	r, app := bus.router("", "log: {access: stdout, format: gorouter}\nupstreams: {u: {registered: one.test}}\nroutes: [{host: via.test, to: u}]"), says(t, "ok")
	bus.register(app, "one.test two.test", appInstance(3))
	r.expectRouted("one.test", "ok")
	r.expectRouted("two.test", "ok")
	r.routed("none.test")
	eventually(t, "the lines are written", func() bool { return strings.Count(r.stdout.String(), "\n") == 3 })
	matches(t, "the log", r.stdout.String(), `(?m)^two.test - .* "`+strings.TrimPrefix(app, "http://")+`" .* vcap_request_id:"\S{36}" .* `+
		`app_id:"`+appGUID+`" app_index:"3" instance_id:"i3" x_cf_routererror:"-"$`)
	matches(t, "the log", r.stdout.String(), `(?m)^none.test - .* 404 0 .* "-" x_forwarded_for.* x_cf_routererror:"unknown_route"$`)

	metrics, file := prometheus.NewRegistry(), filepath.Join(r.dir, "metrics")
	metrics.MustRegister(r.Collector())
	must(t, prometheus.WriteToTextfile(file, metrics))
	text, _ := os.ReadFile(file)
	matches(t, "the metrics", string(text), `(?s)graft_registry_routes 2\n.*status="2xx",upstream="\(registered\)"\} 2\n`)
	equal(t, "a URI is a label", strings.Contains(string(text), ".test"), false)
	equal(t, "an endpoint is a label", strings.Contains(string(text), app), false)
	check := exec.Command("promtool", "check", "metrics")
	check.Stdin = bytes.NewReader(text)
	if out, err := check.CombinedOutput(); err != nil {
		t.Errorf("promtool, from the package prometheus: %v\n%s", err, out)
	}
}

func TestRefusedRequestIsLoggedWithItsCaller(t *testing.T) {
	t.Parallel()
	r := start(t, "upstreams: {app: %s}\nroutes: [{path: /app, to: app}]\nforwarded: {trusted: [127.0.0.1]}\nlog: {access: stdout}", dead(t))
	r.do("GET", "/other", "", "X-Forwarded-For", "192.0.2.7")
	r.stop()
	matches(t, "the log", r.stdout.String(), `"client":"192.0.2.7".*"status":404`)
}
