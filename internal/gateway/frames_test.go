package gateway_test

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"graft/internal/testrig"
)

// These tests write HTTP/2 frames by hand, to say what a well-behaved peer never would.

// framer is a scripted end of an HTTP/2 connection. Errors in writing show as what is missing afterwards.
type framer struct{ *http2.Framer }

func newFramer(c net.Conn) framer {
	f := framer{http2.NewFramer(c, c)}
	f.ReadMetaHeaders = hpack.NewDecoder(4096, nil)
	_ = f.WriteSettings()
	return f
}

// headers sends fields, which come as names and values in turn.
func (f framer) headers(stream uint32, end bool, fields ...string) {
	var block bytes.Buffer
	for i := 0; i < len(fields); i += 2 {
		_ = hpack.NewEncoder(&block).WriteField(hpack.HeaderField{Name: fields[i], Value: fields[i+1], Sensitive: true})
	}
	_ = f.WriteHeaders(http2.HeadersFrameParam{StreamID: stream, BlockFragment: block.Bytes(), EndHeaders: true, EndStream: end})
}

// outcome returns the next status, or "reset".
func (f framer) outcome() string {
	for {
		switch frame, err := f.ReadFrame(); frame := frame.(type) {
		case nil:
			return err.Error()
		case *http2.MetaHeadersFrame:
			return frame.PseudoValue("status")
		case *http2.RSTStreamFrame:
			return "reset"
		}
	}
}

func (p *peer) startHTTP2() framer {
	p.send("PRI * HTTP/2.0\n\nSM\n\n")
	return newFramer(p.conn)
}

func TestHTTP2ToHTTP1(t *testing.T) {
	l := newLine(t, "")
	f := l.client.startHTTP2()
	f.headers(1, true, ":scheme", "http", ":method", "POST", ":authority", "h", ":path", "/a%2Fb",
		"cookie", "a=1", "x-z", "1", "cookie", "b=2", "content-length", "0")
	l.server = l.origin.accept()
	l.server.expect("POST /a%2Fb HTTP/1.1\nHost: h\nCookie: a=1; b=2\nX-Z: 1\nContent-Length: 0\n\n")
	l.server.send(ok)
	equal(t, "outcome", f.outcome(), "200")
}

func TestHTTP2CannotSmuggle(t *testing.T) {
	t.Parallel()
	o := newOrigin(t)
	r := start(t, bare, o)
	for _, c := range [][5]string{
		{"GET", "h", "/a HTTP/1.1", "a", "b"},
		{"GET / HTTP/1.1", "h", "/", "a", "b"},
		{"GET", "h h", "/", "a", "b"},
		{"GET", "h", "/", "a", "b\r\nContent-Length: 5"},
		{"GET", "h", "/", "a: b", "c"},
		{"POST", "h", "/", "transfer-encoding", "chunked"},
		{"POST", "h", "/", "content_length", "5"},
		{"POST", "h", "/", "content-length", "5"},
		{"POST", "h", "/", "content-length", "0, 0"},
	} {
		client := r.dial()
		f := client.startHTTP2()
		f.headers(1, true, ":scheme", "http", ":method", c[0], ":authority", c[1], ":path", c[2], c[3], c[4])
		if got := f.outcome(); got != "400" && got != "reset" {
			t.Errorf("%q: %s", c, got)
		}
		client.close()
	}
	o.expectNone()
}

func TestHTTP2ClientThatStopsReadingItsSocket(t *testing.T) {
	t.Parallel()
	freed := make(chan error)
	r := start(t, bare+"timeouts: {client: 200ms}", testrig.Serve(t, func(w http.ResponseWriter, _ *http.Request) {
		_, err := io.CopyN(w, noise(1), 1<<30)
		freed <- err
	}))
	f := r.dial().startHTTP2()
	f.headers(1, true, ":scheme", "http", ":method", "GET", ":authority", "h", ":path", "/")
	_, _ = f.WriteWindowUpdate(0, 1<<30), f.WriteWindowUpdate(1, 1<<30)
	if <-freed == nil {
		t.Error("the whole body was taken")
	}
	eventually(t, "the connection is closed", func() bool { return f.WritePing(false, [8]byte{}) != nil })
}

func TestSlowUploadLeavesRoomForOthers(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	r := wireKinds["h2c"].front(t, newAuthority(t), bare, testrig.Serve(t, func(w http.ResponseWriter, req *http.Request) {
		if req.URL.Path == "/slow" {
			<-release
		}
		fmt.Fprint(w, digest(req.Body))
	}))
	r.get("/")
	together(2, func(i int) {
		if i == 0 {
			r.do("POST", "/slow", strings.Repeat("x", 30<<20))
			return
		}
		defer close(release)
		for range 10 {
			time.Sleep(100 * time.Millisecond)
			status, _ := r.do("POST", "/", strings.Repeat("x", 100000))
			equal(t, "status", status, 200)
		}
	})
}

// moment is a frame of a request, as a scripted HTTP/2 server sees it.
type moment struct {
	framer
	conn          int // counts from 0
	stream        uint32
	begins, ended bool
}

