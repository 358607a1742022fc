package gateway

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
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
	// stopComparing is how long extra calls may go on once the last client has been served.
	stopComparing = time.Second
)

// comparing is what all lanes share.
type comparing struct {
	log     *slog.Logger
	memory  atomic.Int64
	pairs   sync.Pool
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
	pool      *upstream.Pool
	trouble   *trouble
}

func newLane(c *comparing, u *config.Upstream, side stage.Side, t *trouble) *lane {
	settings := u.Settings
	// An idle connection can pin a worker of a prefork server, and so keep a client waiting.
	prefork := side == stage.LegacySide || u.MaxConnections > 0
	settings.KeepAlive = u.KeepAlive && !prefork
	settings.MaxConnections = u.ExtraCalls
	if prefork {
		settings.MaxConnections = cmp.Or(u.ExtraCalls, 1)
	}
	l := &lane{comparing: c, side: side, pool: upstream.NewPool(settings), trouble: t}
	l.workers = workers[*pair]{
		hire: l.hire, running: &c.running, room: maxQueued,
		limit: cmp.Or(settings.MaxConnections*len(u.Servers), goCalls),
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
	unwatch func() bool
}

func (l *lane) hire() worker[*pair] {
	e := &extraCaller{lane: l}
	e.unwatch = context.AfterFunc(l.comparing.stopped, e.call.Cancel)
	return e
}

func (e *extraCaller) end() { e.unwatch() }

// do is stage 8.
func (e *extraCaller) do(p *pair) (fit bool) {
	skip := migration.SkipInternal
	defer func() {
		if cause := recover(); cause != nil {
			e.call.Close()
			e.comparing.log.Error("a comparison panicked; please report this", "cause", cause, "stack", string(debug.Stack()))
		}
		if skip != "" {
			p.period.Skip(skip)
		}
		p.release()
	}()
	if failed := e.complete(p); failed != "" {
		skip = failed
	} else {
		skip = e.comparing.compare(p)
	}
	return true
}

// complete gets the answer that p lacks, or returns why it could not.
func (e *extraCaller) complete(p *pair) migration.Skip {
	timeout := p.moving.config.Timeout
	switch {
	case e.comparing.stopped.Err() != nil:
		return migration.SkipStopped
	case p.hasBoth:
		return ""
	case sock.Now()-p.queued > timeout:
		return migration.SkipQueueSlow
	}
	req, fields := &p.Request, len(p.Request.Header)
	if p.Mark != "" {
		req.Header = append(req.Header, message.Field{Name: p.moving.mark, Value: body.MarkValue})
	}
	e.upload.ResetTo(p.RequestBody, p.trailer)
	defer e.upload.Wait()
	defer e.call.Close()
	failure := e.call.Do(e.pool, req, &e.upload, &upstream.Options{Timeout: timeout, Total: true, Harmless: true, Twin: true})
	req.Header = req.Header[:fields]
	if failure != nil {
		return e.failed(p, failure)
	}
	answer := p.capture(e.side)
	answer.Reset(&e.call.Response)
	for {
		piece, err := e.call.Next()
		switch {
		case errors.Is(err, io.EOF):
			answer.SetTrailer(e.call.Trailer())
			return ""
		case err != nil:
			return e.failed(p, err)
		case !p.keep(answer, piece):
			return migration.SkipMemory
		}
	}
}

func (e *extraCaller) failed(p *pair, err error) migration.Skip {
	if e.comparing.stopped.Err() != nil {
		return migration.SkipStopped
	}
	e.trouble.note(err)
	if e.side == stage.GoSide {
		p.period.GoFailed(p.endpoint)
	}
	return skipFor(e.side, err)
}

// compare counts a whole pair as compared, or returns why it could not be.
func (c *comparing) compare(p *pair) migration.Skip {
	if err := c.differ(p); err != nil {
		return migration.SkipTooLarge
	}
	p.moving.Compared(p.period, p.endpoint, p.differences, p)
	return ""
}

func (c *comparing) differ(p *pair) (err error) {
	comparer := <-c.comparers
	defer func() { c.comparers <- comparer }()
	p.differences, err = comparer.Compare(&p.Pair, p.moving.config.Compiled, p.plan.Redactor)
	return err
}
