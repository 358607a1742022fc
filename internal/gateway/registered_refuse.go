package gateway

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"

	"graft/internal/message"
	"graft/internal/upstream"
)

// routerError is an answer of the router's own, in Gorouter's terms. Clients match its code and status.
type routerError struct {
	status       int
	code, text   string
	cacheControl string
}

const (
	notCached       = "no-cache, no-store"
	endpointFailure = "endpoint_failure"
	headTooLarge    = "max-request-size-exceeded"
)

var (
	emptyHost = routerError{http.StatusBadRequest, "empty_host", "The request names no host.", "public,max-age=2"}

	invalidAppPin = routerError{
		http.StatusBadRequest, "invalid_cf_app_instance_header", "X-CF-App-Instance must be GUID:INDEX.", notCached,
	}
	invalidProcessPin = routerError{
		http.StatusBadRequest, "invalid_cf_process_instance_header", "X-CF-Process-Instance must be GUID or GUID:INDEX.", notCached,
	}
)

// The statuses for TLS to an endpoint, which no RFC has.
const (
	statusCertificateRequired = 496
	statusHandshakeFailed     = 525
	statusInvalidCertificate  = 526
)

var routerReasons = map[int]string{
	statusCertificateRequired: "SSL Certificate Required",
	statusHandshakeFailed:     "SSL Handshake Failed",
	statusInvalidCertificate:  "Invalid SSL Certificate",
}

func (x *exchange) unknownRoute(pin *pin) routerError {
	if pin != nil {
		return routerError{http.StatusBadRequest, "unknown_route", "The route has no such instance.", notCached}
	}
	return routerError{http.StatusNotFound, "unknown_route", fmt.Sprintf("Requested route ('%s') does not exist.", x.request.Host), notCached}
}

// unprotected is the answer of a refused route: that of a Gorouter with route services off.
func unprotected(upgrade bool) routerError {
	e := routerError{status: http.StatusBadGateway, code: "route_service_unsupported", text: "The route asks for protection that this router does not enforce."}
	if upgrade {
		e.status = http.StatusServiceUnavailable
	}
	return e
}

// refuseEndpointFailure answers a request that no endpoint did. The cause goes to the log, never to the client.
func (x *exchange) refuseEndpointFailure(f *upstream.Failure) {
	e := routerError{status: http.StatusBadGateway, code: endpointFailure, text: "Registered endpoint failed to handle the request."}
	switch {
	case f.Fault == upstream.Caller:
		x.registered.routerError = endpointFailure
		x.refuseMalformed(f.Err)
		return
	case f.Fault == upstream.Busy:
		e = routerError{status: http.StatusServiceUnavailable, code: "Connection Limit Reached", text: "Each endpoint of the route is busy."}
	case errors.As(f.Err, new(x509.HostnameError)):
		e.status = http.StatusServiceUnavailable
	case errors.As(f.Err, new(*tls.CertificateVerificationError)):
		e.status = statusInvalidCertificate
	case certificateRefused(f.Err):
		e.status = statusCertificateRequired
	case f.Handshake:
		e.status = statusHandshakeFailed
	}
	x.refuseAsRouter(e)
}

// certificateRefused reports whether a server sent an alert about graft's certificate. In TLS 1.3 that comes after the
// handshake, and crypto/tls gives it no type.
func certificateRefused(err error) bool {
	var alert *net.OpError
	return errors.As(err, &alert) && alert.Op == "remote error" && strings.Contains(alert.Err.Error(), "certificate")
}

func (x *exchange) refuseAsRouter(e routerError) {
	reason := cmp.Or(routerReasons[e.status], http.StatusText(e.status))
	more := []message.Field{
		field("X-Content-Type-Options", "nosniff"), field(cfRouterError, e.code), field(vcapRequestID, string(x.registered.requestID)),
	}
	if e.cacheControl != "" {
		more = append(more, field("Cache-Control", e.cacheControl))
	}
	x.registered.routerError = e.code
	x.respondOwn(e.status, reason, fmt.Appendf(nil, "%d %s: %s\n", e.status, reason, e.text), !x.upload.Read(), more)
}
