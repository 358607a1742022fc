//go:build linux

package bind

import (
	"encoding/json"
	"fmt"
	"os"
	"testing"
	"time"

	"graft/internal/bind/rt"
	"graft/internal/stage"
	"graft/internal/testrig"
)

// eachHost runs a test for each language. -7 % 3 is 2 in legacy and -1 in Go, which tells who answered.
func eachHost(t *testing.T, test func(t *testing.T, g *gateway, command, data string)) {
	at := built(t)
	for _, language := range Languages() {
		t.Run(language, func(t *testing.T) {
			t.Parallel()
			g := newGateway(t)
			test(t, g, hostCommand(t, at, language), "GRAFT_DATA="+g.data)
		})
	}
}

func TestCutoverFollowsTheStage(t *testing.T) {
	eachHost(t, func(t *testing.T, g *gateway, command, data string) {
		startCaller(t, command+" none").expect("k -7 3", "2 1")
		for _, mode := range modes {
			g.publish(atLegacy, 0, 0)
			c := startCaller(t, command+" none", data, "GRAFT_MODE="+mode)
			c.expect("k -7 3", "2 1")

			g.publish(atShadow, 0, 0)
			c.expect("k -7 3", "2 1")
			g.trial(`"period":7,"key":"aw==","legacy":{"result":2},"go":{"result":-1}`, `"arguments":{"a":-7,"b":3}`)
			c.expect("k 7 3", "1 1")
			g.trial(`"legacy":{},"go":{},"same":true`)
			c.expect("k 7 0", "zero 1")
			if trial := g.trial("exception"); *trial.Legacy.Exception != *trial.Go.Exception {
				t.Errorf("legacy raised %v, and Go %v", trial.Legacy.Exception, trial.Go.Exception)
			}

			g.publish(atShare, stage.Buckets, 1e6)
			c.expect("- -7 3", "-1 1")
			g.trial(`"go_answered":true,"legacy":{"result":2},"go":{"result":-1}`)
			c.expect("- 7 0", "zero 1")
			g.trial(`"go_answered":true`, "exception")
			c.expect("- 20 13", "7 1")
			g.trial(`"fell_back":true`, `"failed":"panic: unlucky"`)

			g.publish(atShare, 3000, 0)
			for i := range 200 {
				key, wanted := fmt.Sprint("é", i*i*i), "2 1"
				if stage.Bucket([]byte(key), "sums") < 3000 {
					wanted = "-1 0"
				}
				c.expect(key+" -7 3", wanted)
			}
			c.expect("- -7 3", "2 1")
			for range 201 {
				g.trial()
			}

			g.publish(atDone, 0, 0)
			c.expect("- -7 3", "-1 0")
			c.expect("- 7 0", "zero 0")
			c.expect("- 7 13", "panic 0")
		}
	})
}

func TestCutoverFindsAStageFileThatComesLaterOrIsReplaced(t *testing.T) {
	eachHost(t, func(t *testing.T, g *gateway, command, data string) {
		c := startCaller(t, command+" none", data)
		c.expect("errno -7 3", "2 1")
		g.publish(atShare, stage.Buckets, 0)
		time.Sleep(time.Second) // which is the promise
		c.expect("k -7 3", "-1 0")

		testrig.Must(t, os.Remove(g.data+"/functions/sums.stage"))
		g.publish(atShadow, 0, 0)
		testrig.Await(t, "the rollback", func() bool { return c.ask("k -7 3") == "2 1" })
	})
}

func TestAMistypedSettingOfACutoverIsNamed(t *testing.T) {
	command := hostCommand(t, built(t), "perl") + " none"
	for _, name := range []string{"GRAFT_CUTOVER", "GRAFT_SHADOW"} {
		output, _ := try(t, command, name+"=1")
		mustMention(t, output, name+" must be")
	}
}

