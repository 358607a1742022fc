package rt

import (
	"bytes"
	"iter"
	"math/bits"
	"sync/atomic"
	"syscall"
	"unsafe"
)

const (
	ringWords  = 17
	ringSlots  = 16*64 + 16
	maxEntries = 256
	maxRecord  = 8 << 20

	punchHole = 3 // FALLOC_FL_PUNCH_HOLE, which needs FALLOC_FL_KEEP_SIZE
)

// ring is struct ring in kit/core/ring.c. A caller marks a slot as used, fills it, and marks it as ready. The watcher marks it
// as running while Go has it, so that the next watcher knows which calls a crash is to be blamed on.
type ring struct {
	used, ready, running bitmap
	entryCount, _        atomic.Uint32
	entries              [maxEntries]ringEntry
	slots                [ringSlots]struct {
		length uint32
		record [1020]byte
	}
}

type ringEntry struct {
	ready               atomic.Uint32
	function, writes, _ uint32
	unrecorded          [2][4]atomic.Uint64
	migration           [128]byte
}

func (e *ringEntry) name() string {
	name, _, _ := bytes.Cut(e.migration[:], []byte{0})
	return string(name)
}

type bitmap [ringWords]atomic.Uint64

func (b *bitmap) set(slot int)      { b[slot/64].Or(1 << (slot % 64)) }
func (b *bitmap) clear(slot int)    { b[slot/64].And(^(1 << (slot % 64))) }
func (b *bitmap) has(slot int) bool { return b[slot/64].Load()>>(slot%64)&1 != 0 }

// without yields the slots that are in b and not in other.
func (b *bitmap) without(other *bitmap) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := range b {
			absent := ^other[i].Load()
			for word := b[i].Load() & absent; word != 0; word &= word - 1 {
				if slot := 64*i + bits.TrailingZeros64(word); slot < ringSlots && !yield(slot) {
					return
				}
			}
		}
	}
}

func mapRing(file int) (*ring, error) {
	memory, err := syscall.Mmap(file, 0, int(unsafe.Sizeof(ring{})), syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
	if err != nil {
		return nil, err
	}
	return (*ring)(unsafe.Pointer(&memory[0])), nil
}

// read returns a copy of a slot's record.
func (r *ring) read(file, slot int) []byte {
	s := &r.slots[slot]
	record := make([]byte, min(s.length, maxRecord))
	if len(record) <= len(s.record) {
		copy(record, s.record[:])
	} else {
		_, _ = syscall.Pread(file, record, int64(slot+1)*maxRecord) // what is missing makes it malformed
	}
	return record
}

func (r *ring) free(file, slot int) {
	if int(r.slots[slot].length) > len(r.slots[slot].record) {
		_ = syscall.Fallocate(file, punchHole, int64(slot+1)*maxRecord, maxRecord)
	}
	r.running.clear(slot)
	r.ready.clear(slot)
	r.used.clear(slot)
}
