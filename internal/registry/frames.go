package registry

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"strconv"
)

// What a NATS server sends (https://docs.nats.io/reference/reference-protocols/nats-protocol).
//
// The package reads this itself, since nats.go allocates a copy of each message and hands it to another goroutine. With a
// large table, that and collecting the garbage cost several times as much as all the rest of a refresh.
type frameKind uint8

const (
	frameInfo frameKind = iota
	frameMessage
	framePing
	framePong
	frameOK
	frameError
)

// frame's bytes last until the next is read.
type frame struct {
	kind           frameKind
	subject, reply []byte
	// payload is also the JSON of an INFO and the text of an error. A message's is cut one byte past MaxMessage.
	payload []byte
}

// frameBuffer holds a message of MaxMessage, and is the limit on a line.
const frameBuffer = MaxMessage + 4<<10

// frames reads frames without allocating.
type frames struct {
	in     *bufio.Reader
	line   []byte // of a message, which reading its payload would overwrite
	unread int    // of the last message, with its line end
}

func newFrames(from io.Reader) *frames { return &frames{in: bufio.NewReaderSize(from, frameBuffer)} }

func (r *frames) next() (frame, error) {
	if _, err := r.in.Discard(r.unread); err != nil {
		return frame{}, err
	}
	r.unread = 0
	line, err := r.in.ReadSlice('\n')
	if err != nil {
		return frame{}, err
	}
	verb, rest := cutWord(line)
	switch string(verb) {
	case "MSG":
		return r.message(rest)
	case "PING":
		return frame{kind: framePing}, nil
	case "PONG":
		return frame{kind: framePong}, nil
	case "+OK":
		return frame{kind: frameOK}, nil
	case "INFO":
		return frame{kind: frameInfo, payload: rest}, nil
	case "-ERR":
		return frame{kind: frameError, payload: bytes.Trim(rest, "'\r\n")}, nil
	}
	return frame{}, fmt.Errorf("%.40q is not the protocol of NATS", line)
}

// message reads what follows MSG: SUBJECT SUBSCRIPTION [REPLY] SIZE, and the payload.
func (r *frames) message(line []byte) (f frame, err error) {
	r.line = append(r.line[:0], line...)
	f.kind = frameMessage
	f.subject, line = cutWord(r.line)
	_, line = cutWord(line)
	size, line := cutWord(line)
	if len(line) > 0 {
		f.reply = size
		size, line = cutWord(line)
	}
	n, err := strconv.ParseUint(string(size), 10, 30)
	if err != nil || len(line) > 0 {
		return frame{}, fmt.Errorf("%.40q is not the head of a NATS message", r.line)
	}
	r.unread = int(n) + len("\r\n")
	f.payload, err = r.in.Peek(min(int(n), MaxMessage+1))
	return f, err
}

// cutWord returns the first word, and what follows the space after it.
func cutWord(text []byte) (word, rest []byte) {
	end := 0
	for end < len(text) && text[end] > ' ' {
		end++
	}
	next := end
	for next < len(text) && text[next] <= ' ' {
		next++
	}
	return text[:end], text[next:]
}
