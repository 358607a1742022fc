package storage

import (
	"fmt"
	"testing"
)

func FuzzRange(f *testing.F) {
	for _, seed := range []string{"bytes=0-3", "bytes=5-", "bytes=-5", "bytes=3-2", "bytes=0-1,3-4", "bytes=0-9223372036854775807"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		first, last, ok := parseRange(text)
		var a, b int64
		if _, err := fmt.Sscanf(text, "bytes=%d-%d", &a, &b); ok && (err != nil || a != first || b != last || a < 0 || a > b) {
			t.Errorf("%q gives %d to %d", text, first, last)
		}
	})
}
