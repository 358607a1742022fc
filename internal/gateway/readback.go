package gateway

import (
	"bytes"
	"hash/maphash"
	"net/http"
	"net/url"
	"slices"
	"sync/atomic"

	"graft/internal/body"
	"graft/internal/compare"
	"graft/internal/config"
	"graft/internal/message"
	"graft/internal/migration"
	"graft/internal/route"
	"graft/internal/stage"
)

// A write runs once, and its pair keeps only the reply. In Go's lane the pair becomes that of the read, and gets Go's
// answer. It then goes to legacy's lane, and is compared like any other.

// maxRead is the longest target of a read-back.
const maxRead = 8 << 10

// readBack is what the pair of a write has beside the read.
type readBack struct {
	// number is from writes.begin, and 0 if the pair is not a write's.
	number uint64
	byGo   bool
	// gone means that the read should find nothing, and due that it must find something.
	gone, due bool
	path      route.Path // of the read, as a client would send it
	route     *config.Route
	callers   []caller // of the write
}

// writes remembers the last write that began on each path of a moving route, by hash. A read-back that a later write
// may have met says nothing of its own.
type writes struct {
	count atomic.Uint64
	last  [4096]atomic.Uint64
}

func (w *writes) at(path *route.Path) *atomic.Uint64 {
	var hash uint64
	for i := range path.Len() {
		hash = hash*31 + maphash.Bytes(callSeed, path.Segment(i))
	}
	return &w.last[hash%uint64(len(w.last))]
}

func (w *writes) begin(path *route.Path) (number uint64) {
	number = w.count.Add(1)
	w.at(path).Store(number)
	return number
}

// beginWrite sets x.pair if the write is to be read back. Once Go answers anyone only its own writes are, so that
// legacy's cannot carry the verdict.
func (x *exchange) beginWrite(m *moving, period *migration.Period, side stage.Side) (skip migration.Skip) {
	number := x.gateway.comparing.writes.begin(&x.path)
	if x.route.ReadBack == nil || !x.listed() {
		return ""
	}
	x.judged.Part = x.route.ReadBack.Part
	if !period.Stage.Compares() || side != stage.GoSide && period.Stage > 0 {
		return ""
	}
	if skip = x.beginPair(m, period, stage.LegacySide); x.pair != nil {
		x.pair.job, x.pair.back.number, x.pair.back.byGo, x.options.Twin = reading, number, side == stage.GoSide, false
		x.pair.back.callers = slices.Clone(x.callers)
	}
	return skip
}

// aim turns the pair of a write into that of its read, or returns why there is none.
func (p *pair) aim() migration.Skip {
	status, back := p.Legacy.Head.Status, &p.back
	target, secrets, ok := p.readTarget()
	if !ok || len(target) > maxRead {
		return migration.SkipNoRead
	}
	read := message.Request{Method: []byte(http.MethodGet), Target: target, Host: p.Request.Host}
	back.path.Parse(read.Path())
	back.route, _ = p.plan.Table.Match(read.Host, read.Method, &back.path)
	if back.route != nil && back.route.Writes(http.MethodGet) || len(message.QueryValue(nil, read.Query(), "_method")) > 0 || !p.mayRead(&read) {
		return migration.SkipNoRead
	}
	if back.route != nil && back.route.Migration == p.route.Migration {
		p.Route = back.route.Path.String()
	}
	p.path.Parse(p.rawPath)
	if n := p.route.Strip; n > 0 && sharePrefix(&p.path, &back.path, n) {
		if read.Target = target[back.path.PrefixLen(n):]; !bytes.HasPrefix(read.Target, []byte("/")) {
			read.Target = append([]byte("/"), read.Target...)
		}
	}
	back.gone = string(p.Request.Method) == http.MethodDelete
	back.due = back.byGo && !back.gone && status != http.StatusAccepted
	read.Header = slices.DeleteFunc(slices.Clone(p.Request.Header), ofTheWrite)
	p.Request = message.Request{} // read points into its storage
	p.Request.CopyFrom(&read)
	p.Secrets, p.judged.Call, p.judged.Sides = secrets, maphash.Bytes(callSeed, target), [2]migration.Attempt{}
	return ""
}

