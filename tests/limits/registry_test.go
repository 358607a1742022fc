//go:build bulk

package limits

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"graft/internal/testrig"
)

func (g *gateway) awaitNATS() {
	testrig.Await(g.t, "NATS", func() bool { return g.metric("registry_connected") == 1 })
}

// registry is a gateway whose routes come from NATS, and do not expire.
type registry struct {
	*gateway
	bus  *nats.Conn
	sent int
}

func startRegistry(t *testing.T, capMB int64) *registry {
	address, bus := startNATS(t)
	g := newRig(t, capMB).start(`nats: {servers: ["nats://%s"], stale_threshold: 1h}`, address)
	g.awaitNATS()
	return &registry{gateway: g, bus: bus}
}

// register sends messages with one endpoint for some new URIs each, and returns what the table then holds. It waits now and
// then, since NATS drops a subscriber that is far behind.
func (r *registry) register(messages, uris int, fields string) string {
	for i, size := 0, 0; i < messages; i++ {
		r.sent++
		message := fmt.Appendf(nil, `{"host":"127.0.0.1","port":1%s,"uris":[`, fields)
		for u := range uris {
			message = fmt.Appendf(message, `"%07d-%03d.test",`, r.sent, u)
		}
		message = append(message[:len(message)-1], "]}"...)
		testrig.Must(r.t, r.bus.Publish("router.register", message))
		if size += len(message); size > 2*mb || i == messages-1 {
			size = 0
			testrig.Await(r.t, "the messages", func() bool { return r.metric(`registry_messages_total{kind="register"}`) == r.sent })
		}
	}
	return fmt.Sprintf("%d kept, %d dropped", r.metric("registry_endpoints"), r.metric("registry_dropped_total"))
}

func TestRegisteredEndpoints(t *testing.T) {
	const refused = `,"route_service_url":"https://r"`
	r := startRegistry(t, 1024)
	equal(t, "at the limit", r.register(1_000_000, 1, ""), "1000000 kept, 0 dropped")
	equal(t, "past it", r.register(1, 1, ""), "1000000 kept, 1 dropped")
	equal(t, "refusals at theirs", r.register(100_000, 1, refused), "1100000 kept, 1 dropped")
	equal(t, "past it", r.register(1, 1, refused), "1100000 kept, 2 dropped")
}

// An endpoint's text is a little more than its tags.
func TestRegisteredText(t *testing.T) {
	r := startRegistry(t, 1024)
	var tags []string
	for i := range 128 {
		tags = append(tags, fmt.Sprintf(`"%04d":"%s"`, i, pad("", "", 252)))
	}
	fields := `,"tags":{` + strings.Join(tags, ",") + "}"
	equal(t, "496 MB of tags", r.register(496*32, 1, fields), "15872 kept, 0 dropped")
	if got := r.register(16*32, 1, fields); strings.HasSuffix(got, " 0 dropped") {
		t.Error("512 MB of tags: ", got)
	}
}
