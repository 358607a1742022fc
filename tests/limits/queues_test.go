//go:build bulk

package limits

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"graft/internal/testrig"
)

// The writer holds what it has taken, so a line that fills the pipe comes first.
func TestUnwrittenLinesUnderTheLeastCap(t *testing.T) {
	r := newLeastRig(t)
	testrig.Must(t, syscall.Mkfifo(r.path("log"), 0o600))
	pipe, err := os.OpenFile(r.path("log"), os.O_RDWR, 0)
	testrig.Must(t, err)
	defer pipe.Close()
	g := r.start(proxy+"log: {access: log, format: combined}", says(t, ""))
	line := func(size int) func(int) (string, string) {
		const rest = `127.0.0.1 - - [05/Jan/2026:09:30:00 +0000] "GET / HTTP/1.1" 200 0 "-" "" upstream="u"` + "\n"
		return func(int) (string, string) { return "/", "User-Agent: " + pad("", "", size-len(rest)) + "\r\n" }
	}
	g.flood(0, 1, line(100*kb))
	_, err = pipe.Read(make([]byte, 1))
	testrig.Must(t, err)
	sent := 0
	bothSides(t, "lines of 1 KB", 8*kb, "0 dropped", "1 dropped", func(n int) string {
		g.flood(sent, n, line(kb))
		sent = n
		time.Sleep(time.Second) // a line follows its answer
		return fmt.Sprint(g.metric("access_log_dropped_lines_total"), " dropped")
	})
}

func TestDatagrams(t *testing.T) {
	syslog, err := net.ListenPacket("udp", "127.0.0.1:0")
	testrig.Must(t, err)
	defer syslog.Close()
	testrig.Must(t, syslog.SetDeadline(time.Now().Add(patience)))
	g := start(t, proxy+`log: {access: "syslog://%s", format: combined}`, says(t, ""), syslog.LocalAddr())
	logged := func(path int) []byte {
		g.do("GET", pad("/", "", path), "")
		datagram := make([]byte, 64*kb)
		n, _, err := syslog.ReadFrom(datagram)
		testrig.Must(t, err)
		return datagram[:n]
	}
	rest := len(logged(1)) - 1
	bothSides(t, "a datagram", 8*kb, `8192 to ="u"`, `8192 to m="u`, func(n int) string {
		datagram := logged(n - rest)
		return fmt.Sprintf("%d to %s", len(datagram), datagram[len(datagram)-4:])
	})
}

func TestWaitingSpansUnderTheLeastCap(t *testing.T) {
	collector := hang(t)
	g := newLeastRig(t).start(proxy+"tracing: {otlp: %q}", says(t, ""), collector.url)
	g.do("GET", "/", "")
	testrig.Await(t, "the first post", func() bool { return collector.waiting.Load() == 1 })
	g.flood(0, 8192+1, func(int) (string, string) { return "/", "" })
	settles(t, "dropped spans", 1, func() int { return g.metric("trace_dropped_spans_total") })
}

func TestChangesWaitingForTheWebhook(t *testing.T) {
	webhook := hang(t)
	g := start(t, "webhook: %q\nmigrations: {m: {}}", webhook.url)
	// One is being tried.
	for i := range 1 + 1024 + 1 {
		g.api("POST", "/api/migrations/m/move", fmt.Sprintf(`{"stage": "%d%%"}`, 1+i%2))
		testrig.Await(t, "the first post", func() bool { return webhook.waiting.Load() > 0 })
	}
	settles(t, "dropped changes", 1, func() int { return strings.Count(g.log.String(), "too many changes are waiting") })
}

func TestAnswersThatWait(t *testing.T) {
	port, answer := hang(t), pad("", "", mb)
	g := start(t, "upstreams: {legacy: [%q], go: [%q]}\nroutes: [{to: legacy, migration: m}]\nmigrations: {m: {to: go, timeout: 5m}}",
		testrig.Serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", fmt.Sprint(len(answer)))
			_, _ = io.WriteString(w, answer)
		}), port.url)
	// Buffers count with their spare room.
	sent := 0
	around(t, "answers of 1 MB", 64, 96, "false", "true", func(n int) string {
		g.flood(sent, n, func(int) (string, string) { return "/", "" })
		sent = n
		return fmt.Sprint(g.evidence().Skipped["memory"] > 0)
	})
}

func TestExtraCallsToLegacy(t *testing.T) {
	const moved = "routes: [{host: h, to: legacy, migration: m}]\nmigrations: {m: {to: go, start: 100%%, timeout: 5m}}\n"
	request := func(int) (string, string) { return "/", "" }
	legacy := hang(t)
	start(t, moved+"upstreams: {legacy: [%q], go: [%q]}", legacy.url, says(t, "")).flood(0, 2, request)
	legacy.settlesAt(t, 1)

	// Twenty servers, so that none has two calls.
	address, bus := startNATS(t)
	g := start(t, moved+`upstreams: {legacy: {registered: legacy.test}, go: [%q]}
nats: {servers: ["nats://%s"]}`, says(t, ""), address)
	g.awaitNATS()
	servers := make([]*hung, 20)
	for i := range servers {
		servers[i] = hang(t)
		port := strings.TrimPrefix(servers[i].url, "http://127.0.0.1:")
		testrig.Must(t, bus.Publish("router.register", fmt.Appendf(nil, `{"host":"127.0.0.1","port":%s,"uris":["legacy.test"]}`, port)))
	}
	testrig.Await(t, "the endpoints", func() bool { return g.metric("registry_endpoints") == len(servers) })
	g.flood(0, 17, request)
	settles(t, "calls to registered servers", 16, func() (n int) {
		for _, s := range servers {
			n += int(s.waiting.Load())
		}
		return n
	})
}

// Each table and queue is given more than it may hold, while the others stay full.
func TestAllFullUnderTheLeastCap(t *testing.T) {
	r, never := newLeastRig(t), hang(t)
	testrig.Must(t, syscall.Mkfifo(r.path("log"), 0o600))
	pipe, err := os.OpenFile(r.path("log"), os.O_RDWR, 0)
	testrig.Must(t, err)
	defer pipe.Close()
	g := r.start(`upstreams: {u: [%q], go: [%q]}
log: {access: log}
tracing: {otlp: %[2]q}
auth: {users: {secret_env: SECRET}}
routes:
  - {to: u, auth: users, require: {scope: x}, limit: {rate: 1/d, key: "header:K"}}
  - {path: /shadowed, to: u, auth: none, migration: m}
migrations: {m: {to: go, timeout: 5m}}`, says(t, pad("", "", 100*kb)), never.url)
	for round := range 2 {
		equal(t, "shadowed", g.flood(0, 200, func(int) (string, string) { return "/shadowed", "" }), "map[200:200]")
		from := round * 250_000
		equal(t, "with tokens", g.flood(from, from+5000, func(i int) (string, string) {
			return "/", fmt.Sprintf("K: %d\r\nAuthorization: Bearer %s\r\n", i, token(kb+i%5000))
		}), "map[403:5000]")
		equal(t, "with keys", g.flood(from+5000, from+250_000, func(i int) (string, string) { return "/", fmt.Sprintf("K: %d\r\n", i) }), "map[401:245000]")
	}
	if g.evidence().Skipped["memory"] == 0 || g.metric("access_log_dropped_lines_total") == 0 || g.metric("trace_dropped_spans_total") == 0 {
		t.Error("a queue was never full")
	}
}
