package upstream

import (
	"errors"
	"fmt"
	"os"
)

// Fault says what went wrong with a call. The client's status, the log and the counts all derive from it.
type Fault uint8

// The faults.
const (
	Unreachable Fault = iota // no server took a connection
	Busy                     // a limit of graft's own was met: the upstream's, or that on open files
	Silent                   // the server said nothing for too long
	Broken                   // the server closed, reset, or sent something other than HTTP
	Caller                   // the request's body could not be read, or its sender left
)

// Failure is a call that got no whole response.
type Failure struct {
	Fault Fault
	// Sent means that a server may have seen the request. If not, any request can be sent elsewhere.
	Sent bool
	// Handshake means that TLS could not be set up, for the reason in Err.
	Handshake bool
	// Server is the last one tried, if any was.
	Server string
	Err    error
}

func (f *Failure) Error() string {
	if f.Server == "" {
		return f.Err.Error()
	}
	return fmt.Sprintf("%s: %v", f.Server, f.Err)
}

func (f *Failure) Unwrap() error { return f.Err }

var (
	errQueueFull       = errors.New("all connections are in use and the queue for them is full")
	errNoServers       = errors.New("there is no server")
	errTooManyRequests = errors.New("max_requests are in flight")
	errNoHTTP2         = errors.New("the server does not speak HTTP/2")
	errQueueSlow       = errors.New("no connection came free in time")
	errCanceled        = errors.New("the client left")
	errNoAnswer        = errors.New("closed the connection without answering")
	errUnasked101      = errors.New("switched protocols without being asked")
	errBadStatus       = errors.New("malformed status")
	errOnlyHTTP1       = errors.New("the server chose HTTP/1.1")
	errManyInterim     = errors.New("too many interim responses")
)

func timedOut(err error) bool { return errors.Is(err, os.ErrDeadlineExceeded) }
