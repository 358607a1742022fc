package rt

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync/atomic"
	"syscall"
	"unsafe"
)

// States of a channel. The sidecar marks a request as taken before it runs it, so that a host whose sidecar dies knows
// whether it may send the request again.
const (
	stateRequest = 1 + iota
	stateTaken
	stateReply
)

// header is struct header in kit/core/channel.c. A message follows it: the lengths of its blobs, its row, its blobs.
type header struct {
	state         atomic.Uint32
	hostAsleep    atomic.Uint32
	sidecarAsleep atomic.Uint32
	roomToSpin    atomic.Uint32
	handles       atomic.Uint32
	code          atomic.Uint32 // the operation, then the status
	length        atomic.Uint32
	blobCount     atomic.Uint32
}

const headerLength = int(unsafe.Sizeof(header{}))

// channel is memory shared with one thread of a host. Either end makes the file longer when a message needs it.
type channel struct {
	file      int
	memory    []byte
	header    *header
	bell      *os.File
	hostsBell int
	rung      syscall.RawConn
	blobs     [][]byte
	seat      seat
}

// openChannel takes the descriptors. The channel is to be closed even after an error.
func openChannel(memory, bell, hostsBell int, crowd *crowd) (*channel, error) {
	ch := &channel{file: memory, hostsBell: hostsBell, seat: seat{crowd: crowd}}
	ch.bell, ch.rung = polled(bell)
	_ = syscall.SetNonblock(hostsBell, true)
	return ch, ch.reach(headerLength, false)
}

func (ch *channel) close() {
	if ch.header != nil {
		ch.header.sidecarAsleep.Store(0) // a host that has closed its descriptors must not ring whatever has the bell's number now
	}
	_ = ch.bell.Close()
	_ = syscall.Close(ch.file)
	_ = syscall.Close(ch.hostsBell)
	_ = syscall.Munmap(ch.memory)
}

// reach maps at least size bytes.
func (ch *channel) reach(size int, grow bool) error {
	if size <= len(ch.memory) {
		return nil
	}
	var info syscall.Stat_t
	if err := syscall.Fstat(ch.file, &info); err != nil {
		return err
	}
	if info.Size < int64(size) {
		if !grow {
			return errors.New("the host sent a malformed message")
		}
		info.Size = int64(size + size/4)
		if err := syscall.Ftruncate(ch.file, info.Size); err != nil {
			return err
		}
	}
	memory, err := syscall.Mmap(ch.file, 0, int(info.Size), syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
	if err != nil {
		return err
	}
	_ = syscall.Munmap(ch.memory)
	ch.memory, ch.header = memory, (*header)(unsafe.Pointer(&memory[0]))
	return nil
}

// serve returns when the bell is closed.
func (ch *channel) serve(c *Call) {
	requested := func() bool { return ch.header.state.Load() == stateRequest }
	// The bell is emptied before each sleep, and never asked whether it has rung: the state says that.
	var rings [64]byte
	asleep := func(bell uintptr) bool {
		if requested() {
			return true
		}
		_, _, _ = syscall.RawSyscall(syscall.SYS_READ, bell, uintptr(unsafe.Pointer(&rings)), uintptr(len(rings)))
		ch.header.sidecarAsleep.Store(1)
		return requested()
	}
	for spinning, room := false, false; ; {
		if !room || !ch.seat.spin(requested) {
			if ch.rung.Read(asleep) != nil {
				return
			}
			ch.header.sidecarAsleep.Store(0)
			spinning = false
		}
		ch.header.state.Store(stateTaken)
		ch.answer(c)
		room = ch.seat.attend()
		ch.reply(c, room)
		if room && !spinning && ch.seat.worthIt() {
			// This thread may have been the one that waited for all the bells. Yielding wakes another to take that over.
			runtime.Gosched()
			spinning = true
		}
	}
}

func (ch *channel) answer(c *Call) {
	err := ch.receive(&c.in)
	if err == nil {
		c.exchange(ch.header.code.Load())
		err = ch.send(c.out)
	}
	if err != nil {
		c.discard()
		c.fail(statusBroken, fmt.Sprint("the sidecar's shared memory: ", err))
		c.put32(0)
		_ = ch.send(c.out) // this much always fits
	}
}

func (ch *channel) reply(c *Call, room bool) {
	h := ch.header
	h.code.Store(c.status)
	h.handles.Store(uint32(c.owner.live.Load()))
	if room != (h.roomToSpin.Load() != 0) {
		h.roomToSpin.Store(1 - h.roomToSpin.Load())
	}
	if h.state.Store(stateReply); h.hostAsleep.Swap(0) != 0 {
		_, _, _ = syscall.RawSyscall(syscall.SYS_WRITE, uintptr(ch.hostsBell), uintptr(unsafe.Pointer(h)), 1)
	}
	if c.reset(); cap(c.out.data) > maxKept {
		c.out, c.made = message{}, nil
	}
}

var errLarge = errors.New("the host sent a message that is too large")

func (ch *channel) receive(m *message) error {
	length, count := uint64(ch.header.length.Load()), uint64(ch.header.blobCount.Load())
	if length > maxMessage || count > maxMessage/minBlob {
		return errLarge
	}
	start := uint64(headerLength) + 4*count
	if err := ch.reach(int(start), false); err != nil {
		return err
	}
	// The lengths are read once, since the host could change them.
	ends := append(make([]uint64, 0, 8), start+length)
	for i := range int(count) {
		ends = append(ends, ends[i]+uint64(binary.LittleEndian.Uint32(ch.memory[headerLength+4*i:])))
	}
	if ends[count]-start > maxMessage {
		return errLarge
	}
	if err := ch.reach(int(ends[count]), false); err != nil {
		return err
	}
	ch.blobs = ch.blobs[:0]
	for i := range count {
		ch.blobs = append(ch.blobs, ch.memory[ends[i]:ends[i+1]])
	}
	m.data, m.blobs = ch.memory[start:ends[0]], ch.blobs
	return nil
}

func (ch *channel) send(m message) error {
	size := headerLength + len(m.data)
	for _, b := range m.blobs {
		size += 4 + len(b)
	}
	if err := ch.reach(size, true); err != nil {
		return err
	}
	to := ch.memory[:headerLength]
	for _, b := range m.blobs {
		to = binary.LittleEndian.AppendUint32(to, uint32(len(b)))
	}
	to = append(to, m.data...)
	for _, b := range m.blobs {
		to = append(to, b...)
	}
	ch.header.length.Store(uint32(len(m.data)))
	ch.header.blobCount.Store(uint32(len(m.blobs)))
	return nil
}
