// Package memory fits the process into the cap of its cgroup. Go does not look there by itself, and would let the heap
// double until the kernel ended the process.
package memory

import (
	"math"
	"os"
	"runtime/debug"
	"sync"
)

// unmanaged is room under the cap for what Go's limit does not count: the pages of the binary, SQLite's caches, and the
// kernel's buffers.
const unmanaged = 32 << 20

// Fit gives Go's collector a limit under the cap, unless GOMEMLIMIT is set. It returns the limit in force, which is
// math.MaxInt64 if there is none. The cap is read once.
var Fit = sync.OnceValue(func() int64 {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(limitUnder(tightestCap(OwnGroups())))
	}
	return debug.SetMemoryLimit(-1)
})

func limitUnder(capped int64) int64 {
	if capped == math.MaxInt64 {
		return capped
	}
	return max(capped-capped/10-unmanaged, capped/2)
}

// Budget returns how many bytes a cache or a queue may hold: most, or a quarter of Go's limit if that is less. No
// collector can free what is in use.
func Budget(most int) int { return int(min(int64(most), Fit()/4)) }
