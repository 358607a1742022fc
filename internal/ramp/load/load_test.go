package load

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"graft/internal/testrig"
)

func generator(ctx context.Context, t testing.TB, address string, o Options) *Generator {
	t.Helper()
	o.URL, _ = url.Parse(address)
	o.Timeout, o.Grace, o.Connections = cmp.Or(o.Timeout, time.Minute), time.Minute, cmp.Or(o.Connections, 100)
	if o.Requests == nil {
		o.Requests = []Request{{Method: "GET", Target: "/"}}
	}
	g, err := New(ctx, o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(g.Close)
	return g
}

func start(t testing.TB, g *Generator, step Step) *Run {
	t.Helper()
	step.Slices = 4
	run, err := g.Start(step)
	if err != nil {
		t.Fatal(err)
	}
	return run
}

// scripted answers each request head by calling answer, until that returns false.
func scripted(t testing.TB, answer func(net.Conn) bool) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				for in := bufio.NewReader(conn); ; {
					if line, err := in.ReadSlice('\n'); err != nil || len(line) == 2 && !answer(conn) {
						return
					}
				}
			}()
		}
	}()
	return "http://" + listener.Addr().String()
}

func says(reply string, keep bool) func(net.Conn) bool {
	text := []byte(reply)
	return func(conn net.Conn) bool {
		_, err := conn.Write(text)
		return keep && err == nil
	}
}

const ok = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"

func TestEveryKindOfReplyIsJudged(t *testing.T) {
	const notFound = "HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n"
	endless := func(conn net.Conn) bool {
		for says("HTTP/1.1 200 OK\r\n\r\n", true)(conn) {
			time.Sleep(time.Millisecond)
		}
		return false
	}
	brief := Options{Timeout: 100 * time.Millisecond}
	for name, c := range map[string]struct {
		answer  func(net.Conn) bool
		options Options
		want    outcome
	}{
		"plain":          {answer: says(ok, true)},
		"ended by close": {answer: says("HTTP/1.0 200 OK\r\n\r\nok", false), options: Options{Text: []byte("ok")}},
		"chunks": {
			answer:  says("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\no\r\n1\r\nk\r\n0\r\nA: b\r\n\r\n", true),
			options: Options{Text: []byte("ok")},
		},
		"early hints":  {answer: says("HTTP/1.1 103 Hints\r\n\r\n"+ok, true)},
		"HEAD":         {answer: says("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n", true), options: Options{Requests: []Request{{Method: "HEAD", Target: "/"}}}},
		"recorded 404": {answer: says(notFound, true), options: Options{Requests: []Request{{Method: "GET", Target: "/", Status: 404}}}},
		"expected 404": {answer: says(notFound, true), options: Options{Statuses: []int{404}}},
		"404":          {answer: says(notFound, true), want: outcome{kind: Wrong, cause: "status 404"}},
		"recorded 500": {
			answer: says("HTTP/1.1 500 Oops\r\n\r\n", false), options: Options{Requests: []Request{{Method: "GET", Target: "/", Status: 500}}},
			want: outcome{kind: Wrong, cause: "status 500"},
		},
		"unexpected 200": {answer: says(ok, true), options: Options{Statuses: []int{201}}, want: outcome{kind: Wrong, cause: "status 200"}},
		"other text":     {answer: says(ok, true), options: Options{Text: []byte("no")}, want: outcome{kind: Wrong, cause: "expected text missing"}},
		"cut short":      {answer: says(ok[:len(ok)-1], false), want: outcome{kind: Broken, cause: "reply cut short"}},
		"no reply":       {answer: says("", false), want: outcome{kind: Broken, cause: "closed with no reply"}},
		"not HTTP":       {answer: says("SSH-2.0\r\n", true), want: outcome{kind: Broken, cause: "malformed status line"}},
		"silence":        {answer: says("", true), options: brief, want: outcome{kind: TimedOut, cause: "timed out"}},
		"endless body":   {answer: endless, options: brief, want: outcome{kind: TimedOut, cause: "timed out"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := generator(t.Context(), t, scripted(t, c.answer), c.options)
			caller := g.newCaller()
			defer caller.close()
			for range 3 {
				if got := caller.call(&g.Requests[0]); got != c.want {
					t.Fatalf("got %+v, want %+v", got, c.want)
				}
			}
		})
	}
}

func TestOnlyTheBodiesOfRightRepliesAreMeasured(t *testing.T) {
	replies := []string{
		ok, "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\no\r\n1\r\nk\r\n0\r\n\r\n",
		"HTTP/1.1 500 Oops\r\nContent-Length: 4\r\n\r\noops",
	}
	var seen atomic.Int32
	g := generator(t.Context(), t, scripted(t, func(conn net.Conn) bool { return says(replies[seen.Add(1)%3], true)(conn) }), Options{})
	tally := start(t, g, Step{Rate: 300, Length: 20 * time.Millisecond}).Tally()
	if tally.Ended[Right] != 4 || tally.Bytes != 8 {
		t.Errorf("%d right replies have %d bytes, want 4 with 8", tally.Ended[Right], tally.Bytes)
	}
}

