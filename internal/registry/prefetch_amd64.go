package registry

// prefetch begins to bring a mark, its slot and the next slot into the cache, and does not wait for them.
//
//go:noescape
func prefetch(mark *uint8, home *slot)
