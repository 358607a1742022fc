package gateway_test

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/textproto"
	"strings"
	"sync"
	"testing"
	"time"

	"graft/internal/testrig"
)

// wireKind is one way to speak HTTP.
type wireKind struct{ tls, http2 bool }

var wireKinds = map[string]wireKind{"http1": {}, "https": {tls: true}, "h2c": {http2: true}, "h2": {true, true}}

func (k wireKind) protocols() *http.Protocols {
	p := new(http.Protocols)
	p.SetHTTP1(!k.http2)
	p.SetHTTP2(k.http2 && k.tls)
	p.SetUnencryptedHTTP2(k.http2 && !k.tls)
	return p
}

// upstream starts a server of this kind, and returns it as an entry of `upstreams`.
func (k wireKind) upstream(t *testing.T, ca *authority, handler http.Handler) string {
	s := httptest.NewUnstartedServer(handler)
	s.Config.Protocols, s.Config.ErrorLog = k.protocols(), quietLog
	t.Cleanup(func() {
		s.CloseClientConnections()
		s.Close()
	})
	settings := ""
	if k.tls {
		s.TLS, s.EnableHTTP2 = &tls.Config{Certificates: []tls.Certificate{ca.issue("127.0.0.1").Certificate}}, k.http2
		s.StartTLS()
		settings = ", tls: {ca: " + ca.file + "}"
	} else {
		s.Start()
	}
	if k.http2 {
		settings += ", protocol: http2"
	}
	return "{servers: " + s.URL + settings + "}"
}

// front starts a gateway that r.client reaches in this way.
func (k wireKind) front(t *testing.T, ca *authority, yaml string, args ...any) *rig {
	listen := "listen: 127.0.0.1:0\n"
	if k.tls {
		listen = "listen: {address: 127.0.0.1:0, tls: " + ca.issue("127.0.0.1").String() + "}\n"
	}
	r := start(t, listen+yaml, args...)
	r.client.Transport = &http.Transport{Protocols: k.protocols(), TLSClientConfig: &tls.Config{RootCAs: ca.pool}, DisableCompression: true}
	if k.tls {
		r.scheme = "https"
	}
	return r
}

// pairing is a gateway between a client and a server, in one of the sixteen ways.
type pairing struct {
	*rig
	front, back wireKind
	ended       chan error // why the server's wait at /wait ended
}

func (p *pairing) handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/echo", func(w http.ResponseWriter, req *http.Request) {
		control := http.NewResponseController(w)
		_ = control.EnableFullDuplex()
		w.Header().Set("Trailer", "Announced")
		for buffer := make([]byte, 32<<10); control.Flush() == nil; {
			n, err := req.Body.Read(buffer)
			if _, _ = w.Write(buffer[:n]); err != nil {
				break
			}
		}
		w.Header().Set("Announced", req.Trailer.Get("Sum"))
		w.Header().Set(http.TrailerPrefix+"Unannounced", "2")
	})
	mux.HandleFunc("/sized", func(w http.ResponseWriter, req *http.Request) {
		content := make([]byte, req.ContentLength)
		_, _ = io.ReadFull(req.Body, content)
		w.Header().Set("Content-Length", fmt.Sprint(len(content)+len("sized")))
		_, _ = w.Write(content)
		_, _ = io.WriteString(w, "sized")
	})
	mux.HandleFunc("/hints", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Link", "</a>")
		w.WriteHeader(http.StatusEarlyHints)
		w.Header().Del("Link")
		w.WriteHeader(http.StatusNoContent)
	})
	mux.HandleFunc("/refuse", func(w http.ResponseWriter, _ *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex()
		http.Error(w, "big", http.StatusRequestEntityTooLarge)
	})
	mux.HandleFunc("/cut", func(w http.ResponseWriter, req *http.Request) {
		if req.URL.RawQuery == "late" {
			_, _ = io.WriteString(w, "part")
			w.(http.Flusher).Flush()
			time.Sleep(50 * time.Millisecond) // a reset may overtake what was sent before it
		}
		panic(http.ErrAbortHandler)
	})
	mux.HandleFunc("/wait/", func(w http.ResponseWriter, req *http.Request) {
		for req.Context().Err() == nil {
			if req.URL.RawQuery == "talk" {
				_, _ = io.WriteString(w, "x")
				w.(http.Flusher).Flush()
			}
			time.Sleep(5 * time.Millisecond)
		}
		p.ended <- req.Context().Err()
	})
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if _, pattern := mux.Handler(req); pattern != "" && !strings.Contains(req.RequestURI, "//") {
			mux.ServeHTTP(w, req)
			return
		}
		w.Header()["Date"], w.Header()["Content-Type"], w.Header()["Set-Cookie"] = nil, nil, []string{"a=1", "b=2"}
		req.Header.Del("X-Forwarded-Host")
		fmt.Fprintf(w, "<html>%d %s %s %v", req.ProtoMajor, req.Host, req.RequestURI, req.Header)
	})
}

