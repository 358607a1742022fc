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

// workers is a pool of goroutines that take jobs from a queue, in order. While jobs wait, one worker is always on its way to them,
// and it calls the next when it takes one. So a job that blocks holds up no other, and a run of jobs that do not is done by one
// goroutine, with no switch between them. The worker that rested least is called first, while its memory is still in the cache.
type workers[Job any] struct {
	hire    func() worker[Job]
	spent   func() // if it is set, a worker calls it when its job has left none in the queue
	running *sync.WaitGroup
	// limit is the most workers; 0 is any number. Past it, up to room jobs wait.
	limit, room int

	mu      sync.Mutex
	queue   []Job // from first on
	first   int
	jobs    int  // queued or under way
	coming  bool // a worker has been called, and has yet to look at the queue
	count   int
	resting []*rest
	surplus int // the fewest that were resting at any time since the last trim
	retired bool
}

// rest is where a worker waits, under its pool's lock.
type rest struct {
	over      sync.Cond
	dismissed bool
}

// dispatch queues a job without blocking, and reports false if there is no room for it.
func (ws *workers[Job]) dispatch(job Job) (ok bool) {
	ws.mu.Lock()
	if ok = ws.hasRoom(); ok {
		if ws.first > len(ws.queue)/2 {
			ws.queue, ws.first = slices.Delete(ws.queue, 0, ws.first), 0
		}
		ws.queue, ws.jobs = append(ws.queue, job), ws.jobs+1
		if !ws.coming {
			ws.call()
		}
	}
	ws.mu.Unlock()
	return ok
}

func (ws *workers[Job]) hasRoom() bool { return ws.limit == 0 || ws.jobs < ws.limit+ws.room }

// full reports whether dispatch would refuse a job now.
func (ws *workers[Job]) full() bool {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	return !ws.hasRoom()
}

// call sets a worker on its way, unless there are as many as may be and all are busy.
func (ws *workers[Job]) call() {
	if last := len(ws.resting) - 1; last >= 0 {
		ws.resting[last].over.Signal()
		ws.resting, ws.surplus, ws.coming = ws.resting[:last], min(ws.surplus, last), true
	} else if ws.limit == 0 || ws.count < ws.limit {
		ws.count, ws.coming = ws.count+1, true
		ws.running.Add(1)
		go ws.work()
	}
}

func (ws *workers[Job]) work() {
	defer ws.running.Done()
	w, r := ws.hire(), &rest{over: sync.Cond{L: &ws.mu}}
	for job, ok := ws.next(r, true); ok; job, ok = ws.next(r, false) {
		if !w.do(job) {
			w.end()
			w = ws.hire()
		}
	}
	w.end()
}

// next waits for a job, for a worker that is new or has just done one. It reports false if the worker is to end.
func (ws *workers[Job]) next(r *rest, isNew bool) (job Job, ok bool) {
	ws.mu.Lock()
	if isNew {
		ws.coming = false
	} else {
		ws.jobs--
		if ws.spent != nil && ws.first == len(ws.queue) {
			ws.mu.Unlock()
			ws.spent()
			ws.mu.Lock()
		}
	}
	for ws.first == len(ws.queue) {
		if ws.retired {
			ws.count--
			ws.mu.Unlock()
			return job, false
		}
		ws.resting = append(ws.resting, r)
		if r.over.Wait(); r.dismissed {
			ws.mu.Unlock()
			return job, false
		}
		ws.coming = false
	}
	job, ws.queue[ws.first] = ws.queue[ws.first], job
	if ws.first++; ws.first == len(ws.queue) {
		ws.queue, ws.first = ws.queue[:0], 0
	} else if !ws.coming {
		ws.call()
	}
	ws.mu.Unlock()
	return job, true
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
	for _, r := range ws.resting[:n] {
		r.dismissed = true
		r.over.Signal()
	}
	ws.resting = slices.Delete(ws.resting, 0, n)
	ws.count, ws.surplus = ws.count-n, len(ws.resting)
}
