package config

import (
	"fmt"
	"strings"
	"testing"
)

const gated = `upstreams: {app: http://h:1}
auth: {users: {secret_env: S}, own: {sign: true, from: [cookie:t, header:x-token]}}
`

func TestGateDefaults(t *testing.T) {
	c, err := Parse("etc/g.yaml", []byte(gated+`events: {}
routes:
  - {path: /a, to: app, auth: users, require: {scope: read write, role: ops, claims: {org: [1, 2]}}, limit: {rate: 5 / 10s, key: "claim:sub"}}
  - {path: /b, to: app, login: {user: "json:$.user.name", failed_when: {status: [3xx, 422]}, issue: {auth: own, claims: {sub: "header:X-Id"}}}}`))
	if err != nil {
		t.Fatal(err)
	}
	l := c.Routes[1].Login
	got := fmt.Sprint(c.Routes[0].Require, l.Login, l.User, l.Failure.Status, l.Issue.To, l.ReadsReply(), *c.Auth[1].Sign, c.Events.File, c.credentials())
	const want = "{[read write] [ops] [{org [1 2]}]} {5 100 15m0s  /b 1m10s} {user.name} [3 422] [{true t} {false X-Auth-Token}] false " +
		"{RS256 1h0m0s 720h0m0s /.well-known/jwks.json}etc/graft-data/events.jsonl[{ X-Token  }]"
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestOpenings(t *testing.T) {
	c, err := Parse("g.yaml", []byte(gated+`routes:
  - {to: app}
  - {path: /admin, to: app, auth: users}
  - {path: /admin/prices, to: app}
  - {path: "/{lang}/help", to: app}
  - {path: /admin/health, to: app, auth: none}
  - {path: /admin/login, to: app, login: {user: basic}}
  - {path: /other/prices, to: app}
  - {host: blog, path: /admin/x, to: app}`))
	if err != nil {
		t.Fatal(err)
	}
	if got := c.Warnings(); len(got) != 2 || !strings.HasPrefix(got[0], "g.yaml:6: /admin/prices is open") || !strings.Contains(got[1], "on line 5") {
		t.Errorf("%q", got)
	}
}

func TestGateMistakes(t *testing.T) {
	route := func(keys string) string { return gated + "routes: [{to: app, " + keys + "}]" }
	for text, want := range map[string]string{
		route("auth: user"):                                                          `did you mean "users"`,
		route("auth: "):                                                              "`auth` has no value",
		route("require: {scope: a}"):                                                 "need `auth`",
		route("auth: users, require: {}"):                                            "require needs a value",
		route("auth: users, require: {scope: null}"):                                 "require needs a value",
		route("auth: users, require: {role: []}"):                                    "role is empty",
		route("auth: users, require: {claims: {a: }}"):                               "a has no value",
		route("limit: {rate: 100}"):                                                  "not a rate such as",
		route("limit: {rate: 1/d, burst: 9999}"):                                     "more than a year",
		route("limit: {rate: 1/s, key: 'claim:sub'}"):                                "needs `auth`",
		route("login: {failures: 3}"):                                                "login needs `user`",
		route("login: {user: name}"):                                                 "not json:FIELD",
		route("login: {user: basic, failed_when: {}}"):                               "one or more of",
		route("login: {user: basic, issue: {auth: users, claims: {sub: 'json:a'}}}"): "needs `sign`",
		route("login: {user: basic, issue: {auth: own, claims: {exp: 'json:a'}}}"):   "sets exp by itself",
		route("login: {user: basic, issue: {auth: own, claims: {id: 'json:a'}}}"):    "needs `sub`",
		"auth: {a: }":                                                "needs one of",
		"auth: {a: {issuer: me}}":                                    "must be an http",
		"auth: {a: {secret_env: 'hunter2!'}}":                        "and not its value",
		"auth: {a: {jwks: 'ftp://u:hunter2@h'}}":                     "not an http",
		"auth: {a: {key_file: /dev/null}}":                           "has no key",
		"auth: {a: {secret_env: S, algorithm: none}}":                "not one of HS256",
		"auth: {a: {secret_env: S, ask: 'http://h'}}":                "has both",
		"auth: {a: {ask: {path: /me}}}":                              "either `url`",
		"auth: {a: {secret_env: S, forward: {sub: Content_Length}}}": "not a header name that graft can have",
		"migrations: {m: {key: 'claim:sub'}}":                        "needs an `auth` section",
		"events: {topic: t}":                                         "need `kafka`",
		"events: {kafka: 'u:hunter2@h:1'}":                           "HOST:PORT",
		"events: {kafka: 'h:1', sasl: {user: u}}":                    "sasl needs `mechanism`",
	} {
		if _, err := Parse("g.yaml", []byte(text)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s\ngot %v, want %s", text, err, want)
		}
	}
}
