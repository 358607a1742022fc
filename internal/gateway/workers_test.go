package gateway

import (
	"sync"
	"sync/atomic"
	"testing"
)

// runner is a worker whose jobs are functions. It counts those that are hired and have not ended.
type runner struct{ live *atomic.Int32 }

func (runner) do(job func() bool) bool { return job() }
func (r runner) end()                  { r.live.Add(-1) }

func newRunners(t *testing.T, limit, room int) *workers[func() bool] {
	live := new(atomic.Int32)
	ws := &workers[func() bool]{running: new(sync.WaitGroup), limit: limit, room: room, hire: func() worker[func() bool] {
		live.Add(1)
		return runner{live}
	}}
	t.Cleanup(func() {
		ws.retire()
		if ws.running.Wait(); live.Load() != 0 || ws.count != 0 || ws.jobs != 0 {
			t.Errorf("%d workers are left, %d are counted, with %d jobs", live.Load(), ws.count, ws.jobs)
		}
	})
	return ws
}

// Each job waits for all the others, so the test ends only if none is left in the queue behind one that blocks.
func TestAJobThatBlocksHoldsUpNoOther(t *testing.T) {
	ws := newRunners(t, 0, 0)
	for round := range 200 {
		var all sync.WaitGroup
		all.Add(1 + round%20)
		for range 1 + round%20 {
			ws.dispatch(func() bool {
				all.Done()
				all.Wait()
				return round%7 != 0
			})
		}
		if all.Wait(); round%3 == 0 {
			ws.trim()
		}
	}
}

func TestLimitedWorkersTakeTheirQueueInOrder(t *testing.T) {
	const room = 5
	ws := newRunners(t, 1, room)
	release, done := make(chan struct{}), make(chan int, 1+room)
	for i := range 2 + room {
		full := ws.full()
		taken := ws.dispatch(func() bool {
			<-release
			done <- i
			return true
		})
		if taken != (i <= room) || taken == full {
			t.Fatalf("job %d: taken %t, full %t", i, taken, full)
		}
	}
	ws.retire() // what is queued is still done
	close(release)
	for want := range 1 + room {
		if got := <-done; got != want {
			t.Errorf("job %d was done in place of %d", got, want)
		}
	}
}
