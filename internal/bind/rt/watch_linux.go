package rt

import (
	"os"
	"slices"
	"sync/atomic"
	"time"

	"graft/internal/compare"
)

const (
	maxInFlight = 64
	// patience is how long a shadowed call may take before it counts as hung. As many may hang as may be in flight.
	patience = 5 * time.Second
	// The ring is polled, so that callers wake nobody. Its size over busyPoll bounds what a gateway is sent.
	busyPoll = 20 * time.Millisecond
	idlePoll = 100 * time.Millisecond
	// abandoned is how long a slot stays claimed and not ready before its caller is taken to have died.
	abandoned = 30 * time.Second
)

// watcher runs Go for the calls that hosts shadow, and reports all their calls to the gateway.
type watcher struct {
	library *Library
	file    int
	ring    *ring
	link    link

	queue   chan int
	queued  bitmap // slots that have been put in the queue, and are not yet free
	handled bitmap // those that have been reported
	pending atomic.Int64
	hung    atomic.Int64
	claimed map[int]time.Time
}

func (l *Library) newWatcher(file int, folder string) (*watcher, error) {
	r, err := mapRing(file)
	if err != nil {
		return nil, err
	}
	w := &watcher{library: l, file: file, ring: r, queue: make(chan int, ringSlots), claimed: map[int]time.Time{}}
	w.link = link{folder: folder, build: l.Build, rerun: w.rerun}
	for range maxInFlight {
		go func() {
			for slot := range w.queue {
				w.handle(slot)
				w.ring.running.clear(slot)
				w.handled.set(slot)
			}
		}()
	}
	return w, nil
}

// watchHere starts a watcher in the host's own process.
func watchHere(c *Call) {
	w, err := c.library.newWatcher(int(c.Uint()), c.Text())
	if err != nil {
		refuse(statusBroken, "%v", err)
	}
	go w.watch(func() bool { return false })
}

// watchInherited is the program of a watcher that a host has started. It ends with the last host, once it has reported what
// that left, and when it is full of hung calls, for which a new one is started.
func (l *Library) watchInherited(folder string) error {
	w, err := l.newWatcher(lockDescriptor, folder)
	if err != nil {
		return err
	}
	var deadline atomic.Pointer[time.Time]
	go func() {
		_, _ = os.NewFile(doorDescriptor, "").Read(make([]byte, 1))
		soon := time.Now().Add(patience + time.Second)
		deadline.Store(&soon)
	}()
	left := false
	w.watch(func() bool {
		collected := left // since the hosts left
		left = deadline.Load() != nil
		return w.pending.Load() == 0 && (collected || w.hung.Load() >= maxInFlight) || left && time.Now().After(*deadline.Load())
	})
	return nil
}

func (w *watcher) watch(done func() bool) {
	for {
		w.link.connect()
		w.declare()
		w.count()
		w.flush()
		found := w.collect()
		if done() {
			return
		}
		if found || w.pending.Load() > 0 {
			time.Sleep(busyPoll)
		} else {
			time.Sleep(idlePoll)
		}
	}
}

// flush frees a slot only once its report has been sent, so that a crash of the port loses no other call.
func (w *watcher) flush() {
	handled := slices.Collect(w.handled.without(new(bitmap)))
	w.link.flush()
	for _, slot := range handled {
		w.handled.clear(slot)
		w.ring.free(w.file, slot)
		w.queued.clear(slot)
		w.pending.Add(-1)
	}
}

func (w *watcher) entry(id int) (*ringEntry, Signature, bool) {
	if id < 0 || id >= maxEntries || w.ring.entries[id].ready.Load() == 0 {
		return nil, Signature{}, false
	}
	e := &w.ring.entries[id]
	f, ok := w.library.Signatures[e.function]
	return e, f, ok
}

func (w *watcher) declare() {
	for id := range min(int(w.ring.entryCount.Load()), maxEntries) {
		w.declareOne(id)
	}
}

