package gateway_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"graft/internal/testrig"
)

func TestRegisterAndUnregister(t *testing.T) {
	bus := newNATS(t)
	r, a, b := bus.router("", ""), says(t, "a"), says(t, "b")
	resp, text := r.visit("App.test:81")
	equal(t, "body", text, "404 Not Found: Requested route ('App.test:81') does not exist.\n")
	equal(t, "fields", resp.Header.Get("Cache-Control")+"; "+resp.Header.Get("X-Content-Type-Options"), "no-cache, no-store; nosniff")
	r.expectRouted("127.0.0.1", "400 empty_host")

	bus.register(a, "app.test *.wild.test")
	bus.register(b, "app.test/Shop")
	for uri, want := range map[string]string{
		"APP.test:81": "a", "app.test/shop/cart?x": "b", "app.test/shopping": "a", "x.y.wild.test": "a", "wild.test": unknownRoute,
	} {
		r.expectRouted(uri, want)
	}
	bus.register(b, "app.test")
	turns := r.routed("app.test") + r.routed("app.test") + r.routed("app.test") + r.routed("app.test")
	equal(t, "a's share of "+turns, strings.Count(turns, "a"), 2)

	bus.publish("router.unregister", registration(a, "app.test"))
	equal(t, "after a left", r.routed("app.test")+r.routed("app.test")+r.routed("x.wild.test"), "bba")
	bus.publish("router.unregister", registration(b, "app.test"))
	r.expectRouted("app.test", unknownRoute)
}

func TestStartAndGreet(t *testing.T) {
	bus := newNATS(t)
	starts, err := bus.conn.SubscribeSync("router.start")
	must(t, err)
	must(t, bus.conn.Flush())
	bus.router("", "")
	started, err := starts.NextMsg(patience)
	must(t, err)
	equal(t, "greeting", string(bus.sync()), string(started.Data))
	equal(t, "start", regexp.MustCompile(`"0-\w+"`).ReplaceAllString(string(started.Data), "ID"),
		`{"hosts":["127.0.0.1"],"id":ID,"minimumRegisterIntervalInSeconds":20,"pruneThresholdInSeconds":120}`)
}

func TestRegisteredAmongConfiguredRoutes(t *testing.T) {
	bus := newNATS(t)
	r := bus.router("isolation_segments: [shared, blue]",
		"upstreams: {own: %s, rest: %s}\nroutes: [{host: app.test, path: /own, to: own}, {to: rest}]", says(t, "own"), says(t, "rest"))
	app := says(t, "app")
	bus.register(app, "app.test")
	bus.register(app, "blue.test", `"isolation_segment":"blue"`)
	bus.register(app, "red.test", `"isolation_segment":"red"`)
	for uri, want := range map[string]string{"app.test/own": "own", "app.test": "app", "blue.test": "app", "red.test": "rest"} {
		r.expectRouted(uri, want)
	}
}

func TestRouterFields(t *testing.T) {
	bus, o := newNATS(t), newOrigin(t)
	r := bus.router("", "")
	bus.register(dead(t), "app.test", appInstance(0))
	bus.register(o.String(), "app.test", appInstance(1))
	bus.register(o.String(), "bare.test")
	client := r.dial()
	client.send("GET //a%2Fb?c HTTP/1.1\nHost: app.test\nX_CF_InstanceID: forged\nX-Vcap-Request-Id: forged\nX-Request-Start: 5\n\n")
	server := o.accept()
	head := server.head()
	id := regexp.MustCompile(`[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}`).FindString(head)
	equal(t, "request", head, "GET //a%2Fb?c HTTP/1.1\nHost: app.test\nX-Request-Start: 5\nX-Forwarded-For: 127.0.0.1\n"+
		"X-Forwarded-Proto: http\nX-Vcap-Request-Id: "+id+"\nX-Cf-Applicationid: "+appGUID+"\nX-Cf-Instanceindex: 1\nX-Cf-Instanceid: i1\n\n")
	server.send("HTTP/1.1 200 OK\nX-CF-Proxy-Signature: s\nContent-Length: 0\n\n")
	client.expect("HTTP/1.1 200 OK\nContent-Length: 0\nX-Vcap-Request-Id: " + id + "\n\n")

	client.send("GET / HTTP/1.1\nHost: bare.test\n\n")
	want := `X-Request-Start: \d{13}\nX-Cf-Applicationid: ?\nX-Cf-Instanceindex: ?\nX-Cf-Instanceid: 127.0.0.1:\d+\n`
	if head = server.head(); !regexp.MustCompile(want).MatchString(head) || strings.Contains(head, id) {
		t.Errorf("the second request: %q", head)
	}
	server.send("HTTP/1.1 200 OK\nx-vcap-request-id: own\nContent-Length: 0\n\n")
	client.expect("HTTP/1.1 200 OK\nx-vcap-request-id: own\nContent-Length: 0\n\n")
}

