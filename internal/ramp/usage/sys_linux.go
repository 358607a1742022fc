package usage

import (
	"time"

	"golang.org/x/sys/unix"
)

// cpuClock reads a process's CPU clock (clock_getcpuclockid(3)), which counts nanoseconds where /proc counts ticks.
func cpuClock(pid int) (time.Duration, bool) {
	const cpuclockSched = 2
	var ts unix.Timespec
	err := unix.ClockGettime(int32(^pid<<3|cpuclockSched), &ts)
	return time.Duration(ts.Nano()), err == nil
}

func mayUse(core int) bool {
	var allowed unix.CPUSet
	return unix.SchedGetaffinity(0, &allowed) != nil || allowed.IsSet(core)
}
