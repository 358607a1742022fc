package gateway

import (
	"errors"
	"io"
	"math/rand/v2"
	"net/http"

	"graft/internal/body"
	"graft/internal/config"
	"graft/internal/message"
	"graft/internal/migration"
	"graft/internal/stage"
	"graft/internal/upstream"
)

// migrate is stages 5 to 7 on a moving route, and hands the answer on to stage 8.
func (x *exchange) migrate(m *moving) {
	period, harmless := m.Period(), x.options.Harmless
	side := x.choose(m, period.Stage)
	if harmless && period.Stage.Compares() {
		x.beginPair(m, period, side)
	}

	failure := x.send(x.plan.side(x.route, side))
	goFailed := side == stage.GoSide && failure != nil && failure.Fault != upstream.Caller
	fallback := side == stage.GoSide && period.Stage != stage.Done && x.fallBack(failure)
	if fallback {
		side = stage.LegacySide
		failure = x.send(x.plan.side(x.route, side))
	}
	period.Answered(side, fallback)
	x.side = side.String()

	err := x.answer(failure)
	x.endpoint = m.namer.Append(x.endpoint[:0], x.request.Method, &x.route.Rule, &x.path, x)
	period.Seen(x.endpoint, !harmless)
	if goFailed {
		period.GoFailed(x.endpoint)
	}
	if x.pair != nil {
		x.finishPair(side, err)
	}
}

// Found implements route.Witness.
func (x *exchange) Found() bool { return x.status != http.StatusNotFound }

// IsSecret implements route.Witness.
func (x *exchange) IsSecret(segment []byte) bool {
	content, _, _ := x.upload.Whole()
	return x.plan.Redactor.IsSecret(&body.Pair{
		Request: x.request, RequestBody: content,
		Segments: func(name string) [][]byte { return namedSegments(x.route, &x.path, name) },
	}, segment)
}

// choose is stage 5.
func (x *exchange) choose(m *moving, at stage.Stage) stage.Side {
	// Agreeing on GET proves nothing about POST, so a write moves only if its route says so.
	if !x.options.Harmless && !x.route.Lists(x.request.Method) {
		return stage.LegacySide
	}
	var key []byte
	if at.Splits() {
		key = x.findKey(&m.config.Key)
	}
	return at.Side(key, m.Name())
}

func (x *exchange) findKey(key *config.Key) []byte {
	switch key.Source {
	case config.KeyHeader:
		return x.request.Header.Get(key.Name)
	case config.KeyCookie:
		for name, value := range x.request.Header.Cookies() {
			if string(name) == key.Name {
				return value
			}
		}
		return nil
	case config.KeyQuery:
		x.key = message.QueryValue(x.key[:0], x.request.Query(), key.Name)
	default:
		x.key = x.appendCaller(x.key[:0])
	}
	return x.key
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

// beginPair counts an eligible request, and sets x.pair if it is to be compared.
func (x *exchange) beginPair(m *moving, period *migration.Period, side stage.Side) {
	period.Eligible()
	l := x.plan.side(x.route, side.Other()).lanes[side.Other()]
	switch {
	case m.config.Sample < stage.Buckets && rand.IntN(stage.Buckets) >= m.config.Sample:
		period.Skip(migration.SkipSample)
	case x.request.Upgrade:
		period.Skip(migration.SkipStream)
	case x.request.Length > maxKeptRequest:
		period.Skip(migration.SkipTooLarge)
	case l.full():
		period.Skip(migration.SkipQueueFull)
	default:
		x.pair = x.gateway.comparing.newPair()
		x.pair.plan, x.pair.route, x.pair.moving, x.pair.period, x.pair.side, x.pair.lane = x.plan, x.route, m, period, side, l
		x.options.Twin = true
	}
}

// finishPair hands x.pair on to stage 8, or drops it.
func (x *exchange) finishPair(side stage.Side, err error) {
	p := x.pair
	content, trailer, whole := x.upload.Whole()
	switch {
	case err != nil:
		x.dropPair(skipFor(side, err))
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
	x.pair = nil
}

// dropPair gives up comparing this request, if it was to be compared.
func (x *exchange) dropPair(reason migration.Skip) {
	if x.pair != nil {
		x.pair.period.Skip(reason)
		x.pair.release()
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