func TestPinning(t *testing.T) {
	bus := newNATS(t)
	r := bus.router("", "")
	for i := range 2 {
		bus.register(testrig.Serve(t, func(w http.ResponseWriter, req *http.Request) {
			fmt.Fprint(w, i, req.Header.Get("X-CF-App-Instance"))
		}), "app.test", appInstance(i))
	}
	bus.register(dead(t), "app.test", appInstance(2))
	const app, process = "X-CF-App-Instance", "X-CF-Process-Instance"
	for range 3 {
		r.expectRouted("app.test", "1", app, appGUID+":1")
		r.expectRouted("app.test", "0", process, processGUID+":0")
		r.expectRouted("app.test", "1", process, processGUID+":0", app, appGUID+":1")
		equal(t, "any of the process", len(r.routed("app.test", process, processGUID)), 1)
	}
	r.expectRouted("app.test", "502 endpoint_failure", app, appGUID+":2")
	r.expectRouted("app.test", "400 unknown_route", app, appGUID+":3")
	r.expectRouted("app.test", "400 unknown_route", process, appGUID)
	r.expectRouted("other.test", "400 unknown_route", app, appGUID+":1")
	r.expectRouted("app.test", "400 invalid_cf_app_instance_header", app, appGUID)
	r.expectRouted("app.test", "400 invalid_cf_process_instance_header", process, strings.ToUpper(processGUID))
}

func TestEndpointFailures(t *testing.T) {
	t.Parallel()
	bus, o := newNATS(t), newOrigin(t)
	r := bus.router("endpoints: {max_requests: 1}", "")
	bus.register(dead(t), "dead.test")
	_, text := r.visit("dead.test")
	equal(t, "body", text, "502 Bad Gateway: Registered endpoint failed to handle the request.\n")
	equal(t, "a plain endpoint stays", len(r.listed("dead.test")), 1)
	r.awaitLog("connection refused")

	bus.register(o.String(), "busy.test")
	client := r.dial()
	client.send("POST / HTTP/1.1\nHost: busy.test\nContent-Length: 0\n\n")
	server := o.accept()
	server.head()
	r.expectRouted("busy.test", "503 Connection Limit Reached")
	server.send("nonsense\n\n")
	client.response(http.StatusBadGateway)

	hasty := start(t, "nats: {servers: %s}\ntimeouts: {upstream: 50ms}", bus)
	hasty.awaitLog("connected to NATS")
	eventually(t, "a timeout is a 502", func() bool {
		bus.register(o.String(), "silent.test")
		return hasty.routed("silent.test") == "502 endpoint_failure"
	})
}

func TestRegisteredLeastConnections(t *testing.T) {
	bus, o := newNATS(t), newOrigin(t)
	r := bus.router("", "")
	bus.register(o.String(), "app.test", `"options":{"loadbalancing":"least-connection"}`)
	r.dial().send("GET / HTTP/1.1\nHost: app.test\n\n")
	server := o.accept()
	server.head()
	bus.register(says(t, "free"), "app.test", `"options":{"loadbalancing":"unheard-of"}`)
	for range 4 {
		r.expectRouted("app.test", "free")
	}
	server.send("HTTP/1.1 204 No Content\n\n")
}

func TestProtectedRoutesAreRefused(t *testing.T) {
	t.Parallel()
	bus := newNATS(t)
	r := bus.router("", "upstreams: {rest: %s, taken: {registered: mixed.test}}\nroutes: [{to: rest}, {host: via.test, to: taken}]", says(t, "rest"))
	bare, guarded := says(t, "bare"), says(t, "guarded")
	bus.register(bare, "*.test app.test mixed.test")
	bus.register(guarded, "service.test app.test/admin mixed.test", `"route_service_url":"https://guard.test"`)
	bus.register(guarded, "policy.test", `"options":{"route_policy_scope":"space"}`)
	for _, uri := range []string{
		"service.test", "SERVICE.test.:80/x", "policy.test", "mixed.test", "mixed.test",
		"app.test/admin/x", "app.test/%61dmin", "app.test/x/../admin", "app.test//admin", "app.test/admin%2Fx",
	} {
		r.expectRouted(uri, "502 route_service_unsupported")
	}
	r.expectRouted("service.test", "503 route_service_unsupported", "Connection", "Upgrade", "Upgrade", "websocket")
	resp, _ := r.visit("via.test")
	equal(t, "through an upstream", resp.StatusCode >= 500, true)
	r.expectRouted("app.test/other%20page", "bare")
	r.awaitLog("are refused")

	bus.register(guarded, "service.test")
	r.expectRouted("service.test", "guarded")
}

