package limits

import (
	"fmt"
	"net"
	"os/exec"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"graft/internal/testrig"
)

// startNATS returns the address of a server, and a connection to it.
func startNATS(t *testing.T) (string, *nats.Conn) {
	address, log := testrig.FreeAddr(t), new(testrig.Log)
	host, port, _ := net.SplitHostPort(address)
	server := exec.Command("nats-server", "-a", host, "-p", port)
	server.Stderr = log
	testrig.Must(t, server.Start())
	t.Cleanup(func() { _, _ = server.Process.Kill(), server.Wait() })
	log.Await(t, "Server is ready")
	bus, err := nats.Connect(address)
	testrig.Must(t, err)
	t.Cleanup(bus.Close)
	return address, bus
}

func TestRegistrations(t *testing.T) {
	t.Parallel()
	address, bus := startNATS(t)
	g := start(t, `nats: {servers: ["nats://%s"]}`, address)

	// table returns the routes once a later message has been seen.
	marks := 0
	table := func(messages ...string) (routes string) {
		marks++
		mark := fmt.Sprintf("mark-%d.test", marks)
		for _, message := range messages {
			testrig.Must(t, bus.Publish("router.register", []byte(message)))
		}
		testrig.Await(t, mark, func() bool {
			testrig.Must(t, bus.Publish("router.register", fmt.Appendf(nil, `{"host":"127.0.0.1","port":1,"uris":[%q]}`, mark)))
			routes = g.api("GET", "/routes", "")
			return strings.Contains(routes, mark)
		})
		return routes
	}
	table()
	const begin = `{"host":"127.0.0.1","port":1,"uris":["`
	for what, c := range map[string]struct {
		limit   int
		message func(host string, n int) string
	}{
		"a message": {256 * kb, func(host string, n int) string { return pad(begin+host+`"],"pad":"`, `"}`, n) }},
		"an id":     {255, func(host string, n int) string { return begin + host + `"],"app":"` + pad("", "", n) + `"}` }},
		"a URI":     {512, func(host string, n int) string { return begin + pad(host+"/", "", n) + `"]}` }},
		"segments":  {32, func(host string, n int) string { return begin + host + strings.Repeat("/a", n) + `"]}` }},
	} {
		bothSides(t, what, c.limit, "true", "false", func(n int) string {
			host := fmt.Sprintf("with-%d.test", n)
			return fmt.Sprint(strings.Contains(table(c.message(host, n)), host))
		})
	}
	bothSides(t, "endpoints of a route", 5000, "5000", "5000", func(n int) string {
		var messages []string
		for port := range n {
			messages = append(messages, fmt.Sprintf(`{"host":"127.0.0.2","port":%d,"uris":["many.test"]}`, 1+port))
		}
		return fmt.Sprint(strings.Count(table(messages...), "127.0.0.2:"))
	})
}
