//go:build bulk

package limits

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"graft/internal/testrig"
)

// A key's first request passes the limit, and gets 401 with no upstream to wait for.
const limited = `upstreams: {u: [%q]}
auth: {users: {secret_env: SECRET}}
routes: [{to: u, auth: users, limit: {rate: 1/d, key: "header:K"}}]
`

// rateKeys makes requests with some keys, and returns how many keys are tracked across a restart.
func (g *gateway) rateKeys(from, to int) string {
	got := g.flood(from, to, func(i int) (string, string) { return "/", fmt.Sprintf("K: %d\r\n", i) })
	equal(g.t, "the answers to new keys", got, fmt.Sprintf("map[401:%d]", to-from))
	g.stop()
	g.serve()
	return g.stored("counters.db", `SELECT sum(length(entries)) / 16 FROM rates`)
}

// Keys are spread by a hash, so the first is forgotten a little before the last place is taken.
func TestRateKeys(t *testing.T) {
	g := start(t, limited, says(t, ""))
	equal(t, "a tenth below the limit", g.rateKeys(0, 1_152_000), "1152000")
	equal(t, "the first key", g.do("GET", "/", "", "K", "0")[:3], "429")
	equal(t, "a tenth past it", g.rateKeys(1_152_000, 1_408_000), "1280000")
}

func TestRateKeysUnderTheLeastCap(t *testing.T) {
	g := newLeastRig(t).start(limited, says(t, ""))
	equal(t, "below the limit", g.rateKeys(0, 170_000), "170000")
	equal(t, "far past it", g.rateKeys(170_000, 500_000), "209664")
}

// Tokens share this cache with sessions, where it shows.
func TestCachedCredentials(t *testing.T) {
	var questions atomic.Int64
	g := start(t, "upstreams: {u: [%q]}\nauth: {s: {ask: {url: %q, cache: 1h}}}\nroutes: [{to: u, auth: s, require: {scope: x}}]", says(t, ""),
		testrig.Serve(t, func(w http.ResponseWriter, _ *http.Request) {
			questions.Add(1)
			_, _ = io.WriteString(w, `{"sub":"ann"}`)
		}))
	// Each has its claims beside it, and they are spread by a hash.
	const size = 16 * kb
	session := func(i int) (string, string) { return "/", "Cookie: " + pad("s=", strconv.Itoa(i), size) + "\r\n" }
	sent := 0
	around(t, "MB of sessions", 80, 128, "false", "true", func(n int) string {
		g.flood(sent, n*mb/size, session)
		sent = n * mb / size
		equal(t, "questions", questions.Load(), int64(sent))
		equal(t, "the first, again", g.flood(0, 1000, session), "map[403:1000]")
		return fmt.Sprint(questions.Load() > int64(sent))
	})
}

func TestRevocations(t *testing.T) {
	g := start(t, "upstreams: {u: [%q]}\nauth: {users: {secret_env: SECRET}}\nroutes: [{to: u, auth: users, logout: true}]", says(t, ""))
	g.fill("auth.db", 999_999, `INSERT INTO revoked SELECT n, CAST(format('%016d', n) AS BLOB), 1 << 62`)
	bothSides(t, "revocations", 1_000_000, "200", "503", func(n int) string { return g.do("POST", "/", "", "Authorization", "Bearer "+token(n%1000+200)) })
}

const login = "upstreams: {u: [%q]}\nroutes: [{to: u, login: {user: basic, failures: 1}}]\n"

func (g *gateway) logIn(name string) string {
	return fetch(client, "POST", "http://"+name+":guess@"+g.Listen[0], "")
}

func TestFailuresAndLockouts(t *testing.T) {
	g := start(t, login, says(t, ""))
	const count = `SELECT count(*) || ' from ' || (min(expires) - (1 << 42)) FROM attempts`
	g.fill("counters.db", 1_000_000, `INSERT INTO attempts SELECT format('account  %07d', n), '', 1, (1 << 42) + n`)
	g.fill("counters.db", 10_000, `INSERT INTO lockouts SELECT format('account  %07d', 100 + n), (1 << 42) + n`)
	listed := func() string { return fmt.Sprint(strings.Count(g.run("lockouts", "--json"), `"kind"`)) }
	equal(t, "lockouts listed", listed(), "10000")
	g.fill("counters.db", 1, `INSERT INTO lockouts SELECT 'account  0000099', 1 << 42`)
	equal(t, "lockouts listed, of one more", listed(), "10000")

	// A lockout that has expired goes at the end of a sweep.
	swept := func() string {
		g.fill("counters.db", 1, `INSERT INTO lockouts SELECT 'none', 1`)
		testrig.Await(t, "a sweep", func() bool {
			return g.stored("counters.db", `SELECT count(*) FROM lockouts WHERE counter = 'none'`) == "0"
		})
		return g.stored("counters.db", count)
	}
	equal(t, "failures", swept(), "1000000 from 1")
	g.fill("counters.db", 1, `INSERT INTO attempts SELECT 'account  last', '', 1, 1 << 43`)
	equal(t, "failures, of one more", swept(), "1000000 from 2")
}

