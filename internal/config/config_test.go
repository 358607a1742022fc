package config

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"
)

const full = `# every key
listen: [127.0.0.1:8080, {address: ":8090"}]
admin: 127.0.0.1:8081
data: state
log: {access: "off"}
forwarded: {trusted: [10.0.0.0/8, "::1"], untouched: no}
timeouts: {header: 1s, client: 2s, idle: 3s, upstream: 4s, stream: 5h, stop: 6 s}

upstreams:
  monolith: [http://127.0.0.1:5000, unix:/run/app.sock, unix:app.sock, "app.internal:81/", "http://[::1]"]
  prices: {servers: [http://127.0.0.1:6000], balance: least-connections, health: /healthz, protocol: http2,
    max_requests: 9, retry_budget: 5%, max_connections: 4, keepalive: false,
    idle_timeout: 1m, connect_timeout: 2s, extra_calls: 3}

routes:
  - &all {path: /, to: monolith}
  - {<<: *all, path: "/prices/{id}", migration: prices, methods: [get, POST], effect: none, timeout: 90s}
  - host: Shop.Example.com
    path: /v1/prices/{id}
    exact: true
    strip_prefix: /v1
    to: prices

migrations:
  prices:
    to: prices
    key: header:X-User-Id
    start: 5 %
    sample: 12.5%
    mark: X-Shadow
    timeout: 3s
    compare:
      - {path: $.request_id, as: uuid}
      - {path: $.created, as: time, within: 2s}
      - {header: ETag, as: ignored}
      - {path: $, as: ignored, when: {status: 3xx}}
      - {path: $.total, as: number, within: 0.01, when: {status: 200}}
  no:

redact: [{path: $..card}, {header: X-Key}, {query: token}, {segment: id}]
`

func describe(c *Config) string {
	text := fmt.Sprintln(c.Listen, c.Admin, c.Data, c.AccessLog, c.Forwarded, c.Timeouts)
	for _, u := range c.Upstreams {
		text += fmt.Sprintln(u.Name, u.Servers, u.MaxConnections, u.KeepAlive, u.IdleTimeout, u.ConnectTimeout, u.ExtraCalls,
			u.LeastConnections, u.MaxRequests, u.RetryBudget, u.Health.Path, u.Health.Interval, u.Servers[0].HTTP2)
	}
	for _, r := range c.Routes {
		text += fmt.Sprintln(r.Rule, r.To.Name, r.Migration != nil, r.Strip, r.Effect, r.Timeout, r.Secret)
	}
	for _, m := range c.Migrations {
		text += fmt.Sprintln(m.Name, m.Start, m.To != nil, m.Key, m.Sample, m.Mark, m.Timeout, len(m.Compare))
	}
	return text
}

const fullDescribed = `[127.0.0.1:8080 :8090] 127.0.0.1:8081 etc/state  {[10.0.0.0/8 ::1/128] false} {1s 2s 3s 4s 5h0m0s 0s 6s}
monolith [http://127.0.0.1:5000 unix:/run/app.sock unix:etc/app.sock http://app.internal:81 http://[::1]:80] 0 true 1.5s 5s 0 false 0 0  0s false
prices [http://127.0.0.1:6000] 4 false 1m0s 2s 3 true 9 500 /healthz 2s true
{ / false []} monolith false 0 0 4s false
{ /prices/{id} false [GET POST]} monolith true 0 1 1m30s true
{shop.example.com /v1/prices/{id} true []} prices false 1 0 4s true
prices 5% true {1 X-User-Id} 1250 X-Shadow 3s 5
no shadow false {0 } 10000  10s 0
`

func TestEveryKeyHoweverTheFileIsSaved(t *testing.T) {
	var wide []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + full)) {
		wide = binary.LittleEndian.AppendUint16(wide, unit)
	}
	for name, text := range map[string]string{
		"plain": full, "BOM": "\ufeff" + full, "CRLF": strings.ReplaceAll(full, "\n", "\r\n"), "UTF-16": string(wide),
		"markers": "---\n" + full + "...\n",
	} {
		c, err := Parse("etc/graft.yaml", []byte(text))
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if got := describe(c); got != fullDescribed {
			t.Errorf("%s: got\n%swant\n%s", name, got, fullDescribed)
		}
	}
}

func TestJSON(t *testing.T) {
	c, err := Parse("g.json", []byte("{\n\t\"upstreams\":{\"a\":[\"http:\\/\\/h:1\"]},\n\t\"routes\":[{\"to\":\"a\",\"exact\":true}]}"))
	if err != nil || c.Upstreams[0].Servers[0].Port != 1 || !c.Routes[0].Exact {
		t.Errorf("%+v, %v", c, err)
	}
}

