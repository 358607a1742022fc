package gateway

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"graft/flags"
	"graft/internal/config"
)

const (
	// datafilePatience is how long a start or a reload waits for a datafile's server, before it goes on with the last
	// good datafile, or with none.
	datafilePatience = time.Second
	// maxDatafileRetry is the longest wait between attempts at a first datafile.
	maxDatafileRetry = 30 * time.Second
)

// flagKeeper keeps a client open on the configured datafile. The one before serves until that has succeeded.
type flagKeeper struct {
	log      *slog.Logger
	client   atomic.Pointer[flags.Client]
	unopened atomic.Pointer[error] // why client is not on the configured datafile

	// These belong to whoever starts, reloads or stops the gateway.
	settings flags.Config
	cancel   context.CancelFunc // ends retrying
	retrying sync.WaitGroup
	closing  sync.WaitGroup

	// checked is what check last saw.
	checked struct {
		config   *config.Config
		datafile *flags.Datafile
	}
}

// Flags returns the client whose datafile is serving, or nil if none is. The error is why the datafile that the
// configuration names is not that one.
func (g *Gateway) Flags() (*flags.Client, error) {
	client := g.flags.client.Load()
	if err := g.flags.unopened.Load(); err != nil {
		return client, *err
	}
	if client == nil {
		return nil, nil
	}
	return client, client.Status().Err
}

// flagSettings returns the zero Config for a configuration with no flags.
func flagSettings(c *config.Config) (flags.Config, error) {
	if c.Flags == nil {
		return flags.Config{}, nil
	}
	return c.Flags.Settings()
}

// use reads the datafile anew, even if its settings are the same: that is what a person who reloads expects.
func (k *flagKeeper) use(settings flags.Config) {
	if k.cancel != nil {
		k.cancel()
		k.retrying.Wait()
	}
	settings.Logger = k.log
	same := settings == k.settings && k.unopened.Load() == nil
	if k.settings = settings; settings.Datafile == "" {
		k.swap(nil)
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), datafilePatience)
	defer cancel()
	client, err := flags.Open(ctx, settings)
	switch {
	case same && err != nil:
		k.log.Warn("flags: the last good datafile goes on serving", "cause", err)
	case same && client.Status().Err != nil && client.Datafile().Digest() != k.client.Load().Datafile().Digest():
		k.retire(client) // it is on a cached copy that a full disk has left behind
	case err == nil:
		k.swap(client)
	default:
		k.failed(err)
		ctx, k.cancel = context.WithCancel(context.Background())
		k.retrying.Go(func() { k.retry(ctx, settings) })
	}
}

func (k *flagKeeper) retry(ctx context.Context, settings flags.Config) {
	longest := maxDatafileRetry
	if settings.Poll > 0 {
		longest = min(longest, settings.Poll)
	}
	for wait := min(time.Second, longest); ; wait = min(2*wait, longest) {
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
		if client, err := flags.Open(ctx, settings); err == nil {
			k.swap(client)
			k.log.Info("flags: the datafile is loaded")
			return
		} else if ctx.Err() == nil {
			k.failed(err)
		}
	}
}

// failed logs a failure that repeats only once.
func (k *flagKeeper) failed(err error) {
	switch before := k.unopened.Swap(&err); {
	case before != nil && (*before).Error() == err.Error():
	case k.client.Load() != nil:
		k.log.Warn("flags: the datafile of the earlier configuration goes on serving", "cause", err)
	default:
		k.log.Error("flags: there is no datafile yet, so no flag picks anyone", "cause", err)
	}
}

func (k *flagKeeper) swap(client *flags.Client) {
	k.retire(k.client.Swap(client))
	k.unopened.Store(nil)
}

// retire closes a client in the background, since that waits for its last events to be sent.
func (k *flagKeeper) retire(client *flags.Client) {
	if client == nil {
		return
	}
	k.closing.Go(func() {
		if err := client.Close(); err != nil {
			k.log.Warn("flags: events were lost", "cause", err)
		}
	})
}

func (k *flagKeeper) close() {
	k.use(flags.Config{})
	k.closing.Wait()
}

// check logs the migrations whose flag the datafile lacks, once for each datafile and configuration.
func (k *flagKeeper) check(c *config.Config) {
	client := k.client.Load()
	if client == nil || k.checked.config == c && k.checked.datafile == client.Datafile() {
		return
	}
	k.checked.config, k.checked.datafile = c, client.Datafile()
	for _, m := range c.Migrations {
		if err := m.CheckFlag(k.checked.datafile); err != nil {
			k.log.Warn("flags: a migration's flag picks nobody", "migration", m.Name, "cause", err)
		}
	}
}

// flagPicks reports whether a migration's flag is on for the caller. It records no impression, since there would be one
// for every request. It is kept out of line, so that routes with no flag do not pay for its frame.
//
//go:noinline
func (x *exchange) flagPicks(m *config.Migration, key []byte) bool {
	client := x.gateway.flags.client.Load()
	if client == nil {
		return false
	}
	var room [config.MaxAttributes]flags.Attribute
	user := flags.User{ID: borrowed(key), Attributes: room[:0]}
	for i := range m.Attributes {
		if value := x.find(&m.Attributes[i].From); len(value) > 0 {
			user.Attributes = append(user.Attributes, flags.Text(m.Attributes[i].Name, borrowed(value)))
		}
	}
	d := client.Datafile().Decide(m.Flag, user)
	// Callers with no key would all have one bucket, and a small percentage might take every one of them.
	return d.Enabled && (len(key) > 0 || d.Reason == flags.Everyone || d.Reason == flags.Targeted)
}

// borrowed returns bytes as a string with no copy, for a decision, which keeps no part of its arguments.
func borrowed(text []byte) string { return unsafe.String(unsafe.SliceData(text), len(text)) }
