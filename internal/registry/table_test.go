package registry

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf8"
)

func newTable(t testing.TB) *table {
	table := new(table)
	table.init(Settings{StaleThreshold: 2 * time.Minute, Snapshot: filepath.Join(t.TempDir(), "routes.snapshot")})
	return table
}

func announce(port int, uris, more string) []byte {
	return fmt.Appendf(nil, `{"host":"127.0.0.1","port":%d,"uris":["%s"]%s}`, port, strings.ReplaceAll(uris, " ", `","`), more)
}

func listing(t *table) map[string][]Listed {
	all := map[string][]Listed{}
	for key, endpoints := range t.List {
		all[key] = endpoints
	}
	return all
}

// ports returns the ports of the route that takes a host's root.
func ports(t *table, host string) string {
	var all []string
	if r := t.Lookup([]byte(host), []byte("/")); r != nil {
		for _, e := range r.Endpoints {
			all = append(all, fmt.Sprint(e.port()))
		}
	}
	return strings.Join(all, " ")
}

func equal(t *testing.T, what string, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func TestLookup(t *testing.T) {
	table := newTable(t)
	table.register(announce(1, "a.test A.test/Foo/ a.test/foo/bar/baz *.b.test *.test/deep only.test/x c.b.test/p a.test/%7e", ""))
	for request, want := range map[string]string{
		"a.test /":                "a.test",
		"A.TEST:8080 /FOO":        "a.test/foo",
		"a.test. /foo/":           "a.test/foo",
		"a.test /foobar":          "a.test",
		"a.test /foo/bar":         "a.test/foo",
		"a.test /foo/bar/baz/1/2": "a.test/foo/bar/baz",
		"a.test //foo":            "a.test",
		"a.test /%66oo":           "a.test",
		"a.test /%7E":             "a.test/%7e",
		"a.test /deep":            "a.test",
		"a.test *":                "a.test",
		"x.y.z.b.test /deep":      "*.b.test",
		"c.b.test /q":             "*.b.test",
		"..b.test /":              "*.b.test",
		"b.test /":                "",
		"b.test /deep/er":         "*.test/deep",
		"only.test /":             "",
		"test /deep":              "",
		" /":                      "",

		"a.test /foo/" + strings.Repeat("x", 5000): "a.test/foo",
		strings.Repeat("x.", 5000) + "b.test /":    "*.b.test",
	} {
		host, path, _ := strings.Cut(request, " ")
		got, h, p := "", []byte(host), []byte(path)
		allocations := testing.AllocsPerRun(10, func() {
			if r := table.Lookup(h, p); r != nil {
				got = r.Key
			}
		})
		equal(t, request[:min(len(request), 40)], fmt.Sprint(got, " ", allocations), want+" 0")
	}
}

// A message that was seen before must still undo whatever has happened since.
func TestRepeatedMessage(t *testing.T) {
	table, both := newTable(t), announce(1, "a b", `,"app":"one"`)
	table.register(both)
	table.unregister(announce(1, "a", ""))
	equal(t, "after unregistering one URI", ports(table, "a")+","+ports(table, "b"), ",1")
	table.register(both)
	equal(t, "after the refresh", ports(table, "a"), "1")

	table.register(announce(1, "b", `,"app":"two"`))
	table.register(both)
	route := table.Exact("b")
	equal(t, "app", route.Endpoints[0].App(), "one")
	table.register(announce(1, "b a", `,"app":"one","endpoint_updated_at_ns":5`))
	equal(t, "a new timestamp keeps the route", table.Exact("b") == route, true)

	table.Evict(route, route.Endpoints[0])
	table.register(both)
	equal(t, "after eviction", ports(table, "b"), "1")
	equal(t, "allocations a refresh", testing.AllocsPerRun(10, func() { table.register(both) }), 0.0)
	table.unregister(both)
	equal(t, "what is left", []int{table.routes.count(), len(table.known), table.bytes, table.stats.Endpoints}, []int{0, 0, 0, 0})
}

func TestExpiry(t *testing.T) {
	table := newTable(t)
	for port, more := range []string{
		1: `,"stale_threshold_in_seconds":"10"`, 2: "", 3: `,"stale_threshold_in_seconds":1e9`, 4: `,"tls_port":4`,
		5: `,"tls_port":5,"route_service_url":"https://r"`,
	} {
		table.register(announce(port, "a", more))
	}
	for _, step := range []struct {
		at   time.Duration
		want string
	}{{9 * time.Second, "1 2 3 4 5"}, {time.Minute, "2 3 4 5"}, {3 * time.Minute, "4"}} {
		if table.pruneDue(step.at) {
			table.prune(step.at)
		}
		equal(t, step.at.String(), ports(table, "a"), step.want)
	}
	equal(t, "refused", table.HasRefused(), false)
}

func TestFullRoute(t *testing.T) {
	table := newTable(t)
	endpoints := make([]*Endpoint, MaxRouteEndpoints)
	for i := range endpoints {
		endpoints[i] = &Endpoint{packed: (&registration{port: uint16(10 + i)}).pack()}
	}
	table.publish("a", endpoints, unsaid)
	table.register(announce(1, "a b", ""))
	equal(t, "dropped, and the other URI", fmt.Sprint(table.stats.Dropped, " ", ports(table, "b")), "1 1")
	table.register(announce(2, "a", `,"route_service_url":"https://r"`))
	equal(t, "refused", table.Exact("a").Refused, true)
}

func TestSnapshot(t *testing.T) {
	before := newTable(t)
	before.register(announce(1, "a *.b/c", `,"app":"x","tags":{"component":"x","own":7},"options":{"loadbalancing":"least-connection"}`))
	before.register(announce(2, "a", `,"tls_port":3,"server_cert_domain_san":"n","protocol":"http2"`))
	before.register(announce(4, "guarded", `,"route_service_url":"https://r"`))
	before.register(announce(5, "old", ""))
	before.Exact("old").Endpoints[0].seen -= 100 * time.Second
	want := listing(before)
	before.register(announce(6, "expired", ""))
	before.Exact("expired").Endpoints[0].seen -= time.Hour
	equal(t, "save", before.save(), nil)
	restore := func() (*table, error) {
		after := new(table)
		after.init(before.settings)
		return after, after.restore()
	}

	after, err := restore()
	equal(t, "restore", err, nil)
	equal(t, "routes", listing(after), want)
	equal(t, "tags", want["a"][0].Tags, map[string]string{"component": "x", "own": "7"})
	after.prune(30 * time.Second)
	equal(t, "after the rest of its threshold", ports(after, "old")+","+ports(after, "a"), ",1 3")

	after.prune(3 * time.Minute)
	equal(t, "a TLS endpoint that was not heard of again", ports(after, "a"), "")
	before.Exact("a").Endpoints[1].seen -= time.Hour
	before.touch()
	equal(t, "save", before.save(), nil)
	after, _ = restore()
	equal(t, "a TLS endpoint that had long been silent", ports(after, "a"), "1 3")
	after.register(announce(3, "a", `,"tls_port":3`))
	after.prune(time.Hour)
	equal(t, "a TLS endpoint that was heard of again", ports(after, "a"), "3")

	whole, _ := os.ReadFile(before.settings.Snapshot)
	for i := 0; i < len(whole); i += 7 {
		flipped := append([]byte(nil), whole...)
		flipped[i] ^= 0x40
		for _, damaged := range [][]byte{whole[:i], flipped} {
			equal(t, "write", os.WriteFile(before.settings.Snapshot, damaged, 0o600), nil)
			if after, err := restore(); err == nil || after.routes.count() > 0 {
				t.Fatalf("damage at byte %d: %d routes, %v", i, after.routes.count(), err)
			}
		}
	}
}

var verdicts = map[string]string{
	`,"private_instance_index":3,"tls_port":"0","tags":null,"options":null,"new":{}`: "served",
	`,"route_service_url":"","options":{"hash_balance":"1.2","route_policies":[ ]}`:  "served",
	`,"tags":{"auth":"x","deep":{}},"stale_threshold_in_seconds":-1`:                 "served",

	`,"route_service_url":"https://r"`:           "refused",
	`,"Route_Service_URL":"http://r"`:            "refused",
	`,"options":{"route_policy_scope":"org"}`:    "refused",
	`,"options":{"allowed-sources":["x"]}`:       "refused",
	`,"mtls":true`:                               "refused",
	` , "route\u005fservice_url" : [ "\"}\\" ] `: "refused",
	`,"mtls":true,"mtls":false`:                  "refused",
	`,"options":"x"`:                             "refused",

	`,"app":"a\r\nX-Admin: 1"`: "malformed",
	`,"tls_port":65536`:        "malformed",
	`,"tls_port":"NaN"`:        "malformed",
	`,"app":{}`:                "malformed",
	`,"host":"a/b"`:            "malformed",
	`,"uris":["a",""]`:         "malformed",
	`,"uris":null`:             "malformed",
	`,"port":0`:                "malformed",
	`,`:                        "malformed",
}

func TestVerdicts(t *testing.T) {
	for more, want := range verdicts {
		got := "served"
		if m := new(registration); m.read(announce(1, "a", more)) != nil {
			got = "malformed"
		} else if m.fields[fieldRefusal] != "" {
			got = "refused"
		}
		equal(t, more, got, want)
	}
}

// FuzzMessage holds that whatever is taken is safe in a header and can be undone, and that the rest changes nothing.
// Members are held against encoding/json's.
func FuzzMessage(f *testing.F) {
	for more := range verdicts {
		f.Add(announce(1, "a.test/x *.b", more))
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		table := new(table)
		table.init(Settings{StaleThreshold: time.Minute})
		if want := map[string]json.RawMessage{}; json.Unmarshal(payload, &want) == nil && want != nil && utf8.Valid(payload) {
			got := map[string]json.RawMessage{}
			for name, v := range value(strings.Trim(string(payload), jsonSpace)).members() {
				got[name] = json.RawMessage(v)
			}
			equal(t, "members", got, want)
		}
		payload = append([]byte(nil), payload...)
		table.register(payload)
		clear(payload) // the table must keep nothing of it
		equal(t, "malformed", table.stats.Malformed == 1, len(listing(table)) == 0)
		for _, r := range table.routes.all() {
			key, e := r.Key, r.Endpoints[0]
			if !wellPacked(e.packed) || hasControl(e.App()+e.Index()+e.Instance()+e.address()) || len(key) > MaxURI {
				t.Fatalf("%q has %q", key, e.packed)
			}
			host, path, _ := strings.Cut(key, "/")
			table.Lookup([]byte(host), []byte("/"+path))
			table.Evict(r, e)
		}
		equal(t, "what is left", []int{table.routes.count(), len(table.known), table.bytes, table.wildcards}, []int{0, 0, 0, 0})
	})
}
