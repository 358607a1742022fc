// Package download reads immutable files from a grid of storage nodes. A read goes in this order:
//
//  1. Every node is asked for its shares, and the first that are enough are opened.
//  2. Each streams its blocks, which are verified one by one. A share that fails gives its place to another.
//  3. The blocks of a segment are decoded, and the segment is verified too.
//  4. Only then is it decrypted and passed on.
//
// Nothing is cached, and memory is two segments for each read at most.
package download

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"graft/examples/tahoe/chk"
	"graft/examples/tahoe/erasure"
	"graft/examples/tahoe/storage"
)

// ErrGone means that too few sound shares of a file can be reached.
var ErrGone = errors.New("not enough shares")

// Grid is the nodes that files are read from.
type Grid struct {
	nodes []*node
	// patience is how long a node may take over one answer or one block.
	patience time.Duration
}

// NewGrid returns a grid that passes over a node once it has kept a read waiting for patience.
func NewGrid(nodes []*storage.Node, patience time.Duration) *Grid {
	g := &Grid{patience: patience}
	for _, n := range nodes {
		g.nodes = append(g.nodes, &node{Node: n})
	}
	return g
}

// Read passes the bytes of a file from one offset up to another to send, in pieces that are valid only during the call.
// Whatever fails, every byte that was passed is right.
func (g *Grid) Read(ctx context.Context, c *chk.Cap, from, to int64, send func([]byte) error) error {
	if from < 0 || from > to || to > c.Size {
		return fmt.Errorf("bytes %d to %d are not within the file's %d", from, to, c.Size)
	}
	if from == to {
		return nil
	}
	if c.Needed == 0 {
		return send(c.Literal[from:to])
	}
	r := &reading{Grid: g, ctx: ctx, cap: c, index: c.Index()}
	r.ask()
	defer r.close()
	if err := r.fill(); err != nil {
		return err
	}
	file := r.active[0].File
	space := spaces.Get().(*space)
	defer spaces.Put(space)
	cipher := c.Cipher(from)
	r.last = (to - 1) / file.SegmentSize
	for segment := from / file.SegmentSize; segment <= r.last; segment++ {
		data, err := r.segment(file, segment, space)
		if err != nil {
			return err
		}
		start := segment * file.SegmentSize
		data = data[max(from-start, 0):min(to-start, int64(len(data)))]
		cipher.XORKeyStream(data, data)
		if err := send(data); err != nil {
			return err
		}
	}
	return nil
}

// reading is one call of Read.
type reading struct {
	*Grid
	ctx   context.Context
	cap   *chk.Cap
	index string
	last  int64 // segment

	answers chan []place
	awaited int     // nodes that have not answered
	spare   []place // shares that have not been tried
	active  []*share
	failed  []*node // those of the shares that failed
	failure error   // of the last share that failed
}

// space holds a segment, and the blocks of parity that it is decoded from.
type space struct{ data, parity []byte }

var spaces = sync.Pool{New: func() any { return new(space) }}

// segment returns a segment's verified ciphertext.
func (r *reading) segment(file *chk.File, segment int64, space *space) ([]byte, error) {
	k, size := file.Needed, file.BlockLen(segment)
	space.data = slices.Grow(space.data[:0], k*size)
	blocks := make([][]byte, file.Total)
	for i := range k { // blocks of data are read, or restored, straight into their places
		blocks[i] = space.data[i*size : i*size : (i+1)*size]
	}
	var want chk.Hash
	// Every share begins its stream before any is waited for.
	for _, s := range r.active {
		s.begin(segment, r.last)
	}
	for i := 0; i < k; {
		s := r.active[i]
		var block []byte
		if s.Number < k {
			block = blocks[s.Number][:size]
		} else {
			space.parity = slices.Grow(space.parity[:0], k*size)
			block = space.parity[i*size : (i+1)*size]
		}
		err := s.readBlock(segment, r.last, block)
		if err == nil && i == 0 {
			want, err = s.SegmentHash(segment)
		}
		if err == nil {
			blocks[s.Number] = block
			i++
			continue
		}
		r.passOver(s, err)
		r.active = slices.Delete(r.active, i, i+1)
		if err := r.fill(); err != nil {
			return nil, err
		}
	}
	if err := erasure.Restore(k, blocks); err != nil {
		return nil, err
	}
	data := space.data[:file.SegmentLen(segment)]
	if chk.HashSegment(data) != want {
		return nil, fmt.Errorf("segment %d was uploaded wrongly: its blocks are sound, and do not make it", segment)
	}
	return data, nil
}

func (r *reading) passOver(s *share, err error) {
	s.close()
	r.failed = append(r.failed, s.node)
	if r.failure = err; r.ctx.Err() == nil {
		slog.Warn("passing over a share", "index", r.index, "share", s.number, "node", s.node.Address, "error", err)
	}
}

func (r *reading) close() {
	for _, s := range r.active {
		s.close()
	}
}
