package limit

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"hash/maphash"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxWaiters bounds the attempts that wait for the outcome of others, and maxWait how long each does.
	maxWaiters = 1024
	maxWait    = 10 * time.Second
	// maxListed bounds a list of lockouts.
	maxListed = 10_000
)

// Login is the limits of one login route. Routes with the same Host share their counters.
type Login struct {
	// Failures is how many an account may have within any Window, and AddressFailures how many an address may.
	Failures, AddressFailures int
	Window                    time.Duration
	Host, Route               string
	// Lease is how long an attempt holds its place if its outcome is never told.
	Lease time.Duration
}

// The kinds of counter.
const (
	Account = "account"
	Address = "address"
)

// Lockout is an account or an address that has used up its failures.
type Lockout struct {
	Kind, Host, Name string
	Until            time.Time
}

func (l *Lockout) counter() string { return l.Kind + " " + l.Host + " " + l.Name }

func lockoutOf(counter string, until int64) Lockout {
	kind, rest, _ := strings.Cut(counter, " ")
	host, name, _ := strings.Cut(rest, " ")
	return Lockout{kind, host, name, time.UnixMilli(until)}
}

// Attempt is a login under way. It holds a place in each of its counters, so that parallel attempts cannot pass a limit.
type Attempt struct {
	// Account is the first name, folded, or "" if there was none.
	Account string

	counters []counter // the address's, and then those of accounts
	// id begins with spelling, which stands for the route and the name as it was written. A success forgives only the
	// failures that share it: else whoever may log in as "ALICE", or as "alice" elsewhere, could go on guessing at "alice".
	id, spelling string
	rule         *Login
	heldLocally  bool
	lapses       int64 // when its places are free for others
}

type counter struct {
	name  string
	limit int
}

// Outcome is how an attempt ended.
type Outcome uint8

// The outcomes. An Undecided attempt, such as one that met a server's error, counts for nothing.
const (
	Undecided Outcome = iota
	Failed
	Succeeded
)

// busy is the answer of a store whose places are all held, though not all by failures. Any other answer is 0, for an
// attempt that may go on, or the time until which it is locked out.
const busy = -1

func newAttempt(rule *Login, names []string, address netip.Addr) *Attempt {
	a := &Attempt{rule: rule}
	add := func(kind, name string, limit int) {
		if c := (counter{(&Lockout{Kind: kind, Host: rule.Host, Name: name}).counter(), limit}); name != "" && !slices.Contains(a.counters, c) {
			a.counters = append(a.counters, c)
		}
	}
	add(Address, Network(address).String(), rule.AddressFailures)
	for _, name := range names {
		folded := Fold(name)
		add(Account, folded, rule.Failures)
		a.Account = cmp.Or(a.Account, folded)
	}
	written := rand.Text() // of several names, there is no telling which one succeeds
	if len(names) == 1 {
		written = names[0]
	}
	spelling := sha256.Sum256([]byte(rule.Route + "\x00" + written))
	a.spelling = hex.EncodeToString(spelling[:10])
	a.id = a.spelling + rand.Text()[:16]
	return a
}

// Begin returns an attempt that must be ended, or how long the caller has to wait. It counts against each of the names that
// the application might read in the request.
func (c *Counters) Begin(rule *Login, names []string, address netip.Addr) (*Attempt, time.Duration, error) {
	a := newAttempt(rule, names, address)
	if wait, err := c.Hold(a); wait > 0 || err != nil {
		return nil, wait, err
	}
	return a, 0, nil
}

// Hold sees to it that an attempt has its places, or returns how long the caller has to wait. One that has outlasted its lease
// must take them anew before its outcome is told, or slow attempts could pile up past a limit.
func (c *Counters) Hold(a *Attempt) (time.Duration, error) {
	if c.now().UnixMilli() < a.lapses {
		return 0, nil
	}
	inLine := false
	defer func() {
		if inLine {
			c.waiters.leave()
		}
	}()
	// Those ahead may well succeed, and a caller must not be refused for the logins of others that have not failed.
	for began, pause := time.Now(), 20*time.Millisecond; ; pause = min(2*pause, time.Second) {
		now := c.now().UnixMilli()
		var until int64
		var err error
		if !c.tryShared(func(ctx context.Context) (err error) { until, err = c.shared.begin(ctx, a, now); return err }) {
			until, err = c.local.begin(a, now)
			a.heldLocally = true
		}
		switch {
		case err != nil:
			return 0, err
		case until == 0:
			a.lapses = now + a.rule.Lease.Milliseconds()
			return 0, nil
		case until != busy:
			c.waiters.wake(a) // the next in line is locked out too
			return time.Duration(until-now) * time.Millisecond, nil
		}
		if inLine = inLine || c.waiters.join(); !inLine || time.Since(began) > maxWait {
			return time.Second, nil
		}
		c.waiters.wait(a, pause)
	}
}

