package gateway

import (
	"math/rand/v2"
	"time"

	"graft/internal/message"
	"graft/internal/stage"
	"graft/internal/trace"
)

const traceparent = "traceparent"

// ids is a request's id and its place in a trace.
type ids struct {
	// request and traceparent are as upstreams get them, or nil.
	request, traceparent []byte
	recorded             bool // a span is to be exported
	context              trace.Context
	parent               [8]byte

	added []string // the names of the fields that graft made
	text  []byte   // their names and values
}

func (i *ids) reset() {
	i.request, i.traceparent, i.recorded, i.added, i.text = nil, nil, false, i.added[:0], i.text[:0]
}

// addedNames returns the names of the request's fields that hold an id or trace context made by graft.
func (x *exchange) addedNames() []string { return x.ids.added }

// observeRewrite is called once before a request is sent to any upstream, to add request ids and trace context.
func (x *exchange) observeRewrite() {
	if name := x.plan.RequestID; name != "" {
		if x.ids.request = x.soleValue(name); !trace.IsRequestID(x.ids.request) {
			var id [36]byte
			x.ids.request = x.replaceField(name, trace.AppendRequestID(id[:0]))
		}
	}
	if x.plan.Tracing.On {
		x.joinTrace()
	}
}

func (x *exchange) joinTrace() {
	settings, sent := &x.plan.Tracing, x.soleValue(traceparent)
	c, valid := trace.Parse(sent)
	x.ids.parent = c.Span
	if !valid {
		c = trace.New(rand.IntN(stage.Buckets) < settings.Sample)
		x.request.Header = x.request.Header.Delete(func(f *message.Field) bool { return f.Is("tracestate") })
	}
	x.ids.recorded = settings.OTLP != "" && c.Flags&trace.Sampled != 0
	switch {
	case valid && !x.ids.recorded: // to name as the parent a span that is never exported would break the trace in two
		x.ids.traceparent = sent
		return
	case valid:
		c = c.Child()
	}
	var text [trace.Size]byte
	x.ids.context, x.ids.traceparent = c, x.replaceField(traceparent, c.Append(text[:0]))
}

// soleValue returns the value of a request's field, or nil unless it has just one under any spelling.
func (x *exchange) soleValue(name string) (value []byte) {
	for i := range x.request.Header {
		if f := &x.request.Header[i]; message.SameVariable(f.Name, name) {
			if value != nil || !f.Is(name) || len(f.Value) == 0 {
				return nil
			}
			value = f.Value
		}
	}
	return value
}

// replaceField makes a copy of value the only one of a request's field, and returns the copy.
func (x *exchange) replaceField(name string, value []byte) []byte {
	start := len(x.ids.text)
	x.ids.text, x.ids.added = append(append(x.ids.text, name...), value...), append(x.ids.added, name)
	made := x.ids.text[start:len(x.ids.text):len(x.ids.text)]
	h := x.request.Header.Delete(func(f *message.Field) bool { return message.SameVariable(f.Name, name) })
	x.request.Header = append(h, message.Field{Name: made[:len(name):len(name)], Value: made[len(name):]})
	return made[len(name):]
}

func (x *exchange) exportSpan(took time.Duration) {
	s := trace.Span{
		Context: x.ids.context, Parent: x.ids.parent, Began: x.beganAt(), Took: took,
		Method: trace.Method(x.request.Method), Status: x.status, Secure: x.secure,
		Upstream: x.calledUpstream(), Migration: x.movingName(), Side: x.side,
	}
	if s.Upstream != "" {
		s.Route = x.route.Path.String()
	}
	x.gateway.observer.spans.Add(&s)
}
