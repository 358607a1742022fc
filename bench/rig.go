//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// rig is what all turns share: the two cores, a temporary folder, a certificate and the origin.
type rig struct {
	options
	proxyCPU, loadCPU string
	dir               string
	certificate       *certificate
	origin            *origin
	signed            *tokens // the latest
}

// A round holds one sample of each contender, by name.
type round map[string]sample

func newRig(ctx context.Context, opts options) (_ *rig, err error) {
	r := &rig{options: opts}
	if r.loadCPU, r.proxyCPU, err = twoCores(); err != nil {
		return nil, err
	}
	if err := raiseFileLimit(opts.works); err != nil {
		return nil, err
	}
	if err := checkPortReuse(opts.works); err != nil {
		return nil, err
	}
	// This process scrapes metrics and publishes routes, which must not disturb the proxy's core.
	if _, err := output(exec.CommandContext(ctx, "taskset", "-a", "-c", "-p", r.loadCPU, strconv.Itoa(os.Getpid()))); err != nil {
		return nil, err
	}
	if r.dir, err = os.MkdirTemp("", "graft-bench-"); err != nil {
		return nil, err
	}
	if r.certificate, err = newCertificate(r.dir); err == nil {
		r.origin, err = startOrigin(ctx, r.dir, r.loadCPU)
	}
	if err != nil {
		os.RemoveAll(r.dir)
		return nil, err
	}
	return r, nil
}

func (r *rig) close() {
	r.origin.process.stop()
	os.RemoveAll(r.dir)
}

// twoCores returns the first and last CPUs that this process may use. However a
// machine numbers its CPUs, those are the least likely to be threads of one core.
func twoCores() (first, last string, err error) {
	status, err := os.ReadFile("/proc/self/status")
	if err != nil {
		return "", "", err
	}
	cpus := strings.FieldsFunc(procField(string(status), "Cpus_allowed_list"), func(r rune) bool { return r == ',' || r == '-' })
	if len(cpus) < 2 {
		return "", "", errors.New("two cores are needed: one for the proxy and one for the load")
	}
	return cpus[0], cpus[len(cpus)-1], nil
}

// raiseFileLimit lifts the limit on open files to its ceiling. Go does that for
// itself, but hands the old limit to children unless the program sets one.
func raiseFileLimit(works []work) error {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return err
	}
	for _, w := range works {
		// A busy connection may take two sockets and both ends of a pipe.
		if need := uint64(w.idle + 4*w.busy + 256); limit.Max < need {
			return fmt.Errorf("work %s needs %d open files, and `ulimit -Hn` is %d", w.name, need, limit.Max)
		}
	}
	limit.Cur = limit.Max
	return syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)
}

// checkPortReuse makes sure that a work which reconnects cannot run out of local
// ports: there are some 28,000, and each otherwise rests for a minute after use.
func checkPortReuse(works []work) error {
	setting, _ := os.ReadFile("/proc/sys/net/ipv4/tcp_tw_reuse") // Unread, it is taken to be the default, which will do.
	for _, w := range works {
		if w.reconnects && strings.TrimSpace(string(setting)) == "0" {
			return fmt.Errorf("work %s would run out of ports: set net.ipv4.tcp_tw_reuse to its default, 2", w.name)
		}
	}
	return nil
}

func (r *rig) runWork(ctx context.Context, w work) ([]round, error) {
	var rounds []round
	for len(rounds) < w.rounds {
		order := rotated(w.contenders, len(rounds))
		var more []round
		var err error
		switch {
		case w.alone != nil:
			more, err = r.runAlone(ctx, w, order)
		case w.lasting:
			more, err = r.runInterleaved(ctx, w, order, w.rounds)
		default:
			more, err = r.runInterleaved(ctx, w, order, 1)
		}
		if err != nil {
			return nil, fmt.Errorf("%s, %w", w.name, err)
		}
		for _, samples := range more {
			rounds = append(rounds, samples)
			for _, c := range w.contenders {
				fmt.Fprintf(os.Stderr, "%s %d/%d %-13s %s\n", w.name, len(rounds), w.rounds, c.name, progress(w.columns, samples[c.name]))
			}
		}
	}
	return rounds, nil
}

// runAlone runs one round, in which each contender is stopped before the next starts.
func (r *rig) runAlone(ctx context.Context, w work, order []contender) ([]round, error) {
	samples := round{}
	for _, c := range order {
		t, err := r.startTurn(ctx, w, c)
		if err != nil {
			return nil, err
		}
		stopScraping := t.scrapeEvery(ctx, time.Second)
		s, err := w.alone(ctx, t)
		s.Scrapes = stopScraping()
		err = t.blame(err)
		t.stop()
		if err != nil {
			return nil, err
		}
		samples[c.name] = s
	}
	return []round{samples}, nil
}

func rotated[T any](list []T, by int) []T {
	by %= len(list)
	return slices.Concat(list[by:], list[:by])
}
