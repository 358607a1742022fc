//go:build linux

package main

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptrace"
	"os"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"
)

// protocol is a way to reach a gateway.
type protocol struct {
	name       string
	tls, http2 bool
	client     *http.Client
}

func newProtocols() ([]*protocol, error) {
	certificate, err := os.ReadFile("server.pem")
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(certificate)
	all := []*protocol{{name: "HTTP/1.1"}, {name: "HTTP/1.1+TLS", tls: true}, {name: "HTTP/2", http2: true}, {name: "HTTP/2+TLS", tls: true, http2: true}}
	for _, p := range all {
		t := &http.Transport{
			TLSClientConfig: &tls.Config{RootCAs: roots}, Protocols: new(http.Protocols),
			MaxIdleConnsPerHost: 8, IdleConnTimeout: time.Second, DisableCompression: true,
		}
		t.Protocols.SetHTTP1(!p.http2)
		t.Protocols.SetHTTP2(p.http2 && p.tls)
		t.Protocols.SetUnencryptedHTTP2(p.http2 && !p.tls)
		p.client = &http.Client{Transport: t}
	}
	return all, err
}

func (p *protocol) url(r *replica) string {
	if p.tls {
		return "https://" + loopback(r.TLS)
	}
	return "http://" + loopback(r.Plain)
}

// call is an exchange that is being put together.
type call struct {
	exchange
	random     *rand.Rand
	host, path string
	query      string
	user       string // whom graft must name to the origin
	header     http.Header
	size       int // of the content asked for
	body       []byte
	chunked    bool
}

// kind is one sort of request, and how often it is sent.
type kind struct {
	name   string
	weight int
	shape  func(*call)
}

var kinds = []kind{
	{"plain", 15, func(*call) {}},
	{"write", 8, (*call).post},
	{"large", 1, func(c *call) { c.size = 1<<20 + c.random.IntN(7<<20); c.move("plain", "shadowed", "orders") }},
	{"upload", 1, func(c *call) { c.write, c.body = true, content(c.id, c.random.IntN(4<<20)); c.move("plain", "orders") }},
	{"token", 8, func(c *call) { c.path, c.user = "private", c.key; c.bear(token(c.key, secret)) }},
	{"forged token", 1, func(c *call) { c.refuse(token(c.key, "a guess")) }},
	{"revoked token", 1, func(c *call) { c.refuse(token(loggedOut, secret)) }},
	{"login", 3, (*call).login},
	{"registered", 10, func(c *call) {
		c.upstream = pick(c.random, "shop", "blog")
		c.host = c.upstream + ".test"
		c.perhapsPost()
	}},
	{"shadowed", 8, func(c *call) { c.move("shadowed"); c.query = pick(c.random, "", "&differ=a", "&differ=b") }},
	{"held", 5, func(c *call) { c.move("held"); c.perhapsPost() }},
	{"moving", 15, func(c *call) { c.move("orders"); c.perhapsPost() }},
	{"guarded", 12, func(c *call) { c.move("guarded"); c.perhapsPost() }},
	{"function", 12, func(c *call) {
		c.path, c.upstream, c.migration, c.write = "function", "function", "prices", c.random.IntN(3) == 0
	}},
}

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

func pickKind(random *rand.Rand) kind {
	for { // each is kept with a chance that goes by its weight
		if k := pick(random, kinds...); random.IntN(100) < k.weight {
			return k
		}
	}
}

func (c *call) post() { c.write, c.body = true, content(c.id, c.random.IntN(4<<10)) }

func (c *call) perhapsPost() {
	if c.random.IntN(3) == 0 {
		c.post()
	}
}

func (c *call) move(paths ...string) {
	if c.path = pick(c.random, paths...); c.path != "plain" {
		c.migration = c.path
	}
}

func (c *call) bear(token string) { c.header.Set("Authorization", "Bearer "+token) }

// refuse makes it a write that graft must answer itself. The journal shows if it goes further.
func (c *call) refuse(token string) {
	c.path, c.want.status, c.body = "private", http.StatusUnauthorized, []byte{}
	c.bear(token)
}

