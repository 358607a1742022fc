package gateway_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"graft/internal/testrig"
)

const (
	upgrade   = "GET /ws HTTP/1.1\nHost: h\nUpgrade: websocket\nConnection: Upgrade\n\n"
	switching = "HTTP/1.1 101 Switching Protocols\nUpgrade: websocket\nConnection: Upgrade\n\n"
	events    = "HTTP/1.1 200 OK\nContent-Type: text/event-stream\nTransfer-Encoding: chunked\n\n"
)

func TestEventStream(t *testing.T) {
	l := newLine(t, "timeouts: {upstream: 500ms}")
	l.request(get)
	l.respond(events)
	l.respond("7\ndata: 1\n")
	time.Sleep(time.Second) // a stream has the longer timeout
	l.respond("7\ndata: 2\n")
	l.respond("0\n\n")
	l.again()
}

func TestBothWaysAtOnce(t *testing.T) {
	l := newLine(t, "")
	l.request("POST / HTTP/1.1\nHost: h\nTransfer-Encoding: chunked\n\n")
	l.respond("HTTP/1.1 200 OK\nTransfer-Encoding: chunked\n\n")
	for range 3 {
		l.request("4\nping\n")
		l.respond("4\npong\n")
	}
	// The response may end first, and the server still gets the rest.
	l.respond("0\n\n")
	l.request("4\nmore\n")
	l.request("0\nA: b\n\n")
	l.serverIsClosed() // it may not have read that, and would take it for a request
	l.again()
}

func TestEarly413(t *testing.T) {
	for _, closes := range []bool{true, false} {
		t.Run(fmt.Sprint("closes=", closes), func(t *testing.T) {
			l := newLine(t, "")
			const size = 64 << 20
			l.request(fmt.Sprintf("PUT / HTTP/1.1\nHost: h\nContent-Length: %d\n\n", size))
			sent := make(chan error)
			go func() { // as many clients do, it reads nothing until it has sent everything
				_, err := io.CopyN(l.client.conn, noise(1), size)
				sent <- err
			}()
			_, err := l.server.Discard(1 << 20)
			must(t, err)
			l.server.send("HTTP/1.1 413 Too Large\nContent-Length: 3\n\nbig")
			if closes {
				l.server.close()
			}
			must(t, <-sent)
			_, text := l.client.response(413)
			equal(t, "body", text, "big")
		})
	}
}

func slowAndSteady(t *testing.T) {
	l := startLine(t, "timeouts: {client: 1s, upstream: 1s, header: 1s}")
	const pieces, pause = 25, 100 * time.Millisecond
	l.request(fmt.Sprintf("PUT / HTTP/1.1\nHost: h\nContent-Length: %d\n\n", pieces))
	for range pieces {
		time.Sleep(pause)
		l.request("a")
	}
	l.respond(fmt.Sprintf("HTTP/1.1 200 OK\nContent-Length: %d\n\n", pieces))
	for range pieces {
		time.Sleep(pause)
		l.respond("b")
	}
}

// The kernel takes megabytes at once, and then reports no room for much longer than the timeout.
func slowReader(t *testing.T) {
	l := startLine(t, "timeouts: {client: 1s}")
	const size = 32 << 20
	l.request(get)
	l.respond(fmt.Sprintf("HTTP/1.1 200 OK\nContent-Length: %d\n\n", size))
	go func() { _, _ = io.CopyN(l.server.conn, noise(1), size) }()
	for range 100 {
		time.Sleep(30 * time.Millisecond)
		_, err := l.client.Discard(16 << 10)
		must(t, err)
	}
	_, err := l.client.Discard(size - 100*16<<10)
	must(t, err)
}