func (p *pairing) request(method, target string, body io.Reader) *http.Request {
	req, err := http.NewRequest(method, p.url()+target, body)
	must(p.t, err)
	return req
}

func (p *pairing) send(req *http.Request) *http.Response {
	p.t.Helper()
	resp, err := p.client.Do(req)
	must(p.t, err)
	p.t.Cleanup(func() { _ = resp.Body.Close() })
	return resp
}

// sizedBodies are sent in every pairing. Each has the digest of what /sized answers.
var sizedBodies = sync.OnceValue(func() (bodies [8]struct {
	bytes []byte
	echo  string
}) {
	for i := range bodies {
		b := &bodies[i]
		b.bytes = noiseOf(i, i*i*i*10000)
		b.echo = digest(io.MultiReader(bytes.NewReader(b.bytes), strings.NewReader("sized")))
	}
	return bodies
})

//nolint:bodyclose // send closes them
var scenarios = map[string]func(t *testing.T, p *pairing){
	"nothing is added or changed": func(t *testing.T, p *pairing) {
		for _, target := range []string{"/a%2Fb/%25//x?a=1;2&b=+", "//double?"} {
			req := p.request("GET", target, nil)
			req.Host, req.Header = "shop", http.Header{"User-Agent": {""}, "Cookie": {"a=1; b=2"}, "X-Two": {"1", "2"}, "Te": {"trailers"}}
			resp := p.send(req)
			text, _ := io.ReadAll(resp.Body)
			version, scheme := map[bool]int{false: 1, true: 2}, map[bool]string{false: "http", true: "https"}
			equal(t, "what the server saw", string(text), fmt.Sprintf(
				"<html>%d shop %s map[Cookie:[a=1; b=2] Te:[trailers] X-Forwarded-For:[127.0.0.1] X-Forwarded-Proto:[%s] X-Two:[1 2]]",
				version[p.back.http2], target, scheme[p.front.tls]))
			equal(t, "what the client saw", fmt.Sprint(resp.ProtoMajor, resp.Header),
				fmt.Sprintf("%d map[Content-Length:[%d] Set-Cookie:[a=1 b=2]]", version[p.front.http2], len(text)))
		}
	},
	"sized bodies": func(t *testing.T, p *pairing) {
		together(len(sizedBodies()), func(i int) {
			content := sizedBodies()[i]
			resp, err := p.client.Post(p.url()+"/sized", "", bytes.NewReader(content.bytes))
			if err != nil {
				t.Error(err)
				return
			}
			defer resp.Body.Close()
			equal(t, "echo", fmt.Sprint(resp.StatusCode, digest(resp.Body)), fmt.Sprint(200, content.echo))
		})
		equal(t, "HEAD", p.send(p.request("HEAD", "/sized", nil)).ContentLength, 5)
	},
	"both ways at once, with trailers": func(t *testing.T, p *pairing) {
		source, sink := io.Pipe()
		req := p.request("POST", "/echo", source)
		req.Trailer = http.Header{"Sum": {"1"}}
		go fmt.Fprintln(sink, 0)
		resp := p.send(req)
		lines := bufio.NewScanner(resp.Body)
		for i := range 5 {
			lines.Scan()
			equal(t, "line", lines.Text(), fmt.Sprint(i))
			fmt.Fprintln(sink, i+1)
		}
		_ = sink.Close()
		for lines.Scan() {
			equal(t, "last line", lines.Text(), "5")
		}
		equal(t, "trailers", fmt.Sprint(resp.Trailer, lines.Err()), "map[Announced:[1] Unannounced:[2]] <nil>")
	},
	"early hints": func(t *testing.T, p *pairing) {
		hints := make(chan string, 2)
		resp := p.send(p.request("GET", "/hints", nil).WithContext(httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{
			Got1xxResponse: func(status int, h textproto.MIMEHeader) error { hints <- fmt.Sprint(status, h["Link"]); return nil },
		})))
		equal(t, "responses", fmt.Sprint(len(hints), <-hints, resp.StatusCode, resp.Header["Link"]), "1103 [</a>]204 []")
	},
	"early refusal": func(t *testing.T, p *pairing) {
		source, sink := io.Pipe()
		defer sink.Close()
		go func() { _, _ = io.CopyN(sink, noise(1), 400<<10) }()
		equal(t, "status", p.send(p.request("PUT", "/refuse", source)).StatusCode, 413)
	},
	"server that resets": func(t *testing.T, p *pairing) {
		equal(t, "status", p.send(p.request("POST", "/cut", nil)).StatusCode, 502)
		if text, err := io.ReadAll(p.send(p.request("GET", "/cut?late", nil)).Body); err == nil {
			t.Errorf("%q was taken for the whole", text)
		}
	},
	"server that hangs": func(t *testing.T, p *pairing) {
		equal(t, "status", p.send(p.request("GET", "/wait/briefly", nil)).StatusCode, 504)
		equal(t, "the server's end", <-p.ended, context.Canceled)
	},
	"client that leaves": func(t *testing.T, p *pairing) {
		_ = p.send(p.request("GET", "/wait/?talk", nil)).Body.Close()
		equal(t, "the server's end", <-p.ended, context.Canceled)
	},
}

