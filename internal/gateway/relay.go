package gateway

import (
	"errors"
	"io"

	"graft/internal/message"
	"graft/internal/migration"
	"graft/internal/upstream"
)

// relay is phase 7. An error from the upstream is an *upstream.Failure, and any other is the client's.
func (x *exchange) relay() error {
	resp := &x.call.Response
	// A server that refuses a request, or closes after answering, does not want the rest of its body (RFC 9112,
	// section 9.5). Any other may have answered early and still be reading.
	unwanted := x.request.Length != 0 && (resp.Status >= 300 || resp.Close)
	if last := unwanted && !x.upload.Read(); x.login.added != nil || x.login.out != nil {
		x.respondToLogin(resp, last)
	} else {
		x.client.Respond(resp, last)
	}
	x.status = resp.Status
	if resp.Length == message.Unknown {
		kind := resp.Header.Get("Content-Type")
		if hasPrefixFold(kind, eventsType) {
			x.dropPair(migration.SkipStream)
			x.call.SetTimeout(x.plan.Timeouts.Stream)
		} else if hasPrefixFold(kind, grpcType) {
			x.call.SetTimeout(x.plan.Timeouts.Stream)
			x.client.SetTimeout(x.plan.Timeouts.Stream)
		}
	}
	if x.pair != nil {
		x.pair.answer().Reset(resp)
	}
	if err := x.copyBody(); err != nil {
		var failure *upstream.Failure
		if errors.As(err, &failure) {
			return x.noted(failure)
		}
		return err
	}
	x.whole = true
	if !unwanted && x.client.ReadsOn() && x.call.ReadsOn() {
		x.upload.Wait()
	}
	return nil
}

// copyBody sends each piece on as soon as no other is at hand, so that a small response is one write and a slow one
// is never held up.
func (x *exchange) copyBody() error {
	if x.login.held != nil {
		if err := x.copyPiece(x.login.held); err != nil {
			return err
		}
	}
	for {
		if !x.call.Ready() {
			if socket := x.client.Socket(); socket != nil && x.pair == nil {
				n, err := x.call.SpliceTo(socket, x.client)
				if x.size += n; err != nil {
					return err
				}
			}
			if err := x.client.Flush(); err != nil {
				return err
			}
		}
		piece, err := x.call.Next()
		switch {
		case err == nil:
		case errors.Is(err, io.EOF):
			if x.pair != nil {
				x.pair.answer().SetTrailer(x.call.Trailer())
			}
			return x.client.End(x.call.Trailer())
		default:
			_ = x.client.Flush() // the client gets as much as the server sent, and then the same sudden end
			return err
		}
		if err := x.copyPiece(piece); err != nil {
			return err
		}
	}
}

func (x *exchange) copyPiece(piece []byte) error {
	if x.pair != nil && !x.pair.keep(x.pair.answer(), piece) {
		x.dropPair(migration.SkipMemory)
	}
	err := x.client.Write(piece)
	if err == nil {
		x.size += int64(len(piece))
	}
	return err
}

// The media types of streams that may be silent for long.
const (
	eventsType = "text/event-stream"
	grpcType   = "application/grpc"
)

func hasPrefixFold(text []byte, prefix string) bool {
	return message.EqualFold(text[:min(len(text), len(prefix))], prefix)
}
