package limits

import (
	"bytes"
	"compress/gzip"
	wire "encoding/binary"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"graft/internal/testrig"
)

// answers are what the two sides say to the next request.
type answers struct{ contentType, coding, legacy, port string }

// shadow is a gateway whose migration m compares the answers that it is given.
type shadow struct {
	*gateway
	next atomic.Pointer[answers]
}

func startShadow(t *testing.T) *shadow { return newRig(t, usualCap).startShadow("") }

// startShadow takes further keys of the migration.
func (r *rig) startShadow(keys string) *shadow {
	s := new(shadow)
	side := func(body func(*answers) string) string {
		return testrig.Serve(r.t, func(w http.ResponseWriter, request *http.Request) {
			_, _ = io.Copy(io.Discard, request.Body)
			a := s.next.Load()
			if w.Header().Set("Content-Type", a.contentType); a.coding != "" {
				w.Header().Set("Content-Encoding", a.coding)
			}
			_, _ = io.WriteString(w, body(a))
		})
	}
	s.gateway = r.start(`upstreams: {legacy: [%q], go: [%q]}
routes:
  - {to: legacy, effect: none, migration: m}
  - {path: /orders, methods: [POST], to: legacy, migration: m, read_back: "/read/{$.id}"}
migrations: {m: {to: go, noise_calls: 0, timeout: 1m, %s}}`, side(func(a *answers) string { return a.legacy }), side(func(a *answers) string { return a.port }), keys)
	return s
}

func (s *shadow) send(method, target, body string, a answers) string {
	s.next.Store(&a)
	return s.compared(func() {
		if got := s.do(method, target, body); got != "200 "+a.legacy {
			s.t.Errorf("the client got %d bytes: %.100q", len(got), got)
		}
	})
}

func (s *shadow) compare(a answers) string { return s.send("GET", "/", "", a) }

// diffs returns the causes of a comparison, with their samples.
func (s *shadow) diffs(a answers) string {
	s.compare(a)
	return s.run("diffs", "m", "--json")
}

func gzipped(text string) string {
	var out bytes.Buffer
	w, _ := gzip.NewWriterLevel(&out, gzip.BestSpeed)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return out.String()
}

func nest(open, inner, end string, depth int) string {
	return strings.Repeat(open, depth) + inner + strings.Repeat(end, depth)
}

const asJSON = "application/json"

// The two answers always differ in what does not count, so they are equal only if they are read in their format.
func TestComparing(t *testing.T) {
	t.Parallel()
	s := startShadow(t)
	for what, c := range map[string]struct {
		limit   int
		past    string
		answers func(n int) answers
	}{
		"a body": {4 * mb, "too_large", func(n int) answers { return answers{asJSON, "", pad(` "`, `"`, n), pad(`"`, `" `, n)} }},
		"a decoded body": {4 * mb, "too_large", func(n int) answers {
			return answers{asJSON, "gzip", gzipped(pad(` "`, `"`, n)), gzipped(pad(`"`, `" `, n))}
		}},
		// The sixth byte is the window, and the step after 8 MB is 9 MB.
		"a zstd window": {13 << 3, "too_large", func(n int) answers {
			head := "\x28\xb5\x2f\xfd\x00" + string([]byte{byte(n)})
			return answers{asJSON, "zstd", head + "\x09\x00\x001", head + "\x11\x00\x001 "}
		}},
		"values in JSON": {500_000, "too_large", func(n int) answers {
			rest := strings.Repeat(",0", n-3) + `,"a,\",["]`
			return answers{asJSON, "", "[1" + rest, "[1.0" + rest}
		}},
		"values in a view": {500_000, "too_large", func(n int) answers {
			rest := strings.Repeat("&b", n-2)
			return answers{"application/x-www-form-urlencoded", "", "a=+" + rest, "a=%20" + rest}
		}},
		"nesting in JSON": {200, "mismatch", func(n int) answers { return answers{asJSON, "", nest("[", "1", "]", n), nest("[", "1.0", "]", n)} }},
		"nesting in XML": {192, "mismatch", func(n int) answers {
			return answers{"text/xml", "", nest("<a>", "&gt;", "</a>", n), nest("<a>", "&#62;", "</a>", n)}
		}},
		"nesting in HTML": {192, "mismatch", func(n int) answers {
			return answers{"text/html", "", nest("<div>", "&gt;", "</div>", n), nest("<div>", "&#62;", "</div>", n)}
		}},
		"nesting in CBOR": {192, "mismatch", func(n int) answers {
			return answers{"application/cbor", "", nest("\x81", "\x01", "", n), nest("\x81", "\x18\x01", "", n)}
		}},
		"nesting in protobuf": {32, "mismatch", func(n int) answers {
			wrap := func(message string) string {
				for range n {
					message = string(wire.AppendUvarint([]byte{0x1a}, uint64(len(message)))) + message
				}
				return message
			}
			return answers{"application/protobuf", "", wrap("\x08\x01\x10\x02"), wrap("\x10\x02\x08\x01")}
		}},
	} {
		bothSides(t, what, c.limit, "equal", c.past, func(n int) string { return s.compare(c.answers(n)) })
	}
	bothSides(t, "a request's body", mb, "equal", "too_large", func(n int) string { return s.send("POST", "/", pad("", "", n), answers{}) })
	bothSides(t, "a value for a read-back", kb, "equal", "no_read", func(n int) string {
		reply := `{"id":"` + pad("", "", n) + `"}`
		return s.send("POST", "/orders", "", answers{asJSON, "", reply, reply})
	})
}

