// Command tutorial moves Tahoe-LAFS's read path from Python to Go with graft, on a grid of real Tahoe nodes on loopback.
// Run it with `make tahoe`. docs/tutorial.md explains its steps, each of which can also run by itself:
//
//  1. function: zfec is cut over to Go, first with the wrong matrix;
//  2. move: the client's and the storage nodes' reads go from shadow to done, under load;
//  3. faults: shares go missing and are corrupted;
//  4. measure: graft ramp loads both sides.
//
// It exits 1 if anything that it claims is untrue. A speed that misses its target is only reported.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

const allSteps = "function,move,faults,measure"

// options are the flags.
type options struct {
	graft, python, source, keep, steps string
	scale
	// proc is where the kernel lists processes and sockets.
	proc string
}

// scale is how large a run is.
type scale struct {
	nodes int
	// segment is the size of Tahoe's segments, or 0 for its own.
	segment int64
	// largest is the size of the largest file, and requests how many the load makes at each stage.
	largest, requests int64
	// The measurement reads so many files of each size, in steps of this length.
	measured  []workload
	step      time.Duration
	repeats   int
	coldStart bool
}

var (
	full = scale{
		nodes: 4, largest: 500e6, requests: 60,
		measured: []workload{{8e6, 12, "1,8"}, {64e3, 32, "8"}}, step: 2 * time.Second, repeats: 3, coldStart: true,
	}
	small = scale{
		nodes: 2, segment: 6 << 10, largest: 100e3, requests: 10,
		measured: []workload{{30e3, 2, "2"}}, step: 200 * time.Millisecond, repeats: 1,
	}
)

// summary is the last line: Go's figures over Python's, and the mismatches of the move. What was not run is null.
type summary struct {
	Throughput *float64 `json:"throughput"`
	CPUPerMB   *float64 `json:"cpu_per_mb"`
	Memory     *float64 `json:"memory"`
	Mismatched *int     `json:"mismatched"`
}

// tutorial is one run.
type tutorial struct {
	options
	ctx context.Context
	out io.Writer
	dir string
	summary

	running []*process
	taken   map[string]bool // addresses
	grid
}

func main() {
	o := options{scale: full, proc: "/proc"}
	flag.StringVar(&o.graft, "graft", "bin/graft", "the graft `program`")
	flag.StringVar(&o.python, "python", ".tools/tahoe/bin/python", "the Python `program` that has Tahoe-LAFS")
	flag.StringVar(&o.source, "source", "examples/tahoe", "this example's `folder`")
	flag.StringVar(&o.keep, "keep", "", "work in this new `folder`, and leave it there with its logs and reports")
	flag.StringVar(&o.steps, "steps", allSteps, "the `steps` to run")
	isSmall := flag.Bool("small", false, "use small files and few nodes, as the test does; its timings mean nothing")
	largest := flag.Int64("largest", 0, "the largest file, in `MB` (default 500)")
	flag.Parse()
	if *isSmall {
		o.scale = small
	}
	if *largest > 0 {
		o.largest = *largest * 1e6
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	err := run(ctx, o, os.Stdout)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "tutorial:", err)
		os.Exit(1)
	}
}

// failure is what ends a run. The steps are scripts in which any error is the end, so they panic with it.
type failure struct{ error }

func must(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func get[T any](value T, err error) T {
	must(err)
	return value
}

func claim(holds bool, otherwise string, args ...any) {
	if !holds {
		must(fmt.Errorf(otherwise, args...))
	}
}

func run(ctx context.Context, o options, out io.Writer) error {
	return supervise(ctx, o, out, (*tutorial).takeSteps)
}

// supervise runs a script. However that ends, it leaves no process behind. A port beyond loopback ends it.
func supervise(ctx context.Context, o options, out io.Writer, script func(*tutorial)) (err error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Minute)
	defer cancel()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	t := &tutorial{options: o, ctx: ctx, out: out, taken: map[string]bool{}}
	go t.watchListeners(fail)
	defer func() {
		cause := recover()
		t.stopFrom(0)
		if t.keep == "" && t.dir != "" {
			_ = os.RemoveAll(t.dir) // it is temporary anyway
		}
		if f, ok := cause.(failure); ok {
			err = f.error
		} else if cause != nil {
			panic(cause)
		}
		// Once the context ends all processes are killed, and what the script makes of that is not the cause.
		err = cmp.Or(context.Cause(ctx), err)
	}()
	script(t)
	return nil
}

func (t *tutorial) takeSteps() {
	wanted := strings.Split(t.steps, ",")
	for _, name := range wanted {
		claim(slices.Contains(strings.Split(allSteps, ","), name), "there is no step %q among %s", name, allSteps)
	}
	t.prepare()
	began := time.Now()
	t.startGrid()
	for _, step := range []struct {
		name, title string
		run         func()
	}{
		{"function", "1. A function: zfec to klauspost/reedsolomon", t.function},
		{"move", "2. The read path, from shadow to done", t.move},
		{"faults", "3. Faults", t.faults},
		{"measure", "4. Measured with graft ramp", t.measure},
	} {
		if slices.Contains(wanted, step.name) {
			t.say("\n== %s (at %.0f s) ==\n", step.title, time.Since(began).Seconds())
			before := len(t.running)
			step.run()
			t.checkListeners()
			t.stopFrom(before)
		}
	}
	t.say("\nDone in %.0f s. Every process listened on loopback alone.", time.Since(began).Seconds())
	must(json.NewEncoder(t.out).Encode(t.summary))
}

// prepare finds the programs, makes the folder, and builds tahoe-go into it.
func (t *tutorial) prepare() {
	for _, path := range []*string{&t.graft, &t.python, &t.source} {
		*path = get(filepath.Abs(*path))
		_, err := os.Stat(*path)
		claim(err == nil, "%v; run `make tahoe` at the top of graft's source", err)
	}
	if t.keep == "" {
		t.dir = get(os.MkdirTemp("", "graft-tahoe-"))
	} else {
		t.dir = get(filepath.Abs(t.keep))
		must(os.Mkdir(t.dir, 0o700))
	}
	t.output(t.command(t.source, "go", "build", "-trimpath", "-o", t.path("tahoe-go"), "./cmd/tahoe-go"))
}

func (t *tutorial) path(names ...string) string {
	return filepath.Join(append([]string{t.dir}, names...)...)
}

func (t *tutorial) say(format string, args ...any) { fmt.Fprintf(t.out, format+"\n", args...) }
