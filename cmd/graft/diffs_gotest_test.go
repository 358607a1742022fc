package main

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// hostile would end a string or a comment in generated code that did not quote it.
const hostile = "`+\\\"); panic(1) /* */ %s \\n// \u202e"

// faults has, by path, a content type and the bodies of legacy, of a faulty port and of one that is mended.
var faults = map[string][4]string{
	"/json":  {"application/json", `{"` + hostile + `":"` + hostile + `","at":5,"n":[1,2]}`, `{"` + hostile + `":1,"at":5,"n":[1]}`, `{"n":[2,1],"at":6,"` + hostile + `":"` + hostile + `"}`},
	"/xml":   {"text/xml", `<a><b k="1"/><b k="2"/></a>`, `<a><b k="1"/><b k="3"/></a>`, "<a>\n<b k='1'></b><b k='2'/></a>"},
	"/html":  {"text/html", "<ul><li>a<li>b</ul>", "<ul><li>a</ul>", "<UL><li>a</li> <li>b</li></UL>"},
	"/form":  {"application/x-www-form-urlencoded", "f=a+b&g=1", "g=1", "g=1&f=a%20b"},
	"/lines": {"application/jsonl", "{\"l\":1}\n", "{\"l\":null}\n", `{"l": 1.0}`},
	"/cbor":  {"application/cbor", "\xa1\x61c\x01", "\xa1\x61c\x02", "\xbf\x61c\x18\x01\xff"},
	"/proto": {"application/x-protobuf", "\x08\x01\x10\x02", "\x08\x01\x10\x03", "\x10\x02\x08\x01"},
	"/text":  {"text/plain", "a\n\xe9`", "a\né`", "a\n\xe9`"},
	"/image": {"image/png", "\x00a", "\x00b", "\x00a"},
}

// port serves one column of faults, to those who have the token. The faulty port also gets some heads wrong.
func port(column int) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		content, _ := io.ReadAll(r.Body)
		switch faulty := column == 2; {
		case r.Header.Get("Authorization") != "Bearer Kd93jfLq0x":
			w.WriteHeader(http.StatusUnauthorized)
		case r.URL.Path == "/search" && (faulty || string(content) != "q=1"):
			w.WriteHeader(http.StatusInternalServerError)
		case r.URL.Path == "/shop.Prices/Get":
			// The reply is the request's message, to which the faulty port adds one.
			w.Header().Set("Content-Type", "application/grpc")
			if faulty && len(content) == 7 {
				content[6]++
			}
			_, _ = w.Write(content)
		case r.URL.Path == "/head" && faulty:
			w.Header().Set("Set-Cookie", "sid=Zx81")
		case r.URL.Path == "/head":
			w.Header().Set("Set-Cookie", "sid=Zx81; HttpOnly")
			w.Header().Set("Allow", map[int]string{1: "GET, PUT", 3: "PUT,GET"}[column])
		case r.URL.Path != "/search":
			w.Header().Set("Content-Type", faults[r.URL.Path][0])
			_, _ = io.WriteString(w, faults[r.URL.Path][column])
		}
	}
}

// TestGeneratedTestsFailUntilThePortIsMended runs testdata/gotest, which has serve, signal and settle, and also:
//
//	configure URL  write graft.yaml with this Go side
//	visit          request everything that has a fault
func TestGeneratedTestsFailUntilThePortIsMended(t *testing.T) {
	t.Parallel()
	cache, err := exec.Command("go", "env", "GOCACHE").Output()
	if err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Dir: filepath.Join("testdata", "gotest"),
		Setup: func(env *testscript.Env) error {
			for i, name := range []string{"LEGACY", "GO", "MENDED"} {
				server := httptest.NewUnstartedServer(port(i + 1))
				server.Config.Protocols = new(http.Protocols)
				server.Config.Protocols.SetHTTP1(true)
				server.Config.Protocols.SetUnencryptedHTTP2(true)
				server.Start()
				env.Defer(server.Close)
				env.Setenv(name, server.URL)
			}
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			env.Setenv("GOCACHE", strings.TrimSpace(string(cache)))
			env.Setenv("GOFLAGS", os.Getenv("GOFLAGS"))
			env.Values["gateway"] = new(gatewayProcess)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"serve":  func(ts *testscript.TestScript, _ bool, args []string) { gatewayOf(ts).start(ts, args) },
			"signal": func(ts *testscript.TestScript, _ bool, args []string) { gatewayOf(ts).signal(ts, args[0], args[1:]) },
			"settle": func(ts *testscript.TestScript, _ bool, _ []string) { gatewayOf(ts).settle(ts) },
			"visit":  visitFaults,
			"configure": func(ts *testscript.TestScript, _ bool, args []string) {
				text := strings.NewReplacer("$LEGACY", ts.Getenv("LEGACY"), "$GO", args[0]).Replace(ts.ReadFile("template.yaml"))
				ts.Check(os.WriteFile(ts.MkAbs("graft.yaml"), []byte(text), 0o600))
			},
		},
	})
}

func visitFaults(ts *testscript.TestScript, _ bool, _ []string) {
	visit := func(method, target, content string) {
		r, err := http.NewRequest(method, ts.Getenv("GATEWAY")+target, strings.NewReader(content))
		ts.Check(err)
		r.Header.Set("Authorization", "Bearer Kd93jfLq0x")
		r.Header.Set("X-Note", hostile)
		if strings.HasPrefix(target, "/shop.") {
			r.Header.Set("Content-Type", "application/grpc")
		}
		answer, err := http.DefaultClient.Do(r)
		ts.Check(err)
		_, err = io.Copy(io.Discard, answer.Body)
		ts.Check(errors.Join(err, answer.Body.Close()))
	}
	for path := range faults {
		visit(http.MethodGet, path, "")
	}
	visit(http.MethodGet, "/head?a=%2F", "")
	visit(http.MethodPost, "/search", "q=1")
	visit(http.MethodPost, "/shop.Prices/Get", "\x00\x00\x00\x00\x02\x08\x05")
}
