//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"time"
)

// A summary is what a load generator reports. conf/wrk.lua prints it; h2load gives only the counts.
type summary struct {
	Requests  int64   `json:"requests"`
	Failed    int64   `json:"failed"`
	Micros    float64 `json:"micros"`
	P99Micros float64 `json:"p99_micros"`
}

// generate runs the load without a break.
func (t *turn) generate(ctx context.Context, seconds int, wrapper []string) (summary, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Duration(seconds)*time.Second+time.Minute)
	defer cancel()
	out, err := output(t.generator(ctx, seconds, wrapper))
	if err != nil {
		return summary{}, err
	}
	return t.summarize(out)
}

// generator prepares wrk, or h2load for HTTP/2, as the last arguments of wrapper if there is one.
func (t *turn) generator(ctx context.Context, seconds int, wrapper []string) *exec.Cmd {
	w := t.work
	args := []string{"wrk", "--connections", strconv.Itoa(w.busy), "--timeout", "10", "--script", t.script}
	if w.streams > 0 {
		args = []string{
			"h2load", "--clients", strconv.Itoa(w.busy / w.streams), "--max-concurrent-streams", strconv.Itoa(w.streams),
			"--tls13-ciphers", t.certificate.Cipher(),
		}
	} else if w.reconnects {
		args = append(args, "--header", "Connection: close")
	}
	args = append(args, "--threads", "1", "--duration", strconv.Itoa(seconds), t.url(w.path))
	cmd := pinned(ctx, t.loadCPU, append(wrapper, args...))
	if w.tls {
		cmd.Env = append(os.Environ(), "OPENSSL_CONF="+t.certificate.opensslConf)
	}
	return cmd
}

// scriptData fills in conf/wrk.lua.
func (t *turn) scriptData() map[string]any {
	var signed *tokens
	if t.work.tokens > 0 {
		signed = t.signed
	}
	return map[string]any{
		"Tokens": signed, "Carries": t.contender.carries, "Dir": t.setup.Dir,
		"ManyHosts": t.work.manyHosts, "HostFormat": hostFormat, "Picks": manyRoutes, "Hosts": max(t.contender.routes, 1),
	}
}

func (t *turn) summarize(out []byte) (summary, error) {
	parse := parseWrk
	if t.work.streams > 0 {
		parse = parseH2load
	}
	s, err := parse(out)
	if err == nil && s.Requests <= s.Failed {
		err = errors.New("no request succeeded")
	}
	if err != nil {
		return summary{}, fmt.Errorf("%w:\n%s", err, out)
	}
	return s, nil
}

func parseWrk(out []byte) (s summary, err error) {
	// perf, when it wraps wrk, has more to say after the summary.
	if json.NewDecoder(bytes.NewReader(out[bytes.LastIndex(out, []byte("\n{"))+1:])).Decode(&s) != nil {
		return s, errors.New("wrk printed no summary")
	}
	return s, nil
}

var h2loadCounts = regexp.MustCompile(`(?m)^requests: .* (\d+) done, \d+ succeeded, (\d+) failed`)

func parseH2load(out []byte) (s summary, err error) {
	// h2load falls back to HTTP/1.1 if the server prefers it.
	if !bytes.Contains(out, []byte("Application protocol: h2\n")) {
		return s, errors.New("h2load did not speak HTTP/2")
	}
	counts := h2loadCounts.FindSubmatch(out)
	if counts == nil {
		return s, errors.New("h2load printed no summary")
	}
	_, err = fmt.Sscan(string(counts[1])+" "+string(counts[2]), &s.Requests, &s.Failed)
	return s, err
}

// profiler returns the wrapper that profiles the proxy while the load runs, or nil.
func (t *turn) profiler() []string {
	if !t.perf || !t.contender.isGraft {
		return nil
	}
	file := filepath.Join(t.resultsDir, t.work.name+"-"+t.contender.name+".perf")
	// A virtual machine often has no hardware counters, and the clock is always there.
	return []string{"perf", "record", "-e", "cpu-clock", "-g", "-o", file, "-p", strconv.Itoa(t.proxy.pid), "--"}
}
