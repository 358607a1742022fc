package auth

import (
	"crypto"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lestrrat-go/jwx/v3/jwa"
	"github.com/lestrrat-go/jwx/v3/jwk"
	"github.com/lestrrat-go/jwx/v3/jws"
	"github.com/redis/go-redis/v9"

	"graft/internal/message"
	"graft/internal/testrig"
)

const secret = "0123456789abcdef0123456789abcdef"

func TestMain(m *testing.M) {
	_ = os.Setenv("TEST_SECRET", secret)
	m.Run()
}

// rig is a service with one provider, and a clock that the test can put forward.
type rig struct {
	*Provider
	t     testing.TB
	dir   string
	log   *testrig.Log
	ahead atomic.Int64
	close func()
}

func start(t testing.TB, dir string, server *testrig.Redis, s Settings) *rig {
	t.Helper()
	r := &rig{t: t, dir: dir, log: new(testrig.Log)}
	var client *redis.Client
	if server != nil {
		client = redis.NewClient(&redis.Options{Addr: server.Addr})
		t.Cleanup(func() { _ = client.Close() })
	}
	service, err := open(dir, client, r.log.Logger(), func() time.Time { return time.Now().Add(time.Duration(r.ahead.Load())) })
	testrig.Must(t, err)
	r.close = sync.OnceFunc(func() { testrig.Must(t, service.Close()) })
	t.Cleanup(r.close)
	if s.Name, s.Poll = "users", 5*time.Minute; s.From == nil {
		s.From = []Place{{Name: "Authorization"}, {Cookie: true, Name: "token"}}
	}
	r.Provider, err = service.Provider(&s)
	testrig.Must(t, err)
	service.Use([]*Provider{r.Provider})
	return r
}

func (r *rig) pass(d time.Duration) {
	r.ahead.Add(int64(d))
	r.service.refresh()
}

// request has fields that are written as "Name: value".
func request(fields ...string) *message.Request {
	req := &message.Request{Target: []byte("/")}
	for _, f := range fields {
		name, value, _ := strings.Cut(f, ": ")
		req.Header = append(req.Header, message.Field{Name: []byte(name), Value: []byte(value)})
	}
	return req
}

func bearer(token string) *message.Request { return request("Authorization: Bearer " + token) }

// expect takes nil for a token that must be accepted.
func (r *rig) expect(token string, want *Refusal) *Identity {
	r.t.Helper()
	id, got := r.Authenticate(bearer(token), nil)
	if got != want {
		r.t.Fatalf("refused with %+v, want %+v", got, want)
	}
	return id
}

func (r *rig) await(token string, want *Refusal) {
	r.t.Helper()
	testrig.Await(r.t, fmt.Sprint("the refusal ", want), func() bool { _, got := r.Authenticate(bearer(token), nil); return got == want })
}

// sign makes a token that lasts an hour, unless its further members say otherwise.
func sign(t testing.TB, algorithm string, key any, id, members string) string {
	t.Helper()
	head := jws.NewHeaders()
	if id != "" {
		testrig.Must(t, head.Set("kid", id))
	}
	alg, _ := jwa.LookupSignatureAlgorithm(algorithm)
	token, err := jws.Sign(fmt.Appendf(nil, `{"sub":"ann","exp":%d%s}`, time.Now().Unix()+3600, members), jws.WithKey(alg, key, jws.WithProtectedHeaders(head)))
	testrig.Must(t, err)
	return string(token)
}

func signShared(t testing.TB, members string) string {
	return sign(t, "HS256", []byte(secret), "", members)
}

// pair is a private key and the JWK of its public one.
func pair(t testing.TB, algorithm, id string) (crypto.Signer, string) {
	private, err := Generators[algorithm]()
	testrig.Must(t, err)
	public, err := jwk.Import(private.Public())
	testrig.Must(t, errors.Join(err, public.Set("kid", id)))
	text, err := json.Marshal(public)
	testrig.Must(t, err)
	return private, string(text)
}

func pyJWT(t *testing.T, result any, args ...string) {
	t.Helper()
	out, err := exec.Command("../../.tools/venv/bin/python", append([]string{"-B", "testdata/tokens.py"}, args...)...).CombinedOutput()
	if err != nil {
		t.Fatalf("%v: scripts/need.sh pyjwt installs it\n%s", err, out)
	}
	testrig.Must(t, json.Unmarshal(out, result))
}
