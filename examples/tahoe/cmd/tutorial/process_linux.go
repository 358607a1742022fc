package main

import "syscall"

// A run that is killed takes its servers with it.
func init() { tied = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM} }
