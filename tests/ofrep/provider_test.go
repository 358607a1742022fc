// Package ofrep_test decides flags on a real gateway with OpenFeature's stock provider. It is a module of its own, so that
// graft does not depend on OpenFeature.
package ofrep_test

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/open-feature/go-sdk-contrib/providers/ofrep"
	"github.com/open-feature/go-sdk/openfeature"
)

const datafile = `flags:
  dark: on
  killed: {enabled: false}
  most: 99.99%
  shop.v2/cart:
    variables: {text: hello, size.max: 10, ratio: 0.5, layout: {columns: 2}}
    rules: [{name: adults, when: {age: {ge: 18}, beta: true}, variables: {text: welcome}}]
`

const (
	cart = "shop.v2/cart"
	bulk = "/ofrep/v1/evaluate/flags"
	ann  = `{"context": {"targetingKey": "ann"}}`
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type gateway struct {
	dir, url, token string
	cmd             *exec.Cmd
	events          chan string
}

func (g *gateway) write(t *testing.T, name, text string) {
	must(t, os.WriteFile(filepath.Join(g.dir, name+".new"), []byte(text), 0o600))
	must(t, os.Rename(filepath.Join(g.dir, name+".new"), filepath.Join(g.dir, name)))
}

func (g *gateway) readToken(t *testing.T, name string) string {
	path := filepath.Join(g.dir, "graft-data", name)
	text, err := os.ReadFile(path)
	must(t, err)
	if info, _ := os.Stat(path); info.Mode() != 0o600 {
		t.Errorf("%s has mode %v", name, info.Mode())
	}
	return strings.TrimSpace(string(text))
}

// start runs a gateway whose datafile is not there yet.
func start(t *testing.T) *gateway {
	g := &gateway{dir: t.TempDir(), events: make(chan string, 100)}
	build := exec.Command("go", "build", "-o", g.dir, "./cmd/graft")
	build.Dir, build.Env = "../..", append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		batch, _ := io.ReadAll(r.Body)
		g.events <- string(batch)
	}))
	t.Cleanup(collector.Close)
	g.write(t, "graft.yaml", "listen: 127.0.0.1:0\nadmin: 127.0.0.1:0\nflags: {datafile: flags.yaml, poll: 20ms, events: "+collector.URL+"}")
	g.cmd = exec.Command(filepath.Join(g.dir, "graft"), "serve")
	g.cmd.Dir = g.dir
	log, err := g.cmd.StderrPipe()
	must(t, err)
	must(t, g.cmd.Start())
	t.Cleanup(func() {
		_ = g.cmd.Process.Kill()
		_ = g.cmd.Wait()
	})
	for lines := bufio.NewScanner(log); lines.Scan(); t.Log(lines.Text()) {
		if found := regexp.MustCompile(` admin=(\S+)`).FindStringSubmatch(lines.Text()); found != nil {
			go func() { _, _ = io.Copy(io.Discard, log) }()
			g.url, g.token = "http://"+found[1], g.readToken(t, "ofrep.token")
			return g
		}
	}
	t.Fatal("the gateway did not start")
	return nil
}

