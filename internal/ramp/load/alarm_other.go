//go:build !linux

package load

import "time"

// alarm is the runtime's own timer, which kqueue does not round.
type alarm struct{}

func newAlarm() (*alarm, error) { return new(alarm), nil }

func (*alarm) sleep(d time.Duration) { time.Sleep(d) }

func (*alarm) close() {}
