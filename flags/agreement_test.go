package flags_test

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"graft/flags"
)

const (
	shards           = 2
	datafiles        = 400
	casesPerDatafile = 250
	eventCases       = 4  // of each datafile's cases, those whose events are compared too
	explainedCases   = 25 // and those whose steps are counted
	leastReached     = 10
)

// features are what the cases must reach, each as the texts that one step of an explanation holds. A rule "gives
// variation" or its bucket "gets variation".
func features() map[string][]string {
	all := map[string][]string{
		"stopped experiment":         {"not running"},
		"forced variation":           {"is forced into"},
		"in a group's share":         {"is this experiment's"},
		"outside a group's share":    {"is not this experiment's"},
		"bucketing id":               {"by $opt_bucketing_id"},
		"holdout takes":              {"holdout ", "s variation"},
		"holdout misses":             {"holdout ", "outside the share"},
		"holdout's audience":         {"holdout ", "not in the audience"},
		"holdout spares deliveries":  {"held out of experiments"},
		"targeted delivery":          {`experiment "td-`, "s variation"},
		"feature rollout":            {`experiment "fr-`, "s variation"},
		"unknown rule type":          {`experiment "new-`, "s variation"},
		"experiment misses":          {"experiment ", "outside the share"},
		"jump to the last rule":      {"only the last rule"},
		"typed audience":             {`audience "typed`, ": true"},
		"plain audience":             {`audience "plain`, ": true"},
		"missing audience":           {"no audience with id"},
		"missing attribute":          {"no such attribute"},
		"incomparable attribute":     {"cannot be compared"},
		"unknown match type":         {"unknown match type"},
		"unknown condition type":     {"has the unknown type"},
		"condition with a bad value": {" needs a "},
	}
	for _, match := range strings.Fields("country.exact age.exact staff.exact substring exists lt le gt ge semver_eq semver_lt semver_le semver_gt semver_ge opposite") {
		for _, result := range []string{"true", "false", "unknown"} {
			all[match+" "+result] = []string{" " + strings.ReplaceAll(match, ".", " "), ": " + result}
		}
	}
	delete(all, "exists unknown")
	return all
}

type tally struct {
	sync.Mutex
	counts map[string]int
}

// TestAgreesWithOptimizely holds decisions and events against Optimizely's SDK for Python, on generated datafiles.
func TestAgreesWithOptimizely(t *testing.T) {
	reached := tally{counts: map[string]int{}}
	t.Run("shard", func(t *testing.T) {
		for shard := range shards {
			t.Run(fmt.Sprint(shard), func(t *testing.T) {
				t.Parallel()
				counts := agree(t, shard)
				reached.Lock()
				defer reached.Unlock()
				for name, n := range counts {
					reached.counts[name] += n
				}
			})
		}
	})
	if t.Failed() {
		return
	}
	wanted := slices.Concat(slices.Collect(maps.Keys(features())), strings.Fields(`
		reason:not-found reason:no-match reason:everyone reason:targeted reason:split reason:forced reason:holdout local-holdout
		variable:string variable:boolean variable:integer variable:double variable:json variable: activated
		event:rollout event:feature-test event:holdout event:experiment event:revenue event:$opt_bot_filtering`))
	slices.Sort(wanted)
	for _, name := range wanted {
		if t.Logf("%6d %s", reached.counts[name], name); reached.counts[name] < leastReached {
			t.Errorf("the cases reached %q only %d times", name, reached.counts[name])
		}
	}
	if n := reached.counts["cases"]; n != 100_000 {
		t.Errorf("%d cases were compared", n)
	}
}

type job struct {
	Datafile string     `json:"datafile"`
	Cases    []question `json:"cases"`
	local    []string   // the keys of the local holdouts
}

