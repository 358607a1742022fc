package testrig

import (
	"net"
	"testing"
)

func TestRedisComesBackOnItsPort(t *testing.T) {
	r := StartRedis(t)
	listens := func() bool {
		conn, err := net.Dial("tcp", r.Addr)
		if err == nil {
			conn.Close()
		}
		return err == nil
	}
	started := listens()
	r.Kill()
	killed := listens()
	r.Restart()
	if again := listens(); !started || killed || !again {
		t.Errorf("it listens when started: %v, killed: %v, restarted: %v", started, killed, again)
	}
}
