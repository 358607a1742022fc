//go:build !linux

package main

import "syscall"

func successorAttributes() *syscall.SysProcAttr { return nil }
