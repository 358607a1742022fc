package gateway_test

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"graft/internal/testrig"
)

// bare is a gateway that adds nothing, so that scripts can name every byte.
const bare = `
forwarded: {untouched: true}
upstreams: {app: {servers: %s, idle_timeout: 1m}}
routes: [{path: /, to: app}]
`

// line is a client's connection through a gateway to a scripted origin.
type line struct {
	*rig
	client *peer
	origin *origin
	server *peer // the origin's end of the latest connection
}

func newLine(t *testing.T, more string) *line {
	t.Parallel()
	return startLine(t, more)
}

// startLine is newLine for a test that is already running beside others.
func startLine(t *testing.T, more string) *line {
	o := newOrigin(t)
	r := start(t, bare+more, o)
	return &line{rig: r, client: r.dial(), origin: o}
}

// up has the client send one text, and the origin get another.
func (l *line) up(sent, got string) {
	l.t.Helper()
	l.client.send(sent)
	if l.server == nil {
		l.server = l.origin.accept()
	}
	l.server.expect(got)
}

// down has the origin send one text, and the client get another.
func (l *line) down(sent, got string) {
	l.t.Helper()
	l.server.send(sent)
	l.client.expect(got)
}

func (l *line) request(text string) { l.t.Helper(); l.up(text, text) }
func (l *line) respond(text string) { l.t.Helper(); l.down(text, text) }

const (
	get = "GET / HTTP/1.1\nHost: h\n\n"
	ok  = "HTTP/1.1 200 OK\nContent-Length: 2\n\nok"
)

// again shows that the connections are still in step: the client's, and the origin's unless l.server is nil.
func (l *line) again() {
	l.t.Helper()
	l.request("GET /again HTTP/1.1\nHost: h\n\n")
	l.respond(ok)
}

func (l *line) serverIsClosed() {
	l.t.Helper()
	l.server.expectEnd()
	l.server = nil
}

// In these, each side gets exactly the bytes that the other sent, and both connections carry another request.
func TestUnchanged(t *testing.T) {
	const head = "HEAD / HTTP/1.1\nHost: h\n\n"
	chunks := func(start, trailer string) string {
		return start + "Transfer-Encoding: chunked\n\n3\nabc\n1a\n" + strings.Repeat("z", 26) + "\n0\n" + trailer + "\n"
	}
	for name, c := range map[string][2]string{
		"odd target":           {"GET /a%2Fb/%25//x?a=1;2&b=+ HTTP/1.1\nHost: h\n\n", ok},
		"dot segments":         {"GET /a/../b/./%2e%2e/c/?%zz HTTP/1.1\nHost: h\n\n", ok},
		"raw bytes in target":  {"GET /caf\xe9/{x}|\"?q=\xc3\xa9 HTTP/1.1\nHost: h\n\n", ok},
		"asterisk":             {"OPTIONS * HTTP/1.1\nHost: h\n\n", ok},
		"unknown method":       {"mkThing / HTTP/1.1\nHost: h\n\n", ok},
		"case and order":       {"GET / HTTP/1.1\nx-zED: 1\nhOsT: H:80\nSOAPAction: \"a\"\nx-zED: 2\nCookie: a=1\nCookie: b=2\n\n", "HTTP/1.1 200 OK\nset-cookie: a=1\nx-zED: 1\nSet-Cookie: b=2\ncontent-LENGTH: 0\nSOAPAction: b\n\n"},
		"spacing":              {"GET / HTTP/1.1\nHost:h\nA:  \t b  \nEmpty:\nUnder_Score: \xe9\x01\n\n", "HTTP/1.1 200 OK\nContent-Length:  0 \nB:c\n\n"},
		"nothing sniffed":      {get, "HTTP/1.1 200 OK\nContent-Length: 6\n\n<html>"},
		"nothing unpacked":     {get, "HTTP/1.1 200 OK\nContent-Encoding: gzip\nContent-Length: 3\n\n\x1f\x8b\x08"},
		"redirect and reason":  {get, "HTTP/1.1 302 Over  There\nLocation: http://127.0.0.1:1/x\nContent-Length: 0\n\n"},
		"odd status":           {get, "HTTP/1.1 799 \nContent-Length: 0\n\n"},
		"HEAD with a length":   {head, "HTTP/1.1 200 OK\nContent-Length: 1234\n\n"},
		"HEAD as chunked":      {head, "HTTP/1.1 200 OK\nTransfer-Encoding: chunked\n\n"},
		"HEAD with neither":    {head, "HTTP/1.1 200 OK\n\n"},
		"204":                  {get, "HTTP/1.1 204 No Content\n\n"},
		"304":                  {get, "HTTP/1.1 304 Not Modified\nETag: \"a\"\n\n"},
		"304 with a length":    {get, "HTTP/1.1 304 Not Modified\nContent-Length: 9\n\n"},
		"POST":                 {"POST / HTTP/1.1\nHost: h\nContent-Length: 3\n\na=1", ok},
		"POST of nothing":      {"POST / HTTP/1.1\nHost: h\n\n", ok},
		"GET with a body":      {"GET / HTTP/1.1\nHost: h\nContent-Length: 3\n\na=1", ok},
		"announced trailers":   {"GET / HTTP/1.1\nHost: h\nTE: trailers\n\n", chunks("HTTP/1.1 200 OK\nTrailer: x-Sum\n", "x-Sum: 1\n")},
		"unannounced trailers": {get, chunks("HTTP/1.1 200 OK\n", "A: 1\nb:2\nA: 3\n")},
		"request trailers":     {"PUT / HTTP/1.1\nHost: h\nTransfer-Encoding: chunked\n\n3\nabc\n0\nX-Sum: 1\n\n", ok},
		"gRPC error":           {get, "HTTP/1.1 200 OK\nContent-Type: application/grpc\nTransfer-Encoding: chunked\n\n0\ngrpc-status: 5\n\n"},
		"gRPC error in head":   {get, "HTTP/1.1 200 OK\ngrpc-status: 5\nContent-Length: 0\n\n"},
		"100 KB of headers":    {"GET /" + strings.Repeat("a", 30000) + " HTTP/1.1\nHost: h\nCookie: " + strings.Repeat("c", 100000) + "\n\n", "HTTP/1.1 204 OK\n" + strings.Repeat("Set-Cookie: "+strings.Repeat("s", 20)+"\n", 3000) + "\n"},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLine(t, "")
			l.request(c[0])
			l.respond(c[1])
			l.again()
		})
	}
}

