package config

import (
	"fmt"
	"strings"
	"testing"
)

// typed takes a server, a path and a line of the migration.
const typed = "upstreams:\n  app: %s\nroutes:\n  - to: app\n    path: %s\nmigrations:\n  m:\n    %s\n"

func TestValuesAsPeopleTypeThem(t *testing.T) {
	for values, want := range map[[3]string]string{
		{"localhost:5000", "/a/", "start: 5 %"}:                                                           "[http://localhost:5000] 1 5% 10s",
		{"HTTP://app_1.:1/", "/v1/a:batch", "start: Shadow"}:                                              "[http://app_1.:1] 2 shadow 10s",
		{`"[fe80::1%25eth0]:1"`, "/%3Aid/$metadata", "timeout: 2\u00a0S"}:                                 "[http://[fe80::1%eth0]:1] 2 shadow 2s",
		{"h:1", "/", "compare: [{path: $, as: time, within: 2 S}, {path: $.a, as: number, within: 1 %}]"}: "[http://h:1] 0 shadow 10s",
		{"h:1", "/", "start: null\n    compare:\n    guard:"}:                                             "[http://h:1] 0 shadow 10s",
		{`"unix:/run/$A,b"`, "/my docs", "compare: [{path: $.A, as: UUID}]"}:                              "[unix:/run/$A,b] 1 shadow 10s",
	} {
		c, err := Parse("g.yaml", fmt.Appendf(nil, typed, values[0], values[1], values[2]))
		if err != nil {
			t.Errorf("%q: %v", values, err)
		} else if got := fmt.Sprint(c.Upstreams[0].Servers, c.Routes[0].Path.Len(), c.Migrations[0].Start, c.Migrations[0].Timeout); got != want {
			t.Errorf("%q: got %s", values, got)
		}
	}
}

// Most of these would otherwise be taken for something that never matches or never answers.
func TestSlipsAreNamed(t *testing.T) {
	server := func(text string) string { return fmt.Sprintf(typed, text, "/", "") }
	path := func(text string) string { return fmt.Sprintf(typed, "h", text, "") }
	for text, want := range map[string]string{
		server("$APP_URL"):                            "2: graft expands neither variables nor ~",
		server("http://${HOST}:1"):                    "2: graft expands neither",
		"data: ~/graft":                               "1: graft expands neither",
		"store: redis://:$SECRET@h":                   "1: graft expands neither",
		server(`"$APP_URL"`):                          `2: app: "$APP_URL" is neither an IP address nor a host name`,
		server("http://h;"):                           `2: app: "h;" is neither`,
		server("127.0.0.1.5000"):                      `2: app: "127.0.0.1.5000" is neither`,
		server("app.sock"):                            "2: app: a socket is written unix:app.sock",
		server("./run/app"):                           "2: app: a socket is written unix:./run/app",
		server("h:1, g:2"):                            "2: app: a list needs brackets",
		server("http:/h:1"):                           `2: app: "http:/h:1" is not a server`,
		server("http://h\u200b:1"):                    "2: this line has the invisible character U+200B",
		path("/users/:id"):                            `5: path: "/users/:id": write {id} for any one segment`,
		path("/users/<int:id>/a"):                     `5: path: "/users/<int:id>/a": write {id}`,
		path(`/users/(\d+)`):                          `5: path: "/users/(\\d+)": a path is not a regular expression`,
		path("/users$"):                               `5: path: "/users$": a path is not a regular expression`,
		path("/a, /b"):                                `5: path: "/a, /b": a route has one path`,
		"migrations:\n  m:\n    key: cookie:“id”":     "3: this line has curly quotes",
		"migrations:\n  m:\n    steps: shadow, 5%":    "3: steps: a list needs brackets",
		"timeouts:\n\u00a0\u00a0idle: 1s":             "2: this line has a no-break space",
		"migrations:\n  m:\n    key: cookie:sid=":     `3: key: "cookie:sid=": a key is one name`,
		"migrations:\n  m:\n    key: query:a,b":       `3: key: "query:a,b": a key is one name`,
		"redact:\n  - query: pin, card":               `2: query "pin, card" must be one bare name`,
		"migrations:\n  m:\n    flag:":                "3: `flag` has no value",
		"upstreams: {a: h}\nroutes: [{to: a, exact}]": "2: `exact` has no value",
		"upstreams: {a: h}\nroutes:\n- to:":           "3: `to` has no value",
		"store:\ndata: d":                             "1: `store` has no value",
		`migrations: {m: {compare: {path: $, as: time, within: ""}}}`: "1: within: it is empty",
		"migrations: {m: {guard: {errors: 0.01}}}":                    `1: errors: "0.01" is not a rate such as 0.1%, with its sign`,
		"// made by a script\n{\n\"upstreams\": {\n\"a\": 1}}":        "1: a comment starts with #",
		`listen: "*:80"`:                        `1: listen: "*:80" is not HOST:PORT`,
		"upstreams: {a: h}\nroutes: [{to: ''}]": `2: to: unknown upstream "": the nearest`,
	} {
		_, err := Parse("g.yaml", []byte(text))
		if err == nil || !strings.HasPrefix(err.Error(), "g.yaml:"+want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%q\n got %v\nwant g.yaml:%s", text, err, want)
		}
	}
}

