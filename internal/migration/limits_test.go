package migration

import (
	"fmt"
	"testing"

	"graft/internal/compare"
	"graft/internal/stage"
)

func TestCausesThatAreTriedHaveALimit(t *testing.T) {
	p := run(t, t.TempDir(), stage.Shadow, "")
	for i := range 3 {
		p.mismatch("GET /", fake{n: i}, "$.id")
	}
	differences := []compare.Difference{{Path: "$.id", Kind: "value"}}
	for n := 1; n <= 4001; n++ {
		endpoint := fmt.Sprint("GET /", n)
		if _, try := p.Noise([]byte(endpoint), differences); try != (n <= 4000) {
			t.Fatalf("on endpoint %d, try is %v", n, try)
		}
		p.Tried(endpoint, "/", differences, nil)
	}
	if _, try := p.Noise([]byte("GET /1"), differences); !try {
		t.Error("one that has a place is no longer tried")
	}
}
