//go:build !amd64

package sock

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// transfer calls sendto or recvfrom with no address. Package unix would make the same call one function deeper.
func transfer(call uintptr, fd int, p []byte, flags int) (int, unix.Errno) {
	return result(syscall.RawSyscall6(call, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)), uintptr(flags), 0, 0))
}