func TestOnlyAReadIsSentAgainWhenAKeptConnectionCloses(t *testing.T) {
	for method, want := range map[string]outcome{"GET": {resent: true}, "POST": {kind: Broken, cause: "closed with no reply"}} {
		var seen atomic.Int32
		g := generator(t.Context(), t, scripted(t, func(conn net.Conn) bool { return seen.Add(1) != 2 && says(ok, true)(conn) }), Options{})
		caller, req := g.newCaller(), &Request{Method: method, Target: "/"}
		caller.call(req)
		if got := caller.call(req); got != want {
			t.Errorf("%s: got %+v, want %+v", method, got, want)
		}
		caller.close()
	}
}

func TestTheRequestArrivesAsWrittenInEveryProtocol(t *testing.T) {
	for _, secure := range []bool{false, true} {
		for _, major := range []int{1, 2} {
			var mu sync.Mutex
			seen := map[string]int{}
			server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				body, _ := io.ReadAll(r.Body)
				mu.Lock()
				defer mu.Unlock()
				seen[fmt.Sprintln(r.ProtoMajor, r.TLS != nil && r.TLS.ServerName == r.Host, r.Method, r.Host, r.RequestURI, r.Header["X-A"], len(body))]++
				fmt.Fprint(w, strings.Repeat("-", 100_000), "needle")
			}))
			server.Config.Protocols = new(http.Protocols)
			server.Config.Protocols.SetHTTP1(true)
			server.Config.Protocols.SetHTTP2(true)
			server.Config.Protocols.SetUnencryptedHTTP2(true)
			server.TLS = &tls.Config{NextProtos: []string{"h2", "http/1.1"}}
			map[bool]func(){false: server.Start, true: server.StartTLS}[secure]()
			defer server.Close()
			g := generator(t.Context(), t, server.URL, Options{
				Host: "example.com", HTTP2: major == 2, TLS: server.Client().Transport.(*http.Transport).TLSClientConfig, Text: []byte("needle"),
				Extra: []Field{{"X-A", "2"}},
				Requests: []Request{
					{Method: "PUT", Target: "/a%2Fb/../c?x=1;2&y=+", Header: []Field{{"x-a", "1"}}, Body: make([]byte, 200_000)},
					{Method: "GET", Target: "/b?"},
				},
			})
			tally := start(t, g, Step{Rate: 200, Length: 50 * time.Millisecond}).Tally()
			want := map[string]int{
				fmt.Sprintln(major, secure, "PUT example.com /a%2Fb/../c?x=1;2&y=+ [1 2] 200000"): 5, fmt.Sprintln(major, secure, "GET example.com /b? [2] 0"): 5,
			}
			if mu.Lock(); tally.Ended[Right] != 10 || !maps.Equal(seen, want) {
				t.Errorf("%v right, %v; the server saw %v, want %v", tally.Ended[Right], tally.Causes, seen, want)
			}
			mu.Unlock()
			g.Close()
		}
	}
}

