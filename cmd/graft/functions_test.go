package main

import (
	"encoding/binary"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"graft/internal/admin"
	"graft/internal/bind/rt"
	"graft/internal/migration"
)

const noRules = `{"version":1,"rules":[]}` + "\n"

func TestWorkersFollowEveryChangeOfStage(t *testing.T) {
	t.Parallel()
	r := startFunctions(t, "migrations: {m: {sample: 12.5%, compare: [{path: $.id, as: uuid}]}, gone: {start: done}}")
	stage, gone := r.mapStage("m"), r.mapStage("gone")
	if string(stage[:8]) != "GRFT\x01\x00\x00\x00" || !stage.at(atShadow) || !gone.at(atDone) ||
		binary.LittleEndian.Uint32(stage[16:]) != 125_000 || binary.LittleEndian.Uint32(stage[20:]) != 10_000 {
		t.Fatalf("%x and %x", stage, gone)
	}
	if output := r.prints("check --write-rules ci"); strings.Contains(output, "warning") {
		t.Error(output)
	}
	const rules = `{"version":1,"rules":[{"path":"$.id","as":"uuid"}]}` + "\n"
	written, _ := filepath.Glob(r.path("ci/*/*"))
	if r.read("data/functions/m.rules") != rules || r.read("ci/functions/m.rules") != rules || r.read("ci/functions/gone.rules") != noRules || len(written) != 2 {
		t.Errorf("%v, with %s", written, r.read("data/functions/m.rules"))
	}

	seen := map[uint32]bool{}
	for _, step := range []struct {
		command string
		state   uint32
	}{
		{"move m 0.25%", atShare(25)}, {"move m done", atDone}, {"rollback m", atShadow}, {"move m legacy", atLegacy}, {"move m 100%", atShare(10000)},
	} {
		r.prints(step.command)
		state, period := stage.load()
		if state != step.state || seen[period] {
			t.Errorf("when %s returns, workers see %x in period %x", step.command, state, period)
		}
		seen[period] = true
	}
	r.prints("diffs m --clear")
	eventually(t, "clearing begins a period", func() bool { _, period := stage.load(); return !seen[period] })

	r.configure("data: data\nmigrations: {m: {go_sample: 50%}}")
	r.signal(syscall.SIGHUP, "reloaded")
	if !gone.at(atLegacy) || binary.LittleEndian.Uint32(stage[20:]) != 500_000 || r.read("data/functions/m.rules") != noRules {
		t.Errorf("after a reload: %x and %x", stage, gone)
	}

	must(t, syscall.Kill(r.pid, syscall.SIGKILL))
	r.awaitEnd()
	r.prints("! rollback other")
	if !stage.at(atShare(10000)) {
		t.Errorf("with no gateway: %x", stage)
	}
	must(t, os.WriteFile(r.path("data/graft.db"), []byte(strings.Repeat("not a store", 1000)), 0o600))
	r.prints("! rollback --all", "Any function of m is back at shadow")
	if !stage.at(atShadow) || !gone.at(atLegacy) {
		t.Errorf("after a rollback with neither gateway nor store: %x and %x", stage, gone)
	}
}

func TestTheGroupReachesFunctionsAndNothingElse(t *testing.T) {
	t.Parallel()
	r := startFunctions(t, "migrations: {m: {}}")
	want := map[string]fs.FileMode{".": 0o010, "functions": 0o050, "functions/m.stage": 0o040, "functions/m.rules": 0o040, "functions/socket": 0o060}
	must(t, fs.WalkDir(os.DirFS(r.path("data")), ".", func(path string, e fs.DirEntry, err error) error {
		must(t, err)
		if info, err := e.Info(); err == nil && info.Mode()&0o077 != want[path] {
			t.Errorf("%s is %v", path, info.Mode())
		}
		delete(want, path)
		return nil
	}))
	if len(want) > 0 {
		t.Error("missing:", want)
	}
}

