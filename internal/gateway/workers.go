package gateway

import (
	"slices"
	"sync"
)

// worker does one job after another on one goroutine.
type worker[Job any] interface {
	// do reports whether the worker is fit for another job.
	do(Job) bool
	end()
}

// workers is a pool of goroutines that grows with the jobs under way. A worker keeps its grown stack and its memory
// from one job to the next, and the one that rested least goes first, while those are still in the cache.
type workers[Job any] struct {
	hire    func() worker[Job]
	running *sync.WaitGroup
	// limit is the most workers; 0 is any number. Past it, up to room jobs wait.
	limit, room int

	mu      sync.Mutex
	count   int
	queue   chan Job
	resting []*inbox[Job]
	surplus int // the fewest that were resting at any time since the last trim
	retired bool
}

// inbox is where a worker rests, under its pool's lock.
type inbox[Job any] struct {
	filled sync.Cond
	job    Job
	has    bool // false dismisses the worker
}

// dispatch starts or queues a job without blocking, and reports false if there is no room for it.
func (ws *workers[Job]) dispatch(job Job) bool {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	switch last := len(ws.resting) - 1; {
	case last >= 0:
		in := ws.resting[last]
		in.job, in.has = job, true
		in.filled.Signal()
		ws.resting, ws.surplus = ws.resting[:last], min(ws.surplus, last)
	case ws.limit == 0 || ws.count < ws.limit:
		ws.count++
		ws.running.Add(1)
		go ws.work(job)
	case len(ws.queue) == ws.room:
		return false
	default:
		if ws.queue == nil {
			ws.queue = make(chan Job, ws.room)
		}
		ws.queue <- job
	}
	return true
}

// full reports whether dispatch would refuse a job now.
func (ws *workers[Job]) full() bool {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	return ws.queue != nil && len(ws.queue) == ws.room
}

func (ws *workers[Job]) work(job Job) {
	defer ws.running.Done()
	w, in := ws.hire(), &inbox[Job]{filled: sync.Cond{L: &ws.mu}}
	for more := true; more; job, more = ws.next(in) {
		if !w.do(job) {
			w.end()
			w = ws.hire()
		}
	}
	w.end()
}

func (ws *workers[Job]) next(in *inbox[Job]) (job Job, ok bool) {
	ws.mu.Lock()
	switch {
	case len(ws.queue) > 0:
		job, ok = <-ws.queue
	case ws.retired:
		ws.count--
	default:
		ws.resting = append(ws.resting, in)
		in.filled.Wait()
		job, ok, in.job, in.has = in.job, in.has, job, false
	}
	ws.mu.Unlock()
	return job, ok
}

// trim ends the workers that have not been needed since it was last called.
func (ws *workers[Job]) trim() {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.dismiss(ws.surplus)
}

// retire has every worker end as soon as there is no job for it. Jobs are still taken.
func (ws *workers[Job]) retire() {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.retired = true
	ws.dismiss(len(ws.resting))
}

func (ws *workers[Job]) dismiss(n int) {
	for _, in := range ws.resting[:n] {
		in.filled.Signal()
	}
	ws.resting = slices.Delete(ws.resting, 0, n)
	ws.count, ws.surplus = ws.count-n, len(ws.resting)
}
