// Package accesslog makes a line for each request and delivers it, without ever making the request wait.
package accesslog

import (
	"strconv"
	"time"
)

// Format is the shape of a line.
type Format uint8

// The formats.
const (
	JSON Format = iota
	Combined
	Gorouter
)

// Entry is what a line can say of a request. Its maker leaves secrets out; any other bytes are safe in any field.
type Entry struct {
	Began time.Time
	Took  time.Duration

	// Client is the caller's address, which is not Peer's if a trusted proxy named another.
	Client, Peer       []byte
	Port               uint16
	Method, Host, Path []byte
	Protocol           string
	Status             int  // 0 if the client left before any answer
	Whole              bool // the answer was sent to its end
	Received, Sent     int64

	Upstream, Migration, Side string
	RequestID, TraceID        []byte
	App                       []byte

	// The rest is not in JSON lines.
	Referer, UserAgent             []byte
	ForwardedFor, ForwardedProto   []byte
	Index, Instance, VcapRequestID []byte
	Server, RouterError            string
}

// Formatter makes lines in memory that it reuses. The zero value is ready, for one goroutine at a time.
type Formatter struct {
	line []byte
	// stamp is the text of second in format, kept because making it costs as much as the rest of a line.
	stamp  []byte
	second int64
	format Format
}

// Line returns e as one line of printable ASCII with its line end. It lasts until the next call.
func (f *Formatter) Line(format Format, e *Entry) []byte {
	switch b := f.line[:0]; format {
	case JSON:
		f.line = f.json(b, e)
	case Combined:
		f.line = f.combined(b, e)
	default:
		f.line = f.gorouter(b, e)
	}
	return f.line
}

func (f *Formatter) appendSecond(b []byte, format Format, t time.Time) []byte {
	if second := t.Unix(); second != f.second || format != f.format || f.stamp == nil {
		layout := "2006-01-02T15:04:05"
		if format == Combined {
			layout = "02/Jan/2006:15:04:05 -0700"
		}
		f.stamp, f.second, f.format = t.UTC().AppendFormat(f.stamp[:0], layout), second, format
	}
	return append(b, f.stamp...)
}

func (f *Formatter) json(b []byte, e *Entry) []byte {
	end := e.Began.Add(e.Took)
	b = f.appendSecond(append(b, `{"time":"`...), JSON, end)
	b = appendFraction(b, int64(end.Nanosecond()/1e6), 3)
	b = appendText(append(b, `Z","client":"`...), e.Client)
	b = appendText(append(b, `","method":"`...), e.Method)
	b = appendText(append(b, `","host":"`...), e.Host)
	b = appendText(append(b, `","path":"`...), e.Path)
	b = appendNumber(append(b, `","status":`...), int64(e.Status))
	b = appendNumber(append(b, `,"bytes":`...), e.Sent)
	b = strconv.AppendBool(append(b, `,"whole":`...), e.Whole)
	micros := e.Took.Microseconds()
	b = appendFraction(appendNumber(append(b, `,"ms":`...), micros/1000), micros%1000, 3)
	b = appendIfAny(b, `,"upstream":"`, e.Upstream)
	b = appendIfAny(b, `,"migration":"`, e.Migration)
	b = appendIfAny(b, `,"side":"`, e.Side)
	b = appendIfAny(b, `,"app":"`, e.App)
	b = appendIfAny(b, `,"request_id":"`, e.RequestID)
	b = appendIfAny(b, `,"trace_id":"`, e.TraceID)
	return append(b, "}\n"...)
}

// clientLeft is nginx's status for a request that got no answer. Readers of the combined format expect three digits.
const clientLeft = 499

func (f *Formatter) combined(b []byte, e *Entry) []byte {
	b = f.appendSecond(append(appendWord(b, e.Client), " - - ["...), Combined, e.Began.Add(e.Took))
	status := e.Status
	if status == 0 {
		status = clientLeft
	}
	b = appendNumber(appendRequest(b, e), int64(status))
	b = appendNumber(append(b, ' '), e.Sent)
	b = appendQuoted(b, ` "`, e.Referer)
	b = appendQuoted(b, ` "`, e.UserAgent)
	b = appendQuoted(b, ` upstream="`, e.Upstream)
	b = appendIfAny(b, ` migration="`, e.Migration)
	b = appendIfAny(b, ` side="`, e.Side)
	b = appendIfAny(b, ` app="`, e.App)
	b = appendIfAny(b, ` request_id="`, e.RequestID)
	b = appendIfAny(b, ` trace_id="`, e.TraceID)
	return append(b, '\n')
}

// gorouter puts graft's own fields last, where Gorouter puts the request headers that it is asked to log.
func (f *Formatter) gorouter(b []byte, e *Entry) []byte {
	b = f.appendSecond(append(appendWord(b, e.Host), " - ["...), Gorouter, e.Began)
	b = appendRequest(append(appendFraction(b, int64(e.Began.Nanosecond()), 9), 'Z'), e)
	if e.Status == 0 {
		b = append(b, `"-"`...)
	} else {
		b = appendNumber(b, int64(e.Status))
	}
	b = appendNumber(append(b, ' '), e.Received)
	b = appendNumber(append(b, ' '), e.Sent)
	b = appendQuoted(b, ` "`, e.Referer)
	b = appendQuoted(b, ` "`, e.UserAgent)
	b = append(appendPeer(append(b, ` "`...), e), '"')
	b = appendQuoted(b, ` "`, e.Server)
	b = appendQuoted(b, ` x_forwarded_for:"`, e.ForwardedFor)
	b = appendQuoted(b, ` x_forwarded_proto:"`, e.ForwardedProto)
	b = appendQuoted(b, ` vcap_request_id:"`, e.VcapRequestID)
	micros := e.Took.Microseconds()
	b = appendFraction(appendNumber(append(b, ` response_time:`...), micros/1e6), micros%1e6, 6)
	b = appendQuoted(b, ` gorouter_time:"-" app_id:"`, e.App)
	b = appendQuoted(b, ` app_index:"`, e.Index)
	b = appendQuoted(b, ` instance_id:"`, e.Instance)
	b = appendQuoted(b, ` x_cf_routererror:"`, e.RouterError)
	b = appendIfAny(b, ` upstream:"`, e.Upstream)
	b = appendIfAny(b, ` migration:"`, e.Migration)
	b = appendIfAny(b, ` side:"`, e.Side)
	if string(e.RequestID) != string(e.VcapRequestID) {
		b = appendIfAny(b, ` request_id:"`, e.RequestID)
	}
	b = appendIfAny(b, ` trace_id:"`, e.TraceID)
	return append(b, '\n')
}

func appendRequest(b []byte, e *Entry) []byte {
	b = appendWord(append(b, `] "`...), e.Method)
	b = appendWord(append(b, ' '), e.Path)
	return append(appendWord(append(b, ' '), e.Protocol), `" `...)
}

func appendPeer(b []byte, e *Entry) []byte {
	if isIPv6(e.Peer) {
		b = append(appendText(append(b, '['), e.Peer), ']')
	} else {
		b = appendText(b, e.Peer)
	}
	return strconv.AppendUint(append(b, ':'), uint64(e.Port), 10)
}
