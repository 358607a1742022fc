package gateway

import (
	"net/netip"
	"os"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"graft/internal/config"
	"graft/internal/message"
	"graft/internal/sock"
	"graft/internal/upstream"
)

// answered returns an exchange that has come to phase 9, on a gateway that has nothing else.
func answered(tb testing.TB, more string) *exchange {
	c, err := config.Parse("graft.yaml", []byte("upstreams: {app: 'http://127.0.0.1:1'}\nroutes: [{to: app}]\n"+more))
	g := new(Gateway)
	if err == nil {
		err = g.configureObserver(c)
	}
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(g.closeObserver)
	x := &exchange{
		gateway: g, plan: &plan{Config: c, upstreams: []*target{{}}}, route: c.Routes[0],
		peer: netip.MustParseAddr("10.1.2.3"), address: []byte("10.1.2.3"), protocol: "HTTP/1.1",
		outcome: outcome{rawPath: []byte("/users/17/orders"), status: 200, whole: true, size: 312},
	}
	x.target = x.plan.upstreams[0]
	x.request = message.Request{Method: []byte("GET"), Host: []byte("shop.example.com"), Header: message.Header{
		field("User-Agent", "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0"),
		field("X-Forwarded-For", "10.1.2.3"), field("X-Forwarded-Proto", "http"),
	}}
	return x
}

func TestTunnelsAreCountedAndNotTimed(t *testing.T) {
	x := answered(t, "")
	x.count(bounds[0])
	x.count(bounds[0] + 1)
	x.status = 101
	x.count(2 * bounds[len(bounds)-1])
	x.observeFailure(&upstream.Failure{Fault: upstream.Silent})

	registry := prometheus.NewRegistry()
	registry.MustRegister(prometheus.CollectorFunc(func(to chan<- prometheus.Metric) { scrape(to).requests(x.gateway.observer.metrics.all()) }))
	file := t.TempDir() + "/metrics"
	if err := prometheus.WriteToTextfile(file, registry); err != nil {
		t.Fatal(err)
	}
	text, _ := os.ReadFile(file)
	for _, want := range []string{
		`status="1xx",upstream="app"} 1`, `status="2xx",upstream="app"} 2`, `le="0.00025"} 1`, `le="0.0005"} 2`, `le="+Inf"} 2`,
		`_sum{migration="",side="",upstream="app"} 0.0005`, `{fault="silent",upstream="app"} 1`,
	} {
		if !strings.Contains(string(text), want+"\n") {
			t.Errorf("no %s in:\n%s", want, text)
		}
	}
}

func TestOnlyFieldsThatGraftMadeAreNamedAsAdded(t *testing.T) {
	x := answered(t, "request_id: on\ntracing: on")
	for _, want := range []string{"X-Request-Id traceparent", ""} { // the second time, the request comes with them
		var next message.Request
		next.CopyFrom(&x.request)
		x.request = next
		x.observeBegin(sock.Now())
		x.observeRewrite()
		if got := strings.Join(x.addedNames(), " "); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func BenchmarkObserving(b *testing.B) {
	for name, more := range map[string]string{
		"metrics": "", "json": "log: {access: /dev/null}", "combined": "log: {access: /dev/null, format: combined}",
		"gorouter": "log: {access: /dev/null, format: gorouter}", "ids": "request_id: on\ntracing: on",
	} {
		b.Run(name, func(b *testing.B) {
			x := answered(b, more)
			b.ReportAllocs()
			for b.Loop() {
				x.request.Header = x.request.Header[:3]
				x.observeBegin(sock.Now())
				x.observeRewrite()
				x.end()
			}
		})
	}
}