func TestATargetThatCannotServeIsRefusedAtOnce(t *testing.T) {
	server := httptest.NewTLSServer(http.NotFoundHandler())
	defer server.Close()
	address, _ := url.Parse(server.URL)
	plain, _ := url.Parse(scripted(t, says(ok, false)))
	for want, o := range map[string]Options{
		"not offer HTTP/2":      {URL: plain, HTTP2: true},
		"certificate":           {URL: address},
		"does not offer HTTP/2": {URL: address, HTTP2: true, TLS: &tls.Config{InsecureSkipVerify: true}},
	} {
		if _, err := New(t.Context(), o); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAHungTargetCostsNoMemoryAndLosesNoRequest(t *testing.T) {
	var seen atomic.Int64
	address := scripted(t, func(net.Conn) bool { return seen.Add(1) > 0 })
	g := generator(t.Context(), t, address, Options{Connections: 8, Timeout: 200 * time.Millisecond})
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	tally := start(t, g, Step{Rate: 4_000_000, Length: 500 * time.Millisecond}).Tally()
	runtime.ReadMemStats(&after)
	if tally.Failed() != 2_000_000 || tally.Ended[Unsent]+tally.Ended[TimedOut] != 2_000_000 || tally.Ended[TimedOut] < seen.Load() || g.Open() > 8 {
		t.Errorf("ended %v on %d connections, and the server saw %d", tally.Ended, g.Open(), seen.Load())
	}
	if tally.Latency.At(50) < 190*time.Millisecond {
		t.Errorf("requests that were given up have a median of %v", tally.Latency.At(50))
	}
	if grown := after.TotalAlloc - before.TotalAlloc; grown > 8<<20 {
		t.Errorf("two million waiting requests took %d bytes", grown)
	}
}

func TestAClosedLoopKeepsItsNumberInFlight(t *testing.T) {
	testrig.Steadily(t, func(t testing.TB) {
		var now, peak, served atomic.Int64
		g := generator(t.Context(), t, scripted(t, func(conn net.Conn) bool {
			if n := now.Add(1); n > peak.Load() {
				peak.CompareAndSwap(peak.Load(), n)
			}
			time.Sleep(100 * time.Millisecond)
			now.Add(-1)
			served.Add(1)
			return says(ok, true)(conn)
		}), Options{})
		tally := start(t, g, Step{Concurrency: 5, Length: time.Second}).Tally()
		if peak.Load() != 5 || tally.Ended[Right] != served.Load() || served.Load() > 50 || tally.Failed() > 0 {
			t.Errorf("%d in flight and %d served; the tally has %v", peak.Load(), served.Load(), tally.Ended)
		}
	})
}

func TestSlowHandshakesDoNotBreedMore(t *testing.T) {
	testrig.Steadily(t, func(t testing.TB) {
		for _, http2 := range []bool{false, true} {
			var now, peak, handshakes atomic.Int64
			var slow atomic.Bool
			server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
				if n := now.Add(1); n > peak.Load() {
					peak.Store(n)
				}
				time.Sleep(time.Second)
				now.Add(-1)
			}))
			greeted := make(chan struct{})
			server.EnableHTTP2, server.Config.HTTP2 = http2, &http.HTTP2Config{MaxConcurrentStreams: 100}
			server.TLS = &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
				if slow.Load() {
					handshakes.Add(1)
					<-greeted
				}
				return nil, nil
			}}
			server.StartTLS()
			g := generator(t.Context(), t, server.URL, Options{HTTP2: http2, Connections: 1000, TLS: &tls.Config{InsecureSkipVerify: true}})
			slow.Store(true)
			run := start(t, g, Step{Rate: 2000, Length: 150 * time.Millisecond})
			time.Sleep(200 * time.Millisecond)
			begun := handshakes.Load()
			close(greeted)
			// Once they end, there are as many connections as the load needs: more than one can carry in HTTP/2.
			tally := run.Tally()
			if begun > growth || tally.Failed() > tally.Ended[Unsent] || peak.Load() <= map[bool]int64{false: growth, true: 100}[http2] {
				t.Errorf("HTTP/2 %v: %d handshakes at once, then %d requests; %v", http2, begun, peak.Load(), tally.Causes)
			}
			g.Close()
			server.Close()
		}
	})
}

func TestRequestsThatAreAbandonedAreNoFailures(t *testing.T) {
	for _, step := range []Step{{Rate: 100, Length: time.Hour}, {Concurrency: 2, Length: time.Hour}} {
		ctx, cancel := context.WithCancel(t.Context())
		var seen atomic.Int32
		g := generator(ctx, t, scripted(t, func(conn net.Conn) bool {
			if seen.Add(1) <= 5 {
				return says(ok, true)(conn)
			}
			cancel()
			return true
		}), Options{})
		if tally := start(t, g, step).Tally(); tally.Failed() > 0 || tally.Ended[Right] > 5 {
			t.Errorf("%+v ended as %v", step, tally.Ended)
		}
		cancel()
	}
}

func TestCausesAreBounded(t *testing.T) {
	tally := NewTally()
	for i := range 1000 {
		tally.blame(fmt.Sprint("status ", i), 1)
	}
	if len(tally.Causes) != maxCauses+1 || tally.Causes["other"] != 1000-maxCauses {
		t.Errorf("got %v", tally.Causes)
	}
}

func TestTextIsFoundHoweverTheBodyIsCut(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	letters := func(n int) (b []byte) {
		for range n {
			b = append(b, "ab"[random.IntN(2)])
		}
		return b
	}
	for range 5000 {
		body, f := letters(random.IntN(30)), finder{text: letters(1 + random.IntN(6))}
		f.reset()
		for rest := body; len(rest) > 0; {
			n := min(random.IntN(8), len(rest))
			f.feed(rest[:n])
			rest = rest[n:]
		}
		if f.found != bytes.Contains(body, f.text) {
			t.Fatalf("%s in %s: %v", f.text, body, f.found)
		}
	}
}

func TestAPercentileOverlooksNoMoreThanItsShare(t *testing.T) {
	for n := int64(1); n <= 2100; n += 1 + n/150 {
		times := newTimes(3)
		for i := range n {
			times.add(time.Duration(i)*time.Microsecond, 1) // each is its own rank, less one
		}
		for _, thousandths := range []int64{500, 900, 990, 999} {
			if got, rank := times.At(float64(thousandths)/10), (thousandths*n+999)/1000; rank < 2048 && got.Microseconds() != rank-1 {
				t.Fatalf("%d thousandths of %d: got rank %d, want %d", thousandths, n, got.Microseconds()+1, rank)
			}
		}
	}
}

func TestAHungTargetIsWaitedForOnce(t *testing.T) {
	g := generator(t.Context(), t, scripted(t, says("", true)), Options{Timeout: time.Millisecond})
	g.answered = &g.Requests[0]
	if first, second := g.Settle(20*time.Millisecond), g.Settle(time.Hour); first || !second || g.Timeout != time.Millisecond {
		t.Errorf("got %v and %v, and the timeout is now %v", first, second, g.Timeout)
	}
}
