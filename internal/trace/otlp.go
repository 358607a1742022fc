package trace

import (
	"net/http"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
)

// Span is one request as the gateway saw it. Its text comes from the configuration and never from a client, so it is
// bounded and holds no secret.
type Span struct {
	Context
	Parent [8]byte // zero at the root of a trace
	Began  time.Time
	Took   time.Duration
	// Method is from the function of that name.
	Method, Route             string
	Upstream, Migration, Side string
	Status                    int
	Secure                    bool
}

const otherMethod = "_OTHER"

var methods = [...]string{"GET", "POST", "PUT", "DELETE", "HEAD", "OPTIONS", "PATCH", "TRACE", "CONNECT"}

// Method returns a request's method as OpenTelemetry's conventions name it.
func Method(sent []byte) string {
	for _, method := range methods {
		if string(sent) == method {
			return method
		}
	}
	return otherMethod
}

// proto is an encoded message. The field numbers below are those of opentelemetry/proto/trace/v1/trace.proto.
type proto []byte

func (p proto) bytes(field protowire.Number, value []byte) proto {
	return protowire.AppendBytes(protowire.AppendTag(p, field, protowire.BytesType), value)
}

func (p proto) text(field protowire.Number, value string) proto {
	return p.bytes(field, []byte(strings.ToValidUTF8(value, "?")))
}

func (p proto) number(field protowire.Number, value int) proto {
	return protowire.AppendVarint(protowire.AppendTag(p, field, protowire.VarintType), uint64(value))
}

func (p proto) time(field protowire.Number, t time.Time) proto {
	return protowire.AppendFixed64(protowire.AppendTag(p, field, protowire.Fixed64Type), uint64(t.UnixNano()))
}

// attribute appends a KeyValue, unless the value is empty.
func (p proto) attribute(field protowire.Number, key, value string) proto {
	if value == "" {
		return p
	}
	var pair, text [128]byte
	return p.bytes(field, proto(pair[:0]).text(1, key).bytes(2, proto(text[:0]).text(1, value)))
}

// encode returns an ExportTraceServiceRequest.
func encode(service string, spans []Span) []byte {
	var span proto
	scoped := proto{}.bytes(1, proto{}.text(1, "graft"))
	for i := range spans {
		span = spans[i].encode(span[:0])
		scoped = scoped.bytes(2, span)
	}
	resource := proto{}.attribute(1, "service.name", service)
	return proto{}.bytes(1, proto{}.bytes(1, resource).bytes(2, scoped))
}

func (s *Span) encode(p proto) proto {
	const attributes, kindServer, codeError = 9, 2, 2
	p = p.bytes(1, s.Trace[:]).bytes(2, s.Span[:])
	if s.Parent != [8]byte{} {
		p = p.bytes(4, s.Parent[:])
	}
	name, scheme := s.Method, "http"
	if name == otherMethod {
		name = "HTTP"
	}
	if s.Secure {
		scheme = "https"
	}
	p = p.text(5, strings.TrimSpace(name+" "+s.Route)).number(6, kindServer).time(7, s.Began).time(8, s.Began.Add(s.Took)).
		attribute(attributes, "http.request.method", s.Method).
		attribute(attributes, "http.route", s.Route).
		attribute(attributes, "url.scheme", scheme).
		attribute(attributes, "graft.upstream", s.Upstream).
		attribute(attributes, "graft.migration", s.Migration).
		attribute(attributes, "graft.side", s.Side)
	if s.Status != 0 {
		p = p.bytes(attributes, proto{}.text(1, "http.response.status_code").bytes(2, proto{}.number(3, s.Status)))
	}
	if s.Status >= http.StatusInternalServerError {
		p = p.bytes(15, proto{}.number(3, codeError))
	}
	return p
}