func TestRequestsChanged(t *testing.T) {
	for name, c := range map[string][2]string{
		"hop-by-hop":           {"GET / HTTP/1.1\nConnection: keep-alive, X-Hop\nKeep-Alive: 5\nHost: h\nx-hop: 1\nProxy-Connection: a\nProxy-Authorization: b\nTE: gzip\n\n", get},
		"TE with trailers":     {"GET / HTTP/1.1\nHost: h\nte: gzip, trailers\nConnection: TE\n\n", "GET / HTTP/1.1\nHost: h\nte: trailers\n\n"},
		"framing named as hop": {"PUT / HTTP/1.1\nHost: h\nConnection: Content-Length, Host\nContent-Length: 1\n\nx", "PUT / HTTP/1.1\nHost: h\nContent-Length: 1\n\nx"},
		"h2c offer":            {"GET / HTTP/1.1\nConnection: Upgrade, HTTP2-Settings\nHost: h\nHTTP2-Settings: AAEAAEAA\nUpgrade: h2c\n\n", get},
		"upgrade not for hop":  {"GET / HTTP/1.1\nHost: h\nUpgrade: websocket\n\n", get},
		"equal lengths":        {"PUT / HTTP/1.1\nHost: h\nContent-Length: 1\nContent-Length: 1\n\nx", "PUT / HTTP/1.1\nHost: h\nContent-Length: 1\n\nx"},
		"bare LF":              {"\n\vGET / HTTP/1.1\vHost: h\v\v", get},
		"absolute form":        {"GET http://real:81?a HTTP/1.1\nHost: other\n\n", "GET /?a HTTP/1.1\nHost: real:81\n\n"},
		"chunk extensions":     {"PUT / HTTP/1.1\nHost: h\nTransfer-Encoding: Chunked\n\n003;a=b\nabc\n0\nContent-Length: 9\n\n", "PUT / HTTP/1.1\nHost: h\nTransfer-Encoding: chunked\n\n3\nabc\n0\n\n"},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLine(t, "")
			l.up(c[0], c[1])
			l.respond(ok)
			l.again()
		})
	}
}

