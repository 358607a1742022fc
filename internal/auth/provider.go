package auth

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"graft/internal/message"
)

// Settings are one entry of the `auth` section. They have Ask, or else one or more sources of keys.
type Settings struct {
	Name string
	// Fingerprint is equal for two that are configured alike.
	Fingerprint string
	// From is where a credential may be. The first that a request has counts.
	From    []Place
	Forward []Forward

	// SecretEnv names the variables that hold shared secrets.
	SecretEnv     []string
	KeyFile, JWKS string
	// Discover means that the JWKS is found from Issuer, by OpenID Connect.
	Discover bool
	// Poll is how often a JWKS is fetched.
	Poll time.Duration
	Sign *Signing
	// Algorithm is for the secrets and RSA keys that name none; "" is HS256 and RS256.
	Algorithm string
	Issuer    string
	Audience  []string

	Ask *Ask
	// TLS is for the URLs above, or nil.
	TLS *tls.Config
}

// Place is a header or a cookie.
type Place struct {
	Cookie bool
	Name   string
}

// Forward hands a claim on as a header.
type Forward struct {
	Claim  string
	Header []byte
}

// Refusal is why a request may not pass. Its text is for the client, and never quotes a credential.
type Refusal struct {
	Status int
	// Code is the error of RFC 6750, section 3.1, or "".
	Code, Text string
	// Scope is what was lacking, or "".
	Scope string
	// Cause is for the log, when the fault is not the client's.
	Cause error
}

func invalid(text string) *Refusal {
	return &Refusal{Status: http.StatusUnauthorized, Code: "invalid_token", Text: text}
}

func unavailable(cause error) *Refusal {
	return &Refusal{Status: http.StatusServiceUnavailable, Text: "the credential cannot be checked now", Cause: cause}
}

var (
	refuseMissing = &Refusal{Status: http.StatusUnauthorized, Text: "this needs a credential"}
	refuseTwice   = invalid("the request has two credentials")
	refuseLong    = invalid("the credential is too long")
	refuseExpired = invalid("the token has expired")
	refuseRevoked = invalid("the token has been revoked")
)

// Challenge returns the value of WWW-Authenticate for a 401 or a 403.
func (r *Refusal) Challenge(realm string) string {
	text := `Bearer realm="` + realm + `"`
	if r.Code != "" {
		text += `, error="` + r.Code + `", error_description="` + r.Text + `"`
	}
	if r.Scope != "" {
		text += `, scope="` + r.Scope + `"`
	}
	return text
}

// maxCredential bounds a token, and the cookies of a session.
const maxCredential = 16 << 10

// Provider authenticates by one Settings. It is safe for concurrent use.
type Provider struct {
	*Settings
	service *Service
	cache   cache
	keys    keyring
	remote  *remote // nil without a JWKS
	asking  asking
	client  *http.Client
	signer  atomic.Pointer[signer]
	loading sync.Mutex // serialises changes to signer

	refreshing sync.Mutex // guards what follows
	keyFile    []byte     // as last read
	complaint  string     // as last logged
}

func (s *Service) newProvider(settings *Settings) (*Provider, error) {
	p := &Provider{Settings: settings, service: s}
	p.cache.init()
	p.asking.slots, p.asking.open = make(chan struct{}, maxAsking), map[string]*question{}
	p.client = &http.Client{
		Transport:     &http.Transport{TLSClientConfig: settings.TLS, DisableKeepAlives: true, MaxResponseHeaderBytes: 64 << 10},
		CheckRedirect: p.follow,
	}
	var secrets []*key
	for _, name := range p.SecretEnv {
		secret := os.Getenv(name)
		if secret == "" {
			return nil, fmt.Errorf("auth %s: the environment has no %s", p.Name, name)
		} else if len(secret) < 32 {
			s.log.Warn("a secret of less than 32 bytes may be guessed from any token", "auth", p.Name, "variable", name)
		}
		k, err := newKey("", []byte(secret), "", p.Algorithm)
		if err != nil {
			return nil, fmt.Errorf("auth %s: %w", p.Name, err)
		}
		secrets = append(secrets, k)
	}
	p.keys.set(fromSecrets, secrets)
	if err := errors.Join(p.loadKeyFile(), p.rotate(), p.openRemote()); err != nil {
		return nil, fmt.Errorf("auth %s: %w", p.Name, err)
	}
	return p, nil
}

