package migration

import (
	"database/sql"
	"errors"
	"log/slog"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"graft/internal/stage"
	"graft/internal/store"
	"graft/internal/testrig"
)

// replica has two migrations at 50%, and a store that can be made to fail.
type replica struct {
	*Set
	a, b *Migration
	db   *sql.DB
}

func startShared(t *testing.T, redis *testrig.Redis) *store.Shared {
	shared, err := store.OpenShared(redis.URL(), "")
	must(t, err)
	t.Cleanup(func() { _ = shared.Close() })
	return shared
}

func startReplica(t *testing.T, shared *store.Shared) *replica {
	dir, r := t.TempDir(), new(replica)
	local, err := store.Open(dir)
	must(t, err)
	r.Set, err = NewSet(local, shared, slog.New(slog.DiscardHandler))
	must(t, err)
	r.db, err = sql.Open("sqlite", filepath.Join(dir, store.File)+"?_pragma=busy_timeout(5000)")
	must(t, err)
	t.Cleanup(func() { _, _, _ = r.Close(), local.Close(), r.db.Close() })
	r.reload(t)
	r.Configured([]*Migration{r.a, r.b})
	return r
}

func (r *replica) reload(t *testing.T) {
	var errs [2]error
	r.a, errs[0] = r.Configure(Settings{Name: "a", Start: 5000})
	r.b, errs[1] = r.Configure(Settings{Name: "b", Start: 5000})
	must(t, errors.Join(errs[:]...))
}

func (r *replica) exec(t *testing.T, statement string) {
	_, err := r.db.Exec(statement)
	must(t, err)
}

func TestReplicaWithAFailingStoreKeepsInStep(t *testing.T) {
	redis := testrig.StartRedis(t)
	shared := startShared(t, redis)
	full, sound := startReplica(t, shared), startReplica(t, shared)
	full.exec(t, `CREATE TRIGGER full BEFORE UPDATE ON migrations BEGIN SELECT RAISE(FAIL, 'disk full'); END`)
	at := func(m *Migration, want stage.Stage, held bool) func() bool {
		return func() bool { return m.Period().Stage == want && m.Period().Held == held }
	}

	must(t, full.a.Move(2500)) // once Redis has it, it cannot be said to have failed
	testrig.Await(t, "the move to reach the other", at(sound.a, 2500, false))
	must(t, sound.a.Move(stage.Done))
	must(t, Rollback([]*Migration{sound.b}, ""))
	testrig.Await(t, "the other's move", at(full.a, stage.Done, false))
	testrig.Await(t, "the other's rollback", at(full.b, stage.Shadow, true))
	if full.reload(t); !at(full.b, stage.Shadow, true)() || full.CutOff() != nil {
		t.Errorf("after a reload: %+v, and Redis has %v", full.b.Period().State, full.CutOff())
	}

	// A rollback that could not be stored is shared once, and does not go on beating later moves.
	if err := Rollback([]*Migration{full.a}, ""); !errors.Is(err, ErrUnstored) {
		t.Error("rollback: ", err)
	}
	testrig.Await(t, "the rollback to reach the other", at(sound.a, stage.Shadow, true))
	testrig.Await(t, "it to count as shared", func() bool { return !full.a.Period().Unshared })
	must(t, sound.a.Move(500))
	testrig.Await(t, "the later move", at(full.a, 500, false))

	redis.Kill()
	full.exec(t, "DROP TRIGGER full")
	testrig.Await(t, "both to be stored", func() bool {
		states, err := full.store.States()
		return err == nil && states["a"].Stage == 500 && states["b"].Held
	})
}

func TestFindingsWithNoRoomKeepNoRollbackFromTheStore(t *testing.T) {
	r := startReplica(t, nil)
	r.exec(t, `CREATE TRIGGER full BEFORE INSERT ON evidence BEGIN SELECT RAISE(FAIL, 'disk full'); END`)
	for _, m := range []*Migration{r.a, r.b} {
		m.rollBack("") // as the guard does, which leaves the storing to the set
		m.Period().Eligible()
	}
	failure := r.sync()
	if states, err := r.store.States(); failure == nil || err != nil || !states["a"].Held || !states["b"].Held {
		t.Errorf("after %v, the store has %+v (%v)", failure, states, err)
	}
}

func TestEvidenceOfReplicasThatAreGoneHasALimit(t *testing.T) {
	shared := startShared(t, testrig.StartRedis(t))
	r := startReplica(t, shared)
	gone := r.a.Period().stored()
	leave := func(id int, compared int64) {
		gone.Exchanged, gone.Compared = time.UnixMilli(int64(id)), compared
		_, err := shared.Exchange("a", strconv.Itoa(id), marshal(gone))
		must(t, err)
	}
	leave(1, 1000)
	for id := 2; id < 100; id++ {
		leave(id, 1)
	}
	for id, want := range []int64{1099, 100} {
		leave(100+id, 1)
		// The set's own exchanges go on meanwhile, and one that began earlier can end later.
		testrig.Await(t, strconv.FormatInt(want, 10)+" comparisons by 100 replicas", func() bool {
			must(t, r.a.exchange(r.replica))
			kept, err := shared.Exchange("a", r.replica, marshal(gone))
			must(t, err)
			sum, _ := r.a.Totals(r.a.Period())
			return sum.Compared == want && len(kept) == 100
		})
	}
}
