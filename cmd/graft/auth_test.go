package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/lestrrat-go/jwx/v3/jwa"
	"github.com/lestrrat-go/jwx/v3/jws"

	"graft/internal/events"
	"graft/internal/testrig"
)

const jwtSecret = "a-shared-secret-of-32-bytes-or-more"

// answer is a response, with its body read.
type answer struct {
	*http.Response
	text string
}

// sendRaw makes a request byte for byte. Its head is lines joined by "|", of which the first is a method and a target.
func sendRaw(t *testing.T, address, head, content string) answer {
	conn, err := net.Dial("tcp", strings.TrimPrefix(address, "http://"))
	if err != nil {
		t.Error(err)
		return answer{Response: new(http.Response)}
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(3 * patience))
	lines := strings.Split(head, "|")
	lines[0] += " HTTP/1.1"
	fmt.Fprintf(conn, "%s\r\nHost: shop\r\nContent-Length: %d\r\n\r\n%s", strings.Join(lines, "\r\n"), len(content), content)
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		t.Error(head, err)
		return answer{Response: new(http.Response)}
	}
	text, _ := io.ReadAll(resp.Body)
	return answer{resp, string(text)}
}

// expect fails unless a request is answered with a status, and a body that has some text.
func (r *running) expect(head, content string, status int, text string) answer {
	r.t.Helper()
	a := sendRaw(r.t, r.listen[0], head, content)
	if a.StatusCode != status || !strings.Contains(a.text, text) {
		r.t.Errorf("%.80s: %d %q, want %d %q", head, a.StatusCode, a.text, status, text)
	}
	return a
}

func (r *running) command(args ...string) string {
	r.t.Helper()
	cmd := exec.Command(r.binary, args...)
	cmd.Dir, cmd.Env = r.dir, []string{"GORACE=atexit_sleep_ms=0"}
	out, err := cmd.CombinedOutput()
	if err != nil {
		r.t.Errorf("graft %s: %v\n%s", args, err, out)
	}
	return string(out)
}

// crash ends the gateway with SIGKILL, and starts another on its data folder.
func (r *running) crash() {
	must(r.t, syscall.Kill(r.pid, syscall.SIGKILL))
	r.awaitEnd()
	r.launch()
}

func TestOtherSpellingsOfAProtectedPath(t *testing.T) {
	token, err := jws.Sign(fmt.Appendf(nil, `{"sub": "ann", "scope": "admin", "exp": %d}`, time.Now().Unix()+3600), jws.WithKey(jwa.HS256(), []byte(jwtSecret)))
	must(t, err)
	bearer := "|Authorization: Bearer " + string(token)
	tries := [][2]string{
		{"GET /open/x|X-Original-URL: /admin"}, {"GET /open/admin|SCRIPT_NAME: /open"}, {"GET http://shop/admin"}, {"GET /v2/admin"},
		{"DELETE /orders"}, {"delete /orders"}, {"POST /orders|X-HTTP-Method-Override: DELETE"}, {"POST /orders?_method=delete"},
		{"POST /orders|Content-Type: application/x-www-form-urlencoded", "a=1&%5Fmethod=DELETE"},
	}
	for _, before := range strings.Fields(`/ // /./ /%2F /%2e/ /;a/ /open/../ /open/%2e%2e/ /open/..%2F /open%2F..%2F /open/..;/ /open\..\ /open//../ /open/x/..%5C..%5C`) {
		for _, name := range strings.Fields(`admin %61dmin ADMIN admin/ admin%2Fx admin;x admin.json admin%0A admin/../open/x admin/health/../x admin/health%2F..%2Fx admin/health/..;/x`) {
			tries = append(tries, [2]string{"GET " + before + name})
		}
	}
	for name, start := range map[string]func(*testing.T) string{
		"gunicorn": func(t *testing.T) string { return testrig.Gunicorn(t, "testdata/shop", "shop:app") },
		"Starlet":  func(t *testing.T) string { return testrig.Starlet(t, "testdata/shop/shop.psgi") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := start(t)
			r := startConfigured(t, `
listen: 127.0.0.1:0
admin: 127.0.0.1:0
upstreams: {app: `+server+`}
auth: {users: {secret_env: SECRET, forward: {sub: X-User}}}
routes:
  - {to: app}
  - {path: /v2, to: app, strip_prefix: true}
  - {path: /admin, to: app, auth: users, require: {scope: admin}}
  - {path: /admin/health, to: app}
  - {path: /orders, methods: [DELETE], to: app, auth: users}
`, "", "SECRET="+jwtSecret)
			dangerous := 0
			for _, try := range tries {
				if a := sendRaw(t, r.listen[0], try[0], try[1]); strings.HasPrefix(a.text, "SECRET") {
					t.Errorf("%s got through", try[0])
				}
				if strings.HasPrefix(sendRaw(t, server, try[0], try[1]).text, "SECRET") {
					if dangerous++; !strings.Contains(try[0], "/open/x|") && !strings.Contains(try[0], "SCRIPT") {
						r.expect(try[0]+bearer, try[1], 200, "SECRET ann")
					}
				}
			}
			if t.Logf("the server reads %d of %d as secret", dangerous, len(tries)); dangerous < 15 {
				t.Error("those are too few to test anything")
			}
			r.expect("GET /admin/health", "", 200, "")
			for _, path := range []string{"/open/admin", "/open/a%2Fb/%25//x", "/v2/open/x"} {
				if a := r.expect("GET "+path+"|X-User: eve|x_user: eve|X.USER: eve", "", 200, "open"); a.text != "open " {
					t.Errorf("%s: %q", path, a.text)
				}
			}
		})
	}
}