func TestSamples(t *testing.T) {
	t.Parallel()
	s := startShadow(t)
	bothSides(t, "causes in a comparison", 64, `"total": 64`, `"total": 64`, func(n int) string {
		// Keys that differ only in one place would be folded.
		var members []string
		for i := range n {
			members = append(members, fmt.Sprintf(`"%c%c":{"%[2]c%[1]cx":N}`, 'g'+i/10, 'g'+i%10))
		}
		body := "{" + strings.Join(members, ",") + "}"
		s.compare(answers{asJSON, "", strings.ReplaceAll(body, "N", "1"), strings.ReplaceAll(body, "N", "2")})
		return s.run("diffs", "m", "--json", "--top", "1")
	})
	bothSides(t, "a key in a path", 64, `"path": "$.zaaa`, `"path": "$.*"`, func(n int) string {
		key := pad("z", "", n)
		return s.diffs(answers{asJSON, "", `{"` + key + `":1}`, `{"` + key + `":2}`})
	})
	bothSides(t, "a body in a sample", 128*kb, "true", "false", func(n int) string {
		return fmt.Sprint(strings.Contains(s.diffs(answers{asJSON, "", pad(`[1,"`, `end"]`, n), pad(`[2,"`, `end"]`, n)}), "aaaend"))
	})
	bothSides(t, "segments in an endpoint", 12, `/d"`, `/..."`, func(n int) string {
		s.send("GET", strings.Repeat("/d", n), "", answers{})
		return s.api("GET", "/api/migrations/m", "")
	})
}

func TestExtraCallsInFlightAndWaiting(t *testing.T) {
	t.Parallel()
	var inFlight atomic.Int32
	hung := testrig.Serve(t, func(_ http.ResponseWriter, r *http.Request) {
		inFlight.Add(1)
		<-r.Context().Done()
	})
	g := start(t, "upstreams: {legacy: [%q], go: [%q]}\nroutes: [{to: legacy, migration: m}]\nmigrations: {m: {to: go, timeout: 5m}}", says(t, ""), hung)
	for range 64 + 1024 + 1 {
		g.do("GET", "/", "")
	}
	g.do("POST", "/", "") // on the same connection, so it follows the last comparison's place in the queue
	testrig.Await(t, "calls to reach Go", func() bool { return inFlight.Load() >= 64 })
	if e := g.evidence(); fmt.Sprint(inFlight.Load(), e.Skipped) != "64 map[queue_full:1]" {
		t.Errorf("%d in flight, and %+v", inFlight.Load(), e)
	}
}
