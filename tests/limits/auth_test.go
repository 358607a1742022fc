package limits

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"graft/internal/testrig"
)

// token returns a valid one of a size. Base64 cannot have every length, so both of its parts are padded.
func token(size int) string {
	encode := base64.RawURLEncoding.EncodeToString
	for spaces := 0; ; spaces++ {
		head := encode([]byte(`{"alg":"HS256"}` + strings.Repeat(" ", spaces)))
		room := base64.RawURLEncoding.DecodedLen(size - len(head) - 2 - 43)
		signed := head + "." + encode([]byte(pad(`{"exp":4000000000,"sub":"`, `"}`, room)))
		mac := hmac.New(sha256.New, []byte(secret))
		mac.Write([]byte(signed))
		if text := signed + "." + encode(mac.Sum(nil)); len(text) == size {
			return text
		}
	}
}

func TestGates(t *testing.T) {
	t.Parallel()
	g := start(t, `upstreams: {u: [%q]}
auth: {users: {secret_env: SECRET}}
routes:
  - {to: u}
  - {path: /admin, to: u, auth: users}
  - {path: /things, methods: [DELETE], to: u, auth: users}
  - {path: /login, to: u, login: {user: "form:name", failures: 1, failed_when: {body: Wrong}}}`,
		testrig.Serve(t, func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			if size, err := strconv.Atoi(r.URL.Query().Get("size")); err == nil {
				fmt.Fprint(w, pad("", "", size))
			}
		}))
	post := func(target, form string) string {
		return g.do("POST", target, form, "Content-Type", "application/x-www-form-urlencoded")
	}
	bothSides(t, "a token", 16*kb, "200", "401", func(n int) string { return g.do("GET", "/admin", "", "Authorization", "Bearer "+token(n)) })
	bothSides(t, "layers of escapes", 3, "401", "200", func(n int) string { return g.do("GET", "/%"+strings.Repeat("25", n-1)+"61dmin", "") })
	bothSides(t, "a form that is read for its method", mb, "200", "401", func(n int) string { return post("/things", pad("a=", "", n)) })
	bothSides(t, "a login", 64*kb, "200", "413", func(n int) string { return post("/login", pad("name=ann&a=", "", n)) })
	bothSides(t, "names in a login", 4, "200", "400", func(n int) string { return post("/login", "name=a&name=b&name=c&name=d&name=e&"[:7*n-1]) })
	bothSides(t, "a reply that is searched", mb, "200", "429", func(n int) string {
		post(fmt.Sprint("/login?size=", n), fmt.Sprint("name=", n))
		return post("/login", fmt.Sprint("name=", n))
	})
}

func TestAnswersAboutSessions(t *testing.T) {
	t.Parallel()
	g := start(t, "upstreams: {u: [%q]}\nauth: {s: {ask: {to: u, path: /whoami}}}\nroutes: [{to: u, auth: s}]",
		testrig.Serve(t, func(w http.ResponseWriter, r *http.Request) {
			var status, size int
			if _, err := fmt.Sscanf(r.Header.Get("Cookie"), "s=%d-%d", &status, &size); err == nil && r.URL.Path == "/whoami" {
				w.WriteHeader(status)
				fmt.Fprint(w, pad(`{"sub":"ann","a":"`, `"}`, size))
			}
		}))
	answered := func(status int) func(int) string {
		return func(n int) string { return g.do("GET", "/", "", "Cookie", fmt.Sprintf("s=%d-%d", status, n)) }
	}
	bothSides(t, "a refusal", mb, "401", "401", answered(http.StatusUnauthorized))
	bothSides(t, "an answer", mb, "200", "503", answered(http.StatusOK))
	g.log.Await(t, "the answer is larger than 1 MB")
}
