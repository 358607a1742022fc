package limits

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/net/http2"

	"graft/internal/testrig"
)

const proxy = "upstreams: {u: [%q]}\nroutes: [{to: u}]\n"

func newHTTP2Client(t *testing.T) *http.Client {
	transport := &http.Transport{Protocols: new(http.Protocols)}
	transport.Protocols.SetUnencryptedHTTP2(true)
	t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport, Timeout: patience}
}

func TestRequests(t *testing.T) {
	t.Parallel()
	g := start(t, proxy+"request_id: X-Id", testrig.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		fmt.Fprint(w, "id of ", len(r.Header.Get("X-Id")))
	}))
	const get, put = "GET / HTTP/1.1\r\nHost: h\r\n", "PUT / HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\n"
	for what, c := range map[string]struct {
		limit   int
		past    string
		request func(n int) string
	}{
		"a request line":      {32 * kb, "414", func(n int) string { return pad("GET /", " HTTP/1.1\r\n", n) + "Host: h\r\n\r\n" }},
		"a head":              {128 * kb, "431", func(n int) string { return pad(get+"A: ", "\r\n\r\n", n) }},
		"fields":              {4096, "431", func(n int) string { return get + strings.Repeat("A: b\r\n", n-1) + "\r\n" }},
		"a trailer section":   {128 * kb, "431", func(n int) string { return put + "0\r\n" + pad("A: ", "\r\n\r\n", n) }},
		"trailers":            {4096, "431", func(n int) string { return put + "0\r\n" + strings.Repeat("A: b\r\n", n) + "\r\n" }},
		"names in Connection": {32, "400", func(n int) string { return get + "Connection: " + strings.Repeat("a,", n) + "\r\n\r\n" }},
		"a chunk's size line": {4 * kb, "400", func(n int) string { return put + pad("0;", "\r", n) + "\n\r\n" }},
	} {
		bothSides(t, what, c.limit, "200", c.past, func(n int) string { return finalStatus(dial(t, g.Listen[0]), c.request(n)) })
	}
	bothSides(t, "a request id", 200, "id of 200", "id of 36", func(n int) string { return g.do("GET", "/", "", "X-Id", pad("", "", n)) })
	bothSides(t, "a body for the admin API", mb, "200", "too large", func(n int) string {
		return g.api("POST", "/api/rollback", pad(`{"why":"`, `"}`, n))
	})

	conn := dial(t, g.Listen[0])
	_, err := io.WriteString(conn, http2.ClientPreface)
	testrig.Must(t, err)
	frame, err := http2.NewFramer(conn, conn).ReadFrame()
	testrig.Must(t, err)
	for setting, want := range map[http2.SettingID]uint32{http2.SettingMaxConcurrentStreams: 250, http2.SettingInitialWindowSize: 128 * kb} {
		if got, _ := frame.(*http2.SettingsFrame).Value(setting); got != want {
			t.Errorf("%v is %d, not %d", setting, got, want)
		}
	}
}

func TestResponses(t *testing.T) {
	t.Parallel()
	var response atomic.Value
	g := start(t, proxy, testrig.Serve(t, func(w http.ResponseWriter, _ *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		_, _ = io.WriteString(conn, response.Load().(string))
		_ = conn.Close()
	}))
	const ok = "HTTP/1.1 200 OK\r\nConnection: close\r\n"
	for what, c := range map[string]struct {
		limit    int
		response func(n int) string
	}{
		"a head":        {128 * kb, func(n int) string { return pad(ok+"A: ", "\r\n\r\n", n) }},
		"fields":        {4096, func(n int) string { return ok + strings.Repeat("A: b\r\n", n-1) + "\r\n" }},
		"1xx responses": {100, func(n int) string { return strings.Repeat("HTTP/1.1 103 Early Hints\r\n\r\n", n) + ok + "\r\n" }},
	} {
		bothSides(t, what, c.limit, "200", "502", func(n int) string {
			response.Store(c.response(n))
			return finalStatus(dial(t, g.Listen[0]), "GET / HTTP/1.1\r\nHost: h\r\n\r\n")
		})
	}
	bothSides(t, "a trailer section", 128*kb, "whole: true", "whole: false", func(n int) string {
		response.Store(ok + "Transfer-Encoding: chunked\r\n\r\n0\r\n" + pad("A: ", "\r\n\r\n", n))
		conn := dial(t, g.Listen[0])
		_, _ = io.WriteString(conn, "GET / HTTP/1.1\r\nHost: h\r\nConnection: close\r\n\r\n")
		got, _ := io.ReadAll(conn)
		return fmt.Sprint("whole: ", strings.HasSuffix(string(got), "aaa\r\n\r\n"))
	})
}

func TestConnections(t *testing.T) {
	t.Parallel()
	r := newRig(t, usualCap)
	r.files = 1000
	g := r.start(proxy, says(t, ""))
	opening := func(address, path string) func(int) string {
		var open []net.Conn
		return func(n int) string {
			for len(open) < n {
				open = append(open, dial(t, address))
			}
			return finalStatus(open[n-1], "GET "+path+" HTTP/1.1\r\nHost: h\r\n\r\n")
		}
	}
	bothSides(t, "clients", 750, "200", "503", opening(g.Listen[0], "/"))
	bothSides(t, "connections to the admin port", 128, "200", "503", opening(g.Admin, "/health"))
}

func TestRequestsWaitingForAConnection(t *testing.T) {
	t.Parallel()
	const waiting = 8192
	g := start(t, "upstreams: {u: {servers: [%q], max_connections: 1}}\nroutes: [{to: u}]",
		testrig.Serve(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	// One is at the server and two are too many, so two are answered. The last to be sent is not known to be among them.
	answers := make(chan string, waiting+3)
	for n := 0; n < cap(answers); {
		client := newHTTP2Client(t)
		client.Transport.(*http.Transport).MaxConnsPerHost = 1
		for end := min(n+100, cap(answers)); n < end; n++ {
			go func() { answers <- fetch(client, "GET", "http://"+g.Listen[0], "") }()
		}
	}
	for range 2 {
		if answer := <-answers; !strings.HasPrefix(answer, "503") {
			t.Fatal(answer)
		}
	}
	if answer := g.do("GET", "/", ""); !strings.HasPrefix(answer, "503") || len(answers) > 0 {
		t.Errorf("one more got %q, and %d that should wait were answered", answer, len(answers))
	}
}

func TestBodiesThatLegacyCanTakeOver(t *testing.T) {
	t.Parallel()
	failing := testrig.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		status, _ := strconv.Atoi(r.URL.Path[1:])
		w.WriteHeader(status)
	})
	g := start(t, `upstreams: {legacy: [%q], go: [%q]}
routes: [{to: legacy, methods: [POST], effect: none, migration: m}]
migrations: {m: {to: go, start: 100%%, declines: 501}}`, says(t, "legacy"), failing)
	// The last piece that is read is kept whole, so a byte too many still fits.
	around(t, "a body that failed", mb, mb+128*kb, "200 legacy", "500", func(n int) string { return g.do("POST", "/500", pad("", "", n)) })
	around(t, "a body that was declined", mb, mb+128*kb, "200 legacy", "501", func(n int) string { return g.do("POST", "/501", pad("", "", n)) })
}