// scriptedHTTP2 returns a gateway to a server that calls script for each frame of each request.
func scriptedHTTP2(t *testing.T, front, timeout string, script func(moment)) *rig {
	t.Parallel()
	o := newOrigin(t)
	go func() {
		for n := 0; ; n++ {
			c, err := o.listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer c.Close()
				_, _ = io.ReadFull(c, make([]byte, len(http2.ClientPreface)))
				f := newFramer(c)
				_ = f.WriteSettingsAck()
				for frame, err := f.ReadFrame(); err == nil; frame, err = f.ReadFrame() {
					if h := frame.Header(); h.Type == http2.FrameHeaders || h.Type == http2.FrameData {
						script(moment{f, n, h.StreamID, h.Type == http2.FrameHeaders, h.Flags.Has(http2.FlagDataEndStream)})
					}
				}
			}()
		}
	}()
	return wireKinds[front].front(t, newAuthority(t), bare+"timeouts: {upstream: %s}", o.String()+", protocol: http2", timeout)
}

func TestWriteIsSentAgainOnlyIfHTTP2SaysItWasNotTaken(t *testing.T) {
	for name, c := range map[string]struct {
		refuse func(moment) error
		want   string
	}{
		"GOAWAY":         {func(m moment) error { return m.WriteGoAway(1, http2.ErrCodeNo, nil) }, "200, seen 2"},
		"refused":        {func(m moment) error { return m.WriteRSTStream(m.stream, http2.ErrCodeRefusedStream) }, "200, seen 2"},
		"protocol error": {func(m moment) error { return m.WriteRSTStream(m.stream, http2.ErrCodeProtocol) }, "502, seen 1"},
		"internal error": {func(m moment) error { return m.WriteRSTStream(m.stream, http2.ErrCodeInternal) }, "502, seen 1"},
	} {
		for _, front := range []string{"http1", "h2c"} {
			t.Run(name+" for "+front, func(t *testing.T) {
				var seen atomic.Int64
				r := scriptedHTTP2(t, front, "1m", func(m moment) {
					if m.ended && seen.Add(1) == 2 {
						_ = c.refuse(m)
					} else if m.ended {
						m.headers(m.stream, true, ":status", "200")
					}
				})
				r.get("/")
				status, _ := r.do("POST", "/", strings.Repeat("x", 20000))
				equal(t, "outcome", fmt.Sprint(status, ", seen ", seen.Load()-1), c.want)
			})
		}
	}
}

func TestNonsenseFromAnHTTP2ServerIs502(t *testing.T) {
	for _, statuses := range []string{"42", "-1", "1200", "101 200", strings.Repeat("103 ", 101) + "200"} {
		t.Run(statuses[:2], func(t *testing.T) {
			r := scriptedHTTP2(t, "http1", "1m", func(m moment) {
				list := strings.Fields(statuses)
				for i, status := range list {
					m.headers(m.stream, i == len(list)-1, ":status", status)
				}
			})
			status, _ := r.do("POST", "/", "")
			equal(t, "status", status, 502)
		})
	}
}

func TestTrailerAfterNoBody(t *testing.T) {
	r := scriptedHTTP2(t, "http1", "1m", func(m moment) {
		m.headers(m.stream, false, ":status", "200", "content-length", "0")
		m.headers(m.stream, true, "grpc-status", "5")
	})
	c := r.dial()
	c.send(get)
	resp, _ := c.response(200)
	equal(t, "trailer", resp.Trailer.Get("Grpc-Status"), "5")
}

func TestRequestThatHTTP2CannotCarryIs400(t *testing.T) {
	r := scriptedHTTP2(t, "http1", "1m", func(m moment) { m.headers(m.stream, true, ":status", "200") })
	c := r.dial()
	c.send("GET / HTTP/1.1\nHost: h\nCookie: a=\x01\n\n")
	c.response(400)
	c.close()
	r.get("/")
}

func TestSilentHTTP2ConnectionIsReplaced(t *testing.T) {
	r := scriptedHTTP2(t, "http1", "1s", func(m moment) {
		if m.conn > 0 || m.stream == 1 {
			m.headers(m.stream, true, ":status", "200")
		}
	})
	r.get("/")
	status, _ := r.do("GET", "/", "")
	equal(t, "status", status, 504)
	r.get("/")
}

// In each of these the exchange has to end by itself: the rig's stop would otherwise have to cut it off.
func TestHTTP2ServerThatStopsTakingAnUpload(t *testing.T) {
	for name, script := range map[string]func(m moment, ended <-chan struct{}){
		"no more window": func(m moment, _ <-chan struct{}) { m.headers(m.stream, true, ":status", "200") },
		"no more reading": func(m moment, ended <-chan struct{}) {
			_, _ = m.WriteWindowUpdate(0, 1<<30), m.WriteWindowUpdate(m.stream, 1<<30)
			time.Sleep(300 * time.Millisecond)
			m.headers(m.stream, false, ":status", "200")
			_ = m.WriteData(m.stream, false, make([]byte, 8000))
			<-ended
		},
	} {
		t.Run(name, func(t *testing.T) {
			ended := t.Context().Done()
			r := scriptedHTTP2(t, "http1", "1s", func(m moment) {
				if m.begins {
					script(m, ended)
				}
			})
			c := r.dial()
			c.send("POST / HTTP/1.1\nHost: h\nContent-Length: 999999999\n\n")
			go func() { _, _ = io.CopyN(c.conn, noise(1), 50<<20) }()
			_, err := io.Copy(io.Discard, c)
			must(t, err)
			c.close()
			if r.stop(); strings.Contains(r.log.String(), "cut off") {
				t.Error(r.log.String())
			}
		})
	}
}
