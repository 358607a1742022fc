package auth

import (
	"sync"
	"testing"
)

func TestRequestsThatShareAnIdentityEachGetTheirOwnClaim(t *testing.T) {
	c, err := parseClaims([]byte(`{"sub": "ann", "org": {"id": 7}, "roles": ["a"]}`))
	if err != nil {
		t.Fatal(err)
	}
	for range 50 {
		id := &Identity{claims: c}
		var requests sync.WaitGroup
		for name, want := range map[string]string{"sub": "ann", "org.id": "7", "roles": "", "absent": ""} {
			requests.Go(func() {
				for range 3 {
					if got := id.Claim(name); got != want {
						t.Errorf("%s is %q", name, got)
					}
				}
			})
		}
		requests.Wait()
	}
}