func agree(t *testing.T, shard int) map[string]int {
	oracle := exec.CommandContext(t.Context(), "../.tools/venv/bin/python", "-B", "-Xutf8", "testdata/oracle.py")
	oracle.Stderr = os.Stderr
	in, _ := oracle.StdinPipe()
	out, _ := oracle.StdoutPipe()
	if err := oracle.Start(); err != nil {
		t.Fatalf("%v: run scripts/need.sh optimizely-sdk", err)
	}
	t.Cleanup(func() { _ = oracle.Wait() })
	jobs := make(chan job, datafiles)
	go func() {
		defer close(jobs)
		defer in.Close()
		for seed := shard; seed < datafiles; seed += shards {
			g := &generator{Rand: rand.New(rand.NewPCG(uint64(seed), 8))}
			d := g.datafile()
			text, _ := json.Marshal(d)
			j := job{Datafile: string(text)}
			for _, h := range d["localHoldouts"].([]object) {
				j.local = append(j.local, h["key"].(string))
			}
			for i := range casesPerDatafile {
				j.Cases = append(j.Cases, g.question(i < eventCases))
			}
			if jobs <- j; json.NewEncoder(in).Encode(j) != nil {
				return
			}
		}
	}()
	answers := bufio.NewReaderSize(out, 1<<16)
	next := func() []byte {
		line, err := answers.ReadBytes('\n')
		if err != nil {
			t.Fatalf("the oracle ended (%v): is it installed? Run scripts/need.sh optimizely-sdk", err)
		}
		return line
	}
	counts, sink, path, steps := map[string]int{}, newSink(t), t.TempDir()+"/datafile.json", map[string]int{}
	for j := range jobs {
		write(t, path, j.Datafile)
		client := open(t, flags.Config{Datafile: path, Cache: "off", Events: sink.URL, Flush: time.Hour})
		for i, q := range j.Cases {
			user := flags.User{ID: q.User}
			for name, value := range q.Attributes {
				user.Attributes = append(user.Attributes, flags.Any(name, value))
			}
			d := client.Datafile().Decide(q.Flag, user)
			got, _ := d.MarshalJSON()
			got = append([]byte(`{"decision":`), got...)
			if q.Events {
				same(t, client.Decide(q.Flag, user), d)
				variation := "null"
				if v := client.Experiment(q.Experiment, user).Variation; v != "" {
					variation = `"` + v + `"`
					counts["activated"]++
				}
				got = append(got, `,"experiment":`+variation...)
				same(t, client.Track(q.Event, user, q.Tags.(object)) != nil, q.Event == "gone")
			}
			got = append(got, "}\n"...)
			if want := next(); !bytes.Equal(got, want) && !reflect.DeepEqual(decoded(t, got), decoded(t, want)) {
				_, why := client.Datafile().Explain(q.Flag, user)
				t.Fatalf("%+v\n got %swant %s%s\n%s", q, got, want, strings.Join(why, "\n"), j.Datafile)
			}
			if i < explainedCases {
				explained, why := client.Datafile().Explain(q.Flag, user)
				same(t, explained, d)
				for _, step := range why {
					steps[withoutDigits(step)]++
				}
			}
			counts["cases"]++
			counts["reason:"+string(d.Reason)]++
			if slices.Contains(j.local, d.Rule) {
				counts["local-holdout"]++
			}
			for v := range d.Variables() {
				counts["variable:"+v.Type]++
			}
		}
		same(t, client.Close(), nil)
		sent := []byte("[" + strings.Join(sink.take(), ",") + "]")
		got, want := append(visitors(t, sent), nil), append(visitors(t, next()), nil)
		for i := range got {
			if !reflect.DeepEqual(got[i], want[i]) {
				t.Fatalf("event %d:\n got %v\nwant %v\n%s", i, got[i], want[i], j.Datafile)
			}
		}
		for _, word := range []string{"rollout", "feature-test", "holdout", "experiment", "$opt_bot_filtering"} {
			counts["event:"+word] += bytes.Count(sent, []byte(`:"`+word+`"`))
		}
		counts["event:revenue"] += bytes.Count(sent, []byte(`},"revenue":`))
	}
	for name, texts := range features() {
		for step, n := range steps {
			if !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(step, text) }) {
				counts[name] += n
			}
		}
	}
	return counts
}

func withoutDigits(text string) string {
	return strings.Map(func(r rune) rune {
		if '0' <= r && r <= '9' {
			return -1
		}
		return r
	}, text)
}

// decoded reads JSON with its integers exact, and distinct from its doubles.
func decoded(t *testing.T, text []byte) (value any) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		t.Fatalf("%v: %s", err, text)
	}
	var normal func(any) any
	normal = func(value any) any {
		switch v := value.(type) {
		case object:
			for key := range v {
				v[key] = normal(v[key])
			}
		case json.Number:
			if n, _ := v.Float64(); strings.ContainsAny(string(v), ".e") {
				return n
			}
		}
		return value
	}
	return normal(value)
}

var uuid = regexp.MustCompile(`^[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$`)

// visitors returns the events of some batches, each with its batch's head, and without what differs between senders.
func visitors(t *testing.T, text []byte) (all []object) {
	var batches []object
	if err := json.Unmarshal(text, &batches); err != nil {
		t.Fatalf("%v: %s", err, text)
	}
	for _, head := range batches {
		list := head["visitors"].([]any)
		delete(head, "visitors")
		head["client_name"], head["client_version"] = head["client_name"] != nil, head["client_version"] != nil
		for _, item := range list {
			visitor := item.(object)
			slices.SortFunc(visitor["attributes"].([]any), func(a, b any) int {
				return cmp.Compare(a.(object)["key"].(string), b.(object)["key"].(string))
			})
			event := visitor["snapshots"].([]any)[0].(object)["events"].([]any)[0].(object)
			if !uuid.MatchString(event["uuid"].(string)) || time.Since(time.UnixMilli(int64(event["timestamp"].(float64)))).Abs() > time.Hour {
				t.Fatalf("bad uuid or timestamp: %v", event)
			}
			event["uuid"], event["timestamp"], visitor["head"] = nil, nil, head
			all = append(all, visitor)
		}
	}
	return all
}
