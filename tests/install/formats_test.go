//go:build linux

package install

import (
	"crypto/sha256"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"

	"graft/flags"
	"graft/internal/testrig"
)

// formats holds what a real gateway stored, in the first released version of each format. Only the times at which things expire
// were changed, to the year 2200. Its keys and tokens protect nothing. Never write these files again: a new format gets new ones.
const formats = "testdata/formats/"

// withFixtures returns a user whose home is a copy of formats. more is added to the configuration.
func withFixtures(t *testing.T, more string) *user {
	u := newUser(t, packaged)
	testrig.Must(t, os.CopyFS(u.home, os.DirFS(formats)))
	whoami := side(t, func(r *http.Request) string { return r.Header.Get("X-User") })
	u.write("graft.yaml", strings.NewReplacer("$LEGACY", whoami, "$GO", whoami).Replace(u.read("graft.yaml"))+more)
	return u
}

// remembers checks all that both the data folder and Redis hold.
func (g *gateway) remembers() {
	g.run("graft status --json | tr -d ' \n'", `"name":"prices","stage":"25%","held":false`, `"name":"totals","stage":"5%"`,
		`"name":"carts","stage":"shadow","held":true,"reason":"wrongtotals","since":"2026-12-26T09:29:20.221Z"`)
	testrig.Await(g, "the evidence", func() bool { return g.counts("prices").Eligible > 0 })
	if c := g.counts("prices"); c.Eligible != 3 || c.Compared != 3 || c.Mismatched != 1 {
		g.Errorf("the evidence is %+v", c)
	}
	g.run("graft lockouts", `^account +bob `)
	for _, c := range []struct{ path, token, content, want string }{
		{"/me", g.read("valid.jwt"), "", "200 ann"},
		{"/me", g.read("revoked.jwt"), "", "401 "},
		{"/login", "", `{"name": "bob"}`, "429 "},
		{"/login", "", `{"name": "ann"}`, "200 "},
		{"/search", "", "", "429 "},
	} {
		matches(g.T, c.path, fetch(g.Context(), g.url+c.path, c.token, c.content), `\A`+c.want)
	}
}

func TestStoredDataFolder(t *testing.T) {
	t.Parallel()
	u := withFixtures(t, "events: {}\n")
	testrig.Must(t, os.Remove(u.path("data/functions/totals.stage")))
	g := u.serve()
	g.remembers()
	u.run("graft history carts", `shadow -> 100% +person`, `100% -> shadow \(held\) +person +wrong totals`)
	u.run("graft diffs prices cb86721e", `\$\.price`, `/prices/7`, `"7"`)
	u.run("graft diffs prices 37d0cd7f --json", `"why": "rounded up"`)
	u.run("graft routes", `^GET /prices/\{id\} +3 `)
	matches(t, "the admin API", fetch(t.Context(), g.admin+"/api/migrations", readFile(t, formats+"data/admin.token"), ""), `\A200 `)
	g.stop()
	matches(t, "the events", u.read("data/events.jsonl"), `\A\{"version":1,.*"type":"stage.changed","migration":"prices"`,
		`"type":"login.failed","account":"bob"`, `"type":"lockout.started"`)

	// Bindings that were made earlier go on reading this file. Its period, in bytes 12 to 15, is any number.
	if got, want := u.read("data/functions/totals.stage"), readFile(t, formats+"data/functions/totals.stage"); got[:12]+got[16:] != want[:12]+want[16:] {
		t.Errorf("the stage file is %x, and was %x", got, want)
	}
}

func TestStoredRedisKeys(t *testing.T) {
	t.Parallel()
	redis := testrig.StartRedis(t)
	_, port, _ := net.SplitHostPort(redis.Addr)
	mustShell(t, formats, `redis-cli -p "$1" <redis.txt; redis-cli -p "$1" set graft:2:states later`, port)
	u := withFixtures(t, "store: "+redis.URL()+"\n")
	testrig.Must(t, os.RemoveAll(u.path("data")))
	g := u.serve()
	testrig.Await(t, "Redis", func() bool {
		return strings.Contains(fetch(t.Context(), g.admin+"/metrics", "", ""), "graft_counters_shared 1")
	})
	g.remembers()
	matches(t, "a later format's key", mustShell(t, formats, `redis-cli -p "$1" get graft:2:states`, port), "^later$")
}

