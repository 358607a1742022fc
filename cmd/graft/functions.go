package main

import (
	"fmt"
	"io"
	"time"

	"graft/internal/admin"
	"graft/internal/body"
)

// printFunctions is the part of a migration's status that is about its functions.
func printFunctions(w io.Writer, m *admin.Migration, limit int) {
	if len(m.Functions) == 0 {
		return
	}
	rows := [][]string{{"FUNCTION", "CALLS", "COMPARED", "AGREE", "LEGACY P50/P99", "GO P50/P99", "GO IS", "STATE"}}
	for i, f := range m.Functions {
		if limit == 0 || i < limit {
			rows = append(rows, []string{
				f.Name, fmt.Sprint(f.Calls), fmt.Sprint(f.Compared), percent(f.Compared-f.Mismatched, f.Compared),
				showTiming(f.Legacy), showTiming(f.Go), showGain(&f), functionState(m, &f),
			})
		}
	}
	printTable(w, "  ", rows)
	if more := len(m.Functions) - (len(rows) - 1); more > 0 {
		fmt.Fprintf(w, "  and %d more: `graft status %s` lists all\n", more, m.Name)
	}
}

// showTiming gives two digits, since more were not measured.
func showTiming(t admin.Timing) string {
	if t.Calls == 0 {
		return "-"
	}
	show := func(took time.Duration) time.Duration {
		unit := time.Duration(1)
		for took >= 100*unit {
			unit *= 10
		}
		return took.Round(unit)
	}
	return fmt.Sprint(show(time.Duration(t.P50)), "/", show(time.Duration(t.P99)))
}

func showGain(f *admin.Function) string {
	if f.Legacy.P50 == 0 || f.Go.P50 == 0 {
		return "-"
	}
	gain, word := float64(f.Legacy.P50)/float64(f.Go.P50), "faster"
	if gain < 1 {
		gain, word = 1/gain, "slower"
	}
	switch {
	case gain < 1.1:
		return "as fast"
	case gain < 10:
		return fmt.Sprintf("%.1fx %s", gain, word)
	}
	return fmt.Sprintf("%.0fx %s", gain, word)
}

func functionState(m *admin.Migration, f *admin.Function) (state string) {
	switch {
	case len(f.Groups) > 0:
		state = "differs: " + count(len(f.Groups), "cause")
	case f.Failed > 0:
		state = "Go failed " + count(f.Failed, "call")
	case !m.Stage.Compares():
		state = "not counted at " + m.Stage.String()
	case f.Writes:
		state = "writes: not compared"
	case f.Compared == 0 && len(f.Skipped) > 0:
		state = "skipped: " + skips(f.Skipped)
	case f.Compared == 0:
		state = "not called yet"
	case len(f.Accepted) > 0:
		state = "agrees (" + count(len(f.Accepted), "accepted cause") + ")"
	default:
		state = "agrees"
	}
	if f.Watchers == 0 {
		state += "; no worker is connected"
	}
	return state
}

// shownValue is how much of a function's arguments or answer is printed.
const shownValue = 2000

// printCall prints a sample of a function.
func printCall(w io.Writer, s *admin.Sample) {
	show := func(b body.Body) string {
		text := []rune(b.Text)
		switch {
		case b.Dropped:
			return "(too large to keep: " + count(b.Size, "byte") + ")"
		case len(text) == 0:
			return "(not kept)"
		case len(text) > shownValue:
			return string(text[:shownValue]) + "…"
		}
		return string(text)
	}
	fmt.Fprintf(w, "\n%s  (%s)\n", printable(s.Function.Name), s.At.Local().Format(timeFormat))
	printTable(w, "    ", [][]string{{"arguments", show(s.Body)}, {"legacy", show(s.Legacy.Body)}, {"go", show(s.Go.Body)}})
	printDifferences(w, s.Differences)
}
