// Package clients keeps a process's open flag clients, one for each configuration.
//
// A forked child starts with a fresh Go runtime and so with an empty table, which is how a configuration made before the
// fork comes to be opened again, and polled, in each worker.
package clients

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"graft/flags"
)

const (
	// MaxOpen bounds the pollers of a program that makes a new configuration for each request.
	MaxOpen = 256

	maxSeconds = 365 * 24 * 3600
	briefWait  = time.Second // for a URL, before the cached copy is preferred
	firstRetry = time.Second
	lastRetry  = 30 * time.Second
)

// Config is graftflags.Client, which documents it.
type Config struct {
	Datafile, Token, Cache, Events string
	Poll, Flush                    float64
	NoWait, Untyped                bool
}

// Entry is a client, or the attempts to open one.
type Entry struct {
	config  Config
	client  atomic.Pointer[flags.Client]
	failure atomic.Pointer[error] // of the latest attempt; set before ready is closed, unless client is
	ready   chan struct{}         // closed when callers have waited as long as they should
	stop    context.CancelFunc
	opening sync.WaitGroup
}

var (
	table   atomic.Pointer[map[Config]*Entry] // copied on write, so decisions take no lock
	newest  atomic.Pointer[Entry]             // or nil. Most programs have one client, and comparing is quicker than hashing.
	writing sync.Mutex
)

func init() { table.Store(&map[Config]*Entry{}) }

// Find returns a configuration's entry, and starts to open it if it is new.
func Find(c Config) (*Entry, error) {
	if e := (*table.Load())[c]; e != nil {
		return e, nil
	}
	if !(c.Poll >= 0 && c.Poll <= maxSeconds && c.Flush >= 0 && c.Flush <= maxSeconds) {
		return nil, fmt.Errorf("poll and flush are seconds, from 0 to a year, not %v and %v", c.Poll, c.Flush)
	}
	writing.Lock()
	defer writing.Unlock()
	open := maps.Clone(*table.Load())
	if e := open[c]; e != nil {
		return e, nil
	}
	if len(open) >= MaxOpen {
		return nil, fmt.Errorf("%d clients with different settings are open in this process: close some", MaxOpen)
	}
	ctx, stop := context.WithCancel(context.Background())
	e := &Entry{config: c, ready: make(chan struct{}), stop: stop}
	e.opening.Go(func() { e.open(ctx, c) })
	open[c] = e
	table.Store(&open)
	newest.Store(e)
	return e, nil
}

// Get is Find and then [Entry.Client].
func Get(c Config) (*flags.Client, error) {
	if e := newest.Load(); e != nil && e.config == c {
		return e.Client()
	}
	e, err := Find(c)
	if err != nil {
		return nil, err
	}
	return e.Client()
}

// Client waits only during the first opening. After a failure it gives the cause at once, until a retry succeeds.
func (e *Entry) Client() (*flags.Client, error) {
	if client := e.client.Load(); client != nil {
		return client, nil
	}
	<-e.ready
	if client := e.client.Load(); client != nil {
		return client, nil
	}
	return nil, *e.failure.Load()
}

func (e *Entry) open(ctx context.Context, c Config) {
	release := sync.OnceFunc(func() { close(e.ready) })
	defer release()
	attempt := func(ctx context.Context) bool {
		client, err := flags.Open(ctx, c.Flags())
		if err != nil {
			e.failure.Store(&err)
			return false
		}
		e.client.Store(client)
		return true
	}

	brief, cancel := context.WithTimeout(ctx, briefWait)
	defer cancel()
	if c.NoWait {
		cancel()
	}
	if attempt(brief) {
		return
	}
	if c.NoWait {
		if err := *e.failure.Load(); errors.Is(err, context.Canceled) {
			err = errors.New("the datafile has not arrived yet, and there is no cached copy")
			e.failure.Store(&err)
		}
		release()
	}
	if brief.Err() != nil && attempt(ctx) {
		return
	}
	release()
	for wait := firstRetry; ; wait = min(2*wait, lastRetry) {
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
		if attempt(ctx) {
			return
		}
	}
}

// Close ends a configuration's client, if this process has one, and sends the events that wait.
func Close(c Config) error {
	writing.Lock()
	open := maps.Clone(*table.Load())
	e := open[c]
	delete(open, c)
	newest.CompareAndSwap(e, nil)
	table.Store(&open)
	writing.Unlock()
	if e == nil {
		return nil
	}
	e.stop()
	e.opening.Wait()
	if client := e.client.Load(); client != nil {
		return client.Close()
	}
	return nil
}

// Flags returns the configuration as package flags takes it.
func (c Config) Flags() flags.Config {
	return flags.Config{
		Datafile: c.Datafile, Token: c.Token, Cache: c.Cache, Events: c.Events, Logger: logger,
		Poll: time.Duration(c.Poll * float64(time.Second)), Flush: time.Duration(c.Flush * float64(time.Second)),
	}
}

// User converts a host's values, appending to room.
func (c Config) User(id string, attributes map[string]any, room []flags.Attribute) flags.User {
	for name, value := range attributes {
		if c.Untyped {
			room = append(room, untyped(name, value))
		} else {
			room = append(room, flags.Any(name, value))
		}
	}
	return flags.User{ID: id, Attributes: room}
}

// Tags converts a host's tags. A revenue from a form or a database is a string, which would not count as one.
func (c Config) Tags(tags map[string]any) map[string]any {
	if text, ok := tags["revenue"].(string); ok && c.Untyped {
		if revenue, err := strconv.ParseInt(text, 10, 64); err == nil {
			tags = maps.Clone(tags)
			tags["revenue"] = revenue
		}
	}
	return tags
}

func untyped(name string, value any) flags.Attribute {
	switch v := value.(type) {
	case string:
		return flags.Text(name, v)
	case int:
		return flags.Text(name, strconv.Itoa(v))
	case float64:
		return flags.Text(name, strconv.FormatFloat(v, 'f', -1, 64))
	}
	return flags.Any(name, value)
}

// Standard error is the host's, so only warnings go there.
var logger = slog.New(unprovoked{slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})})

// unprovoked drops the warning about a fetch that NoWait cancelled on purpose.
type unprovoked struct{ slog.Handler }

func (h unprovoked) Handle(ctx context.Context, r slog.Record) error {
	for a := range r.Attrs {
		if err, ok := a.Value.Any().(error); ok && errors.Is(err, context.Canceled) {
			return nil
		}
	}
	return h.Handler.Handle(ctx, r)
}
