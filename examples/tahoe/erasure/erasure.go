// Package erasure is zfec's Reed-Solomon code, on github.com/klauspost/reedsolomon. Of n blocks, the first k are the data,
// and any k give it back.
package erasure

import (
	"fmt"
	"sync"

	"github.com/klauspost/reedsolomon"
)

// MaxBlocks is the greatest n, since a block's number picks an element of GF(2^8).
const MaxBlocks = 256

// Encode returns the blocks with the wanted numbers, given the k blocks of data.
func Encode(k, n int, data [][]byte, wanted []int) ([][]byte, error) {
	coder, err := coderFor(k, n)
	if err != nil {
		return nil, err
	}
	if len(data) != k {
		return nil, fmt.Errorf("got %d blocks of data, need %d", len(data), k)
	}
	blocks := append(data[:k:k], reedsolomon.AllocAligned(n-k, len(data[0]))...)
	if err := coder.Encode(blocks); err != nil {
		return nil, err
	}
	picked := make([][]byte, len(wanted))
	for i, number := range wanted {
		if number < 0 || number >= n {
			return nil, fmt.Errorf("there is no block %d among %d", number, n)
		}
		picked[i] = blocks[number]
	}
	return picked, nil
}

// Decode returns the k blocks of data, given any k blocks and their numbers.
func Decode(k, n int, some [][]byte, numbers []int) ([][]byte, error) {
	coder, err := coderFor(k, n)
	if err != nil {
		return nil, err
	}
	if len(some) != k || len(numbers) != k {
		return nil, fmt.Errorf("got %d blocks and %d numbers, need %d of each", len(some), len(numbers), k)
	}
	blocks := make([][]byte, n)
	for i, number := range numbers {
		if number < 0 || number >= n {
			return nil, fmt.Errorf("there is no block %d among %d", number, n)
		}
		blocks[number] = some[i]
	}
	return blocks[:k], coder.ReconstructData(blocks)
}

// Restore is Decode in place. blocks has all n, with the missing ones empty. Data goes into their spare capacity if it fits.
func Restore(k int, blocks [][]byte) error {
	coder, err := coderFor(k, len(blocks))
	if err != nil {
		return err
	}
	return coder.ReconstructData(blocks)
}

// maxCoders bounds the cache below. A grid uses one or two encodings, but a capability may name any.
const maxCoders = 16

var coders = struct {
	sync.Mutex
	byShape map[[2]int]reedsolomon.Encoder
}{byShape: map[[2]int]reedsolomon.Encoder{}}

func coderFor(k, n int) (reedsolomon.Encoder, error) {
	if k < 1 || k > n || n > MaxBlocks {
		return nil, fmt.Errorf("%d-of-%d is not within 1 <= k <= n <= %d", k, n, MaxBlocks)
	}
	coders.Lock()
	defer coders.Unlock()
	if coder, ok := coders.byShape[[2]int{k, n}]; ok {
		return coder, nil
	}
	// Callers bring their own concurrency. The cache of inverses has no limit, so it is only for codes with few of them.
	coder, err := reedsolomon.New(k, n-k, append(matrix(k, n), reedsolomon.WithMaxGoroutines(1), reedsolomon.WithInversionCache(n <= 16))...)
	if err != nil {
		return nil, err
	}
	if len(coders.byShape) == maxCoders {
		clear(coders.byShape)
	}
	coders.byShape[[2]int{k, n}] = coder
	return coder, nil
}
