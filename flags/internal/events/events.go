// Package events batches impressions and conversions to a URL, in the format of Optimizely's event API. Recording one
// never waits for the network: past the queue's limit it is dropped and counted.
package events

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"graft/flags/internal/rules"
	"graft/flags/internal/source"
)

const (
	batchSize = 512 << 10 // a batch is sent once it has this many bytes, about a thousand events
	maxEvent  = 1 << 20
	maxQueued = 16 << 20 // bytes, the batch in flight included
	attempts  = 4
	retryWait = 200 * time.Millisecond // and four times as long before each further attempt
	closeWait = 5 * time.Second
)

var (
	errFull     = errors.New("the queue of events is full")
	errTooLarge = errors.New("the event is over 1 MiB")
	errClosed   = errors.New("the client is closed")
)

// Queue holds events until its one goroutine has sent them. It is safe for concurrent use.
type Queue struct {
	Sent, Dropped atomic.Int64

	url    string
	client *http.Client
	log    *slog.Logger
	wake   chan struct{} // a batch is complete
	stop   chan struct{}
	done   chan struct{}
	abort  context.CancelFunc

	mu      sync.Mutex
	batches []batch // events join the last
	spare   []byte  // the body of a batch that was sent
	queued  int
	closed  bool
	cause   error // of the latest drop
}

// batch is events of one datafile, whose revision heads the body.
type batch struct {
	project *rules.Project
	body    []byte
	events  int64
}

// Start returns a queue that sends what it holds at each interval, and a full batch at once.
func Start(url string, interval time.Duration, client *http.Client, log *slog.Logger) *Queue {
	ctx, abort := context.WithCancel(context.Background())
	q := &Queue{url: url, client: client, log: log, abort: abort,
		wake: make(chan struct{}, 1), stop: make(chan struct{}), done: make(chan struct{})}
	go q.run(ctx, interval)
	return q
}

// Impression records a decision. flag is empty for an experiment that was named directly.
func (q *Queue) Impression(p *rules.Project, u *rules.User, flag string, o rules.Outcome) {
	var buffer [2048]byte
	_ = q.add(p, appendImpression(buffer[:0], p, u, flag, o)) // a drop is counted and logged
}

// Conversion records that a user did something. tags is from EncodeTags.
func (q *Queue) Conversion(p *rules.Project, u *rules.User, id, key string, tags []byte) error {
	var buffer [2048]byte
	return q.add(p, appendEvent(appendVisitor(buffer[:0], p, u), id, key, tags))
}

func (q *Queue) add(p *rules.Project, visitor []byte) (err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case q.closed:
		err = errClosed
	case len(visitor) > maxEvent:
		err = errTooLarge
	case q.queued+len(visitor) > maxQueued:
		err = errFull
	}
	if err != nil {
		q.cause = err
		q.Dropped.Add(1)
		return err
	}
	if n := len(q.batches); n == 0 || q.batches[n-1].project != p || len(q.batches[n-1].body) >= batchSize {
		q.batches, q.spare = append(q.batches, batch{project: p, body: q.spare}), nil
	}
	b := &q.batches[len(q.batches)-1]
	before := len(b.body)
	if b.events++; b.events == 1 {
		b.body = appendHead(b.body, p)
	} else {
		b.body = append(b.body, ',')
	}
	b.body = append(b.body, visitor...)
	if q.queued += len(b.body) - before; len(b.body) >= batchSize {
		select {
		case q.wake <- struct{}{}:
		default:
		}
	}
	return nil
}

func (q *Queue) run(ctx context.Context, interval time.Duration) {
	defer close(q.done)
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	var reported int64
	for stopped := false; !stopped; {
		partial := true
		select {
		case <-q.wake:
			partial = false
		case <-ticker.C:
		case <-q.stop:
			stopped = true
		}
		// Only the batches there now, so that steady traffic does not keep this going with tiny ones.
		q.mu.Lock()
		n := len(q.batches)
		if n > 0 && !partial && len(q.batches[n-1].body) < batchSize {
			n--
		}
		q.mu.Unlock()
		for range n {
			q.sendFirst(ctx)
		}
		if dropped := q.Dropped.Load(); dropped > reported && partial {
			q.log.Warn("flags: events were dropped", "count", dropped-reported, "cause", q.lastCause())
			reported = dropped
		}
	}
}

func (q *Queue) lastCause() error {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.cause
}

func (q *Queue) sendFirst(ctx context.Context) {
	q.mu.Lock()
	b := q.batches[0]
	q.batches[0], q.batches = batch{}, q.batches[1:]
	q.mu.Unlock()

	// The transport may read a body after it has returned, so it gets a copy of the buffer that is reused.
	body := bytes.Join([][]byte{b.body, []byte(tail)}, nil)
	again, err := q.post(ctx, body)
	for attempt, wait := 1, retryWait; again && attempt < attempts && ctx.Err() == nil; attempt, wait = attempt+1, wait*4 {
		select {
		case <-time.After(wait):
			again, err = q.post(ctx, body)
		case <-ctx.Done():
		}
	}

	q.mu.Lock()
	defer q.mu.Unlock()
	q.queued, q.spare = q.queued-len(b.body), b.body[:0]
	if err != nil {
		q.cause = err
		q.Dropped.Add(b.events)
	} else {
		q.Sent.Add(b.events)
	}
}

// post sends a batch once, and reports whether a failure is worth another attempt.
func (q *Queue) post(ctx context.Context, body []byte) (again bool, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, q.url, bytes.NewReader(body))
	if err != nil {
		return false, err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := source.Do(q.client, req)
	if err != nil {
		return true, err
	}
	defer resp.Body.Close()
	_, _ = io.CopyN(io.Discard, resp.Body, 4096) // so that the connection is kept
	if status := resp.StatusCode; status/100 != 2 {
		return status >= 500 || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout,
			fmt.Errorf("the server answered %d %s", status, http.StatusText(status))
	}
	return false, nil
}

// Close sends what is queued, for closeWait at most, and reports what it could not. Call it once.
func (q *Queue) Close() error {
	q.mu.Lock()
	q.closed = true
	before := q.Dropped.Load()
	q.mu.Unlock()
	defer q.abort()
	defer time.AfterFunc(closeWait, q.abort).Stop()
	close(q.stop)
	<-q.done
	if lost := q.Dropped.Load() - before; lost > 0 {
		return fmt.Errorf("%d of the events were not sent: %w", lost, q.lastCause())
	}
	return nil
}
