package sock

import (
	"net/netip"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestLoopbackHasPlainCongestionControl(t *testing.T) {
	l, err := Listen("127.0.0.1:0", nil)
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	dialed, err := Dial(netip.MustParseAddrPort(l.Address()), time.Minute, func(*Conn) {})
	if err != nil {
		t.Fatal(err)
	}
	defer dialed.Close()
	accepted, err := l.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer accepted.Close()
	for name, c := range map[string]*Conn{"dialed": dialed, "accepted": accepted} {
		if got, err := unix.GetsockoptString(c.fd, unix.IPPROTO_TCP, unix.TCP_CONGESTION); got != "reno" {
			t.Errorf("the %s socket has %q, %v", name, got, err)
		}
	}
}
