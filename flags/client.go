package flags

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"graft/flags/internal/events"
	"graft/flags/internal/rules"
	"graft/flags/internal/source"
)

const (
	defaultPoll  = time.Minute
	defaultFlush = 10 * time.Second
	firstRetry   = time.Second           // after a failed poll; it doubles up to Config.Poll
	settle       = 50 * time.Millisecond // how long a changed file must stay as it is
	cacheOff     = "off"
)

// Config says where a [Client] gets its datafile and sends its events. Only Datafile is needed.
type Config struct {
	// Datafile is a path, or an http or https URL.
	Datafile string
	// Token is sent as a bearer token with requests for the datafile.
	Token string
	// Poll is the time between checks for a new datafile. Zero means a minute.
	Poll time.Duration
	// Cache is the folder that keeps the last good datafile for the next start. Processes may share it. Empty means
	// graft/flags under [os.UserCacheDir], and "off" keeps nothing.
	Cache string
	// Events is the URL that gets impressions and tracked events, in Optimizely's format. If it is empty, none is sent.
	Events string
	// Flush is the longest that an event waits for its batch to fill. Zero means ten seconds.
	Flush time.Duration
	// Logger hears of new datafiles, their warnings, failed polls and dropped events. Nil means [slog.Default].
	Logger *slog.Logger
}

// Client decides on a datafile that it keeps current in the background. A datafile that is bad or cannot be reached
// leaves the last good one serving.
type Client struct {
	datafile atomic.Pointer[Datafile]
	events   *events.Queue // nil if there is nowhere to send them
	close    func() error

	// After Open, only the polling goroutine uses these.
	source *source.Source
	cache  string
	log    *slog.Logger

	mu     sync.Mutex
	status Status
}

// Status is a client's health.
type Status struct {
	// Checked is when the datafile in use was last known to be the current one. It is zero for one from the cache.
	Checked time.Time
	// Err is why the latest poll failed, or nil.
	Err error
	// Sent and Dropped count events. They are dropped when 16 MiB of them are waiting, or four attempts have failed.
	Sent, Dropped int64
}

// Open loads the datafile and starts to poll it. If the datafile is bad, or is not fetched within ten seconds or before
// ctx ends, the client starts on the cached copy; Open fails only if there is none. ctx has no effect once Open returns.
func Open(ctx context.Context, config Config) (*Client, error) {
	if config.Poll < 0 || config.Flush < 0 {
		return nil, errors.New("the poll and flush intervals cannot be negative")
	}
	if config.Events != "" {
		if _, err := source.ParseURL(config.Events); err != nil {
			return nil, fmt.Errorf("events: %w", err)
		}
	}
	c := &Client{cache: config.Cache, log: cmp.Or(config.Logger, slog.Default())}
	web := source.NewClient()
	var err error
	if c.source, err = source.New(config.Datafile, config.Token, web); err != nil {
		return nil, fmt.Errorf("datafile: %w", err)
	}
	if c.cache != "" && c.cache != cacheOff {
		if c.cache, err = filepath.Abs(c.cache); err != nil {
			return nil, fmt.Errorf("cache: %w", err)
		}
	}
	if err = c.refresh(ctx); err != nil && !c.useCached() {
		web.CloseIdleConnections()
		return nil, err
	}
	c.note(err)
	c.start(config, web)
	return c, nil
}

func (c *Client) start(config Config, web *http.Client) {
	if config.Events != "" {
		c.events = events.Start(config.Events, cmp.Or(config.Flush, defaultFlush), web, c.log)
	}
	ctx, stop := context.WithCancel(context.Background())
	var polling sync.WaitGroup
	polling.Go(func() { c.poll(ctx, cmp.Or(config.Poll, defaultPoll)) })
	c.close = sync.OnceValue(func() error {
		defer web.CloseIdleConnections()
		stop()
		polling.Wait()
		if c.events == nil {
			return nil
		}
		return c.events.Close()
	})
}

func (c *Client) poll(ctx context.Context, interval time.Duration) {
	for retry := firstRetry; ; {
		wait := interval
		if c.Status().Err == nil {
			retry = firstRetry
		} else if retry < interval {
			wait, retry = retry, retry*2
		}
		if !sleep(ctx, wait) {
			return
		}
		if err := c.refresh(ctx); ctx.Err() == nil {
			c.note(err)
		}
	}
}

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// refresh fetches the datafile, and swaps it in if it is new and good.
func (c *Client) refresh(ctx context.Context) error {
	data, err := c.source.Fetch(ctx)
	if errors.Is(err, source.ErrUnchanged) {
		return nil
	}
	if old := c.Datafile(); err == nil && (old == nil || old.digest != digest(data)) {
		err = c.replace(ctx, data)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", c.source, err)
	}
	c.source.Accept()
	return nil
}

