package sock

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// Listener accepts TCP connections.
type Listener struct {
	conn    *Conn
	address net.Addr
}

// Listen binds a "host:port" address with listen, or with net.Listen if that is nil. It works on a copy of the socket, and
// closes what listen returned.
func Listen(address string, listen func(network, address string) (net.Listener, error)) (*Listener, error) {
	if listen == nil {
		listen = net.Listen
	}
	bound, err := listen("tcp", address)
	if err != nil {
		return nil, err
	}
	defer bound.Close()
	socket, ok := bound.(syscall.Conn)
	if !ok {
		return nil, fmt.Errorf("listen %s: a %T has no socket", address, bound)
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return nil, err
	}
	var fd int
	if err := raw.Control(func(old uintptr) { fd, err = unix.FcntlInt(old, unix.F_DUPFD_CLOEXEC, 0) }); err != nil {
		return nil, err
	}
	if err != nil {
		return nil, os.NewSyscallError("dup", err)
	}
	local, _ := unix.Getsockname(fd)
	tune(fd, addrPort(local).Addr()) // connections inherit this, which saves system calls on each
	conn, err := adopt(fd, false)
	if err != nil {
		return nil, err
	}
	return &Listener{conn, bound.Addr()}, nil
}

// Address returns the bound "host:port".
func (l *Listener) Address() string { return l.address.String() }

// Accept waits for a connection.
func (l *Listener) Accept() (*Conn, error) {
	for {
		if _, err := l.conn.begin(&l.conn.in, true); err != nil {
			return nil, err
		}
		fd, peer, errno := accept(l.conn.fd)
		l.conn.end(&l.conn.in, errno, false)
		if errno == 0 {
			c, err := adopt(fd, true)
			if err == nil {
				c.peer = peer
			}
			return c, err
		}
		if err := failure("accept", errno); err != nil && errno != unix.ECONNABORTED {
			return nil, err
		}
	}
}

// Drain makes Accept return the connections that are already queued, which Close would reset, and then
// os.ErrDeadlineExceeded.
func (l *Listener) Drain() {
	l.conn.notify(event{readable: true}, 0)
	l.conn.Expire()
}

// Close releases the address, unless another process has it too.
func (l *Listener) Close() error {
	l.conn.control(l.conn.poller.unwatch) // a close alone does that only for a socket's last descriptor
	return l.conn.Close()
}

// tune sets the options of a TCP socket that listens at, or connects to, ip. It works without them, so failures are passed over.
func tune(fd int, ip netip.Addr) {
	if ip.IsLoopback() {
		uncongested(fd)
	}
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1)
}
