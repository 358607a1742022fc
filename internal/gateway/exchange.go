package gateway

import (
	"net/netip"
	"time"

	"graft/internal/config"
	"graft/internal/message"
	"graft/internal/migration"
	"graft/internal/route"
	"graft/internal/sock"
	"graft/internal/upstream"
)

// client is the side of an exchange that faces the caller, in whichever protocol.
type client interface {
	// Interim sends a 1xx response at once.
	Interim(*message.Response) error
	// Respond starts the final response, whose body then goes to the Sink. last says that the request will not be read
	// to its end.
	Respond(resp *message.Response, last bool)
	message.Sink
	// StopReading makes a wait for the request's body fail.
	StopReading()
	// ReadsOn reports whether the request's body can go on arriving after the response has ended.
	ReadsOn() bool
	// SetTimeout changes the limit on the caller's silence for the rest of the exchange.
	SetTimeout(time.Duration)
	// Socket returns the socket that takes a body of known length as it is, or nil if the protocol frames it.
	Socket() *sock.Conn
	// Upgraded returns all that the caller sends after a 101.
	Upgraded() message.Source
	// Local returns the address that the caller reached.
	Local() string
}

// exchange is one request and its answer. Its memory is reused from one request to the next.
type exchange struct {
	gateway  *Gateway
	client   client
	peer     netip.Addr
	address  []byte // peer, as text
	port     uint16 // peer's
	secure   bool   // the client spoke TLS
	protocol string // as a log names it, such as HTTP/1.1

	plan       *plan
	request    message.Request
	path       route.Path // as the client sent it
	route      *config.Route
	trusted    bool // peer is a trusted proxy
	body       vetted
	upload     upstream.Upload
	call       upstream.Call
	options    upstream.Options
	target     *target         // of call
	then       func(*exchange) // takes the answer to the request that call has sent; nil if none is awaited
	moved      movingCall
	pair       *pair             // where the answer is copied, if it is to be compared
	judged     migration.Outcome // on a moving route
	registered registeredCall
	admission
	outcome
	observed

	// Room for what a request needs besides the bytes that it came with.
	forwardedFor, stripped, method, key, endpoint []byte
}

// outcome is what the access log says of an exchange.
type outcome struct {
	rawPath []byte
	status  int  // 0 until a response has begun
	whole   bool // the response was sent to its end
	size    int64
	side    string // "" unless the route is moving
}

// attach makes c the connection of the requests that follow.
func (x *exchange) attach(c *conn) {
	x.peer, x.port, x.address, x.secure = c.peer.Addr(), c.peer.Port(), c.address, c.Secure()
}

func (x *exchange) begin(now time.Duration) {
	x.plan, x.route, x.target, x.outcome = x.gateway.plan.Load(), nil, nil, outcome{}
	x.trusted, x.forwardedFor = within(x.plan.Forwarded.Trusted, x.peer), x.forwardedFor[:0]
	if x.gateway.registered != nil {
		x.registered = registeredCall{}
	}
	x.observeBegin(now)
}

// start takes x.request from phase 3 until it has been sent to an upstream, or refused. conclude must follow, on any goroutine.
func (x *exchange) start(body message.Source) {
	req := &x.request
	if x.gateway.registered != nil {
		x.gateway.registered.routes.Expect(req.Host)
	}
	x.rawPath = req.Path()
	x.path.Parse(x.rawPath)
	r, routed := x.plan.Table.Match(req.Host, req.Method, &x.path)
	x.route = r
	harmless := x.harmless()
	keep := 0
	if harmless {
		keep = maxKeptRequest
	}
	x.body = vetted{body, x}
	switch err := x.upload.Reset(&x.body, req.Length, keep); {
	case err != nil:
		x.refuseMalformed(err)
	case !x.admit():
	case x.gateway.registered != nil && (!routed || r.Host == "") && x.serveRegistered(routed):
	case !routed:
		x.refuseUnrouted()
	case x.gateway.registered != nil && x.refuseProtected():
	default:
		x.rewrite()
		x.observeRewrite()
		x.options = upstream.Options{Timeout: r.Timeout, Harmless: harmless, Interim: x.client}
		if r.Migration != nil {
			x.migrate(x.plan.migrations[r.Migration.Index])
		} else {
			x.send(x.plan.upstreams[r.To.Index])
			x.then = (*exchange).answerPlain
		}
	}
}

