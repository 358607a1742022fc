package flags_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"graft/flags"
)

// edited returns the sample datafile with some texts replaced.
func edited(t *testing.T, pairs ...string) string {
	text := read(t, forms[0])
	for i := 0; i < len(pairs); i += 2 {
		same(t, strings.Contains(text, pairs[i]), true)
		text = strings.Replace(text, pairs[i], pairs[i+1], 1)
	}
	return text
}

var norwegian = user("ppid2", flags.String("country", "NO"), flags.Number("age", 30), flags.String("app", "1.0.0-1"))

// These buckets are the ones in the tests of Optimizely's own SDKs.
func TestKnownBuckets(t *testing.T) {
	d, u := parse(t, read(t, forms[0])), norwegian
	same(t, len(d.Warnings()), 0)
	for id, bucket := range map[string]int{"ppid1": 5254, "ppid2": 4299, "ppid3": 5439} {
		u.ID = id
		decision, steps := d.Explain("greeting", u)
		same(t, decision.Enabled, bucket < 5000)
		same(t, strings.Contains(strings.Join(steps, ""), fmt.Sprint(`"norway": bucket `, bucket)), true)
	}
}

// TestDepartures covers what needs Optimizely's servers, is unknown, or makes its SDK raise an exception.
func TestDepartures(t *testing.T) {
	const (
		country = `{"type": "custom_attribute", "name": "country", "match": "exact", "value": "NO"}`
		segment = `{"type": "third_party_dimension", "name": "odp.audiences", "match": "qualified", "value": "spenders"}`
		usesODP = `rule "norway" uses ODP segment "spenders"`
	)
	for _, c := range []struct{ from, to, rule, warning string }{
		{country, segment, "everyone-else", usesODP},
		{country, `["not", ` + segment + `]`, "everyone-else", usesODP},
		{country, segment + "," + country, "norway", usesODP},
		{country, `["not", []]`, "everyone-else", `audience "Norwegian adults": a list of conditions is empty`},
		{country, strings.Repeat(`["or",`, 200) + country + strings.Repeat("]", 200), "everyone-else", "nested more than 100 deep"},
		{country, `["not", {"type": "custom_attribute", "name": "app", "match": "semver_eq", "value": "1.0.0-beta"}]`, "everyone-else", ""},
		{`"match": "exact"`, `"match": "regex"`, "everyone-else", `country regex "NO" has an unknown match type`},
		{`"audienceIds": ["31"]`, `"audienceIds": ["32"]`, "everyone-else", `rule "norway": there is no audience with id "32"`},
		{`"type": "integer"`, `"type": "color"`, "norway", `flag "greeting": variable "limit" has the unknown type "color"`},
		{`"defaultValue": "10"`, `"defaultValue": "ten"`, "norway", `variable "limit" has the value "ten", which is not of type integer`},
		{`"groups": []`, `"schedules": [1]`, "norway", `the datafile has "schedules", which graft does not know`},
		{`"key": "norway"`, `"key": "norway", "startsAt": 5`, "norway", `rule "norway" has "startsAt"`},
		{`"key": "norway"`, `"key": "norway", "type": "xy"`, "norway", `rule "norway" has the unknown type "xy"`},
	} {
		d := parse(t, edited(t, c.from, c.to))
		warnings := strings.Join(d.Warnings(), "\n")
		if got := d.Decide("greeting", norwegian).Rule; got != c.rule || !strings.Contains(warnings, c.warning) || len(d.Warnings()) != min(1, len(c.warning)) {
			t.Errorf("%s: rule %q, warnings: %s", c.to, got, warnings)
		}
	}
}

func TestABanditIsNeverGuessedAt(t *testing.T) {
	var log journal
	sink := newSink(t)
	path := write(t, t.TempDir()+"/datafile.json", edited(t, `"experimentIds": [], "variables"`, `"experimentIds": ["1886780722"], "variables"`,
		`"experiments": [],`, `"experiments": [{"id": "1886780722", "key": "best-offer", "status": "Running", "audienceIds": ["31"],
			"forcedVariations": {"ann": "a"}, "cmab": {"attributeIds": ["11"], "trafficAllocation": 2435}, "trafficAllocation": [],
			"variations": [{"id": "71", "key": "a", "featureEnabled": true}]}],`))
	client := open(t, flags.Config{Datafile: path, Cache: "off", Events: sink.URL, Logger: log.logger()})
	same(t, log.count(`experiment \"best-offer\" is a contextual bandit`), 1)
	d := client.Decide("greeting", norwegian) // bucket 2434
	same(t, d.Reason, flags.Unsupported)
	same(t, asJSON(t, d), `{"enabled":false,"variation":null,"rule":null,"variables":{"text":"hello world","limit":10}}`)
	same(t, client.Experiment("best-offer", norwegian).Reason, flags.Unsupported)
	same(t, client.Close(), nil)
	same(t, len(sink.take()), 0)
	same(t, client.Datafile().Experiment("best-offer", user("ann")).Reason, flags.Forced)
	same(t, client.Datafile().Decide("greeting", user("ppid2")).Rule, "everyone-else")
}

func TestBadDatafilesAreNamed(t *testing.T) {
	for want, text := range map[string]string{
		`must have "version": "4", and this has "5"`:                edited(t, `"version": "4"`, `"version": "5"`),
		`must have "version": "4", and this has null`:               `{"message": "Access denied"}`,
		`neither "featureFlags" nor "experiments"`:                  `{"version": "4"}`,
		"line 5: this is not JSON":                                  edited(t, `"audiences": []`, `"audiences": [,]`),
		`rule "norway" has a traffic allocation with no endOfRange`: edited(t, "5000", "null"),
		"the JSON ends too early":                                   read(t, forms[0])[:900],
		"line 28: there is more text after the JSON":                read(t, forms[0]) + "{}",
		"line 2: revision must be a string":                         edited(t, `"revision": "7"`, `"revision": 7`),
		`flag "greeting": there is no rollout with id "52"`:         edited(t, `"rolloutId": "51"`, `"rolloutId": "52"`),
		`there is no experiment with id "9"`:                        edited(t, `"experimentIds": [], "variables"`, `"experimentIds": ["9"], "variables"`),
		`the conditions of audience "x"`:                            edited(t, `"audiences": []`, `"audiences": [{"id": "1", "name": "x", "conditions": "[or"}]`),
	} {
		if _, err := flags.Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got error %v, want one with %q", err, want)
		}
	}
}

// FuzzParse holds that whatever loads can be decided, explained alike and printed as JSON.
func FuzzParse(f *testing.F) {
	generated, _ := json.Marshal((&generator{Rand: rand.New(rand.NewPCG(1, 1))}).datafile())
	for _, text := range []string{read(f, forms[0]), read(f, forms[1]), string(generated)} {
		f.Add(text, "2.1.0-beta")
	}
	for text := range mistakes {
		f.Add(text, "18")
	}
	f.Fuzz(func(t *testing.T, text, value string) {
		d, err := flags.Parse([]byte(text))
		if err != nil {
			return
		}
		u := user(value)
		for _, name := range append([]string{"x", "email"}, attributeNames...) {
			u.Attributes = append(u.Attributes, flags.Text(name, value))
		}
		for _, flag := range d.Flags() {
			decision, _ := d.Explain(flag, u)
			same(t, decision, d.Decide(flag, u))
			asJSON(t, decision)
		}
	})
}
