package config

import (
	"fmt"
	"strings"
	"testing"

	"graft/internal/stage"
)

func TestFlagsSection(t *testing.T) {
	t.Setenv("FLAGS_TOKEN", "secret")
	for section, want := range map[string]string{
		"{datafile: flags.json, poll: 5 s}":                                            "etc/flags.json  5s  etc/graft-data/flags",
		"{datafile: 'https://h/f.json?a=b', token_env: FLAGS_TOKEN, events: http://e}": "https://h/f.json?a=b secret 0s http://e etc/graft-data/flags",
	} {
		c, err := Parse("etc/graft.yaml", []byte("flags: "+section))
		if err != nil {
			t.Fatal(err)
		}
		s, err := c.Flags.Settings()
		if got := fmt.Sprintln(s.Datafile, s.Token, s.Poll, s.Events, s.Cache); err != nil || got != want+"\n" {
			t.Errorf("%s: got %q, %v", section, got, err)
		}
	}
	if _, err := (&Datafile{TokenEnv: "UNSET_TOKEN"}).Settings(); err == nil || !strings.Contains(err.Error(), "UNSET_TOKEN") {
		t.Errorf("a missing token gives %v", err)
	}
}

func TestMistakesWithFlags(t *testing.T) {
	const up = "upstreams: {app: http://h:1}\n"
	const m = up + "flags: {datafile: f}\nmigrations:\n  m: "
	attributes := func(n int) (text string) {
		for i := range n {
			text += fmt.Sprintf("a%d: ip, ", i)
		}
		return m + "{to: app, flag: f, attributes: {" + text + "}}"
	}
	if _, err := Parse("g.yaml", []byte(attributes(MaxAttributes))); err != nil {
		t.Error(err)
	}
	for text, want := range map[string]string{
		"flags: {poll: 1s}":                                   "1: flags needs `datafile`",
		"flags: flags.json":                                   "1: flags must be a mapping",
		"flags: {datafile: ''}":                               "1: datafile: it is empty",
		"flags: {datafile: 's3://u:secret@b/f'}":              "1: datafile: this is not an http:// or https:// URL",
		"flags: {datafile: f, poll: 60}":                      `1: poll: "60" is not a time`,
		"flags: {datafile: f, token_env: T}":                  "1: `token_env` is for a datafile that is a URL",
		"flags: {datafile: f, events: logx}":                  "1: events: this is not an http",
		up + "migrations: {m: {to: app, flag: f}}":            "2: migration \"m\" has a `flag`, and that needs a section",
		m + "{flag: f}":                                       "4: migration \"m\" has a `flag`, and no `to`",
		m + "{to: app, attributes: {a: ip}}":                  "4: migration \"m\" has `attributes`, and no `flag`",
		m + "{to: app, flag: f, attributes: {a: }}":           `4: attribute "a" needs its source`,
		m + "{to: app, flag: f, attributes: {a: X-A}}":        `4: a: "X-A" is not a key`,
		m + "{to: app, flag: f, attributes: {a: claim:b}}":    `4: migration "m" has a claim among its attributes`,
		m + "{to: app, flag: f, auto: on, steps: [5%, done]}": "4: migration \"m\" has a `flag`, which `auto` would override",
		attributes(MaxAttributes + 1):                         "4: a migration can have 32 attributes",
	} {
		_, err := Parse("g.yaml", []byte(text))
		if err == nil || !strings.HasPrefix(err.Error(), "g.yaml:"+want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%q\n got %v\nwant g.yaml:%s", text, err, want)
		}
	}
}

func TestFlagKeepsFunctionsOnLegacyUntilDone(t *testing.T) {
	for at, want := range map[stage.Stage]stage.Stage{
		stage.Legacy: stage.Legacy, stage.Shadow: stage.Shadow, 500: stage.Shadow, stage.Buckets: stage.Shadow, stage.Done: stage.Done,
	} {
		if with, without := (&Migration{Flag: "f"}).FunctionStage(at), new(Migration).FunctionStage(at); with != want || without != at {
			t.Errorf("at %s: %s with a flag, and %s without", at, with, without)
		}
	}
}
