package migration

import (
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"graft/internal/stage"
	"graft/internal/store"
)

func TestWideCauseIsAcceptedWhereItWasSeen(t *testing.T) {
	p := run(t, t.TempDir(), stage.Shadow, "")
	for i := range 2 * maxGroupEndpoints {
		p.mismatch(fmt.Sprint("GET /", i), fake{}, "$")
	}
	for _, want := range []string{"42/42/41", "44/44/41"} {
		_, err := p.Accept(p.Groups()[0].ID, "known")
		must(t, err)
		p.mismatch("GET /39", fake{}, "$")
		p.mismatch("GET /new", fake{}, "$")
		p.expect(t, "shadow held=false "+want+" map[] groups=1")
	}
}

func TestMapByWordsIsOneGroup(t *testing.T) {
	dir := t.TempDir()
	p := run(t, dir, stage.Shadow, "")
	for i := range 2000 {
		if p.mismatch("GET /", fake{n: i}, fmt.Sprintf("$.users.u%d.score", i)); i == 10 || i == 1000 {
			p.end()
			p = run(t, dir, stage.Shadow, "")
		}
	}
	p.mismatch("GET /", fake{}, "$.total")
	p.expect(t, "shadow held=false 2001/2001/2001 map[] groups=2")
	if g := p.Groups()[0]; g.Path != "$.users.*.score" || g.Count != 2000 || g.Endpoints["GET /"] != 2000 || len(g.Slots) != SamplesPerGroup {
		t.Errorf("%+v", g)
	}
}

func TestDroppedSamplesLeaveNoTrace(t *testing.T) {
	for name, drop := range map[string]func(*process){
		"clear": func(p *process) { must(t, p.Clear()) },
		"redaction": func(p *process) {
			p.saving.Lock()
			p.redactBy("other")
			p.saving.Unlock()
			p.mismatch("GET /", fake{n: 987654321}, "$.a") // under way since before the change
			must(t, p.Save())
		},
	} {
		dir := t.TempDir()
		onDisk := func() bool {
			db, _ := os.ReadFile(filepath.Join(dir, store.File))
			log, _ := os.ReadFile(filepath.Join(dir, store.File+"-wal"))
			return strings.Contains(string(db)+string(log), `"987654321`)
		}
		p := run(t, dir, stage.Shadow, "")
		p.mismatch("GET /", fake{987654321, 9000}, "$.a", "$.b")
		_, err := p.Accept(p.Groups()[0].ID, "known")
		must(t, err)
		before := onDisk()
		if drop(p); !before || onDisk() {
			t.Errorf("%s: on disk before: %t, and after: %t", name, before, onDisk())
		}
	}
}

func TestRollbackDoesNotWaitForALockedStore(t *testing.T) {
	dir := t.TempDir()
	p := run(t, dir, 5000, "")
	db, err := sql.Open("sqlite", filepath.Join(dir, store.File)+"?_txlock=immediate&_pragma=busy_timeout(5000)")
	must(t, err)
	defer db.Close()
	tx, err := db.Begin()
	must(t, err)
	if err := Rollback([]*Migration{p.Migration}, ""); !errors.Is(err, ErrUnstored) || !strings.Contains(err.Error(), "locked or busy") {
		t.Error(err)
	}
	must(t, tx.Rollback())
	p.end()
	run(t, dir, 5000, "").expect(t, "shadow held=true 0/0/0 map[] groups=0")
}
