package sock

import "golang.org/x/sys/unix"

// transfer calls sendto or recvfrom with no address. It is one function deep, where unix.RawSyscall6 is three.
//
//go:noescape
func transfer(call uintptr, fd int, p []byte, flags int) (n int, errno unix.Errno)
