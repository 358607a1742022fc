//go:build firsttry

package erasure

import "github.com/klauspost/reedsolomon"

// matrix is the tutorial's mistake. The library's default code has the points 0, 1, 2, 3 and so on. It passes every round
// trip, and its parity is not zfec's.
func matrix(_, _ int) []reedsolomon.Option { return nil }