// A steady reader finds the kernel's queue at the same depth a timeout after each refill.
func steadyReaders(t *testing.T) {
	const size = 8 << 20
	r := start(t, bare+"timeouts: {client: 1s}", testrig.Serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", fmt.Sprint(size))
		_, _ = io.CopyN(w, noise(1), size)
	}))
	testrig.Steadily(t, func(t testing.TB) {
		var failures [4]error
		together(len(failures), func(i int) {
			resp, err := r.client.Get(r.url())
			if failures[i] = err; err != nil {
				return
			}
			defer resp.Body.Close()
			for range 250 {
				time.Sleep(20 * time.Millisecond)
				_, _ = io.CopyN(io.Discard, resp.Body, int64(17+3*i)<<10)
			}
			_, failures[i] = io.Copy(io.Discard, resp.Body)
		})
		if err := errors.Join(failures[:]...); err != nil {
			t.Errorf("%v", err)
		}
	})
}

func TestProgressOutlastsTimeouts(t *testing.T) {
	sideBySide(t, map[string]func(*testing.T){"slow and steady": slowAndSteady, "slow reader": slowReader, "steady readers": steadyReaders})
}

func TestTimeouts(t *testing.T) {
	t.Run("head that trickles", func(t *testing.T) {
		l := newLine(t, "timeouts: {header: 200ms}")
		l.client.send("GET / HTTP/1.1\n")
		go func() {
			for range 400 {
				if _, err := io.WriteString(l.client.conn, "A: b\r\n"); err == nil {
					time.Sleep(50 * time.Millisecond)
				}
			}
		}()
		l.client.response(408)
	})
	t.Run("body that stalls", func(t *testing.T) {
		l := newLine(t, "timeouts: {client: 400ms, upstream: 100ms}")
		l.request("PUT / HTTP/1.1\nHost: h\nContent-Length: 2\n\na")
		l.client.response(408)
		l.serverIsClosed()
	})
	t.Run("idle client", func(t *testing.T) {
		newLine(t, "timeouts: {idle: 100ms}").client.expectEnd()
	})
	t.Run("silent server", func(t *testing.T) {
		l := newLine(t, "timeouts: {upstream: 100ms}")
		l.request(get)
		l.client.response(504)
		l.serverIsClosed()
		l.origin.expectNone()
	})
	t.Run("server that sends no 100", func(t *testing.T) {
		l := newLine(t, "timeouts: {upstream: 100ms}")
		l.request("PUT / HTTP/1.1\nHost: h\nExpect: 100-continue\nContent-Length: 2\n\n")
		l.client.response(504)
	})
	t.Run("server that stalls in its body", func(t *testing.T) {
		l := newLine(t, "timeouts: {upstream: 500ms}")
		l.request(get)
		l.respond("HTTP/1.1 200 OK\nContent-Length: 2\n\na")
		l.client.expectEnd()
	})
	t.Run("client that never reads", func(t *testing.T) {
		l := newLine(t, "timeouts: {client: 100ms}")
		l.request(get)
		l.server.send("HTTP/1.1 200 OK\nContent-Length: 9999999999\n\n")
		if _, err := io.CopyN(l.server.conn, noise(1), 1<<30); err == nil || strings.Contains(err.Error(), "timeout") {
			t.Error("the server was not freed: ", err)
		}
	})
	t.Run("silent tunnel", func(t *testing.T) {
		l := newLine(t, "timeouts: {stream: 100ms}")
		l.request(upgrade)
		l.respond(switching)
		l.client.expectEnd()
		l.serverIsClosed()
	})
}

func TestTunnel(t *testing.T) {
	l := newLine(t, "")
	l.up("GET /ws HTTP/1.1\nHost: h\nconnection: keep-alive, upgrade\nUpgrade: websocket\n\nearly", upgrade)
	l.respond(switching + "hello")
	l.server.expect("early")
	l.request("GET /not-http\x00")
	l.client.closeWrite()
	l.server.expectEnd()
	l.respond("still open")
	l.server.close()
	l.client.expectEnd()
}