// answeredAtOnce sends requests in parallel, and returns the statuses of those that get one before a time.
func answeredAtOnce(count int, before time.Duration, request func(i int) string) (statuses []string) {
	answers, over := make(chan string, count), time.After(before)
	for i := range count {
		go func() { answers <- request(i) }()
	}
	for {
		select {
		case answer := <-answers:
			statuses = append(statuses, answer[:3])
		case <-over:
			return statuses
		}
	}
}

func TestLoginsThatWait(t *testing.T) {
	server := hang(t)
	g := start(t, login, server.url)
	// One is under way. None that waits is answered within 10 s.
	equal(t, "refused", fmt.Sprint(answeredAtOnce(1+1024+1, 9*time.Second, func(int) string { return g.logIn("ann") })), "[429]")
	equal(t, "under way", server.waiting.Load(), 1)
}

func TestQuestionsInFlight(t *testing.T) {
	server := hang(t)
	g := start(t, "upstreams: {u: [%q]}\nauth: {s: {ask: {url: %q, timeout: 1m}}}\nroutes: [{to: u, auth: s}]", says(t, ""), server.url)
	for i := range 65 {
		go g.do("GET", "/", "", "Cookie", fmt.Sprint("s=", i))
	}
	server.settlesAt(t, 64)
}

func TestOutbox(t *testing.T) {
	g := start(t, login+"events: {file: missing/events}", says(t, ""))
	g.fill("outbox.db", 999_999, `INSERT INTO outbox SELECT n, 'ann', CAST('{}' AS BLOB)`)
	bothSides(t, "events that wait", 1_000_000, "1000000 wait, 0 dropped", "1000000 wait, 1 dropped", func(int) string {
		g.logIn("ann")
		return fmt.Sprintf("%d wait, %d dropped", g.metric("events_waiting"), g.metric("events_dropped_total"))
	})
}

func TestAuditTrail(t *testing.T) {
	g := start(t, "migrations: {m: {}}")
	g.fill("graft.db", 9999, `INSERT INTO changes SELECT n, 'm', 1, '{"migration":"m","from":"shadow","stage":"legacy"}'`)
	bothSides(t, "changes", 10_000, `10000 from {"changes":[{"id":1,`, `10000 from {"changes":[{"id":2,`, func(n int) string {
		g.run("move", "m", fmt.Sprintf("%d%%", n%10+1))
		history := strings.TrimPrefix(g.api("GET", "/api/migrations/m/history", ""), "200 ")
		return fmt.Sprint(strings.Count(history, `"id"`), " from ", strings.Join(strings.Fields(history), ""))
	})
}

func TestEndpointsInTraffic(t *testing.T) {
	g := start(t, proxy, says(t, ""))
	g.fill("graft.db", 9999, `INSERT INTO traffic SELECT 'GET /' || n, 'u', '', 1, 1, 0, 0, 1 << 42`)
	bothSides(t, "endpoints", 10_000, "false", "true", func(n int) string {
		g.do("GET", "/"+word(n), "")
		g.stop()
		g.serve()
		return fmt.Sprint(strings.Contains(g.run("routes", "--json"), "(other)"))
	})
}

func TestSizeOfAnRSAKey(t *testing.T) {
	r := newRig(t, usualCap)
	r.write("graft.yaml", "auth: {users: {key_file: key.pem}}")
	bothSides(t, "bits", 2047, "2048", "exit 0", func(n int) string {
		key, err := rsa.GenerateKey(rand.Reader, n)
		testrig.Must(t, err)
		r.write("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "RSA PUBLIC KEY", Bytes: x509.MarshalPKCS1PublicKey(&key.PublicKey)})))
		return r.run("check")
	})
}
