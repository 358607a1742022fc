//go:build bulk

package limits

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"graft/internal/testrig"
)

// A shape is a kind of file that can grow. It must load with least of its parts, under the least cap.
type shape struct {
	least int
	text  func(n int) string
}

// numbered repeats a text, with a different number for # each time.
func numbered(n int, text string) string {
	var all strings.Builder
	for i := range n {
		all.WriteString(strings.ReplaceAll(text, "#", fmt.Sprint(i)))
	}
	return all.String()
}

func grows(least int, before, part, after string) shape {
	return shape{least, func(n int) string { return before + numbered(n, part) + after }}
}

func optimizelyFlags(n int) string {
	list := func(item string) string { return "[" + strings.TrimSuffix(numbered(n, item+","), ",") + "]" }
	return `{"version":"4","typedAudiences":` + list(`{"id":"a#","name":"a#","conditions":["and",["or",["or",
{"type":"custom_attribute","name":"country","match":"exact","value":"NO"}]]]}`) +
		`,"featureFlags":` + list(`{"id":"f#","key":"f#","rolloutId":"r#","experimentIds":[],
"variables":[{"id":"v#","key":"text","type":"string","defaultValue":"hello"}]}`) +
		`,"rollouts":` + list(`{"id":"r#","experiments":[{"id":"e#","key":"e#","status":"Running","layerId":"r#","audienceIds":["a#"],
"forcedVariations":{},"variations":[{"id":"on#","key":"on","featureEnabled":true,"variables":[{"id":"v#","value":"hei"}]}],
"trafficAllocation":[{"entityId":"on#","endOfRange":10000}]}]}`) + "}"
}

const (
	firstFlag = "flags:\n  f: on\n"
	aFlag     = "{variables: {text: hello}, rules: [{when: {country: NO, age: {ge: 18}}}, {users: [ann, u#]}]}"
)

var datafiles = map[string]shape{
	"flags": grows(2000, firstFlag, "  f#: "+aFlag+"\n", ""),
	"flags in blocks": grows(1000, firstFlag, `  f#:
    variables:
      text: hello
    rules:
      - when:
          country: NO
      - users:
          - ann
`, ""),
	"flags in JSON": grows(500, `{"flags": {`, `"f#": {"variables": {"text": "hello"}, "rules": [{"when": {"country": "NO"}}, {"users": ["ann"]}]},`, `"f": "on"}}`),
	"switches":      grows(5000, firstFlag, "  f#: 5%\n", ""),
	"users":         grows(30_000, firstFlag+"  g: {rules: [{users: [", "u#, ", "]}]}"),
	"conditions":    grows(5000, firstFlag+"  g: {rules: [{when: {", "a#: b, ", "}}]}"),
	"aliases":       grows(20, firstFlag+"  g: &g {rules: [{users: ["+numbered(1000, "u#, ")+"]}]}\n", "  f#: *g\n", ""),
	"variables": {100, func(n int) string {
		return firstFlag + "  g:\n    variables: {" + numbered(n, "v#: 1, ") + "}\n    rules:\n" + numbered(n, "      - {users: u#, variables: {v#: 2}}\n")
	}},
	"KB of comments":     {1000, func(n int) string { return firstFlag + strings.Repeat(pad("# a: [b, c], ", "\n", kb/8), 8*n) }},
	"KB of a string":     grows(1000, firstFlag+"  g:\n    variables:\n      v: |\n", strings.Repeat(pad("        a: [b, c], ", "\n", kb/8), 8), ""),
	"Optimizely's flags": {2500, optimizelyFlags},
	"Optimizely's users": grows(20_000, `{"version":"4","experiments":[{"id":"e","key":"e","forcedVariations":{`, `"u#":"on",`, `"u":"on"}}]}`),
	"Optimizely's rules": grows(2000, `{"version":"4","experiments":[`, `{"id":"#","key":"#"},`, `{"id":"e","key":"e"}]}`),
}

var configurations = map[string]shape{
	"routes":    grows(2000, "}\nroutes:\n  - {to: u}\n", "  - {path: \"/r#/{id}\", to: u, methods: [GET]}\n", ""),
	"upstreams": grows(100, "", ", u#: [127.0.0.1:1]", "}\nroutes: [{to: u}]"),
	"migrations": {100, func(n int) string {
		return ", v: [127.0.0.1:1]}\nroutes:\n  - {to: u}\n" + numbered(n, "  - {path: /r#, to: u, migration: m#}\n") + "migrations:\n" + numbered(n, "  m#: {to: v}\n")
	}},
}

const noRoom = "too large for the memory cap"

