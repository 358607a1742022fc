package config

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"graft/internal/compare"
	"graft/internal/message"
	"graft/internal/migration"
	"graft/internal/stage"
)

// migrationName is safe as it stands in a URL, a shell and a file name.
var migrationName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}$`)

// defaultNoiseCalls is the budget for asking legacy again, in calls a second.
const defaultNoiseCalls = 10

func (d *decoder) migration(c *Config, e entry) {
	m := &Migration{
		Settings: migration.Settings{Name: e.key, Start: stage.Shadow, Guard: migration.DefaultGuard(), NoiseCalls: defaultNoiseCalls},
		Index:    len(c.Migrations), Sample: stage.Buckets, GoSample: defaultGoSample, Timeout: 10 * time.Second, line: e.line,
	}
	c.Migrations, c.migrations[m.Name] = append(c.Migrations, m), m
	problems := len(d.problems)
	if !migrationName.MatchString(m.Name) {
		d.failAt(e.line, "migration %q: a name is up to 100 letters, digits, dots, dashes and underscores", m.Name)
	}
	d.fields(e.value, "a migration", keys{
		"to":          d.upstreamRef(c, &m.To),
		"key":         parsed(d, &m.Key, parseMovingKey),
		"flag":        parsed(d, &m.Flag, parseFilled),
		"attributes":  func(_ string, n *node) { d.attributes(m, n) },
		"start":       parsed(d, &m.Start, stage.Parse),
		"sample":      parsed(d, &m.Sample, stage.ParseShare),
		"go_sample":   parsed(d, &m.GoSample, stage.ParseShare),
		"functions":   func(_ string, n *node) { d.functions(m, n) },
		"mark":        parsed(d, &m.Mark, parseMark),
		"declines":    parsed(d, &m.Declines, parseDeclines),
		"timeout":     parsed(d, &m.Timeout, parseDuration),
		"noise_calls": parsed(d, &m.NoiseCalls, between(0, 1000)),
		"steps":       func(_ string, n *node) { d.steps(&m.Guard, n) },
		"auto":        parsed(d, &m.Guard.Auto, parseBool),
		"guard":       func(_ string, n *node) { d.guard(m, n) },
		"descriptors": parsed(d, &m.Schema, d.schema),
		"compare":     func(_ string, n *node) { m.Compare = d.rules(n) },
	})
	if m.Key.Source == KeyClaim && c.Auth == nil {
		d.failAt(e.line, "migration %q has a claim for its key, and that needs an `auth` section", m.Name)
	}
	if len(d.problems) > problems {
		return
	}
	if err := m.checkFlag(c); err != nil {
		d.failAt(e.line, "migration %q %v", m.Name, err)
		return
	}
	if m.Build != "" { // only Go has it
		m.Compare = append(m.Compare, compare.Rule{Header: m.Build, As: "ignored"})
	}
	var err error
	if m.Compiled, err = compare.Compile(m.Compare); err != nil {
		d.failAt(e.line, "%v", err)
		return
	}
	m.Rules, m.Written = m.Compiled.Fingerprint()+m.Schema.Fingerprint(), map[string]any{}
	if e.value != nil {
		m.Written = e.value.plain().(map[string]any)
	}
}

func parseKey(text string) (Key, error) {
	if strings.EqualFold(text, "ip") {
		return Key{}, nil
	}
	from, name, _ := strings.Cut(text, ":")
	source, ok := map[string]KeySource{"header": KeyHeader, "cookie": KeyCookie, "query": KeyQuery, "claim": KeyClaim}[strings.ToLower(from)]
	if name = strings.TrimSpace(name); !ok || name == "" || source == KeyHeader && !message.IsToken(name) {
		return Key{}, fmt.Errorf("%q is not a key: use header:NAME, cookie:NAME, query:NAME, claim:NAME or ip", text)
	}
	if source != KeyClaim && strings.ContainsAny(name, message.NotInName) {
		return Key{}, fmt.Errorf("%q: a key is one name, with none of %s", text, message.NotInName)
	}
	return Key{source, name}, nil
}

// parseMark refuses the fields that a request cannot do without, since a mark is removed from every request.
func parseMark(text string) (string, error) {
	needed := []string{"host", "content-length", "transfer-encoding", "connection", "upgrade", "expect", "cookie", "authorization"}
	_, notBool := parseBool(text)
	if !message.IsToken(text) || notBool == nil ||
		slices.ContainsFunc(needed, func(name string) bool { return message.SameVariable([]byte(text), name) }) {
		return "", fmt.Errorf("%q is not a header name that graft can have to itself, such as X-Graft-Shadow", text)
	}
	return text, nil
}

// parseMovingKey reads a migration's key, which unlike other keys may be a segment of the path.
func parseMovingKey(text string) (Key, error) {
	from, name, _ := strings.Cut(text, ":")
	if name = strings.Trim(name, " {}"); strings.EqualFold(from, "segment") && name != "" {
		return Key{KeySegment, name}, nil
	}
	key, err := parseKey(text)
	if err != nil {
		err = fmt.Errorf("%w, or segment:NAME", err)
	}
	return key, err
}

func parseDeclines(text string) (int, error) {
	status, err := strconv.Atoi(text)
	if err != nil || status < 400 || status > 599 {
		return 0, fmt.Errorf("%q is not a status from 400 to 599, such as 501", text)
	}
	return status, nil
}
