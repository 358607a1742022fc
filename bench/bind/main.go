//go:build linux

// Command bind measures calls into Go through graft's bindings, beside the ways in which people do without. Run it with
// `make bench`, from the project's root.
//
// Each contender is a forked worker whose answers are checked first. They take turns of 15 ms in a rotating order. Ratios are
// taken within a round, and reported as the median with the quartiles. Times include the host's own loop and call. The exit
// status is 1 when a target is missed.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() (err error) {
	parts := []struct {
		name string
		run  func(*rig) error
	}{{"calls", (*rig).calls}, {"crowds", (*rig).crowds}, {"rest", (*rig).rest}, {"cutover", (*rig).cutover}}
	wanted := flag.String("work", "calls,crowds,rest,cutover", "`names` of the works to run, with commas")
	graft := flag.String("graft", "bin/graft", "the `binary` to bind with")
	kept := flag.String("keep", "", "a `folder` in which to keep the built contenders for another run")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	r := &rig{ctx: ctx, graft: *graft, folder: *kept}
	if r.folder == "" {
		if r.folder, err = os.MkdirTemp("", "bench-bind-"); err != nil {
			return err
		}
		defer os.RemoveAll(r.folder)
	}
	if r.folder, err = filepath.Abs(r.folder); err == nil {
		err = r.prepare()
	}
	for _, part := range parts {
		if err == nil && slices.Contains(strings.Split(*wanted, ","), part.name) {
			err = part.run(r)
		}
	}
	if err == nil && r.missed {
		return errors.New("a target was missed")
	}
	return err
}

// series is one figure from each round.
type series []float64

func (s series) at(share float64) float64 {
	return slices.Sorted(slices.Values(s))[int(share*float64(len(s)-1)+0.5)]
}

func (s series) median() float64 { return s.at(0.5) }

func (s series) with(other series, combine func(a, b float64) float64) series {
	combined := make(series, len(s))
	for i := range s {
		combined[i] = combine(s[i], other[i])
	}
	return combined
}

func (s series) over(other series) series {
	return s.with(other, func(a, b float64) float64 { return a / b })
}

func row(cells ...string) { fmt.Println("|", strings.Join(cells, " | "), "|") }

func table(title string, heads ...string) {
	if title != "" {
		fmt.Printf("\n### %s\n", title)
	}
	fmt.Println()
	row(heads...)
	fmt.Println("|---" + strings.Repeat("|--:", len(heads)-1) + "|")
}

func targets() { table("", "Target", "At most", "Measured", "Result") }

// target prints a row of targets. A limit below zero is none.
func (r *rig) target(what string, limit float64, measured series) {
	text, most, result := fmt.Sprintf("%.3g", measured.median()), fmt.Sprint(limit), "met"
	if len(measured) > 1 {
		text += fmt.Sprintf(" (%.3g to %.3g)", measured.at(0.25), measured.at(0.75))
	}
	if limit < 0 {
		most, result = "-", "-"
	} else if measured.median() > limit {
		result, r.missed = "MISSED", true
	}
	row(what, most, text, result)
}

func duration(nanoseconds float64) string {
	switch {
	case nanoseconds < 999.5:
		return fmt.Sprintf("%.0f ns", nanoseconds)
	case nanoseconds < 999.5e3:
		return fmt.Sprintf("%.3g µs", nanoseconds/1e3)
	}
	return fmt.Sprintf("%.3g ms", nanoseconds/1e6)
}
