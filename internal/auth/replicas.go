package auth

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// The keys and channels in Redis. The number is the format's.
const (
	prefix      = "graft:auth:1:"
	revokedKey  = prefix + "revoked" // a sorted set of digests, scored by their expiry
	keysKey     = prefix + "keys"    // a hash of public keys
	newsChannel = prefix + "news"
)

const (
	// patience is how long Redis may take. The other replicas have twice that, since each answers through it.
	patience = time.Second
	// chunk is how many revocations go in one command.
	chunk = 1000
)

// replicas shares revocations and public keys through Redis. Each replica keeps all of them in its own data folder, and
// gives Redis whatever it lacks whenever they meet anew, so Redis may lose its memory. Its methods may be called on nil.
type replicas struct {
	*Service
	client *redis.Client
	inbox  string // the channel on which others say that they have heard
	// stale is set while this replica and Redis may each lack something that the other has.
	stale   atomic.Bool
	met     chan struct{} // has a value after a new subscription
	hearing sync.Map      // chan struct{} by news.ID
}

// news is one revocation, or word that Redis has more keys or revocations.
type news struct {
	ID      string `json:"id"`
	Inbox   string `json:"inbox,omitempty"`
	Revoked []byte `json:"revoked,omitempty"`
	Expires int64  `json:"expires,omitempty"`
	More    string `json:"more,omitempty"` // a key in Redis
}

// join returns when this replica knows what the others do, or when Redis has had its time.
func (s *Service) join(client *redis.Client) {
	r := &replicas{Service: s, client: client.WithTimeout(patience), inbox: prefix + "heard:" + rand.Text(), met: make(chan struct{}, 1)}
	s.replicas = r
	r.stale.Store(true)
	tried := make(chan struct{})
	s.running.Go(func() { r.listen(client) })
	s.running.Go(func() { r.keepUp(sync.OnceFunc(func() { close(tried) })) })
	<-tried
}

func (r *replicas) listen(client *redis.Client) {
	subscription := client.Subscribe(r.ctx, r.inbox, newsChannel)
	context.AfterFunc(r.ctx, func() { _ = subscription.Close() })
	for item := range subscription.ChannelWithSubscriptions(redis.WithChannelSize(10_000)) {
		switch m := item.(type) {
		case *redis.Subscription:
			if m.Channel == newsChannel && len(r.met) == 0 {
				r.met <- struct{}{}
			}
		case *redis.Message:
			var n news
			if m.Channel == newsChannel && json.Unmarshal([]byte(m.Payload), &n) == nil {
				r.noted(r.hear(&n))
			} else if heard, ok := r.hearing.Load(m.Payload); ok {
				select {
				case heard.(chan struct{}) <- struct{}{}:
				default:
				}
			}
		}
	}
}

func (r *replicas) hear(n *news) (err error) {
	switch {
	case n.Inbox == r.inbox:
	case n.More == keysKey:
		err = r.pullKeys()
	case n.More == revokedKey:
		err = r.pullRevoked()
	case len(n.Revoked) == len(digest{}):
		err = r.revoked.add(revocation{digest(n.Revoked), n.Expires})
	}
	return errors.Join(err, r.client.Publish(r.ctx, n.Inbox, n.ID).Err())
}

// announce returns when every replica that is subscribed has acted on the news, or has had its time.
func (r *replicas) announce(n news) error {
	n.ID, n.Inbox = rand.Text(), r.inbox
	heard := make(chan struct{}, 4096)
	r.hearing.Store(n.ID, heard)
	defer r.hearing.Delete(n.ID)
	text, _ := json.Marshal(n)
	listeners, err := r.client.Publish(r.ctx, newsChannel, text).Result()
	for timeout := time.After(2 * patience); listeners > 0; listeners-- {
		select {
		case <-heard:
		case <-timeout:
			return nil
		case <-r.ctx.Done():
			return nil
		}
	}
	return err
}

const apart = "Redis does not answer, so revocations and signing keys are not shared for now"

func (r *replicas) noted(err error) {
	if err != nil && !r.stale.Swap(true) && r.ctx.Err() == nil {
		r.log.Warn(apart, "error", err)
	}
}

