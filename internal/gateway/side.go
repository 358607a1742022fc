package gateway

import (
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"time"

	"graft/internal/body"
	"graft/internal/config"
	"graft/internal/message"
	"graft/internal/migration"
	"graft/internal/route"
	"graft/internal/stage"
	"graft/internal/upstream"
)

// movingCall is what an exchange knows of its call on a moving route.
type movingCall struct {
	moving *moving
	period *migration.Period
	skip   migration.Skip // why the request is not compared, if it is eligible
	pair   *pair          // x.pair, even once that has been dropped

	// Of the latest request that was sent.
	side    stage.Side
	sent    time.Duration
	watched bool
}

// migrate is phase 5 on a moving route, and begins phase 6.
func (x *exchange) migrate(m *moving) {
	period, harmless := m.Period(), x.options.Harmless
	key := x.findKey(&m.config.Key)
	side := x.choose(m, period.Stage, key)
	x.beginOutcome(key)
	var skip migration.Skip
	if harmless && period.Stage.Compares() {
		skip = x.beginPair(m, period, side)
	} else if !harmless {
		skip = x.beginWrite(m, period, side)
	}
	x.moved = movingCall{moving: m, period: period, skip: skip, pair: x.pair}
	x.sendToSide(side)
	x.then = (*exchange).answerMoving
}

// answerMoving is the rest of phase 6 and phase 7 on a moving route, and hands the answer on to phase 8.
func (x *exchange) answerMoving() {
	c, harmless := &x.moved, x.options.Harmless
	m, period, skip, p, side := c.moving, c.period, c.skip, c.pair, c.side
	failure := x.receiveFromSide()
	if side == stage.GoSide && failure == nil && x.declined(m) {
		side = stage.LegacySide
		x.sendToSide(side)
		failure = x.receiveFromSide()
	}
	covered := side == stage.GoSide && period.Stage != stage.Done
	if covered && harmless && failure == nil {
		if failure = x.awaitBody(); failure != nil {
			noteError(&x.judged, side, failure)
		}
	}
	goFailed := side == stage.GoSide && failure != nil && serverFailed(failure)
	fallback := covered && x.fallBack(failure)
	if fallback {
		side = stage.LegacySide
		x.sendToSide(side)
		failure = x.receiveFromSide()
	}
	*c = movingCall{}
	period.Answered(side, fallback)
	x.side = side.String()

	err := x.answer(failure)
	x.endpoint = m.namer.Append(x.endpoint[:0], x.request.Method, &x.route.Rule, &x.path, x)
	if err != nil {
		noteError(&x.judged, side, err)
		x.judged.Abandoned = p != nil && harmless && !fallback && side == stage.LegacySide && serverFailed(err)
	}
	x.judged.Continued = x.pair != nil && harmless
	period.Served(x.endpoint, !harmless, side, &x.judged)
	if goFailed || side == stage.GoSide && err != nil && serverFailed(err) {
		period.GoFailed(x.endpoint)
	}
	if p != nil && (x.pair == nil || !x.finishPair(side, err)) {
		skip = p.dropped
		p.release()
	}
	if skip != "" {
		period.SkippedAt(x.endpoint, skip)
	}
}

// awaitBody waits for the first byte of a body that Go has promised, since until then legacy can still answer. A body
// of unknown length may be a stream, whose head must not wait.
func (x *exchange) awaitBody() *upstream.Failure {
	resp := &x.call.Response
	if resp.Length <= 0 || resp.Status < http.StatusOK || resp.Status >= http.StatusInternalServerError {
		return nil
	}
	return x.noted(x.call.Await())
}

// serverFailed reports whether an error is the server's doing, rather than the caller's or graft's own.
func serverFailed(err error) bool {
	var failure *upstream.Failure
	return errors.As(err, &failure) && failure.Fault != upstream.Caller && failure.Fault != upstream.Busy
}

// Found implements route.Witness.
func (x *exchange) Found() bool { return x.status != http.StatusNotFound }

// Secret implements route.Witness.
func (x *exchange) Secret() (secret [route.MaxDepth]bool) {
	content, _, _ := x.upload.Whole()
	seen := &body.Pair{
		Request: x.request, RequestBody: content,
		Segments: func(name string) [][]byte { return namedSegments(x.route, &x.path, name) },
	}
	if x.pair != nil {
		seen.Legacy = *x.pair.answer()
	}
	x.plan.Redactor.FindSecret(seen, secret[:min(x.path.Len(), len(secret))], x.path.Segment)
	return secret
}

// choose is phase 5.
func (x *exchange) choose(m *moving, at stage.Stage, key []byte) stage.Side {
	// Agreeing on GET proves nothing about POST, so a write moves only if its route says so.
	if !x.options.Harmless && !x.listed() {
		return stage.LegacySide
	}
	side := at.Side(key, m.Name())
	// A flag only narrows a share. So Go never answers where the guard is off, and a rollback overrides the flag.
	if side == stage.GoSide && m.config.Flag != "" && at != stage.Done && !x.flagPicks(m.config, key) {
		return stage.LegacySide
	}
	return side
}