func TestMistakes(t *testing.T) {
	const up = "upstreams: {app: http://h:1}\n"
	for text, want := range map[string]string{
		"":                       "1: the file is empty",
		"```yaml\ndata: a":       "1: this line is Markdown",
		"data:\u00a0a\nadmin: b": "1: this line has a no-break space",
		"listen: {address: ':1', tls: {cert: a}}":                                    "1: a certificate needs `key`",
		"listen: {address: ':1', tls: {}}":                                           "1: tls needs `cert` and `key`",
		"listen: {address: ':1', tls: null}":                                         "1: tls is empty",
		"listen: {address: ':1', tls: {cert: a, key: b}}":                            "1: the certificate a with the key b: open a:",
		"listen: {address: ':1', proxy_protocol: true}":                              `1: proxy_protocol: "true" is neither an IP address`,
		"upstreams: {a: {servers: h, tls: {insecure: true}}}":                        "1: upstream \"a\" has `tls`, and a server that is not https://",
		"upstreams: {a: {servers: h, health: healthz}}":                              `1: health: "healthz" is not a path`,
		"nats: {servers: nats://h:1}\nupstreams: {a: {servers: h, registered: a.b}}": "2: upstream \"a\" has both",
		"- a":                                                  "1: the file must be a mapping of keys, not a list",
		"data: a\n---\ndata: b":                                "3: a second YAML document",
		"data: a\nupsteams: {}":                                `2: unknown key "upsteams": did you mean "upstreams"?`,
		"data: a\ndata: b":                                     `2: "data" is already set on line 1`,
		"data: caf\xe9":                                        "1: this is not UTF-8",
		"data: !env HOME":                                      "1: graft knows no tag !env",
		"routes: &a [*a]":                                      "1: *a is inside the value",
		"timeouts:\n\tidle: 1s":                                "2: YAML is indented with spaces",
		"timeouts: {idle: 30}":                                 `1: idle: "30" is not a time`,
		"timeouts: {idle: 0s}":                                 `1: idle: "0s" is not a time above zero`,
		"timeouts: {idle:1s}":                                  `1: "idle:1s" needs a space after its colon`,
		"listen: 8080":                                         `1: listen: "8080" is not HOST:PORT`,
		"listen: [':1', ':1']":                                 "1: listen has :1 twice",
		"listen: []":                                           "1: listen needs an address",
		"admin: 127.0.0.1:8080":                                "1: admin and listen cannot both be",
		"forwarded: {trusted: lb}":                             `1: trusted: "lb" is neither an IP address nor a network`,
		"upstreams: {a: }":                                     `1: upstream "a" has no servers`,
		"upstreams: {a: ftp://h}":                              "1: a: server \"ftp://h\": only http://, https:// and unix:",
		"upstreams: {a: http://h/api}":                         "1: a: server \"http://h/api\" cannot have a path",
		"upstreams: {a: 'http://u:p@h'}":                       "1: a: a server's address cannot hold a user",
		"upstreams: {a: 5000}":                                 `1: a: "5000" is not a server`,
		"upstreams: {a: 'h:70000'}":                            "1: a: server \"h:70000\": the port",
		"upstreams: {a: 'localhost:8080'}":                     "1: a: localhost:8080 is graft's own listen address",
		"upstreams:\n  a: {server: [h]}":                       `2: unknown key "server": did you mean "servers"?`,
		up + "routes: [{path: /}]":                             "2: a route needs `to`",
		up + "routes: [{to: ap}]":                              `2: to: unknown upstream "ap": did you mean "app"?`,
		up + "routes: [{to: [app]}]":                           "2: to must be a single value, not a list",
		up + "routes:\n- {path: /a/{id}}":                      "3: a path with { or [ in it needs quotes",
		up + "routes:\n- to: app\n- to: app":                   "4: this route takes the same requests as the one on line 3",
		up + "routes: [{to: app, host: h:1}]":                  `2: host: "h:1" has a port`,
		up + "routes: [{to: app, effect: no}]":                 `2: effect: unknown value "no": did you mean "none"?`,
		up + "routes: [{to: app, methods: GET POST}]":          `2: methods: "GET POST" is not a method`,
		up + "routes: [{to: app, methods: []}]":                "2: methods is empty",
		up + "routes: [{to: app, path: /a, strip_prefix: /b}]": `2: strip_prefix: "/b" is neither true nor a beginning`,
		up + "routes: [{to: app, migration: m}]":               `2: migration: unknown migration "m": there are none`,
		up + "routes: [{to: app, migration: m}]\nmigrations: {m: {}}": "2: migration \"m\" needs `to`",
		"migrations: {a b: {}}":                                     `1: migration "a b": a name is`,
		"migrations: {m: {start: 25}}":                              `1: start: "25" is not a stage`,
		"migrations: {m: {sample: 0.1}}":                            `1: sample: "0.1" is not a share`,
		"migrations: {m: {key: user}}":                              `1: key: "user" is not a key`,
		"migrations: {m: {mark: content_length}}":                   `1: mark: "content_length" is not a header name`,
		"migrations:\n  m:\n    compare:\n    - {path: $.a, as: x}": "4: ",
		"redact: [{segment: id}]":                                   "1: no route's path has a segment {id}",
	} {
		_, err := Parse("g.yaml", []byte(text))
		if err == nil || !strings.HasPrefix(err.Error(), "g.yaml:"+want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%q\n got %v\nwant g.yaml:%s", text, err, want)
		}
	}
}

func TestDataIsFoundDespiteMistakes(t *testing.T) {
	dir := t.TempDir()
	for text, want := range map[string]string{
		"data: here\nupsteams: 1": "here", "routes: [{\r\ndata: 'he re' # note\r\n": "he re", "routes: [{": DefaultData,
		"\ufeffdata: here\nroutes: [{": "here", "{data: here, admin: $ADMIN}": "here",
	} {
		file := filepath.Join(dir, "graft.yaml")
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := DataOf(file); err != nil || got != filepath.Join(dir, want) {
			t.Errorf("%q: got %q, %v", text, got, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(full))
	f.Fuzz(func(t *testing.T, text []byte) {
		c, err := Parse("g.yaml", text)
		if err != nil {
			if !strings.HasPrefix(err.Error(), "g.yaml:") {
				t.Errorf("no place in %q", err)
			}
			return
		}
		for _, r := range c.Routes {
			if r.To == nil || len(r.To.Servers) == 0 || r.Timeout <= 0 || r.Strip > r.Path.Len() || r.Migration != nil && r.Migration.To == nil {
				t.Errorf("the gateway cannot serve %+v", r)
			}
		}
	})
}
