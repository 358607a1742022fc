package load

import (
	"math"
	"sync"
	"time"

	"graft/internal/message"
	"graft/internal/sock"
)

const (
	// tick is the pacer's shortest sleep. Between ticks, a worker that has finished takes what is due by itself.
	tick = 100 * time.Microsecond
	// growth is how many connections the pacer opens in a tick. After a pause of its own, those that it has catch up sooner
	// than a crowd of new ones would.
	growth = 16
	// breather keeps a closed loop from spinning on a target that refuses connections.
	breather = 10 * time.Millisecond
)

// Step is the load of one Run: a Rate a second on a schedule, or else a Concurrency in a closed loop.
type Step struct {
	Rate, Concurrency int
	Length            time.Duration
	// Slices is how many parts the Tally has; at least 1.
	Slices int
}

// Run is a Step under way.
type Run struct {
	g          *Generator
	step       Step
	start, end time.Duration
	total      int64   // requests on the schedule
	interval   float64 // between them, in nanoseconds
	working    sync.WaitGroup
	done       chan struct{}

	mu        sync.Mutex // also guards the Generator's spare, cursor and answered
	next      int64      // the oldest request not yet begun
	workers   int
	idle      []chan ticket // of workers that wait, the latest last
	fullSince time.Duration // since when every connection allowed has been busy; 0 if one is free
	over      bool          // no more requests will be begun
	tally     *Tally
	fastest   time.Duration // of the right replies
	lastRight time.Duration
}

// ticket is one request for a worker. The zero value tells it to end.
type ticket struct {
	req         *Request
	due, queued time.Duration
}

// Start begins a Run. The one before must be done.
func (g *Generator) Start(step Step) (*Run, error) {
	r := &Run{g: g, step: step, tally: NewTally(), done: make(chan struct{}), fastest: math.MaxInt64}
	for range step.Slices {
		r.tally.Slices = append(r.tally.Slices, Slice{Latency: newTimes(2)})
	}
	alarm, err := newAlarm()
	if err != nil {
		return nil, err
	}
	go func() {
		defer close(r.done)
		defer alarm.close()
		r.start = sock.Now()
		r.end = r.start + step.Length
		if step.Rate > 0 {
			r.pace(alarm)
		} else {
			r.loop()
		}
		r.working.Wait()
		r.tally.Span = r.span()
	}()
	return r, nil
}

// Done is closed when every request has ended, or been abandoned because the Generator's context has.
func (r *Run) Done() <-chan struct{} { return r.done }

// Tally waits until the Run is done.
func (r *Run) Tally() *Tally {
	<-r.done
	return r.tally
}

// Progress returns the figures so far.
func (r *Run) Progress() (ended, failed int64, p99 time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.tally.Latency.Count(), r.tally.Failed(), r.tally.Latency.At(99)
}

func (r *Run) span() time.Duration {
	last := r.lastRight
	if r.step.Rate > 0 && last > 0 {
		last -= r.fastest // the first reply took at least as long to come, so a steady delay costs no throughput
	}
	return max(min(r.end, sock.Now()), last) - r.start
}

func (r *Run) due(i int64) time.Duration { return r.start + time.Duration(float64(i)*r.interval) }

