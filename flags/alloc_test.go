package flags_test

import (
	"strings"
	"testing"
	"time"
	"unsafe"

	"graft/flags"
)

var forms = []string{"testdata/datafile.json", "testdata/flags.yaml"}

// The user is built inside each run, from bytes, so that anything which made it escape would count.
func TestDecideAllocatesNothing(t *testing.T) {
	id, country, age := []byte("ppid2"), []byte("NO"), []byte("33")
	for _, path := range forms {
		client := open(t, flags.Config{Datafile: path, Cache: "off"})
		same(t, testing.AllocsPerRun(100, func() {
			attributes := [...]flags.Attribute{flags.String("country", string(country)), flags.Text("age", string(age))}
			u := flags.User{ID: string(id), Attributes: attributes[:]}
			for _, d := range [...]flags.Decision{client.Decide("greeting", u), client.Datafile().Decide("greeting", u)} {
				if !d.Enabled || d.Variable("text").Text != "hei" || d.Variable("limit").Int() != 10 {
					t.Fatal(d)
				}
			}
		}), 0)
	}
}

func TestOddAttributesAllocateNothing(t *testing.T) {
	d := parse(t, "flags: {f: {rules: [{when: {a: {gt: 1}}}, {when: {a: {semver_gt: 1.0.0-rc}}}, {when: {a: [x, 2, true]}}]}}")
	for _, text := range []string{"", "abc", "1e", "1.2.3-beta", "TRUE", "7", strings.Repeat("9", 100)} {
		same(t, testing.AllocsPerRun(10, func() { d.Decide("f", user("ann", flags.Text("a", text))) }), 0)
	}
}

func TestImpressionAllocatesOnlyItsBatch(t *testing.T) {
	client := open(t, flags.Config{Datafile: forms[0], Cache: "off", Events: newSink(t).URL, Flush: time.Hour})
	same(t, testing.AllocsPerRun(500, func() { client.Decide("greeting", user("ppid2", flags.String("country", "NO"))) }), 0)
}

func TestNothingOfTheUserIsKept(t *testing.T) {
	sink := newSink(t)
	client := open(t, flags.Config{Datafile: forms[0], Cache: "off", Events: sink.URL, Flush: time.Hour})
	buffer := []byte("greetingppid2NO")
	view := func(from, to int) string { return unsafe.String(&buffer[from], to-from) }
	u := user(view(8, 13), flags.String("country", view(13, 15)), flags.Number("age", 30))
	d := client.Decide(view(0, 8), u)
	_, steps := client.Datafile().Explain(view(0, 8), u)
	clear(buffer)
	same(t, client.Close(), nil)
	all := sink.take()[0] + strings.Join(steps, "")
	for _, text := range []string{`"visitor_id":"ppid2"`, `"value":"NO"`, `"flag_key":"greeting"`, `the user has "NO"`} {
		same(t, strings.Contains(all, text), true)
	}
	same(t, d.Rule, "norway")
}

// BenchmarkDecide times a decision with two audience conditions.
func BenchmarkDecide(b *testing.B) {
	for _, path := range forms {
		b.Run(strings.TrimPrefix(path, "testdata/"), func(b *testing.B) {
			client := open(b, flags.Config{Datafile: path, Cache: "off"})
			u := user("ppid2", flags.String("country", "NO"), flags.Number("age", 33))
			b.ReportAllocs()
			for b.Loop() {
				if !client.Decide("greeting", u).Enabled {
					b.Fatal("the flag is off")
				}
			}
		})
	}
}
