package flags_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

type object = map[string]any

// generator makes Optimizely datafiles, and users for them. It leaves out what makes the Python SDK raise an exception
// or call a server; TestDepartures covers that.
type generator struct {
	*rand.Rand
	lastID    int
	audiences []string
	ruleIDs   []string
	ruleKeys  []string
}

const flagsPerDatafile = 4

// attributeValues are drawn for conditions and for users alike, so that they often match.
var (
	attributeValues = map[string][]any{
		"country": {"US", "us", "NO", "Côte d'Ivoire", "日本", "", "U"},
		"age":     {17, 18, json.Number("18.0"), 18.5, -3, 0, 1, int64(1 << 53), int64(1<<53 + 1), -int64(1<<53 + 1), 1e300},
		"staff":   {true, false},
		"app": {"2", "2.1", "2.1.0", "2.1.7", "2.01.7", "2.10.0", "3.0.0", "1.9.9", "2.1.0-beta", "2.1.0-beta.2", "2.1.0-alpha+b1", "2.1.0+build",
			"2.1.0+b-1", "2.1.7-rc", "2.1.0-", "2.1.0.4", "2.x", "2..1", "-", "2.1.0 ", "", "99999999999999999999.0.0"},
	}
	attributeNames = []string{"country", "age", "staff", "app"}
	matches        = map[string][]any{
		"country": {"exact", "substring", "exists", nil},
		"age":     {"exact", "lt", "le", "gt", "ge"},
		"staff":   {"exact", "exists", nil},
		"app":     {"semver_eq", "semver_lt", "semver_le", "semver_gt", "semver_ge"},
	}
	variableValues = map[string][]string{
		"string":  {"", "hello", `"quoted" <b>\`, "naïve\n"},
		"boolean": {"true", "false", "True", ""},
		"integer": {"0", "42", "-7", " 5 ", "9223372036854775807", "4.5"},
		"double":  {"4.2", "3", "-1e-7", "1e21", ".5", "many"},
		"json":    {`{"a": [1, 2.5, null]}`, `[]`, `"text"`, `{"a":`},
		"color":   {"red"},
	}
)

func pick[T any](g *generator, from ...T) T { return from[g.IntN(len(from))] }

// repeat returns from least to most things.
func repeat[T any](g *generator, least, most int, one func() T) []T {
	list := []T{}
	for range least + g.IntN(most-least+1) {
		list = append(list, one())
	}
	return list
}

func (g *generator) chance(percent int) bool { return g.IntN(100) < percent }

func (g *generator) id() string {
	g.lastID += 1 + g.IntN(pick(g, 10, 100000))
	return fmt.Sprint(g.lastID)
}

func (g *generator) value(name string) any {
	switch {
	case g.chance(4):
		return pick[any](g, nil, []any{1}, "18", "true", 1, true)
	case g.chance(50):
		return pick(g, attributeValues[name][:2]...)
	}
	return pick(g, attributeValues[name]...)
}

func (g *generator) tree(depth int, leaf func() any) any {
	if depth == 0 || g.chance(25) {
		return leaf()
	}
	operands := repeat(g, 1, 3, func() any { return g.tree(depth-1, leaf) })
	if g.chance(3) {
		return []any{pick(g, "and", "or", "not")}
	}
	if g.chance(10) {
		return append([]any{leaf()}, operands[1:]...)
	}
	return append([]any{pick(g, "and", "or", "or", "not")}, operands...)
}

func (g *generator) condition() any {
	name := pick(g, attributeNames...)
	c := object{"name": name, "type": "custom_attribute", "match": pick(g, matches[name]...), "value": g.value(name)}
	if name == "app" {
		c["value"] = pick(g, attributeValues[name]...)
	}
	switch g.IntN(60) {
	case 0:
		c["type"] = "invented"
	case 1:
		c["match"] = pick(g, "regex", "eq", "semver_ne")
	case 2:
		delete(c, pick(g, "name", "value", "match", "type"))
	case 3:
		c["type"] = "third_party_dimension"
	case 4:
		c["match"] = pick(g, matches[pick(g, attributeNames...)]...)
	}
	return c
}

func (g *generator) allocation(ids []string) []object {
	ranges, end := []object{}, 0
	for i, id := range ids {
		if end = min(10000, end+pick(g, 0, 1000, 3333, 5000, g.IntN(10000), 10000)); i > 0 && g.chance(15) {
			id = pick(g, "", "gone")
		}
		ranges = append(ranges, object{"entityId": id, "endOfRange": end})
	}
	return ranges
}

func (g *generator) rule(variables []object, variations int) object {
	id := g.id()
	var ids []string
	r := object{
		"id": id, "key": "rule-" + id, "layerId": pick(g, g.id(), g.id(), ""), "status": "Running", "forcedVariations": object{},
		"audienceIds": repeat(g, 0, 2, func() string { return pick(g, g.audiences...) }),
		"variations": repeat(g, 1, variations, func() object {
			ids = append(ids, pick(g, "", "", "", "v")+g.id())
			v := object{"id": ids[len(ids)-1], "key": fmt.Sprintf("v%d%d", variations, len(ids)), "featureEnabled": g.chance(70)}
			if len(variables) > 0 && g.chance(80) {
				v["variables"] = repeat(g, 0, 3, func() object {
					declared := pick(g, variables...)
					return object{"id": declared["id"], "value": pick(g, variableValues[declared["key"].(string)]...)}
				})
			}
			return v
		}),
	}
	r["trafficAllocation"] = g.allocation(ids)
	if g.chance(10) {
		r["status"] = pick(g, "Paused", "Not started", "Launched")
	}
	if g.chance(30) {
		r["forcedVariations"] = object{"ann": "v31", "bob": pick(g, "v32", "v11", "gone")}
	}
	if g.chance(10) {
		r["audienceConditions"] = []any{}
	} else if g.chance(40) {
		r["audienceConditions"] = g.tree(2, func() any { return pick(g, g.audiences...) })
	}
	g.ruleIDs, g.ruleKeys = append(g.ruleIDs, id), append(g.ruleKeys, "rule-"+id)
	return r
}

func (g *generator) holdout() object {
	ids, keys := g.ruleIDs, g.ruleKeys
	h := g.rule(nil, 1)
	g.ruleIDs, g.ruleKeys = ids, keys
	id := g.id()
	h["variations"] = []object{{"id": id, "key": "held", "featureEnabled": false}}
	h["trafficAllocation"] = []object{{"entityId": id, "endOfRange": g.IntN(4000)}}
	h["excludeTargetedDeliveries"] = g.chance(40)
	if g.chance(90) {
		h["includedRules"] = repeat(g, 0, 4, func() string { return pick(g, g.ruleIDs...) })
	}
	return h
}

func (g *generator) datafile() object {
	g.audiences, g.ruleIDs, g.ruleKeys = []string{"gone"}, nil, nil
	plain, typed := []object{}, []object{}
	for range 6 {
		id, conditions := g.id(), g.tree(2, g.condition)
		g.audiences = append(g.audiences, id, id)
		if g.chance(50) {
			typed = append(typed, object{"id": id, "name": "typed " + id, "conditions": conditions})
			conditions = []any{"or", object{"type": "custom_attribute", "name": "$opt_dummy_attribute", "value": "never"}}
		}
		text, _ := json.Marshal(conditions)
		plain = append(plain, object{"id": id, "name": "plain " + id, "conditions": string(text)})
	}
	var flags []object
	rollouts, homes := []object{}, [3][]object{{}, {}, {}} // experiments alone, in a random group, in an overlapping one
	for i := range flagsPerDatafile {
		variables := []object{}
		for _, kind := range []string{"string", "boolean", "integer", "double", "json", "color"} {
			v := object{"id": g.id(), "key": kind, "type": kind, "defaultValue": pick(g, variableValues[kind]...)}
			if kind == "json" && g.chance(50) {
				v["type"], v["subType"] = "string", "json"
			}
			if g.chance(35) {
				variables = append(variables, v)
			}
		}
		f := object{"id": g.id(), "key": fmt.Sprint("flag", i), "variables": variables, "rolloutId": ""}
		f["experimentIds"] = repeat(g, 0, 2, func() any {
			r, home := g.rule(variables, 3), pick(g, 0, 0, 1, 1, 2)
			if g.chance(60) {
				r["type"] = pick(g, "ab", "mab", "td", "td", "fr", "fr", "new")
				r["key"] = fmt.Sprint(r["type"], "-", r["id"])
				g.ruleKeys[len(g.ruleKeys)-1] = r["key"].(string)
			}
			homes[home] = append(homes[home], r)
			return r["id"]
		})
		if i == 0 || g.chance(85) {
			f["rolloutId"] = g.id()
			rollouts = append(rollouts, object{"id": f["rolloutId"], "experiments": repeat(g, max(0, 1-i), 3, func() object { return g.rule(variables, 1) })})
		}
		flags = append(flags, f)
	}
	groups := []object{}
	for i, policy := range []string{"random", "overlapping"} {
		var ids []string
		for _, r := range homes[i+1] {
			ids = append(ids, r["id"].(string))
		}
		groups = append(groups, object{"id": g.id(), "policy": policy, "experiments": homes[i+1], "trafficAllocation": g.allocation(ids)})
	}
	d := object{
		"version": "4", "accountId": g.id(), "projectId": g.id(), "revision": g.id(), "anonymizeIP": g.chance(50), "sendFlagDecisions": g.chance(50),
		"audiences": plain, "typedAudiences": typed, "featureFlags": flags, "experiments": homes[0], "groups": groups, "rollouts": rollouts,
		"holdouts": repeat(g, 0, pick(g, 0, 2), g.holdout), "localHoldouts": repeat(g, 0, 2, g.holdout),
		"attributes": []object{{"id": g.id(), "key": "country"}, {"id": g.id(), "key": "age"}, {"id": g.id(), "key": "staff"}},
		"events":     []object{{"id": g.id(), "key": "bought", "experimentIds": []any{}}},
	}
	if g.chance(60) {
		d["botFiltering"] = g.chance(50)
	}
	return d
}

// question is one case. With Events, it also activates an experiment and tracks an event, and what is sent is compared.
type question struct {
	Flag       string `json:"flag"`
	User       string `json:"user"`
	Attributes object `json:"attributes"`
	Events     bool   `json:"events"`
	Experiment string `json:"experiment,omitempty"`
	Event      string `json:"event,omitempty"`
	Tags       any    `json:"tags,omitzero"`
}

func (g *generator) question(events bool) question {
	q := question{Flag: fmt.Sprint("flag", g.IntN(flagsPerDatafile)), Attributes: object{}, Events: events}
	q.User = pick(g, "", "", "u-", "søren", "用户", "🙂", strings.Repeat("x", g.IntN(12))) + fmt.Sprint(g.IntN(1e6))
	if g.chance(8) {
		q.User = pick(g, "ann", "bob", "")
	}
	if g.IntN(500) == 0 {
		q.Flag = "gone"
	}
	for _, name := range attributeNames {
		if g.chance(88) {
			q.Attributes[name] = g.value(name)
		}
	}
	if g.chance(60) {
		q.Attributes["app"] = pick(g, attributeValues["app"]...)
	}
	if g.chance(10) {
		q.Attributes["$opt_bucketing_id"] = pick[any](g, fmt.Sprint("team", g.IntN(1000)), "", 7, nil)
	}
	if events {
		q.Experiment, q.Event = pick(g, append(slices.Clip(g.ruleKeys), "gone")...), pick(g, "bought", "bought", "gone")
		q.Tags = object{"revenue": pick[any](g, 1200, 12.5, "12", true), "value": pick[any](g, 3, 0.1, "2.5", "many", false), "sku": "a\"b"}
	}
	return q
}