// refresh brings the keys up to date. A source that fails keeps the keys that it had.
func (p *Provider) refresh() {
	if p.remote != nil {
		p.remote.fetchIfDue()
	}
	p.refreshing.Lock()
	defer p.refreshing.Unlock()
	if err := errors.Join(p.loadKeyFile(), p.rotate()); err == nil {
		p.complaint = ""
	} else if err.Error() != p.complaint {
		p.complaint = err.Error()
		p.service.log.Error("keys could not be renewed, and the old ones stay in use", "auth", p.Name, "error", err)
	}
}

func (p *Provider) loadKeyFile() error {
	if p.KeyFile == "" {
		return nil
	}
	text, err := readKeyFile(p.KeyFile)
	if err != nil || p.keyFile != nil && bytes.Equal(text, p.keyFile) {
		return err
	}
	keys, err := parseKeys(text, p.Algorithm, true)
	if err != nil {
		return fmt.Errorf("%s: %w", p.KeyFile, err)
	}
	p.keyFile = text
	p.keys.set(fromFile, keys)
	return nil
}

// Authenticate returns who sent a request, or why that is not known. asker is used only if the settings name an upstream.
func (p *Provider) Authenticate(req *message.Request, asker Asker) (*Identity, *Refusal) {
	credential, from, refusal := p.credential(req.Header)
	switch {
	case refusal != nil:
		return nil, refusal
	case p.Ask != nil:
		return p.session(req.Host, from, credential, asker)
	}
	id := p.cache.get(credential)
	if id == nil || id.key.gone.Load() {
		if id, refusal = p.verify(credential); refusal != nil {
			return nil, refusal
		}
		p.cache.put(credential, id)
	}
	if p.service.now().UnixMilli() >= id.expires {
		return nil, refuseExpired
	}
	if refusal = p.service.revoked.check(id); refusal != nil {
		return nil, refusal
	}
	return id, nil
}

// credential refuses two that differ in one place, since the upstream might believe the one that was not checked.
func (p *Provider) credential(h message.Header) (found []byte, from Place, refusal *Refusal) {
	for _, from = range p.From {
		twice := false
		see := func(value []byte) {
			twice, found = twice || found != nil && !bytes.Equal(found, value), value
		}
		if from.Cookie {
			for name, value := range h.Cookies() {
				if string(name) == from.Name {
					see(value)
				}
			}
		} else {
			for i := range h {
				if message.SameVariable(h[i].Name, from.Name) {
					see(h[i].Value)
				}
			}
		}
		if p.Ask == nil {
			found = bareToken(found, from)
		}
		switch {
		case twice:
			return nil, from, refuseTwice
		case len(found) > maxCredential:
			return nil, from, refuseLong
		case len(found) > 0:
			return found, from, nil
		}
		found = nil
	}
	return nil, from, refuseMissing
}

// bareToken takes off a cookie's quotes or a header's scheme. Only Authorization must have one.
func bareToken(value []byte, from Place) []byte {
	const scheme = "Bearer "
	switch {
	case from.Cookie:
		return bytes.Trim(value, `"`)
	case len(value) > len(scheme) && message.EqualFold(value[:len(scheme)], scheme):
		return message.Trim(value[len(scheme):])
	case from.Name == "Authorization":
		return nil
	}
	return value
}

// Revoke ends a token, or makes a session be asked about anew. When it returns, that holds on every replica that Redis reaches.
func (p *Provider) Revoke(id *Identity) *Refusal {
	s, r := p.service, revocation{id.digest, id.expires}
	if p.Ask != nil { // until no answer from before the logout can be left in a cache
		r.expires = s.now().Add(p.Ask.Cache + 2*p.Ask.Timeout).UnixMilli()
	}
	err := s.revoked.add(r)
	if !errors.Is(err, errManyRevoked) {
		s.replicas.revoke(r)
	}
	if err != nil {
		return &Refusal{Status: http.StatusServiceUnavailable, Text: "the logout could not be recorded", Cause: err}
	}
	return nil
}
