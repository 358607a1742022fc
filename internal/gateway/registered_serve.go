package gateway

import (
	"bytes"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"time"
	"unsafe"

	"graft/internal/message"
	"graft/internal/registry"
	"graft/internal/trace"
	"graft/internal/upstream"
)

// Gorouter's fields, spelt as it sends them.
const (
	vcapRequestID     = "X-Vcap-Request-Id"
	requestStart      = "X-Request-Start"
	cfApplicationID   = "X-Cf-Applicationid"
	cfInstanceIndex   = "X-Cf-Instanceindex"
	cfInstanceID      = "X-Cf-Instanceid"
	cfAppInstance     = "X-Cf-App-Instance"
	cfProcessInstance = "X-Cf-Process-Instance"
	cfProxySignature  = "X-Cf-Proxy-Signature"
	cfRouterError     = "X-Cf-Routererror"
)

// registeredCall is what an exchange knows of its registered route. It is zeroed before each request.
type registeredCall struct {
	// For the access log. The first three are of the endpoint that was last tried.
	app, index, instance, requestID []byte
	routerError                     string

	exchange *exchange
	route    *registry.Route
	members  []*registry.Endpoint // of the call's group, unless brief stands for the route's one
	pool     *target
	stuckTo  []byte // the instance that a sticky request asks for
	fields   int    // where the endpoint's three fields are in the request

	brief registry.Brief

	idRoom    [36]byte
	startRoom [20]byte
}

// serveRegistered answers a request from the registered routes, and reports whether it did. It is called when no route
// with a host took the request; fallback says that one without a host would.
func (x *exchange) serveRegistered(fallback bool) bool {
	c := &x.registered
	// The lookup comes last, to give the memory that Expect asked for time to arrive.
	id := trace.AppendRequestID(c.idRoom[:0])
	pin, invalid := readPin(x.request.Header)
	c.pool = x.gateway.registered.target.Load()
	route := x.gateway.registered.routes.Find(x.request.Host, x.rawPath, c.pool.Pool, &c.brief)
	if refused := x.refusedInEffect(x.request.Host, 0); refused != nil {
		route, c.brief.Group = refused, nil
	}
	if route == nil && (fallback || x.plan.Table.Allowed(x.request.Host, &x.path) != "") {
		return false
	}
	x.route, c.exchange, c.route = nil, x, route
	c.requestID = id
	switch {
	case route == nil && x.namesNoHost():
		x.refuseAsRouter(emptyHost)
	case invalid != nil:
		x.refuseAsRouter(*invalid)
	case route == nil:
		x.refuseAsRouter(x.unknownRoute(pin))
	case c.brief.Group == nil && route.Refused:
		x.refuseAsRouter(unprotected(x.request.Upgrade))
	default:
		x.callRegistered(pin)
	}
	return true
}

// namesNoHost reports whether the Host is missing, or is the client's own address, which some load balancers fill in.
func (x *exchange) namesNoHost() bool {
	host, _, _ := bytes.Cut(x.request.Host, []byte(":"))
	return len(host) == 0 || bytes.Equal(host, x.address)
}

func (x *exchange) callRegistered(pin *pin) {
	c, t := &x.registered, x.registered.pool
	x.options = upstream.Options{
		Timeout: x.plan.Timeouts.Upstream, Harmless: x.harmless(), Interim: x.client, Attempts: x.plan.NATS.Attempts, Observer: c,
	}
	switch {
	case pin == nil && c.brief.Group != nil:
		x.options.Group = c.brief.Group
	case pin == nil:
		c.members, x.options.Group = c.route.Endpoints, c.route.Group(t.Pool)
	default:
		var addresses []upstream.Address
		for i, e := range c.route.Endpoints {
			if pin.takes(e) {
				c.members, addresses = append(c.members, e), append(addresses, c.route.Addresses()[i])
			}
		}
		if addresses == nil {
			x.refuseAsRouter(x.unknownRoute(pin))
			return
		}
		x.options.Group = t.NewGroup(addresses, c.route.LeastConnections())
		x.options.Prefer = 1 + rand.IntN(len(addresses)) // a new group has no turn of its own
	}
	x.followSticky()
	x.rewrite()
	x.addRouterFields()
	x.observeRewrite()
	// The endpoint's fields go last, so that nothing moves them before Trying fills them in.
	c.fields = len(x.request.Header)
	x.request.Header = append(x.request.Header, message.Field{Name: readOnly(cfApplicationID)},
		message.Field{Name: readOnly(cfInstanceIndex)}, message.Field{Name: readOnly(cfInstanceID)})

	x.send(t)
	x.then = (*exchange).answerRegistered
}

