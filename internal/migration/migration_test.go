package migration

import (
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"graft/internal/compare"
	"graft/internal/stage"
	"graft/internal/store"
)

// process is a migration as one run of a gateway has it.
type process struct {
	*Migration
	set *Set
	end func()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func run(t *testing.T, dir string, start stage.Stage, rules string) *process {
	t.Helper()
	s, err := store.Open(dir)
	must(t, err)
	p := new(process)
	p.set, err = NewSet(s, nil, slog.New(slog.DiscardHandler))
	must(t, err)
	p.Migration, err = p.set.Configure(Settings{Name: "m", Start: start, Rules: rules})
	must(t, err)
	p.end = func() {
		p.end = func() {}
		must(t, errors.Join(p.set.Close(), s.Close()))
	}
	t.Cleanup(func() { p.end() })
	return p
}

// fake is a mismatch in call number n, whose full sample has a given size.
type fake struct{ n, size int }

func (f fake) Call() uint64 { return uint64(f.n) }

func (fake) Redaction() string { return "" }

func (f fake) Sample(brief bool) []byte {
	if brief {
		f.size = 0
	}
	return fmt.Appendf(nil, `"%d%s"`, f.n, strings.Repeat(" ", f.size))
}

func (p *process) mismatch(endpoint string, f fake, paths ...string) {
	var differences []compare.Difference
	for _, path := range paths {
		differences = append(differences, compare.Difference{Path: path, Kind: "value"})
	}
	p.Period().Eligible()
	p.Compared(p.Period(), Call{Endpoint: []byte(endpoint)}, differences, f)
}

func (p *process) expect(t *testing.T, want string) {
	t.Helper()
	e, _ := p.Period().Evidence()
	got := fmt.Sprintf("%s held=%t %d/%d/%d %v groups=%d",
		p.Period().Stage, p.Period().Held, e.Eligible, e.Compared, e.Mismatched, e.Skipped, len(p.Groups()))
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestStartCountsUntilAStageIsStored(t *testing.T) {
	dir := t.TempDir()
	run(t, dir, stage.Shadow, "").end()
	p := run(t, dir, 500, "")
	p.expect(t, "5% held=false 0/0/0 map[] groups=0")
	_, err := p.set.Configure(Settings{Name: "m", Start: 700})
	must(t, err)
	p.expect(t, "7% held=false 0/0/0 map[] groups=0")
	must(t, p.Move(2500))
	p.end()
	run(t, dir, stage.Done, "").expect(t, "25% held=false 0/0/0 map[] groups=0")
}

func TestEvidenceBelongsToItsStageAndRules(t *testing.T) {
	dir := t.TempDir()
	p := run(t, dir, stage.Shadow, "a")
	p.mismatch("GET /", fake{}, "$.a")
	p.mismatch("GET /", fake{})
	p.Period().Eligible() // under way when the gateway ends
	p.end()
	p = run(t, dir, stage.Shadow, "a")
	p.expect(t, "shadow held=false 3/2/1 map[stopped:1] groups=1")

	before := p.Period()
	before.Eligible()
	must(t, p.Move(500))
	before.Skip(SkipGoError)
	p.expect(t, "5% held=false 0/0/0 map[] groups=1")
	p.mismatch("GET /", fake{})
	p.end()
	run(t, dir, stage.Shadow, "b").expect(t, "5% held=false 0/0/0 map[] groups=1")
}

func TestRollbackIsHeldUntilAMove(t *testing.T) {
	dir := t.TempDir()
	p := run(t, dir, stage.Done, "")
	must(t, Rollback([]*Migration{p.Migration}, "wrong prices"))
	p.mismatch("GET /", fake{})
	must(t, Rollback([]*Migration{p.Migration}, ""))
	p.end()
	p = run(t, dir, stage.Done, "")
	p.expect(t, "shadow held=true 1/1/0 map[] groups=0")
	if got := p.Period().Reason; got != "wrong prices" {
		t.Errorf("reason: %q", got)
	}
	must(t, p.Move(stage.Legacy))
	p.expect(t, "legacy held=false 0/0/0 map[] groups=0")
	must(t, Rollback([]*Migration{p.Migration}, ""))
	p.expect(t, "legacy held=true 0/0/0 map[] groups=0")
}

func TestRollbackInTheStoreIsFollowed(t *testing.T) {
	dir := t.TempDir()
	p := run(t, dir, 5000, "")
	other, err := store.Open(dir)
	must(t, err)
	defer other.Close()
	_, err = other.Change("m", func(st store.State) store.State { return RolledBack(st, "") })
	must(t, err)
	for deadline := time.Now().Add(20 * time.Second); !p.Period().Held && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
	}
	p.expect(t, "shadow held=true 0/0/0 map[] groups=0")
}

func TestFailingStoreStopsAMoveButNoRollback(t *testing.T) {
	dir := t.TempDir()
	p := run(t, dir, 5000, "")
	db, err := sql.Open("sqlite", filepath.Join(dir, store.File)+"?_pragma=busy_timeout(5000)")
	must(t, err)
	defer db.Close()
	_, err = db.Exec(`CREATE TRIGGER a BEFORE UPDATE ON migrations BEGIN SELECT RAISE(FAIL, 'disk full'); END;
		CREATE TRIGGER b BEFORE INSERT ON groups BEGIN SELECT RAISE(FAIL, 'disk full'); END`)
	must(t, err)

	if err := p.Move(stage.Done); err == nil || !strings.Contains(err.Error(), "stays at 50%") {
		t.Error("move: ", err)
	}
	if err := Rollback([]*Migration{p.Migration}, ""); !errors.Is(err, ErrUnstored) {
		t.Error("rollback: ", err)
	}
	p.mismatch("GET /", fake{n: 7}, "$.a")
	if _, err := p.Accept(p.Groups()[0].ID, "fine"); err == nil || p.Groups()[0].Accepted != nil {
		t.Error("accept: ", err)
	}
	p.expect(t, "shadow held=true 1/1/1 map[] groups=1")

	_, err = db.Exec("DROP TRIGGER a; DROP TRIGGER b")
	must(t, err)
	p.end()
	p = run(t, dir, 5000, "")
	p.expect(t, "shadow held=true 1/1/1 map[] groups=1")
	if samples, err := p.Samples(&p.Groups()[0]); err != nil || fmt.Sprintf("%s", samples) != `["7"]` {
		t.Errorf("samples: %s, %v", samples, err)
	}
}

func TestSixCausesAreSixGroups(t *testing.T) {
	p := run(t, t.TempDir(), stage.Shadow, "")
	for i := range 40000 {
		// One client retries one request for a long time before any other comes.
		p.mismatch(fmt.Sprint("GET /", i/15000), fake{n: max(i, 9000)}, fmt.Sprint("$.", min(i%10, 5)))
	}
	must(t, p.Save())
	p.expect(t, "shadow held=false 40000/40000/40000 map[] groups=6")
	top := p.Groups()[0]
	samples, err := p.Samples(&top)
	must(t, err)
	if got := fmt.Sprintf("%s %d %v %s", top.Path, top.Count, top.Endpoints, samples); got != `$.5 20000 map[GET /0:7500 GET /1:7500 GET /2:5000] ["9000" "30005" "15005"]` {
		t.Error(got)
	}
}

func TestAcceptAndClear(t *testing.T) {
	dir := t.TempDir()
	p := run(t, dir, stage.Shadow, "")
	p.mismatch("GET /", fake{}, "$.a")
	id := p.Groups()[0].ID
	_, err := p.Accept(id, "known")
	must(t, err)
	p.end()

	p = run(t, dir, stage.Shadow, "")
	p.mismatch("GET /", fake{}, "$.a")
	p.expect(t, "shadow held=false 2/2/1 map[] groups=1")
	p.mismatch("GET /", fake{}, "$.a", "$.b")
	p.expect(t, "shadow held=false 3/3/2 map[] groups=2")
	must(t, p.Clear())
	p.end()

	p = run(t, dir, stage.Shadow, "")
	p.expect(t, "shadow held=false 0/0/0 map[] groups=1")
	_, err = p.Accept(id, "")
	must(t, err)
	p.mismatch("GET /", fake{}, "$.a")
	p.expect(t, "shadow held=false 1/1/1 map[] groups=1")
}

func TestStoreIsBounded(t *testing.T) {
	dir := t.TempDir()
	p := run(t, dir, stage.Shadow, "")
	for i := range 3 * MaxEndpoints {
		p.mismatch(fmt.Sprint("GET /", i), fake{i, 100 << 10}, fmt.Sprint("header:", i%(2*MaxGroups)))
	}
	_, endpoints := p.Period().Evidence()
	top := p.Groups()[0]
	if len(endpoints) != MaxEndpoints+1 || len(p.Groups()) != MaxGroups+1 || top.Path != Other || top.Count != 3000 {
		t.Errorf("%d endpoints, %d groups, the first %s with %d", len(endpoints), len(p.Groups()), top.Path, top.Count)
	}
	if _, err := p.Accept(top.ID, "all the rest"); err == nil {
		t.Error("unknown causes were accepted")
	}
	p.end()
	info, err := os.Stat(filepath.Join(dir, store.File))
	must(t, err)
	if size := info.Size(); size < SampleBudget/2 || size > SampleBudget+4<<20 || info.Mode().Perm() != 0o600 {
		t.Errorf("the store has %d bytes and mode %v", size, info.Mode())
	}
}
