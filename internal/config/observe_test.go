package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestObserving(t *testing.T) {
	for yaml, want := range map[string]string{
		"": "{ 0  {false   0}}",
		"log: {access: syslog, format: gorouter}": "{syslog 2 ",
		"log: {access: ./syslog}":                 "{./syslog 0 ",
		"log: {access: 'syslog+tcp://h:1'}":       "{syslog+tcp://h:1 0 ",
		"log: {access: 'udp://h:1'}":              "is none of syslog",
		"log: {format: combine}":                  `did you mean "combined"`,
		"request_id: on":                          " X-Request-Id ",
		"request_id: X-Vcap-Request-Id":           " X-Vcap-Request-Id ",
		"request_id: Content-Length":              "not a header that can carry an id",
		"tracing: on":                             "{true  graft 10000}",
		"tracing: off":                            "{false ",
		"tracing: {otlp: 'h:4318'}":               "not the URL of an OTLP/HTTP collector",
		"tracing: {otlp: 'http://h', sample: 1%}": "{true http://h/v1/traces graft 100}",
	} {
		c, err := Parse("graft.yaml", []byte("listen: 127.0.0.1:0\n"+yaml))
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(c.Observing)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", yaml, got, want)
		}
	}
}
