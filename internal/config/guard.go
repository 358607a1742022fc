package config

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"graft/internal/message"
	"graft/internal/migration"
	"graft/internal/stage"
)

func (d *decoder) guard(m *Migration, n *node) {
	g := &m.Guard
	d.fields(n, "guard", keys{
		"mismatches": parsed(d, &g.Mismatches, parseLimit),
		"errors":     parsed(d, &g.Errors, parseLimit),
		"slow":       parsed(d, &g.Slow, parseDuration),
		"dwell":      parsed(d, &g.Dwell, parsePause),
		"keys":       parsed(d, &g.Keys, between(1, migration.MaxKeys)),
		"build":      parsed(d, &m.Build, parseBuild),
	})
}

func (d *decoder) steps(g *migration.Guard, n *node) {
	problems := len(d.problems)
	each(d, &g.Steps, stage.Parse)("steps", n)
	if len(d.problems) == problems && (len(g.Steps) == 0 || !slices.IsSorted(g.Steps) || len(slices.Compact(slices.Clone(g.Steps))) < len(g.Steps)) {
		d.fail(n, "steps must rise, as in [shadow, 5%%, 25%%, 100%%]")
	}
}

func parseLimit(text string) (float64, error) {
	number, isPercent := strings.CutSuffix(text, "%")
	limit, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if !isPercent || err != nil {
		return 0, fmt.Errorf("%q is not a rate such as 0.1%%, with its sign", text)
	}
	if inRange := limit >= 0.0001 && limit <= 100; !inRange {
		return 0, fmt.Errorf("%q is not a rate from 0.0001%% to 100%%: no number of calls can show a rate to be 0", text)
	}
	return limit / 100, nil
}

func parseBuild(text string) (string, error) {
	if !message.IsToken(text) {
		return "", fmt.Errorf("%q is not the name of a response header, such as X-Build", text)
	}
	return text, nil
}
