package sock

import (
	"errors"
	"net/netip"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Dial connects over TCP. If it has to wait, it first shows the connection to begun, which may Interrupt it.
func Dial(address netip.AddrPort, timeout time.Duration, begun func(*Conn)) (*Conn, error) {
	ip, port := address.Addr().Unmap(), int(address.Port())
	if ip.Is4() {
		return dial(unix.AF_INET, &unix.SockaddrInet4{Addr: ip.As4(), Port: port}, timeout, begun)
	}
	return dial(unix.AF_INET6, &unix.SockaddrInet6{Addr: ip.As16(), Port: port}, timeout, begun)
}

// DialUnix connects to a Unix socket.
func DialUnix(path string, timeout time.Duration) (*Conn, error) {
	// A full backlog fails at once here and cannot be polled, where TCP would try again by itself.
	deadline := Now() + timeout
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		c, err := dial(unix.AF_UNIX, &unix.SockaddrUnix{Name: path}, timeout, func(*Conn) {})
		if !errors.Is(err, unix.EAGAIN) || Now()+pause > deadline {
			return c, err
		}
		time.Sleep(pause)
	}
}

func dial(family int, address unix.Sockaddr, timeout time.Duration, begun func(*Conn)) (*Conn, error) {
	fd, err := socket(family)
	if err != nil {
		return nil, os.NewSyscallError("socket", err)
	}
	if family != unix.AF_UNIX {
		tune(fd, addrPort(address).Addr())
	}
	switch err := unix.Connect(fd, address); {
	case err == nil:
		return adopt(fd, true)
	case !errors.Is(err, unix.EINPROGRESS) && !errors.Is(err, unix.EINTR):
		_ = unix.Close(fd)
		return nil, os.NewSyscallError("connect", err)
	}
	c, err := adopt(fd, false)
	if err != nil {
		return nil, err
	}
	begun(c)
	if err := c.awaitConnect(addrPort(address), timeout); err != nil {
		_ = c.Close()
		return nil, os.NewSyscallError("connect", err)
	}
	return c, nil
}

func (c *Conn) awaitConnect(to netip.AddrPort, timeout time.Duration) error {
	c.SetBudget(timeout)
	if _, err := c.begin(&c.out, true); err != nil {
		return err
	}
	code, err := unix.GetsockoptInt(c.fd, unix.SOL_SOCKET, unix.SO_ERROR)
	// With nothing listening on a local port in the range that the kernel hands out, a socket can connect to itself.
	if local, _ := unix.Getsockname(c.fd); code == 0 && to.IsValid() && addrPort(local) == to {
		code = int(unix.ECONNREFUSED)
	}
	c.end(&c.out, 0, false)
	c.SetTimeout(0)
	if err == nil && code != 0 {
		return unix.Errno(code)
	}
	return err
}

func addrPort(sa unix.Sockaddr) netip.AddrPort {
	switch sa := sa.(type) {
	case *unix.SockaddrInet4:
		return netip.AddrPortFrom(netip.AddrFrom4(sa.Addr), uint16(sa.Port))
	case *unix.SockaddrInet6:
		return netip.AddrPortFrom(netip.AddrFrom16(sa.Addr).Unmap(), uint16(sa.Port))
	}
	return netip.AddrPort{}
}
