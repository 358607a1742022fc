// Command cgo is package work as one would export it by hand, for XS and ctypes. It copies what it is given once, as it must
// if Go may keep it, and writes results straight into the caller's memory.
package main

// #include "../hosts/hand.h"
import "C"

import (
	"unsafe"

	"graft/bench/bind/work"
)

//export handEmpty
func handEmpty() { work.Empty() }

//export handDigest
func handDigest(text *C.char, length C.int, sum unsafe.Pointer) {
	*(*[16]byte)(sum) = work.Digest(C.GoStringN(text, length))
}

//export handAckermann
func handAckermann(m, n C.long) C.long { return C.long(work.Ackermann(int(m), int(n))) }

//export handBump
func handBump(c *C.struct_record) {
	var r work.Record
	numbers, floats, texts := r.Fields()
	for i, n := range numbers {
		*n = int64(c.n[i])
	}
	for i := range floats {
		*floats[i], *texts[i] = float64(c.f[i]), C.GoString(c.s[i])
	}
	r = work.Bump(r)
	for i, n := range numbers {
		c.n[i] = C.long(*n)
	}
	for i := range floats {
		c.f[i], c.s[i] = C.double(*floats[i]), C.CString(*texts[i])
	}
}

//export handEcho
func handEcho(data unsafe.Pointer, length C.int, out unsafe.Pointer) {
	copy(unsafe.Slice((*byte)(out), length), work.Echo(C.GoBytes(data, length)))
}

func main() {}
