package migration

import (
	"testing"
	"time"

	"graft/internal/stage"
	"graft/internal/store"
	"graft/internal/testrig"
)

func TestWhichStateWins(t *testing.T) {
	moved := store.State{Stage: 500, Epoch: 1}
	promoted := store.State{Stage: 2500, Epoch: 1, Steps: 1}
	held := store.State{Stage: stage.Shadow, Held: true, Epoch: 1}
	cleared := store.State{Stage: stage.Done, Epoch: 2}
	ranked := []store.State{moved, promoted, held, cleared}
	for i, own := range ranked {
		for j, theirs := range ranked {
			if got := reconciled(own, &theirs); got != ranked[max(i, j)] {
				t.Errorf("%+v and %+v make %+v", own, theirs, got)
			}
		}
		// No replica that still has the beaten state can bring it back.
		agreed := reconciled(RolledBack(moved, "unheard"), &own)
		if agreed.Unshared = false; !agreed.Held || agreed.Stage != stage.Shadow || !reconciled(own, &agreed).Held {
			t.Errorf("a rollback and %+v make %+v", own, agreed)
		}
	}
}

func TestRollbackWithNoGatewayReachesTheReplicas(t *testing.T) {
	shared, err := store.OpenShared(testrig.StartRedis(t).URL(), "")
	must(t, err)
	defer shared.Close()
	_, err = shared.Change("m", func(*store.State) store.State { return store.State{Stage: 2500, Since: time.Now(), Epoch: 7} })
	must(t, err)
	local, err := store.Open(t.TempDir())
	must(t, err)
	defer local.Close()
	_, err = local.Register("m", 500)
	must(t, err)
	own, err := local.Change("m", func(st store.State) store.State { return RolledBack(st, "") })
	must(t, err)
	own, err = Share(local, shared, "m", own)
	must(t, err)
	if states, err := shared.States(); err != nil || !own.Held || own.Unshared || !states["m"].Same(own) {
		t.Errorf("stored %+v, shared %+v (%v)", own, states, err)
	}
}
