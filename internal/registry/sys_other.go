//go:build !linux

package registry

import "syscall"

func preferHugePages([]slot) {}

func readSocket(fd uintptr, to []byte) (int, error) {
	n, err := syscall.Read(int(fd), to)
	return max(n, 0), err
}

func setLowWater(fd uintptr, bytes int32) {
	_ = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVLOWAT, int(bytes))
}