func (p *pair) readTarget() (target []byte, secrets [][]byte, ok bool) {
	if read := p.route.ReadBack.Read; read != nil {
		return read.Target(&p.Pair, p.plan.Redactor)
	}
	text := p.Legacy.Head.Header.Get("Location")
	base, err := url.ParseRequestURI(string(p.rawPath))
	if err != nil || len(text) == 0 {
		return nil, nil, false
	}
	to, err := base.Parse(string(text))
	if err != nil || to.Opaque != "" || to.Host != "" && !message.EqualFold(p.Request.Host, to.Host) || body.Climbs([]byte(to.Path)) {
		return nil, nil, false
	}
	target = []byte(to.RequestURI())
	var path route.Path
	path.Parse([]byte(to.EscapedPath()))
	secret := make([]bool, path.Len())
	p.plan.Redactor.FindSecret(&p.Pair, secret, path.Segment)
	for i, is := range secret {
		if is {
			secrets = append(secrets, path.Segment(i))
		}
	}
	return target, secrets, !bytes.ContainsFunc(target, func(c rune) bool { return c <= ' ' || c > '~' })
}

func sharePrefix(a, b *route.Path, n int) bool {
	for i := range n {
		if i >= b.Len() || !bytes.Equal(a.Segment(i), b.Segment(i)) {
			return false
		}
	}
	return true
}

// ofTheWrite reports whether a field describes the write's body, or makes it conditional or another method.
func ofTheWrite(f message.Field) bool {
	is := func(name string) bool { return message.SameVariable(f.Name, name) }
	return hasPrefixFold(f.Name, "Content-") || hasPrefixFold(f.Name, "If-") || overrides(&f) ||
		slices.ContainsFunc([]string{"Expect", "Range", "Digest", "Repr-Digest", "Trailer", "Idempotency-Key"}, is)
}

// weighRead settles what the answers to a read-back show, and returns migration.Call.Succeeded.
func (p *pair) weighRead() (succeeded bool) {
	back, sides := &p.back, &p.judged.Sides
	absent := func(c *body.Capture) bool {
		return c.Head.Status == http.StatusNotFound || c.Head.Status == http.StatusGone
	}
	neither := absent(&p.Legacy) && absent(&p.Go)
	switch {
	case back.byGo && sides[stage.GoSide].Result == migration.Worked:
		// Legacy's failure on what Go has written is the very fault that is sought.
		sides[stage.LegacySide].Result = migration.Worked
	case back.byGo && sides[stage.LegacySide].Result == migration.Worked:
		// And Go's is a mismatch, since its errors are counted over its writes.
		sides[stage.GoSide].Result = migration.Worked
	}
	if neither && back.due {
		p.differences = append(p.differences, compare.Difference{Path: "status", Kind: compare.KindLost, Legacy: "not found", Go: "not found"})
	}
	return neither && back.gone || max(p.Legacy.Head.Status, p.Go.Head.Status) < http.StatusBadRequest
}

// quietRead keeps the calls of a read-back out of the rates of the write: legacy's times are what Go's writes are held
// against, and Go's good reads would thin out its failed writes. Until Go writes, its reads are all that there is.
func (p *pair) quietRead() {
	if p.back.number != 0 {
		p.judged.Sides[stage.LegacySide].Told = true
		p.judged.Sides[stage.GoSide].Told = p.back.byGo && p.judged.Sides[stage.GoSide].Result == migration.Worked
	}
}

// mayRead reports whether the caller of a write would itself be let through to its read-back. The reply chooses that path,
// and an application may take a Location from the request, as with "?next=".
func (p *pair) mayRead(read *message.Request) bool {
	if p.plan.access.gates == nil {
		return true
	}
	x := &exchange{plan: p.plan, request: *read, route: p.back.route}
	x.rawPath = read.Path()
	x.path.Parse(x.rawPath)
	if x.findGates(false); x.methodMatters && namesMethod(read.Query()) {
		x.findGates(true)
	}
	return !slices.ContainsFunc(x.gates, func(g *gate) bool {
		return g.Logout || g.Auth != nil && !slices.ContainsFunc(p.back.callers, func(c caller) bool {
			return c.provider == p.plan.access.providers[g.Auth.Index] && g.Require.Check(c.Identity) == nil
		})
	})
}