func TestResponsesChanged(t *testing.T) {
	for name, c := range map[string]struct {
		sent, got string
		closes    bool
	}{
		"hop-by-hop":         {sent: "HTTP/1.1 200 OK\nConnection: X-Hop\nX-Hop: 1\nKeep-Alive: timeout=5\nUpgrade: h2\nContent-Length: 2\n\nok", got: ok},
		"folded line":        {sent: "HTTP/1.1 204 OK\nA: b\n\tc\n\n", got: "HTTP/1.1 204 OK\nA: b  \tc\n\n"},
		"space before colon": {sent: "HTTP/1.1 204 OK\nA : b\n\n", got: "HTTP/1.1 204 OK\nA: b\n\n"},
		"no reason":          {sent: "HTTP/1.1 204\v\v", got: "HTTP/1.1 204 \n\n"},
		"HTTP/1.0 kept":      {sent: "HTTP/1.0 200 OK\nConnection: Keep-Alive\nContent-Length: 2\n\nok", got: ok},
		"HTTP/1.0":           {sent: "HTTP/1.0 200 OK\nContent-Length: 2\n\nok", got: ok, closes: true},
		"close":              {sent: "HTTP/1.1 200 OK\nConnection: close\nContent-Length: 2\n\nok", got: ok, closes: true},
		"more than declared": {sent: ok + ok, got: ok, closes: true},
		"both framings":      {sent: "HTTP/1.1 200 OK\nContent-Length: 1\nTransfer-Encoding: chunked\n\n2\nok\n0\n\n", got: "HTTP/1.1 200 OK\nTransfer-Encoding: chunked\n\n2\nok\n0\n\n", closes: true},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLine(t, "")
			l.request(get)
			l.down(c.sent, c.got)
			if c.closes {
				l.serverIsClosed()
			}
			l.again()
		})
	}
}

func TestBadRequestNeverReachesUpstream(t *testing.T) {
	t.Parallel()
	o := newOrigin(t)
	r := start(t, bare, o)
	const post, chunked = "POST / HTTP/1.1\nHost: h\n", "POST / HTTP/1.1\nHost: h\nTransfer-Encoding: chunked\n\n"
	for text, status := range map[string]int{
		post + "Content-Length: 4\nTransfer-Encoding: chunked\n\n0\n\n": 400,
		post + "Content-Length: 1\nContent-Length: 2\n\nab":             400,
		post + "Content-Length: 1, 1\n\na":                              400,
		post + "Content-Length: +1\n\na":                                400,
		post + "Content-Length: 99999999999999999999\n\n":               400,
		post + "Content-Length:\n\n":                                    400,
		post + "Content-Length : 1\n\na":                                400,
		post + "Transfer-Encoding: chunked, identity\n\n0\n\n":          400,
		post + "Transfer-Encoding: \x0cchunked\n\n0\n\n":                400,
		post + "Transfer-Encoding:\n\n":                                 400,
		post + "Transfer-Encoding: gzip, chunked\n\n0\n\n":              501,
		post + "A: b\n Transfer-Encoding: chunked\n\n":                  400,
		post + "A: b\rTransfer-Encoding: chunked\n\n":                   400,
		post + "A: \x00\n\n":                                            400,
		post + "Content_Length: 0\nContent-Length: 1\n\na":              400,
		post + "transfer_encoding: chunked\n\n":                         400,
		"GET /admin#/../x HTTP/1.1\nHost: h\n\n":                        400,
		post + ": a\n\n":                                                400,
		post + "no colon\n\n":                                           400,
		post + "Host: other\n\n":                                        400,
		"POST / HTTP/1.0\nTransfer-Encoding: chunked\n\n0\n\n":          400,
		chunked + "zz\n":                                                400,
		chunked + "-1\n":                                                400,
		chunked + "0x1\na\n0\n\n":                                       400,
		chunked + "10000000000000001\na\n0\n\n":                         400,
		chunked + "1\va\n0\n\n":                                         400,
		chunked + "1;a\vb\na\n0\n\n":                                    400,
		chunked + "1\nabc0\n\n":                                         400,
		chunked + "0\nA: b\v\n":                                         400,
		"GET / HTTP/1.1\n\n":                                            400,
		"GET / HTTP/1.1\nHost: a/b\n\n":                                 400,
		"GET /a b HTTP/1.1\nHost: h\n\n":                                400,
		"GET a HTTP/1.1\nHost: h\n\n":                                   400,
		"GET http://user@h/ HTTP/1.1\nHost: h\n\n":                      400,
		"GET /\n":                                  400,
		"\x16\x03\x01\x02\x00\x01":                 400,
		"CONNECT h:443 HTTP/1.1\nHost: h\n\n":      501,
		"GET / HTTP/3.0\nHost: h\n\n":              505,
		"GET /" + strings.Repeat("a", 33<<10):      414,
		post + "A: " + strings.Repeat("a", 1e6):    431,
		post + strings.Repeat("A:\n", 5000) + "\n": 431,
	} {
		t.Logf("%.80q", text)
		c := r.dial()
		c.send(text)
		if resp, _ := c.response(status); !resp.Close {
			t.Error("the close was not announced")
		}
		c.expectEnd()
		c.close()
	}
	o.expectNone()
}