const shopConfig = `
listen: 127.0.0.1:0
admin: 127.0.0.1:0
log: {access: access.log}
events: {file: events.jsonl}
upstreams: {app: %s, port: %s}
migrations: {m: {to: port}}
auth:
  users: {sign: {algorithm: ES256}, from: [header:Authorization, cookie:token], forward: {name: X-User}}
  sessions: {ask: {to: app, path: /whoami, timeout: 1m}, from: cookie:sid, forward: {sub: X-User}}
routes:
  - {to: app}
  - {path: /admin, to: app, auth: users, require: {scope: admin}}
  - {path: /open/moving, to: app, auth: users, migration: m}
  - {path: /open/logout, to: app, auth: users, logout: true}
  - {path: /open/session, to: app, auth: sessions}
  - {path: /open/search, to: app, limit: {rate: 4/h}}
  - path: /login
    to: app
    login:
      user: json:name
      failures: 3
      succeeded_when: {json: {ok: true}}
      issue: {auth: users, claims: {sub: json:user.id, name: json:user.name, scope: json:user.scope}}
`

func loginAs(name, password string) (head, content string) {
	return "POST /login|Content-Type: application/json", fmt.Sprintf(`{"name": %q, "password": "hunter2-%s"}`, name, password)
}

func (r *running) login(name, password string, status int) answer {
	r.t.Helper()
	head, content := loginAs(name, password)
	return r.expect(head, content, status, "")
}

// guess makes wrong guesses at an account all at once, and returns how many reached the application.
func guess(t *testing.T, name string, replicas ...*running) (reached int) {
	var group sync.WaitGroup
	answers := make([]answer, 20)
	for i := range answers {
		head, content := loginAs([]string{name, " " + strings.ToUpper(name)}[i/2%2], "wrong")
		group.Go(func() { answers[i] = sendRaw(t, replicas[i%len(replicas)].listen[0], head, content) })
	}
	group.Wait()
	for _, a := range answers {
		if a.StatusCode == 200 {
			reached++
		} else if a.StatusCode != 429 || a.Header.Get("Retry-After") == "" {
			t.Errorf("%d %v", a.StatusCode, a.Header)
		}
	}
	return reached
}

// awaitEvents returns the events in the file, once there is one of some type.
func (r *running) awaitEvents(kind string) (all []string) {
	eventually(r.t, kind, func() bool { return strings.Contains(r.read("events.jsonl"), kind) })
	var ids []string
	for line := range strings.Lines(r.read("events.jsonl")) {
		var e events.Event
		if must(r.t, json.Unmarshal([]byte(line), &e)); !slices.Contains(ids, e.ID) {
			ids, all = append(ids, e.ID), append(all, strings.Join(strings.Fields(strings.Join([]string{e.Type, e.Account, e.Migration, e.From, e.Stage}, " ")), " "))
		}
	}
	return all
}

