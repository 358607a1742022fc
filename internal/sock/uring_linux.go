package sock

import (
	"os"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// From linux/io_uring.h.
const (
	uringSubmitAll = 1 << 7 // IORING_SETUP_SUBMIT_ALL, which kernels before 5.18 refuse
	uringGetEvents = 1      // IORING_ENTER_GETEVENTS
	uringSend      = 26     // IORING_OP_SEND
	uringReceive   = 27     // IORING_OP_RECV
	uringEntriesAt = 1 << 28
)

type uringParams struct {
	submissions, completions, flags uint32
	_                               [7]uint32
	// Where each queue's parts are in the shared memory.
	submit struct {
		head, tail uint32
		_          [4]uint32
		order      uint32
		_          [3]uint32
	}
	complete struct {
		head, tail uint32
		_          [3]uint32
		entries    uint32
		_          [4]uint32
	}
}

type submission struct {
	opcode        uint8
	_             [3]byte
	fd            int32
	_, address    uint64
	length, flags uint32
	index         uint64
	_             [3]uint64
}

type completion struct {
	index  uint64
	result int32
	_      uint32
}

// uring makes many calls for the price of one entry into the kernel. It uses io_uring for nothing else: no call waits, so
// each is over by the time that the kernel returns, and no buffer or descriptor is left with it.
type uring struct {
	mu                      sync.Mutex
	fd                      int
	queues, entries         []byte // shared with the kernel
	submissions             *[maxCalls]submission
	completions             *[2 * maxCalls]completion
	submitted, taken        *uint32 // counts of submissions
	completed, acknowledged *uint32 // counts of completions
}

// newUring returns nil if io_uring is turned off, missing, forbidden, or not as described above.
func newUring() *uring {
	if os.Getenv("GRAFT_IO_URING") == "off" {
		return nil
	}
	p := uringParams{flags: uringSubmitAll}
	fd, errno := result(unix.Syscall(unix.SYS_IO_URING_SETUP, maxCalls, uintptr(unsafe.Pointer(&p)), 0))
	if errno != 0 {
		return nil
	}
	u := &uring{fd: fd}
	if !u.share(&p) || !u.neverWaits() {
		u.close()
		return nil
	}
	return u
}

func (u *uring) share(p *uringParams) bool {
	const access, flags = unix.PROT_READ | unix.PROT_WRITE, unix.MAP_SHARED | unix.MAP_POPULATE
	size := max(p.submit.order+4*maxCalls, p.complete.entries+uint32(unsafe.Sizeof(*u.completions)))
	u.queues, _ = unix.Mmap(u.fd, 0, int(size), access, flags)
	u.entries, _ = unix.Mmap(u.fd, uringEntriesAt, int(unsafe.Sizeof(*u.submissions)), access, flags)
	if u.queues == nil || u.entries == nil || p.submissions != maxCalls || p.completions != 2*maxCalls {
		return false
	}
	word := func(at uint32) *uint32 { return (*uint32)(unsafe.Pointer(&u.queues[at])) }
	u.submissions = (*[maxCalls]submission)(unsafe.Pointer(&u.entries[0]))
	u.completions = (*[2 * maxCalls]completion)(unsafe.Pointer(&u.queues[p.complete.entries]))
	u.taken, u.submitted, u.acknowledged, u.completed = word(p.submit.head), word(p.submit.tail), word(p.complete.head), word(p.complete.tail)
	for i := range uint32(maxCalls) {
		*word(p.submit.order + 4*i) = i
	}
	return true
}

// probe is outside any stack, since a kernel that fails the test may write to it later.
var probe [1]byte

// neverWaits tries a read of an empty socket and a write to a full one.
func (u *uring) neverWaits() bool {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer closeSocket(fds[0])
	defer closeSocket(fds[1])
	_ = unix.SetsockoptInt(fds[0], unix.SOL_SOCKET, unix.SO_SNDBUF, 1)
	for errno := unix.Errno(0); errno == 0; {
		_, errno = send(fds[0], probe[:], sendFlags(false))
	}
	calls := []call{{fd: fds[0], bytes: probe[:]}, {fd: fds[0], bytes: probe[:], write: true}}
	return u.submit(calls) == 2 && u.collect(calls) == 2 && calls[0].errno == unix.EAGAIN && calls[1].errno == unix.EAGAIN
}

func (u *uring) close() {
	_, _, _ = unix.Munmap(u.queues), unix.Munmap(u.entries), unix.Close(u.fd)
}

// make makes the first of the calls, usually all, and returns how many. u may be nil.
func (u *uring) make(calls []call) (made int) {
	if u == nil || len(calls) < 2 || !u.mu.TryLock() {
		return 0
	}
	made = u.submit(calls)
	// A kernel may put off its report of a call that is over.
	for left := made - u.collect(calls); left > 0; left -= u.collect(calls) {
		_, _, _ = unix.Syscall6(unix.SYS_IO_URING_ENTER, uintptr(u.fd), 0, uintptr(left), uringGetEvents, 0, 0)
	}
	u.mu.Unlock()
	return made
}

// submit returns how many of the calls the kernel took. It takes fewer when it is short of memory.
func (u *uring) submit(calls []call) int {
	first := *u.submitted
	for i := range calls {
		c, s := &calls[i], &u.submissions[(first+uint32(i))%maxCalls]
		s.opcode, s.flags = uringReceive, unix.MSG_DONTWAIT
		if c.write {
			s.opcode, s.flags = uringSend, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL
		}
		s.fd, s.address, s.length, s.index = int32(c.fd), uint64(uintptr(unsafe.Pointer(&c.bytes[0]))), uint32(len(c.bytes)), uint64(i)
	}
	atomic.StoreUint32(u.submitted, first+uint32(len(calls)))
	_, _, _ = unix.RawSyscall6(unix.SYS_IO_URING_ENTER, uintptr(u.fd), uintptr(len(calls)), 0, 0, 0, 0)
	*u.submitted = *u.taken // withdraws the rest
	return int(*u.taken - first)
}

// collect notes the results that have come, and returns how many.
func (u *uring) collect(calls []call) int {
	first, end := *u.acknowledged, atomic.LoadUint32(u.completed)
	for i := first; i != end; i++ {
		done := &u.completions[i%(2*maxCalls)]
		c := &calls[done.index]
		c.n, c.errno = int(max(done.result, 0)), unix.Errno(max(-done.result, 0))
	}
	atomic.StoreUint32(u.acknowledged, end)
	return int(end - first)
}
