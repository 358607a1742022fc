package body

import (
	"hash/maphash"

	"graft/internal/message"
)

// MaxKept is how many bytes of a body are kept for comparing, before and after its content coding is undone.
const MaxKept = 4 << 20

const (
	// maxReused is the largest buffer that outlives its use.
	maxReused = 64 << 10
	// fieldSize is the size of a message.Field.
	fieldSize = 72
)

// seed is shared, so that the hashes of two captures can be compared, and random, so that none can be forged.
var seed = maphash.MakeSeed()

// Capture records one side's reply. The zero Capture is ready.
type Capture struct {
	Head message.Response

	// kept is the whole body until size passes MaxKept. From then on it is nil, and hash covers the body.
	kept []byte
	size int64
	hash maphash.Hash
	// trailer uses only Header, and the Storage behind it.
	trailer message.Response
}

// Reset starts a new reply with a copy of head. A nil head only releases large buffers.
func (c *Capture) Reset(head *message.Response) {
	if head == nil {
		head = &message.Response{}
	}
	if head != &c.Head {
		copyHead(&c.Head, head)
	}
	c.SetTrailer(nil)
	c.kept, c.size = reuse(c.kept), 0
}

// Write takes the next piece of the body, as it came off the wire without its framing.
func (c *Capture) Write(piece []byte) {
	wasWhole := c.whole()
	c.size += int64(len(piece))
	if c.whole() {
		if int(c.size) > cap(c.kept) {
			// Doubling copies a large body twice over at most, where append would copy it five times.
			c.kept = append(make([]byte, 0, min(max(int(c.size+c.size/8), 2*cap(c.kept)), MaxKept)), c.kept...)
		}
		c.kept = append(c.kept, piece...)
		return
	}
	if wasWhole {
		c.hash.SetSeed(seed)
		_, _ = c.hash.Write(c.kept)
		c.kept = nil
	}
	_, _ = c.hash.Write(piece)
}

// SetTrailer records a copy of the fields that followed the body.
func (c *Capture) SetTrailer(trailer message.Header) {
	if len(trailer) > 0 || len(c.trailer.Header) > 0 {
		copyHead(&c.trailer, &message.Response{Header: trailer})
	}
}

// Held returns the bytes of memory that the capture holds.
func (c *Capture) Held() int { return cap(c.kept) + held(&c.Head) + held(&c.trailer) }

func (c *Capture) whole() bool { return c.size <= MaxKept }

func held(head *message.Response) int { return cap(head.Storage) + cap(head.Header)*fieldSize }

func copyHead(dst, src *message.Response) {
	if held(dst) > maxReused {
		*dst = message.Response{}
	}
	dst.CopyFrom(src)
}

func reuse(buffer []byte) []byte {
	if cap(buffer) > maxReused {
		return nil
	}
	return buffer[:0]
}