func TestCutoverWritesOnce(t *testing.T) {
	eachHost(t, func(t *testing.T, g *gateway, command, data string) {
		g.publish(atShadow, 0, 1e6)
		c := startCaller(t, command+" writes", data)
		c.expect("k 20 14", "6 1")
		if trial := g.trial(); trial.Go != nil {
			t.Errorf("Go ran too: %+v", trial.Go)
		}
		g.publish(atShare, stage.Buckets, 1e6)
		c.expect("k -7 3", "-1 0")
		c.expect("k 20 13", "panic 0")
		startCaller(t, command+" writes", "GRAFT_CUTOVER=check").expect("k 20 14", "6 1")
	})
}

func TestShadowSparesTheCaller(t *testing.T) {
	command, g := hostCommand(t, built(t), "perl"), newGateway(t)
	data := "GRAFT_DATA=" + g.data
	g.publish(atShadow, 0, 0)
	c := startCaller(t, command+" none", data)
	c.expect("k 20 14", "6 1") // ends the watcher
	<-g.watchers
	calls := 1
	for ; len(g.watchers) == 0; calls++ {
		c.expect("k 1 1", "0 1")
		time.Sleep(50 * time.Millisecond)
	}
	for range 2000 {
		c.expect("k 20 15", "5 1") // hangs
	}
	calls += 2000
	seen := map[string]int64{}
	for counted := int64(0); counted < int64(calls); {
		if r := g.next(func(r rt.Report) bool { return r.Call != nil || r.Counts != nil }); r.Counts != nil {
			counted, seen[r.Counts.Skipped] = counted+r.Counts.Calls, 1
		} else if counted++; r.Call.Go != nil {
			seen[r.Call.Go.Failed]++
		}
	}
	if seen["Go's process ended during the call; see the host's stderr"] == 0 || seen["no answer within 5s"] == 0 || seen[rt.SkipQueueFull] == 0 {
		t.Errorf("the outcomes are %v", seen)
	}
}

func TestWatcherRerunsSamples(t *testing.T) {
	eachHost(t, func(t *testing.T, g *gateway, command, data string) {
		g.publish(atShadow, 0, 0)
		startCaller(t, command+" none", data, "GRAFT_SHADOW=inprocess").expect("k -7 3", "2 1")
		trial, asking := g.trial(), json.NewEncoder(<-g.watchers)
		for arguments, wanted := range map[string]string{string(trial.Arguments): `"result":-1`, `{"a":"[redacted]","b":3}`: "a was redacted"} {
			_ = asking.Encode(rt.Rerun{ID: trial.ID, Arguments: json.RawMessage(arguments)})
			text, _ := json.Marshal(g.next(func(r rt.Report) bool { return r.Reran != nil }))
			mustMention(t, string(text), wanted)
		}
	})
}

func TestCheckRaisesOnAMismatch(t *testing.T) {
	eachHost(t, func(t *testing.T, g *gateway, command, data string) {
		for _, mode := range modes {
			c := startCaller(t, command+" none", "GRAFT_CUTOVER=check", "GRAFT_MODE="+mode)
			c.expect("k 7 3", "1 1")
			c.expect("k 7 0", "zero 1")
			c.expect("k -7 3", `sums: fixture.Remainder differs from legacy for {"a":-7,"b":3}: $ (value) is 2 in legacy and -1 in Go 1`)
			mustMention(t, c.ask("k 7 13"), "differs", "panic: unlucky")
		}
		if err := os.WriteFile(g.data+"/functions/sums.rules", []byte(`{"version": 1, "rules": [{"path": "$", "as": "number", "within": "5"}]}`), 0o600); err != nil {
			t.Fatal(err)
		}
		startCaller(t, command+" none", "GRAFT_CUTOVER=check", data).expect("k -7 3", "2 1")
	})
}

func TestCallersCannotTellWhoAnswered(t *testing.T) {
	at := built(t)
	for _, language := range []string{"perl", "python"} {
		g, script := newGateway(t), hostCommand(t, at, language)+" shapes"
		mustMention(t, run(t, script, "GRAFT_CUTOVER=check"), "ok")
		for s, variable := range map[uint64]string{atLegacy: "LEGACY_ANSWERS=1", atShadow: "LEGACY_ANSWERS=1", atShare: "X=", atDone: "X="} {
			g.publish(s, stage.Buckets, 1e6)
			mustMention(t, run(t, script, "GRAFT_DATA="+g.data, variable), "ok")
		}
	}
}
