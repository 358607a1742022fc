//go:build !race

package gateway_test

import (
	"io"
	"net"
	"strings"
	"testing"
)

func TestFlagAlloc(t *testing.T) {
	request := []byte(wire("GET /?age=3%30 HTTP/1.1\nHost: shop\nCookie: user=bob\nTeam: core\n\n"))
	r := start(t, strings.Replace(flagged, "10ms", "1h", 1)+
		"{to: port, start: 100%%, sample: 0%%, key: cookie:user, flag: staff, attributes: {team: header:Team, age: query:age, ip: ip}}",
		datafile(t, staffFirst), dead(t), parrot(t, "\n\r\n", ok), "")
	conn, err := net.Dial("tcp", r.Addresses()[0])
	must(t, err)
	defer conn.Close()
	response := make([]byte, len(wire(ok)))
	equal(t, "allocations a request", testing.AllocsPerRun(2000, func() {
		_, _ = conn.Write(request)
		_, err = io.ReadFull(conn, response)
		must(t, err)
	}), 0)
	equal(t, "Go's response", string(response), wire(ok))
}
