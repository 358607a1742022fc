package gateway

import (
	"net/http"
	"strconv"
	"time"

	"graft/internal/message"
	"graft/internal/upstream"
)

// refuseMalformed answers a request that could not be read, if its client is there to hear.
func (x *exchange) refuseMalformed(err error) {
	switch status, cause := statusOf(err); {
	case status == http.StatusRequestHeaderFieldsTooLarge && x.gateway.registered != nil:
		x.registered.routerError = headTooLarge
		x.refuse(status, cause, true, field(cfRouterError, headTooLarge))
	case status != 0:
		x.refuse(status, cause, true)
	}
}

func (x *exchange) refuseUnrouted() {
	last := !x.upload.Read()
	if allowed := x.plan.Table.Allowed(x.request.Host, &x.path); allowed != "" {
		x.refuse(http.StatusMethodNotAllowed, "no route takes this method", last, field("Allow", allowed))
	} else {
		x.refuse(http.StatusNotFound, "no route takes this request", last)
	}
}

// refuseFailed answers a request that its upstream did not. The cause goes to the log, never to the client.
func (x *exchange) refuseFailed(failure *upstream.Failure) {
	last := !x.upload.Read()
	switch failure.Fault {
	case upstream.Caller:
		x.refuseMalformed(failure.Err)
	case upstream.Busy:
		x.refuse(http.StatusServiceUnavailable, "the service is busy", last)
	case upstream.Silent:
		x.refuse(http.StatusGatewayTimeout, "the service did not answer in time", last)
	default:
		x.refuse(http.StatusBadGateway, "the service did not answer", last)
	}
}

func (x *exchange) refuse(status int, cause string, last bool, more ...message.Field) {
	x.respondOwn(status, http.StatusText(status), []byte("graft: "+cause+"\n"), last, more)
}

// respondOwn sends an answer that graft has made itself.
func (x *exchange) respondOwn(status int, reason string, text []byte, last bool, more []message.Field) {
	head := message.Header{field("Date", time.Now().UTC().Format(http.TimeFormat))}
	if message.Header(more).Get("Content-Type") == nil {
		head = append(head, field("Content-Type", "text/plain; charset=utf-8"))
	}
	head = append(append(head, field("Content-Length", strconv.Itoa(len(text)))), more...)
	resp := &message.Response{Status: status, Reason: []byte(reason), Header: head}
	if x.request.IsHead() {
		text = nil
	}
	resp.Length = int64(len(text))
	x.client.Respond(resp, last)
	x.status, x.size = status, resp.Length
	x.whole = x.client.Write(text) == nil && x.client.End(nil) == nil
}

func field(name, value string) message.Field {
	return message.Field{Name: []byte(name), Value: []byte(value)}
}