// A rollback with no gateway has no format of its own: it goes into the store and the stage files.
func TestStoredStagesRollBackWithNoGateway(t *testing.T) {
	t.Parallel()
	u := withFixtures(t, "")
	u.run("graft rollback totals", `^totals: 5% -> shadow, held`, "Any function of totals is back at shadow")
	if stage := u.read("data/functions/totals.stage"); stage[:12] != "GRFT\x01\x00\x00\x00\x01\x00\x00\x00" {
		t.Errorf("the stage file is %x", stage)
	}
	u.serve().run("graft status totals --json", `"stage": "shadow",\s+"held": true`)
}

func TestStoredRampResult(t *testing.T) {
	t.Parallel()
	u := withFixtures(t, "")
	u.run("graft report result.json -o drawn; cat drawn/steps.csv", "legacy can take at least 20 requests a second", "p99 within 2 s", `^legacy,.*\b20,`)
}

func TestStoredDatafile(t *testing.T) {
	t.Parallel()
	down := httptest.NewServer(http.NotFoundHandler())
	defer down.Close()
	u, sum := newUser(t, packaged), sha256.Sum256([]byte(down.URL))
	later := fmt.Sprintf("%x.v2.datafile", sum[:16])
	u.write(later, "later")
	u.write(fmt.Sprintf("%x.v1.datafile", sum[:16]), readFile(t, formats+"cached.v1.datafile"))
	c, err := flags.Open(t.Context(), flags.Config{Datafile: down.URL, Cache: u.home, Logger: slog.New(slog.DiscardHandler)})
	testrig.Must(t, err)
	if d := c.Decide("checkout", flags.User{ID: "ann"}); !d.Enabled {
		t.Errorf("the cached datafile gives %+v", d)
	}
	if testrig.Must(t, c.Close()); u.read(later) != "later" {
		t.Error("a later format's file was changed")
	}
}

func TestLaterFormatsAreRefusedAndLeftAlone(t *testing.T) {
	t.Parallel()
	at := func(offset int) func(string) string {
		return func(text string) string { return text[:offset] + "\x63" + text[offset+1:] }
	}
	// SQLite keeps user_version in bytes 60 to 63.
	const refusal, serve = `: format 99 is from a later graft.*: upgrade graft`, "timeout 60 graft serve"
	for _, c := range []struct {
		file, command, want string
		advance             func(string) string
	}{
		{"data/graft.db", serve, refusal, at(63)},
		{"data/graft.db", "graft rollback prices", refusal, at(63)},
		{"data/auth.db", serve, refusal, at(63)},
		{"data/counters.db", serve, refusal, at(63)},
		{"data/outbox.db", serve, refusal, at(63)},
		{"data/functions/totals.stage", "graft rollback totals", refusal, at(4)},
		{"result.json", "graft report result.json", `: .*version 99`, strings.NewReplacer(`"version":1`, `"version":99`, `"version": 1`, `"version": 99`).Replace},
	} {
		u := withFixtures(t, "events: {}\n")
		later := c.advance(u.read(c.file))
		u.write(c.file, later)
		if u.run(c.command+" || echo exit $?", c.file+c.want, "^exit 1$"); u.read(c.file) != later {
			t.Errorf("%s changed %s", c.command, c.file)
		}
	}
}

// These two are made anew by a gateway, so a later format stops nothing from serving.
func TestLaterSnapshotAndAddresses(t *testing.T) {
	t.Parallel()
	u := withFixtures(t, "nats: {servers: ["+strings.TrimPrefix(side(t, saying("")), "http://")+"]}\n") // which never connects
	const later = "graft routes 2\nlater"
	u.write("data/routes.snapshot", later)
	g := u.serve()
	matches(t, "the log", g.log.String(), "routes.snapshot.*from a later graft")

	stored := regexp.MustCompile(`"admin":"[^"]*"`).ReplaceAllString(u.read("gateway.json"), `"admin":"`+strings.TrimPrefix(g.admin, "http://")+`"`)
	u.write("data/gateway.json", stored)
	u.run("graft status", "prices")
	u.write("data/gateway.json", strings.Replace(stored, `"version":1`, `"version":99`, 1))
	u.run("graft status || true", "gateway.json: format 99 is from a later graft")
	u.run("graft rollback prices", "25% -> shadow")
	if g.stop(); u.read("data/routes.snapshot") != later {
		t.Error("the snapshot was replaced")
	}
}
