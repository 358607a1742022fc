//go:build bulk

package limits

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/net/http2"

	"graft/internal/testrig"
)

// post is the head of a request to /, in HPACK.
const post = "\x83\x86\x84\x01\x01h"

// dialHTTP2 returns a connection on which nothing keeps a client within the server's limits.
func (g *gateway) dialHTTP2() *http2.Framer {
	conn := dial(g.t, g.Listen[0])
	_, err := io.WriteString(conn, http2.ClientPreface)
	testrig.Must(g.t, err)
	frames := http2.NewFramer(conn, conn)
	testrig.Must(g.t, frames.WriteSettings())
	return frames
}

// refusals returns the streams that a server has reset, once it has read all that it was sent.
func refusals(t *testing.T, frames *http2.Framer) (resets []string) {
	testrig.Must(t, frames.WritePing(false, [8]byte{}))
	for {
		frame, err := frames.ReadFrame()
		testrig.Must(t, err)
		switch f := frame.(type) {
		case *http2.RSTStreamFrame:
			resets = append(resets, fmt.Sprint(f.StreamID, " ", f.ErrCode))
		case *http2.PingFrame:
			return resets
		}
	}
}

func TestStreams(t *testing.T) {
	// With its one connection taken, no upload is read.
	server := hang(t)
	g := start(t, "upstreams: {u: {servers: [%q], max_connections: 1}}\nroutes: [{to: u}]", server.url)
	go g.do("GET", "/", "")
	server.settlesAt(t, 1)
	// open sends some bytes: a window full on each stream, and the rest on the last.
	open := func(streams, bytes int) string {
		frames := g.dialHTTP2()
		for id := uint32(1); streams > 0; id, streams = id+2, streams-1 {
			testrig.Must(t, frames.WriteHeaders(http2.HeadersFrameParam{StreamID: id, BlockFragment: []byte(post), EndHeaders: true}))
			own := bytes
			if streams > 1 {
				own = min(bytes, 128*kb)
			}
			bytes -= own
			for piece := range slices.Chunk(make([]byte, own), 16*kb) {
				testrig.Must(t, frames.WriteData(id, false, piece))
			}
		}
		return fmt.Sprint(refusals(t, frames))
	}
	bothSides(t, "streams", 250, "[]", "[501 REFUSED_STREAM]", func(n int) string { return open(n, 0) })
	bothSides(t, "a stream's unread bytes", 128*kb, "[]", "[1 FLOW_CONTROL_ERROR]", func(n int) string { return open(1, n) })
	around(t, "a connection's", 4*mb-1, 4*mb+64*kb, "[]", "FLOW_CONTROL_ERROR", func(n int) string { return open(33, n) })
}

func TestWritesThatAServerDidNotTake(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testrig.Must(t, err)
	defer listener.Close()
	var refusing atomic.Bool
	serve := func(conn net.Conn) {
		defer conn.Close()
		_, _ = io.CopyN(io.Discard, conn, int64(len(http2.ClientPreface)))
		frames := http2.NewFramer(conn, conn)
		_, _ = frames.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize, Val: gb}), frames.WriteWindowUpdate(0, gb)
		for frame, err := frames.ReadFrame(); err == nil; frame, err = frames.ReadFrame() {
			switch data, ok := frame.(*http2.DataFrame); {
			case !ok || !data.StreamEnded():
			case refusing.Swap(false):
				_ = frames.WriteRSTStream(data.StreamID, http2.ErrCodeRefusedStream)
			default:
				_ = frames.WriteHeaders(http2.HeadersFrameParam{StreamID: data.StreamID, BlockFragment: []byte{0x88}, EndHeaders: true, EndStream: true})
			}
		}
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go serve(conn)
		}
	}()
	g := start(t, "upstreams: {u: {servers: [%q], protocol: http2}}\nroutes: [{to: u}]", listener.Addr())
	// The last piece that is read is kept whole.
	around(t, "a body", 64*kb, 192*kb, "200", "502", func(n int) string {
		refusing.Store(true)
		return g.do("POST", "/", pad("", "", n))
	})
}

func TestPipes(t *testing.T) {
	body := make([]byte, 32*mb)
	g := start(t, proxy, testrig.Serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", fmt.Sprint(len(body)))
		_, _ = w.Write(body)
	}))
	pipes := func() int {
		descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", g.cmd.Process.Pid))
		distinct := map[string]bool{}
		for _, d := range descriptors {
			if name, _ := os.Readlink(d); strings.HasPrefix(name, "pipe:") {
				distinct[name] = true
			}
		}
		return len(distinct)
	}
	before, unread := pipes(), make([]io.ReadCloser, 65)
	for i := range unread {
		response, err := client.Get("http://" + g.Listen[0])
		testrig.Must(t, err)
		defer response.Body.Close()
		unread[i] = response.Body
	}
	settles(t, "pipes", 64, func() int { return pipes() - before })
	for _, reply := range unread {
		n, _ := io.Copy(io.Discard, reply)
		equal(t, "a reply", int(n), len(body))
	}
}

func TestHeadsOverHTTP2(t *testing.T) {
	g, client := start(t, proxy, says(t, "")), newHTTP2Client(t)
	get := func(target string, headers ...string) string {
		return fetch(client, "GET", "http://"+g.Listen[0]+target, "", headers...)
	}
	around(t, "a target", 32*kb-100, 32*kb+1, "200", "414", func(n int) string { return get(pad("/", "", n)) })
	// A client keeps to the size that it has been told, in which each field counts 32 bytes more.
	const told = "larger than peer's advertised limit"
	around(t, "a head", 127*kb, 129*kb, "200", told, func(n int) string { return get("/", "A", pad("", "", n)) })
	around(t, "fields", 127*kb/34, 129*kb/34, "200", told, func(n int) string { return get("/", slices.Repeat([]string{"A", "b"}, n)...) })
}
