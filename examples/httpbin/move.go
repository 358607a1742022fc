package main

import (
	"context"
	"fmt"
	"math"
)

// moveUUID takes /uuid from shadow to done. The load never pauses, from before
// the reload until after the last move.
func moveUUID(ctx context.Context, g *graft) error {
	l := startLoad(ctx, g.url("/uuid"))
	defer l.stop()
	fmt.Printf("%d users keep calling /uuid. Its replies are random, so it gets a rule, and a\n", users)
	fmt.Print("migration of its own. graft.yaml gains these lines, and SIGHUP reloads it:\n\n")

	g.settings.MoveUUID = true
	if err := g.reload(); err != nil {
		return err
	}
	m, err := g.await(ctx, "uuid", func(m migration) bool { return m.Compared >= users })
	if err != nil {
		return err
	}
	if m.Mismatched > 0 {
		return fmt.Errorf("with the rule, %d of %d comparisons of /uuid mismatched", m.Mismatched, m.Compared)
	}
	fmt.Printf("\nWith the rule, all %d comparisons so far agree.\n", m.Compared)
	if err := checkShare(ctx, l, 0); err != nil {
		return err
	}

	for _, step := range []struct {
		stage   string
		percent float64
	}{{"25%", 25}, {"done", 100}} {
		if err := g.show(ctx, "move", "uuid", step.stage); err != nil {
			return err
		}
		if err := checkShare(ctx, l, step.percent); err != nil {
			return err
		}
	}

	sent, failures := l.stop()
	fmt.Printf("\n%d requests from the reload to done, and %d failed.\n", sent, len(failures))
	if len(failures) > 0 {
		return fmt.Errorf("the first failure: %w", failures[0])
	}
	return nil
}

// checkShare watches the load, and fails unless every user keeps to one side and
// Go has the wanted share of them.
func checkShare(ctx context.Context, l *load, wantPercent float64) error {
	seen, err := l.watch(ctx)
	if err != nil {
		return err
	}
	var total answers
	var onGo, onBoth int
	for _, a := range seen {
		total.fromPython += a.fromPython
		total.fromGo += a.fromGo
		if a.fromGo > 0 {
			onGo++
		}
		if a.fromGo > 0 && a.fromPython > 0 {
			onBoth++
		}
	}
	fmt.Printf("Python answered %.1f%% and Go %.1f%%. Users on Go: %d of %d. On both sides: %d.\n",
		percent(total.fromPython, total.count()), percent(total.fromGo, total.count()), onGo, users, onBoth)

	if onBoth > 0 {
		return fmt.Errorf("%d users were answered by both sides", onBoth)
	}
	// Users are placed by a hash, so allow three standard deviations: none at 0% and 100%.
	slack := 3 * math.Sqrt(wantPercent*(100-wantPercent)/users)
	if got := percent(onGo, users); math.Abs(got-wantPercent) > slack {
		return fmt.Errorf("%.1f%% of users are on Go, want %.0f%%", got, wantPercent)
	}
	return nil
}

func percent(part, whole int) float64 { return 100 * float64(part) / float64(whole) }
