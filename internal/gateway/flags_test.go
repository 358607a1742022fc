package gateway_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"graft/internal/migration"
	"graft/internal/stage"
	"graft/internal/testrig"
)

const staffFirst = `flags:
  all: on
  staff: {rules: [{users: ann}, {when: {team: core, age: {ge: 18}}}]}
  sources: {rules: [{when: {h: a, c: b, q: c d, r: e, ip: 127.0.0.1, scope: staff}, users: "1 2"}]}
`

// flagged takes the datafile, and is then as moving.
const flagged = "flags: {datafile: %q, poll: 10ms}" + moving

func datafile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "flags.yaml")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestFlagNarrowsAShare(t *testing.T) {
	t.Parallel()
	r := start(t, flagged+"{to: port, key: header:User, sample: 0%%, flag: staff, attributes: {team: header:Team, age: query:age}}",
		datafile(t, staffFirst), says(t, "legacy"), says(t, "go"), "")
	sides := func() string {
		_, write := r.do("POST", "/", "", "User", "ann")
		return fmt.Sprint(r.get("/", "User", "ann"), " ", r.get("/?age=30", "User", "bob", "Team", "core"), " ",
			r.get("/?age=9", "User", "bob", "Team", "core"), " ", r.get("/"), " ", write)
	}
	const nobody = "legacy legacy legacy legacy legacy"
	for at, want := range map[string]string{
		"legacy": nobody, "shadow": nobody, "0%": nobody, "100%": "go go legacy legacy legacy", "done": "go go go go legacy",
	} {
		r.move(at)
		equal(t, at, sides(), want)
	}
	r.move("30%")
	for i := range 40 {
		user := fmt.Sprint("user", i)
		equal(t, "staff at 30%", r.get("/?age=30", "User", user, "Team", "core") == "go", stage.Bucket([]byte(user), "m") < 3000)
		equal(t, "others at 30%", r.get("/", "User", user), "legacy")
	}
	r.move("100%")
	must(t, migration.Rollback([]*migration.Migration{r.migration()}, ""))
	equal(t, "after a rollback", sides(), nobody)
}

func TestFlagMovesListedWritesOnce(t *testing.T) {
	t.Parallel()
	legacy, port := count(t, "legacy"), count(t, "go")
	r := start(t, flagged+"{to: port, key: header:User, start: 100%%, flag: staff}", datafile(t, staffFirst), legacy.url, port.url, "methods: POST")
	_, ann := r.do("POST", "/", "", "User", "ann")
	_, bob := r.do("POST", "/", "", "User", "bob")
	r.stop()
	equal(t, "answers and calls", fmt.Sprint(ann, legacy.Load(), bob, port.Load()), "go1legacy1")
}

func TestFlagReadsEverySource(t *testing.T) {
	staff, other := "Bearer "+tokenFor(t, "ann", "staff"), "Bearer "+tokenFor(t, "ann", "read")
	r := start(t, users+flagged+`{to: port, key: query:id, start: 100%%, sample: 0%%, flag: sources,
    attributes: {q: query:q, ip: ip, h: header:H, c: cookie:c, r: query:r, scope: claim:scope}}`,
		datafile(t, staffFirst), says(t, "legacy"), says(t, "go"), "auth: users")
	for token, want := range map[string]string{staff: "go", other: "legacy"} {
		equal(t, "answer", r.get("/?r=e&q=c+d&id=1%202", "H", "a", "Cookie", "x=y; c=b", "Authorization", token), want)
	}
}

func TestFlagTakesCallersWithNoKeyByNoBucket(t *testing.T) {
	t.Parallel()
	legacy, port := says(t, "legacy"), says(t, "go")
	path := datafile(t, staffFirst+"  most: 99.99%\n")
	for flag, want := range map[string]string{"all": "go", "most": "legacy", "staff": "go", "misspelt": "legacy"} {
		r := start(t, flagged+"{to: port, key: header:User, start: 100%%, flag: %s, attributes: {team: query:t, age: query:a}}", path, legacy, port, "", flag)
		equal(t, flag, r.get("/?t=core&a=20"), want)
	}
}

func TestGuardOverridesTheFlag(t *testing.T) {
	t.Parallel()
	r := start(t, flagged+"{to: port, key: header:User, start: 100%%, flag: all}", datafile(t, staffFirst), says(t, "right"), says(t, "wrong"), "")
	n := 0
	eventually(t, "the guard rolls back", func() bool {
		n++
		return r.get(fmt.Sprint("/", n), "User", fmt.Sprint(n)) == "right"
	})
	equal(t, "Go answered, and is held", n > 1 && r.migration().Period().Held, true)
}

func TestDatafileThatComesAndGoes(t *testing.T) {
	t.Parallel()
	var text atomic.Value
	text.Store("")
	url := testrig.Serve(t, func(w http.ResponseWriter, req *http.Request) {
		if text.Load() == "" {
			<-req.Context().Done()
		}
		_, _ = io.WriteString(w, text.Load().(string))
	})
	const yaml = flagged + "{to: port, start: 100%%, sample: 0%%, flag: f}"
	legacy, port := says(t, "legacy"), says(t, "go")
	r := start(t, yaml, url, legacy, port, "")
	text.Store("flags: [")
	equal(t, "with no datafile", r.get("/"), "legacy")
	becomes := func(datafile, side string) {
		t.Helper()
		text.Store(datafile)
		must(t, r.Reload(r.parse(yaml, url, legacy, port, "")))
		equal(t, "after a reload to "+datafile, r.get("/"), side)
	}
	becomes("flags: [", "legacy")
	text.Store("flags: {f: on}")
	eventually(t, "the first datafile comes", func() bool { return r.get("/") == "go" })
	text.Store("flags: {g: on}")
	eventually(t, "a flag that is gone is logged", func() bool { return strings.Contains(r.log.String(), "flag picks nobody") })
	equal(t, "with an unknown flag", r.get("/"), "legacy")
	becomes("flags: {f: on}", "go")
	becomes("flags: {f: maybe}", "go")

	must(t, r.Reload(r.parse(yaml, dead(t), legacy, port, "")))
	client, err := r.Flags()
	equal(t, "the earlier datafile serves, and that is told", r.get("/") == "go" && client != nil && err != nil, true)
	must(t, r.Reload(r.parse(moving+"{to: port}", legacy, port, "")))
	client, err = r.Flags()
	equal(t, "with no flags section there is neither", client == nil && err == nil, true)
}