func TestUpgradeRefusedStaysHTTP(t *testing.T) {
	l := newLine(t, "")
	l.request(upgrade)
	l.respond("HTTP/1.1 403 No\nContent-Length: 0\n\n")
	l.again()
}

func TestWebSocket(t *testing.T) {
	t.Parallel()
	r := start(t, bare, testrig.Serve(t, func(w http.ResponseWriter, req *http.Request) {
		if c, err := websocket.Accept(w, req, nil); err == nil {
			stream := websocket.NetConn(context.Background(), c, websocket.MessageBinary)
			_, _ = io.Copy(stream, stream)
			_ = stream.Close()
		}
	}))
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	c, _, err := websocket.Dial(ctx, r.url(), nil) //nolint:bodyclose // the connection is the body
	must(t, err)
	stream := websocket.NetConn(ctx, c, websocket.MessageBinary)
	const size = 4 << 20
	go func() { _, _ = io.CopyN(stream, noise(1), size) }()
	equal(t, "echo", digest(io.LimitReader(stream, size)), digest(io.LimitReader(noise(1), size)))
	must(t, c.Close(websocket.StatusNormalClosure, ""))
}

// Many clients at once, with bodies of every size, must each get their own bytes: pipes and buffers are shared.
func TestBodiesArriveWhole(t *testing.T) {
	t.Parallel()
	r := start(t, bare, testrig.Serve(t, func(w http.ResponseWriter, req *http.Request) {
		content, _ := io.ReadAll(req.Body)
		if req.ContentLength >= 0 {
			w.Header().Set("Content-Length", fmt.Sprint(len(content)))
		}
		_, _ = w.Write(content)
	}))
	together(100, func(i int) {
		random := rand.New(rand.NewPCG(uint64(i), 0))
		for turn := range 4 {
			content := noiseOf(i, int(random.Int64N(1<<random.IntN(21))))
			var source io.Reader = bytes.NewReader(content)
			if turn%2 == 1 {
				source = io.MultiReader(source) // of unknown length, so in chunks
			}
			resp, err := r.client.Post(r.url(), "", source)
			if err != nil {
				t.Error(err)
				return
			}
			if turn == 0 && i%3 == 0 {
				_, _ = io.CopyN(io.Discard, resp.Body, 100) // leaves with bytes on their way
			} else {
				equal(t, fmt.Sprint("echo of ", len(content)), digest(resp.Body), digest(bytes.NewReader(content)))
			}
			_ = resp.Body.Close()
		}
	})
}

func TestBodiesAreNeverHeldWholeAlloc(t *testing.T) {
	const size = 128 << 20
	echo := testrig.Serve(t, func(w http.ResponseWriter, req *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex()
		_, _ = io.Copy(w, req.Body)
	})
	r := start(t, moving+"{to: port}", echo, echo, "effect: none")
	var before, during runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	resp, err := r.client.Post(r.url(), "", io.LimitReader(noise(1), size))
	must(t, err)
	defer resp.Body.Close()
	_, err = io.CopyN(io.Discard, resp.Body, size*3/4)
	must(t, err)
	runtime.GC()
	runtime.ReadMemStats(&during)
	if grown := int64(during.HeapAlloc - before.HeapAlloc); grown > 16<<20 {
		t.Errorf("the heap grew by %d MB", grown>>20)
	}
	rest, err := io.Copy(io.Discard, resp.Body)
	must(t, err)
	equal(t, "rest", rest, size/4)
	equal(t, "skipped", r.settle().Skipped["too_large"], 1)
}

func noise(seed int) io.Reader { return rand.NewChaCha8([32]byte{byte(seed)}) }

func noiseOf(seed, size int) []byte {
	content := make([]byte, size)
	_, _ = io.ReadFull(noise(seed), content)
	return content
}

func digest(r io.Reader) string {
	h := sha256.New()
	n, err := io.Copy(h, r)
	return fmt.Sprintf("%d bytes, %x, %v", n, h.Sum(nil), err)
}