// call returns the status and the body, with a space between them, and the ETag.
func (g *gateway) call(t *testing.T, request, token, content, tag string) (answer, newTag string) {
	t.Helper()
	method, path, _ := strings.Cut(request, " ")
	req, err := http.NewRequestWithContext(t.Context(), method, g.url+path, strings.NewReader(content))
	must(t, err)
	req.Header.Set("Authorization", "Bearer "+token)
	req.Header.Set("If-None-Match", tag)
	resp, err := http.DefaultClient.Do(req)
	must(t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	must(t, err)
	return fmt.Sprintf("%d %s", resp.StatusCode, text), resp.Header.Get("ETag")
}

func (g *gateway) expect(t *testing.T, request, token, content, want string) {
	t.Helper()
	if got, _ := g.call(t, request, token, content, ""); !strings.HasPrefix(got, want) {
		t.Errorf("%.80s with %.80s:\n got %.900s\nwant %.900s", request, content, got, want)
	}
}

// change replaces the datafile, and returns when the answer for ann is no longer the one with a tag.
func (g *gateway) change(t *testing.T, text, tag string) {
	g.write(t, "flags.yaml", text)
	for end := time.Now().Add(time.Minute); time.Now().Before(end); time.Sleep(10 * time.Millisecond) {
		if answer, _ := g.call(t, "POST "+bulk, g.token, ann, tag); strings.HasPrefix(answer, "200") {
			return
		}
	}
	t.Fatal("the datafile was not taken")
}

func TestOFREP(t *testing.T) {
	g := start(t)
	g.expect(t, "POST "+bulk+"/dark", g.token, ann, `500 {"key":"dark","errorCode":"GENERAL","errorDetails":"the gateway has no datafile"}`)
	g.change(t, datafile, "")
	t.Run("provider", g.testProvider)
	t.Run("no rule decided", func(t *testing.T) { // Python's provider needs a variant even then
		g.expect(t, "POST "+bulk+"/killed", g.token, `{"context": {"targetingKey": "cy"}}`, `200 {"key":"killed","value":false,"reason":"STATIC","variant":"",`)
	})
	t.Run("bad requests", g.testBadRequests)
	t.Run("token", g.testToken)
	t.Run("fleet", g.testFleet)
	t.Run("bulk", g.testBulk)
	t.Run("impressions", g.testImpressions)
}

func describe[T any](d openfeature.GenericEvaluationDetails[T], _ error) string {
	return strings.Join(strings.Fields(fmt.Sprintln(d.Value, d.Reason, d.Variant, d.FlagMetadata["reason"], d.ErrorCode)), " ")
}

func (g *gateway) testProvider(t *testing.T) {
	defer openfeature.Shutdown()
	for name, option := range map[string]ofrep.Option{"bearer": ofrep.WithBearerToken(g.token), "key": ofrep.WithApiKeyAuth(g.token)} {
		must(t, openfeature.SetNamedProviderAndWait(name, ofrep.NewProvider(g.url, option)))
		c, ctx := openfeature.NewClient(name), t.Context()
		adult := openfeature.NewEvaluationContext("bob", map[string]any{"age": 33, "beta": true, "tags": []string{"a"}})
		child := openfeature.NewEvaluationContext("cy", map[string]any{"age": 9, "beta": true})
		for _, pair := range [][2]string{
			{describe(c.BooleanValueDetails(ctx, "dark", false, child)), "true STATIC on everyone"},
			{describe(c.BooleanValueDetails(ctx, "killed", true, child)), "false STATIC disabled"},
			{describe(c.BooleanValueDetails(ctx, "most", false, child)), "true SPLIT on split"},
			{describe(c.BooleanValueDetails(ctx, cart, false, adult)), "true TARGETING_MATCH on targeted"},
			{describe(c.BooleanValueDetails(ctx, cart, true, child)), "false STATIC off everyone"},
			{describe(c.StringValueDetails(ctx, cart+".text", "", adult)), "welcome TARGETING_MATCH on targeted"},
			{describe(c.StringValueDetails(ctx, cart+".text", "", child)), "hello STATIC off everyone"},
			{describe(c.IntValueDetails(ctx, cart+".size.max", 0, child)), "10 STATIC off everyone"},
			{describe(c.FloatValueDetails(ctx, cart+".ratio", 0, child)), "0.5 STATIC off everyone"},
			{describe(c.ObjectValueDetails(ctx, cart+".layout", nil, child)), "map[columns:2] STATIC off everyone"},
			{describe(c.StringValueDetails(ctx, "dark", "mine", child)), "mine ERROR <nil> TYPE_MISMATCH"},
			{describe(c.BooleanValueDetails(ctx, "dark.none", true, child)), "true ERROR <nil> FLAG_NOT_FOUND"},
			{describe(c.BooleanValueDetails(ctx, "dark", false, openfeature.EvaluationContext{})), "false ERROR <nil> TARGETING_KEY_MISSING"},
		} {
			if pair[0] != pair[1] {
				t.Errorf("%s: got %s, want %s", name, pair[0], pair[1])
			}
		}
	}
}

func (g *gateway) testBadRequests(t *testing.T) {
	for content, code := range map[string]string{
		"": "TARGETING_KEY_MISSING", `{"context": {"targetingKey": ""}}`: "TARGETING_KEY_MISSING", `{"context"`: "PARSE_ERROR",
		`{"context": []}`: "INVALID_CONTEXT", `{"context": {"targetingKey": {}}}`: "INVALID_CONTEXT",
		strings.Repeat(" ", 1<<20) + ann: "INVALID_CONTEXT",
	} {
		g.expect(t, "POST "+bulk+"/dark", g.token, content, `400 {"key":"dark","errorCode":"`+code)
		g.expect(t, "POST "+bulk, g.token, content, `400 {"errorCode":"`+code)
	}
	g.expect(t, "POST "+bulk+"/none", g.token, ann, `404 {"key":"none","errorCode":"FLAG_NOT_FOUND"`)
	g.expect(t, "GET "+bulk+"/dark", g.token, "", "405")
}

func (g *gateway) testToken(t *testing.T) {
	admin := g.readToken(t, "admin.token")
	for _, token := range []string{"", "wrong", admin} {
		g.expect(t, "POST "+bulk, token, ann, "401")
	}
	g.expect(t, "GET /api/migrations", admin, "", "200")
	for _, request := range []string{
		"GET /api/migrations", "POST /api/rollback", "GET /routes", "GET /debug/pprof/", "POST /dashboard/session",
		"GET /dashboard/api/migrations", "GET /ofrep/../api/migrations",
	} {
		g.expect(t, request, g.token, "", "401")
	}
}

// Each provider would keep its connection, and together they are more than the admin port takes.
func (g *gateway) testFleet(t *testing.T) {
	for range 200 {
		client := &http.Client{Transport: new(http.Transport)}
		t.Cleanup(client.CloseIdleConnections)
		p := ofrep.NewProvider(g.url, ofrep.WithBearerToken(g.token), ofrep.WithClient(client))
		if d := p.BooleanEvaluation(t.Context(), "dark", false, openfeature.FlattenedContext{"targetingKey": "bob"}); !d.Value {
			t.Fatal(d.Error())
		}
	}
	http.DefaultClient.CloseIdleConnections()
	g.expect(t, "POST /api/rollback", g.readToken(t, "admin.token"), "", "200")
}

func (g *gateway) testBulk(t *testing.T) {
	answer, tag := g.call(t, "POST "+bulk, g.token, ann, "")
	if keys := regexp.MustCompile(`"key":"[^"]*","value":`).FindAllString(answer, -1); len(keys) != 8 ||
		!strings.Contains(answer, `{"key":"shop.v2/cart.size.max","value":10,"reason":"STATIC","variant":"off"`) {
		t.Error(answer)
	}
	for _, given := range []string{tag, "W/" + tag, `"other", ` + tag} {
		if answer, again := g.call(t, "POST "+bulk, g.token, ann, given); answer != "304 " || again != tag {
			t.Errorf("If-None-Match: %s gets %s with %s", given, answer, again)
		}
	}
	adult := `{"context": {"targetingKey": "ann", "age": 18, "beta": true}}`
	if answer, _ := g.call(t, "POST "+bulk, g.token, adult, tag); !strings.Contains(answer, "welcome") {
		t.Error("another context gets", answer)
	}
	g.change(t, "flags: {a: {variables: {b: 1}}, a.b: off}", tag)
	g.expect(t, "POST "+bulk, g.token, ann, `200 {"flags":[`+
		`{"key":"a","value":true,"reason":"STATIC","variant":"on","metadata":{"enabled":true,"reason":"everyone","rule":"default"}},`+
		`{"key":"a.b","value":false,"reason":"STATIC","variant":"off","metadata":{"enabled":false,"reason":"everyone","rule":"default"}}]}`)
}

// Only bulk requests and failures have been ann's.
func (g *gateway) testImpressions(t *testing.T) {
	must(t, g.cmd.Process.Signal(syscall.SIGTERM))
	must(t, g.cmd.Wait())
	var sent string
	for len(g.events) > 0 {
		sent += <-g.events
	}
	if !strings.Contains(sent, `"bob"`) || strings.Contains(sent, `"ann"`) {
		t.Error(sent)
	}
}