func (w *watcher) declareOne(id int) {
	if e, f, ok := w.entry(id); ok {
		w.link.declare(id, func() *Declared {
			return &Declared{ID: id, Migration: e.name(), Function: f.Name, Writes: e.writes != 0}
		})
	}
}

func (w *watcher) collect() (found bool) {
	for slot := range w.ring.ready.without(&w.queued) {
		found = true
		w.queued.set(slot)
		w.pending.Add(1)
		w.queue <- slot
	}
	claimed := map[int]time.Time{}
	for slot := range w.ring.used.without(&w.ring.ready) {
		if since, ok := w.claimed[slot]; !ok || w.queued.has(slot) {
			claimed[slot] = time.Now()
		} else if time.Since(since) < abandoned {
			claimed[slot] = since
		} else {
			w.ring.free(w.file, slot)
		}
	}
	w.claimed = claimed
	return found
}

func (w *watcher) count() {
	for id := range min(int(w.ring.entryCount.Load()), maxEntries) {
		for side := range 2 {
			for reason, skipped := range [...]string{"", SkipNotSampled, SkipQueueFull, SkipTooLarge} {
				if counter := &w.ring.entries[id].unrecorded[side][reason]; counter.Load() != 0 {
					w.declareOne(id)
					w.link.send(Report{Counts: &Counts{ID: id, Calls: int64(counter.Swap(0)), GoAnswered: side == 1, Skipped: skipped}})
				}
			}
		}
	}
}

// handle reports one record. With no gateway to tell, it runs nothing.
func (w *watcher) handle(slot int) {
	if !w.link.connected() {
		return
	}
	r, err := w.library.readRecord(w.ring.read(w.file, slot))
	e, f, ok := w.entry(r.ID)
	if err != nil || !ok {
		return
	}
	switch {
	case e.writes != 0:
		r.compared = false
	case r.FellBack && !r.compared:
		r.Skipped = SkipGoFailed
	case !r.compared:
		r.Skipped = SkipNotSampled
	case !r.awaitsGo():
	case w.ring.running.has(slot):
		r.Go = &Answer{Failed: "Go's process ended during the call; see the host's stderr"}
	case w.hung.Load() >= maxInFlight:
		r.compared, r.Skipped = false, SkipGoBusy
	default:
		w.ring.running.set(slot)
		w.run(r, e.function)
	}
	if r.show(f) == nil {
		w.declareOne(r.ID)
		w.link.send(Report{Call: &r.Trial})
	}
}

// run gives Go a copy of the record, which it may keep for ever.
func (w *watcher) run(r *record, function uint32) {
	own, done, timer := *r, make(chan struct{}), time.NewTimer(patience)
	defer timer.Stop()
	go func() {
		defer close(done)
		own.Go = &Answer{Failed: "the function called runtime.Goexit"}
		own.runGo(function)
	}()
	select {
	case <-done:
		*r = own
	case <-timer.C:
		r.Go = &Answer{Took: int64(patience), Failed: "no answer within " + patience.String()}
		w.hung.Add(1)
		go func() {
			<-done
			w.hung.Add(-1)
		}()
	}
}

func (w *watcher) rerun(asked Rerun) Answer {
	e, f, ok := w.entry(asked.ID)
	if !ok || e.writes != 0 {
		return Answer{Failed: "only a function without effect is run again"}
	}
	r := &record{Trial: Trial{Form: asked.Form}, library: w.library, compared: true}
	var tree compare.Tree
	err := tree.ParseJSON(asked.Arguments)
	if err == nil {
		err = w.library.try(message{}, func(c *Call) {
			if f.Context {
				c.PutInt(int64(patience))
			}
			c.putShownFields(f.Params, tree.Root())
			r.arguments = &c.out
		})
	}
	if err == nil {
		w.run(r, e.function)
		err = r.showGo(f)
	}
	if err != nil {
		return Answer{Unfit: err.Error()}
	}
	return *r.Go
}
