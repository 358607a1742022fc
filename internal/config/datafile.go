package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"graft/flags"
	"graft/internal/stage"
)

// MaxAttributes is how many attributes a migration can give its flag.
const MaxAttributes = 32

// Datafile is the `flags` section.
type Datafile struct {
	// Location is a path or a URL.
	Location string
	// TokenEnv names the variable that holds the bearer token for that URL, or is "".
	TokenEnv string
	// Poll is 0 for the default.
	Poll time.Duration
	// Events is the URL that gets impressions, or "".
	Events string

	cache string
}

// Attribute is something that a migration's flag is told of a request.
type Attribute struct {
	Name string
	From Key
}

// IsURL reports whether the datafile is fetched from a server.
func (f *Datafile) IsURL() bool { return strings.Contains(f.Location, "://") }

// Settings returns those of a client, which keeps the last good datafile in the data folder.
func (f *Datafile) Settings() (flags.Config, error) {
	token := os.Getenv(f.TokenEnv)
	if f.TokenEnv != "" && token == "" {
		return flags.Config{}, fmt.Errorf("flags: the variable %s, which `token_env` names, is not set", f.TokenEnv)
	}
	return flags.Config{Datafile: f.Location, Token: token, Poll: f.Poll, Events: f.Events, Cache: f.cache}, nil
}

func (d *decoder) datafile(c *Config, n *node) {
	if n == nil {
		return
	}
	f := &Datafile{cache: filepath.Join(c.Data, "flags")}
	c.Flags = f
	problems := len(d.problems)
	d.fields(n, "flags", keys{
		"datafile":  parsed(d, &f.Location, d.parseLocation),
		"poll":      parsed(d, &f.Poll, parseDuration),
		"token_env": parsed(d, &f.TokenEnv, parseVariable),
		"events":    parsed(d, &f.Events, parseWebURL),
	})
	if d.require(n, "flags", "datafile"); len(d.problems) == problems && f.TokenEnv != "" && !f.IsURL() {
		d.fail(n, "`token_env` is for a datafile that is a URL, and this one is a path")
	}
}

func (d *decoder) parseLocation(text string) (string, error) {
	if strings.Contains(text, "://") {
		return parseWebURL(text)
	}
	_, err := parseFilled(text)
	return d.path(text), err
}

func (d *decoder) attributes(m *Migration, n *node) {
	for _, e := range d.entries(n, "attributes") {
		if e.value == nil {
			d.failAt(e.line, "attribute %q needs its source, as in {country: header:X-Country}", e.key)
		}
		a := Attribute{Name: e.key}
		parsed(d, &a.From, parseKey)(e.key, e.value)
		m.Attributes = append(m.Attributes, a)
	}
	if len(m.Attributes) > MaxAttributes {
		d.fail(n, "a migration can have %d attributes", MaxAttributes)
	}
}

// checkFlag returns what keeps a migration's flag from meaning what it says.
func (m *Migration) checkFlag(c *Config) error {
	switch {
	case m.Flag == "" && m.Attributes != nil:
		return errors.New("has `attributes`, and no `flag` to give them to")
	case m.Flag == "":
	case c.Flags == nil:
		return errors.New("has a `flag`, and that needs a section such as flags: {datafile: flags.yaml}")
	case m.To == nil:
		return errors.New("has a `flag`, and no `to`: a flag picks among the callers of routes, and not of functions")
	case c.Auth == nil && slices.ContainsFunc(m.Attributes, func(a Attribute) bool { return a.From.Source == KeyClaim }):
		return errors.New("has a claim among its attributes, and that needs an `auth` section")
	case m.Guard.Auto && slices.Contains(m.Guard.Steps, stage.Done):
		return errors.New("has a `flag`, which `auto` would override at done: take done out of `steps`")
	}
	return nil
}

// CheckFlag returns an error if the migration names a flag that a datafile lacks.
func (m *Migration) CheckFlag(in *flags.Datafile) error {
	if m.Flag == "" || in.Decide(m.Flag, flags.User{}).Reason != flags.NotFound {
		return nil
	}
	return errors.New(Unknown("flag", m.Flag, in.Flags()))
}

// FunctionStage returns the stage that the migration's functions are at when it is at another. Their callers have no
// request to decide a flag on, so a share must not give them Go's answer.
func (m *Migration) FunctionStage(at stage.Stage) stage.Stage {
	if m.Flag != "" && at != stage.Done {
		return min(at, stage.Shadow)
	}
	return at
}
