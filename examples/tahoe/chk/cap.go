// Package chk reads the formats of Tahoe-LAFS's immutable files: capabilities, shares and their hash trees. It does no I/O
// of its own. It follows Tahoe's specifications (uri, file-encoding and URI-extension). The example's README says what they
// leave out, and how that is checked.
package chk

import (
	"crypto/aes"
	"crypto/cipher"
	"encoding/base32"
	"encoding/binary"
	"errors"
	"strconv"
	"strings"
)

// ErrNotImmutable means that a text is not the capability of an immutable file. No error quotes a capability.
var ErrNotImmutable = errors.New("not the capability of an immutable file")

var alphabet = base32.NewEncoding("abcdefghijklmnopqrstuvwxyz234567").WithPadding(base32.NoPadding)

// maxSize keeps all offsets well within an int64.
const maxSize = 1 << 56

// Cap is a read capability. Whoever has it can read the file.
type Cap struct {
	Size int64
	// Needed of Total shares make the file. Both are 0 if the file is in the capability itself, as Literal.
	Needed, Total int
	Literal       []byte

	key       [16]byte
	extension Hash
}

// ParseCap reads URI:CHK:key:hash:needed:total:size, or URI:LIT:data.
func ParseCap(text string) (*Cap, error) {
	if data, ok := strings.CutPrefix(text, "URI:LIT:"); ok {
		literal, ok := decode(data)
		if !ok {
			return nil, ErrNotImmutable
		}
		return &Cap{Size: int64(len(literal)), Literal: literal}, nil
	}
	rest, ok := strings.CutPrefix(text, "URI:CHK:")
	fields := strings.SplitN(rest, ":", 5)
	if !ok || len(fields) != 5 {
		return nil, ErrNotImmutable
	}
	key, _ := decode(fields[0])
	hash, _ := decode(fields[1])
	needed, total, size := number(fields[2]), number(fields[3]), number(fields[4])
	if len(key) != 16 || len(hash) != hashSize || needed < 1 || needed > total || total > 256 || size < 1 {
		return nil, ErrNotImmutable
	}
	return &Cap{Size: size, Needed: int(needed), Total: int(total), key: [16]byte(key), extension: Hash(hash)}, nil
}

// decode takes only the one spelling of some bytes.
func decode(text string) ([]byte, bool) {
	data, err := alphabet.DecodeString(text)
	if err != nil || alphabet.EncodeToString(data) != text {
		return nil, false
	}
	return data, true
}

// number returns the value of some digits, or -1.
func number(text string) int64 {
	n, err := strconv.ParseUint(text, 10, 64)
	if err != nil || n > maxSize {
		return -1
	}
	return int64(n)
}

// Index returns the storage index, under which nodes keep the file's shares. It is no secret.
func (c *Cap) Index() string {
	hash := indexTag.sum(c.key[:])
	return alphabet.EncodeToString(hash[:16])
}

// IsIndex reports whether a text is a storage index.
func IsIndex(text string) bool {
	index, _ := decode(text)
	return len(index) == 16
}

// Cipher returns what decrypts the file from an offset on: AES-128 in counter mode, counting from 0.
func (c *Cap) Cipher(offset int64) cipher.Stream {
	block, _ := aes.NewCipher(c.key[:]) // the key's length is right
	var counter, skipped [aes.BlockSize]byte
	binary.BigEndian.PutUint64(counter[8:], uint64(offset/aes.BlockSize))
	stream := cipher.NewCTR(block, counter[:])
	stream.XORKeyStream(skipped[:offset%aes.BlockSize], skipped[:offset%aes.BlockSize])
	return stream
}
