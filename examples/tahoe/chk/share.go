package chk

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// ErrCorrupt means that a share is not what the capability promises.
var ErrCorrupt = errors.New("the share is corrupt")

func corrupt(where string) error { return fmt.Errorf("%w in %s", ErrCorrupt, where) }

// A share begins with its version, two sizes, and the offsets of these parts. Each number after the version has 4 bytes in
// version 1, and 8 in version 2.
const (
	partBlocks      = iota // one for each segment
	partUnused             // once a tree over the plaintext
	partSegmentTree        // over the segments of ciphertext
	partBlockTree          // over this share's blocks
	partShareChain         // the nodes of the tree over all shares' block trees that this one needs, each after a 2-byte number
	partExtension          // after its length
	parts
)

const (
	maxHeader    = 4 + 8*(2+parts)
	maxExtension = 4 << 10
	chainEntry   = 2 + hashSize
	maxChain     = 16 * chainEntry
)

// These are variables so that tests can treat small files as large ones.
var (
	// window is how many leaves of a tree are read and verified at a time, so that memory does not grow with the file.
	window int64 = 256
	// readAhead is the most that is fetched to save round trips: all of a small share, or else all that follows the blocks.
	readAhead int64 = 128 << 10
)

// Source fetches some bytes of a share. It returns fewer where the share ends.
type Source func(offset, length int64) ([]byte, error)

// Share is one share of a file. Nothing that its source gives is believed until it leads to the hash in the capability.
type Share struct {
	*File
	Number int

	source  Source
	offsets [parts]int64
	chain   map[int64]Hash
	// held has the bytes from heldAt on.
	held   []byte
	heldAt int64

	blocks, segments leaves
}

// leaves are the verified hashes of a tree, from the leaf first on.
type leaves struct {
	first  int64
	hashes []byte
}

// Open reads a share's header and its extension block.
func Open(c *Cap, number int, source Source) (_ *Share, err error) {
	s := &Share{Number: number, source: source, chain: map[int64]Hash{}}
	length := int64(maxHeader)
	if data := ceil(c.Size, int64(c.Needed)); data <= readAhead {
		length += data + 3*hashSize + maxChain + maxExtension // all of it, if it has one segment
	}
	if s.held, err = source(0, length); err != nil {
		return nil, err
	}
	width, err := s.parseHeader(s.held)
	if err != nil {
		return nil, err
	}
	from, chain, extension := s.offsets[partSegmentTree], s.offsets[partShareChain], s.offsets[partExtension]
	if extension-from > readAhead {
		from = chain
	}
	if int64(len(s.held)) == length { // there is more
		if s.held, err = source(from, extension-from+width+maxExtension); err != nil {
			return nil, err
		}
		s.heldAt = from
	}
	tail := s.held[min(chain-s.heldAt, int64(len(s.held))):]
	if int64(len(tail)) < extension-chain+width {
		return nil, corrupt("its length")
	}
	for entries := tail[:extension-chain]; len(entries) >= chainEntry; entries = entries[chainEntry:] {
		s.chain[int64(binary.BigEndian.Uint16(entries))] = Hash(entries[2:])
	}
	size, block := field(tail[extension-chain:], width)
	if size > int64(len(block)) {
		return nil, corrupt("its length")
	}
	if s.File, err = parseExtension(c, block[:size]); err != nil {
		return nil, err
	}
	return s, nil
}

// parseHeader sets the offsets, and returns the width of the share's numbers.
func (s *Share) parseHeader(header []byte) (width int64, err error) {
	if len(header) < maxHeader {
		return 0, corrupt("its length")
	}
	version, rest := field(header, 4)
	if version != 1 && version != 2 {
		return 0, corrupt("its version")
	}
	width = 4 * version
	rest = rest[2*width:] // the sizes follow from the extension block, which can be verified
	for i := range s.offsets {
		if s.offsets[i], rest = field(rest, width); i > 0 && s.offsets[i] < s.offsets[i-1] {
			return 0, corrupt("its offsets")
		}
	}
	if s.offsets[partExtension]-s.offsets[partShareChain] > maxChain {
		return 0, corrupt("its offsets")
	}
	return width, nil
}

func field(data []byte, width int64) (value int64, rest []byte) {
	if width == 4 {
		return int64(binary.BigEndian.Uint32(data)), data[4:]
	}
	return int64(min(binary.BigEndian.Uint64(data), 2*maxSize)), data[8:]
}

// Held returns some bytes of the share if they have been fetched already, and otherwise nil.
func (s *Share) Held(offset, length int64) []byte {
	if offset -= s.heldAt; offset < 0 || offset+length > int64(len(s.held)) {
		return nil
	}
	return s.held[offset : offset+length]
}

func (s *Share) read(offset, length int64) ([]byte, error) {
	if data := s.Held(offset, length); data != nil {
		return data, nil
	}
	data, err := s.source(offset, length)
	if err == nil && int64(len(data)) != length {
		err = corrupt("its length")
	}
	return data, err
}

// Blocks returns where in the share the blocks of some segments are, the last included.
func (s *Share) Blocks(first, last int64) (offset, length int64) {
	size := s.SegmentSize / int64(s.Needed)
	return s.offsets[partBlocks] + first*size, (last-first)*size + int64(s.BlockLen(last))
}

// CheckBlock verifies the share's block of a segment: through its block tree, and then the tree over all shares.
func (s *Share) CheckBlock(segment int64, block []byte) error {
	want, err := s.leaf(&s.blocks, partBlockTree, segment, func(root Hash) error {
		root, err := climb(leavesFor(int64(s.Total))-1+int64(s.Number), root, func(node int64) (Hash, error) { return s.chain[node], nil })
		if err != nil || root != s.shareRoot {
			return corrupt("its tree of blocks, or its chain of shares")
		}
		return nil
	})
	if err == nil && blockTag.sum(block) != want {
		err = corrupt(fmt.Sprint("block ", segment))
	}
	return err
}

// SegmentHash returns the verified hash of a segment, from the share's copy of that tree.
func (s *Share) SegmentHash(segment int64) (Hash, error) {
	return s.leaf(&s.segments, partSegmentTree, segment, func(root Hash) error {
		if root != s.segmentRoot {
			return corrupt("its tree of segments")
		}
		return nil
	})
}

// HashSegment returns the hash of a segment of ciphertext, without its padding.
func HashSegment(segment []byte) Hash { return segmentTag.sum(segment) }

// leaf returns a leaf of the tree in one part. If known lacks it, the window around it is read, and its root given to check.
func (s *Share) leaf(known *leaves, part int, leaf int64, check func(root Hash) error) (Hash, error) {
	width := leavesFor(s.Segments())
	count := min(window, width)
	if first := leaf - leaf%count; known.hashes == nil || known.first != first {
		nodes := func(from, count int64) ([]byte, error) { return s.read(s.offsets[part]+from*hashSize, count*hashSize) }
		hashes, err := nodes(width-1+first, count)
		if err != nil {
			return Hash{}, err
		}
		root, err := climb((width+first)/count-1, fold(hashes), func(node int64) (hash Hash, err error) {
			data, err := nodes(node, 1)
			copy(hash[:], data)
			return hash, err
		})
		if err == nil {
			err = check(root)
		}
		if err != nil {
			return Hash{}, err
		}
		*known = leaves{first, hashes}
	}
	return Hash(known.hashes[(leaf-known.first)*hashSize:]), nil
}
