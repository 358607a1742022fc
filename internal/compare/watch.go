package compare

import "hash/maphash"

// Instance is one place where two answers differ. Its texts may be secret, and last only as long as the call that
// is given them.
type Instance struct {
	// Path and Kind are its cause.
	Path, Kind string
	// Place tells it from the other instances of that cause, and is the same in every comparison of this process.
	Place uint64
	// Legacy and Go are nil for what is absent or no scalar.
	Legacy, Go []byte
}

// Watch passes an instance that the caller found to Call.Watch.
func (c *Comparer) Watch(path, kind string, legacy, port []byte) {
	if c.call.Watch != nil {
		c.call.Watch(Instance{Path: path, Kind: kind, Legacy: legacy, Go: port})
	}
}

// watchValue names the place by legacy's node, which is the same whatever legacy's answer is compared with.
func (c *Comparer) watchValue(kind string, i, j uint32) {
	in := Instance{Path: string(c.cause()), Kind: kind, Place: uint64(i)}
	if i != none && j != none && kind != KindOrder && kind != KindLength {
		in.Legacy, in.Go = Value{c.legacy, i}.Text(), Value{c.port, j}.Text()
	}
	c.call.Watch(in)
}

func (c *Comparer) watchLine(kind string, lines [2][]byte, numbers [2]int) {
	in := Instance{Path: "$", Kind: kind, Place: maphash.Comparable(seed, numbers)}
	in.Legacy, in.Go = lines[0], lines[1]
	c.call.Watch(in)
}