func (c *Client) replace(ctx context.Context, data []byte) error {
	// The first half of a YAML file can be valid, so a file is not taken while it is being written.
	if c.source.IsFile() && c.Datafile() != nil {
		sleep(ctx, settle)
		if again, err := c.source.Fetch(ctx); err != nil || !bytes.Equal(again, data) {
			return cmp.Or(err, errors.New("the file is still being written"))
		}
	}
	d, err := Parse(data)
	if err != nil {
		return err
	}
	// Saved first, so that a restart never goes back to a datafile older than one that served.
	if c.cache != cacheOff {
		if err := c.source.Save(c.cache, data); err != nil {
			c.log.Warn("flags: the datafile could not be cached for the next start", "datafile", c.source.String(), "cause", err)
		}
	}
	c.use(d)
	return nil
}

func (c *Client) useCached() bool {
	if c.cache == cacheOff {
		return false
	}
	data, err := c.source.Cached(c.cache)
	if err != nil {
		return false
	}
	d, err := Parse(data)
	if err == nil {
		c.use(d)
	}
	return err == nil
}

func (c *Client) use(d *Datafile) {
	if c.datafile.Swap(d) != nil {
		c.log.Info("flags: the datafile changed", "datafile", c.source.String(), "flags", len(d.flags), "digest", d.digest)
	}
	for _, warning := range d.set.Warnings {
		c.log.Warn("flags: "+warning, "datafile", c.source.String())
	}
}

// note records the outcome of a poll. A failure that repeats is logged once.
func (c *Client) note(err error) {
	c.mu.Lock()
	before := c.status.Err
	if c.status.Err = err; err == nil {
		c.status.Checked = time.Now()
	}
	c.mu.Unlock()
	if err != nil && (before == nil || before.Error() != err.Error()) {
		c.log.Warn("flags: the last good datafile goes on serving", "cause", err)
	} else if err == nil && before != nil {
		c.log.Info("flags: the datafile is current again", "datafile", c.source.String())
	}
}

// Datafile returns the datafile in use. Decide on it to record no impression, or to keep several decisions consistent.
func (c *Client) Datafile() *Datafile { return c.datafile.Load() }

// Decide is [Datafile.Decide], and records an impression: always for an experiment or a holdout, and otherwise unless
// an Optimizely datafile lacks sendFlagDecisions.
func (c *Client) Decide(flag string, user User) Decision {
	set, u := c.Datafile().set, (*rules.User)(&user)
	f := set.Flags[flag]
	if f == nil {
		return Decision{Reason: NotFound}
	}
	outcome, held := set.Decide(f, u, nil)
	d := decision(f, outcome)
	if c.events != nil && d.Reason != Unsupported {
		if held.Rule != nil {
			c.events.Impression(&set.Project, u, flag, held)
		}
		if set.Project.AllDecisions || outcome.Rule != nil && outcome.Rule.Kind != rules.Rollout {
			c.events.Impression(&set.Project, u, flag, outcome)
		}
	}
	return d
}

// Experiment is [Datafile.Experiment], and records an impression if the user is in it, as Optimizely's activate does.
func (c *Client) Experiment(key string, user User) Decision {
	set, u := c.Datafile().set, (*rules.User)(&user)
	r := set.Experiments[key]
	if r == nil {
		return Decision{Reason: NotFound}
	}
	outcome := r.Run(u, nil)
	if c.events != nil && outcome.Variation != nil {
		c.events.Impression(&set.Project, u, "", outcome)
	}
	return decision(nil, outcome)
}

// Track records that a user did something. tags may be nil; an integer "revenue" and a numeric "value" among them are
// Optimizely's metrics. It fails if an Optimizely datafile does not list the event, or the event cannot be queued.
func (c *Client) Track(event string, user User, tags map[string]any) error {
	project := &c.Datafile().set.Project
	id, listed := project.Events[event]
	if project.Events == nil {
		id, listed = event, event != ""
	}
	if !listed {
		return errors.New("the datafile has no event " + strconv.Quote(event))
	}
	encoded, err := events.EncodeTags(tags)
	if err != nil || c.events == nil {
		return err
	}
	return c.events.Conversion(project, (*rules.User)(&user), id, event, encoded)
}

// Status returns the client's health.
func (c *Client) Status() Status {
	c.mu.Lock()
	status := c.status
	c.mu.Unlock()
	if c.events != nil {
		status.Sent, status.Dropped = c.events.Sent.Load(), c.events.Dropped.Load()
	}
	return status
}

// Close stops polling and sends the events that wait, for five seconds at most. Its error says how many were lost.
// Decisions still work afterwards, on the last datafile.
func (c *Client) Close() error { return c.close() }
