package gateway

import (
	"cmp"
	"context"
	"errors"
	"hash/maphash"
	"io"
	"log/slog"
	"net/http"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"graft/internal/body"
	"graft/internal/config"
	"graft/internal/message"
	"graft/internal/migration"
	"graft/internal/sock"
	"graft/internal/stage"
	"graft/internal/upstream"
)

// Limits on extra calls, for each upstream.
const (
	maxQueued = 1024
	// goCalls may be in flight to a Go upstream. Each legacy server, whose workers are few, gets one.
	goCalls = 64
	// preforkCalls may be in flight to legacy servers that register themselves, and so cannot be counted beforehand.
	preforkCalls = 16
	// stopComparing is how long extra calls may go on once the last client has been served.
	stopComparing = time.Second
)

// comparing is what all lanes share.
type comparing struct {
	log     *slog.Logger
	memory  atomic.Int64
	pairs   sync.Pool
	writes  writes
	running sync.WaitGroup
	// comparers are lent for one comparison. There are few, since comparing takes processors from clients' requests,
	// and each keeps the memory that its largest comparison needed.
	comparers chan *body.Comparer

	stopped context.Context
	cancel  context.CancelFunc
}

func (c *comparing) init(log *slog.Logger) {
	c.log, c.comparers = log, make(chan *body.Comparer, max(1, runtime.GOMAXPROCS(0)/2))
	for range cap(c.comparers) {
		c.comparers <- new(body.Comparer)
	}
	c.stopped, c.cancel = context.WithCancel(context.Background())
}

func (c *comparing) newPair() *pair {
	if p, ok := c.pairs.Get().(*pair); ok {
		return p
	}
	p := &pair{comparing: c}
	p.Segments = p.segments
	return p
}

// stop returns when every pair has its outcome. All lanes must be retired.
func (c *comparing) stop(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, stopComparing)
	defer cancel()
	context.AfterFunc(ctx, c.cancel)
	c.running.Wait()
}

// lane makes the extra calls to one upstream, as one side of its migrations. It has connections of its own, so that no
// client waits for one.
type lane struct {
	workers[*pair]
	comparing *comparing
	side      stage.Side
	prefork   bool // a call takes up one of a few workers
	pool      *upstream.Pool
	trouble   *trouble
}

// newLane takes the settings of the pool that clients' requests use.
func newLane(c *comparing, u *config.Upstream, settings upstream.Settings, side stage.Side, t *trouble) *lane {
	// That pool does the health checks, and the queue is what bounds extra calls.
	settings.Health, settings.MaxRequests = upstream.Health{}, 0
	// An idle connection can pin a worker of a prefork server, and so keep a client waiting.
	prefork := side == stage.LegacySide || u.MaxConnections > 0
	settings.KeepAlive = u.KeepAlive && !prefork
	settings.MaxConnections = u.ExtraCalls
	unknownServers := goCalls
	if prefork {
		settings.MaxConnections, unknownServers = cmp.Or(u.ExtraCalls, 1), preforkCalls
	}
	l := &lane{comparing: c, side: side, prefork: prefork, pool: upstream.NewPool(settings), trouble: t}
	l.workers = workers[*pair]{
		hire: l.hire, running: &c.running, room: maxQueued,
		limit: cmp.Or(settings.MaxConnections*len(settings.Servers), unknownServers),
	}
	return l
}

// add takes over a pair, unless the queue is full.
func (l *lane) add(p *pair) bool {
	p.queued = sock.Now()
	return l.dispatch(p)
}

// extraCaller is a lane's worker.
type extraCaller struct {
	*lane
	call    upstream.Call
	upload  upstream.Upload
	options upstream.Options
	unwatch func() bool
	took    time.Duration // until the last answer began

	// overdue counts the skip of current, whose call goes on, and then tells counted.
	overdue *time.Timer
	current *pair
	counted chan struct{}
	timing  bool
}

func (l *lane) hire() worker[*pair] {
	e := &extraCaller{lane: l, counted: make(chan struct{}, 1)}
	e.unwatch = context.AfterFunc(l.comparing.stopped, e.call.Cancel)
	return e
}

func (e *extraCaller) end() { e.unwatch() }

// do is phase 8.
func (e *extraCaller) do(p *pair) (fit bool) {
	handed := false
	defer func() {
		if cause := recover(); cause != nil {
			e.call.Close()
			e.comparing.log.Error("a comparison panicked; please report this", "cause", cause, "stack", string(debug.Stack()))
			if p.unwatch(); !e.wasOverdue() && p.job < trying {
				p.skip(migration.SkipInternal)
			}
		}
		if !handed {
			p.release()
		}
	}()
	if p.job >= trying {
		e.consult(p)
		return true
	}
	skip, err := e.complete(p)
	if e.wasOverdue() {
		return true
	}
	if err == nil && skip == "" && e.side == stage.GoSide && p.Go.Head.Status == p.moving.config.Declines {
		skip = migration.SkipDeclined
	}
	if err == nil && skip == "" && !p.hasBoth {
		noteAnswer(&p.judged, p.moving, e.side, &p.capture(e.side).Head, e.took)
	}
	switch {
	case err != nil:
		e.failed(p, err)
	case skip != "":
		p.skip(skip)
	case p.job == reading:
		p.job = completing
		if handed = p.laneTo(stage.LegacySide).add(p); !handed {
			p.skip(migration.SkipQueueFull)
		}
	default:
		handed = e.comparing.compare(p) && p.askAgain()
	}
	return true
}

