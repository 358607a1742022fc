package gateway_test

import (
	"compress/gzip"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestLoginOverHTTP2ToAnApplicationThatAlwaysCompresses(t *testing.T) {
	app := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var login struct{ Password string }
		_ = json.NewDecoder(r.Body).Decode(&login)
		w.Header().Set("Content-Encoding", "gzip")
		z := gzip.NewWriter(w)
		defer z.Close()
		fmt.Fprintf(z, `{"ok": %v, "id": 7}`, login.Password == "right")
	}))
	defer app.Close()
	r := start(t, `upstreams: {app: %s}
auth: {users: {sign: {algorithm: EdDSA}}}
routes:
  - {to: app, auth: users}
  - {path: /login, to: app, login: {user: "json:name", failures: 1, succeeded_when: {json: {ok: true}}, issue: {auth: users, claims: {sub: "json:id"}}}}`, app.URL)
	transport := &http.Transport{Protocols: new(http.Protocols)}
	transport.Protocols.SetUnencryptedHTTP2(true)
	defer transport.CloseIdleConnections()
	login := func(password string) (got, token string) {
		client := http.Client{Transport: transport, Timeout: patience}
		resp, err := client.Post(r.url()+"/login", "application/json", strings.NewReader(`{"name": "ann", "password": "`+password+`"}`))
		must(t, err)
		defer resp.Body.Close()
		var reply struct{ OK bool }
		_ = json.NewDecoder(resp.Body).Decode(&reply)
		token = resp.Header.Get("X-Auth-Token")
		return fmt.Sprint(resp.ProtoMajor, resp.StatusCode, reply.OK, token != ""), token
	}
	got, token := login("right")
	equal(t, "the right password", got, "2 200 true true")
	r.get("/", "Authorization", "Bearer "+token)
	got, _ = login("wrong")
	equal(t, "a wrong one", got, "2 200 false false")
	got, _ = login("right")
	equal(t, "the right one, too late", got, "2 429 false false")
}
