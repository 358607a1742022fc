package main

import (
	"net"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// socket is a listening socket that can pass from one process to the next. Its JSON form is read by a later graft.
//
// It is held as a bare descriptor. An os.File would join the runtime's poller, and be woken for every connection.
type socket struct {
	Admin bool `json:"admin,omitempty"`
	// Asked is the address in the configuration, which may be empty or have port 0.
	Asked string `json:"asked"`
	Bound string `json:"bound"`
	FD    int    `json:"fd"`
}

// sockets are the listening sockets of this process.
type sockets struct {
	inherited []socket // and not yet asked for
	held      []socket
}

// listen takes over the inherited socket for an address, or else calls bind. Equal addresses, as with port 0, get their
// sockets in the order in which they got them before.
func (s *sockets) listen(admin bool, address string, bind func() (net.Listener, error)) (net.Listener, error) {
	i := slices.IndexFunc(s.inherited, func(old socket) bool { return old.Admin == admin && old.Asked == address })
	if i < 0 {
		i = slices.IndexFunc(s.inherited, func(old socket) bool { return old.Bound == address })
	}
	if i >= 0 {
		file := os.NewFile(uintptr(s.inherited[i].FD), address)
		defer file.Close()
		s.inherited = slices.Delete(s.inherited, i, i+1)
		bind = func() (net.Listener, error) { return net.FileListener(file) }
	}
	l, err := bind()
	if err != nil {
		return nil, err
	}
	fd, err := duplicate(l.(syscall.Conn))
	if err != nil {
		_ = l.Close()
		return nil, err
	}
	s.held = append(s.held, socket{admin, address, l.Addr().String(), fd})
	return l, nil
}

// listenForClients is gateway.Environment.Listen.
func (s *sockets) listenForClients(network, address string) (net.Listener, error) {
	return s.listen(false, address, func() (net.Listener, error) { return net.Listen(network, address) })
}

func duplicate(c syscall.Conn) (fd int, err error) {
	raw, err := c.SyscallConn()
	if err != nil {
		return 0, err
	}
	if err := raw.Control(func(old uintptr) { fd, err = unix.FcntlInt(old, unix.F_DUPFD_CLOEXEC, 0) }); err != nil {
		return 0, err
	}
	return fd, os.NewSyscallError("dup", err)
}

// closeAll closes the sockets in a list. One that stayed open would queue connections that no process accepts.
func closeAll(list *[]socket) {
	for _, s := range *list {
		_ = syscall.Close(s.FD)
	}
	*list = nil
}