func TestEveryPairingOfProtocols(t *testing.T) {
	ca := newAuthority(t)
	for frontName, front := range wireKinds {
		for backName, back := range wireKinds {
			t.Run(frontName+" to "+backName, func(t *testing.T) {
				t.Parallel()
				p := &pairing{front: front, back: back, ended: make(chan error, 1)}
				p.rig = front.front(t, ca, "upstreams: {app: %s}\nroutes: [{to: app}, {path: /wait/briefly, to: app, timeout: 500ms}]",
					back.upstream(t, ca, p.handler()))
				for name, scenario := range scenarios {
					if t.Log(name); !t.Failed() {
						scenario(t, p)
					}
				}
			})
		}
	}
}

func TestMigrationOverHTTP2(t *testing.T) {
	t.Parallel()
	ca, h2 := newAuthority(t), wireKinds["h2"]
	side := func(name string) http.HandlerFunc {
		return func(w http.ResponseWriter, req *http.Request) {
			content, _ := io.ReadAll(req.Body)
			if w.Header().Set("Server", name); name == "go" && req.URL.Path == "/broken" {
				panic(http.ErrAbortHandler)
			}
			_, _ = w.Write(content)
		}
	}
	r := h2.front(t, ca, moving+"{to: port}", testrig.Serve(t, side("legacy")), h2.upstream(t, ca, side("go")), "effect: none")
	content := strings.Repeat("body", 50000)
	for _, at := range []string{"shadow", "100%"} {
		r.move(at)
		_, text := r.do("POST", "/", content)
		e := r.settle()
		equal(t, at, fmt.Sprint(text == content, e.Compared, e.Mismatched), "true 1 0")
	}
	_, text := r.do("POST", "/broken", content)
	equal(t, "fallback", fmt.Sprint(text == content, r.settle().Fallbacks), "true 1")
}

func TestWriteGoesToTheNextHTTP2Server(t *testing.T) {
	t.Parallel()
	live := wireKinds["h2c"].upstream(t, nil, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) { fmt.Fprint(w, digest(req.Body)) }))
	url, _, _ := strings.Cut(strings.TrimPrefix(live, "{servers: "), ",")
	r := start(t, bare, "["+dead(t)+", "+url+"], protocol: http2")
	content := strings.Repeat("x", 3<<20)
	_, text := r.do("POST", "/", content)
	equal(t, "what arrived", text, digest(strings.NewReader(content)))
}

func TestHTTP2ClientThatStalls(t *testing.T) {
	t.Parallel()
	freed := make(chan error, 2)
	r := wireKinds["h2c"].front(t, newAuthority(t), bare+"timeouts: {client: 300ms}", testrig.Serve(t, func(w http.ResponseWriter, req *http.Request) {
		_, err := io.Copy(io.Discard, req.Body)
		if err == nil {
			_, err = io.CopyN(w, noise(1), 1<<30)
		}
		freed <- err
	}))
	p := &pairing{rig: r}
	source, sink := io.Pipe()
	defer sink.Close()
	equal(t, "a body that never comes", p.send(p.request("PUT", "/", source)).StatusCode, 408) //nolint:bodyclose // send does
	p.send(p.request("GET", "/", nil))                                                         //nolint:bodyclose // it is never read
	if first, second := <-freed, <-freed; first == nil || second == nil {
		t.Error("the server's calls ended with: ", errors.Join(first, second))
	}
}

func TestStopFinishesHTTP2Streams(t *testing.T) {
	t.Parallel()
	o := newOrigin(t)
	r := wireKinds["h2c"].front(t, newAuthority(t), bare, o)
	answer, stopped := make(chan string), make(chan struct{})
	go func() { answer <- r.get("/") }()
	server := o.accept()
	server.head()
	go func() { r.stop(); close(stopped) }()
	time.Sleep(600 * time.Millisecond) // past the grace of an idle connection
	server.send(ok)
	equal(t, "answer", <-answer, "ok")
	<-stopped
	if strings.Contains(r.log.String(), "cut off") {
		t.Error(r.log.String())
	}
}
