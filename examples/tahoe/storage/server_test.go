package storage

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestAShareEndsBeforeItsLeases(t *testing.T) {
	sound, err := os.ReadFile("../testdata/0")
	if err != nil {
		t.Fatal(err)
	}
	with := func(at int, b ...byte) []byte { return slices.Concat(sound[:at], b, sound[at+len(b):]) }
	const size, refused = 2155, -1
	for name, c := range map[string]struct {
		file []byte
		want int64
	}{
		"sound":                      {sound, size},
		"a lease is not yet counted": {slices.Concat(sound, make([]byte, leaseSize)), size},
		"a lease is still counted":   {sound[:len(sound)-leaseSize], size},
		"the length has overflowed":  {with(4, 255, 255, 255, 255), size},
		"cut short":                  {sound[:1000], 1000 - containerHeader - leaseSize},
		"shorter than its lease":     {sound[:50], refused},
		"shorter than its header":    {sound[:5], refused},
		"mutable":                    {with(0, []byte("Tahoe mutable")...), refused},
	} {
		path := filepath.Join(t.TempDir(), "0")
		if err := os.WriteFile(path, c.file, 0o600); err != nil {
			t.Fatal(err)
		}
		file, err := os.Open(path)
		if err != nil {
			t.Fatal(err)
		}
		got, err := shareSize(file)
		if file.Close(); err != nil {
			got = refused
		}
		if got != c.want {
			t.Errorf("%s: got %d, %v; want %d", name, got, err, c.want)
		}
	}
}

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
