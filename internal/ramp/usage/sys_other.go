//go:build !linux

package usage

import "time"

func cpuClock(int) (time.Duration, bool) { return 0, false }

func mayUse(int) bool { return true }
