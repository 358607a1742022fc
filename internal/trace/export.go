package trace

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"
)

const (
	// maxWaiting is how many spans may wait for a slow collector. Further ones are dropped and counted.
	maxWaiting = 8192
	batch      = 1024
	interval   = time.Second
	timeout    = 10 * time.Second
	// patience is how long Close waits for the last spans to be sent.
	patience = 2 * time.Second
)

var errBlocked = errors.New("the collector takes spans more slowly than they come")

// Exporter posts spans in batches, from a goroutine of its own. A batch that fails is dropped, so that a collector in
// trouble gets no more than its usual load. The zero value has no collector yet. It is safe for concurrent use, and
// needs Close.
type Exporter struct {
	mu           sync.Mutex
	url, service string
	spans        []Span
	dropped      uint64
	cause        error // of the last loss

	wake, stop, done chan struct{}
	cancel           context.CancelFunc
}

// Open sends further spans to a URL, under a service's name.
func (e *Exporter) Open(url, service string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.url, e.service = url, service; e.done == nil {
		var ctx context.Context
		ctx, e.cancel = context.WithCancel(context.Background())
		e.wake, e.stop, e.done = make(chan struct{}, 1), make(chan struct{}), make(chan struct{})
		go e.run(ctx)
	}
}

// Add takes a copy of a span, or drops it if too many are waiting.
func (e *Exporter) Add(s *Span) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if len(e.spans) >= maxWaiting {
		e.dropped, e.cause = e.dropped+1, errBlocked
		return
	}
	if e.spans = append(e.spans, *s); len(e.spans) == batch {
		select {
		case e.wake <- struct{}{}:
		default:
		}
	}
}

// Dropped returns how many spans have been lost in all, and why the last was.
func (e *Exporter) Dropped() (count uint64, last error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.dropped, e.cause
}

func (e *Exporter) run(ctx context.Context) {
	defer close(e.done)
	// Neither a proxy from the environment nor a redirect may lead to a host that the configuration does not name.
	client := &http.Client{
		Transport: &http.Transport{IdleConnTimeout: time.Minute}, Timeout: timeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	defer client.CloseIdleConnections()
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	var spans []Span
	for running := true; running; {
		select {
		case <-e.stop:
			running = false
		case <-e.wake:
		case <-ticker.C:
		}
		e.mu.Lock()
		url, service := e.url, e.service
		spans, e.spans = e.spans, spans[:0]
		e.mu.Unlock()
		if len(spans) == 0 {
			continue
		}
		if err := post(ctx, client, url, encode(service, spans)); err != nil {
			e.mu.Lock()
			e.dropped, e.cause = e.dropped+uint64(len(spans)), err
			e.mu.Unlock()
		}
	}
}

func post(ctx context.Context, client *http.Client, url string, content []byte) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(content))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/x-protobuf")
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	_, _ = io.CopyN(io.Discard, resp.Body, 64<<10) // so that the connection is kept
	if resp.StatusCode/100 != 2 {
		return fmt.Errorf("the collector answered %d", resp.StatusCode)
	}
	return nil
}

// Close sends what is left, unless that takes too long. It is called once.
func (e *Exporter) Close() {
	if e.done == nil {
		return
	}
	defer e.cancel()
	defer time.AfterFunc(patience, e.cancel).Stop()
	close(e.stop)
	<-e.done
}
