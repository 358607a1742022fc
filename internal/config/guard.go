package config

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"graft/internal/message"
	"graft/internal/migration"
	"graft/internal/stage"
	"graft/internal/store"
)

// Store is the Redis that replicas share.
type Store struct {
	// URL is "" if there is none.
	URL string
	// PasswordEnv names the variable that holds its password, or is "".
	PasswordEnv string
}

// Open returns the Redis, or nil if there is none.
func (s Store) Open() (*store.Shared, error) {
	if s.URL == "" {
		return nil, nil
	}
	password := os.Getenv(s.PasswordEnv)
	if s.PasswordEnv != "" && password == "" {
		return nil, fmt.Errorf("store: the variable %s, which `password_env` names, is not set", s.PasswordEnv)
	}
	return store.OpenShared(s.URL, password)
}

func (d *decoder) store(s *Store, n *node) {
	address := parsed(d, &s.URL, func(text string) (string, error) { return text, store.CheckShared(text) })
	if n.kind != mapping {
		address("store", n)
		return
	}
	d.fields(n, "store", keys{"url": address, "password_env": d.text(&s.PasswordEnv)})
	d.require(n, "store", "url")
}

// parseWebhook does not repeat the URL, which is often a secret.
func parseWebhook(text string) (string, error) {
	if u, err := url.Parse(text); err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return "", errors.New("this is not an http:// or https:// URL")
	}
	return text, nil
}

func (d *decoder) guard(m *Migration, n *node) {
	g := &m.Guard
	d.fields(n, "guard", keys{
		"mismatches": parsed(d, &g.Mismatches, parseLimit),
		"errors":     parsed(d, &g.Errors, parseLimit),
		"slow":       parsed(d, &g.Slow, parseDuration),
		"dwell":      parsed(d, &g.Dwell, parseDwell),
		"keys":       parsed(d, &g.Keys, parseKeys),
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
	if inRange := limit >= 0.0001 && limit <= 100; !isPercent || err != nil || !inRange {
		return 0, fmt.Errorf("%q is not a rate from 0.0001%% to 100%%: no number of calls can show a rate to be 0", text)
	}
	return limit / 100, nil
}

func parseDwell(text string) (time.Duration, error) {
	if dwell, err := time.ParseDuration(text); err == nil && dwell == 0 {
		return 0, nil
	}
	return parseDuration(text)
}

func parseKeys(text string) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 || n > migration.MaxKeys {
		return 0, fmt.Errorf("%q is not a whole number from 1 to %d", text, migration.MaxKeys)
	}
	return n, nil
}

func parseBuild(text string) (string, error) {
	if !message.IsToken(text) {
		return "", fmt.Errorf("%q is not the name of a response header, such as X-Build", text)
	}
	return text, nil
}

// join makes a route a part of its migration.
func (r *Route) join() {
	r.Part = strings.TrimSpace(strings.Join(r.Methods, ",") + " " + r.Host + r.Path.String())
	if r.Exact {
		r.Part += " (exact)"
	}
	part := migration.Part{Name: r.Part, Compared: r.Methods == nil && r.Effect != EffectWrites}
	writes := r.writes()
	part.Compared = part.Compared || len(writes) < len(r.Methods)
	switch {
	case r.ReadBack == nil && !r.Waived:
		part.Unchecked = writes
	case r.ReadBack == nil:
	case part.Compared: // its reads must not carry the verdict on its writes
		r.ReadBack.Part = r.Part + " (writes)"
		r.Migration.Parts = append(r.Migration.Parts, migration.Part{Name: r.ReadBack.Part, Compared: true})
	default:
		r.ReadBack.Part, part.Compared = r.Part, true
	}
	// A route of writes that lists no method never moves, and so has nothing to prove.
	if part.Compared || r.Methods != nil {
		r.Migration.Parts = append(r.Migration.Parts, part)
	}
}

// defaultNoiseCalls is the budget for asking legacy again, in calls a second.
const defaultNoiseCalls = 10

func parseNoiseCalls(text string) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < 0 || n > 1000 {
		return 0, fmt.Errorf("%q is not a whole number of calls a second, from 0 to 1000", text)
	}
	return n, nil
}
