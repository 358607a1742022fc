package gateway_test

import (
	"testing"
	"time"
)

func TestProtectionHoldsThroughRegisteredUpstreams(t *testing.T) {
	bus := newNATS(t)
	r := bus.router("", `upstreams: {old: {registered: app.test}, new: {registered: go.test}}
routes: [{host: app.test, to: old, migration: m}, {host: via.test, path: /v1, strip_prefix: true, to: old}]
migrations: {m: {to: new}}`)
	const guarded, refused = `"route_service_url":"https://guard.test"`, "502 route_service_unsupported"
	legacy, port := says(t, "legacy"), says(t, "go")
	bus.register(legacy, "app.test")
	bus.register(legacy, "app.test/admin *.test", guarded)
	bus.register(port, "go.test go.test/inner", guarded)
	for uri, want := range map[string]string{
		"app.test/admin": refused, "app.test/x/../admin": refused, "via.test/v1/%61dmin/x": refused, "app.test/inner": refused,
		"app.test/": "legacy", "via.test/v1": "legacy", "via.test/v1/inner": "legacy",
	} {
		r.expectRouted(uri, want)
	}
	bus.register(port, "go.test")
	r.move("done")
	r.expectRouted("app.test", "go")
	bus.register(legacy, "app.test", guarded)
	r.expectRouted("app.test", refused)
}

func TestRegisteredGRPCStreamMayBeginInSilence(t *testing.T) {
	t.Parallel()
	bus := newNATS(t)
	r := bus.router("endpoints: {h2c: true}", "timeouts: {client: 100ms}\nupstreams: {u: {registered: app.test}}\nroutes: [{host: via.test, to: u}]")
	bus.register(clearInstance(t), "app.test", `"protocol":"http2"`)
	for _, host := range []string{"app.test", "via.test"} {
		client := r.dial()
		client.send("POST / HTTP/1.1\nHost: " + host + "\nContent-Type: application/grpc\nContent-Length: 1\n\n")
		time.Sleep(300 * time.Millisecond)
		client.send("x")
		client.response(200)
	}
}
