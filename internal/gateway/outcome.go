package gateway

import (
	"errors"
	"hash/maphash"
	"net/http"
	"time"

	"graft/internal/message"
	"graft/internal/migration"
	"graft/internal/sock"
	"graft/internal/stage"
	"graft/internal/upstream"
)

// beginOutcome starts what the guard is told of a request, given the caller's key.
func (x *exchange) beginOutcome(key []byte) {
	if len(key) == 0 { // callers with no key are still not one caller
		x.key = x.appendCaller(x.key[:0])
		key = x.key
	}
	x.judged = migration.Outcome{Part: x.route.Part, Key: migration.KeyOf(key), Call: maphash.Bytes(callSeed, x.request.Target)}
}

// sendToSide is send on a moving route.
func (x *exchange) sendToSide(side stage.Side) {
	c := &x.moved
	c.side, c.sent = side, sock.Now()
	if c.watched = side == stage.GoSide && x.pair != nil && x.options.Harmless; c.watched {
		x.pair.watch(x)
	}
	x.send(x.plan.side(x.route, side))
}

// receiveFromSide is receive on a moving route.
func (x *exchange) receiveFromSide() *upstream.Failure {
	c := &x.moved
	failure := x.receive()
	if c.watched {
		x.pair.unwatch()
	}
	if failure != nil {
		noteError(&x.judged, c.side, failure)
		return failure
	}
	took := sock.Now() - c.sent
	if x.request.Length > maxKeptRequest || x.request.Length == message.Unknown {
		took = 0 // the time is that of the caller's upload
	}
	noteAnswer(&x.judged, c.moving, c.side, &x.call.Response, took)
	return nil
}

// noteAnswer notes the head of a side's answer.
func noteAnswer(o *migration.Outcome, m *moving, side stage.Side, resp *message.Response, took time.Duration) {
	o.Sides[side] = migration.Attempt{Result: migration.Worked, Took: took}
	if resp.Status >= http.StatusInternalServerError {
		o.Sides[side].Result = migration.Failed
	}
	if side != stage.GoSide {
		return
	}
	if m.Hear(); m.config.Build != "" {
		o.SetBuild(resp.Header.Get(m.config.Build))
	}
}

// noteError notes an error in a call to a side, unless it is the caller's doing or graft's own.
func noteError(o *migration.Outcome, side stage.Side, err error) {
	var failure *upstream.Failure
	if !errors.As(err, &failure) || !serverFailed(failure) {
		return
	}
	o.Sides[side].Result = migration.Failed
	if failure.Fault == upstream.Unreachable {
		o.Sides[side].Result = migration.Unreachable
	}
}

// continued returns an outcome for a pair to complete.
func continued(o *migration.Outcome) migration.Outcome {
	rest := *o
	rest.Continued = false
	for side := range rest.Sides {
		rest.Sides[side].Told = rest.Sides[side].Result != migration.Unknown
	}
	return rest
}
