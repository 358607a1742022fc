package migration

import (
	"errors"
	"log/slog"
	"testing"

	"graft/internal/compare"
	"graft/internal/stage"
	"graft/internal/store"
)

type numberedCall uint64

func (c numberedCall) Call() uint64       { return uint64(c) }
func (numberedCall) Redaction() string    { return "" }
func (c numberedCall) Sample(bool) []byte { return marshal(c) }

// generation is one gateway's view of a store.
type generation struct {
	*Set
	m *Migration
}

func newGeneration(t *testing.T, dir string) generation {
	db, err := store.Open(dir)
	succeed(t, err)
	t.Cleanup(func() { _ = db.Close() })
	set, err := NewSet(db, nil, slog.New(slog.DiscardHandler))
	must(t, err)
	m, err := set.Configure(Settings{Name: "m", Start: stage.Shadow})
	succeed(t, err)
	return generation{set, m}
}

func succeed(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func (p generation) mismatch(path string, call numberedCall) {
	p.m.Period().Eligible()
	p.m.Compared(p.m.Period(), Call{Endpoint: []byte("GET /")}, []compare.Difference{{Path: path, Kind: "value"}}, call)
}

// expectStored checks what a later start finds: that each call was a mismatch, and left a sample.
func expectStored(t *testing.T, dir string, evidence int64, calls map[string]int) {
	t.Helper()
	p := newGeneration(t, dir)
	defer p.Close()
	e, endpoints := p.m.Period().Evidence()
	if e.Eligible != evidence || e.Mismatched != evidence || len(e.Skipped) > 0 || evidence > 0 && endpoints["GET /"].Compared != evidence {
		t.Errorf("the evidence: %+v", e)
	}
	for _, g := range p.m.Groups() {
		samples, err := p.m.Samples(&g)
		distinct := map[string]bool{"": true}
		for _, s := range samples {
			distinct[string(s)] = true
		}
		if want := calls[g.Path]; err != nil || g.Count != int64(want) || g.Endpoints["GET /"] != g.Count || len(distinct)-1 != want {
			t.Errorf("%+v has the samples %s (%v)", g, samples, err)
		}
		delete(calls, g.Path)
	}
	if len(calls) > 0 {
		t.Error("missing: ", calls)
	}
}

func TestFindingsOfThreeProcessesAddUp(t *testing.T) {
	dir := t.TempDir()
	first := newGeneration(t, dir)
	first.mismatch("$.a", 1)
	first.m.Period().Eligible() // and under way at the handover
	succeed(t, first.HandOver())
	second := newGeneration(t, dir)
	first.HandedOver()
	first.m.Compared(first.m.Period(), Call{Endpoint: []byte("GET /")}, []compare.Difference{{Path: "$.b", Kind: "value"}}, numberedCall(2))
	second.mismatch("$.a", 3)
	succeed(t, first.sync(), second.sync(), second.HandOver())
	third := newGeneration(t, dir)
	second.HandedOver()
	second.mismatch("$.b", 4)
	first.mismatch("$.a", 5)
	third.mismatch("$.c", 6)
	succeed(t, second.Close(), first.Close(), third.Close())
	expectStored(t, dir, 6, map[string]int{"$.a": 3, "$.b": 2, "$.c": 1})
}

func TestFailedHandOverLosesNothing(t *testing.T) {
	dir := t.TempDir()
	old := newGeneration(t, dir)
	old.mismatch("$.a", 1)
	succeed(t, old.HandOver())
	old.mismatch("$.a", 2)
	succeed(t, old.sync(), newGeneration(t, dir).Close())
	old.Resume()
	succeed(t, old.Close())
	expectStored(t, dir, 2, map[string]int{"$.a": 2})
}

func TestOldProcessFollowsStagesAndAddsNothingToALaterOne(t *testing.T) {
	dir := t.TempDir()
	old := newGeneration(t, dir)
	succeed(t, old.HandOver())
	next := newGeneration(t, dir)
	old.mismatch("$.a", 1)
	old.HandedOver()
	succeed(t, old.sync(), next.m.Move(500), old.sync())
	if at := old.m.Period().Stage; at != 500 {
		t.Error("the old process is at ", at)
	}
	succeed(t, old.Close(), next.Close())
	expectStored(t, dir, 0, map[string]int{"$.a": 1})
}
