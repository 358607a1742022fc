package functions

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"sync/atomic"
	"syscall"
	"unsafe"

	"graft/internal/stage"
)

// A stage file is mapped by workers, which read it with no system call and are never told to look again. So it appears
// whole, and is from then on changed only in place, a word at a time. Its numbers are little-endian.
const (
	stageSuffix  = ".stage"
	stageSize    = 64
	stageMagic   = "GRFT"
	stageVersion = 1

	versionAt  = 4  // 32 bits
	stateAt    = 8  // 64 bits: the kind in bits 0-7, the share in 16-31, the period in 32-63
	sampleAt   = 16 // 32 bits, in millionths
	goSampleAt = 20 // likewise

	millionthsInBucket = 1_000_000 / stage.Buckets
)

// The kinds of stage.
const (
	kindLegacy = iota
	kindShadow
	kindShare
	kindDone
)

// state is what a worker reads in one load.
type state struct {
	stage  stage.Stage
	period uint32
}

func (s state) word() uint64 {
	kind, ok := map[stage.Stage]uint64{stage.Legacy: kindLegacy, stage.Shadow: kindShadow, stage.Done: kindDone}[s.stage]
	if !ok {
		kind = kindShare | uint64(s.stage)<<16
	}
	return kind | uint64(s.period)<<32
}

func stateOf(word uint64) state {
	s := state{stage.Legacy, uint32(word >> 32)}
	switch uint8(word) {
	case kindShadow:
		s.stage = stage.Shadow
	case kindShare:
		s.stage = stage.Stage(uint16(word >> 16))
	case kindDone:
		s.stage = stage.Done
	}
	return s
}

// mapping is a stage file in memory.
type mapping []byte

func (m mapping) word(at int) *atomic.Uint64 { return (*atomic.Uint64)(unsafe.Pointer(&m[at])) }

// little turns a word into the file's order, or back.
func little(word uint64) uint64 {
	return binary.NativeEndian.Uint64(binary.LittleEndian.AppendUint64(nil, word))
}

func (m mapping) state() state { return stateOf(little(m.word(stateAt).Load())) }

// set takes samples in buckets. The state comes after them, and the magic last.
func (m mapping) set(s state, sample, goSample int) {
	m.word(sampleAt).Store(little(uint64(sample*millionthsInBucket) | uint64(goSample*millionthsInBucket)<<(8*(goSampleAt-sampleAt))))
	m.word(stateAt).Store(little(s.word()))
	m.word(0).Store(little(uint64(binary.LittleEndian.Uint32([]byte(stageMagic))) | stageVersion<<(8*versionAt)))
}

// change maps a stage file that exists. One that was cut short is made whole where it is, since workers may have it.
func (f folder) change(name string, do func(mapping)) (err error) {
	file, err := os.OpenFile(f.path(name+stageSuffix), os.O_RDWR|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err == nil && info.Size() < stageSize {
		_, err = file.WriteAt(make([]byte, stageSize-info.Size()), info.Size())
	}
	if err != nil {
		return err
	}
	m, err := syscall.Mmap(int(file.Fd()), 0, stageSize, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
	if err != nil {
		return &os.PathError{Op: "mmap", Path: file.Name(), Err: err}
	}
	// A store to a mapping is how a full or failing disk shows.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if recover() != nil {
			err = fmt.Errorf("%s cannot be written: its disk may be full", file.Name())
		}
		err = cmp.Or(err, syscall.Munmap(m))
	}()
	if version := binary.LittleEndian.Uint32(m[versionAt:]); string(m[:versionAt]) == stageMagic && version > stageVersion {
		return fmt.Errorf("%s: format %d is from a later graft, and this one writes %d: upgrade graft", file.Name(), version, stageVersion)
	}
	do(m)
	return nil
}

func (f folder) writeStage(name string, s state, sample, goSample int) error {
	set := func(m mapping) { m.set(s, sample, goSample) }
	err := f.change(name, set)
	if !errors.Is(err, os.ErrNotExist) {
		return err
	}
	var words [stageSize / 8]atomic.Uint64 // for their alignment
	whole := mapping(unsafe.Slice((*byte)(unsafe.Pointer(&words)), stageSize))
	set(whole)
	return f.write(name+stageSuffix, whole)
}

// readStage returns legacy for a file that cannot be read, as workers take it.
func (f folder) readStage(name string) state {
	s := state{stage: stage.Legacy}
	_ = f.change(name, func(m mapping) { s = m.state() })
	return s
}

// lower brings a stage file that is past a stage back to it, and returns where it was.
func (f folder) lower(name string, to stage.Stage) (was stage.Stage, err error) {
	was = to
	err = f.change(name, func(m mapping) {
		for { // a gateway may be writing too
			word := m.word(stateAt).Load()
			s := stateOf(little(word))
			if was = s.stage; was <= to || m.word(stateAt).CompareAndSwap(word, little(state{to, s.period + clearings + 1}.word())) {
				return
			}
		}
	})
	return was, err
}
