//go:build !firsttry

package erasure

import "github.com/klauspost/reedsolomon"

// matrix picks zfec's code: block i is the value at point i of the polynomial that passes through the data. The points are
// 0, 1, a, a^2 and so on, where a is 2 in GF(2^8) mod 0x11d. Lagrange's formula gives the same rows as making their
// Vandermonde matrix systematic, with nothing to invert.
func matrix(k, n int) []reedsolomon.Option {
	points := make([]byte, n)
	for i, power := 1, byte(1); i < n; i, power = i+1, times(power, 2) {
		points[i] = power
	}
	// product multiplies the distances from x to the data's points, but for one.
	product := func(x byte, except int) byte {
		p := byte(1)
		for j, point := range points[:k] {
			if j != except {
				p = times(p, x^point)
			}
		}
		return p
	}
	parity := make([][]byte, n-k)
	for j := range k {
		scale := reedsolomon.Inv(product(points[j], j))
		for i := range parity {
			parity[i] = append(parity[i], times(product(points[k+i], j), scale))
		}
	}
	return []reedsolomon.Option{reedsolomon.WithCustomMatrix(parity)}
}

func times(a, b byte) (product byte) {
	for ; b > 0; a, b = a<<1^a>>7*0x1d, b>>1 {
		product ^= a * (b & 1)
	}
	return product
}
