package config

import (
	"crypto/tls"
	"errors"
	"io"
	"maps"
	"net"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"

	"graft/internal/events"
)

// Events is the `events` section.
type Events struct {
	// Settings lack the password, which is in the variable PasswordEnv.
	events.Settings
	PasswordEnv string
}

// topicName leaves the length out: a counted repeat compiles to a large table, which every process would hold.
var topicName = regexp.MustCompile(`^[A-Za-z0-9._-]+$`)

const maxTopic = 249

func (d *decoder) events(c *Config, n *node) {
	if n == nil {
		return
	}
	e := new(Events)
	c.Events, e.Kafka.Topic = e, "graft.events"
	k, problems := &e.Kafka, len(d.problems)
	d.fields(n, "events", keys{
		"kafka": some(d, &k.Brokers, parseBroker), "topic": d.text(&k.Topic), "file": parsed(d, &e.File, d.parsePath),
		"outbox": parsed(d, &e.Capacity, parseMany),
		"tls": func(key string, n *node) {
			var on bool
			if n.kind != scalar {
				k.TLS = d.clientTLS(n, io.Discard)
			} else if parsed(d, &on, parseBool)(key, n); on {
				k.TLS = new(tls.Config)
			}
		},
		"sasl": func(key string, n *node) {
			d.fields(n, key, keys{
				"mechanism": parsed(d, &k.Mechanism, among(slices.Sorted(maps.Keys(events.Mechanisms)))),
				"user":      parsed(d, &k.User, parseFilled), "password_env": parsed(d, &e.PasswordEnv, parseVariable),
			})
			d.require(n, key, "mechanism", "user", "password_env")
		},
	})
	switch {
	case len(d.problems) > problems:
	case k.Brokers != nil && e.File != "":
		d.fail(n, "events has both `kafka` and `file`")
	case k.Brokers == nil && (n.get("topic") != nil || k.TLS != nil || k.Mechanism != ""):
		d.fail(n, "`topic`, `tls` and `sasl` need `kafka`, such as [127.0.0.1:9092]")
	case !topicName.MatchString(k.Topic) || len(k.Topic) > maxTopic:
		d.fail(n, "topic %q: a name is up to 249 letters, digits, dots, dashes and underscores", k.Topic)
	case k.Brokers == nil && e.File == "":
		e.File = filepath.Join(c.Data, "events.jsonl")
	}
}

func parseBroker(text string) (string, error) {
	host, port, err := net.SplitHostPort(text)
	if n, _ := strconv.ParseUint(port, 10, 16); err != nil || host == "" || n == 0 {
		return "", errors.New("a broker is HOST:PORT, such as 127.0.0.1:9092")
	}
	return text, nil
}