func (x *exchange) answerRegistered() {
	if failure := x.receive(); failure != nil {
		if x.login.attempt != nil {
			failure = x.judgeLogin(failure)
		}
		x.refuseEndpointFailure(failure)
		x.finish()
		return
	}
	resp := &x.call.Response
	resp.Header = resp.Header.Delete(func(f *message.Field) bool { return f.Is(cfProxySignature) })
	if resp.Header.Get(vcapRequestID) == nil {
		resp.Header = append(resp.Header, message.Field{Name: readOnly(vcapRequestID), Value: x.registered.requestID})
	}
	x.setSticky(resp)
	_ = x.answer(nil)
}

// routersOwn are the request fields that an application must be able to believe, and one that is for the router alone.
var routersOwn = [...]string{vcapRequestID, cfApplicationID, cfInstanceIndex, cfInstanceID, cfAppInstance}

func (x *exchange) addRouterFields() {
	c := &x.registered
	h := x.request.Header.Delete(func(f *message.Field) bool {
		return slices.ContainsFunc(routersOwn[:], func(name string) bool { return message.SameVariable(f.Name, name) })
	})
	h = append(h, message.Field{Name: readOnly(vcapRequestID), Value: c.requestID})
	if h.Get(requestStart) == nil {
		h = append(h, message.Field{Name: readOnly(requestStart), Value: strconv.AppendInt(c.startRoom[:0], time.Now().UnixMilli(), 10)})
	}
	x.request.Header = h
}

// Trying implements upstream.Observer.
func (c *registeredCall) Trying(member int) {
	if c.members == nil {
		c.app, c.index, c.instance = c.brief.App, c.brief.Index, c.brief.Instance
	} else {
		e := c.members[member]
		c.app, c.index, c.instance = readOnly(e.App()), readOnly(e.Index()), readOnly(e.Instance())
	}
	fields := c.exchange.request.Header[c.fields:]
	fields[0].Value, fields[1].Value, fields[2].Value = c.app, c.index, c.instance
	if len(c.instance) == 0 {
		_, fields[2].Value, _ = bytes.Cut(readOnly(c.exchange.call.Server()), []byte("://"))
	}
}

// Failed implements upstream.Observer. A TLS endpoint does not expire, so it goes as soon as it is not there, or is
// someone else.
func (c *registeredCall) Failed(member int, f *upstream.Failure) {
	members := c.members
	if members == nil {
		members = c.route.Endpoints
	}
	if e := members[member]; e.TLS() && f.Fault == upstream.Unreachable {
		c.exchange.gateway.registered.routes.Evict(c.route, e)
	}
}

// pin is the instances that a request insists on.
type pin struct {
	process     bool // guid is a process's, and not an application's
	guid, index string
}

var pinForm = regexp.MustCompile(`^([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})(?::([0-9]+))?$`)

// readPin returns a pin, or the refusal of a malformed one, or neither.
func readPin(h message.Header) (*pin, *routerError) {
	if value := h.Get(cfAppInstance); len(value) > 0 {
		if parts := pinForm.FindStringSubmatch(string(value)); parts != nil && parts[2] != "" {
			return &pin{guid: parts[1], index: parts[2]}, nil
		}
		return nil, &invalidAppPin
	}
	if value := h.Get(cfProcessInstance); len(value) > 0 {
		if parts := pinForm.FindStringSubmatch(string(value)); parts != nil {
			return &pin{process: true, guid: parts[1], index: parts[2]}, nil
		}
		return nil, &invalidProcessPin
	}
	return nil, nil
}

func (p *pin) takes(e *registry.Endpoint) bool {
	guid := e.App()
	if p.process {
		guid = e.Process()
	}
	return guid == p.guid && (p.index == "" || p.index == e.Index())
}

// readOnly returns a string's own bytes, to save a copy for each request. Nothing writes into a field's name or value.
func readOnly(text string) []byte { return unsafe.Slice(unsafe.StringData(text), len(text)) }