func TestMalformedRegistrations(t *testing.T) {
	t.Parallel()
	bus := newNATS(t)
	r, app := bus.router("", ""), says(t, "app")
	bus.publish("router.register", fmt.Sprintf(`{"host":"127.0.0.1","port":"%s","uris":["app.test"],"private_instance_index":0,"tags":null}`,
		app[strings.LastIndexByte(app, ':')+1:]))
	for _, payload := range []string{
		"", "{", "null", "[]", `{"uris":["app.test"]}`, registration(app, "app.test", `"app":"a\r\nb: c"`),
		registration(app, "app.test", `"pad":"`+strings.Repeat("x", 300<<10)+`"`),
	} {
		bus.publish("router.register", payload)
		bus.publish("router.unregister", payload)
	}
	r.expectRouted("app.test", "app")
	r.awaitLog("malformed registrations were dropped")
	listed, err := json.Marshal(r.listed("app.test"))
	must(t, err)
	equal(t, "listed", string(listed),
		`[{"address":"`+app[len("http://"):]+`","availability_zone":"","protocol":"http1","tls":false,"ttl":120,"tags":null}]`)
}

func TestMigratingRegisteredApp(t *testing.T) {
	bus := newNATS(t)
	r := bus.router("", "upstreams: {old: {registered: App.test}, new: {registered: go.test}}\n"+
		"routes: [{host: app.test, to: old, migration: m}]\nmigrations: {m: {to: new}}")
	legacy := says(t, "legacy")
	bus.register(legacy, "app.test")
	bus.register(says(t, "go"), "go.test")
	r.expectRouted("app.test", "legacy")
	equal(t, "compared", r.settle().Compared, 1)
	bus.register(says(t, "moved"), "app.test")
	bus.publish("router.unregister", registration(legacy, "app.test"))
	r.expectRouted("app.test", "moved")
	r.move("done")
	r.expectRouted("app.test", "go")
}

func TestRegisteredUpgrade(t *testing.T) {
	bus, o := newNATS(t), newOrigin(t)
	r := bus.router("", "")
	bus.register(o.String(), "app.test")
	client := r.dial()
	client.send("GET / HTTP/1.1\nHost: app.test\nConnection: Upgrade\nUpgrade: websocket\n\n")
	server := o.accept()
	server.head()
	server.send("HTTP/1.1 101 Switching Protocols\nConnection: Upgrade\nUpgrade: websocket\n\n")
	client.head()
	bus.publish("router.unregister", registration(o.String(), "app.test"))
	client.send("ping")
	server.expect("ping")
	client.close()
	server.close()
}

func TestStickyCookies(t *testing.T) {
	bus := newNATS(t)
	r := bus.router("sticky_cookies: [JSESSIONID, sid]", "")
	var servers []string
	for i := range 2 {
		servers = append(servers, testrig.Serve(t, func(w http.ResponseWriter, req *http.Request) {
			w.Header()["Set-Cookie"] = req.Header["Set"]
			_, _ = io.WriteString(w, req.Header.Get("X-CF-InstanceID"))
		}))
		bus.register(servers[i], "app.test/shop", appInstance(i))
	}
	const stuck = "sid=1; __VCAP_ID__=i1"
	added := func(headers ...string) string {
		resp, _ := r.visit("app.test/Shop/cart", append(headers, "Cookie", stuck)...)
		return strings.Join(resp.Header["Set-Cookie"][len(headers)/2:], "\n")
	}
	for range 3 {
		r.expectRouted("app.test/shop", "i1", "Cookie", stuck)
	}
	alone := func() string { return r.routed("app.test/shop", "Cookie", "__VCAP_ID__=i1") }
	equal(t, "with no session, i1's turns of two", strings.Count(alone()+alone(), "i1"), 1)

	const cookie = "__VCAP_ID__=i1; Path=/Shop; "
	equal(t, "no new session", added("Set", "other=1"), "")
	equal(t, "a session", added("Set", `JSESSIONID=a"b; Path=/x`), cookie+"HttpOnly")
	equal(t, "attributes", added("Set", "__Host-sid=1; Secure; SameSite=None; Partitioned; Expires=Wed, 01 Jan 2070 00:00:00 GMT"),
		cookie+"Expires=Wed, 01 Jan 2070 00:00:00 GMT; HttpOnly; Secure; SameSite=None; Partitioned")
	equal(t, "deletion", added("Set", "sid=; Max-Age=0"), cookie+"Max-Age=0; HttpOnly")
	equal(t, "the application's own", added("Set", "sid=1", "Set", "__VCAP_ID__=own"), "")

	bus.publish("router.unregister", registration(servers[1], "app.test/shop"))
	must(t, r.Reload(r.parse("nats: {servers: '%s', sticky_cookies: sid, secure_cookies: true}", bus)))
	equal(t, "moved", added(), "__VCAP_ID__=i0; Path=/Shop; HttpOnly; Secure")
	equal(t, "reloading another server fails", r.Reload(r.parse("nats: {servers: %s}", strings.TrimPrefix(dead(t), "http://"))) != nil, true)
}

func TestOversizedHeadHasRoutersError(t *testing.T) {
	newNATS(t).router("", "").expectRouted("app.test", "431 max-request-size-exceeded", "Cookie", strings.Repeat("x", 200<<10))
}