// outgrow has a serving gateway take ever larger files, each with the one before still in use, until it refuses one. It must
// then take a small one again, and refuse one of up to ten times the size.
func (g *gateway) outgrow(s shape, least int, taken string, offer func(text string)) {
	takes := func(n int) bool {
		from, text := len(g.log.String()), s.text(n)
		offer(text)
		began, news := time.Now(), ""
		testrig.Await(g.t, "the file to be taken or refused", func() bool {
			if g.peak() == 0 {
				g.t.Fatalf("the gateway has ended, with %d", n)
			}
			news = g.log.String()[from:]
			return strings.Contains(news, taken) || strings.Contains(news, noRoom) || strings.Contains(news, "is larger") || strings.Contains(news, "is over")
		})
		equal(g.t, "the answer", g.do("GET", "/", ""), "200 served")
		took := strings.Contains(news, taken)
		g.t.Logf("%d, in %d KB: taken: %t, after %.1f s", n, len(text)/kb, took, time.Since(began).Seconds())
		return took
	}
	n := least
	for takes(n) {
		n += n / 4
	}
	if n == least || !strings.Contains(g.log.String(), noRoom) || !takes(1) || takes(min(10, 1+64*mb/len(s.text(n)))*n) {
		g.t.Errorf("the first to be refused has %d", n)
	}
}

func (g *gateway) replace(name, text string) {
	g.write("new", text)
	testrig.Must(g.t, os.Rename(g.path("new"), g.path(name)))
}

func growDatafile(r *rig, s shape, least int) {
	r.write("flags.yaml", firstFlag)
	g := r.start("upstreams: {u: [%q]}\nroutes: [{to: u}]\nflags: {datafile: flags.yaml, poll: 100ms}", says(r.t, "served"))
	g.outgrow(s, least, "the datafile changed", func(text string) { g.replace("flags.yaml", text) })
}

func growConfiguration(r *rig, s shape, least int) {
	head := fmt.Sprintf("upstreams: {u: [%q]", says(r.t, "served"))
	g := r.start("%s", head+s.text(1))
	g.outgrow(s, least, "msg=reloaded", func(text string) {
		g.replace("graft.yaml", "listen: 127.0.0.1:0\nadmin: 127.0.0.1:0\n"+head+text)
		testrig.Must(r.t, g.cmd.Process.Signal(syscall.SIGHUP))
	})
}

func TestReadingUnderTheLeastCap(t *testing.T) {
	for name, s := range datafiles {
		t.Run(name, func(t *testing.T) { growDatafile(newLeastRig(t), s, s.least) })
	}
	for name, s := range configurations {
		t.Run(name, func(t *testing.T) { growConfiguration(newLeastRig(t), s, s.least) })
	}
}

// Under a higher cap, less of it is to spare for an estimate that is too low.
func TestReadingUnderTheUsualCap(t *testing.T) {
	for name, least := range map[string]int{"flags": 45_000, "flags in JSON": 20_000, "users": 450_000, "Optimizely's flags": 45_000, "Optimizely's rules": 200_000} {
		t.Run(name, func(t *testing.T) { growDatafile(newRig(t, usualCap), datafiles[name], least) })
	}
	t.Run("routes", func(t *testing.T) { growConfiguration(newRig(t, usualCap), configurations["routes"], 80_000) })
}

// A large datafile has about 500 flags. One of ten times that loads, and its next version does too.
func TestReadingLeavesTheLastGoodFile(t *testing.T) {
	r := newLeastRig(t)
	flags := func(n int, f string) string { return strings.Replace(datafiles["flags"].text(n), "f: on", "f: "+f, 1) }
	r.write("flags.yaml", flags(5000, "off"))
	g := r.start(`upstreams: {legacy: [%q], port: [%q]}
flags: {datafile: flags.yaml, poll: 100ms}
migrations: {m: {to: port, start: 100%%, flag: f}}
routes:
  - {to: legacy, migration: m}
`, says(t, "legacy"), says(t, "port"))
	equal(t, "at the start", g.do("GET", "/", ""), "200 legacy")
	g.replace("flags.yaml", flags(5000, "on"))
	g.log.Await(t, "the datafile changed")
	g.replace("flags.yaml", flags(50_000, "off"))
	g.log.Await(t, "flags.yaml: "+noRoom)
	equal(t, "after a refusal", g.do("GET", "/", ""), "200 port")
	equal(t, "the alarm", g.metric("datafile_failing"), 1)

	g.stop()
	g.serve()
	equal(t, "after a restart", g.do("GET", "/", ""), "200 port")

	text, err := os.ReadFile(g.path("graft.yaml"))
	testrig.Must(t, err)
	g.replace("graft.yaml", string(text)+numbered(50_000, "  - {path: /r#, to: port}\n"))
	testrig.Must(t, g.cmd.Process.Signal(syscall.SIGHUP))
	g.log.Await(t, "graft.yaml: "+noRoom)
	for command, want := range map[string]string{"check": "graft.yaml: " + noRoom, "rollback m": "exit 0"} {
		if got := g.run(strings.Fields(command)...); !strings.Contains(got, want) {
			t.Errorf("%s: %s", command, got)
		}
	}
	equal(t, "after a rollback", g.do("GET", "/", ""), "200 legacy")
}
