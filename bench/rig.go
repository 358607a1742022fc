//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// rig is what all turns share: the two cores, a temporary folder and the origin.
type rig struct {
	options
	proxyCPU, loadCPU int
	dir               string
	wrkScript         string
	origin            *origin
}

// A turn is one contender, running, and the work to give it.
type turn struct {
	*rig
	work      work
	contender contender
	setup     *setup
	proxy     *process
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
	if r.dir, err = os.MkdirTemp("", "graft-bench-"); err != nil {
		return nil, err
	}
	if r.wrkScript, err = writeConf(r.dir, "summary.lua", nil); err == nil {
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
func twoCores() (first, last int, err error) {
	status, err := os.ReadFile("/proc/self/status")
	if err != nil {
		return 0, 0, err
	}
	cpus := strings.FieldsFunc(procField(string(status), "Cpus_allowed_list"), func(r rune) bool { return r == ',' || r == '-' })
	if len(cpus) < 2 {
		return 0, 0, errors.New("two cores are needed: one for the proxy and one for the load")
	}
	if first, err = strconv.Atoi(cpus[0]); err == nil {
		last, err = strconv.Atoi(cpus[len(cpus)-1])
	}
	return first, last, err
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

func (r *rig) runWork(ctx context.Context, w work) ([]round, error) {
	var rounds []round
	for n := range r.rounds {
		samples := round{}
		for i := range w.contenders {
			c := w.contenders[(n+i)%len(w.contenders)]
			s, err := r.takeTurn(ctx, w, c)
			if err != nil {
				return nil, fmt.Errorf("%s, %s: %w", w.name, c.name, err)
			}
			samples[c.name] = s
			fmt.Fprintf(os.Stderr, "%s %d/%d %-12s %s\n", w.name, n+1, r.rounds, c.name, progress(w.columns, s))
		}
		rounds = append(rounds, samples)
	}
	return rounds, nil
}

func (r *rig) takeTurn(ctx context.Context, w work, c contender) (sample, error) {
	s, err := r.prepare(w, c)
	if err != nil {
		return sample{}, err
	}
	readyURL := "http://" + s.Listen + "/small"
	if c.isGraft {
		readyURL = "http://" + s.Admin + "/health"
	}
	proxy, err := start(ctx, s.Dir, r.proxyCPU, c.command(s), readyURL)
	if err != nil {
		return sample{}, err
	}
	defer proxy.stop()

	t := &turn{rig: r, work: w, contender: c, setup: s, proxy: proxy}
	if err := t.checkJob(ctx); err != nil {
		return sample{}, proxy.withLog(err)
	}
	measured, err := w.measure(ctx, t)
	if err != nil {
		return sample{}, proxy.withLog(err)
	}
	return measured, nil
}

// prepare gives a contender its folder, addresses and configuration.
func (r *rig) prepare(w work, c contender) (*setup, error) {
	addrs, err := freeAddresses(2)
	if err != nil {
		return nil, err
	}
	s := &setup{Variant: c.variant, Listen: addrs[0], Admin: addrs[1], Origin: r.origin, Busy: w.busy, Clients: w.busy + w.idle}
	if s.Bin, err = filepath.Abs(r.bin); err != nil {
		return nil, err
	}
	if s.Dir, err = os.MkdirTemp(r.dir, c.name); err != nil {
		return nil, err
	}
	if c.conf != "" {
		s.Conf, err = writeConf(s.Dir, c.conf, s)
	}
	return s, err
}

func (t *turn) url(path string) string { return "http://" + t.setup.Listen + path }

// checkJob makes sure that the contender does the same job as the others.
func (t *turn) checkJob(ctx context.Context) error {
	host := t.setup.Listen
	for path, want := range map[string]string{
		t.work.path:  t.origin.replies[t.work.path],
		"/forwarded": host + " 127.0.0.1 http " + host,
	} {
		got, err := get(ctx, t.url(path))
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		if got != want {
			return fmt.Errorf("%s: got %.100q (%d bytes), want %.100q (%d bytes)", path, got, len(got), want, len(want))
		}
	}
	return nil
}
