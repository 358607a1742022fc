package auth

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"
)

const (
	// fetchGap is the least time between two fetches that tokens cause, and between two tries after a failure.
	fetchGap     = 5 * time.Second
	fetchTimeout = 5 * time.Second
	maxRedirects = 3
)

// remote is the keys at a URL. The last that were fetched are kept in the data folder, so that they outlast an outage of their
// server even across a restart.
type remote struct {
	*Provider
	source string

	mu       sync.Mutex
	fetching chan struct{} // closed when the fetch under way ends; nil without one
	due      time.Time
	demanded time.Time
	lack     error // why there are no keys; nil once there have been some
	failing  bool
}

func (p *Provider) openRemote() error {
	if p.JWKS == "" && !p.Discover {
		return nil
	}
	p.remote = &remote{Provider: p, source: cmp.Or(p.JWKS, p.Issuer), lack: errors.New("the keys have not been fetched yet")}
	var text []byte
	err := p.service.ledger.Value(&text, `SELECT jwks FROM fetched WHERE source = ?`, p.remote.source)
	if keys, _ := parseKeys(text, p.Algorithm, false); keys != nil {
		p.keys.set(fromJWKS, keys)
		p.remote.lack = nil
	}
	return err
}

func (r *remote) fetchIfDue() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.fetching == nil && !r.service.now().Before(r.due) {
		r.begin()
	}
}

// demand is for a token that no known key signed. It waits for a fetch if one is under way or allowed, and returns an error
// if there have never been any keys.
func (r *remote) demand() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if now := r.service.now(); r.fetching == nil && now.Sub(r.demanded) >= fetchGap {
		r.demanded = now
		r.begin()
	}
	if done := r.fetching; done != nil {
		r.mu.Unlock()
		<-done
		r.mu.Lock()
	}
	return r.lack
}

// begin is called with mu held.
func (r *remote) begin() {
	done := make(chan struct{})
	if r.service.spawn(func() {
		defer close(done)
		r.ended(r.fetch())
	}) {
		r.fetching = done
	}
}

func (r *remote) ended(err error) {
	r.mu.Lock()
	was, pause := r.failing, r.Poll
	if err != nil {
		pause = min(pause, fetchGap)
	}
	if err == nil || r.lack != nil {
		r.lack = err
	}
	r.fetching, r.failing, r.due = nil, err != nil, r.service.now().Add(pause)
	r.mu.Unlock()
	if err != nil && !was && r.service.ctx.Err() == nil {
		r.service.log.Warn("keys cannot be fetched, and the last ones stay in use", "auth", r.Name, "error", err)
	} else if err == nil && was {
		r.service.log.Info("keys are fetched again", "auth", r.Name)
	}
}

func (r *remote) fetch() (err error) {
	ctx, cancel := context.WithTimeout(r.service.ctx, fetchTimeout)
	defer cancel()
	address := r.JWKS
	if r.Discover {
		if address, err = r.discover(ctx); err != nil {
			return fmt.Errorf("the issuer's discovery document: %w", err)
		}
	}
	text, err := r.download(ctx, address)
	var keys []*key
	if err == nil {
		keys, err = parseKeys(text, r.Algorithm, false)
	}
	if err != nil {
		return fmt.Errorf("the JWKS: %w", err)
	}
	r.keys.set(fromJWKS, keys)
	if _, err := r.service.ledger.Exec(`REPLACE INTO fetched VALUES (?, ?)`, r.source, text); err != nil {
		r.service.log.Warn("keys could not be saved", "auth", r.Name, "error", err)
	}
	return nil
}

// discover follows OpenID Connect Discovery 1.0, section 4.
func (r *remote) discover(ctx context.Context) (string, error) {
	text, err := r.download(ctx, strings.TrimSuffix(r.Issuer, "/")+"/.well-known/openid-configuration")
	if err != nil {
		return "", err
	}
	var found struct {
		Issuer string `json:"issuer"`
		JWKS   string `json:"jwks_uri"`
	}
	switch {
	case json.Unmarshal(text, &found) != nil || found.JWKS == "":
		return "", errors.New("it has no jwks_uri")
	case found.Issuer != r.Issuer:
		return "", fmt.Errorf("it names the issuer %.200q, and `issuer` must be just that", found.Issuer)
	case strings.HasPrefix(r.Issuer, "https:") && !strings.HasPrefix(found.JWKS, "https:"):
		return "", errors.New("its jwks_uri is not https")
	}
	return found.JWKS, nil
}

func (r *remote) download(ctx context.Context, address string) ([]byte, error) {
	status, text, err := r.get(ctx, address, http.Header{})
	switch {
	case err != nil:
	case status/100 == 3:
		err = fmt.Errorf("status %d, and at most %d redirects are followed, with the same scheme and host", status, maxRedirects)
	case status != http.StatusOK:
		err = fmt.Errorf("status %d", status)
	}
	return text, err
}

// get leaves the URL out of its errors, since that may hold a password.
func (p *Provider) get(ctx context.Context, address string, header http.Header) (status int, text []byte, err error) {
	defer func() {
		if withURL := new(url.Error); errors.As(err, &withURL) {
			err = withURL.Err
		}
	}()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return 0, nil, err
	}
	req.Header = header
	header.Set("Accept", "application/json")
	header.Set("User-Agent", "graft")
	resp, err := p.client.Do(req)
	if err != nil {
		return 0, nil, err
	}
	defer resp.Body.Close()
	text, err = readDocument(resp.Body)
	return resp.StatusCode, text, err
}

// follow keeps a fetch of keys on the server that was named. A redirect about a session is an answer in itself.
func (p *Provider) follow(req *http.Request, via []*http.Request) error {
	if p.Ask != nil || len(via) > maxRedirects || req.URL.Scheme != via[0].URL.Scheme || req.URL.Host != via[0].URL.Host {
		return http.ErrUseLastResponse
	}
	return nil
}
