package load

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// alarm sleeps on a timerfd. An idle Go runtime rounds its own timers up to a millisecond, and that would be added to
// every latency.
type alarm struct {
	fd      int
	file    *os.File
	expired [8]byte
}

func newAlarm() (*alarm, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("timerfd_create", err)
	}
	return &alarm{fd: fd, file: os.NewFile(uintptr(fd), "timerfd")}, nil
}

// sleep takes a d above zero. It may return early.
func (a *alarm) sleep(d time.Duration) {
	if unix.TimerfdSettime(a.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d))}, nil) != nil {
		time.Sleep(d)
		return
	}
	_, _ = a.file.Read(a.expired[:])
}

func (a *alarm) close() { _ = a.file.Close() }
