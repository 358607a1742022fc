package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// The keys in Redis. The number is that of their format.
const (
	statesKey   = "graft:1:states"    // a hash of states, by migration
	evidenceKey = "graft:1:evidence:" // and a migration's name: a hash of documents, by replica
)

const (
	// sharedPatience bounds each use of Redis.
	sharedPatience = time.Second
	// evidenceLife is how long Redis keeps the evidence of a migration that no replica has any more.
	evidenceLife = 24 * time.Hour
)

// Shared is the Redis through which replicas share. It may lose all that it holds: each replica's Store has enough to
// fill it again. It is safe for concurrent use.
type Shared struct{ client *redis.Client }

func sharedOptions(address string) (*redis.Options, error) {
	// The address may hold a password, so no error repeats it.
	if u, err := url.Parse(address); err != nil || u.Scheme != "redis" && u.Scheme != "rediss" || u.Hostname() == "" {
		return nil, errors.New("this is not a URL such as redis://HOST:6379, or rediss://USER:PASSWORD@HOST:6379/DATABASE for TLS")
	}
	options, err := redis.ParseURL(address)
	if err != nil {
		return nil, errors.New(strings.TrimPrefix(err.Error(), "redis: "))
	}
	return options, nil
}

// CheckShared reports what is wrong with the URL of a Redis.
func CheckShared(address string) error {
	_, err := sharedOptions(address)
	return err
}

// silenceClient keeps the client from writing a line for each failed attempt. Its callers log an outage once.
var silenceClient = sync.OnceFunc(logging.Disable)

// OpenShared returns the Redis at a URL, which need not be up. A password that is not "" replaces the URL's.
func OpenShared(address, password string) (*Shared, error) {
	options, err := sharedOptions(address)
	if err != nil {
		return nil, err
	}
	silenceClient()
	if password != "" {
		options.Password = password
	}
	// A command that is sent again may run twice, and every caller has a way to do without.
	options.MaxRetries, options.DialerRetries = -1, 1
	options.DialTimeout, options.ContextTimeoutEnabled = sharedPatience, true
	options.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	return &Shared{redis.NewClient(options)}, nil
}

// Client returns the process's one client, for other things that replicas share. It heeds a context's deadline, repeats
// no command, and stays s's to close.
func (s *Shared) Client() *redis.Client { return s.client }

// Close closes the connections.
func (s *Shared) Close() error { return s.client.Close() }

func (s *Shared) use(do func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), sharedPatience)
	defer cancel()
	if err := do(ctx); err != nil {
		return fmt.Errorf("the Redis at %s: %w", s.client.Options().Addr, err)
	}
	return nil
}

// States returns the states that Redis holds, by migration. One that cannot be read is left out.
func (s *Shared) States() (map[string]State, error) {
	states := map[string]State{}
	return states, s.use(func(ctx context.Context) error {
		texts, err := s.client.HGetAll(ctx, statesKey).Result()
		for name, text := range texts {
			if st := readState(text); st != nil {
				states[name] = *st
			}
		}
		return err
	})
}

func readState(text string) *State {
	st := new(State)
	if json.Unmarshal([]byte(text), st) != nil || st.Since.IsZero() {
		return nil
	}
	return st
}

var swapState = redis.NewScript(`
if (redis.call('HGET', KEYS[1], ARGV[1]) or '') ~= ARGV[2] then return 0 end
redis.call('HSET', KEYS[1], ARGV[1], ARGV[3])
return 1`)

// Change replaces a migration's state, which is nil if Redis has none, by what change makes of it. If another replica
// comes between, change is called again.
func (s *Shared) Change(name string, change func(*State) State) (st State, err error) {
	err = s.use(func(ctx context.Context) error {
		for {
			before, err := s.client.HGet(ctx, statesKey, name).Result()
			if err != nil && !errors.Is(err, redis.Nil) {
				return err
			}
			st = change(readState(before))
			st.Unshared = false
			after, err := json.Marshal(st)
			if err != nil || string(after) == before {
				return err
			}
			if swapped, err := swapState.Run(ctx, s.client, []string{statesKey}, name, before, after).Bool(); err != nil || swapped {
				return err
			}
		}
	})
	return st, err
}

// Exchange leaves a replica's evidence for a migration, and returns that of the other replicas.
func (s *Shared) Exchange(migration, replica string, evidence []byte) (others map[string]string, err error) {
	err = s.use(func(ctx context.Context) error {
		pipe, key := s.client.Pipeline(), evidenceKey+migration
		pipe.HSet(ctx, key, replica, evidence)
		pipe.Expire(ctx, key, evidenceLife)
		all := pipe.HGetAll(ctx, key)
		_, err := pipe.Exec(ctx)
		others = all.Val()
		return err
	})
	delete(others, replica)
	return others, err
}

// Forget removes evidence that replicas have left for a migration. One that is running leaves its own again.
func (s *Shared) Forget(migration string, replicas []string) error {
	return s.use(func(ctx context.Context) error { return s.client.HDel(ctx, evidenceKey+migration, replicas...).Err() })
}
