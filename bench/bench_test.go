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
	chosen, err := choose("small,shadow", "nginx")
	if err != nil || len(chosen) != 1 || chosen[0].name != "small" || len(chosen[0].contenders) != 1 {
		t.Errorf("got %+v, %v; want nginx alone on small", chosen, err)
	}
	for _, wrong := range [][2]string{{"tiny", ""}, {"", "envoy"}, {"shadow", "nginx"}} {
		if _, err := choose(wrong[0], wrong[1]); err == nil {
			t.Errorf("choose(%q, %q) did not fail", wrong[0], wrong[1])
		}
	}
}
