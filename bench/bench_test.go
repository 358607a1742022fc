//go:build linux

package main

import (
	"encoding/json"
	"math"
	"os"
	"reflect"
	"syscall"
	"testing"
	"time"
)

// costing is a sample of 1,000 requests at the given CPU microseconds each.
func costing(micros float64) sample {
	return sample{Requests: 1000, CPUSeconds: micros / 1000}
}

func TestCPUIsHeldAgainstTheCheaperPeerOfEachRound(t *testing.T) {
	rounds := []round{
		{"graft": costing(18), "nginx": costing(20), "haproxy": costing(30)},
		{"graft": costing(44), "nginx": costing(60), "haproxy": costing(40)},
		{"graft": costing(30), "nginx": costing(25), "haproxy": costing(25)},
	}
	v, _ := cpuAtMost(1, graft, nginx, haproxy).judge(rounds)
	if want := "1.100 (0.900-1.200)"; v.cell != want || v.Met {
		t.Errorf("got %s, met %v; want %s, missed", v.cell, v.Met, want)
	}
}

func TestATargetIsNotJudgedWithoutItsPeers(t *testing.T) {
	rounds := []round{{"graft": costing(18), "nginx": costing(20)}}
	if v, ok := cpuAtMost(1, graft, nginx, haproxy).judge(rounds); ok {
		t.Errorf("judged without haproxy: %+v", v)
	}
}

func TestSkippedComparisonsDoNotLowerTheShadowRatio(t *testing.T) {
	const plain, comparison = 20.0, 40.0
	for _, compared := range []int64{1000, 500, 10} {
		shadowing := costing(plain + comparison*float64(compared)/1000)
		shadowing.Compared = compared
		v, _ := shadowCPUAtMost(2.5, graftShadow, graft).judge([]round{{"graft": costing(plain), "graft-shadow": shadowing}})
		if math.Abs(v.Value-3) > 1e-9 || v.Met {
			t.Errorf("%d compared: ratio %v, met %v; want 3, missed", compared, v.Value, v.Met)
		}
	}
}

func TestDroppedLinesDoNotLowerTheLogRatio(t *testing.T) {
	halfLogged := costing(21.5)
	halfLogged.Logged = 500
	v, _ := logCPUAtMost(1.1, graftLog, graft).judge([]round{{"graft": costing(20), "graft-log": halfLogged}})
	if math.Abs(v.Value-1.15) > 1e-9 || v.Met {
		t.Errorf("ratio %v, met %v; want 1.15, missed", v.Value, v.Met)
	}
}

func TestACostThatFallsInOneRoundCountsOnAverage(t *testing.T) {
	var rounds []round
	for _, micros := range []float64{20, 26, 20} {
		rounds = append(rounds, round{"graft-routes": costing(micros), "graft-1-route": costing(20)})
	}
	v, _ := onAverage(cpuAtMost(1.05, graftRoutes, graftOneRoute)).judge(rounds)
	if want := "1.100 (1.000-1.300)"; v.cell != want || v.Met {
		t.Errorf("got %s, met %v; want %s, missed", v.cell, v.Met, want)
	}
}

func TestEachRegistrationIsAnAppOfItsOwn(t *testing.T) {
	seen := map[string]bool{}
	for i := range 1000 {
		var m struct {
			Host, App string
			Port      int
			URIs      []string
			Instance  string `json:"private_instance_id"`
			Tags      map[string]string
		}
		message := registration(i, "127.0.0.1:8080")
		if err := json.Unmarshal(message, &m); err != nil || m.Host != "127.0.0.1" || m.Port != 8080 || len(m.URIs) != 1 || m.Tags["app_id"] != m.App {
			t.Fatalf("%v: %s", err, message)
		}
		for _, name := range []string{m.URIs[0], m.App, m.Instance} {
			if seen[name] {
				t.Fatalf("%q comes again in %s", name, message)
			}
			seen[name] = true
		}
	}
}

func TestH2loadMustHaveSpokenHTTP2(t *testing.T) {
	const counts = "requests: 900 total, 964 started, 900 done, 893 succeeded, 7 failed, 2 errored, 0 timeout\n"
	if s, err := parseH2load([]byte("Application protocol: h2\n" + counts)); err != nil || s != (summary{Requests: 900, Failed: 7}) {
		t.Errorf("got %+v, %v; want 900 requests, 7 failed", s, err)
	}
	if _, err := parseH2load([]byte("Application protocol: http/1.1\n" + counts)); err == nil {
		t.Error("HTTP/1.1 was accepted")
	}
}

func TestTheSidesServeOneValueInDifferentBytes(t *testing.T) {
	legacy, port := orderJSON(false), orderJSON(true)
	var a, b any
	if json.Unmarshal([]byte(legacy), &a) != nil || json.Unmarshal([]byte(port), &b) != nil || !reflect.DeepEqual(a, b) || legacy == port {
		t.Errorf("legacy: %s\ngo: %s", legacy, port)
	}
	if len(legacy) < 1024 || len(legacy) > 1100 {
		t.Errorf("the reply has %d bytes, want just over 1 KB", len(legacy))
	}
}

func TestTheCPUClockAgreesWithGetrusage(t *testing.T) {
	rusage := func() time.Duration {
		var u syscall.Rusage
		if err := syscall.Getrusage(syscall.RUSAGE_SELF, &u); err != nil {
			t.Fatal(err)
		}
		return time.Duration(u.Utime.Nano() + u.Stime.Nano())
	}
	before := rusage()
	for before < 100*time.Millisecond {
		before = rusage()
	}
	got, err := cpuTime(os.Getpid())
	if after := rusage(); err != nil || got < before || got > after+time.Millisecond {
		t.Errorf("got %v, %v; want between %v and %v", got, err, before, after)
	}
}

func TestChoose(t *testing.T) {
	chosen, _, err := choose("small,shadow", "nginx")
	if err != nil || len(chosen) != 1 || chosen[0].name != "small" || len(chosen[0].contenders) != 1 {
		t.Errorf("got %+v, %v; want nginx alone on small", chosen, err)
	}
	for _, wrong := range [][2]string{{"tiny", ""}, {"", "envoy"}, {"shadow", "nginx"}} {
		if _, _, err := choose(wrong[0], wrong[1]); err == nil {
			t.Errorf("choose(%q, %q) did not fail", wrong[0], wrong[1])
		}
	}
}
