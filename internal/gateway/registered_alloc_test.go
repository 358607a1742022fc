//go:build !race

package gateway_test

import (
	"io"
	"testing"
)

func TestRegisteredRequestAlloc(t *testing.T) {
	bus := newNATS(t)
	r := bus.router("", "")
	bus.register(parrot(t, "\r\n\r\n", ok), "*.test/users", appInstance(0))
	bus.register(dead(t), "guarded.test", `"route_service_url":"https://guard.test"`)
	request := []byte(wire("GET /users/17?page=2 HTTP/1.1\nHost: shop.test\nCookie: JSESSIONID=1; __VCAP_ID__=i0\n\n"))
	response, client := make([]byte, len(wire(ok+"X-Vcap-Request-Id: "+appGUID+"\n"))), r.dial()
	equal(t, "allocations a request", testing.AllocsPerRun(2000, func() {
		_, err := client.conn.Write(request)
		if err == nil {
			_, err = io.ReadFull(client, response)
		}
		must(t, err)
	}), 0)
	equal(t, "status", string(response[:12]), "HTTP/1.1 200")
}
