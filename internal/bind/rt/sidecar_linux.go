package rt

import (
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"sync"
	"syscall"
	"time"
)

// A sidecar that a host starts inherits these, and holds a lock on the second for as long as it lives.
const (
	doorDescriptor = 3
	lockDescriptor = 4
)

const (
	fingerprintLength = 32
	helloLength       = fingerprintLength + 8 + 1 // fingerprint, owner, whether to fork that owner
	maxChannels       = 1 << 16
)

const (
	closePatience = 100 * time.Millisecond // for channels to close, since a function may never return
	acceptPause   = 10 * time.Millisecond  // when there are no descriptors to spare
)

// sidecar serves hosts in other processes. A host opens a channel for each call that it makes at once, by sending a hello
// through a door with four descriptors: a socket whose closing tells of death, shared memory, and a bell for each end.
type sidecar struct {
	library *Library
	crowd   crowd

	mu       sync.Mutex
	hosts    map[uint64]*host
	channels int
}

// host is a process. Its handles are released when its last channel closes.
type host struct {
	*owner
	id       uint64
	channels int
}

// Main is the sidecar's program.
func (l *Library) Main() {
	flags := flag.NewFlagSet(l.Name+"-sidecar", flag.ExitOnError)
	folder := flags.String("listen", "", "serve the hosts whose GRAFT_SIDECAR is this `folder`")
	group := flags.Bool("group", false, "let in the socket's group, as well as its owner")
	inherited := flags.Bool("inherited", false, "serve the host that started this process; for the binding's own use")
	watch := flags.String("watch", "", "shadow the calls of the host that started this process; for the binding's own use")
	_ = flags.Parse(os.Args[1:])

	s := &sidecar{library: l, hosts: map[uint64]*host{}}
	s.crowd.init()
	// Go would end at a write to a broken stderr, whose reader may be a script that started the host long ago.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	var err error
	if *inherited || *watch != "" {
		syscall.CloseOnExec(doorDescriptor)
		syscall.CloseOnExec(lockDescriptor)
	}
	switch {
	case *watch != "":
		err = l.watchInherited(*watch)
	case *inherited:
		err = s.serveDoor(doorDescriptor) // which ends with the last host
		for began := time.Now(); s.crowd.open.Load() > 0 && time.Since(began) < closePatience; {
			time.Sleep(time.Millisecond)
		}
	case *folder != "" && flags.NArg() == 0:
		err = s.listen(filepath.Join(*folder, l.Name+".sock"), *group)
	default:
		flags.Usage()
		os.Exit(2)
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", flags.Name(), err)
		os.Exit(1)
	}
}

// polled hands a descriptor to Go's poller.
func polled(descriptor int) (*os.File, syscall.RawConn) {
	_ = syscall.SetNonblock(descriptor, true)
	file := os.NewFile(uintptr(descriptor), "")
	raw, _ := file.SyscallConn() // fails only for a nil file
	return file, raw
}

func (s *sidecar) listen(path string, group bool) error {
	address := &syscall.SockaddrUnix{Name: path}
	descriptor, err := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_SEQPACKET|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	switch err := syscall.Connect(descriptor, address); {
	case err == nil:
		return fmt.Errorf("another sidecar is serving %s", path)
	case errors.Is(err, syscall.EINVAL):
		return fmt.Errorf("%s is longer than the 107 bytes that a socket's path may have", path)
	case errors.Is(err, syscall.ECONNREFUSED):
		if info, err := os.Lstat(path); err == nil && info.Mode().Type() == os.ModeSocket {
			_ = os.Remove(path) // left by a sidecar that was killed
		}
	}
	mode := os.FileMode(0o600)
	if group {
		mode = 0o660
	}
	stops := make(chan os.Signal, 1)
	signal.Notify(stops, syscall.SIGINT, syscall.SIGTERM)
	if err := syscall.Bind(descriptor, address); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	defer os.Remove(path)
	// Nobody can connect before listen, so the mode is in time.
	if err := errors.Join(os.Chmod(path, mode), syscall.Listen(descriptor, 4096)); err != nil {
		return err
	}
	go s.accept(descriptor)
	fmt.Fprintf(os.Stderr, "%s-sidecar: serving %s\n", s.library.Name, path)
	<-stops
	return nil
}