func TestCallsAreComparedGroupedRedactedAndReplayed(t *testing.T) {
	t.Parallel()
	r := startFunctions(t, "migrations: {m: {compare: [{path: $.at, as: ignored}]}}\nredact: [{path: $.card}]")
	w := r.watch("b1", "pricing.Total", "pricing.Save")
	w.agree(20)
	const card, order = "4111111111111111", `{"order":{"card":"4111111111111111","cents":-7},"api_key":"sk-live-123456"}`
	w.differ(`{"cents":1}`, gives(`{"at":1,"total":1.0}`), gives(`{"total":1,"at":2}`))
	w.differ(order, gives(`{"total":3,"note":"paid by `+card+`"}`), gives(`{"total":-1,"note":"paid by `+card+`"}`))
	w.differ(order, gives(`{"total":3}`), &rt.Answer{Exception: &rt.Exception{Type: "ValueError", Message: "bad " + card + " for sk-live-123456"}})
	w.differ(order, gives(`{"total":3}`), &rt.Answer{Failed: "panic: no such card " + card})
	w.differ(`{"cents":2}`, &rt.Answer{Unfit: `result.total: expected int, not "12abc"`}, gives("12"))
	w.differ(`{"cents":3}`, &rt.Answer{Unfit: `result.total: expected int, not "13abc"`}, gives("13"))
	w.call(rt.Trial{Legacy: gives("1"), Go: &rt.Answer{Unfit: `order.card: expected int, not "5500 0000 0000 0004"`}})
	w.call(rt.Trial{Skipped: rt.SkipGoFailed, Legacy: &rt.Answer{}, Go: &rt.Answer{Failed: "hung"}})
	w.call(rt.Trial{ID: 2, Legacy: &rt.Answer{Took: 5e6}})
	w.send(rt.Report{Counts: &rt.Counts{ID: 2, Calls: 9}})
	w.send(rt.Report{Call: &rt.Trial{ID: 1, Period: 7, Same: true, Legacy: gives("1"), Go: gives("1")}})
	w.send(rt.Report{Counts: &rt.Counts{ID: 1, Calls: 100, Skipped: rt.SkipNotSampled}})

	m := r.awaitEligible(128)
	skipped := map[migration.Skip]int64{"sample": 100, "go_error": 1}
	if m.Compared != 27 || m.Mismatched != 6 || m.Causes != 5 || !maps.Equal(m.Skipped, skipped) || m.Answered.Legacy != 138 || len(m.Endpoints) != 0 {
		t.Errorf("%+v", m)
	}
	if f := m.Functions[0]; f.Name != "pricing.Total" || f.Watchers != 1 || f.Failed != 2 || f.Legacy.P50 < 38_000 || f.Legacy.P50 > 42_000 || f.Go.P50 < 1900 || f.Go.P50 > 2100 {
		t.Errorf("%+v", f)
	}
	r.prints("status", "pricing.Total 128 27 77.7% 39µs/39µs 2µs/2µs 19x faster differs: 5 causes", "pricing.Save 10 0 - 5ms/5ms - - writes: not compared")
	listed := r.prints("diffs m", "$.total value", "result-vs-exception", "result-vs-failure", "result.total: expected int, not that text unfit (2 times",
		`not "12abc"`, "arguments: order.card:", `pricing.Total({"order":{"card":"[redacted`)
	group := regexp.MustCompile(`(\w+) +\$\.total`).FindStringSubmatch(listed)[1]
	shown := listed + r.prints("diffs m "+group, `"cents":-7`, `legacy {"total":3,"note":"paid by [redacted`, `go {"total":-1`) + r.prints("diffs m --json")
	shown += r.read("data/graft.db") + r.read("data/graft.db-wal") + r.read("log")
	for _, banned := range []string{card, "sk-live", "5500 0000", "curl"} {
		if strings.Contains(shown, banned) {
			t.Errorf("%s is shown or stored", banned)
		}
	}
	r.prints(`diffs m --rule {"path":"$.total","as":"number"}`, "1 of 5 groups would go away")
	r.prints("! diffs m --go-test", "leaves out 1 sample of functions in group "+group, "all of m's mismatches are of functions")

	w.answerReruns(func(rt.Rerun) *rt.Answer { return gives(`{"total":-1,"note":"paid by x"}`) })
	r.prints("! replay m "+group, "differs", "$.total value", "placeholders in the arguments")
	mended := r.watch("b2", "other.Function", "pricing.Total")
	mended.answerReruns(func(q rt.Rerun) *rt.Answer {
		switch {
		case q.ID != 2 || q.Form.View != "first" || !strings.Contains(string(q.Arguments), card):
			return &rt.Answer{Failed: "asked wrongly"}
		case q.Number == 1:
			return gives(`{"total":3,"note":"paid by ` + card + `"}`)
		}
		return gives(`{"total":3}`)
	})
	r.awaitStatus("the new build is connected", func(m *admin.Migration) bool { return m.Functions[0].Watchers == 2 })
	r.prints("replay m "+group+" --value card="+card, "1 same, 0 different")
	r.prints("accept m "+group+" --why known", group)
	r.prints("replay m --value card="+card, "2 same, 0 different, 0 failed, 3 skipped", "did not fit")
	r.prints("! replay m", "asked wrongly")
	w.differ(`{"cents":9}`, gives(`{"total":3}`), gives(`{"total":4}`))
	if m := r.awaitEligible(129); m.Mismatched != 6 {
		t.Errorf("an accepted cause is a mismatch: %+v", m)
	}
	_, _ = w.conn.Close(), mended.conn.Close()
	r.awaitStatus("the watchers have gone", func(m *admin.Migration) bool { return m.Functions[0].Watchers == 0 })
	r.prints("! replay m", "no worker that has this function is connected")
}