func TestBadChunkLaterEndsBothSides(t *testing.T) {
	l := newLine(t, "")
	l.request("POST / HTTP/1.1\nHost: h\nTransfer-Encoding: chunked\n\n1\na\n")
	l.client.send("zz\nGET /smuggled HTTP/1.1\n\n")
	l.client.response(400)
	l.client.expectEnd()
	l.serverIsClosed()
}

func TestBadResponseIs502(t *testing.T) {
	for name, text := range map[string]string{
		"nothing": "", "not HTTP": "SSH-2.0-x", "short status": "HTTP/1.1 20 OK\n\n", "half a head": "HTTP/1.1 200 OK\nA",
		"lengths": "HTTP/1.1 200 OK\nContent-Length: 1\nContent-Length: 2\n\n", "coding": "HTTP/1.1 200 OK\nTransfer-Encoding: gzip\n\n",
		"unasked 101": "HTTP/1.1 101 Switching\nUpgrade: x\n\n", "huge head": "HTTP/1.1 200 OK\nA: " + strings.Repeat("a", 129<<10),
	} {
		t.Run(name, func(t *testing.T) {
			l := newLine(t, "")
			l.request(get)
			l.server.send(text)
			l.server.close()
			if _, text := l.client.response(502); strings.Contains(text, "127.0.0.1") {
				t.Error("the client was told the server's address: ", text)
			}
			l.server = nil
			l.again()
		})
	}
}

func TestBodyEndedByClosingIsFramedAgain(t *testing.T) {
	l := newLine(t, "")
	l.request(get)
	l.down("HTTP/1.0 200 OK\n\nabc", "HTTP/1.1 200 OK\nTransfer-Encoding: chunked\n\n3\nabc\n")
	l.down("de", "2\nde\n")
	l.server.close()
	l.client.expect("0\n\n")
	l.server = nil
	l.again()
}

func TestBodyCutShortIsNotCompleted(t *testing.T) {
	for name, text := range map[string]string{
		"counted": "HTTP/1.1 200 OK\nContent-Length: 9\n\nabc",
		"spliced": "HTTP/1.1 200 OK\nContent-Length: 900000\n\n" + strings.Repeat("a", 60000),
		"chunked": "HTTP/1.1 200 OK\nTransfer-Encoding: chunked\n\n3\nabc\n",
	} {
		t.Run(name, func(t *testing.T) {
			l := newLine(t, "")
			l.request(get)
			l.respond(text)
			l.server.close()
			l.client.expectEnd()
		})
	}
}

func TestContinue(t *testing.T) {
	l := newLine(t, "log: {access: stdout}")
	l.request("PUT /a?token=secret HTTP/1.1\nHost: h\nExpect: 100-continue\nContent-Length: 3\n\n")
	l.respond("HTTP/1.1 100 Continue\n\n")
	l.request("abc")
	l.respond("HTTP/1.1 201 Created\nContent-Length: 0\n\n")
	l.again()
	l.client.close()
	l.stop()
	lines := strings.Split(l.stdout.String(), "\n")
	if len(lines) != 3 || !strings.Contains(lines[0], `"method":"PUT","host":"h","path":"/a","status":201,`) {
		t.Errorf("the access log: %q", lines)
	}
}

