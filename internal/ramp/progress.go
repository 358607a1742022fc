package ramp

import (
	"fmt"
	"io"
	"strings"
	"time"
	"unicode"

	"graft/internal/ramp/result"
)

// Progress prints a line for each repeat, and meanwhile one a second, which on a terminal overwrites the last. The zero value
// prints nothing.
type Progress struct {
	To       io.Writer
	Terminal bool
}

func (p Progress) print(line string, lasting bool) {
	if p.To == nil {
		return
	}
	// The cause of a failure may quote a server.
	line = strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return '?'
	}, line)
	if p.Terminal {
		line = "\r\x1b[K" + line
	}
	if lasting || !p.Terminal {
		line += "\n"
	}
	fmt.Fprint(p.To, line)
}

// Note prints a line.
func (p Progress) Note(line string) { p.print(line, true) }

// Running shows a repeat that is under way.
func (p Progress) Running(label string, elapsed, length time.Duration, ended, failed int64, p99 time.Duration) {
	when := fmt.Sprint(elapsed.Round(time.Second), " of ", length)
	if elapsed > length {
		when = "awaiting the last replies"
	}
	p.print(fmt.Sprintf("  %s: %s, %s done, %s failed, p99 %s", label, when,
		result.Number(ended), result.Number(failed), result.Millis(millis(p99))), false)
}

// Finished shows a repeat, and the verdict on its step so far.
func (p Progress) Finished(label string, f *result.Figures, step *result.Step, limits *result.Settings) {
	verdict := "met"
	switch {
	case step.Generator != "":
		verdict = "the generator was the limit: " + step.Generator
	case !step.Met:
		verdict = "missed: " + limits.Miss(step)
	}
	p.Note(fmt.Sprintf("%s: %s/s answered, p50 %s, p99 %s (service %s), %s failed; %s", label, result.Number(f.Throughput),
		result.Millis(f.P50Ms), result.Millis(f.P99Ms), result.Millis(f.ServiceP99Ms), result.Number(f.Failed), verdict))
}
