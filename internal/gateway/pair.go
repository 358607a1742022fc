package gateway

import (
	"hash/maphash"
	"slices"
	"time"

	"graft/internal/body"
	"graft/internal/compare"
	"graft/internal/config"
	"graft/internal/memory"
	"graft/internal/message"
	"graft/internal/migration"
	"graft/internal/route"
	"graft/internal/stage"
)

// maxPairMemory bounds the requests and answers that are being copied, queued or compared.
var maxPairMemory = int64(memory.Budget(96 << 20))

// maxOnePair matters only under a memory cap. The trees of two bodies take many times their size.
var maxOnePair = memory.Fit() / 32

// pair is a request on its way to being compared. The exchange fills in the answer that the client got, and a lane the
// other. Whoever holds it owes its period one outcome, and then releases it.
type pair struct {
	body.Pair
	trailer  message.Header // of the request
	path     route.Path     // as the client sent it
	rawPath  []byte
	endpoint []byte

	comparing *comparing
	plan      *plan
	route     *config.Route
	moving    *moving
	period    *migration.Period
	lane      *lane
	side      stage.Side     // that answered the client
	hasBoth   bool           // Go answered and legacy took over, so no extra call is needed
	goPartial bool           // in that case, Go's body is incomplete
	dropped   migration.Skip // why the exchange gave it up
	judged    migration.Outcome
	queued    time.Duration
	held      int // bytes charged to comparing.memory

	job      job
	back     readBack
	stalling stallWatch
	stall    *migration.Stall // that a probe is for
	again    body.Capture     // legacy's answer to a try or a probe

	differences []compare.Difference
}

// job is what a lane is to do with a pair.
type job uint8

const (
	completing job = iota // get the answer that it lacks, and compare
	reading               // make a write's pair that of its read-back, and get Go's answer
	trying                // ask legacy again about a pair that has been counted
	probing               // ask legacy what Go has not answered; nothing is counted
)

func (p *pair) laneTo(side stage.Side) *lane { return p.plan.side(p.route, side).lanes[side] }

func (p *pair) capture(side stage.Side) *body.Capture {
	if side == stage.GoSide {
		return &p.Go
	}
	return &p.Legacy
}

// answer returns where the client's answer goes.
func (p *pair) answer() *body.Capture { return p.capture(p.side) }

// keep adds a piece to one of the answers, and reports whether there is memory for it.
func (p *pair) keep(c *body.Capture, piece []byte) bool {
	c.Write(piece)
	return p.charge()
}

// keepRequest copies the request, and reports whether there is memory for it.
func (p *pair) keepRequest(x *exchange, content []byte, trailer message.Header) bool {
	p.Request.CopyFrom(&x.request)
	p.RequestBody = append(p.RequestBody[:0], content...)
	p.rawPath = append(p.rawPath[:0], x.rawPath...)
	p.endpoint = append(p.endpoint[:0], x.endpoint...)
	if p.judged = continued(&x.judged); len(content) > 0 { // queries to one URL are not repeats of each other
		p.judged.Call += maphash.Bytes(callSeed, content)
	}
	p.Schema = p.moving.config.Schema
	p.Route, p.Mark, p.trailer = p.route.Path.String(), p.moving.config.Mark, nil
	if p.Added = append(p.Added[:0], x.addedNames()...); !p.plan.Forwarded.Untouched {
		p.Added = append(p.Added, "X-Forwarded-For", "X-Forwarded-Proto", "X-Forwarded-Host")
	}
	if p.hasBoth {
		p.Mark = ""
	}
	for _, f := range trailer {
		p.trailer = append(p.trailer, message.Field{Name: slices.Clone(f.Name), Value: slices.Clone(f.Value), Line: slices.Clone(f.Line)})
	}
	return p.charge()
}

func (p *pair) charge() bool {
	held := cap(p.Request.Storage) + cap(p.RequestBody) + p.Legacy.Held() + p.Go.Held() + p.again.Held()
	if held == p.held {
		return true
	}
	total := p.comparing.memory.Add(int64(held - p.held))
	p.held = held
	return total <= maxPairMemory && int64(held) <= maxOnePair
}

// empty gives back the memory of the answers.
func (p *pair) empty() {
	p.comparing.memory.Add(int64(-p.held))
	p.held = 0
	p.Legacy.Reset(nil)
	p.Go.Reset(nil)
	p.again.Reset(nil)
}

func (p *pair) release() {
	p.empty()
	p.plan, p.route, p.moving, p.period, p.lane, p.differences = nil, nil, nil, nil, nil, nil
	p.dropped, p.hasBoth, p.goPartial = "", false, false
	p.job, p.back.number, p.back.route, p.stall, p.Secrets = completing, 0, nil, nil, nil
	if cap(p.Request.Storage)+cap(p.RequestBody) <= maxKeptHead {
		p.comparing.pairs.Put(p)
	}
}

// skip counts a pair that has its endpoint as skipped.
func (p *pair) skip(reason migration.Skip) {
	p.period.SkippedAt(p.endpoint, reason)
	p.period.Skip(reason)
}

func (p *pair) segments(name string) [][]byte {
	p.path.Parse(p.rawPath)
	values := namedSegments(p.route, &p.path, name)
	if p.back.route != nil {
		values = append(values, namedSegments(p.back.route, &p.back.path, name)...)
	}
	return values
}

func namedSegments(r *config.Route, path *route.Path, name string) (values [][]byte) {
	for _, i := range r.Path.Named(name) {
		values = append(values, path.RawSegment(i))
	}
	return values
}

var callSeed = maphash.MakeSeed()

// Call implements migration.Mismatch.
func (p *pair) Call() uint64 {
	var h maphash.Hash
	h.SetSeed(callSeed)
	for _, part := range [...][]byte{p.Request.Method, p.Request.Host, p.Request.Target, p.RequestBody} {
		_, _ = h.Write(part)
	}
	return h.Sum64()
}

// Redaction implements migration.Mismatch.
func (p *pair) Redaction() string { return p.moving.config.Redaction }

// Sample implements migration.Mismatch.
func (p *pair) Sample(brief bool) []byte {
	return p.plan.Redactor.Sample(&p.Pair, p.differences).Marshal(brief)
}
