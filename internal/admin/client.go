package admin

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"time"

	"graft/internal/config"
	"graft/internal/migration"
	"graft/internal/store"
)

// Client calls the admin API of the gateway that serves from a data folder.
type Client struct {
	Data string
}

// Path returns the API's path for a migration, or for something beneath it.
func Path(name string, beneath ...string) string {
	path := "/api/migrations/" + url.PathEscape(name)
	for _, segment := range beneath {
		path += "/" + url.PathEscape(segment)
	}
	return path
}

// direct never goes by way of a proxy from the environment, which would see the token.
var direct = &http.Client{
	Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 2 * time.Minute,
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// Call sends request as JSON, unless it is nil, and decodes the answer into result. A refusal is an *Error.
func (c Client) Call(ctx context.Context, method, path string, request, result any) error {
	address, token, err := find(c.Data)
	if err != nil {
		return err
	}
	if bound, err := netip.ParseAddrPort(address); err == nil && bound.Addr().IsUnspecified() {
		address = net.JoinHostPort("127.0.0.1", fmt.Sprint(bound.Port()))
	}
	var content bytes.Buffer
	if request != nil {
		if err := json.NewEncoder(&content).Encode(request); err != nil {
			return err
		}
	}
	req, err := http.NewRequestWithContext(ctx, method, "http://"+address+path, &content)
	if err != nil {
		return err
	}
	req.Header.Set("Authorization", "Bearer "+token)
	req.Header.Set("Content-Type", "application/json")
	resp, err := direct.Do(req)
	if err != nil {
		return fmt.Errorf("the gateway's admin port: %w", err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		refusal := &Error{resp.StatusCode, "the gateway's admin port answered " + resp.Status}
		_ = json.NewDecoder(resp.Body).Decode(refusal)
		return refusal
	}
	return json.NewDecoder(resp.Body).Decode(result)
}

// rollbackPatience is how long a rollback waits for the admin port before it goes to the store.
const rollbackPatience = 3 * time.Second

// Rollback rolls back one migration, or all if name is "". If no gateway answers, it writes to the store, which a
// running gateway follows within a second and a stopped one reads when it starts. configured, which may be nil, tells
// of migrations that no gateway has run yet.
func (c Client) Rollback(ctx context.Context, name, why string, configured *config.Config) (*Changes, error) {
	path := "/api/rollback"
	if name != "" {
		path = Path(name, "rollback")
	}
	ctx, cancel := context.WithTimeout(ctx, rollbackPatience)
	defer cancel()
	changes := new(Changes)
	unanswered := c.Call(ctx, http.MethodPost, path, Rollback{why}, changes)
	var refusal *Error
	if unanswered == nil || errors.As(unanswered, &refusal) && refusal.Status == http.StatusNotFound {
		return changes, unanswered
	}
	folder, err := filepath.Abs(c.Data)
	if err != nil {
		return nil, err
	}
	_, absent := os.Stat(filepath.Join(folder, store.File))
	if absent != nil && configured == nil {
		return nil, fmt.Errorf("there is nothing to roll back: %w", absent)
	}
	s, err := store.Open(c.Data)
	if err != nil {
		return nil, err
	}
	changes, err = rollBackStored(s, name, clip(why), configured)
	switch {
	case err != nil:
	case errors.Is(unanswered, ErrNoGateway):
		changes.Warnings = []string{fmt.Sprintf("no gateway is running from %s; this applies at its next start", folder)}
		if absent != nil {
			changes.Warnings = append(changes.Warnings, "the store there has only now been created: if a gateway is serving, it uses another folder and was not rolled back")
		}
	default:
		changes.Warnings = []string{fmt.Sprintf("written to the store, which the gateway follows within a second, because of: %v", unanswered)}
	}
	if err == nil && configured != nil {
		if err := share(s, configured.Store, changes); err != nil {
			changes.Warnings = append(changes.Warnings, unshared(err))
		}
	}
	return changes, errors.Join(err, s.Close())
}

// share tells the replicas, if there are any, of rollbacks that are in the store.
func share(s *store.Store, settings config.Store, changes *Changes) error {
	shared, err := settings.Open()
	if shared == nil {
		return err
	}
	defer shared.Close()
	states, err := s.States()
	for _, c := range changes.Migrations {
		if err == nil {
			_, err = migration.Share(s, shared, c.Name, states[c.Name])
		}
	}
	return err
}

func rollBackStored(s *store.Store, name, why string, configured *config.Config) (*Changes, error) {
	if configured != nil {
		for _, m := range configured.Migrations {
			if _, err := s.Register(m.Name, m.Start); err != nil {
				return nil, err
			}
		}
	}
	states, err := s.States()
	if err != nil {
		return nil, err
	}
	names := slices.Sorted(maps.Keys(states))
	if _, known := states[name]; known {
		names = []string{name}
	} else if name != "" {
		return nil, errors.New(config.Unknown("migration", name, names))
	}
	changes := &Changes{Migrations: []Change{}}
	for _, name := range names {
		state, err := s.Change(name, func(st store.State) store.State { return migration.RolledBack(st, why) })
		if err != nil {
			return nil, err
		}
		changes.Migrations = append(changes.Migrations, Change{name, states[name].Stage, state.Stage, true})
	}
	return changes, nil
}
