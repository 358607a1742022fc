package rules

import "math/bits"

// Bucket returns murmur3_32(id + salt, seed 1) * 10000 >> 32. It hashes the two where they lie, since a library would
// need them joined in a buffer.
func Bucket(id, salt string) int {
	hash, size := uint32(1), len(id)+len(salt)
	var pending uint64 // up to three bytes that await the rest of their block
	var shift uint
	for _, text := range [2]string{id, salt} {
		for ; len(text) >= 4; text = text[4:] {
			pending |= uint64(uint32(text[0])|uint32(text[1])<<8|uint32(text[2])<<16|uint32(text[3])<<24) << (shift & 31)
			hash, pending = mix(hash, uint32(pending)), pending>>32
		}
		for i := range len(text) {
			pending |= uint64(text[i]) << (shift & 31)
			if shift += 8; shift == 32 {
				hash, pending, shift = mix(hash, uint32(pending)), 0, 0
			}
		}
	}
	hash ^= scramble(uint32(pending)) ^ uint32(size)
	hash = (hash ^ hash>>16) * 0x85ebca6b
	hash = (hash ^ hash>>13) * 0xc2b2ae35
	hash ^= hash >> 16
	return int(uint64(hash) * Buckets >> 32)
}

func mix(hash, block uint32) uint32 {
	return bits.RotateLeft32(hash^scramble(block), 13)*5 + 0xe6546b64
}

func scramble(block uint32) uint32 { return bits.RotateLeft32(block*0xcc9e2d51, 15) * 0x1b873593 }
