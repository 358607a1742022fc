package auth

import (
	"hash/maphash"
	"sync"

	"graft/internal/memory"
)

// maxCached bounds the memory of one provider's cache. It has room for some 60,000 tokens of usual size.
var maxCached = memory.Budget(128 << 20)

const cacheShards = 64

// cache holds the credentials that were accepted. Refused ones never enter, so a stranger cannot fill it.
type cache struct {
	seed   maphash.Seed
	shards [cacheShards]cacheShard
}

type cacheShard struct {
	mu      sync.RWMutex
	entries map[string]*Identity
	size    int
}

func (c *cache) init() {
	c.seed = maphash.MakeSeed()
	for i := range c.shards {
		c.shards[i].entries = map[string]*Identity{}
	}
}

// shard goes by the end of a credential, which in a token is its signature.
func (c *cache) shard(credential []byte) *cacheShard {
	return &c.shards[maphash.Bytes(c.seed, credential[max(len(credential)-32, 0):])%cacheShards]
}

func (c *cache) get(credential []byte) *Identity {
	s := c.shard(credential)
	s.mu.RLock()
	id := s.entries[string(credential)]
	s.mu.RUnlock()
	return id
}

// put makes room by dropping entries at random.
func (c *cache) put(credential []byte, id *Identity) {
	s := c.shard(credential)
	s.mu.Lock()
	defer s.mu.Unlock()
	text := string(credential)
	s.remove(text)
	s.size += len(text) + id.size
	for other := range s.entries {
		if s.size <= maxCached/cacheShards {
			break
		}
		s.remove(other)
	}
	s.entries[text] = id
}

func (s *cacheShard) remove(credential string) {
	if id := s.entries[credential]; id != nil {
		s.size -= len(credential) + id.size
		delete(s.entries, credential)
	}
}

func (c *cache) sweep(now int64) {
	for i := range c.shards {
		s := &c.shards[i]
		s.mu.Lock()
		for credential, id := range s.entries {
			if id.expires <= now {
				s.remove(credential)
			}
		}
		s.mu.Unlock()
	}
}