var errOverdue = errors.New("no answer within the migration's timeout")

// outwait has p skipped at its timeout, and returns how long the call may go on. A prefork worker stays busy when its
// caller hangs up, so giving up the slot at the timeout would let extra calls pile up on every worker.
func (e *extraCaller) outwait(p *pair, timeout time.Duration) time.Duration {
	if !e.prefork || p.route.Timeout <= timeout {
		return timeout
	}
	e.current, e.timing = p, true
	if e.overdue != nil {
		e.overdue.Reset(timeout)
	} else {
		e.overdue = time.AfterFunc(timeout, func() {
			e.failed(e.current, &upstream.Failure{Fault: upstream.Silent, Server: e.pool.Settings().Name, Err: errOverdue})
			e.counted <- struct{}{}
		})
	}
	return p.route.Timeout
}

// wasOverdue undoes outwait, and reports whether the pair has been counted.
func (e *extraCaller) wasOverdue() bool {
	overdue := e.timing && !e.overdue.Stop()
	if e.timing = false; overdue {
		<-e.counted
	}
	return overdue
}

// complete gets the answer that p lacks, or returns why it did not or how the call failed.
func (e *extraCaller) complete(p *pair) (migration.Skip, error) {
	skip := e.late(p)
	if skip == "" && p.job == reading {
		skip = p.aim()
	}
	if skip != "" || p.hasBoth {
		return skip, nil
	}
	return e.fetch(p, p.capture(e.side), e.outwait(p, p.moving.config.Timeout))
}

// skipMoved is counted only in a period that has ended, so it is not among the reasons that a status shows.
const skipMoved migration.Skip = "moved"

// late returns why it is too late for a call, if it is. A move to a stage that compares, as a rollback is, ends none:
// what waits may be the sample that explains it.
func (e *extraCaller) late(p *pair) migration.Skip {
	switch {
	case e.comparing.stopped.Err() != nil:
		return migration.SkipStopped
	case p.hasBoth && p.job == completing: // it needs no call
	case !p.moving.Period().Stage.Compares():
		return skipMoved
	case sock.Now()-p.queued > p.moving.config.Timeout:
		return migration.SkipQueueSlow
	}
	return ""
}

// fetch sends p's request, and keeps the answer.
func (e *extraCaller) fetch(p *pair, answer *body.Capture, timeout time.Duration) (migration.Skip, error) {
	req, fields := &p.Request, len(p.Request.Header)
	if p.Mark != "" {
		req.Header = append(req.Header, message.Field{Name: p.moving.mark, Value: body.MarkValue})
	}
	e.upload.ResetTo(p.RequestBody, p.trailer)
	defer e.upload.Wait()
	defer e.call.Close()
	began := sock.Now()
	if e.side == stage.GoSide && !e.timing {
		p.watch(nil)
	}
	e.options = upstream.Options{Timeout: timeout, Total: true, Harmless: true, Twin: true}
	failure := e.call.Do(e.pool, req, &e.upload, &e.options)
	p.unwatch()
	req.Header = req.Header[:fields]
	if failure != nil {
		return "", failure
	}
	e.took = sock.Now() - began
	answer.Reset(&e.call.Response)
	for {
		piece, err := e.call.Next()
		switch {
		case errors.Is(err, io.EOF):
			answer.SetTrailer(e.call.Trailer())
			return "", nil
		case err != nil:
			return "", err
		case !p.keep(answer, piece):
			return migration.SkipMemory, nil
		}
	}
}

func (e *extraCaller) failed(p *pair, err error) {
	if e.comparing.stopped.Err() != nil {
		p.skip(migration.SkipStopped)
		return
	}
	e.trouble.note(err)
	if e.side == stage.GoSide && serverFailed(err) {
		p.period.GoFailed(p.endpoint)
	}
	noteError(&p.judged, e.side, err)
	p.quietRead()
	p.period.Observe(&p.judged)
	p.skip(skipFor(e.side, err))
}

// compare counts a whole pair as compared, or as skipped if it cannot be. It reports whether legacy should be asked again.
func (c *comparing) compare(p *pair) (try bool) {
	isRead := p.back.number != 0
	if isRead && c.writes.at(&p.back.path).Load() > p.back.number {
		p.skip(migration.SkipOverwritten)
		return false
	}
	if err := c.differ(p); err != nil {
		p.quietRead()
		p.period.Observe(&p.judged)
		p.skip(migration.SkipTooLarge)
		return false
	}
	call := migration.Call{
		Endpoint: p.endpoint, Subject: maphash.Bytes(callSeed, p.rawPath), Outcome: &p.judged,
		Succeeded: max(p.Legacy.Head.Status, p.Go.Head.Status) < http.StatusBadRequest,
	}
	if isRead {
		call.Succeeded = p.weighRead()
		p.quietRead()
	}
	call.Noise, try = c.sift(p)
	p.moving.Compared(p.period, call, p.differences, p)
	return try
}

func (c *comparing) differ(p *pair) (err error) {
	comparer := <-c.comparers
	defer func() { c.comparers <- comparer }()
	p.differences, err = comparer.Compare(&p.Pair, p.moving.config.Compiled, p.plan.Redactor)
	return err
}
