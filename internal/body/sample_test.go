package body

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"

	"graft/internal/compare"
)

func TestRecomparePreviewsARule(t *testing.T) {
	sample, _ := store(t, pairFrom("GET /", asJSON+order(false, "0"), gzipped(asJSON, order(true, "1"))), nil, nil)
	diffs, ok := sample.Recompare(compile(t, compare.Rule{Path: "$.created", As: "time", Within: "1s"}))
	if !ok || causes(diffs) != "$.request_id value" {
		t.Errorf("got %v, %v", diffs, ok)
	}
}

func TestDropBodies(t *testing.T) {
	headers := ""
	for i := range 100 {
		headers += fmt.Sprintf("\nX-%d: %s", i, strings.Repeat("<", 600))
	}
	body := asText + strings.Repeat("a", maxSampleBody)
	for shortened, p := range map[bool]*Pair{
		false: pairFrom("GET /", body, asText),
		true:  pairFrom("GET /"+strings.Repeat("&", 60_000)+headers, "200"+headers, body),
	} {
		sample, _ := store(t, p, nil, nil)
		sample.DropBodies()
		encoded, _ := json.Marshal(sample)
		if _, ok := sample.Recompare(nil); ok || len(encoded) > maxShrunk || sample.Shortened != shortened {
			t.Errorf("%d bytes, shortened %v, comparable %v", len(encoded), sample.Shortened, ok)
		}
	}
}

func TestCurlRepeatsTheRequest(t *testing.T) {
	if _, err := exec.LookPath("curl"); err != nil {
		t.Skip("curl is not installed")
	}
	seen := make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		text := r.Method + " " + r.RequestURI
		r.Header.Del("Content-Length")
		for name, values := range r.Header {
			text += "\n" + name + ": " + values[0]
		}
		seen <- r.Host + " " + text + "\n\n" + string(body)
	}))
	defer server.Close()

	for _, request := range []string{
		"GET /a/../b%2F?x=[1]&y='$(false)'`false`\n\n",
		"HEAD /\xe9#a\nX-Empty: \n\n",
		"GET /\nX-Odd: it's \xe9 \"$HOME\" 100%\\\n\n",
		"POST /\n\n@file 'quoted'",
		"GET /\nContent-Type: text/plain\n\n-\x1b\xff%s\\n'\n\n",
		"PUT /\n\n" + strings.Repeat("a", maxSampleBody),
	} {
		sample, _ := store(t, pairFrom(request, "200", "500"), nil, nil)
		line := sample.Curl(server.URL)
		shell := exec.Command("sh")
		shell.Stdin, shell.Env = strings.NewReader(line), append(shell.Environ(), "no_proxy=*", "NO_PROXY=*")
		if out, err := shell.CombinedOutput(); err != nil || !isPrintable(line) {
			t.Fatalf("%.200q: %v: %s", line, err, out)
		}
		if got := <-seen; got != "shop.test "+request {
			t.Errorf("%.200s sent %.200q", line, got)
		}
	}
}
