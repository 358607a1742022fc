package auth

import (
	"crypto/elliptic"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"math/big"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"graft/internal/testrig"
)

func TestTokensOfPyJWT(t *testing.T) {
	dir := t.TempDir()
	var tokens map[string]string
	if pyJWT(t, &tokens, "sign", dir); len(tokens) != 6 {
		t.Fatal(tokens)
	}
	for algorithm := range tokens {
		r := start(t, dir, nil, Settings{KeyFile: filepath.Join(dir, algorithm), Algorithm: algorithm})
		for other, token := range tokens { // RS256 and PS384 are by one key
			r.expect(token, map[bool]*Refusal{false: refuseSignature}[other == algorithm])
		}
	}
}

func TestClaimsAreChecked(t *testing.T) {
	r := start(t, t.TempDir(), nil, Settings{SecretEnv: []string{"TEST_SECRET"}, Issuer: "us", Audience: []string{"shop", "api"}})
	const good = `,"iss":"us","aud":"shop"`
	now := time.Now().Unix()
	for members, want := range map[string]*Refusal{
		good:                                  nil,
		`,"iss":"us","aud":["x","api"]`:       nil,
		good + fmt.Sprint(`,"nbf":`, now+2):   nil,
		good + `,"exp":1e300`:                 nil,
		good + fmt.Sprint(`,"nbf":`, now+999): refuseEarly,
		good + `,"nbf":"soon"`:                refuseEarly,
		good + fmt.Sprint(`,"exp":`, now):     refuseExpired,
		good + `,"exp":null`:                  refuseEndless,
		good + `,"exp":"99999999999"`:         refuseEndless,
		`,"aud":"shop"`:                       refuseIssuer,
		`,"iss":["us"],"aud":"shop"`:          refuseIssuer,
		`,"iss":"us"`:                         refuseAudience,
		`,"iss":"us","aud":"shop x"`:          refuseAudience,
		good + `}{`:                           refuseMalformed,
	} {
		if _, got := r.Authenticate(bearer(signShared(t, members)), nil); got != want {
			t.Errorf("%s: %+v", members, got)
		}
	}
	start(t, t.TempDir(), nil, Settings{SecretEnv: []string{"TEST_SECRET"}}).expect(signShared(t, good), refuseAudience)
}

func TestWhereTheTokenIs(t *testing.T) {
	r, token := start(t, t.TempDir(), nil, Settings{SecretEnv: []string{"TEST_SECRET"}}), signShared(t, "")
	for fields, want := range map[string]*Refusal{
		"authorization: bearer  @":                           nil,
		"Authorization: Basic YTpi|Cookie: a=b; token=\"@\"": nil,
		"Authorization: @":                                   refuseMissing,
		"Cookie: token=; Token=@":                            refuseMissing,
		"Authorization: Bearer @|Authorization: Bearer x":    refuseTwice,
		"Cookie: token=@; token=x":                           refuseTwice,
		"Authorization: Bearer @.":                           refuseMalformed,
		"Authorization: Bearer " + strings.Repeat("@", 200):  refuseLong,
	} {
		if _, got := r.Authenticate(request(strings.Split(strings.ReplaceAll(fields, "@", token), "|")...), nil); got != want {
			t.Errorf("%s: %+v", fields, got)
		}
	}
}

