package load

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"strconv"
	"syscall"
)

// Kind is how a request ended.
type Kind uint8

// The kinds. All but Right are failures.
const (
	Right    Kind = iota
	Unsent        // the generator could not send it in time
	TimedOut      // no whole reply came in time
	Broken        // the connection failed, or the reply was not HTTP
	Wrong         // the status or the body was not what was expected
	kinds
)

// The causes of unsent requests.
const (
	causeLate  = "not sent in time"
	CauseFiles = "out of open files"
	CausePorts = "out of local ports"
)

type outcome struct {
	kind   Kind
	cause  string
	resent bool
}

func (g *Generator) judge(req *Request, status int, found bool) outcome {
	right := status < 400 || status < 500 && status == req.Status
	if len(g.Statuses) > 0 {
		right = slices.Contains(g.Statuses, status)
	}
	switch {
	case !right:
		return outcome{kind: Wrong, cause: "status " + strconv.Itoa(status)}
	case !found:
		return outcome{kind: Wrong, cause: "expected text missing"}
	}
	return outcome{}
}

func failure(err error) outcome {
	var errno syscall.Errno
	var op *net.OpError
	switch errors.As(err, &errno); {
	case errors.Is(err, os.ErrDeadlineExceeded), errors.Is(err, context.DeadlineExceeded):
		return outcome{kind: TimedOut, cause: "timed out"}
	case errno == syscall.EMFILE, errno == syscall.ENFILE:
		return outcome{kind: Unsent, cause: CauseFiles}
	case errno == syscall.EADDRNOTAVAIL:
		return outcome{kind: Unsent, cause: CausePorts}
	case errno != 0:
		err = errno
	case errors.Is(err, io.EOF):
		return outcome{kind: Broken, cause: "closed with no reply"}
	case errors.Is(err, io.ErrUnexpectedEOF):
		return outcome{kind: Broken, cause: "reply cut short"}
	case errors.As(err, &op):
		err = op.Err // without the ports, which would make every cause a new one
	}
	return outcome{kind: Broken, cause: err.Error()}
}

// finder measures a body that comes in pieces, and looks for a text in it.
type finder struct {
	text, tail []byte
	found      bool
	size       int64
}

func (f *finder) reset() { f.tail, f.found, f.size = f.tail[:0], len(f.text) == 0, 0 }

func (f *finder) feed(piece []byte) {
	if f.size += int64(len(piece)); f.found {
		return
	}
	keep := len(f.text) - 1
	f.tail = append(f.tail, piece[:min(len(piece), keep)]...)
	f.found = bytes.Contains(f.tail, f.text) || bytes.Contains(piece, f.text)
	if len(piece) < keep {
		piece = f.tail
	}
	f.tail = append(f.tail[:0], piece[max(len(piece)-keep, 0):]...)
}