// pace hands each request to a worker when it is due.
func (r *Run) pace(alarm *alarm) {
	r.interval = float64(time.Second) / float64(r.step.Rate)
	r.total = max(int64(math.Round(r.step.Length.Seconds()*float64(r.step.Rate))), 1)
	for r.g.ctx.Err() == nil {
		wait, more := r.dispatch()
		if !more && wait <= 0 {
			break
		}
		alarm.sleep(min(max(wait, tick), 50*time.Millisecond))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.over = true
	for _, tickets := range r.idle {
		tickets <- ticket{}
	}
}

// dispatch begins what is due. It returns the time until the next request, or until the Run's end if there are no more.
func (r *Run) dispatch() (wait time.Duration, more bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := sock.Now()
	r.giveUp(now)
	for opened := 0; r.isDue(now) && opened < growth; {
		switch n := len(r.idle) - 1; {
		case n >= 0:
			r.idle[n] <- r.take(now)
			r.idle = r.idle[:n]
		case r.workers < r.g.Connections && (len(r.g.spare) > 0 || r.mayGreet()):
			if r.workers++; len(r.g.spare) == 0 {
				opened++
			}
			c, first := r.g.takeCaller(), r.take(now)
			r.working.Go(func() { r.work(c, first) })
		default:
			if r.fullSince == 0 {
				r.fullSince = now
			}
			return 5 * tick, true
		}
	}
	if r.next == r.total {
		return r.end - now, false
	}
	return r.due(r.next) - now, true
}

// mayGreet lets the connections at most double while their TLS handshakes are under way. Otherwise each request that came due
// during a handshake would begin another, and slow all of them further.
func (r *Run) mayGreet() bool {
	return int(r.g.greeting.Load()) < max(growth, r.workers/2)
}

func (r *Run) isDue(now time.Duration) bool { return r.next < r.total && r.due(r.next) <= now }

func (r *Run) take(now time.Duration) ticket {
	t := ticket{req: r.g.nextRequest(), due: r.due(r.next)}
	if r.next++; r.fullSince > 0 {
		t.queued = now - max(r.fullSince, t.due)
		r.tally.Queued++
	}
	return t
}

// giveUp counts the requests that are too late to send. At high rates it takes a millisecond's worth at a time.
func (r *Run) giveUp(now time.Duration) {
	for r.next < r.total && (now > r.due(r.next)+r.g.Timeout || now > r.end+r.g.Grace) {
		due, n := r.due(r.next), min(int64(r.step.Rate/1000+1), r.total-r.next)
		lag := now - due
		if r.fullSince > 0 {
			lag = r.fullSince - due
			r.tally.Queued += n
		}
		r.tally.Lag.add(lag, n)
		r.count(outcome{kind: Unsent, cause: causeLate}, due, now, n)
		r.next += n
	}
}

// work makes one request after another on a schedule.
func (r *Run) work(c caller, t ticket) {
	tickets := make(chan ticket, 1)
	for t.req != nil {
		began := sock.Now()
		o := c.call(t.req)
		r.mu.Lock()
		now := sock.Now()
		r.record(c, o, t, began, now)
		t = ticket{}
		wait := false
		switch {
		case r.over || o.kind != Right && r.g.ctx.Err() != nil:
		case r.isDue(now):
			t = r.take(now)
		default:
			r.idle, r.fullSince, wait = append(r.idle, tickets), 0, true
		}
		r.mu.Unlock()
		if wait {
			t = <-tickets
		}
	}
	r.keep(c)
}

// loop keeps a fixed number of requests in flight.
func (r *Run) loop() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for range r.step.Concurrency {
		c, req := r.g.takeCaller(), r.g.nextRequest()
		r.working.Go(func() {
			defer r.keep(c)
			for began := sock.Now(); began < r.end; began = sock.Now() {
				o := c.call(req)
				now := sock.Now()
				r.mu.Lock()
				r.record(c, o, ticket{req: req, due: began}, began, now)
				req = r.g.nextRequest()
				r.mu.Unlock()
				if o.kind != Right && r.g.ctx.Err() != nil {
					return
				}
				if o.kind == Broken || o.kind == Unsent {
					time.Sleep(breather)
				}
			}
		})
	}
}

func (r *Run) keep(c caller) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.g.spare = append(r.g.spare, c)
}

func (r *Run) record(c caller, o outcome, t ticket, began, now time.Duration) {
	if o.kind != Right && r.g.ctx.Err() != nil {
		return // abandoned, through no fault of the target
	}
	r.tally.Service.add(now-began, 1)
	r.tally.Lag.add(began-t.due-t.queued, 1)
	r.count(o, t.due, now, 1)
	if o.resent {
		r.tally.Resent++
	}
	if o.kind == Right {
		r.tally.Bytes += c.received()
		if r.g.answered == nil && message.IsRead(t.req.Method) {
			r.g.answered = t.req
		}
		r.fastest, r.lastRight = min(r.fastest, now-t.due), max(r.lastRight, now)
		if now < r.end {
			r.slice(now).Right++
		}
	}
}

func (r *Run) count(o outcome, due, now time.Duration, n int64) {
	slice := r.slice(due)
	slice.Latency.add(now-due, n)
	r.tally.Latency.add(now-due, n)
	if r.tally.Ended[o.kind] += n; o.kind != Right {
		slice.Failed += n
		r.tally.blame(o.cause, n)
	}
}

func (r *Run) slice(at time.Duration) *Slice {
	n := r.step.Slices
	return &r.tally.Slices[min(int((at-r.start)*time.Duration(n)/r.step.Length), n-1)]
}
