package gateway

import (
	"database/sql"
	"math"
	"path/filepath"
	"testing"
	"time"

	"graft/internal/config"
	"graft/internal/store"
	"graft/internal/testrig"
)

func TestSampledTrafficKeepsSharesAndRareEndpoints(t *testing.T) {
	traffic := &Traffic{flows: map[flowKey]map[string]*store.Flow{}}
	x := &exchange{gateway: new(Gateway), target: new(target), route: &config.Route{To: &config.Upstream{}}}
	x.route.To.Name, x.plan = "app", &plan{Config: new(config.Config), upstreams: []*target{x.target}}
	x.request.Method = []byte("GET")
	send := func(path string) {
		x.path.Parse([]byte(path))
		traffic.count(x)
	}
	for i := range 200_000 {
		if send([]string{"/a/1", "/a/2", "/a/3", "/b"}[i%4]); i%20_000 == 0 {
			traffic.tick()
		}
	}
	send("/rare")
	got := map[string]float64{}
	for _, f := range traffic.take() {
		got[f.Endpoint] = float64(f.Requests)
	}
	// The tolerance is six standard deviations.
	if len(got) != 3 || math.Abs(got["GET /a/{id}"]/150_000-1) > 0.1 || math.Abs(got["GET /b"]/50_000-1) > 0.16 || got["GET /rare"] != 1 {
		t.Error(got)
	}
	if traffic.skipping.Load() == 0 {
		t.Error("every request was counted")
	}
	traffic.tick()
	if traffic.tick(); traffic.skipping.Load() != 0 {
		t.Error("a quiet gateway still samples")
	}
}

func TestTrafficThatCannotBeStoredIsListed(t *testing.T) {
	dir := t.TempDir()
	s, err := store.Open(dir)
	testrig.Must(t, err)
	defer s.Close()
	db, err := sql.Open("sqlite", filepath.Join(dir, store.File))
	testrig.Must(t, err)
	defer db.Close()
	_, err = db.Exec(`CREATE TRIGGER full BEFORE INSERT ON traffic BEGIN SELECT RAISE(FAIL, 'disk full'); END`)
	testrig.Must(t, err)

	traffic := &Traffic{store: s, flows: map[flowKey]map[string]*store.Flow{}}
	traffic.flow(flowKey{"app", ""}, []byte("GET /a")).Add(&store.Flow{Requests: 3, Last: time.Now()})
	for _, then := range []string{"DROP TRIGGER full", "SELECT 1"} {
		if flows, err := traffic.Flows(); err != nil || len(flows) != 1 || flows[0].Requests != 3 {
			t.Errorf("before %s: %+v, %v", then, flows, err)
		}
		_, err = db.Exec(then)
		testrig.Must(t, err)
	}
}