// Allocations stand in for time: a lookup or a hint that went through every name for each route would multiply them.
func TestCostGrowsInStepWithTheFile(t *testing.T) {
	for _, prefix := range []string{"", "misspelt-"} {
		cost := func(n int) float64 {
			var upstreams, migrations, routes strings.Builder
			for i := range n {
				fmt.Fprintf(&upstreams, "  u%d: h:1\n", i)
				fmt.Fprintf(&migrations, "  m%d: {to: u%[1]d}\n", i)
				fmt.Fprintf(&routes, "- {path: /%d, to: %su%[1]d, migration: m%[1]d}\n", i, prefix)
			}
			text := fmt.Appendf(nil, "upstreams:\n%smigrations:\n%sroutes:\n%s", &upstreams, &migrations, &routes)
			return testing.AllocsPerRun(1, func() {
				if _, err := Parse("g.yaml", text); (err != nil) != (prefix != "") {
					t.Error(err)
				}
			})
		}
		if small, large := cost(50), cost(500); large > 11*small {
			t.Errorf("%q: %v allocations, and %v for ten times as much", prefix, small, large)
		}
	}
}

func TestAWaitMayBeNone(t *testing.T) {
	for _, none := range []string{"0", "0s", "0 s"} {
		c, err := Parse("g.yaml", fmt.Appendf(nil, "timeouts: {drain: %s}\nmigrations: {m: {guard: {dwell: %[1]s}}}", none))
		if err != nil || c.Timeouts.Drain != 0 || c.Migrations[0].Guard.Dwell != 0 {
			t.Errorf("%q: %v", none, err)
		}
	}
}

func TestASecretInPlaceOfItsVariableIsNotRepeated(t *testing.T) {
	for _, section := range []string{
		"store: {url: redis://h, password_env: %s}", "nats: {servers: h, user: u, password_env: %s}", "nats: {servers: h, token_env: %s}",
	} {
		_, err := Parse("g.yaml", fmt.Appendf(nil, section, "hunter-2"))
		if text := fmt.Sprint(err); !strings.Contains(text, "name of an environment variable") || strings.Contains(text, "hunter") {
			t.Errorf("%s: %v", section, err)
		}
	}
}

func TestARuleForNoRouteIsWarnedOf(t *testing.T) {
	for path, want := range map[string]int{"/quotes": 0, "/quotes/": 1, "/quotes/{id}": 1} {
		c, err := Parse("g.yaml", fmt.Appendf(nil, typed, "h", "/quotes", `compare: [{path: $.id, as: uuid, when: {route: "`+path+`"}}]`))
		if err != nil {
			t.Fatal(err)
		}
		if got := c.Warnings(); len(got) != want || want > 0 && !strings.HasPrefix(got[0], "g.yaml:7: a rule of m never applies") {
			t.Errorf("%s: got %q", path, got)
		}
	}
}
