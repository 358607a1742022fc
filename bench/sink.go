//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"
	"time"
)

// A sink is a subscriber that throws its messages away.
//
// Delivering 5,000 messages a second takes nats-server several percent of the load's core. A proxy that is sent
// requests more slowly finds fewer at each waking, and so spends more on each. That is the rig's cost and not the
// table's, so every contender's server delivers as many messages: to graft, or else to a sink. The sink is emptied
// between slices, when no load runs, so that it adds no cost of its own to the contender that graft is held against.
type sink struct {
	conn net.Conn
	room []byte
}

func newSink(ctx context.Context, address, subject string) (*sink, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	s := &sink{conn, make([]byte, 1<<20)}
	_, err = fmt.Fprintf(conn, "CONNECT {\"verbose\":false}\r\nSUB %s 1\r\n", subject)
	if err = errors.Join(err, sleepThrough(conn.(*net.TCPConn), len(s.room)/2)); err != nil {
		conn.Close()
		return nil, err
	}
	return s, nil
}

// sleepThrough lets so many bytes gather in a socket without waking this process, which shares the load's core.
func sleepThrough(conn *net.TCPConn, size int) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	controlErr := raw.Control(func(fd uintptr) { err = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVLOWAT, size) })
	return errors.Join(controlErr, err)
}

// empty reads what has arrived. It fails if the server has dropped the sink.
func (s *sink) empty() error {
	for {
		_ = s.conn.SetReadDeadline(time.Now().Add(200 * time.Microsecond))
		n, err := s.conn.Read(s.room)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			return nil
		}
		if err == nil && bytes.Contains(s.room[:n], []byte("PING\r\n")) {
			_, err = s.conn.Write([]byte("PONG\r\n"))
		}
		if err != nil {
			return fmt.Errorf("the sink: %w", err)
		}
	}
}
