package main

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"
)

const users = 4

// load is users who keep reading, until one of them is let down.
type load struct {
	t       *tutorial
	reading sync.WaitGroup
	sent    atomic.Int64
	stopped atomic.Bool
	resting atomic.Bool
	failed  atomic.Pointer[error]
}

func (t *tutorial) startLoad(address string, corpus []*file, mutable *file) *load {
	l := &load{t: t}
	for user := range uint64(users) {
		random := rand.New(rand.NewPCG(1, user))
		l.reading.Go(func() {
			for !l.stopped.Load() {
				if err := l.request(random, address, corpus, mutable); err != nil {
					l.failed.CompareAndSwap(nil, &err)
					return
				}
				l.sent.Add(1)
				l.pause()
			}
		})
	}
	return l
}

// pause lasts 20 ms, or up to 2 s during a rest. Go's speed would leave Python no time for the comparisons.
func (l *load) pause() {
	for range 100 {
		if time.Sleep(20 * time.Millisecond); !l.resting.Load() {
			return
		}
	}
}

// rest slows the users down while it calls wait.
func (l *load) rest(wait func()) {
	l.resting.Store(true)
	defer l.resting.Store(false)
	wait()
}

func (l *load) request(random *rand.Rand, address string, corpus []*file, mutable *file) error {
	f := corpus[random.IntN(len(corpus))]
	switch kind := random.IntN(20); {
	case kind == 0:
		return l.t.read(address, mutable)
	case kind < 5 || f == corpus[len(corpus)-1]:
		f = corpus[len(corpus)-1]
	case kind < 14 || f.size == 0:
		return l.t.read(address, f)
	}
	from := random.Int64N(f.size)
	return l.t.readRange(address, f, from, min(from+1+random.Int64N(2*l.t.segmentSize()), f.size))
}

func (l *load) failure() error {
	if err := l.failed.Load(); err != nil {
		return *err
	}
	return nil
}

// await returns after n further requests.
func (l *load) await(n int64) {
	n += l.sent.Load()
	l.t.await("the users", func() bool {
		must(l.failure())
		return l.sent.Load() >= n
	})
}

func (l *load) stop() (sent int64) {
	l.stopped.Store(true)
	l.reading.Wait()
	return l.sent.Load()
}
