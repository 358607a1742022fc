package sock

import (
	"errors"
	"net/netip"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// macOS is for development, so this file takes the plain way wherever Linux has a quicker one.

func receive(fd int, p []byte, flags int) (int, unix.Errno) {
	n, _, err := unix.Recvfrom(fd, p, flags)
	return result(n, err)
}

func send(fd int, p []byte, _ int) (int, unix.Errno) { return result(unix.Write(fd, p)) }

func sendFlags(bool) int { return 0 }

func sendParts(fd int, parts *[3][]byte, _ int) (int, unix.Errno) {
	return result(unix.Writev(fd, parts[:]))
}

func result(n int, err error) (int, unix.Errno) {
	var errno unix.Errno
	if errors.As(err, &errno) {
		return 0, errno
	}
	return n, 0
}

func closeSocket(fd int) { _ = unix.Close(fd) }

func unsent(fd int) int {
	n, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_NWRITE)
	return n
}

func uncongested(int) {}

func socket(family int) (int, error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return prepare(unix.Socket(family, unix.SOCK_STREAM, 0))
}

func accept(listener int) (int, netip.AddrPort, unix.Errno) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, sa, err := unix.Accept(listener)
	fd, errno := result(prepare(fd, err))
	return fd, addrPort(sa), errno
}

func prepare(fd int, err error) (int, error) {
	if err != nil {
		return 0, err
	}
	unix.CloseOnExec(fd)
	if err := unix.SetNonblock(fd, true); err != nil {
		_ = unix.Close(fd)
		return 0, err
	}
	return fd, nil
}

func (p *poller) start() (err error) {
	if p.fd, err = unix.Kqueue(); err != nil {
		return os.NewSyscallError("kqueue", err)
	}
	go p.run()
	return nil
}

// run reports no connection as broken: an event carries no serial here, and one meant for an earlier user of the
// fd must cost no more than a needless read. A reset is noticed at the next write.
func (p *poller) run() {
	changes, room := make([]unix.Kevent_t, eventBatch), make([]event, eventBatch)
	for {
		n, _ := result(unix.Kevent(p.fd, nil, changes, nil))
		events := room[:0]
		for _, e := range changes[:n] {
			if c := p.find(int(e.Ident)); c != nil {
				events = append(events, event{conn: c, marked: true, readable: e.Filter == unix.EVFILT_READ, writable: e.Filter == unix.EVFILT_WRITE})
			}
		}
		p.deliver(events, Now())
	}
}

func (p *poller) watch(c *Conn) error {
	var changes [2]unix.Kevent_t
	unix.SetKevent(&changes[0], c.fd, unix.EVFILT_READ, unix.EV_ADD|unix.EV_CLEAR)
	unix.SetKevent(&changes[1], c.fd, unix.EVFILT_WRITE, unix.EV_ADD|unix.EV_CLEAR)
	_, err := unix.Kevent(p.fd, changes[:], nil, nil)
	return os.NewSyscallError("kevent", err)
}

// Splice moves nothing: macOS has no such call, so the caller copies.
func Splice(_, _ *Conn, _ int64, _ Flusher) (moved int64, readErr, writeErr error) {
	return 0, nil, nil
}

// unwatch has nothing to do: kqueue forgets a descriptor when it is closed.
func (*poller) unwatch(int) {}

// uring is Linux's way to make many calls at once.
type uring struct{}

func newUring() *uring { return nil }

func (*uring) make([]call) (made int) { return 0 }
