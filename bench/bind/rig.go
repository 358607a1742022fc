//go:build linux

package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// hosts has the contenders' Perl and Python, from the project's root.
const hosts = "bench/bind/hosts"

// recipe builds the contenders into $1, with the graft in $2.
const recipe = `set -e
mkdir -p "$1/auto/Hand"
"$2" bind ./bench/bind/work --lang perl,python -o "$1" >/dev/null
CGO_ENABLED=1 go build -buildmode=c-shared -o "$1/libhand.so" ./bench/bind/cgo
perl -MExtUtils::ParseXS -e 'ExtUtils::ParseXS->new->process_file(filename => shift, output => shift)' ` + hosts + `/Hand.xs "$1/Hand.c"
cc -O2 -shared -fPIC $(perl -MExtUtils::Embed -e ccopts) -I ` + hosts + ` "$1/Hand.c" -o "$1/auto/Hand/Hand.so" -L "$1" -lhand -Wl,-rpath,"$1"`

// rig is the built contenders, and the servers that some of them call.
type rig struct {
	ctx         context.Context
	folder      string
	graft       string
	environment []string
	missed      bool
}

func (r *rig) prepare() error {
	if _, err := os.Stat(filepath.Join(r.folder, "auto/Hand/Hand.so")); err != nil {
		if output, err := exec.CommandContext(r.ctx, "sh", "-c", recipe, "sh", r.folder, r.graft).CombinedOutput(); err != nil {
			return fmt.Errorf("building the contenders: %w\n%s", err, output)
		}
	}
	r.environment = append(os.Environ(), "PERL5LIB="+strings.Join([]string{hosts, r.folder, r.folder + "/perl/lib"}, ":"),
		"PYTHONPATH="+r.folder+"/python", "BENCH_CGO="+r.folder+"/libhand.so")
	for _, s := range []struct {
		variable, network, address string
		talk                       func(net.Conn)
	}{
		{"BENCH_UNIX", "unix", r.folder + "/kept", framed}, {"BENCH_TCP", "tcp", "127.0.0.1:0", framed}, {"BENCH_JSON", "unix", r.folder + "/json", oneJSON},
	} {
		if s.network == "unix" {
			_ = os.Remove(s.address)
		}
		l, err := net.Listen(s.network, s.address)
		if err != nil {
			return err
		}
		go serve(l, s.talk)
		r.environment = append(r.environment, s.variable+"="+l.Addr().String())
	}
	return nil
}

// contender is a script with an argument, and a mode if it is graft.
type contender struct{ name, script, argument, mode string }

func (r *rig) command(c contender, arguments ...string) *exec.Cmd {
	interpreter := map[string]string{".pl": "perl", ".py": "python3"}[filepath.Ext(c.script)]
	command := exec.CommandContext(r.ctx, interpreter, append([]string{filepath.Join(hosts, c.script), c.argument}, arguments...)...)
	command.Env, command.Stderr = append(r.environment[:len(r.environment):len(r.environment)], "GRAFT_MODE="+c.mode), os.Stderr
	return command
}

// worker is a contender that waits for work.
type worker struct {
	contender
	pid, goPid int
	command    *exec.Cmd
	orders     io.WriteCloser
	reports    *bufio.Reader
}

func (r *rig) start(c contender) (*worker, error) {
	var pid, goPid int
	w, err := r.launch(c, nil, &pid, &goPid)
	if err == nil {
		w.pid, w.goPid = pid, goPid
	}
	return w, err
}

// launch returns once the contender has printed its first line, which is read into greeting.
func (r *rig) launch(c contender, arguments []string, greeting ...any) (*worker, error) {
	w := &worker{contender: c, command: r.command(c, arguments...)}
	orders, err1 := w.command.StdinPipe()
	reports, err2 := w.command.StdoutPipe()
	if err := cmp.Or(err1, err2, w.command.Start()); err != nil {
		return nil, err
	}
	w.orders, w.reports = orders, bufio.NewReader(reports)
	if _, err := fmt.Fscanln(w.reports, greeting...); err != nil {
		w.stop()
		return nil, fmt.Errorf("%s did not start: %w", c.name, err)
	}
	return w, nil
}

func (w *worker) stop() {
	_ = w.orders.Close()
	_ = w.command.Wait()
}

// run returns the nanoseconds of one call among count.
func (w *worker) run(work string, count int) (float64, error) {
	var took float64
	_, err := fmt.Fprintln(w.orders, work, count)
	if err == nil {
		_, err = fmt.Fscanln(w.reports, &took)
	}
	if err != nil {
		return 0, fmt.Errorf("%s failed at %s: %w", w.name, work, err)
	}
	return took / float64(count), nil
}

// turn is how long a worker runs before the next.
const turn = 15 * time.Millisecond

// job is a work for a worker.
type job struct {
	*worker
	work string
}

// interleave returns, for each job, the nanoseconds of a call in each round.
func interleave(jobs []job, rounds int) ([]series, error) {
	counts, times := make([]int, len(jobs)), make([]series, len(jobs))
	for i, j := range jobs {
		for counts[i] = 2; ; counts[i] *= 2 { // which also warms it up
			each, err := j.run(j.work, counts[i])
			if err != nil {
				return nil, err
			}
			if each*float64(counts[i]) > float64(turn)*0.7 {
				break
			}
		}
	}
	for round := range rounds {
		for n := range jobs {
			i := (n + round) % len(jobs)
			each, err := jobs[i].run(jobs[i].work, counts[i])
			if err != nil {
				return nil, err
			}
			times[i] = append(times[i], each)
		}
	}
	return times, nil
}
