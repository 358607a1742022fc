//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"time"

	"graft/internal/ramp/result"
)

const connections = 64

// A generator is a command, and the way to read how many right replies it got in how long.
type generator struct {
	name    string
	command func(*rig) []string
	read    func(ctx context.Context, r *rig, output []byte) (sample, error)
}

var generators = []generator{{"graft", graftCommand, readGraft}, {"vegeta", vegetaCommand, readVegeta}, {"wrk", wrkCommand, readWrk}}

func (r *rig) length() string { return fmt.Sprint(r.seconds, "s") }

// The short timeout ends the turn soon after its length, where the requests that are behind would get a second more.
func graftCommand(r *rig) []string {
	return []string{
		filepath.Join(r.bin, "graft"), "ramp", r.url + "/small", "--rates", "2000000", "--step", r.length(), "--warmup", "0",
		"--connections", strconv.Itoa(connections), "--timeout", "100ms", "-o", r.dir,
	}
}

func readGraft(_ context.Context, r *rig, _ []byte) (sample, error) {
	run, err := result.Read(r.dir)
	if err != nil {
		return sample{}, err
	}
	step := run.Targets[0].Steps[0]
	replies := float64(step.Requests - step.Failed)
	return sample{Replies: replies, Seconds: replies / step.Throughput}, nil
}

func vegetaCommand(r *rig) []string {
	n := strconv.Itoa(connections)
	return []string{
		"vegeta", "attack", "-rate", "0", "-workers", n, "-max-workers", n, "-duration", r.length(), "-max-body", "0", "-http2=false",
		"-output", filepath.Join(r.dir, "vegeta.bin"),
	}
}

func readVegeta(ctx context.Context, r *rig, _ []byte) (sample, error) {
	out, err := exec.CommandContext(ctx, "vegeta", "report", "-type", "json", filepath.Join(r.dir, "vegeta.bin")).Output()
	var report struct {
		Duration, Wait time.Duration
		Statuses       map[string]float64 `json:"status_codes"`
	}
	if err == nil {
		err = json.Unmarshal(out, &report)
	}
	return sample{Replies: report.Statuses["200"], Seconds: (report.Duration + report.Wait).Seconds()}, err
}

func wrkCommand(r *rig) []string {
	return []string{"wrk", "--threads", "1", "--connections", strconv.Itoa(connections), "--duration", r.length(), r.url + "/small"}
}

var wrkSummary = regexp.MustCompile(`(\d+) requests in .*\nRequests/sec: +([\d.]+)`) // with no line of errors between

func readWrk(_ context.Context, _ *rig, output []byte) (s sample, err error) {
	found := wrkSummary.FindSubmatch(output)
	if found == nil {
		return s, errors.New("wrk had errors, or printed no summary")
	}
	var rate float64
	_, err = fmt.Sscan(string(found[1])+" "+string(found[2]), &s.Replies, &rate)
	s.Seconds = s.Replies / rate
	return s, err
}
