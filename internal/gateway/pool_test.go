package gateway_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"graft/internal/testrig"
)

const post = "POST / HTTP/1.1\nHost: h\nContent-Length: 3\n\nabc"

func TestClosedIdleConnectionIsNoticed(t *testing.T) {
	for name, end := range map[string]func(*peer){
		"closed": (*peer).close, "reset": (*peer).reset,
		"said 408": func(p *peer) { p.send("HTTP/1.1 408 Timeout\nContent-Length: 0\n\n") },
	} {
		t.Run(name, func(t *testing.T) {
			l := newLine(t, "")
			for range 20 {
				l.request(post)
				l.respond(ok)
				end(l.server)
				l.server = nil
			}
		})
	}
}

// The server closes a kept connection with the request unanswered, so it may have been seen.
func TestOnlyHarmlessRequestsAreSentAgain(t *testing.T) {
	for name, c := range map[string]struct {
		request string
		again   bool
	}{
		"GET":             {get, true},
		"GET with a body": {"GET / HTTP/1.1\nHost: h\nContent-Length: 3\n\nabc", true},
		"POST":            {post, false},
		"PUT":             {"PUT / HTTP/1.1\nHost: h\n\n", false},
		"overridden GET":  {"GET / HTTP/1.1\nHost: h\nX-HTTP-Method-Override: DELETE\n\n", false},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLine(t, "")
			l.again()
			l.request(c.request)
			l.server.close()
			if c.again {
				second := l.origin.accept()
				second.expect(c.request)
				second.close() // once is enough: the request itself may be what kills the server
			}
			l.client.response(502)
			l.origin.expectNone()
		})
	}
}

func TestUploadUnderWayIsSentAgainFromItsStart(t *testing.T) {
	l := newLine(t, "")
	l.again()
	const head = "GET / HTTP/1.1\nHost: h\nContent-Length: 6\n\n"
	l.request(head + "ab")
	l.request("cd")
	l.server.close()
	l.server = l.origin.accept()
	l.server.expect(head + "abcd")
	l.request("ef")
	l.respond(ok)
	l.again()
}

func TestRoundRobinPassesOverDeadServers(t *testing.T) {
	t.Parallel()
	echo := func(name string) string {
		return testrig.Serve(t, func(w http.ResponseWriter, req *http.Request) {
			content, _ := io.ReadAll(req.Body)
			fmt.Fprint(w, name, len(content))
		})
	}
	r := start(t, bare, fmt.Sprintf("[%s, %s, unix:/nowhere/at/all, %s]", dead(t), echo("a"), echo("b")))
	answers := map[string]int{}
	for range 20 {
		_, text := r.do("POST", "/", strings.Repeat("x", 100000))
		answers[text]++
	}
	equal(t, "answers", fmt.Sprint(answers), "map[a100000:10 b100000:10]")
}

func TestNoServerIs502UntilOneIsBack(t *testing.T) {
	t.Parallel()
	path := filepath.Join(shortDir(t), "app.sock")
	r := start(t, bare, "unix:"+path)
	c := r.dial()
	c.send(get)
	c.response(502)
	eventually(t, "the cause is logged", func() bool { return strings.Contains(r.log.String(), "app.sock: connect: no such file") })

	l, err := net.Listen("unix", path)
	must(t, err)
	defer l.Close()
	c.send(get)
	conn, err := l.Accept()
	must(t, err)
	server := newPeer(t, conn)
	for range 3 { // and the connection is kept
		server.expect(get)
		server.send(ok)
		c.expect(ok)
		c.send(get)
	}
	c.reset()
}

func TestServerByName(t *testing.T) {
	t.Parallel()
	r := start(t, bare, strings.Replace(says(t, "found"), "127.0.0.1", "localhost", 1))
	equal(t, "answer", r.get("/"), "found")
}

func TestConnectionCap(t *testing.T) {
	t.Parallel()
	var busy, most atomic.Int32
	r := start(t, bare, testrig.Serve(t, func(w http.ResponseWriter, req *http.Request) {
		if busy.Add(1) > 3 {
			most.Store(4)
		}
		time.Sleep(time.Millisecond)
		busy.Add(-1)
		_, _ = io.WriteString(w, req.RemoteAddr)
	})+", max_connections: 3")
	seen := make(chan string, 200)
	together(40, func(int) {
		for range 5 {
			seen <- r.get("/")
		}
	})
	conns := map[string]bool{}
	for range 200 {
		conns[<-seen] = true
	}
	if len(conns) > 3 || most.Load() > 3 {
		t.Errorf("%d connections were used", len(conns))
	}
}

func TestWaitForConnectionEndsIn503(t *testing.T) {
	t.Parallel()
	o := newOrigin(t)
	r := start(t, `
upstreams: {app: {servers: %s, max_connections: 1}}
routes: [{path: /, to: app}, {path: /quick, to: app, timeout: 50ms}]`, o)
	first := r.dial()
	first.send(get)
	server := o.accept()
	server.head()
	status, _ := r.do("GET", "/quick", "")
	equal(t, "status", status, 503)

	// The freed place goes to one who waits.
	second := r.dial()
	second.send(get)
	server.close()
	first.response(502)
	server = o.accept()
	server.head()
	server.send(ok)
	second.expect(ok)
}

func TestKeepAliveOff(t *testing.T) {
	t.Parallel()
	o := newOrigin(t)
	r := start(t, bare, o.String()+", keepalive: false")
	l := &line{rig: r, client: r.dial(), origin: o}
	for range 2 {
		l.up(get, "GET / HTTP/1.1\nHost: h\nConnection: close\n\n")
		l.respond(ok)
		l.serverIsClosed()
	}
}

func TestIdleUpstreamConnectionIsClosed(t *testing.T) {
	t.Parallel()
	o := newOrigin(t)
	r := start(t, strings.Replace(bare, "1m", "50ms", 1), o)
	l := &line{rig: r, client: r.dial(), origin: o}
	l.again()
	l.serverIsClosed()
}