func (r *replicas) keepUp(tried func()) {
	defer tried()
	for failing := false; ; tried() {
		select {
		case <-r.ctx.Done():
			return
		case <-r.met:
		case <-time.After(patience):
			if !r.stale.Load() {
				continue
			}
		}
		r.stale.Store(false) // first, so that what happens during the exchange is shared by itself
		err := r.exchange()
		if err != nil {
			r.stale.Store(true)
		}
		if err != nil && !failing && r.ctx.Err() == nil {
			r.log.Warn(apart, "error", err)
		}
		failing = err != nil
	}
}

func (r *replicas) exchange() error {
	for _, step := range []func() error{r.pullRevoked, r.pullKeys, r.pushRevoked, r.pushKeys} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (r *replicas) revoke(one revocation) {
	if r == nil || r.stale.Load() {
		return
	}
	err := r.write([]revocation{one})
	if err == nil {
		err = r.announce(news{Revoked: one.digest[:], Expires: one.expires})
	}
	r.noted(err)
}

func (r *replicas) write(some []revocation) error {
	members := make([]redis.Z, len(some))
	for i, one := range some {
		members[i] = redis.Z{Score: float64(one.expires), Member: string(one.digest[:])}
	}
	p := r.client.Pipeline()
	p.ZAddGT(r.ctx, revokedKey, members...)
	p.ZRemRangeByScore(r.ctx, revokedKey, "-inf", strconv.FormatInt(r.now().Add(-keptExpired).UnixMilli(), 10))
	_, err := p.Exec(r.ctx)
	return err
}

// pushRevoked announces even if Redis lacked none: an earlier write may have arrived without its news.
func (r *replicas) pushRevoked() error {
	all := r.revoked.all(r.now().UnixMilli())
	for some := range slices.Chunk(all, chunk) {
		if err := r.write(some); err != nil {
			return err
		}
	}
	if all == nil {
		return nil
	}
	return r.announce(news{More: revokedKey})
}

func (r *replicas) pullRevoked() error {
	for cursor := uint64(0); ; {
		pairs, next, err := r.client.ZScan(r.ctx, revokedKey, cursor, "", chunk).Result()
		var some []revocation
		for ; len(pairs) >= 2; pairs = pairs[2:] {
			if expires, _ := strconv.ParseFloat(pairs[1], 64); len(pairs[0]) == len(digest{}) && int64(expires) > r.now().UnixMilli() {
				some = append(some, revocation{digest([]byte(pairs[0])), int64(expires)})
			}
		}
		if err = errors.Join(err, r.revoked.add(some...)); err != nil || next == 0 {
			return err
		}
		cursor = next
	}
}

func (r *replicas) shareKeys() {
	if r != nil && !r.stale.Load() {
		r.noted(r.pushKeys())
	}
}

// pushKeys includes those of other replicas, whose tokens outlive them.
func (r *replicas) pushKeys() error {
	keys, err := r.storedKeys("")
	if err != nil || keys == nil {
		return err
	}
	fields := map[string]any{}
	for _, k := range keys {
		// The expiry is in the name, so that one replica never takes back the longer life that another gave a key.
		if fields[k.ID+" "+strconv.FormatInt(k.Expires, 10)], err = json.Marshal(k); err != nil {
			return err
		}
	}
	if err := r.client.HSet(r.ctx, keysKey, fields).Err(); err != nil {
		return err
	}
	return r.announce(news{More: keysKey})
}

func (r *replicas) pullKeys() error {
	fields, err := r.client.HGetAll(r.ctx, keysKey).Result()
	for name, text := range fields {
		var k storedKey
		if json.Unmarshal([]byte(text), &k) != nil || k.Expires <= r.now().UnixMilli() {
			err = errors.Join(err, r.client.HDel(r.ctx, keysKey, name).Err())
		} else {
			err = errors.Join(err, r.storeKey(k))
		}
	}
	for _, p := range r.inUse() {
		if p.Sign != nil {
			err = errors.Join(err, p.loadKeys(nil))
		}
	}
	return err
}
