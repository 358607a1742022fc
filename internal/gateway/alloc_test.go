//go:build !race

package gateway_test

import (
	"io"
	"net"
	"strings"
	"testing"
)

// parrot returns a server that allocates nothing: it answers each request's last bytes with a fixed response.
func parrot(t *testing.T, end, response string) string {
	o, reply := newOrigin(t), []byte(wire(response))
	go func() {
		for {
			c, err := o.listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer c.Close()
				for buffer := make([]byte, 4096); ; {
					n, err := c.Read(buffer)
					if err != nil {
						return
					}
					if n >= len(end) && string(buffer[n-len(end):n]) == end {
						_, _ = c.Write(reply)
					}
				}
			}()
		}
	}()
	return o.String()
}

func TestRequestAlloc(t *testing.T) {
	const browser = "GET /users/17/orders?page=2 HTTP/1.1\nHost: shop\nUser-Agent: x\nAccept: */*\nCookie: a=b; user=17\n" +
		"X-Forwarded-For: 10.1.2.3\nConnection: keep-alive\n\n"
	const json = "HTTP/1.1 200 OK\nContent-Type: application/json\nContent-Length: 13\n\n"
	const plain = "upstreams: {app: %s, port: %s}\nroutes: [{to: app}, {host: shop, path: /users, to: app, %s}]\n"
	for name, c := range map[string]struct{ yaml, route, request, response string }{
		"small":      {plain, "", browser, ok},
		"POST":       {plain, "", post, ok},
		"chunked":    {plain, "", browser, "HTTP/1.1 200 OK\nTransfer-Encoding: chunked\n\n2\nok\n0\nA: b\n\n"},
		"large":      {plain, "", browser, "HTTP/1.1 200 OK\nContent-Length: 500000\n\n" + strings.Repeat("x", 500000)},
		"stripped":   {plain, "strip_prefix: true", browser, ok},
		"logged":     {plain + "log: {access: /dev/null}", "", browser, ok},
		"trusted":    {"forwarded: {trusted: 127.0.0.1}" + moving + "{to: port, start: 50%%, sample: 0%%}", "", browser, ok},
		"at a share": {moving + "{to: port, start: 50%%, sample: 0%%, key: 'cookie:user'}", "", browser, ok},
		"compared":   {moving + "{to: port}", "", browser, json + `{"a":1,"b":2}`},
	} {
		t.Run(name, func(t *testing.T) {
			request, response := []byte(wire(c.request)), make([]byte, len(wire(c.response)))
			end := string(request[len(request)-3:])
			other := strings.Replace(c.response, `"a":1,"b":2`, `"b":2,"a":1`, 1)
			r := start(t, c.yaml, parrot(t, end, c.response), parrot(t, end, other), c.route)
			conn, err := net.Dial("tcp", r.Addresses()[0])
			must(t, err)
			defer conn.Close()
			// The average is rounded down, so the work that is done once, or once a second, does not count.
			allocations := testing.AllocsPerRun(2000, func() {
				if _, err = conn.Write(request); err == nil {
					_, err = io.ReadFull(conn, response)
				}
				must(t, err)
			})
			equal(t, "response", string(response), wire(c.response))
			equal(t, "allocations a request", allocations, 0)
		})
	}
}
