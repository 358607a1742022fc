//go:build bulk

package limits

import (
	wire "encoding/binary"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"

	"graft/internal/testrig"
)

// formWithView returns a form whose view has a size. A control character takes six bytes there.
func formWithView(first string, size int) string {
	size -= len(`{"a":"1end"}`)
	return "a=" + first + strings.Repeat("\x01", size/6) + strings.Repeat("a", size%6) + "end"
}

func TestViews(t *testing.T) {
	const form = "application/x-www-form-urlencoded"
	r, schema := newRig(t, usualCap), new(descriptorpb.FileDescriptorSet)
	testrig.Must(t, prototext.Unmarshal([]byte(`file {name: "p.proto" package: "p" message_type {name: "M"
		field {name: "count" number: 1 type: TYPE_INT32} field {name: "text" number: 2 type: TYPE_STRING}}}`), schema))
	encoded, err := proto.Marshal(schema)
	testrig.Must(t, err)
	r.write("p.pb", string(encoded))
	s := r.startShadow(`descriptors: p.pb, compare: [{path: $.set, as: unordered}, {path: "$.set[*].*", as: number, within: 0.5}]`)

	bothSides(t, "a view", 16*mb, "equal", "mismatch", func(n int) string {
		return s.compare(answers{form, "", formWithView("+", n), formWithView("%20", n)})
	})
	bothSides(t, "a view in a sample", 512*kb, "true", "false", func(n int) string {
		return fmt.Sprint(strings.Contains(s.diffs(answers{form, "", formWithView("1", n), formWithView("2", n)}), `end"`))
	})
	bothSides(t, "a body that is read by name", 256*kb, `"path": "$.count"`, `"path": "$.1"`, func(n int) string {
		text := pad(string(wire.AppendUvarint([]byte{0x12}, uint64(n-6))), "", n-2)
		return s.diffs(answers{"application/protobuf; messageType=p.M", "", "\x08\x01" + text, "\x08\x02" + text})
	})
	bothSides(t, "a set in CBOR", mb, "equal", "mismatch", func(n int) string {
		const set, small = "\xd9\x01\x02\x82", "\x61x"
		n -= len(`"x",""`)
		large := string(wire.BigEndian.AppendUint32([]byte{0x7a}, uint32(n))) + pad("", "", n)
		return s.compare(answers{"application/cbor", "", set + small + large, set + large + small})
	})
	// All are equally near. The first two find their partners last, and a lone one would be paired with what is left.
	bothSides(t, "partners that are tried", 16, "equal", "mismatch", func(n int) string {
		element := func(i int) string { return fmt.Sprintf(`{"a":%d,"b":%d}`, i, -i) }
		legacy, port := element(0)+","+element(1), ""
		for i := 2; i <= n; i++ {
			legacy, port = legacy+","+element(i), port+element(i)+","
		}
		return s.compare(answers{asJSON, "", `{"set":[` + legacy + "]}", `{"set":[` + port + element(1) + "," + element(0) + "]}"})
	})
	bothSides(t, "causes that differ in a key", 19, `"total": 19`, `"total": 1,`, func(n int) string {
		var members []string
		for i := range n {
			members = append(members, `"`+word(i)+`":N`)
		}
		body := "{" + strings.Join(members, ",") + "}"
		return s.diffs(answers{asJSON, "", strings.ReplaceAll(body, "N", "1"), strings.ReplaceAll(body, "N", "2")})
	})
	bothSides(t, "a request that is replayed", 128*kb, "1 different", "1 skipped", func(n int) string {
		s.send("POST", "/", pad("", "", n), answers{asJSON, "", "1", "2"})
		return s.run("replay", "m")
	})
}

func TestSecrets(t *testing.T) {
	s := startShadow(t)
	// echoed reports whether the sample of a request with a secret has some text of its answer.
	echoed := func(secret, text string) string {
		s.next.Store(&answers{asJSON, "", `[1,"` + text + `"]`, `[2,"` + text + `"]`})
		s.compared(func() { s.do("GET", "/", "", "X-Api-Key", secret) })
		return fmt.Sprint(strings.Contains(s.run("diffs", "m", "--json"), text))
	}
	const letters = "zqxjkvwyzqxjkvwy"
	bothSides(t, "a secret as a word", 3, "true", "false", func(n int) string { return echoed(letters[:n], "a "+letters[:n]+" b") })
	bothSides(t, "a secret in a word", 7, "true", "false", func(n int) string { return echoed(letters[:n], "a"+letters[:n]+"b") })
	bothSides(t, "a secret in another case", 15, "true", "false", func(n int) string { return echoed(letters[:n], strings.ToUpper(letters[:n])) })
	bothSides(t, "layers of escapes", 3, "false", "true", func(n int) string {
		return echoed(letters, "zqxjkvwy%"+strings.Repeat("25", n-1)+"7Aqxjkvwy")
	})
	tokens := func(n int) string {
		random := rand.NewChaCha8([32]byte{})
		items := make([]string, n)
		for i := range items {
			items[i] = fmt.Sprintf(`{"token":"%016x%016x"}`, random.Uint64(), random.Uint64())
		}
		return `"list":[` + strings.Join(items, ",") + "]"
	}
	around(t, "tokens in both replies", 11_000, 13_000, "true", "false", func(n int) string {
		return fmt.Sprint(strings.Contains(s.diffs(answers{asJSON, "", `{"a":"fedora",` + tokens(n) + "}", `{"a":"cap",` + tokens(n) + "}"}), "fedora"))
	})
	bothSides(t, "a body that is searched for a path's secret", 64*kb, `"/{id}"`, `"/zqxj`, func(n int) string {
		name := "zqxj-k" + word(n%10)
		s.send("POST", "/"+name, pad("", " token="+name, n), answers{})
		return s.api("GET", "/api/migrations/m", "")
	})
}

