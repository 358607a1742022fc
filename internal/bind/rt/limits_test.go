//go:build linux

package rt

import (
	"strings"
	"testing"
)

func TestChannelsHaveALimit(t *testing.T) {
	hello := make([]byte, helloLength)
	s := &sidecar{library: &Library{Fingerprint: string(hello[:fingerprintLength])}, hosts: map[uint64]*host{}}
	var last *host
	for n := range 65_536 {
		var err error
		if last, err = s.admit(hello); err != nil {
			t.Fatalf("after %d: %v", n, err)
		}
	}
	if _, err := s.admit(hello); err == nil || !strings.Contains(err.Error(), "65536 channels") {
		t.Errorf("one more: %v", err)
	}
	s.dismiss(last)
	if _, err := s.admit(hello); err != nil {
		t.Errorf("after one has closed: %v", err)
	}
}