// conclude takes the request through the remaining phases, and reports whether the client got a whole response.
func (x *exchange) conclude() bool {
	if then := x.then; then != nil {
		x.then = nil
		then(x)
	}
	x.leave()
	x.gateway.traffic.count(x)
	x.end()
	return x.whole
}

// maxKeptRequest is the largest body of a request without effect that can be sent a second time.
const maxKeptRequest = 1 << 20

// overrides reports whether a field is one by which frameworks let one method stand for another.
func overrides(f *message.Field) bool {
	return message.SameVariable(f.Name, "X-HTTP-Method-Override") || message.SameVariable(f.Name, "X-HTTP-Method") ||
		message.SameVariable(f.Name, "X-Method-Override")
}

// harmless reports whether the request has no effect.
func (x *exchange) harmless() bool {
	if x.route != nil && x.route.Effect != config.EffectByMethod {
		return x.route.Effect == config.EffectNone
	}
	return message.IsRead(x.request.Method) && x.override() == nil
}

// override returns the method that the request asks a framework to take it for, or nil.
func (x *exchange) override() []byte {
	for i := range x.request.Header {
		if f := &x.request.Header[i]; overrides(f) {
			return f.Value
		}
	}
	if query := x.request.Query(); len(query) > 0 {
		if x.method = message.QueryValue(x.method[:0], query, "_method"); len(x.method) > 0 {
			return x.method
		}
	}
	return nil
}

// send begins phase 6 for one upstream, and receive ends it.
func (x *exchange) send(t *target) {
	x.target = t
	// A gRPC stream may be silent before its first message. The client's word for that is not enough to hold a prefork worker.
	if t.HTTP2(x.options.Group) && hasPrefixFold(x.request.Header.Get("Content-Type"), grpcType) {
		x.client.SetTimeout(x.plan.Timeouts.Stream)
	}
	x.call.Send(t.Pool, &x.request, &x.upload, &x.options)
}

func (x *exchange) receive() *upstream.Failure { return x.noted(x.call.Receive()) }

func (x *exchange) answerPlain() { _ = x.answer(x.receive()) }

// noted counts and logs a failure of the call, if there was one, and returns it.
func (x *exchange) noted(failure *upstream.Failure) *upstream.Failure {
	if failure == nil {
		return nil
	}
	if x.observeFailure(failure); failure.Fault != upstream.Caller {
		x.target.trouble.note(failure)
	}
	return failure
}

// answer gives the client the outcome of receive, and is done with both of them when it returns. Its error says why the
// upstream's response did not arrive whole.
func (x *exchange) answer(failure *upstream.Failure) (err error) {
	if x.login.attempt != nil {
		if failure == nil && !x.hasPlace(x.plan.access.counters.Hold(x.login.attempt)) {
			x.dropPair(migration.SkipRefused)
			x.finish()
			return nil
		}
		failure = x.judgeLogin(failure)
	}
	switch {
	case failure != nil:
		x.refuseFailed(failure)
		err = failure
	case x.call.Response.Status == 101:
		err = x.tunnel()
	default:
		err = x.relay()
	}
	x.finish()
	return err
}

// finish ends the call, and returns when nothing reads the request's body any more.
func (x *exchange) finish() {
	x.call.Close()
	if x.request.Length != 0 {
		if !x.upload.Read() {
			x.client.StopReading()
		}
		x.upload.Wait()
	}
}
