//go:build linux

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

var (
	perlInprocess = contender{"Perl: graft, in-process", "worker.pl", "graft", "inprocess"}
	perlSidecar   = contender{"Perl: graft, sidecar", "worker.pl", "graft", "sidecar"}
	handXS        = contender{"Perl: hand-written XS over cgo", "worker.pl", "xs", ""}
	keptUnix      = contender{"Perl: a kept Unix socket", "worker.pl", "unix", ""}
	newJSON       = contender{"Perl: a new Unix connection and JSON", "worker.pl", "json", ""}
	pyInprocess   = contender{"Python: graft, in-process", "worker.py", "graft", "inprocess"}
	ctypes        = contender{"Python: ctypes over cgo", "worker.py", "ctypes", ""}

	contenders = []contender{
		perlInprocess, perlSidecar, {"Perl: no Go", "worker.pl", "perl", ""}, handXS, keptUnix, {"Perl: kept loopback TCP", "worker.pl", "tcp", ""},
		newJSON, pyInprocess, {"Python: graft, sidecar", "worker.py", "graft", "sidecar"}, ctypes,
	}
)

func (r *rig) calls() error {
	var jobs []job
	for _, c := range contenders {
		w, err := r.start(c)
		if err != nil {
			return err
		}
		defer w.stop()
		jobs = append(jobs, job{worker: w})
	}
	cells, empty := make([][]string, len(jobs)), map[contender]series{}
	for _, work := range []string{"empty", "digest", "ackermann", "bump", "echo"} {
		for i := range jobs {
			jobs[i].work = work
		}
		times, err := interleave(jobs, map[bool]int{true: 41, false: 11}[work == "empty"])
		if err != nil {
			return err
		}
		for i, s := range times {
			if cells[i] = append(cells[i], duration(s.median())); work == "empty" {
				empty[contenders[i]] = s
			}
		}
	}
	table("One call, from a forked worker", "Contender", "Empty", "MD5", "Ackermann(3,4)", "20 fields", "1 MB")
	for i, c := range contenders {
		row(append([]string{c.name}, cells[i]...)...)
	}
	targets()
	r.target("An empty call in-process, as a multiple of hand-written XS", 1.25, empty[perlInprocess].over(empty[handXS]))
	r.target("An empty call in-process, as a multiple of ctypes", 0.6, empty[pyInprocess].over(empty[ctypes]))
	r.target("An empty call to the sidecar, as a multiple of a kept socket", 0.25, empty[perlSidecar].over(empty[keptUnix]))
	r.target("The same, as a multiple of a connection a call", 0.0666, empty[perlSidecar].over(empty[newJSON]))
	return nil
}

// rest measures what many calls leave behind: memory, and a sidecar with nothing to do.
func (r *rig) rest() error {
	fmt.Println("\n### After ten million calls of MD5")
	targets()
	for _, c := range []contender{perlInprocess, perlSidecar, pyInprocess} {
		w, err := r.start(c)
		if err != nil {
			return err
		}
		defer w.stop()
		var held [2]float64
		for i, count := range []int{1e6, 9e6} {
			if _, err := w.run("digest", count); err != nil {
				return err
			}
			for pid := range map[int]bool{w.pid: true, w.goPid: true} {
				held[i] += total(fmt.Sprintf("/proc/%d/statm", pid), 1) * float64(os.Getpagesize()) / 1e6
			}
		}
		r.target(fmt.Sprintf("%s: MB gained since the first million, from %.1f", c.name, held[0]), 2, series{held[1] - held[0]})
		if c == perlSidecar {
			const wait = 3 * time.Second
			threads := fmt.Sprintf("/proc/%d/task/*/schedstat", w.goPid)
			before := total(threads, 0)
			time.Sleep(wait)
			r.target("The sidecar, idle: % of a core", 1, series{100 * (total(threads, 0) - before) / float64(wait)})
		}
	}
	return nil
}

// total adds up one field of the files that match a pattern.
func total(pattern string, field int) (sum float64) {
	paths, _ := filepath.Glob(pattern)
	if len(paths) == 0 {
		panic("nothing matches " + pattern)
	}
	for _, path := range paths {
		var value float64
		if text, err := os.ReadFile(path); err == nil {
			_, _ = fmt.Sscan(strings.Fields(string(text))[field], &value)
		}
		sum += value
	}
	return sum
}
