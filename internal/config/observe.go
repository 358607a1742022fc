package config

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"graft/internal/accesslog"
	"graft/internal/message"
	"graft/internal/stage"
)

// Observing is what graft tells of its requests.
type Observing struct {
	// AccessLog is "" for none, or a place that accesslog.Log can open.
	AccessLog    string
	AccessFormat accesslog.Format
	// RequestID is the header that carries a request's id, or "" if requests get none.
	RequestID string
	Tracing   Tracing
}

// Tracing is graft's part in W3C traces.
type Tracing struct {
	On bool
	// OTLP is the URL that spans are posted to, or "" if graft records none.
	OTLP    string
	Service string
	// Sample is how many in stage.Buckets of the traces that start here are sampled.
	Sample int
}

// observing returns the readers of the top-level keys that fill o.
func (d *decoder) observing(o *Observing) keys {
	formats := map[string]accesslog.Format{"json": accesslog.JSON, "combined": accesslog.Combined, "gorouter": accesslog.Gorouter}
	return keys{
		"log": func(key string, n *node) {
			d.fields(n, key, keys{
				"access": parsed(d, &o.AccessLog, d.parseAccessLog),
				"format": parsed(d, &o.AccessFormat, oneOf(formats)),
			})
		},
		"request_id": parsed(d, &o.RequestID, parseRequestID),
		"tracing":    func(key string, n *node) { d.tracing(&o.Tracing, key, n) },
	}
}

func (d *decoder) parseAccessLog(text string) (string, error) {
	switch lower := strings.ToLower(text); lower {
	case "off", "false", "no", "":
		return "", nil
	case "stdout", "syslog":
		return lower, nil
	case "stderr", "on", "true", "yes":
		return "", fmt.Errorf("%q is not a place for the log: use off, stdout, syslog or the path of a file", text)
	}
	if accesslog.IsSyslog(text) || strings.Contains(text, "://") {
		_, _, err := accesslog.ParseSyslog(text)
		return text, err
	}
	path := d.path(text)
	if path == "stdout" || accesslog.IsSyslog(path) {
		path = "./" + path
	}
	return path, nil
}

// notForIDs are the fields that an id would rob of their meaning, or whose secrets it would put in the log.
var notForIDs = []string{
	"authorization", "connection", "content-encoding", "content-length", "content-type", "cookie", "expect", "forwarded",
	"host", "keep-alive", "proxy-authorization", "proxy-connection", "te", "traceparent", "tracestate", "trailer",
	"transfer-encoding", "upgrade", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto",
}

func parseRequestID(text string) (string, error) {
	switch on, err := parseBool(text); {
	case on:
		return "X-Request-Id", nil
	case err == nil:
		return "", nil
	case !message.IsToken(text) || slices.Contains(notForIDs, strings.ToLower(text)):
		return "", fmt.Errorf("%q is not a header that can carry an id, such as X-Request-Id", text)
	}
	return text, nil
}

func (d *decoder) tracing(t *Tracing, key string, n *node) {
	*t = Tracing{On: true, Service: "graft", Sample: stage.Buckets}
	if n.kind == scalar {
		parsed(d, &t.On, parseBool)(key, n)
		return
	}
	d.fields(n, key, keys{
		"otlp":    parsed(d, &t.OTLP, parseCollector),
		"service": d.text(&t.Service),
		"sample":  parsed(d, &t.Sample, stage.ParseShare),
	})
}

func parseCollector(text string) (string, error) {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return "", errors.New("this is not the URL of an OTLP/HTTP collector, such as http://127.0.0.1:4318")
	}
	if u.Path == "" || u.Path == "/" {
		u.Path = "/v1/traces"
	}
	return u.String(), nil
}
