package admin

import (
	"strings"
	"testing"
	"time"
)

func TestPass(t *testing.T) {
	now := time.Unix(1_800_000_000, 0)
	for p, life := range map[pass]time.Duration{ticket: time.Hour, session: 24 * time.Hour} {
		issued := p.issue("token", now)
		if !p.valid(issued, "token", now.Add(life-time.Second)) || p.valid(issued, "token", now.Add(life)) {
			t.Errorf("a %s does not last for just %v", p.purpose, life)
		}
		if p.valid(issued, "new token", now) {
			t.Errorf("a %s outlasts its token", p.purpose)
		}
		expiry, _, _ := strings.Cut(issued, ".")
		for _, changed := range []string{"", ".", "token", expiry, expiry + ".", "9" + issued, "+" + issued, issued + "A", issued[:len(issued)-1]} {
			if p.valid(changed, "token", now) {
				t.Errorf("%q is a %s", changed, p.purpose)
			}
		}
	}
}

func TestLinkNamesAnAddressThatCanBeOpened(t *testing.T) {
	for bound, want := range map[string]string{"[::]:81": "127.0.0.1:81", "0.0.0.0:81": "127.0.0.1:81", "[::1]:81": "[::1]:81"} {
		if got := link(bound, "token"); !strings.HasPrefix(got, "http://"+want+"/dashboard/#ticket:") {
			t.Errorf("the link for %s is %s", bound, got)
		}
	}
}