// differing is a gateway whose two sides differ in a header that the request names, and agree in a body of a size.
type differing struct {
	*gateway
	size atomic.Int32
	sent int
}

func startDiffering(t *testing.T) *differing {
	d := new(differing)
	side := func(value string) string {
		return testrig.Serve(t, func(w http.ResponseWriter, r *http.Request) {
			if name := r.Header.Get("Differ"); name != "" {
				w.Header().Set(name, value)
			}
			if w.Header().Set("X-Build", r.Header.Get("Build")); strings.HasPrefix(r.URL.Path, "/absent/") {
				w.WriteHeader(http.StatusNotFound)
			}
			fmt.Fprint(w, pad("", "", int(d.size.Load())))
		})
	}
	d.gateway = start(t, `upstreams: {legacy: [%q], go: [%q]}
routes: [{to: legacy, migration: m}]
migrations: {m: {to: go, noise_calls: 0, timeout: 1m, guard: {build: X-Build, keys: 1}}}`, side("1"), side("2"))
	return d
}

// upTo sends further requests until so many have been compared, and returns a report of the admin API's.
func (d *differing) upTo(count int, report string, head func(i int) (target, fields string)) string {
	for d.sent < count {
		from := d.sent
		d.sent = min(from+100, count)
		d.flood(from, d.sent, head)
		testrig.Await(d.t, "the comparisons", func() bool { return d.evidence().Compared == d.sent })
	}
	return d.api("GET", "/api/migrations/m"+report, "")
}

func (d *differing) clear() {
	d.api("DELETE", "/api/migrations/m/diffs", "")
	d.sent = 0
}

func ownCause(i int) (target, fields string) { return "/", "Differ: " + word(i) + "\r\n" }

func counted(text, part string) string { return fmt.Sprintf("(%d)", strings.Count(text, part)) }

func TestEvidence(t *testing.T) {
	d := startDiffering(t)
	bothSides(t, "groups", 1000, "(0)", "(1)", func(n int) string { return counted(d.upTo(n, "/diffs", ownCause), "too-many-causes") })
	d.clear()
	bothSides(t, "samples in a group", 3, "(3)", "(3)", func(n int) string {
		d.upTo(n, "", func(i int) (string, string) { return "/?" + word(i), "Differ: A\r\n" })
		return counted(d.run("diffs", "m", "--json"), `"curl"`)
	})
	d.clear()
	bothSides(t, "segments in one place", 100, "(0)", "(1)", func(n int) string {
		return counted(d.upTo(n, "", func(i int) (string, string) { return "/present/" + word(i), "" }), `"/present/{id}"`)
	})
	d.clear()
	bothSides(t, "segments that got 404", 20, "(0)", "(1)", func(n int) string {
		return counted(d.upTo(n+1, "", func(i int) (string, string) {
			if i == 0 {
				return "/absent", ""
			}
			return "/absent/" + word(i), ""
		}), `"/absent/..."`)
	})
	d.clear()
	bothSides(t, "endpoints", 2000, "(0)", "(1)", func(n int) string {
		return counted(d.upTo(n, "", func(i int) (string, string) { return "/" + word(i/50) + "/" + word(i%50), "" }), "(other)")
	})
	d.clear()
	bothSides(t, "builds", 4, "(4)", "(4)", func(n int) string {
		// Each serves beside the others.
		return counted(d.upTo(d.sent+10*n, "", func(i int) (string, string) { return "/", "Build: b" + word(i%n) + "\r\n" }), `"bw`)
	})
}

func TestCausesBehindARollback(t *testing.T) {
	d := startDiffering(t)
	bothSides(t, "causes", 5, "(5)", "(5)", func(n int) string {
		d.clear()
		d.run("move", "m", "100%")
		testrig.Await(t, "a rollback", func() bool {
			d.sent++
			d.do("GET", "/?"+word(d.sent), "", "Differ", word(d.sent%n))
			return strings.Contains(d.api("GET", "/api/migrations/m", ""), `"held":true`)
		})
		last := d.stored("graft.db", `SELECT max(id) FROM changes`)
		return counted(d.run("history", "m", last, "--json"), `"differences"`)
	})
}

func TestSamplesTogether(t *testing.T) {
	d := startDiffering(t)
	d.size.Store(64 * kb)
	d.upTo(300, "", ownCause)
	d.stop()
	var sizes struct{ Whole, LargestWhole, Brief, LargestBrief int }
	testrig.Must(t, json.Unmarshal([]byte(d.stored("graft.db", `SELECT json_object(
		'whole', sum(n) FILTER (WHERE n > 65536), 'largestWhole', max(n), 'brief', sum(n <= 65536), 'largestBrief', max(n) FILTER (WHERE n <= 65536))
		FROM (SELECT length(json) AS n FROM samples)`)), &sizes))
	if sizes.Whole > 32*mb || sizes.Whole+sizes.LargestWhole <= 32*mb || sizes.Brief == 0 || sizes.LargestBrief > 16*kb {
		t.Errorf("%+v", sizes)
	}
}
