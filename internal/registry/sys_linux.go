package registry

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

const hugePage = 2 << 20

// preferHugePages asks for huge pages under slots that are still all zero. On a virtual machine most of the cost of reading
// one at random is the walk of the page tables. It is only advice, so failures are passed over.
func preferHugePages(slots []slot) {
	memory := unsafe.Slice((*byte)(unsafe.Pointer(&slots[0])), len(slots)*int(unsafe.Sizeof(slot{})))
	if len(memory) < 2*hugePage {
		return
	}
	memory = memory[-uintptr(unsafe.Pointer(&slots[0]))%hugePage:]
	memory = memory[:len(memory)/hugePage*hugePage]
	if unix.Madvise(memory, unix.MADV_HUGEPAGE) == nil {
		_ = unix.Madvise(memory, unix.MADV_DONTNEED) // small pages that were already there would stay
	}
}

// The socket's calls are raw, as those of package sock are. They cannot block, and an ordinary one wakes the runtime's monitor
// thread, which then polls for a while at more cost than a whole batch of messages has.

func readSocket(fd uintptr, to []byte) (int, error) {
	n, _, errno := unix.RawSyscall(unix.SYS_READ, fd, uintptr(unsafe.Pointer(unsafe.SliceData(to))), uintptr(len(to)))
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}

func setLowWater(fd uintptr, bytes int32) {
	_, _, _ = unix.RawSyscall6(unix.SYS_SETSOCKOPT, fd, unix.SOL_SOCKET, unix.SO_RCVLOWAT, uintptr(unsafe.Pointer(&bytes)), 4, 0)
}
