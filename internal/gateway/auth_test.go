package gateway_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lestrrat-go/jwx/v3/jwa"
	"github.com/lestrrat-go/jwx/v3/jws"

	"graft/internal/stage"
)

const (
	sharedSecret = "a-shared-secret-of-32-bytes-or-more"
	users        = "auth: {users: {secret_env: JWT_SECRET, from: [header:Authorization, header:X-Pass], forward: {sub: X-User}}}\n"
)

// tokenFor also puts the secret in the environment.
func tokenFor(t *testing.T, subject, scope string) string {
	t.Setenv("JWT_SECRET", sharedSecret)
	claims := fmt.Appendf(nil, `{"sub": %q, "scope": %q, "exp": %d}`, subject, scope, time.Now().Unix()+3600)
	token, err := jws.Sign(claims, jws.WithKey(jwa.HS256(), []byte(sharedSecret)))
	must(t, err)
	return string(token)
}

func handlerURL(t *testing.T, handle http.HandlerFunc) string {
	s := httptest.NewServer(handle)
	t.Cleanup(s.Close)
	return s.URL
}

// witness answers with its name, who it is told the user is, and the body.
func witness(t *testing.T, name string) string {
	return handlerURL(t, func(w http.ResponseWriter, r *http.Request) {
		content, _ := io.ReadAll(r.Body)
		fmt.Fprint(w, name, r.Header["X-User"], r.Trailer["X-User"], string(content))
	})
}

// exchangeWith sends a request as it is written, and returns the status, the challenge and the body of the final answer.
func (r *rig) exchangeWith(request string) string {
	r.t.Helper()
	p := r.dial()
	defer p.conn.Close()
	p.send(request)
	for {
		resp, err := http.ReadResponse(p.Reader, nil)
		must(r.t, err)
		if text, _ := io.ReadAll(resp.Body); resp.StatusCode != http.StatusContinue {
			return strings.TrimSpace(fmt.Sprint(resp.StatusCode, " ", resp.Header.Get("WWW-Authenticate"), string(text)))
		}
	}
}

func TestWhichGatesARequestPasses(t *testing.T) {
	reader, boss := "\nAuthorization: Bearer "+tokenFor(t, "ann", "read"), "\nX-Pass: "+tokenFor(t, "bob", "read admin")
	nats := newNATS(t)
	r := nats.router("", users+`upstreams: {app: %s}
routes:
  - {to: app}
  - {path: /admin, to: app, auth: users, require: {scope: admin}}
  - {path: /admin/assets, to: app}
  - {path: /admin/signup, methods: [POST], to: app}
  - {path: /admin.css, to: app}
  - {path: "/users/{id}", to: app, auth: users}
  - {path: /users/me, exact: true, to: app}
  - {path: /v1/keys, strip_prefix: /v1, to: app, auth: users}
  - {host: blog, to: app}
  - {host: blog, path: /admin/assets2, to: app}
  - {host: staff, to: app, auth: users}`, witness(t, "app"))
	nats.register(witness(t, "registered"), "found.test")
	const refused, form = `401 Bearer realm="users"graft: this needs a credential`, "\nContent-Type: application/x-www-form-urlencoded\nContent-Length: "
	for _, c := range [][4]string{
		{"GET /admin", "shop", "", refused},
		{"GET /admin", "shop", boss + "\nX-User: eve\nx_USER: eve", "200 app[bob] []"},
		{"GET /Admin", "shop", reader, `403 Bearer realm="users", error="insufficient_scope", error_description="a scope is lacking", scope="admin"graft: a scope is lacking`},
		{"GET /admin", "blog", "", refused},
		{"GET /admin/assets2", "blog", "", refused},
		{"GET /admin/assets/a%2Fb", "blog", "", "200 app[] []"},
		{"GET /admin", "found.test", "", refused},
		{"GET /admin", "found.test", boss, "200 registered[bob] []"},
		{"GET /", "found.test", "\nX-User: eve", "200 registered[] []"},
		{"GET /admin.css", "shop", "", "200 app[] []"},
		{"GET /users/me", "shop", "", "200 app[] []"},
		{"GET /users/me%2Fx", "shop", "", refused},
		{"GET /keys", "shop", "", refused},
		{"GET /", "STAFF..:80:80", "", refused},
		{"GET /admin", "staff", boss, "200 app[bob] []"},
		{"POST /admin/signup", "shop", "\nExpect: 100-continue" + form + "16\n\npayment_method=1", "200 app[] []payment_method=1"},
		{"POST /admin/signup", "shop", form + "11\n\n_method=PUT", refused},
		{"POST /admin/signup", "shop", "\nContent-Type: text/plain" + form + "11\n\n_method=PUT", refused},
		{"POST /admin/signup", "shop", form + "16\n\n%u005fmethod=PUT", refused},
		{"POST /admin/signup?_method=&_method=PUT", "shop", "", refused},
		{"POST /admin/signup?a=1;_method=PUT", "shop", "", refused},
		{"POST /admin/signup?x-tunneled-method=PUT", "shop", "", refused},
		{"POST /admin/signup?payment_method=1", "shop", "", "200 app[] []"},
		{"GET /admin\xa0", "shop", "", refused},
		{"GET http://shop/admin", "shop", "", refused},
		{"GET /admin", "shop", boss + "\nConnection: X-User", "200 app[bob] []"},
		{"POST /", "shop", "\nTransfer-Encoding: chunked\nTrailer: X-User\n\n1\nx\n0\nX-User: eve", "200 app[] []x"},
	} {
		equal(t, c[0]+" on "+c[1], r.exchangeWith(c[0]+" HTTP/1.1\nHost: "+c[1]+c[2]+"\n\n"), c[3])
	}
}

