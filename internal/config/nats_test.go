package config_test

import (
	"strings"
	"testing"

	"graft/internal/config"
)

func TestNATSMistakes(t *testing.T) {
	const servers = "nats: {servers: nats://127.0.0.1:4222, "
	for text, want := range map[string]string{
		"nats: {user: a, password_env: B}":                           "needs `servers`",
		"nats: {servers: 'http://a:hunter2@b'}":                      "nats://HOST:PORT",
		"nats: {servers: 'nats://a:hunter2,@b'}":                     "escaped",
		servers + "user: a}":                                         "password_env",
		servers + "stale_threshold: 10s, register_interval: 20s}":    "longer than",
		servers + "stale_threshold: 10ms}":                           "less than a second",
		servers + "sticky_cookies: ['a b']}":                         "not the name of a cookie",
		servers + "tls: {ca: missing.pem}}":                          "missing.pem",
		servers + "isolation_segments: []}":                          "is empty",
		servers + "}\nupstreams: {a: {registered: 'http://a.test'}}": "has a scheme",
		"upstreams: {a: {registered: a.test}}":                       "needs a `nats` section",
	} {
		_, err := config.Parse("graft.yaml", []byte(text))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q and no password", text, err, want)
		}
	}
}