func TestGuardPromotesAndRollsBackRoutesAndFunctionsTogether(t *testing.T) {
	t.Parallel()
	const settings = "migrations: {m: {to: app, key: 'header:X-User', auto: true, steps: [shadow, 50%%], guard: {mismatches: 5%%, errors: 5%%, slow: 1m, dwell: 0s}%s}}\n"
	r := startConfigured(t, fmt.Sprintf("listen: 127.0.0.1:0\nadmin: 127.0.0.1:0\nupstreams: {app: %s}\nroutes: [{to: app, migration: m}]\n", side(t, "same")),
		fmt.Sprintf(settings, ""))
	w := r.watch("b1", "pricing.Total", "pricing.Save")
	w.agree(120)
	for i := range 120 {
		r.get(r.listen[0], "X-User", fmt.Sprint(i))
	}
	r.awaitEligible(240)
	r.prints("status m", "pricing.Save writes, and nothing reads that back: `functions: {pricing.Save: {read_back: waived}}`")

	// A function holds its migration back though its workers have not called in since an upgrade.
	r.upgrade()
	if m := r.awaitEligible(240); m.Guard.Verdict != migration.NotEnough || !m.Guard.Against || m.Functions[0].Watchers != 0 || m.Functions[0].Go.Calls != 120 {
		t.Fatalf("%+v", m)
	}
	r.configure("data: data\n" + fmt.Sprintf(settings, ", functions: {pricing.Save: {read_back: waived}}"))
	r.signal(syscall.SIGHUP, "reloaded")
	eventually(t, "workers see the promotion", func() bool { return w.stage.at(atShare(5000)) })
	if m, _ := r.status(); len(m.Functions) != 2 {
		t.Errorf("a promotion forgot functions: %+v", m.Functions)
	}

	w = r.watch("b1", "pricing.Total")
	for i := range 30 { // with no key
		w.call(rt.Trial{Subject: uint32(i + 1), Arguments: fmt.Appendf(nil, `{"cents":%d}`, i), Legacy: gives("1"), Go: gives("2")})
	}
	eventually(t, "workers see the rollback", func() bool { return w.stage.at(atShadow) })
	r.await("the guard rolled back")
	r.prints("history m 2", "comparisons were mismatches", `pricing.Total({"cents":`)
}

