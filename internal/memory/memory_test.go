package memory

import (
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// A machine has one layout of cgroups, so the others are laid out as files. tests/install uses the real one.
func TestCapIsFoundInEachLayout(t *testing.T) {
	const (
		v1   = "30 25 0:26 / SYS/memory rw shared:9 - cgroup cgroup rw,memory\n"
		v2   = "31 25 0:27 / SYS rw - cgroup2 cgroup2 rw,nsdelegate\n"
		none = math.MaxInt64
	)
	for name, c := range map[string]struct {
		cgroup, mounts string
		files          map[string]string
		want           int64
	}{
		"v2":                   {"0::/a/b\n", v2, map[string]string{"a/b/memory.max": "500\n", "a/memory.max": "max\n"}, 500},
		"v2, by an ancestor":   {"0::/a/b\n", v2, map[string]string{"a/b/memory.max": "500\n", "a/memory.max": "400\n"}, 400},
		"v2, throttled":        {"0::/a\n", v2, map[string]string{"a/memory.max": "500\n", "a/memory.high": "300\n"}, 300},
		"v2, in a container":   {"0::/\n", v2, map[string]string{"memory.max": "500\n", "../memory.max": "1\n"}, 500},
		"v2, with no cap":      {"0::/a\n", v2, map[string]string{"a/memory.max": "max\n", "b/memory.max": "1\n"}, none},
		"v1":                   {"4:memory:/a\n3:cpu:/b\n", v1, map[string]string{"memory/a/memory.limit_in_bytes": "500\n", "memory/b/memory.limit_in_bytes": "1\n"}, 500},
		"v1, with no cap":      {"4:memory:/\n", v1, map[string]string{"memory/memory.limit_in_bytes": "9223372036854771712\n"}, none},
		"v1, by an ancestor":   {"4:memory:/a\n", v1, map[string]string{"memory/a/memory.stat": "rss 1\nhierarchical_memory_limit 400\ntotal_rss 1\n"}, 400},
		"both":                 {"4:memory:/a\n0::/\n", v2 + v1, map[string]string{"memory/a/memory.limit_in_bytes": "500\n"}, 500},
		"none mounted":         {"0::/a\n", "", nil, none},
		"another's is mounted": {"0::/a\n", strings.Replace(v2, " / ", " /b ", 1), map[string]string{"memory.max": "1\n"}, none},
		"v1, in a container": {
			"4:memory:/app\\x2d1.scope\n", strings.Replace(v1, " / ", ` /app\134x2d1.scope `, 1),
			map[string]string{"memory/memory.limit_in_bytes": "500\n"}, 500,
		},
	} {
		root := t.TempDir()
		sys := filepath.Join(root, "sys")
		write := func(path, text string) {
			if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
				t.Fatal(err)
			}
			if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		write(root+"/7/cgroup", c.cgroup)
		write(root+"/7/mountinfo", strings.ReplaceAll(c.mounts, "SYS", sys))
		for path, text := range c.files {
			write(filepath.Join(sys, path), text)
		}
		if err := os.Symlink("7", root+"/self"); err != nil {
			t.Fatal(err)
		}
		if got := tightestCap(groupsIn(root)); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

func TestLimitLeavesRoomUnderTheCap(t *testing.T) {
	for capped, want := range map[int64]int64{32 << 20: 16 << 20, 64 << 20: 32 << 20, 1000 << 20: 868 << 20, math.MaxInt64: math.MaxInt64} {
		if got := limitUnder(capped); got != want {
			t.Errorf("under %d: got %d, want %d", capped, got, want)
		}
	}
}
