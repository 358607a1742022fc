package sock

import (
	"encoding/binary"
	"net/netip"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The calls on the path of every request are raw: none can block, so the scheduler need not be told of them, and
// its monitor thread is not woken for them.
//
// They are also shallow. The kernel leaves the processor unable to predict returns, so each function that is under way
// during a system call costs a misprediction, and a request has four. receive and send are small enough to be inlined.

func receive(fd int, p []byte, flags int) (int, unix.Errno) {
	return transfer(unix.SYS_RECVFROM, fd, p, flags)
}

func send(fd int, p []byte, flags int) (int, unix.Errno) {
	return transfer(unix.SYS_SENDTO, fd, p, flags)
}

// sendFlags returns the flags of a write. more says that another follows at once.
func sendFlags(more bool) int {
	if more {
		return unix.MSG_NOSIGNAL | unix.MSG_MORE
	}
	return unix.MSG_NOSIGNAL
}

func sendParts(fd int, parts *[3][]byte, flags int) (int, unix.Errno) {
	if len(parts[1])+len(parts[2]) == 0 {
		return send(fd, parts[0], flags)
	}
	var vectors [3]unix.Iovec
	for i, part := range parts {
		vectors[i].Base = unsafe.SliceData(part)
		vectors[i].SetLen(len(part))
	}
	header := unix.Msghdr{Iov: &vectors[0]}
	header.SetIovlen(len(vectors))
	return result(unix.RawSyscall(unix.SYS_SENDMSG, uintptr(fd), uintptr(unsafe.Pointer(&header)), uintptr(flags)))
}

func result(n, _ uintptr, errno unix.Errno) (int, unix.Errno) {
	if errno != 0 {
		return 0, errno
	}
	return int(n), 0
}

func closeSocket(fd int) { _, _, _ = unix.RawSyscall(unix.SYS_CLOSE, uintptr(fd), 0, 0) }

func unsent(fd int) int {
	n, _ := unix.IoctlGetInt(fd, unix.SIOCOUTQ)
	return n
}

// uncongested gives a socket on the loopback interface the plainest congestion control, which every kernel has and allows.
// There is no network there to model, and a default such as BBR would still do so for each packet, and pace them.
func uncongested(fd int) {
	_ = unix.SetsockoptString(fd, unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno")
}

func socket(family int) (int, error) {
	return unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
}

// accept returns the next connection, which has inherited the listener's options.
func accept(listener int) (fd int, peer netip.AddrPort, errno unix.Errno) {
	var raw unix.RawSockaddrAny
	size := uint32(unix.SizeofSockaddrAny)
	fd, errno = result(unix.RawSyscall6(unix.SYS_ACCEPT4, uintptr(listener), uintptr(unsafe.Pointer(&raw)),
		uintptr(unsafe.Pointer(&size)), unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0, 0))
	port := binary.BigEndian.Uint16((*[4]byte)(unsafe.Pointer(&raw))[2:]) // in the same place in both families
	switch raw.Addr.Family {
	case unix.AF_INET:
		peer = netip.AddrPortFrom(netip.AddrFrom4((*unix.RawSockaddrInet4)(unsafe.Pointer(&raw)).Addr), port)
	case unix.AF_INET6:
		peer = netip.AddrPortFrom(netip.AddrFrom16((*unix.RawSockaddrInet6)(unsafe.Pointer(&raw)).Addr).Unmap(), port)
	}
	return fd, peer, errno
}

// start nests an epoll instance in the runtime's own, so that the poller sleeps as any goroutine does and holds
// no thread.
func (p *poller) start() (err error) {
	if p.fd, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err != nil {
		return os.NewSyscallError("epoll_create1", err)
	}
	if err := unix.SetNonblock(p.fd, true); err != nil {
		_ = unix.Close(p.fd)
		return os.NewSyscallError("fcntl", err)
	}
	raw, err := os.NewFile(uintptr(p.fd), "epoll").SyscallConn()
	if err != nil {
		return err
	}
	go func() {
		raws, events := new([eventBatch]unix.EpollEvent), new([eventBatch]event)
		err := raw.Read(func(uintptr) bool {
			p.drain(raws, events)
			return false
		})
		panic("sock: the poller stopped: " + err.Error())
	}()
	return nil
}

// maxStint is for how long a busy poller goes on before it rests. Only then does a single processor look at the runtime's own
// sockets, such as the admin port and Redis.
const maxStint = time.Millisecond

// drain delivers events until any that are left are sure to wake the poller again.
func (p *poller) drain(raws *[eventBatch]unix.EpollEvent, room *[eventBatch]event) {
	const ended = unix.EPOLLHUP | unix.EPOLLERR
	for began := time.Duration(0); ; {
		n, errno := result(unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(p.fd), uintptr(unsafe.Pointer(raws)), eventBatch, 0, 0, 0))
		events, now := room[:0], Now()
		if began == 0 {
			began = now
		}
		for _, e := range raws[:n] {
			if c := p.find(int(e.Fd)); c != nil && c.serial == uint32(e.Pad) {
				events = append(events, event{
					conn:     c,
					readable: e.Events&(unix.EPOLLIN|unix.EPOLLRDHUP|ended) != 0,
					writable: e.Events&(unix.EPOLLOUT|ended) != 0,
					marked:   e.Events&(unix.EPOLLRDHUP|unix.EPOLLPRI|ended) != 0,
					broken:   e.Events&unix.EPOLLERR != 0,
				})
			}
		}
		p.deliver(events, now)
		if errno != unix.EINTR && n < eventBatch && (n < minBatch || now-began > maxStint) {
			return
		}
	}
}

func (p *poller) watch(c *Conn) error {
	e := unix.EpollEvent{
		Events: unix.EPOLLIN | unix.EPOLLOUT | unix.EPOLLRDHUP | unix.EPOLLPRI | unix.EPOLLET,
		Fd:     int32(c.fd),
		Pad:    int32(c.serial),
	}
	_, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_CTL, uintptr(p.fd), unix.EPOLL_CTL_ADD, uintptr(c.fd), uintptr(unsafe.Pointer(&e)), 0, 0)
	return failure("epoll_ctl", errno)
}

func (p *poller) unwatch(fd int) { _ = unix.EpollCtl(p.fd, unix.EPOLL_CTL_DEL, fd, nil) }