// listed reports whether the route lists the request's method, and any that the request asks to be taken for.
func (x *exchange) listed() bool {
	if !x.route.Lists(x.request.Method) {
		return false
	}
	override := x.override()
	return override == nil || slices.ContainsFunc(x.route.Methods, func(m string) bool { return message.EqualFold(override, m) })
}

func (x *exchange) findKey(key *config.Key) []byte {
	x.key = x.key[:0]
	return x.find(key)
}

// find returns a value of the request. What it has to build goes at the end of x.key, and leaves earlier values as they are.
func (x *exchange) find(key *config.Key) []byte {
	start := len(x.key)
	switch key.Source {
	case config.KeyHeader:
		return x.request.Header.Get(key.Name)
	case config.KeySegment:
		return x.path.Segment(x.route.KeyAt)
	case config.KeyCookie:
		for name, value := range x.request.Header.Cookies() {
			if string(name) == key.Name {
				return value
			}
		}
		return nil
	case config.KeyClaim:
		return x.claim(key.Name)
	case config.KeyQuery:
		x.key = message.QueryValue(x.key, x.request.Query(), key.Name)
	default:
		x.key = x.appendCaller(x.key)
	}
	return x.key[start:]
}

// fallBack reports whether legacy is to answer in Go's place, and if so ends the call to Go. It is when Go gave no
// answer or a 5xx, provided that the request has no effect or never reached Go.
func (x *exchange) fallBack(failure *upstream.Failure) bool {
	if failure != nil {
		if failure.Fault == upstream.Caller || failure.Sent && !x.options.Harmless || !x.upload.Rewind() {
			return false
		}
		x.dropPair(skipFor(stage.GoSide, failure))
		return true
	}
	if x.call.Response.Status < http.StatusInternalServerError || !x.options.Harmless || !x.upload.Rewind() {
		return false
	}
	// The client must not wait for the rest of an error page, so only what has arrived is kept for comparing.
	p, whole := x.pair, false
	if p != nil {
		p.Go.Reset(&x.call.Response)
	}
	for x.call.Ready() {
		piece, err := x.call.Next()
		if whole = errors.Is(err, io.EOF); err != nil || p != nil && !p.keep(&p.Go, piece) {
			break
		}
	}
	if p != nil {
		p.side, p.hasBoth, p.goPartial = stage.LegacySide, true, !whole
		if whole {
			p.Go.SetTrailer(x.call.Trailer())
		}
	}
	x.call.Close()
	return true
}

// beginPair counts an eligible request, and sets x.pair or counts and returns why not.
func (x *exchange) beginPair(m *moving, period *migration.Period, side stage.Side) (skip migration.Skip) {
	period.Eligible()
	l := x.plan.side(x.route, side.Other()).lanes[side.Other()]
	switch {
	case m.config.Sample < stage.Buckets && rand.IntN(stage.Buckets) >= m.config.Sample:
		skip = migration.SkipSample
	case x.request.Upgrade:
		skip = migration.SkipStream
	case x.request.Length > maxKeptRequest && x.options.Harmless:
		skip = migration.SkipTooLarge
	case l.full():
		skip = migration.SkipQueueFull
	default:
		x.pair = x.gateway.comparing.newPair()
		x.pair.plan, x.pair.route, x.pair.moving, x.pair.period, x.pair.side, x.pair.lane = x.plan, x.route, m, period, side, l
		x.options.Twin = true
		return ""
	}
	period.Skip(skip)
	return skip
}

// finishPair hands x.pair on to phase 8, or drops it.
func (x *exchange) finishPair(side stage.Side, err error) (handed bool) {
	p := x.pair
	content, trailer, whole := x.upload.Whole()
	if p.job == reading { // the read has no body
		content, trailer, whole = nil, nil, true
	}
	switch {
	case err != nil:
		x.dropPair(skipFor(side, err))
	case p.job == reading && x.status >= http.StatusBadRequest:
		x.dropPair(migration.SkipRefused)
	case !x.upload.Read():
		x.dropPair(migration.SkipCaller)
	case !whole:
		x.dropPair(migration.SkipTooLarge)
	case p.goPartial && p.Go.Head.Status == p.Legacy.Head.Status:
		x.dropPair(migration.SkipGoError)
	case !p.keepRequest(x, content, trailer):
		x.dropPair(migration.SkipMemory)
	case !p.lane.add(p):
		x.dropPair(migration.SkipQueueFull)
	}
	handed, x.pair = x.pair != nil, nil
	return handed
}

// dropPair gives up comparing this request, if it was to be compared. answerMoving still has to release the pair.
func (x *exchange) dropPair(reason migration.Skip) {
	if x.pair != nil {
		x.pair.period.Skip(reason)
		x.pair.empty()
		x.pair.dropped = reason
		x.pair = nil
	}
}

// skipFor returns why an error in a call to one side leaves nothing to compare.
func skipFor(side stage.Side, err error) migration.Skip {
	var failure *upstream.Failure
	if !errors.As(err, &failure) || failure.Fault == upstream.Caller {
		return migration.SkipCaller
	}
	return migration.SkipFailed(side, failure.Fault == upstream.Silent)
}
