//go:build !race

package gateway_test

import (
	"io"
	"net"
	"testing"
)

func TestObservingAlloc(t *testing.T) {
	request := []byte(wire("GET /a?b HTTP/1.1\nHost: shop\nUser-Agent: x\nReferer: http://shop/?a\n\n"))
	for _, more := range []string{
		"log: {access: /dev/null, format: combined}", "log: {access: /dev/null, format: gorouter}",
		"log: {access: /dev/null}\nrequest_id: on\ntracing: on",
	} {
		r := start(t, bare+more, parrot(t, "\n\r\n", ok))
		conn, err := net.Dial("tcp", r.Addresses()[0])
		must(t, err)
		defer conn.Close()
		response := make([]byte, len(wire(ok)))
		equal(t, more, testing.AllocsPerRun(2000, func() {
			if _, err = conn.Write(request); err == nil {
				_, err = io.ReadFull(conn, response)
			}
			must(t, err)
		}), 0)
	}
}
