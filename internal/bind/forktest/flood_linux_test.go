package forktest

import (
	"syscall"
	"testing"
)

// Perl's own handler dies when 120 signals are waiting, and that would jump over Go's frames.
func TestPerlIsFloodedWithSignalsDuringACall(t *testing.T) {
	each(t, []string{"perl"}, []string{inprocess}, func(r *rig) {
		h := r.start()
		h.do("catch", syscall.SIGALRM)
		h.do("flood", h.pid, syscall.SIGALRM)
		equal(r, "the handler ran", h.number("caught", syscall.SIGALRM) > 0, true)
	})
}
