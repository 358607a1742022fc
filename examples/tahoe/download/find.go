package download

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"graft/examples/tahoe/chk"
	"graft/examples/tahoe/storage"
)

// maxQuestions bounds the questions that a node has yet to answer. Past it, the node is taken to have no shares.
const maxQuestions = 1024

type node struct {
	*storage.Node
	questions atomic.Int32
	failing   atomic.Bool // so that an outage is logged once
}

// place is where a share is said to be.
type place struct {
	node   *node
	number int
}

// ask has every node answer on r.answers. A question outlives its read, since cancelling it would cost the connection.
func (r *reading) ask() {
	r.answers, r.awaited = make(chan []place, len(r.nodes)), len(r.nodes)
	for _, n := range r.nodes {
		go func() { r.answers <- r.question(n) }()
	}
}

func (r *reading) question(n *node) (places []place) {
	defer n.questions.Add(-1)
	if n.questions.Add(1) > maxQuestions {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.ctx), r.patience)
	defer cancel()
	numbers, err := n.Shares(ctx, r.index)
	if !n.failing.Swap(err != nil) && err != nil {
		slog.Warn("a node does not answer", "node", n.Address, "error", err)
	}
	slices.Sort(numbers)
	for _, number := range slices.Compact(numbers) {
		if number >= 0 && number < r.cap.Total {
			places = append(places, place{n, number})
		}
	}
	return places
}

// fill opens shares, several at once, until enough are active. It only appends to r.active.
func (r *reading) fill() error {
	for len(r.active) < r.cap.Needed {
		sound := len(r.active)
		for len(r.active) < r.cap.Needed {
			p, err := r.pick()
			if err != nil {
				return err
			}
			r.active = append(r.active, r.newShare(p))
		}
		fresh := slices.Clone(r.active[sound:])
		errs := make([]error, len(fresh))
		var opening sync.WaitGroup
		for i, s := range fresh {
			opening.Go(func() { s.Share, errs[i] = chk.Open(r.cap, s.number, s.fetch) })
		}
		opening.Wait()
		r.active = r.active[:sound]
		var unsupported error
		for i, s := range fresh {
			switch {
			case errs[i] == nil:
				r.active = append(r.active, s)
			case errors.Is(errs[i], chk.ErrUnsupported):
				s.close()
				unsupported = errs[i]
			default:
				r.passOver(s, errs[i])
			}
		}
		if unsupported != nil {
			return unsupported
		}
	}
	return nil
}

// pick takes a spare share whose number is not active, and waits for further answers only if there is none.
func (r *reading) pick() (place, error) {
	for r.ctx.Err() == nil {
		if best := r.best(); best >= 0 && len(r.answers) == 0 {
			p := r.spare[best]
			r.spare = slices.Delete(r.spare, best, best+1)
			return p, nil
		}
		if r.awaited == 0 {
			return place{}, fmt.Errorf("%w: found %d of the %d needed; %w", ErrGone, len(r.active), r.cap.Needed, cmp.Or(r.failure, errNoFailure))
		}
		select {
		case places := <-r.answers:
			r.spare, r.awaited = append(r.spare, places...), r.awaited-1
		case <-r.ctx.Done():
		}
	}
	return place{}, r.ctx.Err()
}

var errNoFailure = errors.New("no node has more")

// best returns the index of a spare share, or -1. It avoids nodes that have failed this read, since each of their shares
// could cost another wait. Next it spreads the read over nodes, and then it prefers shares that need no decoding.
func (r *reading) best() int {
	best, least := -1, 0
	for i, p := range r.spare {
		if slices.ContainsFunc(r.active, func(s *share) bool { return s.number == p.number }) {
			continue
		}
		cost := p.number
		if slices.Contains(r.failed, p.node) {
			cost += r.cap.Total * r.cap.Needed
		}
		for _, s := range r.active {
			if s.node == p.node {
				cost += r.cap.Total
			}
		}
		if best < 0 || cost < least {
			best, least = i, cost
		}
	}
	return best
}