func (s *sidecar) accept(listener int) {
	for {
		if door, _, err := syscall.Accept4(listener, syscall.SOCK_CLOEXEC); err == nil {
			go func() { _ = s.serveDoor(door) }()
		} else {
			time.Sleep(acceptPause)
		}
	}
}

func (s *sidecar) serveDoor(descriptor int) error {
	door, raw := polled(descriptor)
	defer door.Close()
	control := make([]byte, syscall.CmsgSpace(4*4))
	for {
		var n, controlLength int
		var failure error
		hello := make([]byte, helloLength)
		err := raw.Read(func(descriptor uintptr) bool {
			n, controlLength, _, _, failure = syscall.Recvmsg(int(descriptor), hello, control, syscall.MSG_CMSG_CLOEXEC)
			return !errors.Is(failure, syscall.EAGAIN)
		})
		if err = errors.Join(err, failure); err != nil || n == 0 {
			return err
		}
		var descriptors []int
		if messages, _ := syscall.ParseSocketControlMessage(control[:controlLength]); len(messages) == 1 {
			descriptors, _ = syscall.ParseUnixRights(&messages[0])
		}
		if n == helloLength && len(descriptors) == 4 {
			go s.serveChannel(hello, descriptors[0], descriptors[1], descriptors[2], descriptors[3])
			continue
		}
		for _, d := range descriptors { // as when this process has run out of them
			_ = syscall.Close(d)
		}
	}
}

// serveChannel answers a hello with the host's id, or with 0 and the reason, and serves until the host closes the socket.
func (s *sidecar) serveChannel(hello []byte, socketDescriptor, memory, bell, hostsBell int) {
	socket, _ := polled(socketDescriptor)
	defer socket.Close()
	ch, err := openChannel(memory, bell, hostsBell, &s.crowd)
	var h *host
	if err == nil {
		h, err = s.admit(hello)
	}
	if err != nil {
		ch.close()
		_, _ = socket.Write(append(make([]byte, 8), err.Error()...))
		return
	}
	defer s.dismiss(h)
	ch.header.handles.Store(uint32(h.live.Load()))
	s.crowd.open.Add(1)
	go func() {
		defer s.crowd.open.Add(-1)
		// A function that ends the goroutine leaves no reply, so the host has to be told as of a death.
		defer socket.Close()
		defer ch.close()
		ch.serve(&Call{library: s.library, owner: h.owner})
	}()
	_, _ = socket.Write(binary.LittleEndian.AppendUint64(nil, h.id))
	_, _ = socket.Read(hello) // the host sends nothing more
	_ = ch.bell.Close()
}

func (s *sidecar) admit(hello []byte) (*host, error) {
	if theirs := string(hello[:fingerprintLength]); theirs != s.library.Fingerprint {
		return nil, fmt.Errorf("the sidecar has the fingerprint %s and this binding has %q: install both from one run of graft bind",
			s.library.Fingerprint, theirs)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.channels >= maxChannels {
		return nil, fmt.Errorf("the sidecar has %d channels open, which is the limit", maxChannels)
	}
	h := s.hosts[binary.LittleEndian.Uint64(hello[fingerprintLength:])]
	switch {
	case h == nil:
		h = &host{owner: newOwner(), id: lastHandle.Add(1)}
	case hello[helloLength-1] != 0:
		h = &host{owner: h.fork(), id: lastHandle.Add(1)}
	}
	s.hosts[h.id] = h
	h.channels++
	s.channels++
	return h, nil
}

func (s *sidecar) dismiss(h *host) {
	s.mu.Lock()
	s.channels--
	h.channels--
	gone := h.channels == 0
	if gone {
		delete(s.hosts, h.id)
	}
	s.mu.Unlock()
	if gone {
		h.close()
	}
}
