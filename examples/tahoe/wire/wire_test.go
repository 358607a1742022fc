package wire

import (
	"errors"
	"net"
	"testing"
)

type pipes struct{ net.Listener }

func (pipes) Accept() (net.Conn, error) {
	c, _ := net.Pipe()
	return c, nil
}

func TestAConnectionWaitsForRoom(t *testing.T) {
	done := make(chan struct{})
	l := listener{pipes{}, make(chan struct{}, 1), done}
	first, err := l.Accept()
	if err != nil {
		t.Fatal(err)
	}
	first.Close()
	if _, err := l.Accept(); err != nil {
		t.Fatal(err)
	}
	first.Close() // which must not make room again
	close(done)
	if _, err := l.Accept(); !errors.Is(err, net.ErrClosed) {
		t.Errorf("got %v with no room", err)
	}
}