func TestContinueRefused(t *testing.T) {
	l := newLine(t, "")
	l.request("PUT / HTTP/1.1\nHost: h\nExpect: 100-continue\nContent-Length: 3\n\n")
	l.down("HTTP/1.1 401 No\nContent-Length: 0\n\n", "HTTP/1.1 401 No\nContent-Length: 0\nConnection: close\n\n")
	l.client.expectEnd()
	l.serverIsClosed()
}

func TestEarlyHints(t *testing.T) {
	l := newLine(t, "")
	l.request(get)
	l.respond("HTTP/1.1 103 Early Hints\nLink: </a.css>\n\n")
	l.respond("HTTP/1.1 102 Processing\n\n" + ok)
	l.again()
}

func TestHTTP10Client(t *testing.T) {
	l := newLine(t, "")
	l.up("GET / HTTP/1.0\nConnection: Keep-Alive\n\n", "GET / HTTP/1.1\nHost: "+l.Addresses()[0]+"\n\n")
	l.down("HTTP/1.1 103 Hints\n\n"+ok, "HTTP/1.1 200 OK\nContent-Length: 2\nConnection: keep-alive\n\nok")

	l.up("GET / HTTP/1.0\nHost: h\nConnection: keep-alive\n\n", get)
	l.down("HTTP/1.1 200 OK\nTransfer-Encoding: chunked\n\n2\nok\n0\nA: b\n\n", "HTTP/1.1 200 OK\nConnection: close\n\nok")
	l.client.expectEnd()

	l.client = l.dial()
	l.up("GET / HTTP/1.0\nHost: h\n\n", get)
	l.down(ok, "HTTP/1.1 200 OK\nContent-Length: 2\nConnection: close\n\nok")
	l.client.expectEnd()

	// With no framing, only a reset can tell the client that the body is incomplete.
	l.client = l.dial()
	l.up("GET / HTTP/1.0\nHost: h\n\n", get)
	l.down("HTTP/1.1 200 OK\nTransfer-Encoding: chunked\n\n2\nok\n", "HTTP/1.1 200 OK\nConnection: close\n\nok")
	l.server.close()
	if _, err := l.client.ReadByte(); err == nil || !strings.Contains(err.Error(), "reset") {
		t.Error("want a reset, got ", err)
	}
}

func TestTwoRequestsInOnePacket(t *testing.T) {
	l := newLine(t, "")
	const first, second = "POST /1 HTTP/1.1\nHost: h\nContent-Length: 1\n\na", "GET /2 HTTP/1.1\nHost: h\n\n"
	l.up(first+second, first)
	l.respond("HTTP/1.1 201 One\nContent-Length: 0\n\n")
	l.server.expect(second)
	// A third arrives while the second is being answered.
	l.client.send(get)
	l.respond("HTTP/1.1 202 Two\nContent-Length: 0\n\n")
	l.server.expect(get)
	l.respond(ok)
}

func TestClientThatShutsItsSendingSideIsAnswered(t *testing.T) {
	l := newLine(t, "")
	l.client.send(get)
	l.client.closeWrite()
	l.server = l.origin.accept()
	l.server.expect(get)
	l.respond(ok)
	l.client.expectEnd()
}

func TestClientThatResetsFreesTheUpstream(t *testing.T) {
	l := newLine(t, "")
	l.request(get)
	l.client.reset()
	l.serverIsClosed()
}

func TestClientThatResetsAtOnceFreesTheUpstream(t *testing.T) {
	t.Parallel()
	var waiting atomic.Int64
	r := start(t, bare, testrig.Serve(t, func(_ http.ResponseWriter, req *http.Request) {
		if waiting.Add(1); req.URL.Path == "/" {
			<-req.Context().Done()
		}
		waiting.Add(-1)
	}))
	for range 100 {
		c := r.dial()
		c.send(get)
		c.reset()
	}
	r.get("/after")
	eventually(t, "no request is left waiting", func() bool { return waiting.Load() == 0 })
}

func TestRequestCutShortIsNotCompleted(t *testing.T) {
	l := newLine(t, "")
	l.request("POST / HTTP/1.1\nHost: h\nTransfer-Encoding: chunked\n\n1\na\n")
	l.client.closeWrite()
	l.serverIsClosed()
	l.client.response(400)
}