func (c *call) login() {
	password := pick(c.random, "right", "wrong")
	if c.path, c.write = "login", true; password == "wrong" {
		c.want.status = http.StatusUnauthorized
	}
	c.header.Set("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(c.key+":"+password)))
}

const (
	secret    = "a secret of the soak's, of 32 bytes or more"
	loggedOut = "logged-out"
)

var tokensExpire = time.Now().AddDate(0, 1, 0).Unix()

func token(user, secret string) string {
	encode := base64.RawURLEncoding.EncodeToString
	signed := encode([]byte(`{"alg":"HS256"}`)) + "." + encode(fmt.Appendf(nil, `{"sub":%q,"aud":"soak","exp":%d}`, user, tokensExpire))
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(signed))
	return signed + "." + encode(mac.Sum(nil))
}

func newCall(random *rand.Rand, k kind, id string) *call {
	c := &call{
		exchange: exchange{kind: k.name, id: id, key: fmt.Sprint("user-", random.IntN(200)), upstream: "legacy", want: reply{status: http.StatusOK}},
		random:   random, path: "plain", size: random.IntN(1 << random.IntN(17)), chunked: random.IntN(3) == 0,
		header: http.Header{"X-User": {"forged"}},
	}
	k.shape(c)
	return c
}

// send fills in what the call wants and what it got.
func (c *call) send(p *protocol, r *replica) *exchange {
	c.protocol, c.replica = p.name, r.name
	method, target := http.MethodGet, fmt.Sprintf("/%s/%s?size=%d%s", c.path, c.id, c.size, c.query)
	if c.write || c.body != nil {
		method = http.MethodPost
	}
	if c.chunked {
		target += "&chunked"
	}
	switch {
	case c.upstream == "function":
		target, c.want.body = "/function/"+c.id, []byte(c.key+" "+c.id)
	case c.write || c.want.status == http.StatusOK:
		c.want.body = append(receipt(method, target, c.key, c.user, c.body), content(c.id, c.size)...)
	}

	// Go's client sends a GET again when a kept connection fails, which would hide that failure.
	var tries atomic.Int32
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GetConn: func(string) { tries.Add(1) }})
	request, err := http.NewRequestWithContext(ctx, method, p.url(r)+target, bytes.NewReader(c.body))
	if err != nil {
		panic(err)
	}
	if c.chunked && len(c.body) > 0 {
		request.ContentLength = -1
	}
	request.Host, request.Header = c.host, c.header
	request.Header.Set("X-Key", c.key)
	c.sent = time.Now()
	var response *http.Response
	if response, c.err = p.client.Do(request); c.err == nil {
		defer response.Body.Close()
		c.got = reply{status: response.StatusCode, origin: response.Header.Get("X-Origin")}
		c.got.body, c.err = io.ReadAll(response.Body)
	}
	if c.ended = time.Now(); c.err == nil && !p.http2 && tries.Load() > 1 {
		c.err = errors.New("a kept connection was closed under the request")
	}
	return &c.exchange
}

// converse sends messages over a WebSocket for about a second. Its body is their echoes.
func converse(random *rand.Rand, id string, p *protocol, r *replica) *exchange {
	x := &exchange{
		kind: "WebSocket", id: id, protocol: p.name, replica: r.name, upstream: "legacy", sent: time.Now(),
		want: reply{status: http.StatusSwitchingProtocols, body: content(id, 1+random.IntN(400<<10))},
	}
	defer func() { x.ended = time.Now() }()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	conn, response, err := websocket.Dial(ctx, p.url(r)+"/plain/"+id, &websocket.DialOptions{HTTPClient: p.client})
	if x.err = err; response != nil {
		x.got = reply{status: response.StatusCode, origin: response.Header.Get("X-Origin")}
	}
	if err != nil {
		return x
	}
	defer func() { _ = conn.CloseNow() }()
	conn.SetReadLimit(-1)
	for rest, size := x.want.body, len(x.want.body)/10+1; len(rest) > 0 && x.err == nil; rest = rest[min(size, len(rest)):] {
		time.Sleep(100 * time.Millisecond)
		if x.err = conn.Write(ctx, websocket.MessageBinary, rest[:min(size, len(rest))]); x.err == nil {
			var echo []byte
			_, echo, x.err = conn.Read(ctx)
			x.got.body = append(x.got.body, echo...)
		}
	}
	if x.err == nil {
		x.err = conn.Close(websocket.StatusNormalClosure, "")
	}
	return x
}
