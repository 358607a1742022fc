package gateway

import (
	"errors"
	"io"

	"graft/internal/message"
	"graft/internal/sock"
)

// tunnel is phase 7 after a 101: bytes pass both ways until both have ended. The end of one direction is passed on
// as such, and the other stays open.
func (x *exchange) tunnel() error {
	x.client.Respond(&x.call.Response, true)
	x.status = x.call.Response.Status
	if err := x.client.Flush(); err != nil {
		return err
	}
	server, caller := x.call.Upgraded(), x.client.Socket()
	x.call.SetTimeout(x.plan.Timeouts.Stream)
	x.client.SetTimeout(x.plan.Timeouts.Stream)

	inbound, done := x.client.Upgraded(), make(chan struct{})
	go func() {
		defer close(done)
		if _, readErr, _ := pump(server, inbound); readErr != nil {
			server.Interrupt(readErr)
		}
	}()
	var readErr, writeErr error
	x.size, readErr, writeErr = pump(caller, &x.call)
	err := errors.Join(readErr, writeErr)
	if err != nil {
		caller.Interrupt(err)
		server.Interrupt(err)
	} else {
		// A client that neither sends nor closes once the server has finished is not waited for as a live stream is.
		x.client.SetTimeout(x.plan.Timeouts.Client)
	}
	<-done
	x.whole = err == nil
	return err
}

func pump(to *sock.Conn, from message.Source) (size int64, readErr, writeErr error) {
	for {
		piece, err := from.Next()
		if errors.Is(err, io.EOF) {
			to.CloseWrite()
			return size, nil, nil
		} else if err != nil {
			return size, err, nil
		}
		if _, err := to.Write(piece); err != nil {
			return size, nil, err
		}
		size += int64(len(piece))
	}
}