func TestClaimAsKey(t *testing.T) {
	tokenFor(t, "", "")
	r := start(t, users+`upstreams: {app: %s, port: %s}
migrations: {m: {to: port, start: 50%%, key: "claim:sub", sample: 0%%}}
routes: [{to: app, auth: users, migration: m, limit: {rate: 2/h, key: "claim:sub"}}]`, witness(t, "legacy"), witness(t, "go"))
	half, _ := stage.Parse("50%")
	for i := range 20 {
		user := fmt.Sprint("user", i)
		for _, scope := range []string{"one", "another"} {
			equal(t, user, r.get("/", "X-Pass", tokenFor(t, user, scope)), fmt.Sprintf("%s[%s] []", half.Side([]byte(user), "m"), user))
		}
		status, _ := r.do("GET", "/", "", "X-Pass", tokenFor(t, user, "a third"))
		equal(t, "a third request", status, 429)
	}
}

func TestLimitGoesByTheCallerBehindAProxy(t *testing.T) {
	r := start(t, `forwarded: {trusted: 127.0.0.1}
upstreams: {app: %s}
routes: [{to: app}, {path: /search, to: app, limit: {rate: 1/h, key: "header:X-Key"}}]`, witness(t, "app"))
	for i, c := range []struct {
		path, from, key string
		want            int
	}{
		{"/search", "10.0.0.1", "", 200}, {"/SEARCH;x", "10.9.9.9, 10.0.0.1", "", 429}, {"/search", "10.0.0.2", "", 200},
		{"/search", "10.0.0.1", "k", 200}, {"/search", "10.0.0.3", "k", 429}, {"/other", "10.0.0.1", "k", 200},
	} {
		status, _ := r.do("GET", c.path, "", "X-Forwarded-For", c.from, "X-Key", c.key)
		equal(t, fmt.Sprint("request ", i), status, c.want)
	}
}

