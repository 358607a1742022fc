//go:build linux

package main

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unsafe"
)

// usage is what a process group has used, summed over its members. Pages that
// members share count once for each, which adds a megabyte or two to nginx.
type usage struct {
	cpu       time.Duration
	rss, peak int64 // bytes
}

func (p *process) usage() (usage, error) {
	select {
	case <-p.exited:
		return usage{}, fmt.Errorf("%s has exited", p.name)
	default:
	}
	return groupUsage(p.pid)
}

func groupUsage(group int) (usage, error) {
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return usage{}, err
	}
	var u usage
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		if g, err := syscall.Getpgid(pid); err != nil || g != group {
			continue
		}
		cpu, err := cpuTime(pid)
		if err != nil {
			return usage{}, err
		}
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		if err != nil {
			return usage{}, err
		}
		u.cpu += cpu
		u.rss += procBytes(string(status), "VmRSS")
		u.peak += procBytes(string(status), "VmHWM")
	}
	return u, nil
}

// cpuTime reads a process's CPU clock (clock_getcpuclockid(3)). Unlike the ticks
// of /proc/PID/stat it counts nanoseconds, and unlike schedstat it covers every
// thread, ended ones too.
func cpuTime(pid int) (time.Duration, error) {
	const cpuclockSched = 2
	clock := ^pid<<3 | cpuclockSched
	var ts syscall.Timespec
	if _, _, errno := syscall.Syscall(syscall.SYS_CLOCK_GETTIME, uintptr(clock), uintptr(unsafe.Pointer(&ts)), 0); errno != 0 {
		return 0, fmt.Errorf("read the CPU clock of process %d: %w", pid, errno)
	}
	return time.Duration(ts.Nano()), nil
}

// procField returns the value of the first "name: value" line of a file in /proc, or "".
func procField(text, name string) string {
	for line := range strings.Lines(text) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

// procBytes is procField for a size, or 0.
func procBytes(text, name string) int64 {
	kb, _ := strconv.ParseInt(strings.TrimSuffix(procField(text, name), " kB"), 10, 64)
	return kb << 10
}