func TestLoginsTokensAndEvents(t *testing.T) {
	t.Parallel()
	// The Go side differs from legacy, and echoes the token, so that a sample is stored.
	r := startConfigured(t, fmt.Sprintf(shopConfig, testrig.Gunicorn(t, "testdata/shop", "shop:app"), side(t, "go")), "")
	if a := r.expect("GET /admin", "", 401, "credential"); a.Header.Get("WWW-Authenticate") != `Bearer realm="users"` {
		t.Error(a.Header)
	}
	r.expect("GET /login", "", 200, "a form")
	if a := r.login("ann", "wrong", 200); a.Header.Get("X-Auth-Token") != "" {
		t.Error("a failed login got a token")
	}
	a := r.login("ann", "right", 200)
	token := a.Header.Get("X-Auth-Token")
	if cookies := a.Cookies(); !strings.Contains(a.text, `"id":17`) || len(cookies) != 2 || cookies[1].Value != token || !cookies[1].HttpOnly {
		t.Fatal(a.Header, a.text)
	}
	bearer := "|Authorization: Bearer " + token
	r.expect("GET /admin|Cookie: token="+token, "", 200, "SECRET ann")
	r.expect("GET /open/moving/x"+bearer, "", 200, "open ann")
	r.expect("GET /.well-known/jwks.json", "", 200, `"alg":"ES256"`)
	r.expect("GET /open/session|Cookie: sid=session-of-ann", "", 200, "open ann")
	r.expect("GET /open/session|Cookie: sid=stale", "", 401, "not logged in")

	if reached := guess(t, "bob", r); reached != 3 {
		t.Errorf("%d guesses reached the application", reached)
	}
	r.expect("POST /login/?name=Bob&password=hunter2-right", "", 429, "failed logins")
	r.upgrade()
	r.expect("GET /admin"+bearer, "", 200, "SECRET ann")
	if a := r.expect("GET /open/logout"+bearer, "", 200, ""); len(a.Cookies()) != 1 || a.Cookies()[0].MaxAge >= 0 {
		t.Error("the logout left the cookie:", a.Header)
	}
	eventually(t, "a sample is stored", func() bool { m, _ := r.status(); return m.Mismatched > 0 })
	samples := r.command("diffs", "m", "--json")

	r.crash()
	r.login("bob", "right", 429)
	r.expect("GET /admin"+bearer, "", 401, "revoked")
	if listed := r.command("lockouts"); !strings.Contains(listed, "account  bob   any   1") {
		t.Error(listed)
	}
	r.command("lockouts", "--lift", "BOB")
	r.login("bob", "right", 200)
	r.command("move", "m", "5%")
	want := []string{
		"login.failed ann", "login.succeeded ann", "login.failed bob", "login.failed bob", "login.failed bob", "lockout.started bob",
		"lockout.lifted bob", "login.succeeded bob", "stage.changed m shadow 5%",
	}
	if got := r.awaitEvents(events.StageChanged); !slices.Equal(got, want) {
		t.Errorf("events: %q", got)
	}

	files, _ := filepath.Glob(r.path("data/*"))
	for _, file := range append(files, r.path("log"), r.path("access.log"), r.path("events.jsonl")) {
		text, _ := os.ReadFile(file)
		for _, secret := range []string{"hunter2", "session-of", token[strings.LastIndexByte(token, '.'):]} {
			if strings.Contains(string(text)+samples, secret) {
				t.Errorf("%s or a sample has %s", file, secret)
			}
		}
	}
}

func TestReplicasShareLoginsRatesAndRevocations(t *testing.T) {
	t.Parallel()
	server := testrig.StartRedis(t)
	base := fmt.Sprintf(shopConfig+"store: %s\n", testrig.Gunicorn(t, "testdata/shop", "shop:app"), side(t, "go"), server.URL())
	a, b := startConfigured(t, base, ""), startConfigured(t, base, "")
	if reached := guess(t, "bob", a, b); reached != 3 {
		t.Errorf("%d guesses reached the application", reached)
	}
	for i, status := range []int{200, 200, 200, 200, 429, 429} {
		[]*running{a, b}[i%2].expect("GET /open/search", "", status, "")
	}
	bearer := "|Authorization: Bearer " + a.login("ann", "right", 200).Header.Get("X-Auth-Token")
	b.expect("GET /admin"+bearer, "", 200, "SECRET ann")
	a.expect("GET /open/logout"+bearer, "", 200, "")
	b.expect("GET /admin"+bearer, "", 401, "revoked")

	server.Kill()
	if reached := guess(t, "cy", a); reached != 3 {
		t.Errorf("without Redis, %d guesses reached the application", reached)
	}
	bearer = "|Authorization: Bearer " + a.login("ann", "right", 200).Header.Get("X-Auth-Token")
	a.expect("GET /open/logout"+bearer, "", 200, "")
	server.Restart()
	eventually(t, "the other replica knows", func() bool {
		return sendRaw(t, b.listen[0], "GET /admin"+bearer, "").StatusCode == 401 && strings.Contains(b.command("lockouts"), " cy ")
	})
	b.login("cy", "right", 429)
}