func TestLimitGoesOnlyByAKeyThatTheUpstreamSees(t *testing.T) {
	ann, bob := "\nX-Pass: "+tokenFor(t, "ann", ""), "\nX-Pass: "+tokenFor(t, "bob", "")
	r := start(t, users+`upstreams: {app: %s}
routes:
  - {path: /user, to: app, auth: users, limit: {rate: 1/h, key: "header:X-User"}}
  - {path: /open, to: app, limit: {rate: 1/h, key: "header:X-User"}}
  - {path: /header, to: app, limit: {rate: 1/h, key: "header:X-Key"}}
  - {path: /cookie, to: app, limit: {rate: 1/h, key: "cookie:key"}}
  - {path: /query, to: app, limit: {rate: 1/h, key: "query:key"}}`, witness(t, "app"))
	for _, c := range [][3]string{
		{"/user", "\nX-User: ann", "401"}, {"/user", ann, "200"}, {"/user", bob, "200"}, {"/user", ann + "\nX-User: eve", "429"},
		{"/open", "\nX-User: a", "200"}, {"/open", "\nX-User: b", "429"},
		{"/header", "\nX-Key: a\nX_Key: k", "200"}, {"/header", "\nX-Key: b\nX_Key: k", "429"}, {"/header", "\nX-Key: k", "200"},
		{"/cookie", "\nCookie: key=a; key=k", "200"}, {"/cookie", "\nCookie: key=b; key=k", "429"}, {"/cookie", "\nCookie: key=k", "200"},
		{"/query?key=a&key=k", "", "200"}, {"/query?key=b&key=k", "", "429"}, {"/query?key=k", "", "200"},
	} {
		equal(t, c[0]+c[1], r.exchangeWith("GET " + c[0] + " HTTP/1.1\nHost: a" + c[1] + "\n\n")[:3], c[2])
	}
}

func TestLoginsAndLimitsCountOnRegisteredRoutesToTheSameService(t *testing.T) {
	nats := newNATS(t)
	r := nats.router("", `upstreams: {app: {registered: shop.test}}
routes:
  - {host: shop.test, path: /login, to: app, login: {user: "form:name", failures: 1}}
  - {path: /search, to: app, limit: {rate: 1/h}}`)
	nats.register(handlerURL(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) }), "shop.test other.test")
	for _, c := range [][3]string{
		{"/login.json?name=ann", "shop.test", "403"}, {"/LOGIN?name=ann", "shop.test", "429"}, {"/login?name=ann", "shop.test", "429"},
		{"/search", "shop.test", "403"}, {"/search", "shop.test", "429"}, {"/search", "other.test", "403"},
	} {
		equal(t, c[1]+c[0], r.exchangeWith("POST " + c[0] + " HTTP/1.1\nHost: " + c[1] + "\n\n")[:3], c[2])
	}
}

func TestASlowLoginLearnsNothingOnceTheAccountIsLocked(t *testing.T) {
	const yaml = "upstreams: {app: %s}\nroutes: [{to: app, login: {user: basic, failures: 1}}]"
	arrived, locked := make(chan struct{}), make(chan struct{})
	app := handlerURL(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/slow" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		close(arrived)
		<-locked
	})
	r := start(t, yaml, app)
	c := r.parse(yaml, app)
	c.Routes[0].Login.Lease = time.Millisecond
	must(t, r.Reload(c))
	slow := r.dial()
	slow.send("GET /slow HTTP/1.1\nHost: a\nAuthorization: Basic Y3k6bm8=\n\n")
	<-arrived
	status, _ := r.do("GET", "/", "", "Authorization", "Basic Y3k6bm8=")
	close(locked)
	equal(t, "the quick one", status, 401)
	slow.response(429)
}

func TestAReadBackGoesOnlyWhereItsCallerMay(t *testing.T) {
	reader, boss := tokenFor(t, "ann", "read"), tokenFor(t, "bob", "admin")
	var log lockedBuffer
	app := handlerURL(t, func(w http.ResponseWriter, r *http.Request) {
		if w.Header().Set("Location", r.FormValue("next")); r.Method == http.MethodGet {
			fmt.Fprint(&log, r.URL.Path, r.Header["X-User"], " ")
		}
	})
	r := start(t, users+`upstreams: {app: %s, port: %s}
migrations: {m: {to: port}}
routes:
  - {to: app, methods: [POST], auth: users, migration: m, read_back: location}
  - {path: /admin, to: app, auth: users, require: {scope: admin}}`, app, says(t, ""))
	for _, c := range [][2]string{{reader, "/admin"}, {reader, "/ADMIN"}, {reader, "/orders"}, {boss, "/admin"}} {
		r.do("POST", "/?next="+c[1], "", "X-Pass", c[0], "X-User", "eve")
		r.settle()
	}
	equal(t, "what was read", strings.Join(slices.Compact(strings.Fields(log.String())), " "), "/orders[ann] /admin[bob]")
}