func TestKeyFileFixesTheAlgorithmAndRotates(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "key")
	old, _ := pair(t, "RS256", "")
	der, err := x509.MarshalPKIXPublicKey(old.Public())
	testrig.Must(t, err)
	public := pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der})
	testrig.Must(t, os.WriteFile(path, public, 0o600))
	r, token := start(t, dir, nil, Settings{KeyFile: path}), sign(t, "RS256", old, "any", "")
	r.expect(token, nil)
	r.expect(sign(t, "HS256", public, "", ""), refuseSignature)
	r.expect(base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`))+"."+strings.Split(token, ".")[1]+".", refuseSignature)

	testrig.Must(t, os.WriteFile(path, public[:100], 0o600))
	r.log.Await(t, "old ones stay in use")
	r.expect(token, nil)
	next, jwk := pair(t, "ES256", "2")
	testrig.Must(t, os.WriteFile(path, []byte(jwk), 0o600))
	r.await(token, refuseSignature)
	r.expect(sign(t, "ES256", next, "2", ""), nil)
}

func TestJWKS(t *testing.T) {
	first, firstJWK := pair(t, "ES256", "1")
	second, secondJWK := pair(t, "EdDSA", "2")
	var served atomic.Value
	var fetches atomic.Int32
	served.Store("")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/realm/.well-known/openid-configuration" {
			fmt.Fprintf(w, `{"issuer": "http://%s/realm", "jwks_uri": "http://%[1]s/keys"}`, r.Host)
			return
		}
		fetches.Add(1)
		fmt.Fprintf(w, `{"keys": [{"kty": "future"}, {"kty": "oct", "kid": "3", "k": %q}%s]}`, base64.RawURLEncoding.EncodeToString([]byte(secret)), served.Load())
	}))
	defer server.Close()
	settings := Settings{Issuer: server.URL + "/realm", Discover: true}
	issuer := fmt.Sprintf(`,"iss":%q`, settings.Issuer)
	r, one, two := start(t, t.TempDir(), nil, settings), sign(t, "ES256", first, "1", issuer), sign(t, "EdDSA", second, "2", issuer)
	if _, refusal := r.Authenticate(bearer(one), nil); refusal.Status != 503 {
		t.Fatalf("with no keys yet: %+v", refusal)
	}
	served.Store("," + firstJWK)
	r.pass(fetchGap)
	r.expect(one, nil)

	before, began := fetches.Load(), time.Now()
	for i := range 50 {
		r.expect(sign(t, "HS256", []byte(secret), fmt.Sprint(i), issuer), refuseSignature)
	}
	if n := fetches.Load() - before; n > 1+int32(time.Since(began)/fetchGap) {
		t.Errorf("unknown keys caused %d fetches", n)
	}
	served.Store("," + firstJWK + "," + secondJWK)
	r.pass(fetchGap)
	r.expect(two, nil)
	served.Store("," + secondJWK)
	r.pass(r.Poll)
	r.await(one, refuseSignature)

	server.Close()
	r.pass(r.Poll)
	r.log.Await(t, "last ones stay in use")
	r.expect(sign(t, "EdDSA", second, "2", issuer+`,"new":1`), nil)
	r.close()
	start(t, r.dir, nil, settings).expect(two, nil)
}

func TestJWKSIsSoughtOnlyOnItsOwnServer(t *testing.T) {
	private, public := pair(t, "ES256", "1")
	other := testrig.Serve(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, public) })
	own := testrig.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		if to, ok := map[string]string{"/near": "/keys", "/far": other}[r.URL.Path]; ok {
			http.Redirect(w, r, to, http.StatusFound)
		} else {
			fmt.Fprint(w, public)
		}
	})
	token := sign(t, "ES256", private, "1", "")
	start(t, t.TempDir(), nil, Settings{JWKS: own + "/near"}).expect(token, nil)
	_, refusal := start(t, t.TempDir(), nil, Settings{JWKS: own + "/far"}).Authenticate(bearer(token), nil)
	if refusal == nil || !strings.Contains(fmt.Sprint(refusal.Cause), "same scheme and host") {
		t.Errorf("refused with %+v", refusal)
	}
}

func TestCachedTokenEndsWithItsExpiry(t *testing.T) {
	r, token := start(t, t.TempDir(), nil, Settings{SecretEnv: []string{"TEST_SECRET"}}), signShared(t, "")
	if first := r.expect(token, nil); first != r.expect(token, nil) {
		t.Error("the token was not cached")
	}
	r.pass(time.Hour)
	r.expect(token, refuseExpired)
}

func TestCacheIsBounded(t *testing.T) {
	var c cache
	c.init()
	for i := range 5000 {
		c.put(fmt.Append(nil, i), &Identity{size: 100 << 10})
	}
	kept := 0
	for i := range c.shards {
		kept += len(c.shards[i].entries)
	}
	if kept*100<<10 > maxCached || kept < 1000 || c.get([]byte("4999")) == nil {
		t.Errorf("%d are kept", kept)
	}
}

var signing = Settings{Issuer: "https://shop.test", Audience: []string{"shop"}, Sign: &Signing{"ES256", time.Hour, 24 * time.Hour, "/keys"}}

func (r *rig) issue() string {
	token, err := r.Issue(map[string]any{"sub": "ann"})
	testrig.Must(r.t, err)
	return string(token)
}

func (r *rig) published() string { return string(Published([]*Provider{r.Provider}, "/keys")) }

func (r *rig) revoke(token string) {
	if refusal := r.Revoke(r.expect(token, nil)); refusal != nil {
		r.t.Fatal(refusal)
	}
}

func TestPyJWTVerifiesIssuedTokens(t *testing.T) {
	for algorithm := range Generators {
		s := signing
		s.Sign = &Signing{algorithm, time.Hour, time.Hour, "/keys"}
		r := start(t, t.TempDir(), nil, s)
		var c struct {
			Sub      string
			Iat, Exp int64
		}
		if pyJWT(t, &c, "verify", r.published(), r.issue()); c.Sub != "ann" || c.Exp-c.Iat != 3600 || strings.Contains(r.published(), `"d"`) {
			t.Errorf("%s: %+v from %s", algorithm, c, r.published())
		}
	}
}

func TestSigningKeysRotate(t *testing.T) {
	r := start(t, t.TempDir(), nil, signing)
	first, early := r.signer.Load().id, r.published()
	r.pass(24*time.Hour - time.Minute)
	last := r.issue()
	r.pass(2 * time.Minute)
	if second := r.signer.Load().id; second == first || !strings.Contains(early, second) {
		t.Errorf("after %s came %s, and a day before %s was published", first, second, early)
	}
	r.expect(last, nil)
	r.expect(r.issue(), nil)
	r.pass(time.Hour)
	if now := r.published(); strings.Contains(now, first) || strings.Count(now, `"kid"`) != 2 {
		t.Errorf("when the first key's tokens have expired: %s", now)
	}
}

// twin returns a token with the other ECDSA signature that is valid for it.
func twin(t *testing.T, token string) string {
	dot := strings.LastIndexByte(token, '.') + 1
	signature, err := base64.RawURLEncoding.DecodeString(token[dot:])
	testrig.Must(t, err)
	new(big.Int).Sub(elliptic.P256().Params().N, new(big.Int).SetBytes(signature[32:])).FillBytes(signature[32:])
	return token[:dot] + base64.RawURLEncoding.EncodeToString(signature)
}

func TestRevocationHoldsInTheOtherProcessAndAfterARestart(t *testing.T) {
	old := start(t, t.TempDir(), nil, signing)
	next, token, other := start(t, old.dir, nil, signing), old.issue(), old.issue()
	next.expect(token, nil)
	next.expect(twin(t, token), nil)
	old.revoke(token)
	next.expect(token, refuseRevoked)
	next.expect(twin(t, token), refuseRevoked)
	old.expect(token, refuseRevoked)
	old.close()
	next.close()
	again := start(t, old.dir, nil, signing)
	again.expect(token, refuseRevoked)
	again.expect(other, nil)
}

func TestReplicas(t *testing.T) {
	server := testrig.StartRedis(t)
	a, b := start(t, t.TempDir(), server, signing), start(t, t.TempDir(), server, signing)
	for range 20 {
		token := b.issue()
		a.expect(token, nil)
		b.expect(token, nil)
		a.revoke(token)
		b.expect(token, refuseRevoked)
	}
	if a.published() == "" || strings.Count(a.published(), `"kid"`) != 4 {
		t.Error("one replica publishes", a.published())
	}
	if stored := fmt.Sprint(a.service.replicas.client.HGetAll(t.Context(), keysKey).Val()); strings.Contains(stored, "private") || strings.Contains(stored, `"d"`) {
		t.Error("Redis has", stored)
	}

	before, during, kept := a.issue(), a.issue(), a.issue()
	a.revoke(before)
	b.expect(during, nil)
	server.Kill()
	a.revoke(during)
	a.expect(during, refuseRevoked)
	server.Restart() // with no memory
	b.await(during, refuseRevoked)
	late := start(t, t.TempDir(), server, signing)
	late.await(kept, nil)
	late.expect(before, refuseRevoked)
}

func TestForwardAndRequire(t *testing.T) {
	s := Settings{SecretEnv: []string{"TEST_SECRET"}, Forward: []Forward{{"v", []byte("V")}, {"absent", []byte("A")}}}
	r := start(t, t.TempDir(), nil, s)
	for value, want := range map[string]string{
		`"Zoë, PhD"`: `Zoë, PhD`, `9007199254740993`: `9007199254740993`, `["a",1,true]`: `a,1,true`, `["a,b"]`: `["a,b"]`, `{"a":1}`: `{"a":1}`,
		`"admin "`: `"admin "`, `"a\r\nX-User: b\u007f"`: `"a\r\nX-User: b\u007f"`, `"\"admin \""`: `"\"admin \""`,
	} {
		if got := r.expect(signShared(t, `,"v":`+value), nil).Forwarded; len(got) != 1 || string(got[0].Value) != want {
			t.Errorf("%s is forwarded as %q", value, got)
		}
	}
	id := r.expect(signShared(t, `,"scope":"read write:all","scp":["ship"],"realm_access":{"roles":["ops"]},"https://a.b/org":{"id":7},"name":"a b"`), nil)
	for want, requirements := range map[bool][]Requirement{
		true: {{}, {Scopes: []string{"write:all", "read", "ship"}}, {Roles: []string{"admin", "ops"}}, {Claims: []Wanted{{"https://a.b/org.id", []string{"6", "7"}}}}},
		false: {
			{Scopes: []string{"read", "write"}}, {Roles: []string{"read"}}, {Claims: []Wanted{{"name", []string{"a"}}}},
			{Claims: []Wanted{{"absent", []string{""}}}},
		},
	} {
		for _, requirement := range requirements {
			if got := requirement.Check(id); got == nil != want {
				t.Errorf("%+v: %+v", requirement, got)
			}
		}
	}
}

func FuzzAuthenticate(f *testing.F) {
	r, token := start(f, f.TempDir(), nil, Settings{SecretEnv: []string{"TEST_SECRET"}}), signShared(f, "")
	f.Add(token)
	f.Add("e30..")
	f.Fuzz(func(t *testing.T, text string) {
		if id, refusal := r.Authenticate(bearer(text), nil); refusal == nil && id.Claim("sub") != "ann" {
			t.Errorf("accepted %q", text)
		}
	})
}

func TestKeysRotateOnAFullDisk(t *testing.T) {
	dir := t.TempDir()
	r := start(t, dir, nil, Settings{Sign: &Signing{Algorithm: "EdDSA", Lifetime: time.Minute, Rotate: time.Hour}})
	_, err := r.service.ledger.Exec(`CREATE TRIGGER full BEFORE DELETE ON keys BEGIN SELECT RAISE(FAIL, 'disk full'); END`)
	testrig.Must(t, err)
	before := r.signer.Load().id
	r.ahead.Add(int64(90 * time.Minute))
	if err := r.rotate(); err != nil || r.signer.Load().id == before {
		t.Errorf("an old key that cannot be deleted keeps the new one from signing: %v", err)
	}

	// This database cannot grow however much room there is, so all of the reserve goes.
	reserve := filepath.Join(dir, "reserve")
	testrig.Must(t, os.WriteFile(reserve, []byte("room"), 0o600))
	_, err = r.service.ledger.Exec(`PRAGMA max_page_count = 1`)
	testrig.Must(t, err)
	_ = r.service.storeKey(storedKey{ID: "large", private: make([]byte, 100<<10)})
	if left, err := os.ReadFile(reserve); err != nil || len(left) > 0 {
		t.Errorf("the reserve was not drawn on: %v", err)
	}
}