// End counts an attempt, and returns the lockouts that it began.
func (c *Counters) End(a *Attempt, outcome Outcome) (began []Lockout, err error) {
	defer c.waiters.wake(a)
	now := c.now().UnixMilli()
	var until []int64
	told := c.tryShared(func(ctx context.Context) (err error) { until, err = c.shared.end(ctx, a, outcome, now); return err })
	if outcome != Undecided || a.heldLocally {
		var own []int64
		if own, err = c.local.end(a, outcome, now, told); !told {
			until = own
		}
	}
	for i, end := range until {
		if end > 0 {
			began = append(began, lockoutOf(a.counters[i].name, end))
		}
	}
	return began, err
}

// Lockouts returns those in force, the latest first.
func (c *Counters) Lockouts() (all []Lockout, err error) {
	now := c.now().UnixMilli()
	if !c.tryShared(func(ctx context.Context) (err error) { all, err = c.shared.lockouts(ctx, now); return err }) {
		all, err = c.local.lockouts(now)
	}
	slices.SortFunc(all, func(a, b Lockout) int { return cmp.Or(b.Until.Compare(a.Until), cmp.Compare(a.Name, b.Name)) })
	return all, err
}

// ErrAway means that a change could not be made for all replicas.
var ErrAway = errors.New("redis does not answer, so this was lifted on this replica alone: lift it again when Redis is back")

// Lift forgets the failures of an account, or of an address, on some hosts. It returns the counters that had any.
func (c *Counters) Lift(hosts []string, name string) (lifted []Lockout, err error) {
	candidates := []Lockout{{Kind: Account, Name: Fold(name)}}
	if address, err := netip.ParseAddr(strings.TrimSuffix(name, "/64")); err == nil {
		candidates = append(candidates, Lockout{Kind: Address, Name: Network(address).String()})
	}
	for _, host := range hosts {
		for _, l := range candidates {
			l.Host = host
			had, localErr := c.local.lift(l.counter())
			if localErr != nil {
				return lifted, localErr
			}
			if !c.tryShared(func(ctx context.Context) (err error) { had, err = c.shared.lift(ctx, l.counter()); return err }) && c.shared.Client != nil {
				err = ErrAway
			}
			if had {
				lifted = append(lifted, l)
			}
		}
	}
	return lifted, err
}

// waiters are the attempts that found every place held. Each looks again when an attempt that shares a counter with it ends
// in this process, and after a pause for those that end in another.
type waiters struct {
	count atomic.Int32
	once  sync.Once
	seed  maphash.Seed
	bells [256]chan struct{}
}

func (w *waiters) bell(c counter) chan struct{} {
	w.once.Do(func() {
		w.seed = maphash.MakeSeed()
		for i := range w.bells {
			w.bells[i] = make(chan struct{}, 1)
		}
	})
	return w.bells[uint8(maphash.String(w.seed, c.name))]
}

// join reports whether there is room for one more. An attempt keeps that room while it looks again, until it leaves.
func (w *waiters) join() bool {
	if w.count.Add(1) > maxWaiters {
		w.leave()
		return false
	}
	return true
}

func (w *waiters) leave() { w.count.Add(-1) }

func (w *waiters) wait(a *Attempt, pause time.Duration) {
	select {
	case <-w.bell(a.counters[0]):
	case <-w.bell(a.counters[len(a.counters)-1]):
	case <-time.After(pause):
	}
}

func (w *waiters) wake(a *Attempt) {
	for _, c := range a.counters {
		select {
		case w.bell(c) <- struct{}{}:
		default:
		}
	}
}