func TestLoginForms(t *testing.T) {
	var reached atomic.Int32
	page := strings.Repeat("x", 300<<10)
	r := start(t, `upstreams: {app: %s}
routes:
  - {to: app}
  - {path: /login, to: app, login: {user: "form:name", failures: 2, failed_when: {body: Wrong}}}
  - {path: /moved, to: app, login: {user: "form:name", failures: 2, failed_when: {status: 302, location: /again}}}
  - {path: /api, to: app, login: {user: basic, failures: 2}}`, handlerURL(t, func(w http.ResponseWriter, r *http.Request) {
		reached.Add(1)
		_, password, _ := r.BasicAuth()
		switch password += r.PostFormValue("password"); {
		case password == "crash":
			w.WriteHeader(http.StatusInternalServerError)
		case password == "right" || r.URL.Path == "/login/help" || r.Method == "GET" && r.URL.Path == "/login":
		case r.URL.Path == "/api":
			w.WriteHeader(http.StatusUnauthorized)
		case r.URL.Path == "/moved":
			http.Redirect(w, r, "/again?error=1", http.StatusFound)
		default:
			fmt.Fprint(w, page, "Wrong", r.Header.Get("Accept-Encoding"))
		}
	}))
	post := func(path, content string) string {
		return r.exchangeWith(fmt.Sprintf("POST %s HTTP/1.1\nHost: a\nAccept-Encoding: gzip\nExpect: 100-continue\n"+
			"Content-Type: application/x-www-form-urlencoded\nTransfer-Encoding: chunked\n\n%x\n%s\n0\n\n", path, len(content), content))
	}
	const locked = "429 graft: too many failed logins"
	equal(t, "a page that was read to be judged", post("/login", "name=ann&password=no") == "200 "+page+"Wrong", true)
	for range 3 { // none of these counts, and none forgives
		equal(t, "a server's error", post("/login", "name=ann&password=crash"), "500")
		equal(t, "a page beneath", post("/login/help", "name=ann"), "200")
		r.get("/login?name=ann")
	}
	post("/LOGIN.html", "name=Ann&password=no")
	equal(t, "after two failures", post("/login", "name=ann&password=right"), locked)
	equal(t, "on another route", post("/moved", "name=ann&password=right"), locked)

	for _, password := range []string{"no", "right", "no", "no"} {
		equal(t, "bob", post("/moved", "name=bob&password="+password) == locked, false)
	}
	equal(t, "bob at last", post("/moved", "name=bob&password=right"), locked)
	for i, want := range []int{401, 401, 401, 401, 401, 429} { // three challenges, and then cy:no
		status, _ := r.do("GET", "/api", "", "Authorization", map[bool]string{true: "Basic Y3k6bm8="}[i > 2])
		equal(t, "Basic", status, want)
	}
	before := reached.Load()
	equal(t, "a long login", post("/login", "x="+page[:70<<10]+"&name=ann"), "413 graft: a login must be at most 64 KB")
	equal(t, "requests that got through", reached.Load(), before)
}

func TestReloadKeepsTheOldGatesIfASecretIsMissing(t *testing.T) {
	token, app := tokenFor(t, "ann", ""), witness(t, "app")
	const rest = "upstreams: {app: %s}\nroutes: [{to: app, auth: users}]"
	r := start(t, "upstreams: {app: %s}\nroutes: [{to: app}]", app)
	must(t, r.Reload(r.parse(users+rest, app)))
	if err := r.Reload(r.parse("auth: {users: {secret_env: NO_SUCH_SECRET}}\n"+rest, app)); err == nil || !strings.Contains(err.Error(), "NO_SUCH_SECRET") {
		t.Error(err)
	}
	equal(t, "with the old secret", r.get("/", "X-Pass", token), "app[ann] []")
}
