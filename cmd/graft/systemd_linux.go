package main

import (
	"os"
	"syscall"
)

// successorAttributes makes the new process a child of systemd, which otherwise would not see it crash for as long as
// the old one lives.
func successorAttributes() *syscall.SysProcAttr {
	if os.Getenv(notifyVariable) == "" || os.Getpid() == 1 {
		return nil
	}
	return &syscall.SysProcAttr{Cloneflags: syscall.CLONE_PARENT}
}
