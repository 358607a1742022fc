package chk

import (
	"crypto/sha256"
	"fmt"
	"math/bits"
)

const hashSize = sha256.Size

// Hash is a SHA-256d hash.
type Hash [hashSize]byte

// tag is the netstring that goes before what is hashed, so that no hash serves two purposes.
type tag []byte

func newTag(name string) tag { return fmt.Appendf(nil, "%d:%s,", len(name), name) }

// Only the first is in Tahoe's specifications. The others are the strings that Tahoe 1.20 hashes.
var (
	indexTag     = newTag("allmydata_immutable_key_to_storage_index_v1")
	extensionTag = newTag("allmydata_uri_extension_v1")
	blockTag     = newTag("allmydata_encoded_subshare_v1")
	segmentTag   = newTag("allmydata_crypttext_segment_v1")
	nodeTag      = newTag("Merkle tree internal node")
)

func (t tag) sum(data []byte) Hash {
	var inner Hash
	h := sha256.New()
	h.Write(t)
	h.Write(data)
	return sha256.Sum256(h.Sum(inner[:0]))
}

// A tree is complete, with its nodes numbered level by level from the root, 0. So node i has the children 2i+1 and 2i+2.

// leavesFor returns the width of the tree over n hashes.
func leavesFor(n int64) int64 { return 1 << bits.Len64(uint64(n-1)) }

func parent(left, right Hash) Hash {
	const size = len("32:,") + hashSize
	pair := make([]byte, 0, 2*size)
	pair = append(append(append(pair, "32:"...), left[:]...), ',')
	pair = append(append(append(pair, "32:"...), right[:]...), ',')
	return nodeTag.sum(pair)
}

// fold returns the root above some leaves, whose number is a power of two.
func fold(leaves []byte) Hash {
	if len(leaves) == hashSize {
		return Hash(leaves)
	}
	return parent(fold(leaves[:len(leaves)/2]), fold(leaves[len(leaves)/2:]))
}

// climb returns the root of a tree, given the hash of one node and a source of the others.
func climb(node int64, hash Hash, other func(node int64) (Hash, error)) (Hash, error) {
	for ; node > 0; node = (node - 1) / 2 {
		sibling, err := other(node - 1 + node%2*2)
		if err != nil {
			return Hash{}, err
		}
		if node%2 == 1 {
			hash = parent(hash, sibling)
		} else {
			hash = parent(sibling, hash)
		}
	}
	return hash, nil
}
