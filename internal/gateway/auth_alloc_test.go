//go:build !race

package gateway_test

import (
	"io"
	"net"
	"testing"
)

func TestSeenTokenAlloc(t *testing.T) {
	request := []byte(wire("GET /Orders/a%20b.json HTTP/1.1\nHost: shop\nAuthorization: Bearer " + tokenFor(t, "ann", "read") + "\n\n"))
	r := start(t, users+`upstreams: {app: %s}
routes:
  - {to: app, auth: users, require: {scope: read}, limit: {rate: 1000000/s, key: "claim:sub"}}
  - {path: "/admin/{id}", to: app, auth: users, require: {scope: admin}}`, parrot(t, "\n\r\n", ok))
	conn, err := net.Dial("tcp", r.Addresses()[0])
	must(t, err)
	defer conn.Close()
	response := make([]byte, len(wire(ok)))
	allocations := testing.AllocsPerRun(2000, func() {
		if _, err = conn.Write(request); err == nil {
			_, err = io.ReadFull(conn, response)
		}
		must(t, err)
	})
	equal(t, "response", string(response), wire(ok))
	equal(t, "allocations a request", allocations, 0)
}