func TestReportsSurviveUpgrades(t *testing.T) {
	t.Parallel()
	r := startFunctions(t, "migrations: {m: {}}")
	w := r.watch("b1", "pricing.Total")
	w.agree(10)
	r.awaitEligible(10)
	_, before := w.stage.load()

	// This one takes the socket, and then fails.
	must(t, os.WriteFile(r.path("broken"), []byte("#!/bin/sh\necho >data/functions/taken\n/bin/mv data/functions/taken data/functions/socket\nexit 1\n"), 0o700))
	r.install(r.path("broken"))
	r.signal(syscall.SIGUSR2, "the upgrade failed")
	r.install(r.binary)
	r.watch("b1", "pricing.Total").agree(10)

	// Each line that the socket took is counted, by one process or the other.
	taken := make(chan int64)
	go func() {
		line := fmt.Appendf(nil, `{"call":{"id":1,"period":%d,"same":true,"legacy":{},"go":{}}}`+"\n", before)
		for n := int64(0); ; n++ {
			if _, err := w.conn.Write(line); err != nil {
				taken <- n
				return
			}
		}
	}()
	r.upgrade()
	n := <-taken
	r.watch("b1", "pricing.Total").agree(10)
	r.awaitEligible(30 + n)
	if _, after := w.stage.load(); after != before {
		t.Errorf("the period went from %x to %x", before, after)
	}
	r.prints("move m 5%")
	if !w.stage.at(atShare(500)) {
		t.Errorf("%x", w.stage)
	}
}

func TestBadReportsCostOnlyThemselves(t *testing.T) {
	t.Parallel()
	r := startFunctions(t, "migrations: {m: {}}")
	w := r.watch("b1", "pricing.Total", "no name")
	_, period := w.stage.load()
	start := fmt.Sprintf(`{"call":{"id":1,"period":%d,"legacy":{"result":`, period)
	_, err := io.WriteString(w.conn, strings.Join([]string{
		"", "nonsense", `{"later":{}}`, `{"call":{"id":2}}`, `{"counts":{"id":1,"calls":-5}}`, `{"reran":{"number":9}}`,
		`{"declared":{"id":5,"migration":"typo","function":"a.B"}}`, `{"call":{"id":5}}`,
		start + `"` + strings.Repeat("x", 14<<20) + `"},"go":{}}}`,
		start + strings.Repeat("[", 20000) + strings.Repeat("]", 20000) + `},"go":{}}}`,
		start + `1},"skipped":"of a later release"}}`, "",
	}, "\n"))
	must(t, err)
	w.differ(`{"n":1}`, gives(`"`+strings.Repeat("x", 200<<10)+`"`), gives(`"y"`))
	if m := r.awaitEligible(4); m.Mismatched != 1 || !maps.Equal(m.Skipped, map[migration.Skip]int64{"too_large": 1, "unreadable": 2}) {
		t.Errorf("%+v", m)
	}
	r.await("reports of functions were refused")

	names := make([]string, migration.MaxFunctions+5)
	for i := range names {
		names[i] = fmt.Sprint("many.F", i)
	}
	r.watch("b1", names...).agree(1)
	if m := r.awaitEligible(5); len(m.Functions) != migration.MaxFunctions || !slices.ContainsFunc(m.Functions, func(f admin.Function) bool { return f.Name == "pricing.Total" }) {
		t.Error(len(m.Functions), "functions")
	}

	must(t, os.Rename(r.path("data/functions"), r.path("removed")))
	eventually(t, "the folder is made anew", func() bool { _, err := os.Stat(r.path("data/functions/socket")); return err == nil })
	r.watch("b1", "pricing.Total").agree(1)
	r.awaitEligible(6)
}
