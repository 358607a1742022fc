package gateway

import (
	"bytes"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"graft/internal/accesslog"
	"graft/internal/config"
	"graft/internal/message"
	"graft/internal/sock"
	"graft/internal/trace"
)

// observer is the gateway's logs, metrics and traces.
type observer struct {
	access  accesslog.Log
	spans   trace.Exporter
	metrics metrics
	// wall is the time of day at zero on the clock of package sock, in Unix nanoseconds. It saves each request a reading,
	// and is set again each second in case the time of day has been changed.
	wall atomic.Int64
	// secretPaths is set once any route has had a redacted segment.
	secretPaths atomic.Bool

	lostLines, lostSpans uint64 // as last reported by tickObserver
}

// observed is what an exchange keeps for them, from one request to the next.
type observed struct {
	began     time.Duration
	ended     time.Duration
	ids       ids
	counted   counted
	formatter accesslog.Formatter
	caller    []byte
}

// configureObserver puts a configuration in force, at the start and on each reload. After an error nothing has changed.
// A log or an exporter that is no longer wanted stays open, since requests under way may still have something for it.
func (g *Gateway) configureObserver(c *config.Config) error {
	o := &g.observer
	if err := g.openAccessLog(c); err != nil {
		return err
	}
	if c.Tracing.OTLP != "" {
		o.spans.Open(c.Tracing.OTLP, c.Tracing.Service)
	}
	if slices.ContainsFunc(c.Routes, func(r *config.Route) bool { return r.Secret }) {
		o.secretPaths.Store(true)
	}
	o.setWall()
	return nil
}

func (g *Gateway) openAccessLog(c *config.Config) error {
	if c.AccessLog == "" {
		return nil
	}
	return g.observer.access.Open(c.AccessLog, g.env.Stdout)
}

// ReopenLog opens the access log anew, as a successful Reload does, so that it follows a rotation.
func (g *Gateway) ReopenLog() error { return g.openAccessLog(g.plan.Load().Config) }

func (g *Gateway) closeObserver() {
	if g.observer.access.Close() != nil {
		g.log.Warn("the access log is blocked, and its last lines are lost")
	}
	g.observer.spans.Close()
}

// tickObserver is called once a second, off the path of requests.
func (g *Gateway) tickObserver() {
	o := &g.observer
	o.setWall()
	report := func(text string, reported *uint64, dropped func() (uint64, error)) {
		if count, last := dropped(); count > *reported {
			g.log.Warn(text, "count", count-*reported, "last", last)
			*reported = count
		}
	}
	report("access log lines were lost", &o.lostLines, o.access.Dropped)
	report("spans were lost", &o.lostSpans, o.spans.Dropped)
}

func (o *observer) setWall() {
	// A thread that is held up between the two readings would put a second's worth of times out by as much.
	for range 3 {
		before := sock.Now()
		wall := time.Now().UnixNano()
		o.wall.Store(wall - int64(before))
		if sock.Now()-before < 50*time.Microsecond {
			return
		}
	}
}

// observeBegin is called when a request begins to arrive.
func (x *exchange) observeBegin(now time.Duration) {
	x.began = now
	x.ids.reset()
}

// end is phase 9.
func (x *exchange) end() {
	x.ended = sock.Now()
	took := x.ended - x.began
	x.count(took)
	if x.plan.AccessLog != "" {
		x.logAccess(took)
	}
	if x.ids.recorded {
		x.exportSpan(took)
	}
}

func (x *exchange) beganAt() time.Time {
	return time.Unix(0, x.gateway.observer.wall.Load()+int64(x.began))
}

// calledUpstream returns the name of the configured upstream that was called last, if one was.
func (x *exchange) calledUpstream() string {
	switch r := x.route; {
	case r == nil || x.target == nil:
	case x.target == x.plan.upstreams[r.To.Index]:
		return r.To.Name
	case r.Migration != nil && r.Migration.To != nil && x.target == x.plan.upstreams[r.Migration.To.Index]:
		return r.Migration.To.Name
	}
	return ""
}

// movingName returns the name of the migration that chose a side, if one did.
func (x *exchange) movingName() string {
	if x.side == "" {
		return ""
	}
	return x.route.Migration.Name
}

// logAccess leaves the query and any ;parameters out, since they often hold credentials.
func (x *exchange) logAccess(took time.Duration) {
	req, format := &x.request, x.plan.AccessFormat
	if len(x.forwardedFor) == 0 { // it was refused before it was rewritten
		x.gatherForwardedFor()
	}
	x.caller = x.appendCaller(x.caller[:0])
	e := accesslog.Entry{
		Began: x.beganAt(), Took: took, Client: x.caller, Peer: x.address, Port: x.port,
		Method: req.Method, Host: req.Host, Path: x.rawPath, Protocol: x.protocol,
		Status: x.status, Whole: x.whole, Sent: x.size,
		Upstream: x.calledUpstream(), Migration: x.movingName(), Side: x.side, RequestID: x.ids.request,
		App: x.registered.app, Index: x.registered.index, Instance: x.registered.instance,
		VcapRequestID: x.registered.requestID, RouterError: x.registered.routerError,
	}
	e.Path, _, _ = bytes.Cut(e.Path, []byte(";"))
	if x.route != nil && x.route.Secret {
		x.caller = append(x.caller, x.route.Path.String()...)
		e.Path = x.caller[len(e.Client):]
	}
	if x.ids.traceparent != nil {
		e.TraceID = trace.ID(x.ids.traceparent)
	}
	if format != accesslog.JSON {
		e.Referer = harmlessReferer(req.Header.Get("Referer"), x.gateway.observer.secretPaths.Load())
		e.UserAgent = req.Header.Get("User-Agent")
	}
	if format == accesslog.Gorouter {
		e.ForwardedFor, e.ForwardedProto = req.Header.Get("X-Forwarded-For"), req.Header.Get("X-Forwarded-Proto")
		if x.target != nil { // otherwise these may be left from an earlier request
			e.Server, e.Received = x.call.Server(), x.upload.Size()
			if _, address, ok := strings.Cut(e.Server, "://"); ok {
				e.Server = address
			}
		}
	}
	x.gateway.observer.access.Add(x.formatter.Line(format, &e))
}

// gatherForwardedFor lists the hops that a trusted proxy vouches for, and then the peer.
func (x *exchange) gatherForwardedFor() {
	if x.trusted {
		for i := range x.request.Header {
			if f := &x.request.Header[i]; message.EqualFold(f.Name, forwardedFor) && len(f.Value) > 0 {
				x.forwardedFor = append(append(x.forwardedFor, f.Value...), ", "...)
			}
		}
	}
	x.forwardedFor = append(x.forwardedFor, x.address...)
}

// harmlessReferer cuts from a Referer what the log would not show of a request for that page.
func harmlessReferer(url []byte, secretPaths bool) []byte {
	for _, end := range [...]byte{'?', '#', ';'} {
		if i := bytes.IndexByte(url, end); i >= 0 {
			url = url[:i]
		}
	}
	_, rest, _ := bytes.Cut(url, []byte("://"))
	authority, _, _ := bytes.Cut(rest, []byte("/"))
	switch {
	case bytes.IndexByte(authority, '@') >= 0, secretPaths && len(rest) == 0:
		return nil
	case secretPaths:
		return url[:len(url)-len(rest)+len(authority)]
	}
	return url
}
