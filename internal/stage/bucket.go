package stage

import "math/bits"

// Bucket returns murmur3_32(key + name, seed 1) * 10000 >> 32. The formula is public: changing it would move
// callers between sides.
func Bucket(key []byte, name string) int {
	hash, size := uint32(1), len(key)+len(name)
	var block uint32
	for i := range size {
		if i < len(key) {
			block |= uint32(key[i]) << (i % 4 * 8)
		} else {
			block |= uint32(name[i-len(key)]) << (i % 4 * 8)
		}
		if i%4 == 3 {
			hash, block = bits.RotateLeft32(hash^scramble(block), 13)*5+0xe6546b64, 0
		}
	}
	hash ^= scramble(block) ^ uint32(size)
	hash = (hash ^ hash>>16) * 0x85ebca6b
	hash = (hash ^ hash>>13) * 0xc2b2ae35
	hash ^= hash >> 16
	return int(uint64(hash) * Buckets >> 32)
}

func scramble(block uint32) uint32 { return bits.RotateLeft32(block*0xcc9e2d51, 15) * 0x1b873593 }
