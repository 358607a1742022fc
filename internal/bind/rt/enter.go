package rt

import (
	"runtime"
	"unsafe"
)

// frame is graft_frame. Addresses in a reply are integers, because the host's memory is not Go's to scan.
type frame struct {
	op, status uint32
	request    struct {
		data      *byte
		length    int
		blobs     *blob
		blobCount int
	}
	reply struct{ data, length, blobs, blobCount uintptr }
	held  uint64
	room  [2048]byte
}

type blob struct {
	data   *byte
	length int
}

var process = newOwner()

// Enter serves an exchange on the thread of a host that has loaded the library.
func (l *Library) Enter(address unsafe.Pointer) {
	if n := (*Numbers)(address); n.op>>30 == opNumbers>>30 {
		l.enterNumbers(n)
	} else {
		l.enter(address)
	}
}

func (l *Library) enter(address unsafe.Pointer) {
	f, c := (*frame)(address), calls.Get().(*Call)
	kept := c.out.data
	c.library, c.owner, c.out.data = l, process, f.room[:0]
	c.in.data, c.in.blobs = unsafe.Slice(f.request.data, f.request.length), nil
	for _, b := range unsafe.Slice(f.request.blobs, f.request.blobCount) {
		c.in.blobs = append(c.in.blobs, unsafe.Slice(b.data, b.length))
	}

	c.exchange(f.op)

	f.status, f.reply.length, f.reply.blobCount = c.status, uintptr(len(c.out.data)), uintptr(len(c.out.blobs))
	f.reply.data = uintptr(unsafe.Pointer(&c.out.data[0]))
	if len(c.out.blobs) > 0 || &c.out.data[0] != &f.room[0] {
		lend(f, c.out)
	}
	c.in, c.out.data = message{}, kept
	c.recycle()
}

// loan is Go memory that a host is reading.
type loan struct{ runtime.Pinner }

func (l *loan) drop() { l.Unpin() }

// lend lets the host read a reply where it is, until it releases f.held.
func lend(f *frame, reply message) {
	l, blobs := new(loan), make([]blob, len(reply.blobs)+1)
	for i, b := range reply.blobs {
		blobs[i] = blob{&b[0], len(b)}
		l.Pin(&b[0])
	}
	l.Pin(&reply.data[0])
	l.Pin(&blobs[0])
	f.reply.blobs, f.held = uintptr(unsafe.Pointer(&blobs[0])), process.add(l, true)
}
