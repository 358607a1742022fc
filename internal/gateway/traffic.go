package gateway

import (
	"hash/maphash"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"graft/internal/route"
	"graft/internal/sock"
	"graft/internal/store"
)

const (
	// trafficPicks is how many requests are counted in a second before half as many are picked.
	trafficPicks = 1000
	// trafficFirsts is how many requests in a second are counted beside those, for being the first of their kind in it.
	trafficFirsts = 500
	// trafficSaves is how many seconds counts wait to be stored.
	trafficSaves = 5
)

// Traffic counts requests by endpoint. Naming one takes a lock, which the plain path cannot afford under load. So a
// busy gateway counts one request in a stride, picked at random and weighed by the stride, and beside those the first
// of each kind in each second, so that a rare endpoint is not missed.
type Traffic struct {
	skipping atomic.Uint32 // the stride less 1; the stride is a power of 2
	second   atomic.Uint32
	firsts   atomic.Int32 // in this second
	kinds    [4096]atomic.Uint32

	store         *store.Store
	namer         route.Namer
	stop, stopped chan struct{}
	saving        sync.Mutex // taken before mu

	mu    sync.Mutex
	picks int // in this second, at this stride
	flows map[flowKey]map[string]*store.Flow
	size  int
}

type flowKey struct{ upstream, side string }

func (t *Traffic) start(s *store.Store, log *slog.Logger) {
	t.store, t.stop, t.stopped, t.flows = s, make(chan struct{}), make(chan struct{}), map[flowKey]map[string]*store.Flow{}
	go func() {
		defer close(t.stopped)
		ticker := time.NewTicker(time.Second)
		defer ticker.Stop()
		for running, failing := true, false; running; {
			select {
			case <-t.stop:
				running = false
			case <-ticker.C:
			}
			if t.tick()%trafficSaves != 0 && running {
				continue
			}
			err := t.save()
			if err != nil && !failing {
				log.Warn("the counts for `graft routes` cannot be stored, and wait in memory", "error", err)
			}
			failing = err != nil
		}
	}()
}

// close stores what is left.
func (t *Traffic) close() {
	close(t.stop)
	<-t.stopped
}

// tick begins a second, with the shortest stride that the last one's traffic allows.
func (t *Traffic) tick() (second uint32) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for skipping := t.skipping.Load(); skipping > 0 && t.picks < trafficPicks/3; skipping >>= 1 {
		t.skipping.Store(skipping >> 1)
		t.picks *= 2
	}
	t.picks = 0
	t.firsts.Store(0)
	return t.second.Add(1)
}

// count is called when a request has been answered.
func (t *Traffic) count(x *exchange) {
	if x.target == nil { // graft refused it
		return
	}
	switch skipping := t.skipping.Load(); {
	case skipping == 0:
		t.add(x, 1, true)
	case t.isFirst(x):
		t.add(x, 1, false)
	case rand.Uint32()&skipping == 0:
		t.add(x, int64(skipping)+1, true)
	}
}

// isFirst tells kinds apart by side, method and path, less the segments that are plainly ids.
func (t *Traffic) isFirst(x *exchange) bool {
	if t.firsts.Load() >= trafficFirsts {
		return false
	}
	const prime = 0x9e3779b97f4a7c15
	hash := uint64(len(x.side))
	for _, c := range x.request.Method {
		hash = (hash + uint64(c)) * prime
	}
	if x.route != nil && x.route.Host != "" {
		hash += maphash.String(callSeed, x.route.Host)
	}
	for i := range min(x.path.Len(), route.MaxDepth) {
		if s := x.path.Segment(i); len(s) < 24 && s[0]-'0' > 9 {
			hash += maphash.Bytes(callSeed, s)
		}
		hash *= prime
	}
	kind, stamp := &t.kinds[hash>>52], uint32(hash>>20)+t.second.Load()
	if kind.Load() == stamp {
		return false
	}
	kind.Store(stamp)
	t.firsts.Add(1)
	return true
}

func (t *Traffic) add(x *exchange, weight int64, picked bool) {
	took, key := sock.Now()-x.began, flowKey{x.upstreamLabel(), x.side}
	switch {
	case key.upstream == registeredLabel:
		x.endpoint = append(x.endpoint[:0], registeredLabel...)
	case key.side == "": // a moving route has named it already
		x.endpoint = t.namer.Append(x.endpoint[:0], x.request.Method, &x.route.Rule, &x.path, x)
	}
	if x.status == http.StatusSwitchingProtocols {
		took = 0
	}
	at := x.beganAt()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.flow(key, x.endpoint).Add(&store.Flow{
		Requests: weight, Micros: weight * took.Microseconds(), Sampled: weight > 1 || !picked, First: at, Last: at,
	})
	if !picked {
		return
	}
	if t.picks++; t.picks > trafficPicks {
		t.picks = 0
		t.skipping.Store(t.skipping.Load()<<1 | 1)
	}
}

// flow returns what waits to be stored of a flow. t.mu is held.
func (t *Traffic) flow(key flowKey, endpoint []byte) *store.Flow {
	f := t.flows[key][string(endpoint)]
	if f == nil && t.size >= store.MaxFlows {
		endpoint = []byte(store.OtherEndpoint)
		f = t.flows[key][store.OtherEndpoint]
	}
	if f == nil {
		if t.flows[key] == nil {
			t.flows[key] = map[string]*store.Flow{}
		}
		f = &store.Flow{Endpoint: string(endpoint), Upstream: key.upstream, Side: key.side}
		t.flows[key][f.Endpoint] = f
		t.size++
	}
	return f
}

// take returns the counts that wait, and keeps the memory of those flows that had any.
func (t *Traffic) take() (flows []store.Flow) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, byEndpoint := range t.flows {
		for endpoint, f := range byEndpoint {
			if f.Requests == 0 {
				delete(byEndpoint, endpoint)
				t.size--
				continue
			}
			flows = append(flows, *f)
			f.Requests, f.Micros, f.Sampled, f.First = 0, 0, false, time.Time{}
		}
	}
	return flows
}

func (t *Traffic) save() error {
	t.saving.Lock()
	defer t.saving.Unlock()
	flows := t.take()
	if flows == nil {
		return nil
	}
	err := t.store.AddTraffic(flows)
	if err != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		for _, f := range flows {
			t.flow(flowKey{f.Upstream, f.Side}, []byte(f.Endpoint)).Add(&f)
		}
	}
	return err
}

// Flows returns all that has been counted from this data folder. One flow may come in two parts, stored and waiting.
func (t *Traffic) Flows() ([]store.Flow, error) {
	_ = t.save() // what has no room still waits, and the next tick logs that
	t.saving.Lock()
	defer t.saving.Unlock()
	flows, err := t.store.Traffic()
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, byEndpoint := range t.flows {
		for _, f := range byEndpoint {
			if f.Requests > 0 {
				flows = append(flows, *f)
			}
		}
	}
	return flows, err
}

// Clear starts the counts afresh.
func (t *Traffic) Clear() error {
	t.saving.Lock()
	defer t.saving.Unlock()
	t.take()
	return t.store.ClearTraffic()
}
